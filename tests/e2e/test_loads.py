"""Loads that are larger than the tables cost detail in proportion, and never names."""

import signal
import time

import pytest

from support.agent import BUSY, PYTHON, wait_for
from support.store import decode


@pytest.mark.parametrize("spare_kib", [None, 400], ids=["default", "small"])
def test_one_process_in_300_libraries_is_named(agent, programs, spare_kib):
    run = agent.run("-f", 499, "--", *programs.in_libraries(300, 2), spare_kib=spare_kib)
    in_main = run.stacks.where(lambda stack: "dlopen" not in stack)
    assert in_main.total() > 500 and run.stacks.share("[unknown]") < 0.01
    assert in_main.share("_start", "main", "work") > 0.95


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


def test_a_hundred_services_can_each_be_listed_and_queried(agent, programs, store, tmp_path):
    for number in range(100):
        (tmp_path / f"service{number}").write_bytes(programs.worker("alpha").read_bytes())
        (tmp_path / f"service{number}").chmod(0o755)
    script = f"for i in $(seq 0 99); do {tmp_path}/service$i 15; done"
    run = agent.run("--store", store.path, "--service-from", "exe", "-f", 999, "--", "sh", "-c", script)
    rows, (stored, _) = store.rows(), decode(store)
    assert {row["service"]: int(row["samples"]) for row in rows} == {
        service: stacks.total() for (service, _), stacks in stored.items()
    }
    assert sum(stacks.total() for stacks in stored.values()) == run.stats["store"]["samples"]
    assert 0.9 < sum(int(row["bytes"]) for row in rows) / run.stats["store"]["bytes_written"] <= 1
    for name in ("service0", "service50", "service99"):
        stacks = store.stacks("--service", name)
        assert stacks == stored[name, "cpu"] and stacks.having(name, "main", "alpha").total() > 8
