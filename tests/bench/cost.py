"""What profiling costs, beside the peers. It takes about five minutes a round.

cost.py [ROUNDS [PART]...]"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from profilers import PEERS, cost_of, nanobee, peers
from tables import print_table, run_parts, spread

from support.agent import BUSY, NANOBEE, PYTHON, ROOT
from support.boards import DEBIAN_ARCH, GUESTS, run_on_board
from support.guest import run_in_guest
from support.memory import measure_copy
from support.programs import SOURCES
from support.receivers import Receiver

TOOLS = ROOT / "build/system/tests/bench"
ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 3


def crowd(count, seconds):
    """Half of its processes wait, and the other half start a program every so often."""
    forker = f"for j in $(seq {seconds}); do sleep 0.9; {TOOLS}/stall 0.005 10 100; done"
    return f"for i in $(seq {count // 2}); do sleep {seconds} & ({forker}) & done; wait"


def build_maze(folder, filler):
    path = folder / f"maze-{filler}"
    flags = ["-O2", "-fno-toplevel-reorder", f"-DFILLER={filler}"]
    subprocess.run(["gcc", *flags, Path(__file__).with_name("maze.c"), "-o", path], check=True)
    return path


WORK = {
    "python3": [PYTHON, "-I", BUSY, 20],
    "clang++": ["clang++", "-O2", "-c", SOURCES / "heavy.cc", "-o", "/dev/null"],
    "200 processes": crowd(200, 4),
    "40 KiB recursion": [TOOLS / "stall", 8, 100, 410],
}


def compare():
    found, missing = peers()
    rows = []
    for title, work in WORK.items():
        profilers = {"nanobee": nanobee, **found}
        if isinstance(work, str):
            profilers.pop("profile-bee", None)  # it follows no children
        if title == "python3":
            profilers["nanobee --python off"] = lambda trial: nanobee(trial, "--python", "off")
        rounds = [
            {who: cost_of(run, work) for who, run in profilers.items()} for _ in range(ROUNDS)
        ]
        ours = median(it["nanobee"].cpu_ms for it in rounds)
        for who in profilers:
            costs = [it[who] for it in rounds]
            rows.append([title, who, int(median(it.samples for it in costs))])
            rows[-1] += [
                spread(it.cpu_ms for it in costs),
                f"{median(it.cpu_ms for it in costs) / ours:.1f}",
            ]
            rows[-1] += [spread(it.bpf_ms for it in costs), spread(it.memory_kib for it in costs)]
            rows[-1] += [spread([it.whole for it in costs], 1)]
            rows[-1] += [spread([it.bytes and it.bytes / max(it.samples, 1) for it in costs], 1)]
    heads = ["Work", "Profiler", "Samples", "CPU, ms", "Times ours", "In BPF, ms", "Memory, KiB"]
    print_table("At 99 Hz", [*heads, "Whole, %", "Bytes a sample"], rows)
    for name in PEERS.keys() & missing:
        print(f"{name} was not run: {missing[name]}")


def slowdown(hertz=2000):
    """The profiler is kept off the program's CPU, as its own time is counted above.

    Only that CPU is sampled: in a virtual machine, another's ticks can double what each costs."""

    def lost_ns(*prefix, frames, size):
        work = ["taskset", 2, TOOLS / "stall", 0.5, frames, size]
        command = list(map(str, ["taskset", 1, *prefix, *work]))
        return int(
            re.search(
                r"lost (\d+)", subprocess.run(command, capture_output=True, text=True).stdout
            )[1]
        )

    perf = ["perf", "record", "-N", "-e", "cpu-clock", "--call-graph", "dwarf", "-o", "/dev/null"]
    ours = [NANOBEE, "--cpu", 1, "-f", hertz]
    under = {
        "The floor": [TOOLS / "floor", hertz, 1],
        "nanobee": [*ours, "--"],
        "`nanobee --kernel-unwind=false`": [*ours, "--kernel-unwind=false", "--"],
        "perf": [*perf, "-F", hertz, "--"],
    }
    rows = []
    for shape in ({"frames": 25, "size": 150}, {"frames": 100, "size": 410}):
        added = {name: [] for name in under}
        for _ in range(7 * ROUNDS):
            alone = lost_ns(**shape)
            for name, prefix in under.items():
                added[name].append((lost_ns(*prefix, **shape) - alone) / (hertz * 0.5) / 1000)
        for name, values in added.items():
            ratio = median(values) / median(added["The floor"])
            rows.append(
                [
                    "{frames} frames of {size} bytes".format(**shape),
                    name,
                    spread(values, 1),
                    f"{ratio:.2f}",
                ]
            )
    print_table(
        "Taken from the work by a sample", ["Stack", "Under", "µs", "Times the floor"], rows
    )


