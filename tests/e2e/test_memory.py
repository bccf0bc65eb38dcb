"""The budget, measured from outside the process."""

import re
import time

import pytest

from support.agent import BUSY, PYTHON, wait_for
from support.memory import measure

# Two compilers beside 300 processes that each run now and then, and 300 that come and go.
CROWD = """
    clang++ -O2 -c -o/dev/null $1 & clang++ -O1 -c -o/dev/null $1 &
    for i in $(seq 300); do (for j in 1 2 3; do sleep 1; done; $0 3) & done
    wait; touch $2; exec sleep 600"""


@pytest.mark.parametrize(
    "mebibytes", [4, None, pytest.param(16, marks=pytest.mark.slow)], ids=["4M", "least", "16M"]
)
def test_the_whole_cost_stays_within_the_budget(agent, programs, receiver, tmp_path, mebibytes):
    options = ["--otlp-endpoint", receiver.address, "-o", tmp_path / "flame.svg"]
    options += ["--flush-interval", 1000, "-f", 299]
    options += ["--memory", f"{mebibytes}M"] if mebibytes else []
    work = [CROWD, programs.worker("alpha"), programs.heavy_source(), tmp_path / "done"]
    run = agent.start(*options, "--", "sh", "-c", *work, spare_kib=None if mebibytes else 0)
    run.wait_until_sampling()
    wait_for((tmp_path / "done").exists, 120)
    windows = run.stats_so_far()["windows"]
    wait_for(lambda: run.stats_so_far()["windows"] > windows)
    cost = measure(run.process.pid)
    run.stop(status=143)

    budget = mebibytes << 20 if mebibytes else run.stats["memory"]["budget_bytes"]
    print(f"\n{budget}: {cost}, in all {sum(cost.values())}")
    assert all(cost.values())
    assert sum(cost.values()) <= budget
    plan = run.stats["memory"]["plan_bytes"]
    assert cost["rings"] == plan["rings"] and cost["bpf"] <= plan["bpf"]
    assert len(receiver.checked_samples()) == run.stats["samples"]["delivered"] > 500
    assert any("llvm::" in name for sample in receiver.samples() for name in sample.frames)


def test_one_and_a_half_mebibytes_profile_python(agent):
    run = agent.start("--memory", "1536K", "-f", 299, "--", PYTHON, "-I", BUSY, 600)
    run.wait_until_sampling()
    time.sleep(1.5)
    cost = measure(run.process.pid)
    run.stop(status=143)
    assert sum(cost.values()) <= 1536 << 10, cost
    assert run.stacks.share("_start", "Py_BytesMain", "_PyEval_EvalFrameDefault") > 0.9


def test_nothing_is_allocated_after_start(agent, programs, spawn, receiver, cgroup, tmp_path):
    log = tmp_path / "calls"
    prefix = ["strace", "-f", "-o", log, "-e", "trace=%memory,ioctl,rename,connect"]
    options = ["--otlp-endpoint", f"localhost:{receiver.port}", "-o", tmp_path / "flame.svg"]
    script = f"""echo $$ >{cgroup}/cgroup.procs
        {PYTHON} -I {BUSY} 1; clang++ -c -o/dev/null {programs.heavy_source()}"""
    spawn("sh", "-c", script)
    run = agent.run(
        "--cgroup", cgroup, "--flush-interval", 300, "-t", 3000, *options, prefix=prefix
    )
    assert any("clang::" in name for name in run.stacks.names())

    calls = log.read_text()
    running = calls[calls.index("PERF_EVENT_IOC_ENABLE") : calls.rindex("rename(")]
    assert "connect(" in running and "mmap(" in calls
    assert not re.findall(r"\b(?:brk|mmap|mremap|mprotect)\(.*", running)


def test_descriptors_do_not_pile_up(agent, programs, tmp_path):
    script = (
        f"for i in $(seq 150); do cp $0 {tmp_path}/p$i; {tmp_path}/p$i 15; rm {tmp_path}/p$i; done"
    )
    prefix = ["prlimit", "--nofile=100"]
    run = agent.run("--", "sh", "-c", script, programs.worker("alpha"), prefix=prefix)
    of_workers = run.stacks.where(lambda stack: re.fullmatch(r"p\d+", stack[0]))
    assert of_workers.share("_start", "main", "alpha") > 0.8
    assert run.stats["early_flushes"] > 0
