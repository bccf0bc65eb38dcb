"""Loads that are larger than the tables cost detail in proportion, and never names."""

import shlex
import signal
import subprocess
import time

import pytest

from support.agent import BUSY, PYTHON, wait_for
from support.store import decode


@pytest.mark.parametrize(
    ("spare_kib", "most_unknown"), [(None, 0.01), (400, 0.15)], ids=["default", "small"]
)
def test_one_process_in_300_libraries_is_named(agent, programs, spare_kib, most_unknown):
    stacks = agent.run("-f", 499, "--", *programs.in_libraries(300, 2), spare_kib=spare_kib).stacks
    assert stacks.total() > 500 and stacks.share("[unknown]") < most_unknown
    assert stacks.share("_start", "main", "work") > 0.9 - most_unknown


def test_a_short_process_is_named_when_the_table_of_files_is_full_of_idle_ones(agent, programs):
    """The first process stops itself, with its libraries still mapped."""
    full = shlex.join(map(str, programs.in_libraries(500, 60)))
    loader = programs.build("loader.c")
    short = f"{loader} {programs.plugin('alpha')} alpha {programs.plugin('beta')} beta"
    script = f"{full} & sleep 1.5; kill -STOP $!; sleep 0.5; {short}; kill -KILL $!"
    stacks = agent.run("-f", 499, "--flush-interval", 200, "--", "sh", "-c", script).stacks
    of_short = stacks.where(lambda stack: stack[0] == "loader")
    assert of_short.having("alpha").total() > 50 and of_short.share("[unknown]") < 0.01


def test_a_storm_of_other_processes_during_a_stall_costs_the_target_no_names(agent, spawn):
    target = spawn(PYTHON, "-I", BUSY, "600")
    spawn("sh", "-c", "while :; do /bin/true; done")
    run = agent.start("-p", target.pid, "--flush-interval", 200)
    wait_for(lambda: run.stats_so_far()["samples"]["taken"] > 30)
    run.process.send_signal(signal.SIGSTOP)
    time.sleep(1)
    run.process.send_signal(signal.SIGCONT)
    windows = run.stats_so_far()["windows"]
    wait_for(lambda: run.stats_so_far()["windows"] > windows + 2)
    run.stop()
    assert run.stats["memory"]["high_water"]["change_ring_bytes"]["overflows"] > 0
    assert "[unknown]" not in run.stacks.names() and run.stacks.share("_start") > 0.98


def test_a_hundred_services_can_each_be_listed_and_queried(
    agent, programs, store, cgroup, tmp_path
):
    for number in range(100):
        (tmp_path / f"service{number}").write_bytes(programs.worker("alpha").read_bytes())
        (tmp_path / f"service{number}").chmod(0o755)
    run = agent.start("--store", store.path, "--cgroup", cgroup, "-f", 999).wait_until_sampling()
    script = (
        f"echo 0 >{cgroup}/cgroup.procs; for i in $(seq 0 99); do {tmp_path}/service$i 15; done"
    )
    subprocess.run(["sh", "-c", script], check=True)
    run.stop()
    rows, (stored, _) = store.rows(), decode(store)
    assert {row["service"]: int(row["samples"]) for row in rows} == {
        service: stacks.total() for (service, _), stacks in stored.items()
    }
    assert sum(stacks.total() for stacks in stored.values()) == run.stats["store"]["samples"]
    assert 0.9 < sum(int(row["bytes"]) for row in rows) / run.stats["store"]["bytes_written"] <= 1
    for name in ("service0", "service50", "service99"):
        stacks = store.stacks("--service", name)
        assert stacks == stored[name, "cpu"] and stacks.having(name, "main", "alpha").total() > 8
