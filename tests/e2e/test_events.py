"""--event and --list-probes. Kernel probes are tried in the guests."""

import subprocess

import pytest

from support.agent import wait_for

GETPPID = "tracepoint:syscalls:sys_enter_getppid"


@pytest.mark.parametrize(
    ("probes", "times"),
    [
        ([GETPPID], 200_000),
        (["tp:syscalls:sys_enter_getpp*", GETPPID], 1000),
        (["uprobe:getppid"], 3000),
        (["uprobe:libc:getpp?d"], 1000),
        (["uretprobe:c:getppid"], 1000),
    ],
)
def test_the_count_is_that_of_the_calls_and_of_no_other_process(
    agent, programs, spawn, probes, times
):
    program = programs.build("allocs.c")
    spawn(program, "asks", "100000000")
    options = [word for probe in probes for word in ("-e", probe)]
    script = f"/bin/true; {program} asks {times}"  # a child's exit must not end the probes
    stacks = agent.run(*options, "--", "sh", "-c", script).stacks.having("allocs")
    assert stacks.having("_start", "main", "asks").total() == times == stacks.total()


def test_a_programs_own_functions_have_their_shares(agent, programs):
    program = programs.build("allocs.c")
    options = ["-e", "uprobe:leaks", "-e", f"uprobe:{program}:frees_*"]
    stacks = agent.run(*options, "--", program, "mixed", 5000).stacks
    assert stacks.total() == 10_000 and stacks.share("main", "leaks") == pytest.approx(0.5, abs=0.1)


def test_listing_gives_what_an_event_takes(agent, programs):
    lines = agent.bare("--list-probes", "tracepoint:sched:sched_wakeup*").stdout.splitlines()
    assert sorted(lines) == ["tracepoint:sched:sched_wakeup", "tracepoint:sched:sched_wakeup_new"]
    (line,) = agent.bare("--list-probes", "libc.so.6:getppid").stdout.splitlines()
    assert agent.run("-e", line, "--", programs.build("allocs.c"), "asks", 3).stacks.total() == 3


@pytest.mark.parametrize(
    ("probe", "status", "words"),
    [
        ("tracepoint:sched:sched_swich", 1, "did you mean sched:sched_switch"),
        ("uprobe:mallok", 1, "did you mean malloc"),
        ("uprobe:libnone:f", 1, "there is no library or program libnone"),
        ("uprobe:strlen", 1, "chosen at run time"),
        ("tracepoint:syscalls:*", 1, "over 64 tracepoints"),
        ("kprobe:", 2, "a name is missing"),
    ],
)
def test_a_probe_that_will_not_do_runs_no_command(agent, tmp_path, probe, status, words):
    result = agent.bare("-e", probe, "--", "touch", tmp_path / "ran")
    assert result.returncode == status and words in result.stderr, result.stderr
    assert not (tmp_path / "ran").exists()


def test_no_probe_is_left_behind_even_by_an_agent_that_was_killed(agent, programs, spawn):
    def defined():
        script = "mount -t tracefs none /mnt && cat /mnt/uprobe_events"
        return subprocess.check_output(["unshare", "--mount", "sh", "-c", script], text=True)

    target = spawn("sleep", "60")
    killed = agent.start("-e", "uprobe:libc:getppid", "-p", target.pid).wait_until_sampling()
    wait_for(lambda: f"nanobee_{killed.process.pid}_" in defined())
    killed.process.kill()
    killed.process.wait()
    later = agent.run("-e", "uprobe:getppid", "--", "true")
    assert not any(f"nanobee_{run.process.pid}_" in defined() for run in (killed, later))