def limits():
    def first_sample_ms():
        with (
            Receiver() as receiver,
            subprocess.Popen([TOOLS / "stall", "0.4", "1", "1"], stdout=subprocess.DEVNULL) as work,
        ):
            start_ns = time.time_ns()
            command = [NANOBEE, "--otlp-endpoint", receiver.address, "-p", str(work.pid)]
            subprocess.run(command, stderr=subprocess.DEVNULL, check=True)
            return (min(it.time_ns for it in receiver.samples()) - start_ns) / 1e6

    busy = f"for i in $(seq $(nproc)); do {PYTHON} -I {BUSY} 3 & done; wait"
    loaded = [cost_of(nanobee, busy, "-f", 999).stats["samples"] for _ in range(ROUNDS)]
    tiny = cost_of(nanobee, WORK["clang++"], binary=ROOT / "build/host-tiny/nanobee")
    rows = [
        ("Start to first sample, ms", spread(first_sample_ms() for _ in range(3 * ROUNDS))),
        ("Samples at 999 Hz, every CPU busy", spread(it["taken"] for it in loaded)),
        ("Of those, lost", spread(sum(it["dropped"].values()) for it in loaded)),
        ("`tiny` on clang++, KiB", round(tiny.memory_kib)),
    ]
    for hertz, percent in ((999, 0.5), (4999, 1)):
        cost = cost_of(nanobee, [PYTHON, "-I", BUSY, 30], "-f", hertz, "--cpu-budget", percent)
        title = f"30 s at {hertz:,} Hz with `--cpu-budget {percent}`: percent used; samples"
        rows.append((title, f"{cost.cpu_ms / 300:.2f}; {cost.samples:,}"))
    print_table("Limits", ["Figure", "Measured"], rows)


def growth():
    """Each is beside the same with a tenth of one thing. The start's own cost is taken off."""

    def run(work, *options):
        return lambda: cost_of(nanobee, work, *options)

    with tempfile.TemporaryDirectory() as folder:
        small, large = (build_maze(Path(folder), filler) for filler in (100, 1000))
        python = [PYTHON, "-I", BUSY, 10]
        pairs = {
            "Processes, 20 and 200": [run(crowd(count, 4), "-f", 499) for count in (20, 200)],
            "Stacks, 100 and 1,000": [run([small, 10, paths]) for paths in (100, 1000)],
            "Frequency, 99 and 990 Hz": [run(python, "-f", hertz) for hertz in (99, 990)],
            f"Binary, {small.stat().st_size >> 20} and {large.stat().st_size >> 20} MiB": [
                run([maze, 10, 100]) for maze in (small, large)
            ],
        }
        start_ms = median(cost_of(nanobee, "true").cpu_ms for _ in range(3 * ROUNDS))
        rows = []
        for name, pair in pairs.items():
            sides = list(zip(*([one() for one in pair] for _ in range(ROUNDS)), strict=True))
            each = [[(it.cpu_ms - start_ms) * 1000 / it.samples for it in side] for side in sides]
            memory = [spread(it.memory_kib for it in side) for side in sides]
            ratio = f"{median(each[1]) / median(each[0]):.1f}"
            rows.append((name, *map(spread, each), ratio, *memory))
    heads = ["Ten times the", "µs a sample", "Then", "Ratio", "Memory, KiB", "Then"]
    print_table("Growth", heads, rows)


def cpu_ratios(folder, work):
    ours, theirs = (
        [sum(map(float, line.split())) for line in path.read_text().splitlines()]
        for path in (folder / f"{who}-{work}.times" for who in ("nanobee", "perf"))
    )
    return [b / a for a, b in zip(ours, theirs, strict=True)]


