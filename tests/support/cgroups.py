"""A cgroup of the test's own."""

import contextlib
import os
import signal
import time
import uuid
from pathlib import Path

from support.agent import wait_for


def remove(path):
    """With those below it, and whatever still runs in them."""
    for child in path.iterdir():
        if child.is_dir():
            remove(child)

    def removed():
        for pid in (path / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        time.sleep(0.01)
        with contextlib.suppress(OSError):
            path.rmdir()
        return not path.exists()

    wait_for(removed)


@contextlib.contextmanager
def own_cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    assert roots, "this needs cgroup2 to be mounted"
    path = Path(roots[0]) / f"nanobee-test-{uuid.uuid4().hex}"
    path.mkdir()
    try:
        yield path
    finally:
        remove(path)


def inside(group):
    """A prefix that runs a command in the group."""
    return ["sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "-"]
