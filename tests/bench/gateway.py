"""What the default budget holds under the loads of a real gateway.

gateway.py [ROUNDS [PART]...]."""

import contextlib
import json
import os
import shlex
import signal
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from profilers import cost_of, cpu_ms_of, nanobee, perf, running, unknown_percent
from tables import print_table, run_parts, spread

from support.agent import BUSY, NANOBEE, PYTHON, ROOT, Stacks, least_kib, wait_for
from support.boards import DEBIAN_ARCH, run_on_board
from support.cgroups import own_cgroup
from support.memory import measure, measure_copy
from support.programs import SOURCES, Programs
from support.receivers import Receiver, free_port
from support.store import SAMPLES, Store, records_of

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 3
SERVICES = Path(__file__).with_name("services.py")
PERF = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", 99, "--call-graph", "dwarf"]


def crowd():
    rows = []
    for preset in ("aarch64", "armv7"):
        files = {"nanobee": ROOT / f"build/{preset}/nanobee"}
        with tempfile.TemporaryDirectory() as folder, Receiver() as receiver:
            guest = (Path(folder), preset, f"bookworm-{DEBIAN_ARCH[preset]}", files, "on-crowd")
            out = run_on_board(*guest, {4317: receiver.port}, ["-smp", "4", "-m", "256"])
            stats = json.loads((out / "crowd.json").read_text())
            memory = sum(measure_copy(out / "process").values())
        taken = stats["samples"]["taken"]
        lost = sum(stats["samples"]["dropped"].values()) + stats["stacks"]["dropped"]
        cut = sum(stats["stacks"]["truncated"].values())
        rows.append([preset, taken, lost, cut, f"{100 * (lost + cut) / taken:.2f}"])
        rows[-1] += [stats["memory"]["budget_bytes"] >> 10, memory >> 10]
    heads = ["Preset", "Samples", "Lost", "Cut", "Both, %", "Budget, KiB", "Memory, KiB"]
    print_table("Four CPUs and 300 processes, with a store and an endpoint", heads, rows)


def shares_of(stacks):
    """In percent, for each function: its own samples, and those with it anywhere in the stack."""
    shares = Counter()
    for stack, count in stacks.items():
        names = [name.removesuffix("_[k]") for name in stack]
        for key in {("self", names[-1]), *(("total", name) for name in names)}:
            shares[key] += 100 * count / stacks.total()
    return Counter({key: share for key, share in shares.items() if key[1] != "[dropped]"})


def hour():
    """An hour's samples, taken 50 times as fast. A receiver of the same run has the true counts."""
    rows = []
    works = {"`busy.py`": [BUSY, 72], "`services.py`": [SERVICES, "everything", 72]}
    for title, work in works.items():
        page = f"127.0.0.1:{free_port()}"
        for sink in ("file", "page"):
            with tempfile.TemporaryDirectory() as folder, Receiver() as receiver:
                path, done = Path(folder) / "out.folded", Path(folder) / "done"
                options = ["-o", path] if sink == "file" else ["--serve", page]
                options += [
                    "--otlp-endpoint",
                    receiver.address,
                    "--flush-interval",
                    200,
                    "-f",
                    4950,
                ]
                line = f"{shlex.join(map(str, [PYTHON, '-I', *work]))}; touch {done}; sleep 600"
                with running(NANOBEE, *options, "--", "sh", "-c", line):
                    wait_for(done.exists, 200)
                    time.sleep(5)
                    if sink == "page":
                        urllib.request.urlretrieve(f"http://{page}/profile.folded", path)
                    shown = Stacks.from_folded(path)
                true = Stacks(Counter((it.thread, *it.frames) for it in receiver.samples()))
            ours, theirs = shares_of(shown), shares_of(true)
            error = max(abs(ours[key] - theirs[key]) for key in theirs)
            rows.append([title, sink, shown.total(), len(true), f"{error:.2f}"])
            rows[-1].append(f"{100 * shown.share('[dropped]'):.1f}")
    heads = ["Work", "In a", "Samples", "Stacks", "Largest error, points", "`[dropped]`, %"]
    print_table("An hour of python3", heads, rows)


def libraries():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        programs = Programs(Path(folder))
        for who, profiler in {"nanobee": nanobee, "perf": perf}.items():
            works = {count: programs.in_libraries(count, 20) for count in (1, 300, 1000)}
            runs = {
                count: [cost_of(profiler, work) for _ in range(ROUNDS)]
                for count, work in works.items()
            }
            one_ms = median(it.cpu_ms for it in runs[1])
            for count, costs in runs.items():
                cpu_ms = median(it.cpu_ms for it in costs)
                rows.append(
                    [who, count, spread(it.cpu_ms for it in costs), f"{cpu_ms / one_ms:.1f}"]
                )
                rows[-1].append(spread([it.unknown for it in costs], 1))
    heads = ["Profiler", "Libraries", "CPU, ms", "Times one", "`[unknown]`, %"]
    print_table("One process in many libraries, for 20 s", heads, rows)


