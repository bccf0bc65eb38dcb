"""An upper bound on a thread's stack: the heaviest path through the call graph.

Calls through pointers make cycles that no run follows. A cycle counts with all its frames, so this
assumes only that no function comes back to itself by way of a pointer."""

from dataclasses import dataclass
from functools import cache

from callgraph import Node, reach

# The thread's descriptor and TLS, the C library's frames above the entry, and a red zone.
RUNTIME_BYTES = 2048

# How deep the libraries recurse whose depth does not hang on their input. nanopb goes once round
# for each level of a message, of which proto/otlp.proto has five; musl and libelf call themselves
# once more for a special case; zstd halves a block or its 256 symbols.
LEVELS = {"protobuf-nanopb.dir": 8, "zstd.dir": 10, "musl": 2, "elf.dir": 2}


@dataclass
class Bound:
    size_bytes: int
    path: list[Node]
    unbounded: list[str]  # calls that are left out, since they recurse with no known limit
    growing: list[str]  # functions that count without their variable-length arrays


@cache
def called_below(node: Node) -> set[Node]:
    return reach(node.calls, lambda callee: callee.calls)


def levels(node: Node) -> int | None:
    """How many of its frames can be on the stack at once, if that is known."""
    if node not in called_below(node):
        return 1
    return next((count for folder, count in LEVELS.items() if node.is_in(folder)), None)


@cache
def is_unbounded(node: Node) -> bool:
    """A library is cut off where we call it, and our own code where it recurses."""
    suspects = {node, *called_below(node)} if node.is_in("deps") else {node}
    return any(levels(each) is None for each in suspects)


def bounded(callees: list[Node]) -> list[Node]:
    return [callee for callee in callees if not is_unbounded(callee)]


def find_live(starts: list[Node]) -> set[Node]:
    """The code that can run, as far as `may_call` is known, and the data that it refers to."""

    def successors(node: Node) -> list[Node]:
        tables = [target for target in node.refers_to if not target.is_code]
        return [*bounded(node.calls), *node.may_call, *tables]

    return reach(starts, successors)


@cache
def below(node: Node) -> set[Node]:
    return reach([node], lambda each: bounded(each.callees()))


def weight(node: Node) -> int:
    return node.frame_bytes * (levels(node) or 1)


@cache
def heaviest(node: Node) -> list[Node]:
    cycle = {other for other in below(node) if node in below(other)}
    exits = {callee for each in cycle for callee in bounded(each.callees())} - cycle
    paths = (heaviest(callee) for callee in sorted(exits, key=lambda each: each.name))
    rest: list[Node] = max(paths, key=lambda path: sum(map(weight, path)), default=[])
    return sorted(cycle, key=lambda each: each.name) + rest


def bound(entry: Node) -> Bound:
    below.cache_clear()  # each thread has its own calls through pointers
    heaviest.cache_clear()
    path = heaviest(entry)
    callees = {callee for node in below(entry) for callee in node.callees()}
    return Bound(
        RUNTIME_BYTES + sum(map(weight, path)),
        path,
        sorted(callee.name for callee in callees if is_unbounded(callee)),
        sorted(node.name for node in below(entry) if node.frame_grows),
    )
