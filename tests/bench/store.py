"""What the store's key gains and costs, and its size. It records real programs for five minutes."""

import gzip
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from mix import MIX, SERVICES, ten_services
from tables import print_table

from support.agent import NANOBEE, PYTHON, ROOT
from support.programs import SOURCES
from support.receivers import Receiver

SECONDS = 60
CPU, ALLOCS, IN_USE = 0b1, 0b11000, 0b1100000
BYTES_A_SYMBOL = 10 / 0.85  # in the writer's table, at its fullest


def record(store, *arguments):
    """Returns a row of sizes. A run with an endpoint sends the very windows that it stores."""
    stats = store.with_suffix(".json")
    with Receiver() as receiver:
        own = ["--store", store, "--otlp-endpoint", receiver.address, "--stats-file", stats]
        command = [NANOBEE, *own, "-t", f"{SECONDS}s", *arguments]
        result = subprocess.run(
            list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
    assert result.returncode == 0, result.stderr.decode()
    sent = sum(len(gzip.compress(it.SerializeToString(), 6)) for it in receiver.requests)
    stats = json.loads(stats.read_text())
    samples, stored = stats["store"]["samples"], stats["store"]["bytes_written"]
    assert stats["samples"]["taken"] == stats["samples"]["delivered"] <= samples
    a_day = stored * 86400e3 / stats["duration_ms"] / 1e6
    return (
        samples,
        f"{stored / samples:.1f}",
        f"{sent / samples:.1f}",
        f"{stored / sent:.2f}",
        f"{a_day:.0f}",
    )


def record_mix(store):
    with ten_services() as options:
        return record(store, *options)


def rekey(*arguments, **variables):
    command = [ROOT / "build/system/tests/bench/rekey", *map(str, arguments)]
    return json.loads(
        subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout
    )


def compare_keys(title, folder, stores, binaries, queries):
    keys = {"ours": {}, "binary": {"BINARIES": " ".join(map("=".join, binaries.items()))}}
    folder.mkdir()
    copies = {key: rekey("write", folder / key, *stores, **keys[key]) for key in keys}
    rows = []
    for name, (service, types) in queries.items():
        ours, theirs = (rekey("read", folder / key, service, types, **keys[key]) for key in keys)
        assert ours["samples"] == theirs["samples"] > 0
        rows.append([name, ours["used"]])
        rows[-1] += [f"{1 - it['used'] / it['read']:.0%}" for it in (ours, theirs)]
        rows[-1] += [it[figure] for figure in ("symbol_bytes", "bytes") for it in (ours, theirs)]
    heads = [
        f"{figure}, {key}"
        for figure in ("Irrelevant", "Symbols' bytes", "All bytes")
        for key in keys
    ]
    print_table(title, ["Query", "Symbols used", *heads], rows)
    print_table(
        "The price",
        ["Key", "Partitions", "Bytes on disk", "Symbols", "Writer's table, KiB"],
        [
            (
                key,
                it["partitions"],
                it["bytes"],
                it["symbols"],
                round(it["symbols"] * BYTES_A_SYMBOL / 1024),
            )
            for key, it in copies.items()
        ],
    )


def show_independence(folder, mix):
    rows = []
    for name, copies, variables in (
        ("None", 1, {"ONLY": "ledger"}),
        ("Nine", 1, {}),
        ("Nine, ten times over", 10, {"ONCE": "ledger"}),
    ):
        copy = folder / f"beside-{len(rows)}"
        size = rekey("write", copy, *[mix] * copies, **variables)["bytes"]
        rows.append((name, size, rekey("read", copy, "ledger", CPU)["bytes"]))
    print_table(
        "One service's CPU, beside others", ["Other services", "Bytes on disk", "Bytes read"], rows
    )


def main(folder):
    program = [shutil.copy(PYTHON, folder / "main"), "-I", SERVICES]
    python = ["--", PYTHON, "-I", SOURCES / "busy.py", 1e6]
    clang = f"while clang++ -O2 -c {SOURCES}/heavy.cc -o /dev/null; do :; done"
    foo = ["--otlp-service-name", "foo", "--on-cpu", "--heap", "--", *program, "ledger", 1e6]
    bar = ["--otlp-service-name", "bar", "--", *program, "telemetry", 1e6]
    sizes = [
        ("foo: CPU and heap", *record(folder / "foo", *foo)),
        ("bar", *record(folder / "bar", *bar)),
        ("Ten services", *record_mix(folder / "mix")),
        ("`busy.py`", *record(folder / "addresses", *python)),
        (
            "`busy.py`, by function",
            *record(folder / "functions", "--store-frames", "functions", *python),
        ),
        ("`clang++`", *record(folder / "clang", "--", "sh", "-c", clang)),
    ]
    heads = ["Run", "Samples", "Stored, a sample", "Gzipped OTLP", "Ratio", "MB a day"]
    print_table(f"Size, over {SECONDS} s", heads, sizes)

    queries = {
        "foo cpu": ("foo", CPU),
        "foo heap": ("foo", ALLOCS | IN_USE),
        "foo allocs": ("foo", ALLOCS),
        "foo inuse": ("foo", IN_USE),
        "bar cpu": ("bar", CPU),
    }
    series = [folder / "foo", folder / "bar"]
    compare_keys("Four series", folder / "four", series, {"foo": "main", "bar": "main"}, queries)
    binaries = {name: Path(command[0]).name for name, command in MIX.items()}
    queries = {f"{name} ({binaries[name]})": (name, CPU) for name in MIX}
    compare_keys("Ten services", folder / "ten", [folder / "mix"], binaries, queries)
    show_independence(folder, folder / "mix")


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
