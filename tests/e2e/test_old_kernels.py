"""Kernels with no eBPF, and older than 5.10. A seccomp filter stands in for them."""

import os
import re
import signal
import subprocess
import time

import pytest

from support.agent import NANOBEE, PYTHON, wait_for
from support.memory import measure
from support.programs import times_in


@pytest.fixture
def old(programs):
    """The prefix of a command."""
    return [programs.build("old_kernel.c")]


def test_a_command_is_profiled_to_its_end_and_the_notice_names_the_cause(agent, programs, old):
    script = f"{programs.worker('alpha')} 200; exit 7"
    run = agent.run("-f", 499, "--", "sh", "-c", script, prefix=old, status=7)
    assert run.stacks.having("_start", "main", "alpha").total() > 50
    assert "need Linux 5.10 or later" in run.stderr and "CONFIG_" not in run.stderr


def test_a_process_has_exited_only_when_its_last_thread_has(agent, spawn, old):
    script = """import ctypes, sys, threading
threading.Thread(target=lambda: (sys.stdin.read(), ctypes.CDLL(None)._exit(0))).start()
ctypes.CDLL(None).pthread_exit(0)"""
    target = spawn(PYTHON, "-c", script, stdin=subprocess.PIPE)
    wait_for(lambda: ") Z" in open(f"/proc/{target.pid}/stat").read())  # noqa: SIM115
    run = agent.start("-p", target.pid, prefix=old).wait_until_sampling()
    time.sleep(0.4)
    assert run.process.poll() is None
    target.stdin.close()
    run.finish()  # though nobody has reaped the target


def test_a_process_that_is_not_there(old):
    result = subprocess.run([*old, NANOBEE, "-p", "4194303"], capture_output=True, text=True)
    assert result.returncode == 1 and "4194303: No such process" in result.stderr


def test_each_kind_of_wait_has_its_true_time(agent, programs, old):
    run = agent.run("--off-cpu", "--on-cpu", "--", programs.build("waits.c"), 150, prefix=old)
    off, truth = run.of("off_cpu"), times_in(run.stdout)
    for name in ("locking", "piping"):
        assert off.having("_start", "main", name).total() == pytest.approx(truth[name], rel=0.05)
    # If other processes switch very often, some of these short sleeps have no stack.
    unnamed = off.having("waits", "[dropped]").total()
    sleeping = off.having("_start", "main", "sleeping").total()
    assert sleeping + unnamed >= 0.95 * truth["sleeping"] and sleeping <= 1.05 * truth["sleeping"]
    assert run.of("cpu").having("main", "working") and run.stats["sampler"]["ebpf"] == 0


def test_a_storm_of_switches_gets_few_stacks_and_none_of_another_waits_time(agent, programs, old):
    command = ["taskset", "1", programs.build("waits.c"), 200, "storm"]
    run = agent.run("--off-cpu", "--", *command, prefix=old)
    off, truth = run.stacks.having("waits"), times_in(run.stdout)
    assert 0 < off.having("storming").total() <= truth["storming"]
    unnamed = off.having("[dropped]").total() + 1000 * run.stats["sampler"]["lost_switches_ms"]
    assert off.having("dozing").total() + unnamed >= 0.9 * truth["dozing"]
    assert off.having("main").total() <= truth["main"] + 20_000
    assert run.stats["stacks"]["probed"] < 2000


def test_switches_that_are_lost_in_a_stall_are_said_and_make_no_long_wait(agent, programs, old):
    options = ["--off-cpu", "--min-block-time", "400ms"]
    run = agent.start(*options, "--", programs.build("switches.c"), 1, prefix=old)
    run.wait_until_sampling().process.send_signal(signal.SIGSTOP)
    time.sleep(0.6)
    run.process.send_signal(signal.SIGCONT)
    assert not run.finish().stacks and "context switches were lost" in run.stderr
    assert run.stats["sampler"]["lost_switches_ms"] > 200


def test_faults_that_are_lost_in_a_stall_go_to_no_process(agent, programs, spawn, old):
    touches = ["taskset", "1", programs.build("touches.c")]
    script = f"read go; exec {' '.join(map(str, touches))} 16"
    target = spawn("sh", "-c", script, stdin=subprocess.PIPE)
    run = agent.start("--page-faults", "-p", target.pid, prefix=old).wait_until_sampling()
    run.process.send_signal(signal.SIGSTOP)
    target.communicate(b"\n")
    subprocess.run([*touches, "128"], check=True)
    run.process.send_signal(signal.SIGCONT)
    assert 0 < run.finish().stacks.total() < 20 << 20 and "totals may be short" in run.stderr


def test_short_threads_leave_room_for_later_ones_and_keep_their_names(agent, old):
    script = """import threading, time
for _ in range(75):
    threads = [threading.Thread(target=time.sleep, args=(0.002,)) for _ in range(20)]
    for it in threads: it.start()
    for it in threads: it.join()"""
    run = agent.run("--off-cpu", "--", PYTHON, "-c", script, prefix=old)
    assert "no room" not in run.stderr and run.stacks.total() > 1500 * 2000
    assert run.stacks.share("[unnamed]") < 0.05


def test_threads_that_sleep_already_and_the_whole_cost(agent, spawn, old):
    target = spawn("sleep", "60")
    time.sleep(0.1)
    options = ["--off-cpu", "--page-faults", "--on-cpu", "-p", target.pid]
    run = agent.start(*options, prefix=old).wait_until_sampling()
    time.sleep(0.4)
    cost = measure(run.process.pid)
    run.stop()
    assert sum(cost.values()) <= run.stats["memory"]["budget_bytes"]
    slept_us = run.of("off_cpu").having("clock_nanosleep").total()
    assert slept_us == pytest.approx(run.stats["duration_ms"] * 1000, rel=0.05)


@pytest.mark.parametrize("is_old", [False, True], ids=["this-kernel", "old-kernel"])
def test_check_agrees_with_what_runs_then_do(programs, old, is_old):
    def run(*words):
        command = [*old * is_old, NANOBEE, *map(os.fspath, words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    report = run("check").stdout
    answers = {subject: it for it, subject in re.findall(r"^(yes|no) +([^:\n]+)", report, re.M)}
    features = {
        "--off-cpu": ["--off-cpu"],
        "--page-faults": ["--page-faults"],
        "--heap": ["--heap"],
        "--event with a tracepoint": ["-e", "tracepoint:sched:sched_process_exit"],
        "--event with a uprobe": ["-e", "uprobe:getppid"],
    }
    for subject, options in features.items():
        result = run(*options, "--", programs.build("allocs.c"), "asks", "1")
        assert answers[subject] == ("no" if result.returncode else "yes"), result.stderr
    assert [answers[it] for it in features] == ["yes"] * 2 + ["no" if is_old else "yes"] * 3
    assert not is_old or "CONFIG_BPF_SYSCALL" not in report  # which would not help
