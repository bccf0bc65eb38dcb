"""What the agent makes of each answer."""

import time

import grpc
import pytest

from support import otlp
from support.agent import BUSY, PYTHON
from support.receivers import Receiver, messages, run_collector
from support.symbols import fields_of
from support.web import WebReceiver, WebServer

ALL_PROTOCOLS = pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])


def field(number, body):
    return bytes([number << 3 | 2, len(body)]) + body


def retry_info(seconds):
    detail = field(1, b"type.googleapis.com/google.rpc.RetryInfo") + field(
        2, field(1, bytes([8, seconds]))
    )
    return [("grpc-status-details-bin", b"\x08\x08" + field(3, detail))]


@pytest.mark.parametrize(
    ("code", "details", "least_seconds"),
    [("UNAVAILABLE", [], 0.25), ("RESOURCE_EXHAUSTED", retry_info(2), 2)],
)
def test_the_same_request_is_sent_again_after_the_pause_that_was_asked_for(
    agent, programs, receiver, code, details, least_seconds
):
    accept, times = receiver.answer, []

    def refuse_once(context):
        times.append(time.monotonic())
        if len(times) == 1:
            context.set_trailing_metadata(details)
            context.abort(grpc.StatusCode[code], "later")
        return accept(context)

    receiver.answer = refuse_once
    run = agent.run("--otlp-endpoint", receiver.address, "--", programs.worker("alpha"), 100)
    first, second = receiver.requests
    assert first == second and times[1] - times[0] >= least_seconds
    assert (run.stats["export"]["retries"], run.stats["samples"]["delivered"]) == (
        1,
        run.stacks.total(),
    )


def test_retry_after(agent, programs):
    times = []
    with WebReceiver() as web:
        web.answer = lambda call: (
            times.append(time.monotonic()),
            web.accept(call) if times[1:] else (429, {"Retry-After": 2}, b"slow down"),
        )[1]
        run = agent.run(*web.options, "--", programs.worker("alpha"), 100)
    first, second = web.calls
    assert first.body == second.body and times[1] - times[0] >= 2
    assert first.path == "/v1development/profiles" and "HTTP 429: slow down" in run.stderr


@ALL_PROTOCOLS
def test_a_request_that_is_too_large_is_split(agent, receiver, tmp_path, protocol):
    """A Collector's limit for gRPC is in whole MiB, so grpcio stands in for it there."""
    limit = {"max_request_body_size": 9000}
    with (
        Receiver(options=[("grpc.max_receive_message_length", 9000)]) as small,
        run_collector(tmp_path, receiver.address, "http/protobuf", settings=limit) as address,
    ):
        receiver, address = (small, small.address) if protocol == "grpc" else (receiver, address)
        options = ["--otlp-endpoint", address, "--otlp-protocol", protocol, "-f", 999]
        run = agent.run(*options, "--", PYTHON, "-I", BUSY, 0.8)
    assert otlp.stacks_of(receiver.samples()) == run.stacks
    starts = [p.time_unix_nano for r in receiver.requests for _, p in otlp.profiles_of(r)]
    assert len(set(starts)) == len(starts) > 1 and run.stats["export"]["failed_requests"] > 0


def test_a_receiver_for_which_nothing_is_small_enough(agent, programs):
    with WebServer(lambda _: (413, {}, b"")) as web:
        options = ["--otlp-endpoint", web.address, "--otlp-protocol", "http/protobuf"]
        run = agent.run(*options, "--", programs.worker("alpha"), 100, status=1)
    assert "no request is small enough" in run.stderr and len(web.calls) < 30
    assert run.stats["samples"]["dropped"]["export_failed"] == run.stacks.total()


def test_compression_falls_back_over_grpc(agent, programs):
    with Receiver(options=[("grpc.compression_enabled_algorithms_bitset", 1)]) as receiver:
        options = ["--otlp-endpoint", receiver.address, "--otlp-compression", "zstd"]
        run = agent.run(*options, "--flush-interval", 50, "--", programs.worker("alpha"), 300)
    assert otlp.stacks_of(receiver.checked_samples()) == run.stacks
    assert run.stats["export"]["failed_requests"] == 2
    assert "not take zstd" in run.stderr and "not take gzip" in run.stderr


def test_compression_falls_back_at_a_real_collector(agent, programs, receiver, tmp_path):
    only_gzip = {"compression_algorithms": ["gzip"]}
    with run_collector(tmp_path, receiver.address, "http/protobuf", settings=only_gzip) as address:
        options = ["--otlp-endpoint", address, "--otlp-protocol", "http/protobuf"]
        run = agent.run(*options, "--otlp-compression", "zstd", "--", programs.worker("alpha"), 100)
    assert otlp.stacks_of(receiver.samples()) == run.stacks
    assert "not take zstd, so requests now go with gzip" in run.stderr


