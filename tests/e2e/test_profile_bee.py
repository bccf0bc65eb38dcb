"""The flags and the forms of probe that profile-bee's users write."""

import gzip
import json
import re
import subprocess

import pytest

from support.agent import Stacks
from support.programs import SOURCES

LINES = (SOURCES / "probed.cc").read_text().splitlines()
QUARTER_LINE = 1 + next(number for number, line in enumerate(LINES) if "a quarter" in line)


@pytest.fixture
def probed(programs):
    return programs.build("probed.cc", "-g", "-O0")


def test_a_flag_gives_its_format_to_a_file_of_any_name(agent, programs, tmp_path):
    flags = ["-c", "a.txt", "-s", "b", "--html", "c.x", "--json", "d.svg", "--pprof", "e"]
    more = ["-o", "f.htm", "-o", "g.collapsed", "--collapse", "/dev/null", "--stream-mode", "1"]
    command = f"  {programs.worker('alpha')}\t200 "
    result = agent.bare(*flags, *more, "--no-tui-mouse", "--cmd", command, cwd=tmp_path)
    assert result.returncode == 0 and not result.stdout, result.stderr
    stacks = Stacks.from_folded(tmp_path / "a.txt")
    assert stacks.having("main", "alpha") and stacks == Stacks.from_folded(tmp_path / "g.collapsed")
    assert "<svg" in (tmp_path / "b").read_text()
    assert all("<html" in (tmp_path / name).read_text().lower() for name in ("c.x", "f.htm"))
    assert json.loads((tmp_path / "d.svg").read_text())["value"] == stacks.total()
    assert b"alpha" in gzip.decompress((tmp_path / "e").read_bytes())


def test_with_several_types_a_name_with_no_ending_gets_the_type_at_its_end(agent, tmp_path):
    (tmp_path / "a.b").mkdir()
    options = ["--on-cpu", "--off-cpu", "-c", "a.b/stacks", "-s", "/dev/null"]
    assert agent.bare(*options, "--", "sleep", "0.1", cwd=tmp_path).returncode == 0
    assert {path.name for path in tmp_path.glob("a.b/*")} == {"stacks.cpu", "stacks.off_cpu"}


def test_it_can_profile_itself(agent):
    run = agent.run("--self-profile", "--off-cpu", "-t", 300)
    assert run.stacks and all(stack[0].startswith("nanobee") for stack in run.stacks)


@pytest.mark.parametrize(
    ("options", "hits"),
    [
        (["--uprobe", "ret:sql_run_query"], 100),
        (["-e", "/^sql_.*query/"], 100),
        (["-e", "probed:/Basket::add/"], 200),
        (["-e", "Basket::add"], 100),
        (["-e", "uprobe:probed:shop::Shelf::put"], 200),
        (["-e", "Shelf<char>::put"], 100),
        (["-e", "std::vector::push_back"], 100),
        (["-e", f"probed.cc:{QUARTER_LINE}"], 25),
        (["--tracepoint", "sched:sched_process_exit"], 1),
    ],
)
def test_each_form_of_probe_counts_the_calls(agent, probed, options, hits):
    assert agent.run(*options, "--", probed).stacks.total() == hits


def test_a_glob_skips_the_functions_that_the_kernel_cannot_probe(agent, programs):
    """On x86-64, glibc's pthread_spin_lock starts with a locked instruction."""
    probe = "uprobe:pthread_spin_*"
    assert "pthread_spin_lock  # the kernel cannot" in agent.bare("--list-probes", probe).stdout
    assert not agent.run("-e", probe, "--", programs.build("allocs.c"), "asks", 1).stacks


def test_a_recording_can_be_symbolized_with_no_debug_files(agent, programs, tmp_path):
    agent.run("-o", tmp_path / "a.raw", "--", programs.worker("alpha"), 200)
    result = agent.bare("symbolize", tmp_path / "a.raw")
    assert result.returncode == 0 and ";main;alpha" in result.stdout
    assert "no files or lines" in result.stderr


def test_an_offset_must_be_where_objdump_has_an_instruction(agent, probed):
    listing = subprocess.check_output(
        ["objdump", "--wide", "--disassemble=sql_run_query", probed], text=True
    )
    starts = [int(it, 16) for it in re.findall(r"^ +(\w+):\t[^\t]*\t", listing, re.M)]
    offsets = [start - starts[0] for start in starts]
    for offset in range(1, offsets[-1] + 3):
        line = agent.bare("--list-probes", f"{probed}:sql_run_query+{offset}").stdout
        assert line.startswith(f"uprobe:{probed}:sql_run_query+{offset:#x}")
        assert ("#" not in line) == (offset in offsets), line
    stacks = agent.run("-e", f"sql_run_query+{offsets[3]:#x}", "--", probed).stacks
    assert stacks.having("main", "sql_run_query").total() == 100


def test_a_line_is_found_in_a_debug_file(agent, programs, tmp_path):
    program = programs.build("probed.cc", "-g", "-O0", "-Wl,--build-id=0x0123456789abcdef")
    debug_file = tmp_path / "debug/.build-id/01/23456789abcdef.debug"
    debug_file.parent.mkdir(parents=True)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug_file], check=True)
    subprocess.run(["strip", "-o", tmp_path / "stripped", program], check=True)
    options = ["-e", f"programs/probed.cc:{QUARTER_LINE}", "--", tmp_path / "stripped"]
    assert "no code is known at" in agent.bare(*options).stderr
    assert agent.run("--debug-dir", tmp_path / "debug", *options).stacks.total() == 25


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["-e", "Basket::ad"], 1, "nothing matches uprobe:Basket::ad"),
        (["-e", "asket::add"], 1, "nothing matches"),
        (["-e", "sql_run_query+2"], 1, "no instruction is known to start at that offset"),
        (["-e", "sql_run_query+0x1000"], 1, "beyond its end"),
        (["-e", "robed.cc:33"], 1, "no code is known at robed.cc:33"),
        (["-e", "ret:sql_run_query+4"], 2, "a return probe takes a whole function"),
        (["-e", "/(/"], 2, "write a regular expression"),
        (["--codeguru", "x.json"], 2, "does not support CodeGuru"),
        (["--codeguru-upload"], 2, "does not support CodeGuru"),
        (["-o", "x.codeguru.json"], 2, "does not support CodeGuru"),
    ],
)
def test_refusals(agent, probed, tmp_path, options, status, words):
    result = agent.bare(*options, "--", probed, cwd=tmp_path)
    assert result.returncode == status and words in result.stderr, result.stderr
