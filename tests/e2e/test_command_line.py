"""Options, exit statuses, signals, and what is said to the user."""

import os
import pty
import re
import shutil
import signal
import subprocess
import threading

import pytest

from support.agent import NANOBEE, Stacks, wait_for


def assert_one_line(result, status, *words):
    assert result.returncode == status, result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith("nanobee: ") and "; " in line
    assert all(word in line for word in words), line


def test_help_fits_a_screen_and_has_examples(agent):
    lines = agent.bare("--help").stdout.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert "Examples:" in lines
    assert re.fullmatch(r"nanobee \d+\.\d+\.\d+\n", agent.bare("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--otlp-endpont", "x"], 2, ["did you mean --otlp-endpoint?"]),
        (["-f", "fast"], 2, ["--frequency", "'fast'", "whole number"]),
        (
            ["-o", "flame.png"],
            2,
            ["flame.png", *[".folded", ".collapse", ".svg", ".json", ".html", ".pb.gz", ".pprof"]],
        ),
        (["--config", "missing"], 2, ["missing", "No such file"]),
        (["--debug-dir", "missing"], 2, ["no folder missing"]),
        (["--pid", "1"], 2, ["exclude each other"]),
        (["--memory", "1M"], 1, ["too small", "--memory"]),
        (["--cpu", "9999"], 1, ["CPU 9999"]),
        (["-o", "missing/a\x1b.svg"], 1, ["missing/a\\x1b.svg", "No such file"]),
        (["--stats-file", "."], 1, ["directory"]),
    ],
)
def test_bad_input_is_refused_before_the_command_runs(agent, tmp_path, arguments, status, words):
    assert_one_line(agent.bare(*arguments, "--", "touch", "ran", cwd=tmp_path), status, *words)
    assert not list(tmp_path.iterdir())


def test_a_target_that_is_not_there(agent, tmp_path):
    assert_one_line(agent.bare("--pid", "2147483647"), 1, "No such process")
    assert_one_line(agent.bare("--cgroup", tmp_path / "none"), 1, "No such file")
    assert_one_line(agent.bare("--cgroup", tmp_path), 1, "not a version 2 cgroup")
    assert_one_line(agent.bare("--", "no-such-command"), 127, "no-such-command", "PATH")
    assert_one_line(agent.bare("--", "/etc/passwd"), 126, "executable")


def test_a_thread_in_place_of_a_process(agent):
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    result = agent.bare("--pid", str(thread.native_id))
    done.set()
    assert_one_line(result, 1, f"--pid {os.getpid()}")


def test_a_missing_permission():
    command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", NANOBEE, "--", "true"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert_one_line(result, 1, "CAP_PERFMON and CAP_BPF")


def test_the_budget_that_it_asks_for_is_enough(agent, programs, receiver):
    arguments = [
        "--otlp-endpoint",
        receiver.address,
        "--top",
        "--",
        programs.worker("alpha"),
        "300",
    ]
    assert agent.run(*arguments, spare_kib=0).stacks.share("_start", "main", "alpha") > 0.9


