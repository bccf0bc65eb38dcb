"""Kernels that were not configured for nanobee. tests/qemu/on-vendor is what each guest does.

MORE_KERNELS, as in "armv7:4.9 aarch64:5.4", adds kernels from build/guest/kernel-NAME/boot."""

import json
import os

import pytest

from support.agent import ROOT, check_accounts
from support.boards import Results, run_on_board
from support.memory import measure_copy
from support.programs import times_in
from support.receivers import Receiver

pytestmark = [pytest.mark.board, pytest.mark.slow]

KERNELS = ["armv7:multi_v7_defconfig", "aarch64:defconfig"]
KERNELS += os.environ.get("MORE_KERNELS", "").split()
PROGRAMS = ["split", "waits", "touches", "crashes"]


@pytest.fixture(scope="module", params=KERNELS)
def board(request, tmp_path_factory, programs):
    preset, kernel = request.param.split(":")
    files = {name: programs.build_for(preset, f"{name}.c") for name in PROGRAMS}
    files["alpha"] = programs.build_for(preset, "worker.c", "-DWORK=alpha")
    files["nanobee"] = ROOT / f"build/{preset}/nanobee"
    folder = tmp_path_factory.mktemp(preset)
    with Receiver() as receiver:
        ports, room = {4317: receiver.port}, ("-m", "256")  # a defconfig's kernel is large
        out = run_on_board(folder, preset, kernel, files, "on-vendor", ports, room)
    return Results(out, receiver.checked_samples())


def test_the_default_run_needs_no_flag(board):
    assert board.text("default.txt").splitlines()[1].endswith(" alpha")
    notice, _summary = board.text("default.log").splitlines()
    assert "plain perf events" in notice and board.check("check")["eBPF"] in notice


def test_the_whole_system_is_stored_and_sent_within_four_mebibytes(board):
    stats, stacks = board.stats("system"), board.stacks("system", "split")
    check_accounts(stats)
    assert len(board.samples("system")) == stats["samples"]["delivered"] > 100
    assert stats["export"]["wire_bytes"] > stats["export"]["bytes_sent"] > 0
    assert stacks.share("_start", "main", "sixty") == pytest.approx(0.6, abs=0.15)
    assert board.stacks("system", "perl").share("__libc_start_main") > 0.7
    assert sum(measure_copy(board.files / "process").values()) <= 4 << 20


def test_a_process_is_profiled_until_it_exits(board):
    assert board.stacks("pid").having("_start", "main", "alpha").total() > 40


def test_each_kind_of_wait_has_its_true_time(board):
    truth = times_in(board.text("waits.txt"))
    for name in ("sleeping", "locking", "piping"):
        blocked_us = board.stacks("waits").having("main", name).total() / 1000
        assert blocked_us == pytest.approx(truth[name], rel=0.05, abs=15_000), name


def test_page_faults_show_who_grows(board):
    stacks = board.stacks("faults").having("_start", "main")
    assert stacks.total() == pytest.approx(64 << 20, rel=0.1)
    assert stacks.share("grows") == pytest.approx(5 / 8, abs=0.1)
    assert board.stacks("perl").having("__libc_start_main").total() > 6 << 20


def test_check_agrees_with_the_runs(board):
    check, tries = board.check("check"), board.check("tries")
    assert len(tries) == 7
    for subject in tries:
        assert (check[subject] is None) == (tries[subject] is None), board.text("tries.log")
    crashes = [it["service"] for it in json.loads(board.text("incidents.txt"))]
    assert crashes == ([] if check["crashes"] else ["crashes"])
    is_too_old = "need Linux 5.10" in check["eBPF"]
    assert ("\nCONFIG_UPROBE_EVENTS=y\n" in board.text("check.txt")) != is_too_old
