"""Asking and telling a running agent."""

import json
import signal
import socket
import stat
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from support.agent import NANOBEE, Stacks, wait_for
from support.cgroups import inside
from support.web import WebReceiver


class Control:
    def __init__(self, agent, path):
        self.agent, self.path = agent, path

    def start(self, *options):
        return self.agent.start(
            "--control", self.path, *options, folded=False
        ).wait_until_sampling()

    def ask(self, verb, *words, status=0):
        result = self.agent.bare(verb, "--control", self.path, *map(str, words))
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    def stats(self):
        return json.loads(self.ask("status", "--json"))


@pytest.fixture
def control(agent):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        Path(folder).chmod(0o755)
        yield Control(agent, Path(folder) / "control")


@pytest.fixture
def worker(spawn, programs):
    return spawn(programs.worker("alpha"), "600000")


def keys_of(tree):
    return {key: keys_of(it) for key, it in tree.items()} if isinstance(tree, dict) else None


@pytest.mark.parametrize("sink", ["--top", "--store"])
def test_status_is_fresh_and_adds_up(control, store, worker, sink):
    run = control.start(
        "--pid", worker.pid, "--flush-interval", "1h", sink, *[store.path] * (sink == "--store")
    )
    stats = wait_for(lambda: (it := control.stats())["samples"]["taken"] > 20 and it)
    samples = stats["samples"]
    assert samples["taken"] == samples["delivered"] + samples["pending"]
    assert f"process {run.process.pid}," in control.ask("status")
    assert keys_of(run.stop().stats) == keys_of(stats) and not control.path.exists()


def test_the_socket_is_its_owners_alone(control, worker):
    run = control.start("--pid", worker.pid)
    assert stat.S_IMODE(control.path.stat().st_mode) == 0o600
    control.path.chmod(0o666)
    nobody = ["setpriv", "--reuid=65534", "/proc/self/fd/0", "status", "--control", control.path]
    with NANOBEE.open("rb") as program:
        result = subprocess.run(nobody, stdin=program, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "") and "without an answer" in result.stderr
    run.stop()


def test_the_path_is_taken_only_from_a_dead_agent(control, agent, worker):
    assert "cannot reach an agent" in control.ask("status", status=1)
    control.path.write_text("mine")
    assert "is no socket" in agent.bare("--control", control.path, "--", "true").stderr
    control.path.unlink()
    run = control.start("--pid", worker.pid)
    assert "another program" in agent.bare("--control", control.path, "--", "true").stderr
    control.stats()
    run.process.kill()
    run.process.wait()
    control.start("--pid", worker.pid).stop()


def test_silent_and_confused_clients_hold_nobody_up(control, store, worker):
    run = control.start("--pid", worker.pid, "--store", store.path)
    clients = [socket.socket(socket.AF_UNIX) for _ in range(30)]
    for number, client in enumerate(clients):
        client.connect(str(control.path))
        client.sendall([b"", b"", b"", b"\xff" * 999, b"dance\n", b"stats\n"][number % 6])
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: control.ask("mark", n) if n % 2 else control.stats(), range(40)))
    assert len(store.incidents()) == 20
    for client in clients:
        client.close()
    run.stop()


def test_a_mark_is_on_flash_with_what_led_up_to_it(control, store, worker):
    run = control.start("--pid", worker.pid, "--store", store.path, "--flush-interval", "1h")
    wait_for(lambda: control.stats()["samples"]["taken"] > 20)
    assert control.ask("mark", '<b>"2.1"\n\x1b[2J é') == "incident 1\n"
    assert control.stats()["store"]["syncs"] > 0
    assert "too long" in control.ask("mark", "x" * 256, status=2)
    assert "missing" in control.ask("mark", "", status=2)
    control.ask("mark", "--", "-" + "x" * 254)
    run.process.kill()
    run.process.wait()
    assert [it["text"] for it in store.incidents()] == ['<b>"2.1"\\x0a\\x1b[2J é', "-" + "x" * 254]
    assert store.stacks("--incident", 1).having("alpha").total() > 15

    run = control.start("--pid", worker.pid, "--store", store.path, "--incidents=false")
    assert "records no incidents" in control.ask("mark", "a", status=1)
    run.stop()
    control.start("--pid", worker.pid, "--store", store.path).stop()
    assert len(store.incidents()) == 2  # it was killed, but the device has not booted since


