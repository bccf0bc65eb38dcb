"""The main job on 32-bit ARM: a whole guest system, stored and sent to a real Collector, until one
ring has carried 8 GiB. The guest runs tests/qemu/on-ring-soak."""

import json
import re
import tempfile
from pathlib import Path

from tables import print_table

from support import otlp
from support.agent import ROOT, check_accounts
from support.boards import run_on_board
from support.memory import measure_copy
from support.receivers import Receiver, run_collector

with tempfile.TemporaryDirectory() as temporary, Receiver() as receiver:
    folder, files = Path(temporary), {"nanobee": ROOT / "build/armv7/nanobee"}
    with run_collector(folder, receiver.address) as address:
        ports = {4317: int(address.rpartition(":")[2])}
        out = run_on_board(
            folder, "armv7", "bookworm-armhf", files, "on-ring-soak", ports, timeout_s=3600
        )
    print((out / "soak.log").read_text(), (out / "verify.txt").read_text())
    stats = json.loads((out / "soak.json").read_text())
    verified = int(re.search(r"samples: (\d+)", (out / "verify.txt").read_text())[1])
    memory_kib = sum(measure_copy(out / "process").values()) // 1024

samples, ring_bytes = stats["samples"], stats["sampler"]["ring_bytes"]
received = sum(1 for request in receiver.requests for _ in otlp.samples_of(request))
figures = {
    "Seconds": stats["duration_ms"] // 1000,
    "Through one ring, MiB": ring_bytes >> 20,
    "Taken": samples["taken"],
    "Dropped": sum(samples["dropped"].values()),
    "Stored": verified,
    "Received": received,
    "Memory, KiB": memory_kib,
}
print_table("Past 8 GiB on armv7", list(figures), [figures.values()])
check_accounts(stats)
assert ring_bytes > 8 << 30 and stats["sampler"]["ring_resets"] == 0
assert received == verified == samples["delivered"] and samples["pending"] == 0
assert memory_kib <= 4096