@pytest.mark.parametrize(
    ("script", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -9 $$", 137)]
)
def test_it_returns_the_commands_status(agent, script, status):
    assert agent.bare("--", "sh", "-c", script).returncode == status


def test_the_command_inherits_nothing_of_the_agents(agent):
    script = "cat; grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; nice; ulimit -n"
    plain = subprocess.run(["sh", "-c", script], input="in\n", capture_output=True, text=True)
    assert (
        agent.bare("-o", agent.folder / "a.svg", "--", "sh", "-c", script, input="in\n").stdout
        == plain.stdout
    )


def test_with_no_sink_it_prints_the_top_functions(agent, programs):
    result = agent.bare("--", programs.build("split.c"), "10")
    header, *rows = result.stdout.splitlines()
    assert header.split() == ["self", "total", "samples", "function"]
    assert [row.split()[3] for row in rows[:3]] == ["sixty", "thirty", "ten"]
    assert re.fullmatch(r"nanobee: (\d+) samples in .*: \1 delivered, 0 dropped.*\n", result.stderr)


def test_when_the_time_is_up_the_command_is_ended(agent, programs):
    run = agent.run(
        "--time", 300, "--", "sh", "-c", f"echo $$; exec {programs.worker('alpha')} 600000"
    )
    assert run.stats["duration_ms"] >= 300 and run.stacks.having("alpha")
    assert not os.path.exists(f"/proc/{int(run.stdout)}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_flushes_first(agent, programs, spawn, receiver, number):
    process = spawn(programs.worker("alpha"), "600000")
    run = agent.start("-p", process.pid, "--otlp-endpoint", receiver.address).wait_until_sampling()
    subprocess.run([programs.worker("beta"), "300"], check=True)
    run.process.send_signal(number)
    run.process.send_signal(number)
    assert run.finish().stacks.total() == len(receiver.samples()) > 0
    assert process.poll() is None


def test_a_signal_is_passed_on_to_the_command(agent, tmp_path):
    script = f"trap 'exit 7' TERM; touch {tmp_path}/ready; while :; do :; done"
    run = agent.start("--", "sh", "-c", script)
    wait_for((tmp_path / "ready").exists)
    run.stop(status=7)


def test_files_cover_the_whole_run_and_are_always_whole(agent, programs):
    run = agent.start(
        "--flush-interval", 20, "--", programs.worker("alpha"), 700, programs.worker("beta")
    )
    wait_for(run.folded.exists)
    totals = []
    while run.process.poll() is None:
        totals.append(Stacks.from_folded(run.folded).total())
    assert totals == sorted(totals) and len(set(totals)) > 5
    assert run.finish().stacks.having("main", "alpha") and run.stacks.having("main", "beta")
    assert {path.name for path in run.folded.parent.iterdir()} == {
        "out.folded",
        "stats.json",
        "stdout",
        "stderr",
    }


def test_an_output_that_is_a_link_stays_one(agent, programs, tmp_path):
    real, link = tmp_path / "real", tmp_path / "link.FOLDED"
    real.touch(0o600)
    link.symlink_to(real)
    result = agent.bare(
        "-o", link, "--stats-file", "/dev/stdout", "--", programs.worker("alpha"), "100"
    )
    assert (
        link.is_symlink() and "alpha" in real.read_text() and real.stat().st_mode & 0o777 == 0o600
    )
    assert '"taken"' in result.stdout


def test_a_file_that_can_no_longer_be_written(agent, programs, tmp_path):
    (tmp_path / "gone").mkdir()
    script = f"{shutil.which('rmdir')} {tmp_path}/gone; {programs.worker('alpha')} 100"
    run = agent.run("-o", tmp_path / "gone/a.svg", "--", "sh", "-c", script, status=1)
    assert "cannot write" in run.stderr and run.stacks.having("main", "alpha")
    assert run.stats["samples"]["dropped"]["write_failed"] == run.stacks.total()


def test_a_terminal_gets_a_progress_line_and_ctrl_c_works(programs):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(NANOBEE, [NANOBEE, "--", programs.worker("alpha"), "600000"])
    shown = b""
    while not re.search(rb"profiling: [\d.]+ s, [1-9]\d* samples", shown):
        shown += os.read(terminal, 4096)
    os.write(terminal, b"\x03")
    while b"delivered" not in shown:
        shown += os.read(terminal, 4096)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 128 + signal.SIGINT
    assert b"alpha" in shown


def test_a_pipe_that_nothing_reads_costs_only_itself(agent, programs, tmp_path):
    os.mkfifo(tmp_path / "pipe.folded")
    run = agent.run("-o", tmp_path / "pipe.folded", "--", programs.worker("alpha"), 200, status=1)
    assert "have something read the pipe" in run.stderr and run.stacks.having("main", "alpha")


def test_closed_standard_streams(programs):
    script = '"$0" -- "$1" 100 <&- >&- 2>&-'
    assert subprocess.run(["sh", "-c", script, NANOBEE, programs.worker("alpha")]).returncode == 0
