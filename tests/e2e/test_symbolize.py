"""nanobee symbolize, with pprof itself as the reader."""

import re
import shutil
import subprocess

import pytest

from support.agent import NANOBEE, Stacks
from support.programs import SOURCES
from support.views import pprof


def line_of(words):
    lines = (SOURCES / "inlined.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if words in line)


@pytest.fixture
def stripped(programs, tmp_path):
    """The tree also has a copy with symbols and no DWARF, which must not hide the other."""
    built = programs.build("inlined.c", "-g")
    (tmp_path / "tree/z").mkdir(parents=True)
    shutil.copy(built, tmp_path / "tree/z")
    subprocess.run(["strip", "-g", "-o", tmp_path / "tree/a", built], check=True)
    subprocess.run(["strip", "-o", tmp_path / "app", built], check=True)
    return tmp_path / "app"


def symbolize(agent, source, *options, status=0):
    result = agent.bare("symbolize", source, "--debug-dir", source.parent / "tree", *options)
    assert result.returncode == status, result.stderr
    return result


@pytest.mark.parametrize(("option", "name"), [("--store", "store"), ("-o", "a.raw")])
def test_pprof_lists_the_hot_line_of_an_inlined_function(agent, stripped, tmp_path, option, name):
    total = agent.run(option, tmp_path / name, "-f", 499, "--", stripped, 300).stacks.total()
    symbolize(agent, tmp_path / name, "-o", tmp_path / "a.pb.gz", "-o", tmp_path / "a.folded")
    stacks = Stacks.from_folded(tmp_path / "a.folded")
    assert stacks.total() == total and stacks.share("_start", "main", "outer", "innermost") > 0.9

    listing = pprof(tmp_path / "a.pb.gz", "-list", "^(main|outer|innermost)$")
    below = {
        int(line): int(count) for count, line in re.findall(r"^ +\S+ +(\d+) +(\d+):", listing, re.M)
    }
    for words in ("the hot line", "the inlined call", "the real call"):
        assert below[line_of(words)] > 0.9 * total, listing
    assert "innermost (inline)" in pprof(tmp_path / "a.pb.gz", "-top")

    symbolize(agent, tmp_path / name, "--match", "^innermost$", "-o", tmp_path / "b.folded")
    assert Stacks.from_folded(tmp_path / "b.folded") == stacks.having("innermost")
    symbolize(agent, tmp_path / name, "--match", "^absent$", status=1)


def test_a_store_of_functions_gets_files_and_no_false_lines(agent, stripped, store, tmp_path):
    agent.run("--store", store.path, "--store-frames", "functions", "--", stripped, 150)
    said = symbolize(agent, store.path, "-o", tmp_path / "a.pb.gz").stderr
    assert "record with --store-frames addresses" in said
    assert set(re.findall(r"inlined\.c:(\d+)", pprof(tmp_path / "a.pb.gz", "-raw"))) == {"0"}
    assert ";main;outer " in symbolize(agent, store.path).stdout


def test_it_says_what_it_lacks(agent, stripped, tmp_path):
    agent.run("-o", tmp_path / "a.raw", "--", stripped, 100)
    alone = shutil.copy(NANOBEE, tmp_path)
    words = ["symbolize", tmp_path / "a.raw", "--debug-dir", tmp_path / "tree"]
    result = subprocess.run([alone, *words], capture_output=True, text=True, env={"PATH": "/none"})
    assert result.returncode == 1 and "cannot run nanobee-symbol-server" in result.stderr
    (tmp_path / "tree/z/inlined").unlink()
    assert "has DWARF for a sampled" in symbolize(agent, tmp_path / "a.raw", status=1).stderr