def store_services(*options):
    """300 interpreters, each in a cgroup of its own, keep the CPUs busy for a minute."""
    with (
        tempfile.TemporaryDirectory() as folder,
        own_cgroup() as top,
        contextlib.ExitStack() as works,
    ):
        # They share one session, since the scheduler gives each session an equal share of time.
        line = f"""for n in $(seq 300); do mkdir {top}/unit-$n.service
            (echo 0 >{top}/unit-$n.service/cgroup.procs; exec nice -n 19 {PYTHON} -I {BUSY} 9999) &
            done; wait"""
        works.enter_context(running("sh", "-c", line))
        time.sleep(10)
        path = Path(folder) / "stats.json"
        own = [
            "--cgroup",
            top,
            "--store",
            Path(folder) / "store",
            "--stats-file",
            path,
            "-t",
            "60s",
        ]
        with running(NANOBEE, *own, "--flush-interval", "10s", *options) as agent:
            cpu_ms = cpu_ms_of(agent)
        store = json.loads(path.read_text())["store"]
    return store["bytes_written"] / store["samples"], 1000 * cpu_ms / store["samples"]


def services():
    one = store_services("--otlp-service-name", "all")
    many = store_services("--service-from", "unit")
    rows = [
        [title, *(f"{it:.1f}" for it in (a, b, b / a))]
        for title, a, b in zip(("Bytes a sample", "CPU a sample, µs"), one, many, strict=True)
    ]
    print_table("300 processes in the store", ["", "As one service", "As 300", "Ratio"], rows)


def beside_storm(who, has_storm, stalls):
    """Returns the profiler's CPU time, and the percentage of the target that is unknown."""
    storm = "while :; do /bin/true; done" if has_storm else "exec sleep 600"
    with (
        tempfile.TemporaryDirectory() as folder,
        Receiver() as receiver,
        running("sh", "-c", storm),
        running(PYTHON, "-I", BUSY, 600) as work,
    ):
        time.sleep(0.5)
        data = Path(folder) / "perf.data"
        ours = [NANOBEE, "--otlp-endpoint", receiver.address, "-t", "10s", "-p", work.pid]
        theirs = [*PERF, "-o", data, "-p", work.pid, "--", "sleep", 10]
        with running(*(ours if who == "nanobee" else theirs)) as profiler:
            if stalls:
                time.sleep(4)
                profiler.send_signal(signal.SIGSTOP)
                time.sleep(1)
                os.kill(profiler.pid, signal.SIGCONT)
            cpu_ms = cpu_ms_of(profiler)
        if who == "nanobee":
            return cpu_ms, unknown_percent(it.frames for it in receiver.samples())
        with running("perf", "script", "--no-inline", "-i", data) as script:
            return cpu_ms + cpu_ms_of(script), None


def storm():
    rows = []
    cases = {
        "Nothing": (False, False),
        "A storm": (True, False),
        "And a stall of 1 s": (True, True),
    }
    for who in ("nanobee", "perf"):
        runs = {
            title: [beside_storm(who, *it) for _ in range(ROUNDS)] for title, it in cases.items()
        }
        quiet_ms = median(cpu_ms for cpu_ms, _ in runs["Nothing"])
        for title, results in runs.items():
            cpu_ms, unknown = zip(*results, strict=True)
            rows.append([who, title, spread(cpu_ms), f"{median(cpu_ms) / quiet_ms:.1f}"])
            rows[-1].append(spread(unknown, 1))
    heads = ["Profiler", "Beside", "CPU, ms", "Times quiet", "`[unknown]`, %"]
    print_table(
        "python3 by its pid for 10 s, beside a shell that does nothing but exec", heads, rows
    )


