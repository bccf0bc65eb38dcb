"""A folder that stands in for a device's root: BusyBox, what a test installs, and nothing else."""

import ctypes
import shutil
import subprocess

PR_SET_CHILD_SUBREAPER = 36

ENTER = """
mount --rbind /proc proc && mount --rbind /sys sys && mount --bind /dev/null dev/null &&
exec chroot . /bin/busybox env -i PATH=/bin:/usr/bin sh -c "$0"
"""


def reap_orphans():
    """As init would: until then, a daemon that has exited still seems to run."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)


class Device:
    def __init__(self, root):
        self.root = root
        for folder in ("bin", "dev", "proc", "sys", "run", "var"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        (root / "var/run").symlink_to("/run")
        (root / "dev/null").touch()
        shutil.copy("/bin/busybox", root / "bin")
        subprocess.run(["chroot", root, "/bin/busybox", "--install", "-s", "/bin"], check=True)

    def install(self, source, path, mode=0o755):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, self.root / path)
        (self.root / path).chmod(mode)

    def run(self, script):
        """The mounts are private, and go with the last process."""
        command = ["unshare", "--mount", "sh", "-c", ENTER, script]
        return subprocess.run(
            command,
            cwd=self.root,
            preexec_fn=reap_orphans,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
