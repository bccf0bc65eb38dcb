"""A preset's build folder, and questions that its compilers can answer."""

import json
import re
import shlex
import subprocess
from pathlib import Path

Word = str | Path


def output_of(*command: Word, text_in: str | None = None) -> str:
    return subprocess.run(
        command, input=text_in, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


class Preset:
    def __init__(self, folder: Path) -> None:
        self.binary = folder / "nanobee"
        self.commands: dict[Path, list[str]] = {}  # by object file, each ending in its source
        for entry in json.loads((folder / "compile_commands.json").read_text()):
            words = shlex.split(entry["command"])
            self.commands[Path(entry["directory"], words[words.index("-o") + 1])] = words

        some = next(iter(self.commands.values()))
        self.triple = output_of(some[0], "-dumpmachine").strip()
        self.dependencies = Path(some[some.index("-nostdinc") + 2]).parents[1]  # of sysroot/include

    def objects(self) -> list[Path]:
        """Ours come first, as they do for the linker."""
        libraries = self.dependencies.glob("CMakeFiles/*.dir/**/*.o")
        musl = self.dependencies.glob("musl/obj/src/**/*.o")
        return [*self.commands, *sorted(libraries), *sorted(musl)]

    def clang(self, file: Path, *options: Word, text_in: str | None = None) -> str:
        """LLVM's text form of a source, read with the flags that an object was built with."""
        flags = re.findall(r"\0(-[DI][^\0]+|-isystem\0[^\0]+)", "\0".join(self.commands[file]))
        words = [word for flag in flags for word in flag.split("\0")]
        words += [f"--target={self.triple}", "-nostdlibinc", "-w", "-S", "-emit-llvm", "-o", "-"]
        return output_of("clang", *words, *options, text_in=text_in)

    def constant(self, source: str, name: str) -> int:
        (file,) = (file for file, words in self.commands.items() if words[-1].endswith(source))
        probe = f'#include "{self.commands[file][-1]}"\nconst long probe = {name};\n'
        text = self.clang(file, "-xc", "-", text_in=probe)
        return int(re.findall(r"^@probe = .*constant i\d+ (\d+)", text, re.M)[0])
