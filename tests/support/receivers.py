"""Servers for the agent to send to. All listen on loopback."""

import contextlib
import json
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import h2.config
import h2.connection
import h2.events
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as messages
from opentelemetry.proto.collector.profiles.v1development import (
    profiles_service_pb2_grpc as service,
)

from support import otlp
from support.agent import ROOT, wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Requests:
    """For a server that keeps what it gets in `requests`."""

    def samples(self):
        return [sample for request in list(self.requests) for sample in otlp.samples_of(request)]

    def checked_samples(self, **allowances):
        for request in self.requests:
            otlp.check_request(request, **allowances)
        ids = [p.profile_id for request in self.requests for _, p in otlp.profiles_of(request)]
        assert len(set(ids)) == len(ids)
        return self.samples()


class Receiver(service.ProfilesServiceServicer, Requests):
    """grpcio's server. Set `answer` to a function of the call's context to change its reply."""

    def __init__(self, port=0, options=(), compression=None):
        self.requests, self.calls = [], []
        self.answer = lambda context: messages.ExportProfilesServiceResponse()
        self.server = grpc.server(ThreadPoolExecutor(4), options=options, compression=compression)
        service.add_ProfilesServiceServicer_to_server(self, self.server)
        self.port = self.server.add_insecure_port(f"127.0.0.1:{port}")
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *_):
        self.server.stop(0).wait()

    def Export(self, request, context):
        self.calls.append({"peer": context.peer(), "seconds": context.time_remaining()})
        self.requests.append(request)
        return self.answer(context)


@contextlib.contextmanager
def run_configured_collector(folder, path, port, variables=None):
    log_path = folder / "collector.log"
    command = [ROOT / "build/collector", "--feature-gates=service.profilesSupport"]
    with log_path.open("wb") as log:
        process = subprocess.Popen([*command, "--config", path], stderr=log, env=variables)
    try:
        wait_for(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None, log_path.read_text()
        yield f"127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def run_collector(
    folder,
    destination,
    protocol="grpc",
    *,
    signal="profiles",
    port=None,
    tls=None,
    clients=None,
    settings=None,
):
    port = port or free_port()
    server = {"endpoint": f"127.0.0.1:{port}"} | (settings or {})
    if tls:
        server["tls"] = {"cert_file": str(tls.path), "key_file": str(tls.key)}
        server["tls"] |= {"client_ca_file": str(clients.path)} if clients else {}
    forward = {"endpoint": destination, "tls": {"insecure": True}}
    config = {
        "receivers": {"otlp": {"protocols": {protocol.removesuffix("/protobuf"): server}}},
        "exporters": {"otlp_grpc": forward | {"sending_queue": {"enabled": False}}},
        "service": {
            "telemetry": {"metrics": {"level": "none"}},
            "pipelines": {signal: {"receivers": ["otlp"], "exporters": ["otlp_grpc"]}},
        },
    }
    (folder / "collector.yaml").write_text(json.dumps(config))
    return run_configured_collector(folder, folder / "collector.yaml", port)


@contextlib.contextmanager
def raw_server(serve, port=0):
    """Calls `serve` with each connection in turn, and yields the address."""
    listener, connections = socket.create_server(("127.0.0.1", port)), []

    def accept():
        with contextlib.suppress(OSError):
            while True:
                connections.append(listener.accept()[0])
                connections[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with connections[-1], contextlib.suppress(ConnectionError):
                    serve(connections[-1])

    thread = threading.Thread(target=accept, daemon=True)
    thread.start()
    try:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
    finally:
        for each in (listener, *connections[-1:]):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        listener.close()
        thread.join(30)


class H2Server:
    """A gRPC server on the h2 library, which is strict about the protocol and lets a test choose
    every frame. Use `serve` with raw_server."""

    def __init__(self, settings=None):
        self.settings = settings or {}
        self.bodies, self.headers, self.events, self.connections = [], [], [], 0

    def on_connection(self, peer):
        pass

    def on_request(self, peer, stream, body):
        self.bodies.append(body)
        peer.send_headers(stream, [(":status", "200"), ("content-type", "application/grpc")])
        peer.send_data(stream, bytes(5), pad_length=7)
        peer.send_headers(stream, [("grpc-status", "0")], end_stream=True)

    def serve(self, connection):
        self.connections += 1
        peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        peer.local_settings.update(self.settings)
        peer.local_settings.acknowledge()
        peer.initiate_connection()
        self.on_connection(peer)
        body = b""
        connection.sendall(peer.data_to_send())
        while data := connection.recv(65536):
            for event in peer.receive_data(data):
                self.events.append(event)
                if isinstance(event, h2.events.RequestReceived):
                    self.headers.append(dict(event.headers))
                    body = b""
                elif isinstance(event, h2.events.DataReceived):
                    body += event.data
                    peer.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                elif isinstance(event, h2.events.StreamEnded):
                    self.on_request(peer, event.stream_id, body)
            connection.sendall(peer.data_to_send())
