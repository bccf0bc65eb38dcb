"""nanobee id and nanobee check. The boards show what check says where something is lacking."""

import base64
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.agent import NANOBEE, PYTHON


def htlhash(data):
    digest = hashlib.sha256(data[:4096] + data[-4096:] + len(data).to_bytes(8, "big")).digest()[:16]
    return [digest.hex(), base64.urlsafe_b64encode(digest).decode().rstrip("=")]


def test_id_gives_the_published_hash(agent, tmp_path):
    (tmp_path / "zeros").write_bytes(bytes(123))
    line = agent.bare("id", "zeros", cwd=tmp_path).stdout
    assert line == "f4c1e5fe2f28034fcceb0776ec00b125 9MHl_i8oA0_M6wd27ACxJQ - zeros\n"


@pytest.mark.parametrize("size", [0, 1, 4095, 4096, 4097, 8192, 100_000])
def test_id_of_any_length(agent, tmp_path, size):
    data = bytes(i % 251 for i in range(size))
    (tmp_path / "file").write_bytes(data)
    assert agent.bare("id", tmp_path / "file").stdout.split()[:2] == htlhash(data)


def test_build_ids_of_every_kind_of_file(agent, programs, tmp_path):
    files = [PYTHON, programs.build_for("armv7", "split.c")]
    files.append(programs.build("split.c", "-Wl,--build-id=0x0102030405060708"))
    for target in ("powerpc-linux-gnu", "powerpc64-linux-gnu"):  # big-endian
        files.append(tmp_path / target)
        link = ["clang", "-target", target, "-fuse-ld=lld", "-nostdlib", "-shared", "-xc", "-"]
        subprocess.run([*link, "-Wl,--build-id", "-o", files[-1]], input=b"int x;", check=True)
    for option in ("--only-keep-debug", "--strip-sections"):
        files.append(tmp_path / option[2:])
        subprocess.run(["llvm-objcopy", option, files[2], files[-1]], check=True)

    lines = agent.bare("id", *files).stdout.splitlines()
    for path, line in zip(files, lines, strict=True):
        notes = subprocess.run(["llvm-readelf", "-n", path], capture_output=True, text=True).stdout
        with open(path, "rb") as file:
            ids = [*htlhash(file.read()), re.search(r"Build ID: (\w+)", notes)[1]]
        assert line.split() == [*ids, str(path)]


def test_id_goes_on_past_files_that_it_cannot_read(agent, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "a\nb").write_text("")
    result = agent.bare("id", "missing", "pipe", ".", "a\nb", cwd=tmp_path)
    assert result.returncode == 1 and result.stdout.endswith(" - a\\x0ab\n")
    assert [line.split()[3] for line in result.stderr.splitlines()] == ["missing:", "pipe:", ".:"]


@pytest.mark.parametrize("words", [["id"], ["check", "--time", "5"]])
def test_wrong_arguments(agent, words):
    result = agent.bare(*words)
    assert result.returncode == 2 and words[0] in result.stderr and not result.stdout


def test_check_succeeds_only_where_sampling_can(agent):
    able = agent.bare("check")
    assert able.returncode == 0 and "yes  sampling\nyes  eBPF\n" in able.stdout
    command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", NANOBEE, "check"]
    unable = subprocess.run(command, capture_output=True, text=True)
    assert unable.returncode == 1 and re.search(r"no   sampling: .*CAP_PERFMON", unable.stdout)


def test_file_capabilities_are_enough_for_a_command(programs, tmp_path):
    shutil.copy(NANOBEE, tmp_path)
    shutil.copy(programs.worker("alpha"), tmp_path)
    tmp_path.chmod(0o755)
    strict = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2
    granted = "cap_sys_admin" if strict else "cap_perfmon,cap_bpf"
    subprocess.run(
        ["setcap", f"{granted},cap_dac_read_search=ep", tmp_path / "nanobee"], check=True
    )
    command = ["setpriv", "--reuid=65534", "./nanobee", "--", "./alpha", "300"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "plain perf" not in result.stderr, result.stderr
    assert result.stdout.splitlines()[1].endswith(" alpha")
