"""--upload-budget, against the kernel's count of the bytes that cross a link."""

import pytest

from support import links, otlp
from support.agent import BUSY, PYTHON
from support.receivers import Receiver, messages, raw_server
from support.symbols import run_server
from support.web import WebReceiver, tls_context


@pytest.mark.parametrize("compression", ["gzip", "none"])
def test_a_tight_budget_is_kept_and_every_total_stays_true(agent, authority, compression):
    with links.own_network() as crossed, WebReceiver(tls=tls_context(authority.server)) as web:
        options = [*web.options, "--otlp-insecure=false", *authority.trust, "-f", 999]
        options += ["--otlp-compression", compression, "--upload-budget", "24KB/5s"]
        run = agent.run(*options, "--flush-interval", 100, "-t", 4000, "--", PYTHON, "-I", BUSY, 60)
        counted, real = run.stats["export"]["wire_bytes"], crossed()
    print(f"\n{len(web.requests)} requests: {counted} bytes counted, {real} crossed")
    assert run.stats["duration_ms"] < 5000 and 12_000 < real <= 24_000
    assert counted == pytest.approx(real, rel=0.1)
    assert 1 < len(web.requests) < run.stats["windows"] / 3

    sent = otlp.stacks_of(web.checked_samples(by_value=compression == "none"))
    assert sent.total() == run.stacks.total() == run.stats["samples"]["taken"]
    assert sent.having("[dropped]").total() == run.stats["export"]["under_dropped"] > 0
    assert sent.share("Py_BytesMain") == pytest.approx(run.stacks.share("Py_BytesMain"), abs=0.02)
    whole = sent.where(lambda stack: "[dropped]" not in stack)
    assert whole and all(count <= run.stacks[stack] for stack, count in whole.items())


def test_an_ample_budget_changes_nothing_even_after_an_outage(agent, programs):
    with WebReceiver() as web:
        web.answer = lambda call: web.accept(call) if web.calls[2:] else (503, {}, b"")
        options = [*web.options, "--upload-budget", "1GB/hour", "--flush-interval", 200]
        run = agent.run(*options, "--", programs.worker("alpha"), 800)
    samples = web.checked_samples()
    assert otlp.stacks_of(samples) == run.stacks
    assert len({sample.time_ns for sample in samples}) > 0.9 * len(samples)


def test_large_replies_are_not_paid_for(agent, programs):
    with links.own_network() as crossed, WebReceiver() as web:
        web.answer = lambda _: (503, {}, b"<html>" + bytes(200_000))
        options = [*web.options, "--upload-budget", "100KB/h", "--exit-timeout", "1500ms"]
        agent.run(*options, "--", programs.worker("alpha"), 100, status=1)
        assert web.calls and crossed() < 25_000 * len(web.calls)


def test_an_upload_that_the_budget_cannot_pay_for_is_left_out(agent, programs, tmp_path):
    with (
        links.own_network() as crossed,
        WebReceiver() as web,
        run_server(tmp_path / "store") as server,
    ):
        options = [*web.options, "--symbol-server", f"127.0.0.1:{server.port}"]
        options += ["--symbol-upload", "binary", "--upload-budget", "1MB/day"]
        run = agent.run(*options, "--", programs.worker("alpha"), 200, status=1)
        assert crossed() < 500_000
    assert "libc.so.6 is left out" in run.stderr and run.stats["symbols"]["uploaded"] > 0
    assert run.stats["samples"]["delivered"] == run.stats["samples"]["taken"]


def test_with_a_store_a_restart_does_not_begin_the_budget_anew(agent, store):
    with links.own_network() as crossed, WebReceiver() as web:
        options = [*web.options, "--store", store.path, "--upload-budget", "30KB/day", "-f", 999]
        for _ in range(6):
            agent.run(*options, "--exit-timeout", 200, "--", PYTHON, "-I", BUSY, 0.2)
        assert len(web.requests) > 1 and 15_000 < crossed() <= 30_000


def test_a_huge_grpc_reply_is_not_read(agent, programs):
    def answer(_):
        return messages.ExportProfilesServiceResponse(
            partial_success={"error_message": "x" * 2**24}
        )

    with links.own_network() as crossed, Receiver() as receiver:
        receiver.answer = answer
        options = ["--otlp-endpoint", receiver.address, "--upload-budget", "100KB/min"]
        run = agent.run(*options, "--", programs.worker("alpha"), 100, status=1)
        assert len(receiver.requests) == 1 and crossed() < 50_000
    assert "too long" in run.stderr and run.stats["samples"]["dropped"]["rejected"] > 0


def test_nor_is_a_flood_of_other_frames(agent, programs):
    flood = (16384).to_bytes(3) + b"\xee\0\0\0\0\0" + bytes(16384)  # of a type that means nothing

    def serve(connection):
        connection.sendall(b"\0\0\0\4\0\0\0\0\0")
        while b"\x01\x04\0\0\0\x01" not in (data := connection.recv(65536)) and data:
            pass
        connection.sendall(flood * 1000)

    with links.own_network() as crossed, raw_server(serve) as address:
        options = ["--otlp-endpoint", address, "--upload-budget", "100KB/h", "--exit-timeout", 1000]
        run = agent.run(*options, "--", programs.worker("alpha"), 100, status=1)
        assert crossed() < 100_000 and "far more than a reply" in run.stderr
