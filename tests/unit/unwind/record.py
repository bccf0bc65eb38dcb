"""record.py ARCH PROGRAM: steps a program under QEMU, and writes PROGRAM.snapshots.

For each instruction, as 64-bit words: the registers in perf's order, padded to 33; the number of
frames and their addresses, leaf first; and the size of the stack, followed by its bytes. The frames
come from watching calls and returns, so they owe nothing to any unwinder."""

import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The word size, and in the debugger's list of registers the places of sp, the link and pc.
ARCHS = {"arm": (4, 13, 14, 15), "aarch64": (8, 31, 30, 32), "riscv64": (8, 2, 1, 32)}
TRAP = "05"
ADDRESS_BITS = (1 << 48) - 2  # without a signature, or the Thumb bit


class Stub:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        deadline = time.monotonic() + 60
        while self.socket.connect_ex(path):
            assert time.monotonic() < deadline, "QEMU did not start"
            time.sleep(0.01)

    def ask(self, text):
        self.socket.sendall(f"+${text}#{sum(text.encode()) % 256:02x}".encode())
        reply = b""
        while reply[-3:-2] != b"#":
            part = self.socket.recv(65536)
            assert part, "QEMU hung up"
            reply += part
        return reply[reply.index(b"$") + 1 : -3].decode()

    def read(self, start, end):
        parts = (self.ask(f"m{at:x},{min(2000, end - at):x}") for at in range(start, end, 2000))
        return bytes.fromhex("".join(parts))


def snapshots(stub, arch):
    word, sp_at, link_at, pc_at = ARCHS[arch]
    callers, signal = [], TRAP
    top = last_pc = last_sp = interrupted_sp = None
    while True:
        values = bytes.fromhex(stub.ask("g"))[: word * (pc_at + 1)]
        registers = [value for (value,) in struct.iter_unpack("<I" if word == 4 else "<Q", values)]
        sp, pc, link = registers[sp_at], registers[pc_at], registers[link_at] & ADDRESS_BITS
        top = top or sp
        if signal != TRAP and sp != last_sp:  # in its handler
            callers += [(last_pc, last_sp), (link, sp)]
            signal, interrupted_sp = TRAP, last_sp
        elif sp == interrupted_sp:  # a step over sigreturn goes one instruction further
            callers.pop()
            interrupted_sp = None
        elif callers and pc == callers[-1][0] and sp >= callers[-1][1]:
            callers.pop()
        elif last_pc and link - last_pc in (2, 4) and pc != link:
            callers.append((link, sp))

        sampled = [pc, *registers[1:32]] if arch == "riscv64" else registers
        frames = [pc, *(address for address, _ in reversed(callers))]
        words = [*sampled, *[0] * (33 - len(sampled)), len(frames), *frames, top - sp]
        yield struct.pack(f"<{len(words)}Q", *words) + stub.read(sp, top)

        reply = stub.ask("s" if signal == TRAP else f"vCont;S{signal}")
        if reply[0] == "W":
            return
        last_pc, last_sp, signal = pc, sp, reply[1:3] if signal == TRAP else signal


def main(arch, program):
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/stub"
        qemu = subprocess.Popen([f"qemu-{arch}", "-g", path, program])
        try:
            Path(f"{program}.snapshots").write_bytes(b"".join(snapshots(Stub(path), arch)))
        finally:
            qemu.kill()
            qemu.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
