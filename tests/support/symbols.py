"""Running the symbol server, and reading a symbfile as devfiler does."""

import bisect
import contextlib
import http.client
import json
import subprocess
from dataclasses import dataclass, replace
from itertools import accumulate

from support import otlp
from support.agent import NANOBEE, ROOT, wait_for
from support.receivers import free_port, is_listening

SERVER = ROOT / "build/host/nanobee-symbol-server"
UNSIZED = {"_init", "_fini", "_start", "call_weak_fn", "frame_dummy", "__do_global_dtors_aux"}
UNSIZED |= {"register_tm_clones", "deregister_tm_clones"}


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout


def ids_of(path):
    """Its htlhash as in a URL, and its build id."""
    return output_of(NANOBEE, "id", path, text=True).split()[1:3]


def route(file_id, name):
    return f"/{file_id[:2]}/{file_id[2:4]}/{file_id}/{name}"


class Server:
    def __init__(self, port, process):
        self.port, self.process = port, process

    def ask(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 120)) as link:
            link.request(method, path, body, headers)
            reply = link.getresponse()
            return reply.status, reply.read()

    def json(self, method, path, body=None, **headers):
        status, text = self.ask(method, path, body, **headers)
        assert status == 200, text
        return json.loads(text)

    def upload(self, path):
        return self.json("POST", f"/upload?filename={path.name}", path.read_bytes())

    def symbols(self, file_id):
        owner = self.json("GET", route(file_id, "metadata.json"))["symbolFileReferences"]
        return Symbols(self.ask("GET", route(owner["dwarfFileID"], "ranges"))[1])

    def name_all(self, samples):
        """Their stacks, in which an address that has no symbol reads as its file's name."""
        stored = {entry["file_id"] for entry in self.json("GET", "/status")["entries"]}
        symbols = {file_id: self.symbols(file_id) for file_id in otlp.files_in(samples) & stored}

        def name(frame):
            if not isinstance(frame, otlp.Address):
                return frame
            chain = frame.htlhash in stored and symbols[frame.htlhash].resolve(frame.address)
            return chain[0][0] if chain else frame.file

        return otlp.stacks_of(replace(s, frames=tuple(map(name, s.frames))) for s in samples)

    def check_names(self, samples, own):
        """The device names a symbol that has no size only where unwind data bears it out. It also
        names PLT stubs, which are in no symbfile."""
        named, own = self.name_all(samples), own.without_offsets()
        assert named.total() == own.total()
        stub_callers = {it[:i] for it in own for i, name in enumerate(it) if name.endswith("@plt")}
        differing = (named - own).keys() - named.where(UNSIZED.intersection).keys()
        for stack in differing:
            assert any(stack[:i] in stub_callers for i in range(len(stack))), own - named


@contextlib.contextmanager
def run_server(store, *options, prefix=(), port=None):
    port = port or free_port()
    process = subprocess.Popen(
        [*prefix, SERVER, "--port", str(port), "--store-dir", store, *options]
    )
    try:
        wait_for(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None
        yield Server(port, process)
    finally:
        process.kill()
        process.wait()


def varint(data, at):
    value = shift = 0
    while True:
        value, at = value | (data[at] & 127) << shift, at + 1
        if data[at - 1] < 128:
            return value, at
        shift += 7


def fields_of(data):
    fields, at = {}, 0
    while at < len(data):
        tag, at = varint(data, at)
        value, at = (None, at + 8) if tag & 7 == 1 else varint(data, at)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        fields[tag >> 3] = value
    return fields


def packed(data):
    at = 0
    while at < len(data):
        value, at = varint(data, at)
        yield value


@dataclass
class Range:
    start: int
    end: int
    depth: int
    function: str
    file: str
    call_line: int
    lines: dict


class Symbols:
    def __init__(self, symbfile):
        data = output_of("zstd", "-dc", input=symbfile)
        assert data[:10] == b"symbfile\0\1"
        groups, at, start = [], 10, 0
        while at < len(data):
            size, at = varint(data, at)
            kind, at = varint(data, at)
            assert kind == 2
            f, at = fields_of(data[at : at + size]), at + size
            start = f[12] if 12 in f else start + (f[1] >> 1 ^ -(f[1] & 1))
            names = f[3].decode(), f.get(4, b"").decode()
            if 7 not in f:
                groups.append([])
            lines = fields_of(f.get(8, b""))
            groups[-1].append(Range(start, start + f[2], f.get(7, 0), *names, f.get(5, 0), lines))
        self.groups = sorted(groups, key=lambda group: group[0].start)
        self.starts = [group[0].start for group in self.groups]
        assert all(a[0].end <= b for a, b in zip(self.groups, self.starts[1:], strict=False))

    def resolve(self, address):
        """(function, line) for each frame, the outermost first."""
        group = self.groups[bisect.bisect(self.starts, address) - 1]
        chain = sorted((r for r in group if r.start <= address < r.end), key=lambda r: r.depth)
        if not chain:
            return []
        offsets = list(accumulate(packed(chain[-1].lines.get(1, b""))))
        numbers = [0, *packed(chain[-1].lines.get(2, b""))]
        lines = [r.call_line for r in chain[1:]]
        lines.append(numbers[bisect.bisect(offsets, address - chain[-1].start)])
        return list(zip((r.function for r in chain), lines, strict=True))

    def names(self):
        return {group[0].function for group in self.groups}
