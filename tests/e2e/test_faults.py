"""Whatever the link does, every sample is delivered or counted, and memory stays flat."""

import contextlib
import re
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from h2.settings import SettingCodes

from support import links, otlp
from support.agent import BUSY, PYTHON, wait_for
from support.receivers import H2Server, Receiver, free_port, raw_server, run_collector
from support.web import WebReceiver


def saying(text):
    return lambda connection: (connection.recv(4096), connection.sendall(text))


FAULTS = {
    "absent": lambda port, _: contextlib.nullcontext(),
    "black-hole": lambda port, _: links.black_hole(port),
    "stalled": lambda port, _: raw_server(links.swallow, port),
    "reset-mid-frame": lambda port, far: raw_server(lambda c: links.relay(c, far, 400), port),
    "garbage": lambda port, _: raw_server(saying(bytes(range(255, 0, -1))), port),
    "http1": lambda port, _: raw_server(saying(b"HTTP/1.1 503 No\r\n\r\n"), port),
}


def footprint(pid):
    text = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", text)[1]), len(
        list(Path(f"/proc/{pid}/fd").iterdir())
    )


def distinct_samples(receiver):
    """A request that was not answered is sent again, with the same ids and the same contents."""
    by_id = {}
    for request in receiver.requests:
        ids = tuple(profile.profile_id for _, profile in otlp.profiles_of(request))
        assert by_id.setdefault(ids, request) == request
    return [sample for request in by_id.values() for sample in otlp.samples_of(request)]


def follow(agent, programs, spawn, *options):
    target = spawn(programs.worker("alpha"), "600000")
    options = [*options, "--flush-interval", 100, "--otlp-timeout", 400]
    return agent.start(*options, "-p", target.pid)


@pytest.mark.parametrize(
    ("protocol", "fault"),
    [("grpc", fault) for fault in FAULTS]
    + [("http/protobuf", fault) for fault in ("stalled", "reset-mid-frame", "garbage")],
)
def test_a_fault_at_the_start_and_again_later(agent, programs, spawn, protocol, fault):
    port = free_port()
    with Receiver() if protocol == "grpc" else WebReceiver() as receiver:
        options = ["--otlp-endpoint", f"127.0.0.1:{port}", "--otlp-protocol", protocol]
        run, footprints = None, []
        for _ in range(2):
            with FAULTS[fault](port, receiver.port):
                retries = run.stats_so_far()["export"]["retries"] if run else 0
                run = run or follow(agent, programs, spawn, *options)
                wait_for(lambda run=run, n=retries: run.stats_so_far()["export"]["retries"] > n)
            with raw_server(lambda near: links.relay(near, receiver.port), port):
                until = run.stats_so_far()["samples"]["taken"] + 10
                wait_for(lambda run=run, n=until: run.stats_so_far()["samples"]["delivered"] > n)
                footprints.append(footprint(run.process.pid))
                if len(footprints) == 2:
                    run.stop()
    assert run.stats["samples"]["delivered"] == run.stats["samples"]["taken"]
    assert otlp.stacks_of(distinct_samples(receiver)) == run.stacks
    assert [line.endswith("now works") for line in run.stderr.splitlines()[:-1]] == [
        False,
        True,
    ] * 2
    assert footprints[1][0] <= footprints[0][0] + 16 and footprints[1][1] <= footprints[0][1] + 1


@pytest.mark.parametrize("quirk", ["one-byte-window", "short-connection-age"])
def test_a_receiver_that_is_only_awkward(agent, programs, spawn, quirk):
    narrow = H2Server({SettingCodes.INITIAL_WINDOW_SIZE: 1})
    with (
        raw_server(narrow.serve) as address,
        Receiver(options=[("grpc.max_connection_age_ms", 100)]) as brief,
    ):
        target, footprints = spawn(programs.worker("alpha"), "600000"), []
        address = address if quirk == "one-byte-window" else brief.address
        run = agent.start("--otlp-endpoint", address, "--flush-interval", 200, "-p", target.pid)
        for least in (40, 120):
            wait_for(lambda n=least: run.stats_so_far()["samples"]["delivered"] > n)
            footprints.append(footprint(run.process.pid))
        run.stop()
    assert run.stats["samples"]["delivered"] == run.stats["samples"]["taken"]
    assert narrow.bodies or len({call["peer"] for call in brief.calls}) > 1
    assert footprints[1][0] <= footprints[0][0] + 16


def test_a_collector_that_is_restarted(agent, programs, spawn, receiver, authority, tmp_path):
    port = free_port()
    options = ["--otlp-endpoint", f"https://localhost:{port}", *authority.trust]
    run = follow(agent, programs, spawn, *options)
    for last in (False, True):
        with run_collector(tmp_path, receiver.address, port=port, tls=authority.server):
            until = run.stats_so_far()["samples"]["taken"] + 10
            wait_for(lambda n=until: run.stats_so_far()["samples"]["delivered"] > n)
            if last:
                run.stop()
    assert run.stats["samples"]["delivered"] == run.stats["samples"]["taken"]
    assert otlp.stacks_of(distinct_samples(receiver)) == run.stacks


