"""Boots one of boards/qemu-* with a small root of Debian's stock programs, which is read-only."""

import base64
import io
import json
import lzma
import re
import shutil
import subprocess
import tarfile
import time

from support.agent import ROOT
from support.guest import modules_for, network_to
from support.otlp import stacks_of

GUESTS = ROOT / "build/guest"
DEBIAN_ARCH = {"aarch64": "arm64", "armv7": "armhf", "riscv64": "riscv64"}
STOCK = {name: name for name in ("busybox", "sqlite3", "perl", "setpriv")}
STOCK["busybox-at-work"] = "busybox"


def read_board(preset):
    text = (ROOT / f"boards/qemu-{preset}/board.conf").read_text()
    return dict(re.findall(r"^(\w+) *= *(.*)", text, re.M))


def copy_with_libraries(program, root, tree):
    """A loader or a library that is asked for by its bare name is found in /lib."""
    headers = subprocess.run(["readelf", "-ld", program], capture_output=True, text=True).stdout
    for name in re.findall(r"(?:Shared library: \[|interpreter: /lib/)(.*)\]", headers):
        if not (tree / "lib" / name).exists():
            source = next((root / "usr/lib").glob(f"**/{name}"))
            shutil.copy(source, tree / "lib")
            copy_with_libraries(source, root, tree)


def copy_python(root, tree):
    """With its own libraries, so that a 64-bit guest can also run the 32-bit one."""
    home = tree / "python" / root.name.split("-")[1]
    (program,) = root.glob("usr/bin/python3.*")
    links_to_etc = shutil.ignore_patterns("sitecustomize.py")
    shutil.copytree(
        root / "usr/lib" / program.name, home / "lib" / program.name, ignore=links_to_etc
    )
    shutil.copy(program, home / "python3")
    copy_with_libraries(program, root, home)
    shutil.copy(ROOT / "tests/e2e/programs/modem.py", tree / "python")


def make_initramfs(folder, root, kernel, files, script):
    tree = folder / "initramfs"
    for name in ("bin", "lib", "modules", "proc", "sys", "dev", "run", "tmp"):
        (tree / name).mkdir(parents=True)
    for name, path in ({name: root / "usr/bin" / STOCK[name] for name in STOCK} | files).items():
        shutil.copy(path, tree / ("lib" if name.endswith(".so") else "bin") / name)
    for path in (tree / "bin").iterdir():
        copy_with_libraries(path, root, tree)
    shutil.copy(next((root / "usr/lib").glob("*/libgcc_s.so.1")), tree / "lib")  # for pthread_exit
    if "/python/" in (ROOT / "tests/qemu" / script).read_text():
        for it in {root, GUESTS / "stock-armhf" if root.name.endswith("arm64") else root}:
            copy_python(it, tree)
    for_disk = ["virtio_blk", "crc32c_generic", "ext4"] * (
        "/dev/vda" in (ROOT / "tests/qemu" / script).read_text()
    )
    for order, module in enumerate(modules_for(kernel, ["virtio_mmio", "virtio_net", *for_disk])):
        unpack = lzma.decompress if module.suffix == ".xz" else bytes
        (tree / f"modules/{order:02}.ko").write_bytes(unpack(module.read_bytes()))
    for name, source in {"init": "init", "profiling": "profiling", "script": script}.items():
        shutil.copy(ROOT / "tests/qemu" / source, tree / name)
    subprocess.run("find . | cpio --quiet -o -H newc >../initrd", shell=True, cwd=tree, check=True)
    return folder / "initrd"


def run_on_board(
    folder, preset, kernel, files, script, ports, qemu_options=(), root="stock", timeout_s=400
):
    """Runs a script of tests/qemu as root in /run/out, and returns a copy of that folder."""
    board, kernel = read_board(preset), GUESTS / f"kernel-{kernel}"
    root = GUESTS / f"{root}-{DEBIAN_ARCH[preset]}"
    (image,) = (kernel / "boot").glob("vmlinu[xz]-*")
    command = [
        *board["qemu"].split(),
        *("-nodefaults", "-nographic", "-no-reboot", "-serial", "stdio", *qemu_options),
        *("-kernel", image, "-initrd", make_initramfs(folder, root, kernel, files, script)),
        *("-append", f"console={board['console']} quiet panic=-1 now={int(time.time()) + 1}"),
        *("-netdev", f"user,id=net,{network_to(ports)}", "-device", "virtio-net-device,netdev=net"),
    ]
    with (folder / "console").open("wb") as console:
        subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=console, stderr=console, timeout=timeout_s
        )
    text = (folder / "console").read_text(errors="replace")
    said = re.sub(r"^out: .*\n", "", text, flags=re.M)
    assert "script ended with" in said, said
    packed = base64.b64decode("".join(re.findall(r"^out: (\S+)", text, re.M)))
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(folder / "out")
    logs = "".join(path.read_text() for path in sorted((folder / "out").glob("*.log")))
    assert "script ended with 0" in said, said + logs
    return folder / "out"


class Results:
    """What a script that uses tests/qemu/profiling has left and has sent."""

    def __init__(self, files, samples):
        self.files, self.received = files, samples

    def text(self, name):
        return (self.files / name).read_text()

    def stats(self, run):
        return json.loads(self.text(f"{run}.json"))

    def samples(self, run):
        return [sample for sample in self.received if sample.resource["run"] == run]

    def stacks(self, run, service=None):
        wanted = self.samples(run)
        return stacks_of(s for s in wanted if service in (None, s.resource["service.name"]))

    def check(self, name):
        """What is lacking, by subject; None for what is not."""
        rows = re.findall(r"^(yes|no) +([^:\n]+)(?:: (.*))?", self.text(f"{name}.txt"), re.M)
        return {subject: lack if answer == "no" else None for answer, subject, lack in rows}
