"""Every command of docs/tasks.md, on a board that has had those troubles. A guest runs
tests/qemu/on-tasks."""

import json
import re
import subprocess
import tarfile

import pytest

from support.agent import NANOBEE, ROOT, Stacks
from support.boards import DEBIAN_ARCH, run_on_board
from support.programs import times_in
from support.traces import firefox_threads, perfetto_tracks

pytestmark = [pytest.mark.board, pytest.mark.slow]

MATRIX = [
    ("armv7", "bookworm"),
    ("armv7", "bullseye"),
    ("aarch64", "bullseye"),
    ("aarch64", "trixie"),
]
SHOWN = dict(re.findall(r"^\$ (.*)\n((?:[^$`].*\n)*)", (ROOT / "docs/tasks.md").read_text(), re.M))


def release(programs, preset, function):
    return programs.build_for(preset, "worker.c", f"-DWORK={function}", "-g")


@pytest.fixture(scope="module", params=MATRIX, ids="-".join)
def board(request):
    return request.param


@pytest.fixture(scope="module")
def out(board, tmp_path_factory, programs):
    preset, suite = board
    folder = tmp_path_factory.mktemp(preset)
    subprocess.run(
        ["mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", folder / "disk", "32M"],
        check=True,
    )
    commands = "".join(f"{it}\n" for it in SHOWN).replace("/var/lib/nanobee", "/run/disk/store")
    (folder / "commands").write_text(commands)
    files = {
        "nanobee": ROOT / f"build/{preset}/nanobee",
        "commands": folder / "commands",
        "old-release": release(programs, preset, "read_sensors"),
        "new-release": release(programs, preset, "filter_readings"),
        "display": programs.build_for(preset, "crashes.c"),
        "modemd": programs.build_for(preset, "waits.c"),
    }
    options = ["-action", "reboot=reset", "-device", "virtio-blk-device,drive=disk"]
    options += ["-drive", f"if=none,id=disk,format=raw,file={folder / 'disk'}"]
    kernel = f"{suite}-{DEBIAN_ARCH[preset]}"
    return run_on_board(folder, preset, kernel, files, "on-tasks", {}, options, timeout_s=150)


def said(out, words):
    number = next(number for number, command in enumerate(SHOWN, 1) if words in command)
    return (out / f"{number}.txt").read_text()


def test_every_command_prints_what_the_page_shows_but_for_the_figures(out):
    def heads(text):
        return [
            line.split() for line in text.splitlines() if not re.search(r"[\d.]", line) and line
        ]

    assert (ROOT / "docs/tasks.md").read_text().count("\n## ") == 7 <= len(SHOWN)
    for command, shown in SHOWN.items():
        text = said(out, command)
        assert "status " not in text and heads(text)[:1] == heads(shown)[:1], (command, text)


def test_the_answers_are_right(out):
    assert "thermostat (" in said(out, "-10m --boot 0 --by process").splitlines()[1]
    assert said(out, "--boot 0 --service thermostat").splitlines()[1].endswith(" filter_readings")
    assert re.findall(r"Z  (\w+)", said(out, "nanobee incidents")) == ["crash", "mark", "reset"]
    assert "display (" in said(out, "--type rss --boot").splitlines()[1]
    assert re.search(r"grew\n.* filter_readings\n", said(out, "nanobee diff"))
    busy = [it for it in json.loads((out / "chart.json").read_text()) if it["cpu_percent"] > 50]
    assert 1200 < busy[-1]["time_ms"] - busy[0]["time_ms"] < 2500
    assert firefox_threads(out / "old.json.gz")[0].stacks.share("main", "read_sensors") == 1
    assert Stacks.from_folded(out / "pids.folded").share("filter_readings") > 0.8


def test_the_bytes_that_reach_the_flash_are_the_kernels_own_count(out):
    total = int(re.search(r"rwbs~W: (\d+)", said(out, "block_rq_issue"))[1])
    assert total == 512 * int((out / "sectors.txt").read_text()) >= 1 << 20
    assert "busybox (" in said(out, "wear.raw --type").splitlines()[1]
    assert re.findall(r": (\d+)$", (out / "events.txt").read_text(), re.M) == ["1", "240"]


def test_the_trace_has_the_stall(out):
    spent = times_in((out / "waits.txt").read_text())
    tracks = perfetto_tracks(out / "stall.pftrace")
    assert {it.process for it in tracks} == {"modemd"}
    (wait,) = (
        it
        for track in tracks
        for it in track.slices
        if it.name == "Blocked" and it.length > 50 and "locking" in it.stack
    )
    assert wait.length == pytest.approx(spent["locking"] / 1000, rel=0.2)


def test_the_build_machine_symbolizes_the_store(out, board, programs):
    with tarfile.open(out / "store.tar") as archive:
        archive.extractall(out)
    tree = release(programs, board[0], "read_sensors").parent
    command = [NANOBEE, "symbolize", out / "store", "--debug-dir", tree, "-o", out / "a.folded"]
    subprocess.run(command, check=True)
    assert Stacks.from_folded(out / "a.folded").having("main", "read_sensors", "burn").total() > 100
