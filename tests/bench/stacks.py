"""How many stacks of stock programs are whole, and how many frames are right.

stacks.py [PART]... The variable ONLY may hold a pattern for the names of the programs to run."""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tables import print_table, run_parts

from support.agent import NANOBEE, ROOT, Stacks
from support.boards import DEBIAN_ARCH, GUESTS, run_on_board
from support.programs import TRIPLES

PROGRAMS = [
    "age",
    "age-keygen",
    "b2sum",
    "bash",
    "bc",
    "bzip2",
    "dash",
    "duk",
    "factor",
    "gawk",
    "grep",
    "gzip",
    "jq",
    "lua5.4",
    "luajit",
    "lz4",
    "mawk",
    "openssl",
    "sed",
    "shfmt",
    "xz",
    "zstd",
]
SOURCES = ROOT / "build/deps/sources"
LUA = """while true do
    local words = {}
    for i = 1, 999 do words[i] = ("%x %f"):format(i * 7919 % 999, math.sqrt(i)):upper() end
    table.sort(words, function(a, b) return a:reverse() < b:reverse() end)
    pcall(error, table.concat(words):gsub("%d+", "-"))
end"""

QUERY = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
    SELECT count(DISTINCT printf('%x %f', i % 9999, i % 7)) FROM n"""
# These run on one thread, and leave SIGALRM alone.
FOR_ORACLE = [
    ["bc", "-lq", "pi.bc"],
    ["bzip2"],
    ["dash", "-c", "f() { b=${1#?}; }; while :; do i=$((i + 1)); f $i; done"],
    ["duk", "-e", "for (var i = 0; ; i++) JSON.parse(JSON.stringify([i, {b: i / 7}])).sort()"],
    ["gawk", '{ gsub(/[aeiou]+/, "-"); printf "%s %f", $1, sqrt(length($0)) }'],
    ["jq", "-Rc", 'split(" ") | map(ascii_upcase) | sort'],
    ["lua5.4", "work.lua"],
    ["perl", "-ne", "$h{$_}++ for map { lc reverse } /(\\w{3})/g"],
    ["sed", "-E", "s/([a-z]+) ([0-9]+)/\\2 \\1/g"],
    ["sqlite3", ":memory:", QUERY],
    ["lz4", "-9"],
]


def write_inputs(folder):
    chance = random.Random(1)
    words = ["".join(chance.choices("aeioubcdfgz7", k=chance.randint(2, 9))) for _ in range(999)]
    texts = {
        "text": "".join(f"{' '.join(chance.choices(words, k=20))} {n}\n" for n in range(4000)),
        "pi.bc": "scale = 600; while (1) x = 4 * a(1)\n",
        "work.lua": LUA,
        "long.sh": 'if [ "$a" = b ]; then c "$((d + 1))" | e >f; fi\n' * 30000,
        "only": os.environ.get("ONLY", "."),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)


def build_with_musl(preset, folder):
    """As Alpine or OpenWrt would: for size, stripped, and with no unwind tables."""
    compiler = ["musl-gcc"]
    if preset != "host":
        root = GUESTS / f"programs-{DEBIAN_ARCH[preset]}"
        (specs,) = root.glob("usr/lib/*/musl-gcc.specs")
        (folder / "specs").write_text(specs.read_text().replace("/usr/", f"{root}/usr/"))
        compiler = [f"{TRIPLES[preset]}-gcc", "-specs", folder / "specs"]
    lua = [it for it in (SOURCES / "lua5.4/src").glob("*.c") if it.name != "luac.c"]
    zlib = [*(SOURCES / "zlib").glob("*.c"), SOURCES / "zlib/test/minigzip.c"]
    flags = ["-Os", "-s", "-w", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
    flags += [f"-I{SOURCES}/zlib", "-DHAVE_UNISTD_H", f"-I{folder}"]
    (folder / "lua5.4-deb-multiarch.h").write_text('#define DEB_HOST_MULTIARCH ""\n')
    builds = {"lua": lua, "lua-static": [*lua, "-static"], "minigzip": [*zlib, "-static"]}
    for name, sources in builds.items():
        kept = GUESTS / f"musl-{preset}" / f"musl-{name}"
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            subprocess.run([*compiler, *flags, *sources, "-o", kept], check=True)
        shutil.copy(kept, folder)


def run_programs(preset, folder):
    """Returns the folder with the results."""
    files = folder / "files"
    files.mkdir()
    write_inputs(files)
    build_with_musl(preset, files)
    shutil.copy(NANOBEE if preset == "host" else ROOT / f"build/{preset}/nanobee", files)
    if preset == "host":
        script = ["sh", "-e", ROOT / "tests/qemu/on-programs"]
        subprocess.run(
            ["env", f"PATH={files}:{os.environ['PATH']}", *script], cwd=folder, check=True
        )
        return folder
    arch = DEBIAN_ARCH[preset]
    paths = {name: GUESTS / f"programs-{arch}/usr/bin" / name for name in PROGRAMS}
    paths |= {path.name: path for path in files.iterdir()}
    guest = (folder, preset, f"bookworm-{arch}", paths, "on-programs", {}, ["-m", "512"])
    return run_on_board(*guest, root="programs", timeout_s=900)


def whole(preset):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        out = run_programs(preset, Path(folder))
        for log in sorted(out.glob("*.log")):
            stacks = Stacks.from_folded(log.with_suffix(".folded"))
            if stacks.total() < 100:
                rows.append([log.stem, stacks.total(), "FAILED", log.read_text().split("\n")[0]])
                continue
            cut = stacks.where(lambda stack: stack[1] == "[truncated]" and "_[k]" not in stack[2])
            ends = Stacks()
            for stack, count in cut.items():
                ends[stack[2]] += count
            rows.append(
                [log.stem, stacks.total(), f"{100 - 100 * cut.total() / stacks.total():.1f}"]
            )
            rows[-1].append(", ".join(f"{name} ({n})" for name, n in ends.most_common(3)))
    print_table(f"Stock programs on {preset}", ["Program", "Samples", "Whole, %", "Cut at"], rows)


def build_oracle(preset, folder):
    core = ROOT / "core"
    sources = [*(core / "unwind").rglob("*.c"), *(core / "elf").glob("*.c"), core / "os/file.c"]
    sources += [core / f"base/{name}.c" for name in ("arena", "cursor", "text")]
    sources += [core / "compress/zlib_reader.c", *(SOURCES / "zlib").glob("*.c")]
    sources.remove(core / "elf/file_ids.c")
    flags = [
        "-O2",
        "-w",
        "-D_GNU_SOURCE",
        "-DHAVE_UNISTD_H",
        "-shared",
        "-fPIC",
        f"-I{core}",
        f"-I{SOURCES}/zlib",
    ]
    flags += [
        "-fvisibility=hidden",
        "-ffunction-sections",
        "-Wl,--gc-sections,-z,now,--no-undefined",
    ]
    compiler = f"{TRIPLES[preset]}-gcc" if preset in TRIPLES else "gcc"
    subprocess.run(
        [
            compiler,
            *flags,
            Path(__file__).with_name("oracle.c"),
            *sources,
            "-o",
            folder / "oracle.so",
        ],
        check=True,
    )


def compare_with_oracle(preset, files, name, *command):
    """Returns the counts that oracle.c prints."""
    variables = [f"LD_PRELOAD={files}/oracle.so", "LD_BIND_NOW=1", "ORACLE_SECONDS=4"]
    if preset == "host":
        prefix = ["env", *variables, name]
    else:
        root = GUESTS / f"programs-{DEBIAN_ARCH[preset]}"
        prefix = [f"qemu-{preset}", "-L", root, "-E", ",".join(variables), root / "usr/bin" / name]
    line = f'while cat {files}/text; do :; done | timeout 20 "$@" 3>&1 >/dev/null'
    return map(
        int, subprocess.check_output(["sh", "-c", line, "sh", *prefix, *command], cwd=files).split()
    )


def oracle():
    """armv7 is left out: its stock programs have no tables, so no other unwinder can read them."""
    for preset in ("host", "aarch64"):
        rows = []
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(Path(folder))
            build_oracle(preset, Path(folder))
            for command in FOR_ORACLE:
                if re.search(os.environ.get("ONLY", "."), command[0]):
                    rows.append([command[0], *compare_with_oracle(preset, Path(folder), *command)])
        rows.append(["All", *map(sum, list(zip(*rows, strict=True))[1:])])
        heads = [
            "Program",
            "Samples",
            "Whole",
            "Frames",
            "Wrong",
            "Whole with no tables",
            "Frames",
            "Wrong",
        ]
        print_table(f"Against libgcc's unwinder on {preset}", heads, rows)


def host():
    whole("host")


def aarch64():
    whole("aarch64")


def armv7():
    whole("armv7")


run_parts(sys.argv[1:], [host, aarch64, armv7, oracle])
