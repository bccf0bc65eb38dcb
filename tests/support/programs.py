"""Builds the programs that the tests profile, each variant once."""

import shlex
import shutil
import subprocess
from collections import Counter

from support.agent import ROOT

SOURCES = ROOT / "tests/e2e/programs"
C_FLAGS = ["-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-fomit-frame-pointer"]
C_FLAGS += ["-fno-optimize-sibling-calls"]
COMPILERS = {
    ".go": ["go", "build"],
    ".c": ["gcc", *C_FLAGS],
    ".cc": ["g++", *C_FLAGS],
    ".rs": ["rustc", "-O", "-Dwarnings"],
}
TRIPLES = {
    "aarch64": "aarch64-linux-gnu",
    "armv7": "arm-linux-gnueabihf",
    "riscv64": "riscv64-linux-gnu",
}


def times_in(output):
    """The microseconds that waits.c says it spent in each function."""
    times = Counter()
    for name, spent in map(str.split, output.splitlines()):
        times[name] += int(spent)
    return times


class Programs:
    def __init__(self, folder):
        self.folder, self.built = folder, {}

    def build(self, source, *flags, name=None, compiler=None, environment="LC_ALL=C"):
        key = (source, flags, name, compiler, environment)
        if key not in self.built:
            path = SOURCES / source
            output = self.folder / str(len(self.built)) / (name or path.stem)
            output.parent.mkdir(exist_ok=True)
            default, *usual = COMPILERS[path.suffix]
            command = [compiler or default, *usual, "-o", output, path, *flags]
            subprocess.run(["env", *shlex.split(environment), *command], check=True)
            self.built[key] = output
        return self.built[key]

    def build_for(self, preset, source, *flags):
        return self.build(source, *flags, compiler=f"{TRIPLES[preset]}-gcc")

    def deep(self, source, *flags, **options):
        """With enough stack under its main function that the kernel walks it."""
        return self.build(source, SOURCES / "deep.c", "-Wl,--wrap=main", *flags, **options)

    def worker(self, function, *flags):
        """A program that spends its time in `function`. All are laid out alike, at one address, so
        that mixing two up shows as a wrong name."""
        return self.build("worker.c", f"-DWORK={function}", "-no-pie", *flags, name=function[:15])

    def plugin(self, function, *flags):
        flags = (f"-DWORK={function}", "-shared", "-fPIC", *flags)
        return self.build("worker.c", *flags, name=f"lib{function}.so")

    def in_libraries(self, count, seconds):
        """A command that spends its time in so many libraries, each a file of its own."""
        first = self.plugin("work")
        copies = [first.with_name(f"lib{n}.so") for n in range(count)]
        for path in copies:
            if not path.exists():
                shutil.copy(first, path)
        return [self.build("plugins.c"), seconds, *copies]

    def heavy_source(self):
        return SOURCES / "heavy.cc"