def test_a_full_queue_drops_the_oldest_and_counts_them(agent, spawn):
    port, target = free_port(), spawn(PYTHON, "-I", BUSY, "600")
    options = ["--otlp-endpoint", f"127.0.0.1:{port}", "--flush-interval", 20]
    run = agent.start(*options, "-f", 999, "-p", target.pid, folded=False, spare_kib=200)
    wait_for(lambda: run.stats_so_far()["samples"]["dropped"]["queue_full"] > 100)
    with Receiver(port) as receiver:
        stopped_ns = time.time_ns()
        run.stop()
    samples, times = run.stats["samples"], [s.time_ns for s in receiver.checked_samples()]
    assert len(times) == samples["delivered"] and samples["dropped"]["export_failed"] == 0
    assert max(times) > stopped_ns - 0.5e9
    assert f"queue_full {samples['dropped']['queue_full']}" in run.stderr


def test_the_default_queue_holds_a_minute_of_two_busy_cpus(agent, tmp_path):
    """At ten times the rate, with windows a tenth as long; and with all that takes memory."""
    nowhere = f"https://127.0.0.1:{free_port()}"
    options = ["--otlp-endpoint", nowhere, "--flush-interval", 1000, "-f", 990, "--exit-timeout", 0]
    script = f"{PYTHON} -I {BUSY} 2 & {PYTHON} -I {BUSY} 2; wait"
    run = agent.run(*options, "--", "sh", "-c", script, status=1, folded=False)
    queue, taken = run.stats["memory"]["high_water"]["queue_bytes"], run.stats["samples"]["taken"]
    print(f"\n{taken} samples in {queue}")
    assert queue["overflows"] == 0 and taken / queue["peak"] * queue["capacity"] > 60 * 2 * 99


def test_a_link_too_slow_for_a_request_gets_smaller_ones(agent):
    server = H2Server({SettingCodes.INITIAL_WINDOW_SIZE: 1024})

    def crawl(near):
        def recv(size):
            time.sleep(0.04)
            return near.recv(size)

        server.serve(SimpleNamespace(recv=recv, sendall=near.sendall))

    with raw_server(crawl) as address:
        options = ["--otlp-endpoint", address, "--otlp-compression", "none", "--otlp-timeout", 500]
        run = agent.run(*options, "-f", 999, "--exit-timeout", "60s", "--", PYTHON, "-I", BUSY, 0.8)
    sizes = [len(body) for body in server.bodies]
    assert run.stats["samples"]["delivered"] == run.stats["samples"]["taken"]
    assert run.stats["export"]["retries"] > 0 and len(sizes) > 1 and max(sizes) < 15_000


def test_the_end_waits_for_a_receiver_but_no_longer_than_it_is_told(agent, programs):
    port = free_port()
    options = ["--otlp-endpoint", f"127.0.0.1:{port}", "--", programs.worker("alpha"), 100]
    late = agent.start(*options)
    wait_for(late.folded.exists)
    with Receiver(port) as receiver:
        assert late.finish().stacks == otlp.stacks_of(receiver.samples())

    with links.black_hole(port):
        never = agent.run("--otlp-timeout", "1h", "--exit-timeout", 300, *options, status=1)
        impatient = agent.start("--otlp-timeout", "1h", "--exit-timeout", "1h", *options)
        wait_for(impatient.folded.exists)
        wait_for(lambda: impatient.process.terminate() or impatient.process.poll() is not None)
    for run in (never, impatient.finish(status=impatient.process.returncode)):
        assert run.stats["samples"]["dropped"]["export_failed"] == run.stacks.total()


def test_a_name_is_looked_up_again_and_may_lead_to_ipv6(agent, programs, spawn, tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text("127.0.0.1 collector.test\n")
    prefix = ["unshare", "--mount", "sh", "-c", f'mount --bind {hosts} /etc/hosts; exec "$@"', "sh"]
    with links.own_network():
        target = spawn(programs.worker("alpha"), "600000")
        options = ["--otlp-endpoint", "collector.test:4318", "--flush-interval", 100]
        run = agent.start(*options, "-p", target.pid, prefix=prefix)
        with WebReceiver(port=4318) as old:
            wait_for(lambda: old.requests)
            hosts.write_text("::1 collector.test\n")
        with WebReceiver(port=4318, host="::1") as new:
            wait_for(lambda: new.requests)
            run.stop()
    assert run.stats["samples"]["delivered"] == run.stats["samples"]["taken"]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_through_a_proxy(agent, programs, receiver, authority, tmp_path, scheme):
    tls, heads = authority.server if scheme == "https" else None, []
    options = ["--otlp-endpoint", f"{scheme}://collector.test:4317", *authority.trust]
    command = ["--", programs.worker("alpha"), 150]
    with (
        run_collector(tmp_path, receiver.address, tls=tls) as far,
        links.proxy_to(int(far.split(":")[1]), heads, "Basic bWU6cEBzcw==") as proxy,
    ):
        run = agent.run(*options, *command, prefix=["env", f"https_proxy=http://me:p%40ss@{proxy}"])
        options += ["--https-proxy", f"me:hunter2@{proxy}", "--exit-timeout", 100]
        script = f"cat /proc/$PPID/cmdline; {programs.worker('alpha')} 100"
        refused = agent.run(*options, "--", "sh", "-c", script, status=1)
    assert otlp.stacks_of(receiver.samples()) == run.stacks
    assert heads[0].startswith("CONNECT collector.test:4317 HTTP/1.1\r\n")
    assert "HTTP 407" in refused.stderr and proxy in refused.stdout
    assert "hunter2" not in refused.stdout + refused.stderr
