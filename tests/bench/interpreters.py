"""What naming Python's functions costs, beside py-spy and Austin if they are on the PATH.

interpreters.py [ROUNDS [PART]...]"""

import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from profilers import cpu_ms_of, running
from tables import print_table, run_parts, spread

from support.agent import NANOBEE, PYTHON, ROOT, Stacks
from support.boards import run_on_board
from support.memory import measure_copy
from support.python import MODEM, VERSIONS, grade, interpreter, python_side
from support.receivers import Receiver

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 3
SECONDS = 20


def commands(pid, path, hertz, seconds):
    ours = [NANOBEE, "-p", pid, "-f", hertz, "-t", f"{seconds}s", "-o", path]
    peers = {
        "py-spy": ["record", "-p", pid, "-r", hertz, "-d", seconds, "-f", "raw", "-F", "-o", path],
        "austin": ["-p", pid, "-i", 1_000_000 // hertz, "-x", seconds, "-o", path],
    }
    for name in peers:
        if not shutil.which(name):
            print(f"{name} was not run: it is not on the PATH")
    found = {name: [name, *it] for name, it in peers.items() if shutil.which(name)}
    return {"nanobee": ours, "`nanobee --python off`": [*ours, "--python", "off"], **found}


def cost():
    times = {}
    for _ in range(ROUNDS):
        with (
            tempfile.TemporaryDirectory() as folder,
            running(PYTHON, "-I", MODEM, 9999, "split") as work,
        ):
            time.sleep(0.5)
            for who, command in commands(
                work.pid, Path(folder) / "out.folded", 99, SECONDS
            ).items():
                with running(*command) as profiler:
                    times.setdefault(who, []).append(cpu_ms_of(profiler))
    ours = median(times["nanobee"])
    rows = [[who, spread(it), f"{median(it) / ours:.2f}"] for who, it in times.items()]
    print_table(
        f"Python by its pid, for {SECONDS} s at 99 Hz", ["Profiler", "CPU, ms", "Times ours"], rows
    )


def shares():
    found = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        running(PYTHON, "-I", MODEM, 9999, "split") as work,
    ):
        time.sleep(0.5)
        path = Path(folder) / "out.folded"
        for who, command in commands(work.pid, path, 999, 10).items():
            if who in ("nanobee", "py-spy"):
                with running(*command) as profiler:
                    cpu_ms_of(profiler)
                sides, found[who] = python_side(Stacks.from_folded(path)), Counter()
                for stack, count in sides.items():
                    found[who] += dict.fromkeys(stack, 100 * count / sides.total())
    rows = [
        [name, *(f"{it[name]:.1f}" for it in found.values())]
        for name in ("poll", "parse", "weigh", "log", "spin")
    ]
    print_table("Each function's share at 999 Hz, in percent", ["Function", *found], rows)


def versions():
    rows = []
    for version in VERSIONS:
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder) / "out.folded", Path(folder) / "stats.json"
            work = [
                interpreter(version),
                "-I",
                MODEM,
                1,
                "split",
                "calls",
                "generators",
                "forks",
                "scripts",
            ]
            with running(
                NANOBEE, "-f", 999, "-o", paths[0], "--stats-file", paths[1], "--", *work
            ) as agent:
                cpu_ms_of(agent)
            right, wrong = grade(Stacks.from_folded(paths[0]))
            counts = json.loads(paths[1].read_text())["python"]
        bad = wrong.total() + counts["truncated"] + counts["missed"]
        rows.append([version, right + bad, wrong.total(), f"{100 * right / (right + bad):.1f}"])
    print_table("Python's stacks", ["Version", "Samples", "Wrong", "Whole and right, %"], rows)


def crowd():
    files = {"nanobee": ROOT / "build/aarch64/nanobee"}
    with tempfile.TemporaryDirectory() as folder, Receiver() as receiver:
        guest = (Path(folder), "aarch64", "bookworm-arm64", files, "on-python-crowd")
        out = run_on_board(*guest, {4317: receiver.port}, ["-smp", "4", "-m", "512"])
        stats = json.loads((out / "crowd.json").read_text())
        memory = sum(measure_copy(out / "process").values())
    whole = 100 * stats["python"]["whole"] / sum(stats["python"].values())
    row = [
        stats["samples"]["taken"],
        sum(stats["samples"]["dropped"].values()),
        f"{whole:.1f}",
        memory >> 10,
    ]
    heads = ["Samples", "Lost", "Whole Python stacks, %", "Memory, KiB"]
    print_table("Twenty Python processes on four CPUs, with a store and an endpoint", heads, [row])


run_parts(sys.argv[2:], [cost, shares, versions, crowd])
