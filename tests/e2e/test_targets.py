"""Each way of naming a target takes in all of it, and nothing else."""

import os
import subprocess
from pathlib import Path

import pytest

from support.agent import Stacks, wait_for


@pytest.fixture(autouse=True)
def bystander(programs, spawn):
    spawn(programs.worker("bystander"), "600000")


def threads_of(stacks):
    return {stack[0] for stack in stacks}


def test_a_command_with_its_grandchildren_and_orphans(agent, programs):
    alpha, beta = programs.worker("alpha"), programs.worker("beta")
    stacks = agent.profile("sh", "-c", f"(setsid {beta} 300 &) | cat; sh -c '{alpha} 300; :'")
    assert stacks.having("main", "alpha").total() > 100
    assert stacks.having("main", "beta").total() > 100
    assert "bystander" not in stacks.names()


def test_a_pid_with_all_its_threads_until_it_exits(agent, programs, spawn):
    script = "read go; exec $0 threads red green"
    process = spawn("sh", "-c", script, programs.build("shapes.c"), stdin=subprocess.PIPE)
    run = agent.start("-p", process.pid, "-f", 499).wait_until_sampling()
    process.stdin.close()
    stacks = run.finish().stacks
    assert {"red", "green"} <= threads_of(stacks) <= {"red", "green", "sh", "shapes"}
    assert stacks.share("thread_main", "leaf") > 0.95


def test_a_pid_in_another_pid_namespace(agent, programs, spawn):
    alpha = programs.worker("alpha")
    parent = spawn("unshare", "--pid", "--fork", "--kill-child", alpha, "600000").pid
    pid = wait_for(Path(f"/proc/{parent}/task/{parent}/children").read_text).strip()
    wait_for(lambda: os.readlink(f"/proc/{pid}/exe") == str(alpha))
    stacks = agent.run("--pid", pid, "--time", 500).stacks
    assert threads_of(stacks) == {"alpha"}
    assert stacks.share("_start", "main", "alpha") > 0.9


def test_a_cgroup_with_a_service_for_each_program(agent, programs, spawn, cgroup, receiver):
    (cgroup / "inner").mkdir()
    run = agent.start("--cgroup", cgroup, "-t0", "--otlp-endpoint", receiver.address)
    run.wait_until_sampling()
    for name, folder in (("alpha", cgroup), ("beta", cgroup / "inner")):
        script = f"echo $$ >{folder}/cgroup.procs; exec {programs.worker(name)} 300"
        spawn("sh", "-c", script).wait()
    (cgroup / "inner").rmdir()
    assert "bystander" not in run.stop().stacks.names()

    samples = receiver.checked_samples()
    for name in ("alpha", "beta"):
        services = {s.resource["service.name"] for s in samples if s.frames[-1] == name}
        assert services == {name}


def run_in(cgroup, program, milliseconds):
    script = f"echo 0 >{cgroup}/cgroup.procs; exec {program} {milliseconds}"
    subprocess.run(["sh", "-c", script], check=True)


def test_a_cgroup_that_is_made_again_is_followed_even_with_its_parent(agent, programs, cgroup):
    unit = cgroup / "slice/unit"
    unit.mkdir(parents=True)
    run = agent.start("--cgroup", unit, "-t0", "-f", 499).wait_until_sampling()
    for name, removed in (("alpha", [unit]), ("beta", [unit, unit.parent]), ("delta", [])):
        run_in(unit, programs.worker(name), 200)
        for folder in removed:
            folder.rmdir()
        unit.mkdir(parents=True, exist_ok=True)
    stacks = run.stop().stacks
    for name in ("alpha", "beta", "delta"):
        assert stacks.having("_start", "main", name).total() > 70, name


