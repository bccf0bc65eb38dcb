"""--tui, in tmux."""

import json
import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import otlp
from support.agent import BUSY, NANOBEE, PYTHON, Stacks, wait_for
from support.memory import measure
from support.views import AS_TEXT, Terminal, hostile_worker


@pytest.fixture
def terminal(tmp_path):
    started = Terminal(tmp_path)
    yield started
    started.tmux("kill-server")


def test_moving_zooming_searching_and_the_views(terminal, programs):
    terminal.start("-f", 499, "-o", "out.folded", "--", programs.build("split.c"), 10).shows(
        "ended"
    )
    stacks = Stacks.from_folded(terminal.folder / "out.folded")
    assert terminal.samples() == stacks.total()
    terminal.shows(r"^ ?sixty +ten +thirty")

    def at(name):
        share = 100 * stacks.share(name)
        terminal.shows(rf"^ *{share:.1f}% .* {stacks.having(name).total()} samples  {name}\b")

    terminal.press("j", "Down", "j", "j", "j", "j")
    at("sixty")
    terminal.press("l", "Right")
    at("thirty")
    terminal.press("Enter")
    terminal.shows(r"^thirty *$")
    terminal.press("Escape")
    terminal.shows(r"^ ?sixty +ten +thirty")
    terminal.press("h", "k")
    at("main")

    terminal.press("/", "T", "e", "x", "BSpace", "n", "Enter")
    at("ten")
    terminal.shows(r"\d% matched")
    terminal.press("Escape", "Tab")
    terminal.shows(r"SELF.*\n.* sixty\n.* thirty\n.* ten\n")
    terminal.press("j", "Enter")
    terminal.shows(r"^thirty *$")
    terminal.press("2", "s")
    terminal.shows(r"TOTAL.*\n.* (_start|main|__libc\w+)\n")
    terminal.press("Tab")
    terminal.shows(rf"100.0% +{stacks.total()} +\d+  split")
    terminal.press("?")
    terminal.shows("freeze the picture")
    terminal.press("x", "q")
    terminal.shows(r"^earlier\nnanobee: \d+ samples.*\n?.*\nstatus 0")
    assert terminal.is_restored()


def test_the_mouse_selects_zooms_and_changes_the_view(terminal, programs):
    def click(word):
        rows = terminal.text().splitlines()
        row = next(number for number, text in enumerate(rows) if word in text)
        place = f"{rows[row].index(word) + 1};{row + 1}"
        terminal.press("-l", f"\x1b[<0;{place}M\x1b[<0;{place}m")

    terminal.start("-f", 499, "--", programs.build("split.c"), 10).shows("ended")
    assert terminal.value("mouse_sgr_flag") == "1"
    click("thirty")
    terminal.shows("samples  thirty")
    click("thirty")
    terminal.shows(r"^thirty *$")
    terminal.press("-l", "\x1b[<64;1;5M")  # the wheel
    terminal.shows("samples  main")
    click("Top")
    terminal.shows("SELF")
    click(" ten")
    click(" ten")
    terminal.shows(r"^ten *$")


def test_the_mouse_can_be_left_to_the_terminal(terminal):
    terminal.start("--no-tui-mouse", "--", "sleep", 60)
    assert terminal.value("mouse_any_flag") == "0"


def test_freezing_resizing_and_how_little_is_sent(terminal, spawn):
    target = spawn(PYTHON, "-I", BUSY, "600")
    terminal.start("-p", target.pid, "-f", 499)
    wait_for(lambda: terminal.samples() > 500)
    cost = measure(terminal.agent_pid())
    assert sum(cost.values()) <= (4096 + 512) << 10

    terminal.press("z")
    terminal.shows("frozen")
    frozen, size = terminal.text(), terminal.raw.stat().st_size
    time.sleep(0.5)
    assert terminal.text() == frozen and terminal.raw.stat().st_size - size < 200

    def cost_of(key):
        time.sleep(0.3)
        before = terminal.raw.stat().st_size
        terminal.press(key)
        wait_for(lambda: terminal.raw.stat().st_size > before)
        time.sleep(0.3)
        return terminal.raw.stat().st_size - before

    assert cost_of("C-l") < 115200 / 10 / 2 and terminal.text() == frozen
    assert cost_of("j") < 400

    seen = terminal.samples()
    terminal.press("z")
    wait_for(lambda: terminal.samples() > seen)
    for columns, rows in ((132, 40), (30, 6), (3, 1), (80, 24)):
        terminal.tmux("resize-window", "-x", columns, "-y", rows)
        if columns > 40:
            terminal.shows(rf"\A(.*\n){{{rows - 1}}}.{{{columns - 4}}}MiB")


@pytest.mark.parametrize("mode", ["accumulate", "reset", "decay"])
def test_update_modes_beside_an_export(terminal, programs, receiver, mode):
    script = f"{programs.worker('alpha')} 400; exec {programs.worker('beta')} 600000"
    export = ["--otlp-endpoint", receiver.address, "--flush-interval", "1h"]
    terminal.start(
        *export, "--update-mode", mode, "-f", 499, "-o", "a.folded", "--", "sh", "-c", script
    )
    terminal.shows("beta")
    if mode == "accumulate":
        wait_for(lambda: terminal.samples() > 600)
        terminal.shows("alpha")
    else:
        wait_for(lambda: "alpha" not in terminal.text())
        assert terminal.samples() < 600
    terminal.press("C-c")
    terminal.shows("status 0")
    assert len(receiver.requests) <= 2
    stacks = Stacks.from_folded(terminal.folder / "a.folded")
    assert otlp.stacks_of(receiver.checked_samples()) == stacks


