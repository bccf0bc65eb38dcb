"""HTTP/1.1 servers on Python's own, whose answers a test chooses."""

import contextlib
import gzip
import socket
import ssl
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.receivers import Requests, messages


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: bytes
    connection: socket.socket


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while (chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)) != b"\r\n":
            body += chunk[:-2]
        return body

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.command, self.path, headers, self.read_body(), self.connection)
        self.server.calls.append(call)
        status, fields, body = self.server.answer(call)
        self.send_response(status)
        for name, value in (fields | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class WebServer(ThreadingHTTPServer):
    """`answer` is a function from a Call to a status, headers and a body."""

    def __init__(self, answer, port=0, host="127.0.0.1", tls=None):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), Handler)
        self.answer, self.calls, self.port = answer, [], self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        for call in self.calls:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(call.connection, socket.SHUT_RDWR)
        self.server_close()

    def handle_error(self, *_):
        pass  # the agent hung up, as the test meant it to


class WebReceiver(WebServer, Requests):
    """Takes OTLP over HTTP."""

    def __init__(self, **options):
        super().__init__(self.accept, **options)
        self.requests = []
        self.options = ["--otlp-protocol", "http/protobuf", "--otlp-endpoint", self.address]

    def accept(self, call):
        body, coding = call.body, call.headers.get("content-encoding")
        if coding == "zstd":
            body = subprocess.run(["zstd", "-dc"], input=body, capture_output=True).stdout
        body = gzip.decompress(body) if coding == "gzip" else body
        self.requests.append(messages.ExportProfilesServiceRequest.FromString(body))
        return 200, {"Content-Type": "application/x-protobuf"}, b""


def tls_context(certificate, clients=None, version=ssl.TLSVersion.MAXIMUM_SUPPORTED):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate.path, certificate.key)
    context.set_alpn_protocols(["http/1.1"])
    context.maximum_version = version
    if clients:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(clients.path)
    return context
