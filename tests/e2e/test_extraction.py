"""The symbols that the server takes from a file, against llvm-symbolizer and nm."""

import json
import random
import re
import subprocess

import pytest

from support.agent import ROOT
from support.symbols import SERVER, Symbols, output_of


def extract(*files):
    return Symbols(output_of(SERVER, "extract", *files))


def functions_in(path):
    listing = output_of("llvm-nm", "-S", "--defined-only", path, text=True)
    found = re.findall(r"^(\w+) (\w+) [tTwW] (\S+)", listing, re.M)
    return [(int(at, 16) & ~1 if "arm" in str(path) else int(at, 16), int(n, 16), name)
            for at, n, name in found if int(n, 16)]  # fmt: skip


def plain_names(names):
    """As the agent shows them: without parameters or hash."""
    lines = output_of("c++filt", "-p", "-i", input="\n".join(names), text=True).splitlines()
    return {name: line[:500] for name, line in zip(names, lines, strict=True)}


def build(kind, programs, folder):
    if kind == "rust":
        return programs.build("names.rs", "-g")
    if kind == "c++":
        return programs.build("heavy.cc", "-gdwarf-5", "-gz", "-shared", "-fPIC", "-O1", "-w")
    compiler = {
        "c": ["gcc", "-gdwarf-5"],
        "c-dwarf4-lld": ["clang", "-gdwarf-4", "-fuse-ld=lld"],
        "c-arm": ["arm-linux-gnueabihf-gcc", "-g", "-gz=zlib-gnu"],
    }[kind]
    sources = [*(ROOT / "core/unwind").glob("[a-e]*.c"), *(ROOT / "core/base").glob("[!p]*.c")]
    flags = ["-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", f"-I{ROOT}/core"]
    output_of(*compiler, *flags, *sources, "-o", folder / kind)
    return folder / kind


@pytest.mark.parametrize("kind", ["c", "c-dwarf4-lld", "c-arm", "c++", "rust"])
def test_functions_inlining_and_lines_agree_with_llvm(programs, tmp_path, kind):
    path = build(kind, programs, tmp_path)
    functions = functions_in(path)
    every = sorted({at + offset for at, size, _ in functions for offset in range(size)})
    addresses = random.Random(1).sample(every, 10_000)
    oracle = path
    if kind == "c-arm":  # llvm no longer reads that kind of compression
        oracle = tmp_path / "plain"
        output_of("arm-linux-gnueabihf-objcopy", "--decompress-debug-sections", path, oracle)
    command = ["llvm-symbolizer", "--output-style=JSON", "--no-demangle", f"--obj={oracle}"]
    answers = output_of(*command, input="\n".join(map(hex, addresses)), text=True).splitlines()
    chains = [json.loads(answer)["Symbol"][::-1] for answer in answers]
    aliases = {}
    for at, _, name in functions:
        aliases.setdefault(at, set()).add(name)
    linked = {frame["FunctionName"] for chain in chains for frame in chain}
    plain = plain_names(sorted(linked | {name for _, _, name in functions}))
    same = {plain[a]: {plain[b] for b in names} for names in aliases.values() for a in names}

    symbols, wrong = extract(path), []
    for address, chain in zip(addresses, chains, strict=True):
        theirs = [(plain[frame["FunctionName"]], frame["Line"]) for frame in chain]
        ours = [(name[:500], line) for name, line in symbols.resolve(address)]
        if ours and ours[0][0] in same.get(theirs[0][0], ()):
            theirs[0] = (ours[0][0], theirs[0][1])
        if ours != theirs:
            wrong.append((hex(address), ours, theirs))
    print(f"\n{kind}: {len(wrong)} of {len(addresses)} differ")
    assert sum(len(chain) > 1 for chain in chains) > 500
    assert len(wrong) <= 50, wrong[:3]


def test_mini_debug_info(programs, tmp_path):
    program, mini, bare = programs.build("split.c"), tmp_path / "mini", tmp_path / "bare"
    output_of("objcopy", "--only-keep-debug", program, mini)
    output_of("xz", mini)
    output_of("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={mini}.xz", program, bare)
    assert {"sixty", "thirty", "main"} <= extract(bare).names()


@pytest.mark.parametrize("arch", ["amd64", "arm"])
def test_a_stripped_go_program(programs, tmp_path, arch):
    program = programs.build("growth.go", environment=f"GOARCH={arch}")
    output_of("llvm-strip", program, "-o", tmp_path / "bare")
    symbols = extract(tmp_path / "bare")
    own = [entry for entry in functions_in(program) if entry[2].startswith(("main.", "time."))]
    assert len(own) > 10
    for at, size, name in own:
        assert symbols.resolve(at + size - 1)[0][0] == name.removesuffix(".abi0")


def test_a_big_endian_library(tmp_path):
    link = ["clang", "-target", "powerpc-linux-gnu", "-fuse-ld=lld", "-nostdlib", "-shared", "-g"]
    output_of(*link, "-xc", "-", "-o", tmp_path / "lib", input=b"\n\nint f(int n) { return n; }")
    ((at, _, _),) = functions_in(tmp_path / "lib")
    assert extract(tmp_path / "lib").resolve(at) == [("f", 3)]


def test_a_file_with_no_symbols(programs, tmp_path):
    output_of("strip", programs.build("split.c", "-static"), "-o", tmp_path / "bare")
    result = subprocess.run([SERVER, "extract", tmp_path / "bare"], capture_output=True)
    assert result.returncode != 0 and b"no symbols" in result.stderr and not result.stdout
