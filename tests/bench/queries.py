"""How long a query takes on a full store of the default size, and on one ten times as large.

The store is recorded at 50 times the default rate, in windows that are 50 times as short."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from mix import ten_services
from tables import print_table

from support.agent import NANOBEE, wait_for
from support.store import Bytes, Store, checksum

ROUNDS = 3
QUERIES = [
    "--top",
    "-o a.svg",
    "-o a.pb.gz",
    "--by process",
    "--by thread",
    "--by function",
    "--by time",
    "--type rss",
    "--match ^PyObject_",
    "--service ledger",
]


def record(store):
    with ten_services() as options:
        command = [NANOBEE, "--store", store.path, "-f", "4950", "--flush-interval", "200"]
        with subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL) as agent:
            wait_for(lambda: time.sleep(1) or store.segments()[0].stem != "0000000001", 1800)
            agent.terminate()


def renumber(source, target):
    """A record's two checksums cover the number of its segment."""
    data = bytearray(source.read_bytes())
    file = Bytes(data)
    file.take(16)
    while file:
        start = file.at
        file.take(1)
        size = Bytes(file.take(file.number())).numbers(2)[1]
        for end in (file.at, file.at + 4 + size):
            data[end : end + 4] = checksum(target, start, bytes(data[start:end]))
            start = file.at = end + 4
    target.write_bytes(data)


def seconds_for(store, query):
    def once():
        start = time.perf_counter()
        command = [NANOBEE, "query", "--store", store.path, *query.split()]
        subprocess.run(command, capture_output=True, check=True, cwd=store.scratch)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(ROUNDS))


def main(folder):
    full, tenfold = Store(folder / "full"), Store(folder / "tenfold")
    record(full)
    tenfold.path.mkdir()
    for number, source in enumerate(full.segments() * 10, 1):
        renumber(source, tenfold.path / f"{number:010}.symdb")
    assert tenfold.count() == 10 * full.count()
    rows = []
    for query in QUERIES:
        one, ten = seconds_for(full, query), seconds_for(tenfold, query)
        rows.append((f"`{query}`", f"{one:.2f}", f"{ten:.2f}", f"{ten / one:.1f}"))
    size = sum(path.stat().st_size for path in full.segments()) / 2**20
    title = f"Queries on {size:.1f} MiB, with {full.count():,} samples"
    print_table(title, ["Query", "Seconds", "Ten times the store", "Ratio"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
