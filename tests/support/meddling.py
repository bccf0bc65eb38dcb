"""Faults that are planted in a running agent, from outside it."""

import contextlib
import ctypes
import mmap
import os
import struct
import subprocess
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_ANY_THREAD = 0x40000000
SYS_PIDFD_GETFD = 438
DATA_HEAD = 1024  # its offset in a ring's first page


def threads_of(pid):
    """The collector's, the reporter's, and then the others."""
    return [int(tid) for tid in os.listdir(f"/proc/{pid}/task")]


@contextlib.contextmanager
def frozen(tid):
    """Stops one thread, which then does no more than one that spins or hangs."""
    assert LIBC.ptrace(PTRACE_SEIZE, tid, None, None) == 0, os.strerror(ctypes.get_errno())
    LIBC.ptrace(PTRACE_INTERRUPT, tid, None, None)
    os.waitpid(tid, WAIT_FOR_ANY_THREAD)
    try:
        yield
    finally:
        LIBC.ptrace(PTRACE_DETACH, tid, None, None)


def move_heads_of_sample_rings(pid, size, distance):
    """Until the kernel next writes to it, each ring then claims to hold what it does not."""
    process = os.pidfd_open(pid)
    for path in Path(f"/proc/{pid}/fd").iterdir():
        if os.readlink(path) != "anon_inode:[perf_event]":
            continue
        fd = LIBC.syscall(SYS_PIDFD_GETFD, process, int(path.name), 0)
        with contextlib.suppress(OSError), mmap.mmap(fd, mmap.PAGESIZE + size) as ring:
            (head,) = struct.unpack_from("Q", ring, DATA_HEAD)
            struct.pack_into("Q", ring, DATA_HEAD, head + distance)
        os.close(fd)
    os.close(process)


def skip_one_call(pid, function, result):
    """The agent's next call of the function does nothing, and returns `result`."""
    steps = [
        "handle all nostop noprint",
        f"break *{function}",
        "continue",
        f"return (int) {result}",
    ]
    options = [word for step in (*steps, "delete", "detach") for word in ("-ex", step)]
    command = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-p", str(pid)]
    subprocess.run([*command, *options], check=True, capture_output=True, timeout=60)
