"""Boards and features: what a folder of boards/ does to a build."""

import json
import re
import subprocess

import pytest

from support.agent import ROOT, wait_for
from support.memory import measure

TINY = ROOT / "build/host-tiny/nanobee"


def configure(folder, text, *options):
    """The definitions that the board gives, or else CMake's complaint."""
    (folder / "board.conf").write_bytes(text.encode())
    command = ["cmake", "-S", ROOT, "-B", folder / "build", "-G", "Ninja", *options]
    result = subprocess.run([*command, f"-DNANOBEE_BOARD={folder}"], capture_output=True, text=True)
    if result.returncode != 0:
        return " ".join(result.stderr.split())
    compile_command = json.loads((folder / "build/compile_commands.json").read_text())[0]["command"]
    return dict(re.findall(r"-DNB_((?:BOARD|WITH)_\w+)=(\d+)", compile_command))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("my board")


def test_a_new_folder_is_a_new_board_however_it_was_saved(folder):
    text = "\ufeffMemory = 3 MiB # ours; größer\r\n\r\n  FEATURES\t=Viewers,\r\n"
    wanted = {"BOARD_MEMORY_KIB": "3072", "BOARD_MEMORY_PER_EXTRA_CPU_KIB": "0"}
    wanted |= {
        "BOARD_MEMORY_CPUS": "2",
        "WITH_DEMANGLING": "0",
        "WITH_HEAP": "0",
        "WITH_PYTHON": "0",
        "WITH_SERVE": "0",
        "WITH_TLS": "0",
        "WITH_TUI": "0",
        "WITH_STORE": "0",
        "WITH_VIEWERS": "1",
    }
    assert configure(folder, text) == wanted
    wanted |= {"WITH_DEMANGLING": "1", "WITH_VIEWERS": "0"}
    assert configure(folder, text, "-DNANOBEE_DEMANGLING=ON", "-DNANOBEE_VIEWERS=OFF") == wanted


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("memroy = 4M", "cannot read 'memroy = 4m'"),
        ("memory = lots", "memory is 'lots'; give a size"),
        ("memory = 4M\nmemory_cpus = 0", "memory_cpus is '0'; give a number"),
        ("memory = 4M\nmemory = 2M", "memory is given twice"),
        ("memory = 4M\nfeatures = colour", "no feature 'colour'"),
        ("memory = 4M\nfeatures = serve", "'serve' needs 'viewers'"),
    ],
)
def test_a_wrong_board_is_refused(folder, text, complaint):
    assert complaint in configure(folder, text)


def test_each_fragment_has_all_that_the_smaller_boards_have():
    def options(board):
        return set(re.findall(r"^CONFIG_.*", (board / "kernel.config").read_text(), re.M))

    tiny, gateway = options(ROOT / "boards/tiny"), options(ROOT / "boards/gateway")
    boards = list((ROOT / "boards").glob("qemu-*"))
    assert boards and all(tiny < gateway < options(board) for board in boards)


def test_tiny_exports_within_two_mebibytes(spawn, programs, receiver, tmp_path):
    options = ["--otlp-endpoint", f"localhost:{receiver.port}", "--flush-interval", "200"]
    script = f"{programs.build('names.cc')}; touch {tmp_path}/done; exec sleep 600"
    process = spawn(TINY, *options, "-o", tmp_path / "out.folded", "--", "sh", "-c", script)
    wait_for(lambda: (tmp_path / "done").exists() and receiver.requests)
    cost = measure(process.pid)
    process.terminate()
    process.wait()
    assert sum(cost.values()) <= 2 << 20
    assert any(name.startswith("_ZN") for s in receiver.checked_samples() for name in s.frames)


@pytest.mark.parametrize(
    ("options", "lack"),
    [
        (["-o", "flame.svg"], "NANOBEE_VIEWERS"),
        (["--otlp-endpoint", "https://[::1]:1"], "no TLS"),
        (["--tui"], "NANOBEE_TUI"),
        (["--python", "only"], "NANOBEE_PYTHON"),
        (["--serve"], "NANOBEE_SERVE"),
    ],
)
def test_tiny_says_what_it_lacks(options, lack):
    result = subprocess.run([TINY, *options, "--", "true"], capture_output=True, text=True)
    assert result.returncode == 2 and lack in result.stderr
