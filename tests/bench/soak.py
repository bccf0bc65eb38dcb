"""A week's windows in a few minutes, with process churn, a flapping receiver and a full store.

soak.py [WINDOWS]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tables import print_table

from support.agent import NANOBEE, ROOT, check_accounts, wait_for
from support.cgroups import own_cgroup
from support.memory import measure_copy
from support.receivers import Receiver, free_port

WINDOWS = int(sys.argv[1]) if sys.argv[1:] else 60_000

# Each is a new file, under one of many names.
CHURN = """echo 0 >{cgroup}/cgroup.procs
for i in $(seq 1000000); do
  name={folder}/p$((i % 500))
  cp {stall} $name; $name 0.05 $((i % 40 + 1)) 100; rm $name
done"""


def soak(folder, cgroup):
    port, path = free_port(), folder / "stats.json"
    options = ["--cgroup", cgroup, "-f", 999, "--flush-interval", 2, "--stats-file", path]
    options += ["--store", folder / "store", "--store-size", "256K", "--replay-rate", "1MB/s"]
    options += ["--otlp-endpoint", f"127.0.0.1:{port}"]
    agent = subprocess.Popen([NANOBEE, *map(str, options)], stderr=subprocess.DEVNULL)
    script = CHURN.format(
        cgroup=cgroup, folder=folder, stall=ROOT / "build/system/tests/bench/stall"
    )
    churn = subprocess.Popen(["sh", "-c", script], stdout=subprocess.DEVNULL)
    process, looks, received = Path(f"/proc/{agent.pid}"), [], 0
    try:
        wait_for(path.exists)
        while not looks or looks[-1][0] < WINDOWS:
            with Receiver(port) as receiver:
                time.sleep(6)
            received += len(receiver.requests)
            time.sleep(3)
            memory_kib = sum(measure_copy(process).values()) // 1024
            looks.append(
                (
                    json.loads(path.read_text())["windows"],
                    memory_kib,
                    len(os.listdir(process / "fd")),
                )
            )
    finally:
        churn.kill()
        agent.terminate()
    assert agent.wait() == 0
    return looks, received, json.loads(path.read_text())


# In RAM, as the stats file is synced with every window.
with tempfile.TemporaryDirectory(dir="/dev/shm") as temporary, own_cgroup() as own:
    looks, received, stats = soak(Path(temporary), own)
print_table("The soak", ["Windows", "Memory, KiB", "Descriptors"], looks)
print(f"\n{received:,} requests; {stats['samples']}; {stats['store']}")
check_accounts(stats)
_, memories, descriptors = zip(*looks, strict=True)
early = len(looks) // 3 + 1
assert stats["store"]["expired_segments"] > 0 and stats["export"]["retries"] > 0 and received > 0
assert max(memories) <= min(stats["memory"]["budget_bytes"] // 1024, max(memories[:early]) + 64)
assert median(descriptors[-early:]) <= median(descriptors[:early]) + 4, "descriptors pile up"