@pytest.mark.parametrize("target", ["pid", "cgroup", "command"])
def test_a_capture_has_the_agents_target_and_leaves_it_alone(
    control, store, cgroup, spawn, programs, tmp_path, target
):
    command = [programs.worker("alpha"), "600000"]
    if target == "command":
        options = ["--", *inside(cgroup), "sh", "-c", "{} {} & wait".format(*command)]
    else:
        pid = spawn(*inside(cgroup), *command).pid
        options = ["--pid", pid] if target == "pid" else ["--cgroup", cgroup]
    run = control.start("--store", store.path, *options)
    wait_for(lambda: control.stats()["samples"]["taken"] > 5)
    control.ask("capture", "-f", 999, "-t", 400, "-o", tmp_path / "close.folded")
    stacks = Stacks.from_folded(tmp_path / "close.folded")
    assert stacks.total() > 150 and {stack[0] for stack in stacks} == {"alpha"}
    assert stacks.share("_start", "main", "alpha") > 0.95
    stats = run.stop(143 if target == "command" else 0).stats
    assert (
        stats["samples"]["delivered"] == stats["samples"]["taken"] <= stats["duration_ms"] / 10 + 5
    )


def test_a_capture_has_the_sleeping_threads_of_a_command(control, store, spawn, tmp_path):
    spawn("tail", "-f", "/dev/null")  # asleep too, and no part of the target
    started = tmp_path / "started"
    line = f"trap 'kill $!' TERM; sleep 600 & echo $! >{started}; wait"
    run = control.start("--store", store.path, "--", "sh", "-c", line)
    wait_for(lambda: started.exists() and started.read_text())
    wait_for(lambda: "nanosleep" in Path(f"/proc/{int(started.read_text())}/wchan").read_text())
    control.ask("capture", "--off-cpu", "-t", 300, "-o", tmp_path / "waits.folded")
    stacks = Stacks.from_folded(tmp_path / "waits.folded")
    assert {stack[0] for stack in stacks} == {"sh", "sleep"}
    assert stacks.share("clock_nanosleep") == pytest.approx(0.5, abs=0.05)
    run.stop(143)


def test_reload(control, store, worker, tmp_path):
    path = tmp_path / "nanobee.conf"
    path.write_text("frequency = 49\nmemory = 4M\nflush-interval = 1h\n")
    run = control.start(
        "--config", path, "--pid", worker.pid, "--store", store.path, "--label", "a=b"
    )
    assert control.ask("reload") == "the settings have been reloaded\n"

    path.write_text("frequency = 199\nfrequenzy\n")
    assert ":2: unknown key frequenzy" in control.ask("reload", status=1)
    assert control.stats()["sampler"]["frequency_hz"] == 49

    path.write_text(
        "frequency = 199\nmemory = 5M\nflush-interval = 100\ntrigger = cpu > 9%\n"
        "skip-idle\ntrigger-cooldown=0"
    )
    assert control.ask("reload").endswith("a restart is needed for: skip-idle, memory\n")
    assert wait_for(store.incidents)[0]["kind"] == "cpu"
    stats = run.stop().stats
    assert stats["sampler"]["frequency_hz"] == 199 and stats["windows"] > 3
    assert stats["memory"]["budget_bytes"] == 4 << 20


def test_sigusr1_flushes_and_sighup_stops(agent, store, worker):
    run = agent.start(
        "--pid", worker.pid, "--store", store.path, "--flush-interval", "1h", "-f", 999
    )
    run.wait_until_sampling()
    wait_for(lambda: run.process.send_signal(signal.SIGUSR1) or store.count() > 0)
    wait_for(lambda: run.stats_so_far()["store"]["syncs"] > 0 and run.folded.exists())
    run.process.send_signal(signal.SIGHUP)
    run.finish()


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_a_rotated_token_loses_nothing(agent, receiver, worker, tmp_path, protocol):
    """The receiver wants the new token before the file has it, and the settings have a mistake."""
    path, wanted, seen = tmp_path / "headers", ["one"], []
    path.write_text("token = one\n")
    settings = tmp_path / "settings"
    settings.write_text(f"otlp-header-file = {path}\n")
    accept_call = receiver.answer

    def answer_call(context):
        seen.append(dict(context.invocation_metadata())["token"] == wanted[0])
        return (
            accept_call(context)
            if seen[-1]
            else context.abort(grpc.StatusCode.UNAUTHENTICATED, "no")
        )

    def answer_post(call):
        seen.append(call.headers["token"] == wanted[0])
        return web.accept(call) if seen[-1] else (401, {}, b"")

    with WebReceiver() as web:
        receiver.answer, web.answer = answer_call, answer_post
        options = web.options if protocol == "http" else ["--otlp-endpoint", receiver.address]
        run = agent.start(
            *options,
            "--config",
            settings,
            "--pid",
            worker.pid,
            "--flush-interval",
            100,
            folded=False,
        )
        wait_for(lambda: seen)
        wanted[0] = "two"
        settings.write_text(f"bogus = 1\nfrequency = many\notlp-header-file = {path}\n")
        wait_for(lambda: not seen[-1])
        path.write_text("token = two\n")
        wait_for(lambda: seen[-1])
        samples = run.stop().stats["samples"]
    assert samples["delivered"] == samples["taken"] > 0
