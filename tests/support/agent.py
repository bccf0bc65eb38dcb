"""Running the agent, and reading what it leaves behind."""

import json
import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NANOBEE = ROOT / "build/host/nanobee"
PYTHON = "/usr/bin/python3"  # Debian's: stripped, and without frame pointers
BUSY = ROOT / "tests/e2e/programs/busy.py"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.02)
    return result


class Stacks(Counter):
    """Sample counts by stack: a tuple of names, from the root."""

    @classmethod
    def from_folded(cls, path):
        stacks = cls()
        for line in Path(path).read_text(encoding="utf-8").split("\n")[:-1]:
            stack, count = re.fullmatch(r"(.+) ([1-9]\d*)", line).groups()
            stacks[tuple(stack.split(";"))] += int(count)
        return stacks

    def where(self, wanted):
        return Stacks({stack: count for stack, count in self.items() if wanted(stack)})

    def having(self, *names):
        """The stacks that hold these frames, in this order."""

        def holds(stack):
            rest = iter(stack)
            return all(name in rest for name in names)

        return self.where(holds)

    def share(self, *names):
        return self.having(*names).total() / self.total()

    def without_offsets(self):
        """A frame with no symbol reads as its file's name."""
        stacks = Stacks()
        for stack, count in self.items():
            stacks[tuple(re.sub(r"\+0x\w+$", "", name) for name in stack)] += count
        return stacks

    def names(self):
        return {name for stack in self for name in stack}


def check_accounts(stats):
    samples, stacks = stats["samples"], stats["stacks"]
    assert samples["pending"] == stats["store"]["waiting"]
    left = sum(samples["dropped"].values()) + samples["pending"]
    assert samples["taken"] == samples["delivered"] + left
    unwound = stacks["whole"] + stacks["kernel_only"] + sum(stacks["truncated"].values())
    unread = samples["dropped"]["ring_full"] + samples["dropped"]["ring_reset"]
    ticks = samples["taken"] - samples["totals"] - unread
    assert unwound == ticks + stacks["probed"]
    memory = stats["memory"]
    assert sum(memory["plan_bytes"].values()) <= memory["budget_bytes"]
    assert all(gauge["peak"] <= gauge["capacity"] for gauge in memory["high_water"].values())


def least_kib(arguments):
    """The budget that the agent asks for when it is given too little."""
    refusal = subprocess.run([NANOBEE, "--memory", "1K", *arguments], capture_output=True)
    return int(re.search(rb"give --memory (\d+)K", refusal.stderr)[1])


class Run:
    """One run with a folded file and a stats file.

    With `spare_kib`, its budget is that much above the least."""

    def __init__(self, folder, spawn, arguments, prefix, folded, spare_kib):
        folder.mkdir()
        self.folded, self.stats_path = folder / "out.folded", folder / "stats.json"
        self.paths = folder / "stdout", folder / "stderr"
        own = ["--stats-file", self.stats_path, *(["-o", self.folded] if folded else [])]
        if spare_kib is not None:
            own += ["--memory", f"{least_kib([*own, *arguments]) + spare_kib}K"]
        with self.paths[0].open("wb") as out, self.paths[1].open("wb") as err:
            self.process = spawn(*prefix, NANOBEE, *own, *arguments, stdout=out, stderr=err)

    def wait_until_sampling(self):
        """The second thread starts once the clocks are running."""
        wait_for(lambda: len(os.listdir(f"/proc/{self.process.pid}/task")) >= 2)
        return self

    def stats_so_far(self):
        return json.loads(
            wait_for(lambda: self.stats_path.exists() and self.stats_path.read_text())
        )

    def finish(self, status=0):
        self.process.wait(timeout=120)
        self.stdout, self.stderr = (path.read_text() for path in self.paths)
        assert self.process.returncode == status, self.stderr
        self.stats = self.stats_so_far()
        check_accounts(self.stats)
        if self.folded.exists():
            self.stacks = Stacks.from_folded(self.folded)
            has_totals = self.stats["samples"]["totals"] > 0
            assert has_totals or self.stacks.total() == self.stats["local"]["samples"]
        return self

    def of(self, kind):
        """The stacks of one type, in a run that has several."""
        return Stacks.from_folded(self.folded.with_suffix(f".{kind}.folded"))

    def stop(self, status=0):
        self.process.terminate()
        return self.finish(status)


class Agent:
    def __init__(self, folder, spawn):
        self.folder, self.spawn, self.runs = folder, spawn, 0

    def start(self, *arguments, prefix=(), folded=True, spare_kib=None):
        self.runs += 1
        arguments = [str(part) if isinstance(part, int | float) else part for part in arguments]
        folder = self.folder / f"run{self.runs}"
        return Run(folder, self.spawn, arguments, prefix, folded, spare_kib)

    def run(self, *arguments, status=0, **options):
        return self.start(*arguments, **options).finish(status)

    def profile(self, *command):
        """A command's stacks, at a rate that gives a short test plenty of samples."""
        return self.run("-f", 499, "--", *command).stacks

    def bare(self, *arguments, **options):
        """With no arguments but these."""
        return subprocess.run(
            [NANOBEE, *arguments], capture_output=True, text=True, timeout=60, **options
        )
