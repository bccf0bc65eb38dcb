"""--off-cpu, against what a program measures of itself."""

import os
import signal
import subprocess
import time

import pytest

from support import otlp
from support.agent import wait_for
from support.programs import times_in


def test_each_kind_of_wait_has_its_true_time_and_with_cpu_time_makes_the_whole(agent, programs):
    run = agent.run("--off-cpu", "--on-cpu", "-f", 999, "--", programs.build("waits.c"), 200)
    off, on, truth = run.of("off_cpu"), run.of("cpu"), times_in(run.stdout)
    for name, way in (("sleeping", "do_nanosleep"), ("locking", "futex"), ("piping", "pipe_read")):
        stacks = off.having("_start", "main", name, "__schedule_[k]")
        assert stacks.total() == pytest.approx(truth[name], rel=0.05)
        assert way in " ".join(stacks.most_common(1)[0][0])
    whole = off.having("waits", "main").total() + on.having("waits", "main").total() * 1001
    assert whole == pytest.approx(truth["main"], rel=0.05)
    assert not [name for name in off.names() if "bpf" in name]


def test_a_storm_keeps_its_total_at_a_bounded_cost_and_hides_no_sleep_within_it(agent, programs):
    command = ["taskset", "1", programs.build("waits.c"), 200, "storm"]
    run = agent.run("--off-cpu", "--on-cpu", "-f", 2000, "--", *command)
    truth = times_in(run.stdout)
    off, on = (run.of(kind).having("waits", "storming").total() for kind in ("off_cpu", "cpu"))
    assert off + on * 500 == pytest.approx(truth["storming"], rel=0.15)
    stacks = run.of("off_cpu").having("waits")
    dozed = stacks.having("dozing").total()
    assert dozed == pytest.approx(truth["dozing"], rel=0.05), f"{run.stderr}{stacks.most_common()}"
    assert run.stats["stacks"]["probed"] < 400


def start_crowd(agent, programs, spawn, threads, step_ms, *options):
    """The threads wait for a line of input, and the agent attaches to them."""
    command = [programs.build("crowd.c"), str(threads), str(step_ms), "held"]
    process = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    wait_for(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == threads + 1)
    return process, agent.start("--off-cpu", *options, "-p", process.pid).wait_until_sampling()


@pytest.mark.parametrize("options", [[], ["--on-cpu"]], ids=["alone", "with-cpu"])
@pytest.mark.parametrize("target", ["command", "pid"])
def test_four_hundred_threads_have_their_true_time(agent, programs, spawn, target, options):
    if target == "command":
        run = agent.run("--off-cpu", *options, "--", programs.build("crowd.c"), 400, 400)
        truth = times_in(run.stdout)
    else:
        process, run = start_crowd(agent, programs, spawn, 400, 400, *options)
        truth = times_in(process.communicate("\n")[0])
        run.finish()
    stacks = run.of("off_cpu") if options else run.stacks
    for name in ("shorter_wait", "longer_wait"):
        assert stacks.having("member", name).total() == pytest.approx(truth[name], rel=0.05)
    assert "totals are short" not in run.stderr
    dropped = run.stats["samples"]["dropped"]
    if options:  # The threads wake at once and fill the ring, so a CPU sample can find no room.
        del dropped["ring_full"]
    assert not any(dropped.values())


def test_long_waits_that_find_the_ring_full_are_counted_under_dropped(agent, programs, spawn):
    process, run = start_crowd(agent, programs, spawn, 400, 120)
    run.process.send_signal(signal.SIGSTOP)
    truth = times_in(process.communicate("\n")[0])
    run.process.send_signal(signal.SIGCONT)
    stacks = run.finish().stacks.where(lambda stack: stack[0] != "crowd")
    assert run.stats["stacks"]["dropped"] > 400 and "[dropped]" in run.stderr
    named = {name: stacks.having(name).total() for name in truth}
    assert all(named[name] <= truth[name] for name in truth)
    dropped = stacks.where(lambda stack: stack[-1] == "[dropped]").total()
    assert sum(named.values()) + dropped >= 0.95 * truth.total()


def test_threads_beyond_the_table_are_counted(agent, programs):
    run = agent.run("--off-cpu", "--", programs.build("crowd.c"), 700, 50)
    assert run.stats["memory"]["high_water"]["probed_threads"]["overflows"] > 0
    assert "totals are short: no room for a thread" in run.stderr


@pytest.mark.parametrize(
    ("limit", "kept"),
    [("--min-block-time", {"locking", "piping"}), ("--max-block-time", {"sleeping"})],
)
def test_limits_on_a_blocks_length(agent, programs, limit, kept):
    run = agent.run("--off-cpu", limit, 60_000, "--", programs.build("waits.c"), 100)
    names = ("sleeping", "locking", "piping")
    assert {name for name in names if run.stacks.having(name).total() > 20_000} == kept


@pytest.mark.parametrize("since", ["before", "after"])
def test_a_thread_that_stays_blocked_shows_in_each_window(agent, programs, spawn, receiver, since):
    command = [programs.build("waits.c"), "60000"]
    target = ["--", *command]
    if since == "before":
        process = spawn(*command, stdout=subprocess.DEVNULL)
        time.sleep(0.2)
        target = ["-p", process.pid]
    options = [
        "--off-cpu",
        "--otlp-endpoint",
        receiver.address,
        "--flush-interval",
        200,
        "-t",
        1000,
    ]
    agent.run(*options, *target)
    assert receiver.checked_samples() and len(receiver.requests) >= 4
    for request in receiver.requests[1:]:
        ((_, profile),) = otlp.profiles_of(request)
        blocked = otlp.totals_of([request])["off_cpu"].having("main", "locking").total()
        assert blocked == pytest.approx(profile.duration_nano, abs=5e6)


def test_the_threads_of_a_cgroup_that_sleep_already(agent, cgroup, spawn):
    spawn("sh", "-c", f"echo $$ >{cgroup}/cgroup.procs; exec sleep 60")
    time.sleep(0.2)
    run = agent.run("--off-cpu", "--cgroup", cgroup, "-t", 300)
    assert run.stacks.having("sleep", "clock_nanosleep").total() == pytest.approx(
        run.stats["duration_ms"] * 1000, rel=0.05
    )