def test_a_key_goes_through_the_types(terminal, programs):
    terminal.start("--on-cpu", "--heap", "--", programs.build("allocs.c"), "mixed", 2000).shows(
        "ended"
    )
    for kind in (
        "alloc_objects: .* objects",
        "alloc_space: .*iB",
        "inuse_objects",
        "inuse_space",
        "cpu:",
    ):
        terminal.press("t")
        terminal.shows(kind)


@pytest.mark.parametrize("variables", ["", "NO_COLOR=1", "TERM=vt100 LANG=C"])
def test_neither_names_nor_output_reach_the_terminal_as_controls(
    terminal, programs, tmp_path, variables
):
    noise = r"seq 150; printf '\033]0;owned\007\033[5m é\n'; echo oops >&2; echo tty >/dev/tty"
    command = ["sh", "-c", f'{noise}; cat; exec "$0" 200', hostile_worker(programs, tmp_path)]
    terminal.start("--", *command, variables=variables).shows("ended")
    terminal.shows(re.escape(AS_TEXT))
    assert "oops" not in terminal.text()
    terminal.press("4")
    terminal.shows(r"^150\n\\x1b]0;owned\\x07\\x1b\[5m " + ("[?]" if "LANG" in variables else "é"))
    sequences = set(re.findall(rb"\x1b(.[\d;?]*.)", terminal.raw.read_bytes().split(b"earlier")[1]))
    assert all(
        re.fullmatch(rb"\[([\d;]*[CHKm]|2J|\?(1049h|25l|7l|100[06]h))", it) for it in sequences
    )
    colours = {it for it in sequences if re.search(rb"[\[;][349]\d\b.*m", it)}
    assert bool(colours) == ("NO_COLOR" not in variables)
    assert any(b"48;5" in it for it in colours) == (variables == "")
    terminal.press("q")
    terminal.shows(r"^oops\n(.*\n)+status 0")
    assert b"\x1b]0" not in terminal.raw.read_bytes()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL, signal.SIGABRT])
def test_the_terminal_is_restored_on_any_exit(terminal, how):
    terminal.start("--", "sh", "-c", "until [ -e done ]; do sleep 0.1; done; echo still heard")
    assert not terminal.is_restored()
    os.kill(terminal.agent_pid(), how)
    wait_for(terminal.is_restored)
    (terminal.folder / "done").touch()
    terminal.shows("status 143" if how == signal.SIGTERM else "still heard")


@pytest.mark.parametrize(
    "wrapper", ["", "sh -c '\"$@\"; exit $?' sh"], ids=["alone", "in-a-script"]
)
def test_ctrl_z_gives_the_terminal_to_the_shell_until_fg(terminal, wrapper):
    def suspend(how):
        terminal.shows("q quit")
        assert not terminal.is_restored()
        how()
        wait_for(terminal.is_restored)
        pid = terminal.agent_pid()
        pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text()) if wrapper else pid
        wait_for(lambda: "T (stopped)" in Path(f"/proc/{pid}/status").read_text())
        terminal.press("clear; jobs", "Enter")
        terminal.shows("Stopped")

    def signal_job(number):
        os.killpg(terminal.agent_pid(), number)

    terminal.start_shell().press(f"{wrapper} {NANOBEE} --tui -- sleep 60", "Enter")
    suspend(lambda: terminal.press("C-z"))
    terminal.press("clear; fg", "Enter")
    suspend(lambda: signal_job(signal.SIGTSTP))

    terminal.press("clear; bg; sleep 0.3; jobs", "Enter")
    terminal.shows("Running")
    assert terminal.is_restored()
    terminal.press("clear; fg", "Enter")
    suspend(lambda: terminal.press("C-z"))

    terminal.press("clear; kill %1; bg", "Enter")
    terminal.shows(r"nanobee: \d+ samples")
    assert terminal.is_restored()


def test_ctrl_z_with_no_shell_to_return_to_changes_nothing(terminal):
    terminal.start("--", "sleep", 600).press("C-z", "?")
    terminal.shows("freeze the picture")
    assert not terminal.is_restored()


def test_so_it_is_after_ctrl_s(terminal):
    terminal.start("--", "sleep", 600).press("C-s", "q")
    terminal.shows("status 0")
    assert terminal.is_restored()


def test_a_run_with_a_time_or_a_table_ends_by_itself(terminal, programs):
    terminal.start("--top", "--", programs.worker("alpha"), 300, ready=r"alpha\n(.*\n)+status 0")
    assert terminal.is_restored()


def test_a_line_that_takes_nothing_costs_no_sample(spawn, tmp_path):
    near, far = pty.openpty()
    options = ["--tui", "--tui-refresh-ms", "50", "--update-mode", "reset", "-f", "999"]
    options += ["--flush-interval", "200", "--stats-file", tmp_path / "stats"]
    streams = {"stdin": far, "stdout": far, "stderr": far}
    process = spawn(NANOBEE, *options, "--", PYTHON, "-I", BUSY, "600", **streams, env={})
    os.write(near, b"\x13")  # XOFF

    def samples():
        return json.loads((tmp_path / "stats").read_text())["samples"]

    wait_for(lambda: (tmp_path / "stats").exists() and samples()["delivered"] > 2000)
    os.close(near)
    assert process.wait(60) == 0 and samples()["dropped"]["window_full"] == 0
    os.close(far)


def test_it_needs_a_terminal(agent):
    result = agent.bare("--tui", "--", "true", stdin=subprocess.DEVNULL)
    assert result.returncode == 1 and "--tui needs a terminal" in result.stderr
