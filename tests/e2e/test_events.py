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
        (f"{GETPPID},weight=size", 1, "has no field size that can be read; it has:"),
        ("tp:task:task_rename,weight=newcomm", 1, "a weight must be a number"),
        ("tp:task:task_rename,if=pid~1", 1, "pid is a number"),
        ("uprobe:getppid,weight=arg7", 1, "it has: arg0 arg1 arg2"),
        ("tp:sched:*,weight=pid", 2, "name one tracepoint"),
        (f"{GETPPID},if=pid", 2, "is not a condition"),
        (f"{GETPPID},wieght=pid", 2, "one ,weight=FIELD"),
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


WRITE = "tracepoint:syscalls:sys_enter_write"


def test_each_event_has_its_own_total_by_its_weight_and_its_condition(agent, programs):
    totals = {
        f"{WRITE},weight=count": 1017,
        f"{WRITE},weight=count,if=count<1000": 17,
        f"{WRITE},if=count&0x8": 2,
        "tracepoint:syscalls:sys_exit_write,weight=ret": 1010,
        "tracepoint:syscalls:sys_exit_write,if=ret<0": 1,
        "uprobe:libc:write,weight=arg2,if=arg2 >= 10": 1010,
        "uretprobe:libc:write,if=retval==-1": 1,
        "uprobe:small": 1,
    }
    options = [word for probe in totals for word in ("-e", probe)]
    run = agent.run(*options, "--", programs.build("writes.c"), 500)
    for probe, each in totals.items():
        assert run.stacks.where(lambda stack, probe=probe: stack[0] == probe).total() == 500 * each
        assert f"nanobee: {probe}: {500 * each}\n" in run.stderr
    assert {stack[1] for stack in run.stacks} == {"writes"}


def test_a_weight_goes_to_its_own_stack_and_to_the_store(agent, programs, store):
    options = ["-e", f"{WRITE},weight=count", "-e", "tp:syscalls:sys_exit_write"]
    stacks = agent.run(*options, "--store", store.path, "--", programs.build("writes.c"), 1).stacks
    weighted = stacks.having(f"{WRITE},weight=count")
    assert [weighted.having(it).total() for it in ("small", "large", "fails")] == [10, 1000, 7]
    assert [row["value"] for row in store.answer("--by", "event")] == [1017, 3]
    query = ["query", "--type", "events", "--by", "process"]
    assert "several events are added together" in store.command(*query).stderr
    assert not store.command(*query, "--match", "weight=count").stderr


def test_a_condition_on_text(agent):
    conditions = {"newcomm==true": 2, "newcomm~ru": 2, "newcomm!~ru": 2, "newcomm==tru": 0}
    options = [it for text in conditions for it in ("-e", f"tp:task:task_rename,if={text}")]
    run = agent.run(*options, "--", "sh", "-c", "/bin/true; /bin/true; /bin/echo")
    for text, hits in conditions.items():
        assert f"if={text}: {hits}\n" in run.stderr
    for text in ('newcomm=="true"', "newcomm~tr*"):
        refused = agent.bare("-e", f"tp:task:task_rename,if={text}", "--", "true")
        assert refused.returncode != 0 and "without quotes or wildcards" in refused.stderr
