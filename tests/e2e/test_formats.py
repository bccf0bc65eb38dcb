"""The files of -o, read by tools that we did not write."""

import json
import re
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest

from support.agent import BUSY, PYTHON, Stacks
from support.symbols import ids_of
from support.views import AS_TEXT, hostile_worker, pprof, pprof_stacks, unmarked


def stacks_of(frame, path=()):
    stacks = Stacks({path: frame["value"] - sum(it["value"] for it in frame["children"])})
    for child in frame["children"]:
        stacks += stacks_of(child, (*path, child["name"]))
    return stacks


def test_every_format_has_the_same_stacks(agent, tmp_path):
    paths = [tmp_path / name for name in ("a.json", "a.COLLAPSE", "a.pb.gz", "a.pprof")]
    outputs = [word for path in paths for word in ("-o", path)]
    run = agent.run(*outputs, "-o", "-", "-f", 499, "--", PYTHON, "-I", BUSY, 1)
    assert run.stdout == paths[1].read_text() == run.folded.read_text()
    assert "of CPU" in run.stderr  # what the command printed
    assert stacks_of(json.loads(paths[0].read_text())) == run.stacks

    assert paths[2].read_bytes() == paths[3].read_bytes()
    columns = pprof_stacks(paths[2])
    assert columns["samples"] == unmarked(run.stacks)
    assert columns["cpu"].total() == run.stacks.total() * (10**9 // 499)
    top = pprof(paths[2], "-top")
    assert f"Total samples = {run.stacks.total()} " in top
    assert f"python3.11 {ids_of(PYTHON)[1]} " in pprof(paths[2], "-raw")


def test_pprof_has_all_types_and_so_has_stdout(agent, programs, tmp_path):
    options = ["--on-cpu", "--off-cpu", "--heap", "-o", tmp_path / "a.pprof", "-o", "-", "--top"]
    run = agent.run(*options, "--", programs.build("allocs.c"), "mixed", 2000)
    columns = pprof_stacks(tmp_path / "a.pprof")
    assert columns["samples"] == unmarked(run.of("cpu"))
    assert columns["off_cpu"].total() == 1000 * run.of("off_cpu").total()
    (tmp_path / "all").write_text(run.stdout)
    printed = Stacks.from_folded(tmp_path / "all")
    for kind in ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space"):
        assert columns[kind] == unmarked(run.of(kind)) != {}
        assert {s[1:]: n for s, n in printed.items() if s[0] == kind} == run.of(kind)
    assert "function" in run.stderr


def test_a_stripped_programs_pprof_file_is_named_later(agent, programs, store, tmp_path):
    whole = programs.build("split.c", "-Wl,--build-id")
    subprocess.run(["strip", whole, "-o", tmp_path / "split"], check=True)
    agent.run("--store", store.path, "--", tmp_path / "split", 5)
    store.command("query", "-o", tmp_path / "a.pprof")
    raw = pprof(tmp_path / "a.pprof", "-raw")
    symbols = subprocess.run(["nm", whole], capture_output=True, text=True).stdout
    (sixty,) = (
        int(line.split()[0], 16) for line in symbols.splitlines() if line.endswith(" sixty")
    )
    assert f": {sixty:#x} M=" in raw and f"split {ids_of(whole)[1]} " in raw


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_pprof_names_what_we_could_not(agent, programs, tmp_path, linker):
    """With no build id, since Go's pprof cannot read one and so takes any to differ."""
    whole = programs.build("split.c", "-g", "-Wl,--build-id=none", f"-fuse-ld={linker}")
    subprocess.run(["strip", whole, "-o", tmp_path / "split"], check=True)
    options = ["--on-cpu", "--off-cpu", "-f", 499, "-o", tmp_path / "bare.pprof"]
    stacks = agent.run(*options, "--", tmp_path / "split", 3).of("cpu")
    leaves = Counter()
    for stack, count in stacks.items():
        leaves[stack[-1]] += count
    agent.run("-f", 999, "-o", tmp_path / "named.pprof", "--", whole, 1)
    for name, flags in (("bare", ""), ("named", "[FN]")):
        mappings = pprof(tmp_path / f"{name}.pprof", "-raw").split("Mappings")[1]
        assert re.search(r" split +(\S*)$", mappings, re.M)[1] == flags

    for mode in ("force", "local"):
        top = pprof(tmp_path / "bare.pprof", f"-symbolize={mode}", "-top", binaries=whole.parent)
        assert re.search(rf"^ +{max(leaves.values())} .* sixty$", top, re.M), top
    top = pprof(tmp_path / "named.pprof", "-symbolize=force", "-top", binaries=whole.parent)
    assert re.search(r"cum%\n.* sixty\n", top), top


def test_hostile_names_stay_text_in_every_format(agent, programs, tmp_path):
    outputs = [word for end in ("json", "svg", "pprof") for word in ("-o", tmp_path / f"a.{end}")]
    run = agent.run(*outputs, "--top", "--", hostile_worker(programs, tmp_path), 200)
    assert AS_TEXT.replace(";", ":") in run.stacks.names() and AS_TEXT in run.stdout
    assert AS_TEXT in stacks_of(json.loads((tmp_path / "a.json").read_text())).names()
    assert AS_TEXT in Stacks(pprof_stacks(tmp_path / "a.pprof")["samples"]).names()
    svg = ElementTree.parse(tmp_path / "a.svg")
    assert len(svg.findall(".//{*}script")) == 1
    assert any(title.text.startswith(AS_TEXT) for title in svg.iterfind(".//{*}title"))
