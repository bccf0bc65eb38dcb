"""The call graph of a preset, read from its object files.

Each function and each variable has a section of its own, so the relocations tell who calls whom
and who takes whose address. The .ci file beside an object adds what only the compiler knows: the
size of each frame, and which functions call through a pointer."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from preset import output_of

# For assembly and libgcc, which come with no .ci file. They are all leaves, or nearly.
UNKNOWN_FRAME_BYTES = 256

SECTION = re.compile(r"^ +\[ *(\d+)\] (\S+)", re.M)
SYMBOL = re.compile(r"^ +\d+: \w+ +\w+ (\w+) +(\w+) +\w+ +(?:\[.*\] +)?(\d+) (\S+)$", re.M)
RELOCATIONS = re.compile(r"^Relocation section '\.rela?(\S+)'.*\n.*\n((?:.+\n)+)", re.M)
RELOCATION = re.compile(r"^\w+ +\w+ (R_\w+) +\w+ +(\S+)(?: ([-+] \w+))?$", re.M)
BRANCH = re.compile(r"CALL|JUMP|JAL|BRANCH|CONDBR|TSTBR|PLT32|X86_64_PC32")
FUNCTION = r'"(?:[^"]*[:*])?([^":*]+)"'  # after its file if static, after a star if renamed
FRAME = re.compile(rf'title: {FUNCTION} label: ".*\\n(\d+) bytes \(([\w,]+)\)"')
EDGE = re.compile(rf"sourcename: {FUNCTION} targetname: {FUNCTION}")


@dataclass(eq=False)
class Node:
    """A section: one function, or data."""

    name: str
    file: Path
    is_code: bool
    frame_bytes: int = UNKNOWN_FRAME_BYTES
    frame_grows: bool = False  # by a variable-length array
    calls_through_pointer: bool = False
    calls: list["Node"] = field(default_factory=list)
    refers_to: list["Node"] = field(default_factory=list)
    may_call: set["Node"] = field(default_factory=set)  # through a pointer; see pointers.py

    def callees(self) -> list["Node"]:
        return [*self.calls, *self.may_call]

    def is_in(self, folder: str) -> bool:
        return folder in self.file.parts


def reach(starts: Iterable[Node], onward: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found, pending = set(), list(starts)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += onward(node)
    return found


class Object:
    """One object file, from readelf's listing of it."""

    def __init__(self, file: Path, listing: str) -> None:
        self.file, self.listing = file, listing
        names = dict(SECTION.findall(listing))
        self.sections = {
            name: Node(name, file, name.startswith(".text")) for name in names.values()
        }
        self.symbols: dict[str, Node] = {}
        self.bindings: dict[str, str] = {}
        for kind, binding, index, name in SYMBOL.findall(listing):
            node = self.sections[names[index]]
            if kind == "FUNC" and node.name.startswith("."):
                node.name = name
            if kind == "FUNC" or binding != "LOCAL" or not node.is_code:  # not a label in code
                self.symbols[name], self.bindings[name] = node, binding
        self.read_frames()

    def read_frames(self) -> None:
        notes = self.file.with_suffix(".ci")
        text = notes.read_text() if notes.exists() else ""
        for name, size, kind in FRAME.findall(text):
            self.symbols[name].frame_bytes = int(size)
            self.symbols[name].frame_grows = kind == "dynamic"
        for caller, callee in EDGE.findall(text):
            if callee == "__indirect_call":
                self.symbols[caller].calls_through_pointer = True
            elif callee == caller:  # needs no relocation
                self.symbols[caller].calls.append(self.symbols[caller])

    def link(self, exported: dict[str, Node]) -> None:
        for section, lines in RELOCATIONS.findall(self.listing):
            source = self.sections[section]
            for kind, name, addend in RELOCATION.findall(lines):
                target = self.resolve(name, exported)
                if not target or (target is source and BRANCH.search(kind)):
                    continue
                if target.is_code and BRANCH.search(kind) and source.is_code:
                    source.calls.append(target)
                elif not target.is_code or addend in ("", "+ 0"):  # or it is a case of a switch
                    source.refers_to.append(target)

    def resolve(self, name: str, exported: dict[str, Node]) -> Node | None:
        if name.startswith(".") or self.bindings.get(name) == "LOCAL":
            return self.sections.get(name) or self.symbols.get(name)
        return exported.setdefault(name, Node(name, Path("libgcc"), is_code=True))


def read_objects(files: list[Path]) -> list[Object]:
    listing = output_of("readelf", "--wide", "--sections", "--relocs", "--symbols", *files)
    parts = re.split(r"^File: .*\n", listing, flags=re.M)[-len(files) :]
    return [Object(file, part + "\n") for file, part in zip(files, parts, strict=True)]


def read_graph(files: list[Path]) -> list[Node]:
    """Links the files, in which the first strong definition of a name wins."""
    objects = read_objects(files)
    exported: dict[str, Node] = {}
    for wanted in ("GLOBAL", "WEAK"):
        for each in objects:
            for name, binding in each.bindings.items():
                if binding == wanted:
                    exported.setdefault(name, each.symbols[name])

    for each in objects:
        each.link(exported)
    return [node for each in objects for node in each.sections.values()]
