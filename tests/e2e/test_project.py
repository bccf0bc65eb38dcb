"""The build and the layout keep their promises."""

import re
import subprocess

from support.agent import NANOBEE, ROOT

# From the bottom up. A module may include only those of earlier layers.
LAYERS = [
    ["base"],
    ["os"],
    ["elf", "profile"],
    ["process", "symbols", "unwind"],
    ["otlp", "render", "symbfile", "symdb", "transport"],
    ["export", "sampler", "tui", "web"],
    ["agent", "server"],
]


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_includes_point_only_down():
    layer = {module: height for height, modules in enumerate(LAYERS) for module in modules}
    for path in (ROOT / "core").glob("*/*.[ch]"):
        own, text = path.parent.name, path.read_text()
        for module in re.findall(r'#include "(\w+)/', text):
            assert module == own or layer[module] < layer[own], f"{path} includes {module}"
        assert own == "sampler" or not re.search(r"#include <(bpf/|linux/perf)", text), path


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
