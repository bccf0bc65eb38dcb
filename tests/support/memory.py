"""A process's whole cost in memory, from the kernel's figures. As a script: memory.py PID."""

import json
import re
import subprocess
import sys
from pathlib import Path


def bpftool(kind, number):
    command = ["bpftool", "--json", kind, "show", "id", str(number)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def bpf_bytes(process):
    """Its programs and maps, and the maps that only its programs hold."""
    text = "".join(contents(path) for path in (process / "fdinfo").iterdir())
    programs = [bpftool("prog", number) for number in set(re.findall(r"prog_id:\s+(\d+)", text))]
    maps = {int(number) for number in re.findall(r"map_id:\s+(\d+)", text)}
    maps |= {number for program in programs for number in program.get("map_ids", [])}
    return sum(item["bytes_memlock"] for item in programs + [bpftool("map", n) for n in maps])


def contents(path):
    try:
        return path.read_text()
    except FileNotFoundError:  # closed in the meantime
        return ""


def pages_of(process):
    """In bytes. The pages of rings and of BPF maps may be resident too; they are counted once."""
    pattern = r"anon_inode:(\S+)\nSize:\s+(\d+) kB\n(?:.*\n)*?Rss:\s+(\d+) kB"
    shared = re.findall(pattern, contents(process / "smaps"))
    peak = int(re.search(r"VmHWM:\s+(\d+) kB", contents(process / "status"))[1])
    return {
        "resident": 1024 * (peak - sum(int(resident) for _, _, resident in shared)),
        "rings": 1024 * sum(int(size) for kind, size, _ in shared if kind == "[perf_event]"),
    }


def measure(pid):
    process = Path(f"/proc/{pid}")
    return pages_of(process) | {"bpf": bpf_bytes(process)}


def measure_copy(folder):
    """From a copy of /proc/PID. It does not list the programs' constants: a page for each."""
    text = "".join(contents(path) for path in (folder / "fdinfo").iterdir())
    page = 1024 * int(re.search(r"KernelPageSize:\s+(\d+)", contents(folder / "smaps"))[1])
    listed = sum(map(int, re.findall(r"memlock:\s+(\d+)", text)))
    return pages_of(folder) | {"bpf": listed + page * text.count("prog_type:")}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