def boards():
    """An emulator's times mean nothing, but their ratios do. Only a guest is profiled whole."""
    rows = []
    for preset in ("aarch64", "armv7"):
        arch = DEBIAN_ARCH[preset]
        files = {
            "nanobee": ROOT / f"build/{preset}/nanobee",
            "perf": GUESTS / f"perf-{arch}/usr/bin/perf",
        }
        with tempfile.TemporaryDirectory() as folder, Receiver() as receiver:
            guest = (Path(folder), preset, f"bookworm-{arch}", files, "on-bench")
            out = run_on_board(*guest, {4317: receiver.port}, ["-m", "512"], "perf")
            rows.append([preset, *(spread(cpu_ratios(out, work), 1) for work in ("perl", "idle"))])
            rows[-1].append(f"{int((out / 'wakes').read_text()) / 120:.2f}")
    heads = ["Preset", "perf's CPU, times ours: perl", "Idle", "Our wake-ups a second, idle"]
    print_table("Emulated boards", heads, rows)


def cost_in_guest(*command):
    script = f"""mount -t tracefs tracefs /sys/kernel/tracing
        PYTHONPATH={ROOT}/tests {PYTHON} -B {Path(__file__).with_name("whole_system.py")} \\
            {shlex.join(map(str, command))} >cost 2>log || {{ cat log; false; }}"""
    with tempfile.TemporaryDirectory() as folder, Receiver() as receiver:
        shared = run_in_guest(Path(folder), script, receiver.port)
        if not (shared / "cost").read_text():
            print(f"{command[0]} did not start: {(shared / 'log').read_text().splitlines()[-1]}")
            return None
        assert receiver.requests, command
        return json.loads((shared / "cost").read_text())


def system():
    """The OpenTelemetry profiler takes no target, so it runs in a guest, and ours likewise."""
    peer = shutil.which("ebpf-profiler")
    if not peer:
        print("The OpenTelemetry profiler was not run: there is no ebpf-profiler on the PATH")
        return
    commands = {
        "nanobee": f"{NANOBEE} --skip-idle --otlp-endpoint 127.0.0.1:4317 --flush-interval 10s",
        "OpenTelemetry": f"{peer} -collection-agent 127.0.0.1:4317 -disable-tls "
        "-reporter-interval 10s -samples-per-second 99",
    }
    rounds = [
        {who: cost_in_guest(*line.split()) for who, line in commands.items()} for _ in range(ROUNDS)
    ]
    rounds = [it for it in rounds if all(it.values())]
    rows = [
        (
            who,
            spread([it[who]["cpu_s"] / it["nanobee"]["cpu_s"] for it in rounds], 1),
            spread(it[who]["memory_kib"] for it in rounds),
        )
        for who in commands
    ]
    print_table("A whole x86-64 guest", ["Profiler", "CPU, times ours", "Memory, KiB"], rows)


def plans():
    columns = {}
    for cpus in (1, 2, 4, 8, 64):
        files = {"nanobee": ROOT / "build/aarch64/nanobee"}
        options = [
            "-accel",
            "tcg,thread=single",
            "-machine",
            "gic-version=3",
            "-smp",
            str(cpus),
            "-m",
            "512",
        ]
        with tempfile.TemporaryDirectory() as folder, Receiver() as receiver:
            guest = (Path(folder), "aarch64", "bookworm-arm64", files, "on-plan")
            out = run_on_board(*guest, {4317: receiver.port}, options)
            memory = json.loads((out / "plan.json").read_text())["memory"]
            measured = sum(measure_copy(out / "process").values())
        totals = {"Budget": memory["budget_bytes"], "Measured": measured}
        columns[str(cpus)] = memory["plan_bytes"] | totals
    rows = [[name, *(it[name] >> 10 for it in columns.values())] for name in columns["1"]]
    print_table("The plan on aarch64, in KiB, by the number of CPUs", ["Share", *columns], rows)


run_parts(sys.argv[2:], [compare, slowdown, limits, growth, system, boards, plans])