def least():
    rows = []
    with tempfile.TemporaryDirectory() as folder, Receiver() as receiver:
        path, done = Path(folder) / "stats.json", Path(folder) / "done"
        sinks = {
            "A file": ["-o", Path(folder) / "out.folded"],
            "An endpoint": ["--otlp-endpoint", receiver.address],
        }
        for title, options in sinks.items():
            line = f"{PYTHON} -I {BUSY} 5; touch {done}; exec sleep 3"
            options += ["--stats-file", path, "--flush-interval", "1s", "--", "sh", "-c", line]
            budget = least_kib(options)
            with running(NANOBEE, "--memory", f"{budget}K", *options) as agent:
                wait_for(done.exists)
                memory = sum(measure(agent.pid).values())
                cpu_ms_of(agent)
            done.unlink()
            stats = json.loads(path.read_text())
            whole = 100 * stats["stacks"]["whole"] / stats["samples"]["taken"]
            rows.append([title, budget, memory >> 10, f"{whole:.1f}"])
    print_table(
        "The least budget, on python3", ["To", "Budget, KiB", "Memory, KiB", "Whole, %"], rows
    )


def outlast(line, speed):
    """Nothing listens. Returns the last stats from before the first sample was dropped."""
    with tempfile.TemporaryDirectory() as folder:
        path, held = Path(folder) / "stats.json", None
        options = ["--otlp-endpoint", f"127.0.0.1:{free_port()}", "--stats-file", path]
        options += ["-f", 99 * speed, "--flush-interval", 10_000 // speed]
        with running(NANOBEE, *options, "--", "sh", "-c", line):
            wait_for(path.exists)
            while not (stats := json.loads(path.read_text()))["samples"]["dropped"]["queue_full"]:
                held = stats
                time.sleep(0.2)
    return held


def outage():
    """busy.py is the same at any time, so it is sampled 8 times as fast. Its times then take as
    many bits as at 99 Hz, where a spool that is backed up keeps them in units of 8 ms."""
    works = {
        "`python3`": (f"{PYTHON} -I {BUSY} 99999", 8),
        "`clang++`": (f"while :; do clang++ -O2 -c {SOURCES}/heavy.cc -o /dev/null; done", 1),
    }
    rows = []
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda work: outlast(*work), works.values())
        for title, stats in zip(works, results, strict=True):
            samples = stats["samples"]["pending"]
            size = stats["memory"]["high_water"]["queue_bytes"]["peak"]
            rows.append([title, samples, f"{samples / 99 / 60:.1f}", size >> 10])
    heads = ["Work", "Samples held", "Minutes of one CPU at 99 Hz", "KiB"]
    print_table("An outage with no store", heads, rows)


def percent_of_a_cpu(cgroup, *options):
    """Over twelve windows, from the middle of the first on."""

    def used_ns():
        threads = Path(f"/proc/{agent.pid}/task").iterdir()
        return sum(int((it / "schedstat").read_text().split()[0]) for it in threads)

    with running(NANOBEE, "--cgroup", cgroup, "--flush-interval", "10s", *options) as agent:
        time.sleep(5)
        before_ns = used_ns()
        time.sleep(120)
        return 100 * (used_ns() - before_ns) / 120e9


def is_of_cpu(record):
    return record.kind >= SAMPLES and record.key[1] == "cpu"


@contextlib.contextmanager
def quiet_system(window_s):
    """300 processes sleep, and one of them leaks 4 KiB a window."""
    leak = "import time\nkept = []\nwhile True:\n"
    leak += f"    kept.append(bytearray(4096)); time.sleep({window_s})"
    with own_cgroup() as top, tempfile.TemporaryDirectory() as folder:
        line = f"""echo 0 >{top}/cgroup.procs; for n in $(seq 299); do sleep 9999 & done
            exec {PYTHON} -I -c {shlex.quote(leak)}"""
        with running("sh", "-c", line):
            time.sleep(2)
            yield top, Store(Path(folder) / "store")


def quiet():
    """For the size, a day's 8,640 windows are recorded 500 times as fast."""
    with quiet_system(10) as (top, store), ThreadPoolExecutor() as pool:
        sinks = [["--top"], ["--store", store.path]]
        without, ours = pool.map(lambda sink: percent_of_a_cpu(top, *sink), sinks)
    with quiet_system(0.02) as (top, store):
        day = ["-t", 8640 * 20, "--flush-interval", 20]
        with running(NANOBEE, "--cgroup", top, "--store", store.path, *day) as agent:
            cpu_ms_of(agent)
        records = [it for path in store.segments() for it in records_of(path)]
    size = sum(it.end - it.offset for it in records if not is_of_cpu(it))
    percents = (f"{it:.3f}" for it in (without, ours, ours - without))
    heads = ["CPU with no store, %", "With one, %", "Added, %", "Added to the store, KB a day"]
    print_table("A quiet system of 300 processes", heads, [[*percents, size // 1000]])


run_parts(sys.argv[2:], [crowd, hour, libraries, services, storm, least, outage, quiet])
