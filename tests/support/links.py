"""Bad links and proxies, on loopback; and a network of a test's own."""

import contextlib
import ctypes
import os
import select
import socket
import struct
import subprocess
from pathlib import Path

from support.receivers import raw_server

CLONE_NEWNET = 0x40000000


def relay(near, port, limit=None):
    """Carries bytes both ways. After `limit` bytes from `near` it resets the connection."""
    with socket.create_connection(("127.0.0.1", port)) as far:
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while limit is None or limit > 0:
            for source in select.select([near, far], [], [])[0]:
                data = source.recv(65536)
                if not data:
                    return
                if source is near and limit is not None:
                    data, limit = data[:limit], limit - len(data)
                (far if source is near else near).sendall(data)
    near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def swallow(connection):
    while connection.recv(65536):
        pass


@contextlib.contextmanager
def black_hole(port):
    """The kernel drops every SYN for a listener whose backlog is full."""
    with (
        socket.create_server(("127.0.0.1", port), backlog=0),
        socket.socket() as filler,
    ):
        filler.setblocking(False)
        filler.connect_ex(("127.0.0.1", port))
        yield


@contextlib.contextmanager
def proxy_to(port, heads, credentials=None):
    """An HTTP proxy that leads every CONNECT to one port, and adds each request to `heads`."""

    def serve(connection):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
            head += byte
        heads.append(head.decode())
        if credentials and f"Proxy-Authorization: {credentials}\r\n" not in heads[-1]:
            connection.sendall(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n")
            return
        connection.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        relay(connection, port)

    with raw_server(serve) as address:
        yield address


@contextlib.contextmanager
def own_network():
    """This thread, and what it starts, see only a new loopback device, with a real link's MTU.
    Yields a function that gives the bytes that have crossed it."""
    libc = ctypes.CDLL(None)
    home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    assert libc.unshare(CLONE_NEWNET) == 0

    def crossed():
        lines = Path("/proc/thread-self/net/dev").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.split()[0] == "lo:")

    try:
        subprocess.run(["busybox", "ip", "link", "set", "lo", "up", "mtu", "1500"], check=True)
        yield crossed
    finally:
        assert libc.setns(home, CLONE_NEWNET) == 0
        os.close(home)
