"""Our HTTP/2 client against a strict server that chooses its frames, and against wrong servers."""

import gzip

import h2.errors
import h2.events
import pytest
from h2.settings import SettingCodes

from support import otlp
from support.agent import BUSY, PYTHON
from support.receivers import H2Server, messages, raw_server


def export_to(server, agent, *options, status=0):
    with raw_server(server.serve) as address:
        command = [PYTHON, "-I", BUSY, "0.5"]
        return agent.run("--otlp-endpoint", address, *options, "--", *command, status=status)


def received_by(server):
    samples = []
    for body in server.bodies:
        assert body[0] == 1 and int.from_bytes(body[1:5], "big") == len(body) - 5
        request = messages.ExportProfilesServiceRequest.FromString(gzip.decompress(body[5:]))
        samples += otlp.samples_of(request)
    return otlp.stacks_of(samples)


def test_the_headers_of_a_request(agent):
    server = H2Server({SettingCodes.HEADER_TABLE_SIZE: 0})
    run = export_to(server, agent)
    assert received_by(server) == run.stacks
    (headers,) = server.headers
    assert headers[b"te"] == b"trailers" and headers[b"content-type"] == b"application/grpc"
    assert headers[b"grpc-encoding"] == b"gzip" and headers[b"grpc-timeout"] == b"10000m"


@pytest.mark.parametrize("window", [1, 100])
def test_a_small_flow_control_window(agent, window):
    server = H2Server({SettingCodes.INITIAL_WINDOW_SIZE: window})
    run = export_to(server, agent)
    assert received_by(server) == run.stacks
    sizes = [len(e.data) for e in server.events if isinstance(e, h2.events.DataReceived)]
    assert max(sizes) == window


def test_a_ping_is_answered_between_requests(agent):
    server = H2Server()
    answer = server.on_request
    server.on_request = lambda peer, *rest: (answer(peer, *rest), peer.ping(b"12345678"))
    export_to(server, agent, "--flush-interval", 100)
    acks = [e.ping_data for e in server.events if isinstance(e, h2.events.PingAckReceived)]
    assert len(acks) >= len(server.bodies) - 1 > 0 and set(acks) == {b"12345678"}


@pytest.mark.parametrize("refusal", ["goaway", "refused-stream"])
def test_a_request_that_was_not_acted_on_is_sent_again(agent, refusal):
    server = H2Server()
    answer = server.on_request

    def refuse_once(peer, stream, _):
        server.on_request = answer
        if refusal == "goaway":
            peer.close_connection(last_stream_id=0)
        else:
            peer.reset_stream(stream, h2.errors.ErrorCodes.REFUSED_STREAM)

    server.on_request = refuse_once
    run = export_to(server, agent)
    assert received_by(server) == run.stacks
    assert (len(server.headers), server.connections) == (2, 2 if refusal == "goaway" else 1)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda peer, stream, _: peer.reset_stream(stream, 2), "reset the request"),
        (
            lambda peer, stream, _: peer.send_headers(stream, [(":status", "404")], True),
            "answered HTTP 404",
        ),
    ],
    ids=["reset", "not-grpc"],
)
def test_a_request_that_was_refused_for_good_is_not(agent, answer, cause):
    server = H2Server()
    server.on_request = answer
    run = export_to(server, agent, status=1)
    assert len(server.headers) == 1 and cause in run.stderr
    assert run.stats["samples"]["dropped"]["export_failed"] == run.stacks.total()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "HTTP/1.1, not gRPC"),
        (b"SSH-2.0-example\r\n", "does not speak plain HTTP/2"),
        (b"", "closed the connection"),
    ],
    ids=["http1", "garbage", "hang-up"],
)
def test_something_else_on_the_port(agent, programs, reply, cause):
    with raw_server(
        lambda connection: (connection.recv(4096), connection.sendall(reply))
    ) as address:
        options = ["--otlp-endpoint", address, "--exit-timeout", 100]
        run = agent.run(*options, "--", programs.worker("alpha"), 200, status=1)
    complaint, _summary = run.stderr.splitlines()
    assert cause in complaint and "gRPC port" in complaint


def test_a_stalled_receiver_costs_the_local_files_no_sample(agent, programs):
    server = H2Server()
    server.on_request = lambda *_: None
    with raw_server(server.serve) as address:
        options = ["--otlp-endpoint", address, "-f", 2999, "--exit-timeout", 100]
        run = agent.run(*options, "--", programs.worker("alpha"), 3000, status=1)
    samples = run.stats["samples"]
    assert run.stacks.total() == samples["taken"] - samples["dropped"]["ring_full"]
    assert run.stacks.total() > 2 * run.stats["memory"]["high_water"]["window_samples"]["capacity"]
