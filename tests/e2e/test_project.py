"""The build and the layout keep their promises."""

import os
import re
import subprocess
from collections import defaultdict
from graphlib import TopologicalSorter

from support.agent import NANOBEE, ROOT

# From the top down. A module may include only those that come after it.
MODULES = [
    *["agent"],
    *["collect", "report", "export", "upload", "tui", "web", "control", "query"],
    *["sampler", "probes", "otlp", "incident", "symdb", "render", "symbfile", "net"],
    *["python", "unwind", "symbolize", "process", "calltree"],
    *["profile", "elf", "compress"],
    *["os", "base"],
]
SOURCES = [*(ROOT / "core").rglob("*.[ch]"), *(ROOT / "firmware").rglob("*.[ch]")]


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def includes_of(path):
    return re.findall(r'#include "(\w+/[\w/]+)\.h"', path.read_text())


def test_includes_point_only_down():
    assert sorted(MODULES) == sorted(path.name for path in (ROOT / "core").glob("*/"))
    for path in (ROOT / "core").rglob("*.[ch]"):
        own, text = path.relative_to(ROOT / "core").parts[0], path.read_text()
        for module in (name.split("/")[0] for name in includes_of(path)):
            assert MODULES.index(module) >= MODULES.index(own), f"{path} includes {module}"
        assert own == "sampler" or not re.search(r"#include <(bpf/|linux/perf)", text), path
        assert own == "compress" or not re.search(
            r"(deflate|inflate)Init|ZSTD_(create|init)", text
        ), path


def test_no_files_include_each_other_in_a_circle():
    """A source and its header count as one file."""
    graph = defaultdict(set)
    for path in SOURCES:
        root = ROOT / ("core" if ROOT / "core" in path.parents else "firmware/agent")
        name = os.path.relpath(path.with_suffix(""), root)
        graph[name] |= set(includes_of(path)) - {name}
    assert "collect/collector" in graph["agent/pipeline"]
    TopologicalSorter(graph).prepare()


def test_a_folder_has_at_most_fifteen_sources():
    for module in MODULES:
        assert len(list((ROOT / "core" / module).glob("*.c"))) <= 15, module


def test_the_agent_is_one_static_file():
    headers = output_of("readelf", "--program-headers", NANOBEE)
    assert "LOAD" in headers and "INTERP" not in headers and "DYNAMIC" not in headers


def test_it_needs_no_kernel_btf_or_tracefs(agent, programs, tmp_path):
    prefix = ["strace", "-o", tmp_path / "calls", "-e", "trace=%file"]
    run = agent.run("--", programs.build("shapes.c"), "system_calls", prefix=prefix)
    assert "read_zero_[k]" in run.stacks.names()
    opened = (tmp_path / "calls").read_text()
    assert "/sys/devices/system/cpu" in opened
    assert not re.findall(r"/sys/kernel/\w+|/boot/|/lib/modules/", opened)


def test_plain_cmake_builds_and_installs_a_working_agent(programs, tmp_path):
    output_of("cmake", "-S", ROOT, "-B", tmp_path / "build")
    output_of("cmake", "--build", tmp_path / "build", "--parallel", "2")
    output_of("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "usr")
    top = output_of(tmp_path / "usr/bin/nanobee", "--", programs.worker("alpha"), "300")
    assert top.splitlines()[1].endswith(" alpha")
    assert (tmp_path / "usr/share/doc/nanobee/LICENSE").exists()


def test_the_demo(tmp_path):
    command = [ROOT / "dev", "demo", "-o", "more.folded"]
    result = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True)
    assert "function" in result.stdout
    assert "Py_BytesMain" in (tmp_path / "flame.svg").read_text()
    assert "Py_BytesMain" in (tmp_path / "more.folded").read_text()
