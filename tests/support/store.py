"""Reading a store through the product's commands, and by the letter of docs/store-format.md."""

import json
import re
import struct
import subprocess
import zlib
from collections import defaultdict
from types import SimpleNamespace

from support.agent import NANOBEE, Stacks

HEADER, BACKLOG, INDEX, SAMPLES, STRINGS, MAPPINGS, FUNCTIONS, LOCATIONS, NODES, TASKS = range(10)
COMMON_PARTITION = 0


class Store:
    def __init__(self, path, scratch=None):
        self.path, self.scratch = path, scratch or path.parent

    def command(self, *words, status=0, prefix=()):
        verb = list(words[:2] if words[0] == "store" else words[:1])
        command = [*prefix, NANOBEE, *verb, "--store", self.path, *words[len(verb) :]]
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60)
        assert status in (None, result.returncode), result.stderr
        return result

    def stacks(self, *options):
        self.command("query", "-o", self.scratch / "query.folded", *options)
        return Stacks.from_folded(self.scratch / "query.folded")

    def incidents(self, *options):
        return json.loads(self.command("incidents", "--json", *options).stdout)

    def answer(self, *options):
        return json.loads(self.command("query", "--json", *options).stdout)

    def sizes(self, *options):
        said = self.command(
            "query", "--type", "rss", "--by", "process", "--json", *options, status=None
        )
        return json.loads(said.stdout or "[]")

    def rows(self):
        heads, *lines = self.command("store", "list").stdout.splitlines()
        return [dict(zip(heads.split(), line.split(maxsplit=6), strict=True)) for line in lines]

    def count(self):
        """The samples that are there now, though a record may be half written."""
        said = self.command("store", "verify", status=None).stdout
        return int(re.search(r"samples: (\d+)", said)[1]) if said else 0

    def segments(self):
        return sorted(self.path.glob("*.symdb"))

    def contents(self):
        return {path.name: path.read_bytes() for path in self.path.iterdir() if path.is_file()}


class Bytes:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, size):
        self.at += size
        return self.data[self.at - size : self.at]

    def number(self):
        (byte,) = self.take(1)
        return byte if byte < 128 else byte - 128 + 128 * self.number()

    def numbers(self, count):
        return [self.number() for _ in range(count)]

    def text(self):
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1].decode()


def checksum(path, offset, covered):
    return struct.pack("<I", zlib.crc32(struct.pack("<IIB", int(path.stem), offset, 2) + covered))


def records_of(path):
    file, types = Bytes(path.read_bytes()), []
    assert file.take(16) == b"nanobee symdb 2\n"

    def check_from(offset):
        expected = checksum(path, offset, file.data[offset : file.at])
        assert file.take(4) == expected

    while file:
        it = SimpleNamespace(offset=file.at)
        assert file.take(1) == b"\xc1"
        fields = Bytes(file.take(file.number()))
        check_from(it.offset)
        (it.kind, compressed), size = divmod(fields.number(), 2), fields.number()
        payload = file.take(size)
        check_from(file.at - size)
        if compressed:
            payload = subprocess.run(
                ["zstd", "-d"], input=payload, capture_output=True, check=True
            ).stdout
        it.payload, it.end = Bytes(payload), file.at
        while it.kind == HEADER and fields:
            types.append(fields.text())
        if it.kind >= SAMPLES:
            hashed, code = divmod(struct.unpack("<I", fields.take(4))[0], 4)
            it.key = hashed, types[code + (fields.number() if code == 3 else 0)]
            it.generation, _, it.count = fields.numbers(3)
        if it.kind == SAMPLES:
            _, code, it.batch, it.start_ms, it.duration_ms = fields.numbers(5)
            it.type, it.service, flags = types[code], fields.text(), fields.number()
            it.is_coarse = flags & 1
            assert flags < 4
            assert hashed in (zlib.crc32(it.service.encode()) % 2**30, COMMON_PARTITION)
        elif it.kind > SAMPLES:
            it.first, it.shape = fields.number(), divmod(fields.number(), 8)
        yield it


def cpu_windows(path):
    return [it for it in records_of(path) if it.kind == SAMPLES and it.type == "cpu"]


def read_symbols(record, symbols):
    assert record.first == len(symbols)
    greatest = [0] * 4
    for number in range(record.first, record.first + record.count):
        if record.kind == STRINGS:
            symbols.append(record.payload.text())
            continue
        references = record.payload.numbers(record.shape[0])
        for i, code in enumerate(references):
            is_caller = (record.kind, i) == (NODES, 0)
            references[i] = (
                number - code - 1 if is_caller else code - 1 if code else greatest[i] + 1
            )
            greatest[i] = max(greatest[i], references[i])
        numbers = record.payload.numbers(record.shape[1])
        symbols.append((record.kind, *(references + [0] * 4)[:4], *(numbers + [0] * 3)[:3]))


def frames_of(node, symbols):
    while node:
        node, location = symbols[node][1:3]
        _, name, _, _, _, kind, *_ = symbols[symbols[location][1]]
        yield symbols[name] + "_[k]" * (kind == 1)


def read_samples(record, symbols, stacks):
    payload, stack, thread = record.payload, 0, 0
    while payload:
        step, has_thread = divmod(payload.number(), 2)
        stack += -(step + 1) // 2 if step % 2 else step // 2
        thread = payload.number() if has_thread else thread
        count = payload.number() + 1
        numbers = payload.numbers(count * (2 if record.is_coarse else 1))
        name = symbols[symbols[thread][2]]
        path = (name, *reversed(list(frames_of(stack, symbols))))
        stacks[path] += sum(numbers[1::2]) if record.is_coarse else count


def decode(store):
    """Stacks by service and type, over all windows; and each generation's symbols. Both leave out
    the sizes of processes, and the single waits."""
    totals, generations = defaultdict(Stacks), defaultdict(lambda: [""])
    for path in store.segments():
        for it in (it for it in records_of(path) if it.kind >= SAMPLES and it.key[1] != "rss"):
            symbols = generations[path.name, it.key, it.generation]
            if it.kind != SAMPLES:
                read_symbols(it, symbols)
            elif it.type != "wait":
                read_samples(it, symbols, totals[it.service, it.type])
    return totals, generations
