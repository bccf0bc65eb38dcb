"""Boots Debian's kernel in QEMU, for all that must not be done to the machine running the tests.

The guest sees this machine's files read-only, and one folder, as /mnt, that it may write to. Its
only network is its own 127.0.0.1:4317, which leads to one port on this machine's loopback."""

import shutil
import subprocess
from pathlib import Path

from support.agent import ROOT

MODULES = ["virtio_pci", "virtio_net", "9pnet_virtio", "9p", "overlay"]


def modules_for(kernel, names):
    """In the order to load them. A kernel of our own making has none."""
    if not (kernel / "lib/modules").exists():
        return []
    (version,) = (path.name for path in (kernel / "lib/modules").iterdir())
    command = ["modprobe", "-d", kernel, "-S", version, "--show-depends", "-a", *names]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod"))


def network_to(ports):
    """These ports of the guest's 10.0.2.100 lead to ours, on loopback; nothing else anywhere."""
    rule = "guestfwd=tcp:10.0.2.100:{}-cmd:/bin/busybox nc 127.0.0.1 {}"
    return ",".join(["restrict=on", *(rule.format(*pair) for pair in ports.items())])


def make_initramfs(folder, kernel):
    tree = folder / "initramfs"
    (tree / "modules").mkdir(parents=True)
    shutil.copy("/bin/busybox", tree)
    shutil.copy(ROOT / "tests/qemu/init-with-host-files", tree / "init")
    for order, module in enumerate(modules_for(kernel, MODULES)):
        shutil.copy(module, tree / f"modules/{order:02}.ko")

    subprocess.run("find . | cpio --quiet -o -H newc >../initrd", shell=True, cwd=tree, check=True)
    return folder / "initrd"


def run_in_guest(folder, script, port, kernel=ROOT / "build/guest/kernel-bookworm-amd64"):
    """Runs a shell script as root, in the shared folder, and returns that folder."""
    shared = folder / "shared"
    shared.mkdir(exist_ok=True)
    (shared / "script").write_text(script)
    (image,) = (kernel / "boot").glob("vmlinuz-*")
    share = "local,security_model=none,multidevs=remap,path={},mount_tag={}"
    command = [
        *("qemu-system-x86_64", "-nodefaults", "-nographic", "-no-reboot", "-serial", "stdio"),
        *("-accel", "tcg", "-smp", "2", "-m", "768"),
        *("-kernel", image, "-initrd", make_initramfs(folder, kernel)),
        *("-append", "console=ttyS0 quiet panic=-1"),
        *("-virtfs", share.format("/", "host") + ",readonly=on"),
        *("-virtfs", share.format(shared, "shared")),
        *("-nic", f"user,model=virtio-net-pci,{network_to({4317: port})}"),
    ]
    console = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=420
    )
    assert "script ended with 0" in console.stdout, console.stdout + console.stderr
    return shared
