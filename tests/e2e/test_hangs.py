"""Whatever gets stuck, the collector goes on, a watchdog is told, and a stop signal ends it all."""

import contextlib
import json
import os
import pty
import select
import signal
import socket
import termios
import time

import pytest

from support.agent import NANOBEE, check_accounts, wait_for
from support.meddling import frozen, move_heads_of_sample_rings, threads_of
from support.receivers import free_port


@pytest.fixture
def worker(programs, spawn):
    return spawn(programs.worker("alpha"), "600000")


def await_more(run, section, key, more):
    least = run.stats_so_far()[section][key] + more
    wait_for(lambda: run.stats_so_far()[section][key] >= least)


def test_a_stop_signal_ends_a_process_whose_collector_is_stuck(agent, programs):
    run = agent.start("--flush-interval", 50, "--", programs.worker("alpha"), 600000)
    await_more(run, "samples", "taken", 5)
    pid = run.process.pid
    with open(f"/proc/{pid}/task/{pid}/children") as children:
        command = os.pidfd_open(int(children.read()))
    with frozen(pid):
        run.process.terminate()
        assert run.process.wait(timeout=60) == 1
    assert "stuck after a stop signal" in run.paths[1].read_text()
    assert select.select([command], [], [], 30)[0], "the command was left running"


def test_an_impossible_record_is_counted_and_sampling_goes_on(agent, worker):
    run = agent.start("-p", worker.pid, "-f", 499, "--flush-interval", 50)
    await_more(run, "samples", "taken", 20)
    size = run.stats_so_far()["memory"]["high_water"]["sample_ring_bytes"]["capacity"]
    with frozen(run.process.pid):
        time.sleep(0.02)
        worker.send_signal(signal.SIGSTOP)
        os.waitpid(worker.pid, os.WUNTRACED)
        move_heads_of_sample_rings(run.process.pid, size, 2 * size)
    wait_for(lambda: run.stats_so_far()["sampler"]["ring_resets"])
    worker.send_signal(signal.SIGCONT)
    await_more(run, "samples", "delivered", 50)
    assert run.stop().stats["samples"]["dropped"]["ring_reset"] > 0
    assert "rings reset after an impossible record" in run.stderr
    assert run.stacks.share("main", "alpha") > 0.9


@pytest.mark.parametrize("thread", [0, 1], ids=["collector", "reporter"])
def test_the_watchdog_is_fed_only_while_the_pipeline_makes_progress(agent, worker, thread):
    name = f"nanobee-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        settings = ["env", f"NOTIFY_SOCKET=@{name}", "WATCHDOG_USEC=400000"]
        run = agent.start("-p", worker.pid, "--flush-interval", 50, prefix=settings)
        manager.settimeout(30)
        assert {manager.recv(99) for _ in range(4)} == {b"WATCHDOG=1"}
        with frozen(threads_of(run.process.pid)[thread]), pytest.raises(TimeoutError):
            manager.settimeout(0.5)
            for _ in range(30):
                manager.recv(99)
        manager.settimeout(30)
        assert manager.recv(99) == b"WATCHDOG=1"
    run.stop()


@pytest.mark.parametrize("view", [[], ["--tui"]], ids=["progress", "tui"])
def test_a_terminal_that_is_stopped_costs_no_sample(worker, spawn, tmp_path, view):
    """As by Ctrl-S. An endpoint that is not there makes the agent log, too."""
    near, far = pty.openpty()
    termios.tcflow(far, termios.TCOOFF)
    path = tmp_path / "stats.json"
    options = ["-p", worker.pid, "-f", 999, "--flush-interval", 100, "--stats-file", path]
    options += ["--otlp-endpoint", f"127.0.0.1:{free_port()}", "--store", tmp_path / "store"]
    command = ["env", "TERM=vt100", NANOBEE, *options, *view]
    process = spawn(*map(str, command), stdin=far, stdout=far, stderr=far)
    wait_for(lambda: path.exists() and json.loads(path.read_text())["store"]["samples"] > 1000)
    termios.tcflow(far, termios.TCOON)
    process.terminate()
    os.close(far)
    with contextlib.suppress(OSError):
        while os.read(near, 4096):
            pass
    assert process.wait(timeout=60) == 0
    stats = json.loads(path.read_text())
    check_accounts(stats)
    assert not any(stats["samples"]["dropped"].values())
    assert (stats["skipped_log_lines"] > 0) == (not view)


def test_the_spare_window_is_used_while_a_view_is_still_being_named(agent, worker, store):
    options = ["--store", store.path, "--serve", f"127.0.0.1:{free_port()}", "-f", 4000]
    options += ["--flush-interval", "1h", "--tui-refresh-ms", 50, "-p", worker.pid]
    capacity = agent.run(*options, "-t", 1).stats["memory"]["high_water"]["window_samples"][
        "capacity"
    ]
    run = agent.start(*options).wait_until_sampling()
    with frozen(threads_of(run.process.pid)[1]):
        time.sleep(1.25 * capacity / 4000)
    assert run.stop().stats["samples"]["dropped"]["window_full"] == 0
    assert run.stats["samples"]["taken"] > capacity / 2 and run.stats["stacks"]["dropped"] == 0
