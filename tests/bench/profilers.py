"""Runs ours or a peer on some work, and takes all that it cost from the kernel's accounts.

The profiler is in one cgroup, and the work moves itself into another."""

import contextlib
import ctypes
import json
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from support.agent import NANOBEE
from support.cgroups import own_cgroup
from support.memory import contents, measure_copy
from support.receivers import Receiver

BPF_CALL, ENABLE_STATS = {"x86_64": 321, "aarch64": 280}[os.uname().machine], 32


@dataclass
class Cost:
    cpu_ms: float = 0
    bpf_ms: float | None = None
    memory_kib: float = 0
    samples: int = 0
    bytes: int | None = None
    whole: float | None = None  # in percent
    unknown: float | None = None  # the percentage of stacks that have an [unknown] frame
    stats: dict = field(default_factory=dict)


@contextlib.contextmanager
def running(*command):
    """Ends the command's whole group of processes afterwards."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, **quiet)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def cpu_ms_of(process):
    """Waits for the process to end."""
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, process.args
    return 1000 * (usage.ru_utime + usage.ru_stime)


def used_ms(cgroup):
    return int(re.search(r"usage_usec (\d+)", (cgroup / "cpu.stat").read_text())[1]) / 1000


def start_in(cgroup, command, **options):
    joining = ["sh", "-c", f'echo 0 >{cgroup}/cgroup.procs; exec "$@"', "sh"]
    return subprocess.Popen([*joining, *map(str, command)], stderr=subprocess.DEVNULL, **options)


@contextlib.contextmanager
def timing_bpf():
    attributes = struct.pack("I", 0)
    fd = ctypes.CDLL(None).syscall(BPF_CALL, ENABLE_STATS, attributes, len(attributes))
    assert fd >= 0
    yield
    os.close(fd)


def bpf_ms_of(process):
    text = "".join(contents(path) for path in (process / "fdinfo").iterdir())
    programs = set(re.findall(r"prog_id:\s+(\d+)", text))
    listing = json.loads(subprocess.check_output(["bpftool", "--json", "prog"]))
    return sum(it.get("run_time_ns", 0) for it in listing if str(it["id"]) in programs) / 1e6


class Trial:
    def __init__(self, folder, cgroup, work):
        self.folder, self.own, self.cost = folder, cgroup / "profiler", Cost()
        for name in ("profiler", "work"):
            (cgroup / name).mkdir()
        self.script, self.joining, self.work = (
            folder / "work",
            f"echo 0 >{cgroup}/work/cgroup.procs",
            work,
        )
        os.mkfifo(folder / "done")
        self.script.write_text(
            f"#!/bin/sh\n{self.joining}\n{{ {work}\n}} >/dev/null\n"
            f"echo >{folder}/done; read _ <{folder}/done\n"
        )
        self.script.chmod(0o755)

    def run(self, *command):
        """The work waits at its end, while the profiler is looked at."""
        process = start_in(self.own, command, stdout=subprocess.DEVNULL)
        (self.folder / "done").read_text()
        self.cost.memory_kib = sum(measure_copy(Path(f"/proc/{process.pid}")).values()) / 1024
        process.send_signal(signal.SIGSTOP)  # or it would have bpftool's start to follow
        self.cost.bpf_ms = bpf_ms_of(Path(f"/proc/{process.pid}")) or None
        process.send_signal(signal.SIGCONT)
        (self.folder / "done").write_text("\n")
        assert process.wait() == 0, command

    def running(self, program):
        for pid in (self.own / "cgroup.procs").read_text().split():
            with contextlib.suppress(FileNotFoundError):
                if Path(f"/proc/{pid}/exe").readlink() == program:
                    return pid
        return None

    def run_on_one_process(self, *command):
        """For a profiler that follows no children. It is looked at every half second."""
        process = start_in(self.own, [*command, *shlex.split(self.work)], stdout=subprocess.DEVNULL)
        program = Path(shutil.which(shlex.split(self.work)[0])).resolve()
        while not (pid := self.running(program)):
            assert process.poll() is None, command
            time.sleep(0.002)
        (self.own.with_name("work") / "cgroup.procs").write_text(pid)
        while time.sleep(0.5) or process.poll() is None:
            with contextlib.suppress(OSError, TypeError):  # it has just ended
                folder = Path(f"/proc/{process.pid}")
                self.cost.memory_kib = max(
                    self.cost.memory_kib, sum(measure_copy(folder).values()) / 1024
                )
                self.cost.bpf_ms = bpf_ms_of(folder) or self.cost.bpf_ms
        assert process.returncode == 0, command


def unknown_percent(stacks):
    has_unknown = ["[unknown]" in stack for stack in stacks]
    return 100 * sum(has_unknown) / max(len(has_unknown), 1)


def nanobee(trial, *options, binary=NANOBEE):
    path = trial.folder / "stats.json"
    with Receiver() as receiver:
        export = ["--otlp-endpoint", receiver.address, "--flush-interval", "10s"]
        trial.run(binary, *export, "--stats-file", path, *options, "--", trial.script)
    trial.cost.unknown = unknown_percent(it.frames for it in receiver.samples())
    stats = trial.cost.stats = json.loads(path.read_text())
    stacks = stats["stacks"]
    trial.cost.samples, trial.cost.bytes = stats["samples"]["taken"], stats["export"]["bytes_sent"]
    trial.cost.whole = (
        100 * stacks["whole"] / max(stacks["whole"] + sum(stacks["truncated"].values()), 1)
    )


def share_of_roots(stacks):
    """For a peer: its stacks that have a program's or a thread's first function."""
    roots = re.compile(r"\b(_start|__libc_start_main\w*|_dl_start\w*|start_thread|clone3?)\b")
    total = sum(count for _, count in stacks)
    return total, 100 * sum(count for stack, count in stacks if roots.search(stack)) / max(total, 1)


def perf(trial):
    data, text = trial.folder / "perf.data", trial.folder / "perf.txt"
    options = ["-N", "-e", "cpu-clock", "-F", 99, "--call-graph", "dwarf", "-o", data]
    trial.run("perf", "record", *options, "--", trial.script)
    with text.open("w") as output:
        script = start_in(trial.own, ["perf", "script", "--no-inline", "-i", data], stdout=output)
        _, status, usage = os.wait4(script.pid, 0)
    assert status == 0
    trial.cost.memory_kib = max(trial.cost.memory_kib, usage.ru_maxrss)
    stacks = [(stack, 1) for stack in text.read_text(errors="replace").split("\n\n") if stack]
    trial.cost.samples, trial.cost.whole = share_of_roots(stacks)
    trial.cost.unknown = unknown_percent(stack for stack, _ in stacks)
    trial.cost.bytes = data.stat().st_size


def profile_bee(trial):
    folded = trial.folder / "bee.folded"
    mounting = 'mount -t tracefs tracefs /sys/kernel/tracing; exec "$@"'  # which it needs
    trial.run_on_one_process(
        "unshare",
        "-m",
        "sh",
        "-c",
        mounting,
        "sh",
        "probee",
        "-f",
        99,
        "--time",
        600_000,  # it would stop after 10 s
        "--dwarf",
        "true",
        "-o",
        folded,
        "--",
    )
    lines = (line.rsplit(" ", 1) for line in folded.read_text().splitlines())
    trial.cost.samples, trial.cost.whole = share_of_roots([(a, int(b)) for a, b in lines])


PEERS = {"perf": ("perf", perf), "profile-bee": ("probee", profile_bee)}


def peers():
    """Those that are on the PATH, and the reasons for the rest."""
    found = {name: run for name, (program, run) in PEERS.items() if shutil.which(program)}
    return found, {
        name: f"there is no {PEERS[name][0]} on the PATH" for name in PEERS.keys() - found
    }


def cost_of(profiler, work, *options, **more):
    """`work` is a line for the shell, or a command."""
    line = work if isinstance(work, str) else shlex.join(map(str, work))
    with tempfile.TemporaryDirectory() as folder, own_cgroup() as cgroup, timing_bpf():
        trial = Trial(Path(folder), cgroup, line)
        profiler(trial, *options, **more)
        trial.cost.cpu_ms = used_ms(trial.own)
        return trial.cost
