"""One store of loads whose times are known, which the tests of queries and of the page share."""

import subprocess
import time
from types import SimpleNamespace

from support.agent import Agent
from support.cgroups import own_cgroup
from support.store import Store

HZ = 499
MIB = 1 << 20
HOLDER = "b = bytearray(b'x') * (64 << 20); import time; time.sleep(1.3)"


def record_day(folder, programs):
    """`spans` has the Unix times of each load, and `pids` its pid. The windows last a second."""
    store, spans, pids = Store(folder / "store"), {}, {}
    loads = {
        "first": [programs.worker("alpha"), 600],
        "holder": ["/usr/bin/python3", "-I", "-S", "-c", HOLDER],
        "second": [programs.worker("alpha"), 200],
        "twins": [programs.build("twins.c"), 150],
    }
    agent = Agent(folder, lambda *words, **options: subprocess.Popen(words, **options))
    with own_cgroup() as cgroup:
        options = ["--cgroup", cgroup, "--store", store.path, "--flush-interval", 1000, "-f", HZ]
        run = agent.start(*options, "--on-cpu", "--off-cpu").wait_until_sampling()
        for name, command in loads.items():
            start = time.time()
            script = f'echo 0 >{cgroup}/cgroup.procs; exec "$@"'
            with subprocess.Popen(["sh", "-c", script, "sh", *map(str, command)]) as process:
                pids[name] = process.pid
            spans[name] = start, time.time()
        run.stop()
    return SimpleNamespace(store=store, spans=spans, pids=pids, run=run)
