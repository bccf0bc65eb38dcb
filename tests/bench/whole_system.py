"""For a guest: runs a profiler of the whole system over 20 s of python3, and prints its cost;
or nothing, if it does not start.

whole_system.py PROFILER [OPTION]..."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from support.agent import BUSY, PYTHON, wait_for
from support.memory import measure_copy


def has_clock(process):
    with contextlib.suppress(FileNotFoundError):
        return any("perf_event" in str(fd.readlink()) for fd in (process / "fd").iterdir())


program = shutil.copy(sys.argv[1], "/run")  # out of the slow shared folder
profiler = subprocess.Popen([program, *sys.argv[2:]], stdout=sys.stderr)
folder = Path(f"/proc/{profiler.pid}")
wait_for(lambda: time.sleep(1) or profiler.poll() is not None or has_clock(folder), 240)
time.sleep(2)
if profiler.poll() is not None:
    sys.exit()
subprocess.run([PYTHON, "-I", BUSY, "20"], stdout=sys.stderr, check=True)
memory_kib = sum(measure_copy(folder).values()) / 1024
profiler.terminate()
signal.alarm(60)  # in case it never ends
_, _, usage = os.wait4(profiler.pid, 0)
print(json.dumps({"cpu_s": usage.ru_utime + usage.ru_stime, "memory_kib": memory_kib}))