@pytest.mark.parametrize("refuses", ["zstd", "everything"])
def test_a_400_for_zstd_is_tried_again_with_gzip(agent, programs, refuses):
    """Pyroscope does not say that the compression is the cause."""
    with WebReceiver() as web:
        web.answer = lambda call: (
            (400, {}, b"proto: cannot parse invalid wire-format data")
            if refuses in (call.headers["content-encoding"], "everything")
            else web.accept(call)
        )
        options = [*web.options, "--otlp-compression", "zstd", "--flush-interval", 100]
        run = agent.run(
            *options, "--", programs.worker("alpha"), 300, status=int(refuses != "zstd")
        )
    codings = [call.headers["content-encoding"] for call in web.calls]
    if refuses == "zstd":
        assert otlp.stacks_of(web.checked_samples()) == run.stacks
        assert codings[0] == "zstd" and set(codings[1:]) == {"gzip"}
    else:
        assert codings[:4] == ["zstd", "gzip"] * 2
    assert ("not take zstd" in run.stderr) == (refuses == "zstd")


@pytest.mark.parametrize("way", ["grpc", "partial success", "text", "status"])
def test_a_long_reason_is_shown_whole(agent, programs, receiver, way):
    reason = (
        "series {" + ", ".join(f'label_{n}="é"' for n in range(60)) + "} has 31 labels, and 30 < 31"
    )
    partial = {"rejected_profiles": 1, "error_message": reason}
    receiver.answer = lambda context: (
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, reason)
        if way == "grpc"
        else messages.ExportProfilesServiceResponse(partial_success=partial)
    )
    body = reason.encode()
    status = b"\x12" + bytes([len(body) & 127 | 128, len(body) >> 7]) + body
    reply = (
        ({"Content-Type": "application/x-protobuf"}, status)
        if way == "status"
        else ({}, body + b"\n")
    )
    with WebReceiver() as web:
        web.answer = lambda _: (400, *reply)
        options = (
            web.options if way in ("text", "status") else ["--otlp-endpoint", receiver.address]
        )
        run = agent.run(*options, "--", programs.worker("alpha"), 50, status=1)
    assert f": {reason}; see the receiver's log\n" in run.stderr


def test_version_1_9_numbers_a_samples_fields_its_own_way(agent, programs):
    with WebServer(lambda _: (200, {}, b"")) as web:
        options = ["--otlp-endpoint", web.address, "--otlp-protocol", "http/protobuf"]
        for version in ("1.9", "1.11"):
            more = ["--otlp-version", version, "--otlp-compression", "none"]
            agent.run(*options, *more, "--", programs.worker("alpha"), 100)
    numbers = []
    for call in web.calls:
        message = call.body
        for number in (1, 2, 2, 2):  # the resource, its scope, its profile, and the last sample
            message = fields_of(message)[number]
        numbers.append(set(fields_of(message)))
    assert numbers == [{1, 3, 5}, {1, 2, 5}]


@ALL_PROTOCOLS
def test_headers_arrive_and_show_nowhere_else(agent, programs, receiver, tmp_path, protocol):
    (tmp_path / "headers").write_text(
        "\ufeff# for the fleet\r\nAuthorization: Bearer t0p-s3cr3t\r\n"
    )
    seen = {}

    def echo(headers):
        seen.update(headers)
        return f"bad token {seen['authorization'][7:]} of {seen['x-scope-orgid']}"

    receiver.answer = lambda context: context.abort(
        grpc.StatusCode.UNAUTHENTICATED, echo(dict(context.invocation_metadata()))
    )
    with WebServer(lambda call: (401, {}, echo(call.headers).encode())) as web:
        options = ["--otlp-endpoint", (receiver if protocol == "grpc" else web).address]
        options += ["--otlp-protocol", protocol, "--otlp-header-file", tmp_path / "headers"]
        script = f"cat /proc/$PPID/cmdline; {programs.worker('alpha')} 100"
        options += ["--otlp-header", "X-Scope-OrgID=tenant-7"]
        run = agent.run(*options, "--", "sh", "-c", script, status=1)
    assert (seen["authorization"], seen["x-scope-orgid"]) == ("Bearer t0p-s3cr3t", "tenant-7")
    assert "bad token ********** of ********; check --otlp-header" in run.stderr
    shown = run.stdout + run.stderr + run.stats_path.read_text()
    assert "--otlp-header" in run.stdout and "s3cr3t" not in shown and "tenant-7" not in shown