@pytest.mark.parametrize("scope", ["cgroup", "command"])
def test_no_file_of_another_process_is_opened(agent, programs, spawn, cgroup, scope):
    """The command has more children than the table holds, so /proc must tell whose a process is."""
    crowd = "for n in $(seq 500); do sleep 2 & done; echo ready; wait"
    target = ["--cgroup", cgroup] if scope == "cgroup" else ["--", "sh", "-c", crowd]
    run = agent.start("--flush-interval", 50, *target).wait_until_sampling()
    wait_for(lambda: scope == "cgroup" or "ready" in run.paths[0].read_text())
    outsider = programs.worker("beta")
    spawn(outsider, "600000")
    if scope == "cgroup":
        spawn("sh", "-c", f"echo 0 >{cgroup}/cgroup.procs; exec {programs.worker('alpha')} 600000")
    windows = run.stats_so_far()["windows"]
    wait_for(lambda: run.stats_so_far()["windows"] > windows + 4)
    held = {path.resolve() for path in Path(f"/proc/{run.process.pid}/fd").iterdir()}
    assert outsider not in held and any(path.name == "libc.so.6" for path in held)
    assert scope == "cgroup" or run.stats_so_far()["memory"]["high_water"]["processes"]["overflows"]
    (run.stop if scope == "cgroup" else run.finish)()


def test_one_cpu_of_a_command(agent, programs):
    here, there = sorted(os.sched_getaffinity(0))[:2]
    script = f"taskset -c {here} $0 300 & taskset -c {there} $1 300; wait"
    workers = programs.worker("alpha"), programs.worker("beta")
    stacks = agent.run("--cpu", there, "--", "sh", "-c", script, *workers).stacks
    assert stacks.having("main", "beta") and not stacks.having("main", "alpha")


def test_grouping_by_process_and_cpu(agent, programs, receiver):
    cpu = max(os.sched_getaffinity(0))
    script = f"echo $$; exec taskset -c {cpu} {programs.worker('alpha')} 300"
    options = ["--group-by-process", "--group-by-cpu", "--otlp-endpoint", receiver.address]
    run = agent.run(*options, "--", "sh", "-c", script)
    roots = (f"alpha ({run.stdout.strip()})", f"cpu_{cpu:02}")
    assert {stack[:4] for stack in run.stacks.having("main", "alpha")} == {
        (*roots, "alpha", "_start")
    }
    sent = {s.frames[:3] for s in receiver.checked_samples() if s.frames[-1] == "alpha"}
    assert sent == {(*roots, "_start")}


def test_descendants_beyond_the_limit_are_counted(agent):
    script = "for i in $(seq 300); do sleep 1 & done; wait"
    run = agent.run("--", "sh", "-c", script, spare_kib=0)
    assert run.stats["stacks"]["untracked_tasks"] > 0
    assert "tasks not followed" in run.stderr


def test_several_pids_until_the_last_exits(agent, programs, spawn):
    short, long = (
        spawn("sh", "-c", f"read go; exec {programs.worker(name)} {ms}", stdin=subprocess.PIPE)
        for name, ms in (("alpha", 100), ("beta", 400))
    )
    run = agent.start("-p", long.pid, "-p", short.pid, "-f", 499).wait_until_sampling()
    short.stdin.close()
    long.stdin.close()
    stacks = run.finish().stacks
    assert (
        stacks.having("main", "alpha").total() > 30 and stacks.having("main", "beta").total() > 160
    )
    assert "bystander" not in stacks.names()


@pytest.mark.parametrize(
    ("options", "threads"),
    [
        (["--name", "alpha", "--name", "tw*"], {"alpha", "twins", "twin"}),
        (["--name", "alias"], {"alias"}),
        (["--name", "beta", "--exclude", "alias"], {"beta"}),
        (["--exclude", "twins", "--exclude", "beta"], {"alpha", "sh"}),
    ],
)
def test_names_pick_processes_that_start_later(agent, programs, tmp_path, options, threads):
    (tmp_path / "alias").symlink_to(programs.worker("beta"))
    commands = [
        programs.worker("alpha"),
        programs.worker("beta"),
        tmp_path / "alias",
        programs.build("twins.c"),
    ]
    script = "; ".join(f"{it} 30" for it in commands) + "; :"
    run = agent.run(*options, "--on-cpu", "--off-cpu", "-f", 999, "--", "sh", "-c", script)
    stacks = Stacks(run.of("cpu") + run.of("off_cpu"))
    # During its exec, a process still has its parent's name, or no program yet to be known by.
    assert threads_of(stacks - stacks.having("do_execveat_common_[k]")) == threads
    assert run.stats["sampler"]["left_out"] > 20
