"""Stacks that ordinary unwind tables do not describe, and files whose tables are in odd places."""

import lzma
import re
import subprocess
from pathlib import Path

import pytest

from support.odd_stacks import (
    assert_callers,
    check_alternate_stack,
    check_assembly,
    check_fiber,
    check_go,
    user_frames,
)

NO_TABLES = "-fno-asynchronous-unwind-tables"
MUSL = {"compiler": "musl-gcc"}


def run(*command):
    subprocess.run(command, check=True)


def without_section_headers(program, copy):
    """As OpenWrt's sstrip leaves it."""
    content = bytearray(program.read_bytes())
    content[40:48], content[60:64] = bytes(8), bytes(4)
    copy.write_bytes(content)
    copy.chmod(0o755)


@pytest.fixture
def odd(programs):
    """With frame pointers, which lead past a caller if they are followed where there is none."""
    return programs.build("odd_stacks.c", "-fno-omit-frame-pointer", "-fno-stack-clash-protection")


def test_assembly(agent, odd):
    stacks = agent.run("-f", 999, "--", odd, 1000, "assembly").stacks
    check_assembly(
        stacks, [["in_red_zone"], ["indexed"], ["misdescribed"], ["pushes_return"], ["tests_last"]]
    )


@pytest.mark.parametrize("shape", ["private_code", "shared_code"])
def test_generated_code_with_no_frame_pointer_that_is_named_at_exit(agent, odd, shape):
    result = agent.run("-f", 499, "--", "sh", "-c", f"echo $$; exec {odd} 200 {shape}")
    Path(f"/tmp/perf-{result.stdout.strip()}.map").unlink()
    assert_callers(result.stacks, "_start", ["main", shape, "run_copy", "copy of framed"], 0.9, 50)


def test_generated_code_that_changes_never_loses_a_caller(agent, odd):
    stacks = agent.run("-f", 499, "--", odd, 150, "changing_code").stacks
    assert stacks.having("[anonymous]").total() > 300
    assert_callers(stacks, "_start", ["main", "changing_code", "run_copy", "[anonymous]"], 0, 1)


def test_a_fiber_is_whole_at_its_entry(agent, odd):
    check_fiber(agent.profile(odd, 150, "fiber"))


def test_a_handler_on_an_alternate_stack(agent, odd):
    check_alternate_stack(agent.run("--", odd, 500, "alternate_stack").stacks, 0.9)


def test_pages_that_were_never_touched(agent, odd):
    stacks = agent.run("--", odd, 500, "hole").stacks
    assert_callers(stacks, "_start", ["main", "hole", "with_buffer", "leaf"], 0.9)
    waits = agent.run("--off-cpu", "--", odd, 400, "hole_in_wait").stacks
    assert waits.having("nap").share("_start", "main", "hole_in_wait", "with_buffer", "nap") > 0.9


def test_an_untouched_array_of_variable_length_with_no_tables(agent, programs):
    program = programs.build("odd_stacks.c", NO_TABLES, "-fno-stack-clash-protection")
    stacks = agent.run("--", program, 500, "hole_of_any_size").stacks
    assert_callers(stacks, "_start", ["main", "hole_of_any_size", "leaf"], 0.9)


def test_cpu_samples_under_the_allocators_probes(agent, odd):
    result = agent.run("--heap", "--on-cpu", "-f", 999, "--", odd, 400, "allocating")
    stacks = user_frames(result.of("cpu"))
    assert stacks.having("[uprobes]").total() > 5
    assert stacks.share("[truncated]") < 0.02, stacks.having("[truncated]")
    for stack in stacks.having("_start", "[uprobes]"):
        assert stack[stack.index("main") + 1] == "allocating"


@pytest.mark.parametrize("flags", ["", "'-ldflags=-s -linkmode=external' -buildmode=pie"])
def test_go_across_its_stacks(agent, programs, flags):
    check_go(
        agent.run(
            "-f", 299, "--", programs.build("calls_c.go", environment=f'GOFLAGS="{flags}"')
        ).stacks,
        0.95,
    )


def test_go_with_no_section_headers(agent, programs, tmp_path):
    without_section_headers(programs.build("calls_c.go", environment="GOFLAGS="), tmp_path / "bare")
    check_go(agent.run("-f", 299, "--", tmp_path / "bare").stacks, 0.95)


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_musl_which_has_no_tables(agent, programs, flags):
    program = programs.build("formats.c", NO_TABLES, "-fno-builtin", *flags, **MUSL)
    stacks = user_frames(agent.profile(program, 300)).having("work")
    assert stacks.total() > 100 and stacks.share("_start", "main", "work") > 0.95
    assert stacks.having("main", "work", "memcpy").total() > 5  # its symbol has no size
    assert stacks.having("main", "work", "snprintf", "vsnprintf", "vfprintf").total() > 20


def test_a_static_file_with_no_section_headers(agent, programs, tmp_path):
    program = programs.build("odd_stacks.c", "-static")
    without_section_headers(program, tmp_path / "bare")
    listing = subprocess.check_output(["nm", program], text=True)
    at = {
        name: f"bare+{int(start, 16):#x}"
        for start, name in re.findall(r"(\w+) [tT] (\w+)", listing)
    }
    stacks = agent.run("-f", 999, "--", tmp_path / "bare", 1000, "assembly").stacks
    # Only the tables can tell where its CFA is.
    assert_callers(stacks, at["_start"], [at["main"], at["assembly"], at["indexed"]], 0.9, 5)


@pytest.mark.parametrize("place", ["compressed", "debug file", "compressed debug file"])
def test_a_debug_frame_in_another_place(agent, programs, tmp_path, place):
    """The machine code of `indexed` does not show its CFA."""
    built = programs.build("odd_stacks.c", "-g", NO_TABLES)
    program, debug = tmp_path / "program", tmp_path / "program.debug"
    packing = ["--compress-debug-sections=zlib-gabi"] * ("compressed" in place)
    run("objcopy", *packing, built, program)
    if "file" in place:
        run("objcopy", "--only-keep-debug", *packing, built, debug)
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", built, program)
    stacks = agent.run("-f", 999, "--", program, 1000, "assembly").stacks
    assert_callers(stacks, "_start", ["main", "assembly", "indexed"], 0.9, 5)


def test_a_thousand_sections(agent, programs, tmp_path):
    sections = "".join(f'.section part{n}, "a"\n.byte 0\n' for n in range(1000))
    (tmp_path / "parts.s").write_text(sections)
    program = programs.build("odd_stacks.c", tmp_path / "parts.s", "-Wa,--noexecstack")
    check_fiber(agent.profile(program, 100, "fiber"))


@pytest.mark.parametrize(
    ("padding", "budget", "is_read"), [(0, "4M", True), (200, "4M", False), (200, "8M", True)]
)
def test_mini_debug_info(agent, odd, tmp_path, padding, budget, is_read):
    mini, program = tmp_path / "mini", tmp_path / "program"
    run("objcopy", "--only-keep-debug", odd, mini)
    mini.write_bytes(lzma.compress(mini.read_bytes() + bytes(1024 * padding)))
    run("objcopy", "--strip-all", "--add-section", f".gnu_debugdata={mini}", odd, program)
    result = agent.run("--memory", budget, "-f", 499, "--", program, 100, "fiber")
    assert (result.stacks.having("in_fiber", "leaf").total() > 20) == is_read
    assert (result.stats["stacks"]["unread_mini_debug_infos"] == 0) == is_read
