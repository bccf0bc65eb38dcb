"""Where each call through a pointer may lead, with no list of callbacks to keep up.

A callback is a function whose address the program takes. Our own code may call any callback of a
type that its source file calls through; clang tells the types, as it would for its control-flow
checks. A library may call its own callbacks, and those of the source files that use it."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from callgraph import Node, reach
from preset import Preset

THREAD_ROUTINE = "_ZTSFPvS_E"  # void *(void *), which starts on a stack of its own

# Elsewhere musl calls only itself, since we give it no streams, destructors or exit handlers.
MUSL_THAT_CALLS_BACK = {"stdlib", "search", "ldso", "pthread_once.o"}


@dataclass(frozen=True)
class Callback:
    function: Node
    taker: Node  # the function or table that takes its address
    type: str | None  # unknown if the taker is in a library


@cache
def read_types(preset: Preset, file: Path) -> tuple[set[str], dict[str, str]]:
    """The types that a source calls through, and the type of each function that it knows."""
    checks = ["-Xclang", "-fsanitize=cfi-icall", "-Xclang", "-fsanitize-trap=cfi-icall"]
    text = preset.clang(file, *checks, preset.commands[file][-1])
    names = dict(re.findall(r'^(!\d+) = !\{i64 0, !"(\w+)"\}', text, re.M))
    functions = re.findall(r"^de(?:fine|clare)(?=.*?!type (!\d+))[^@]*@(\w+)\(", text, re.M)
    called = re.findall(r'call i1 @llvm\.type\.test\(.*metadata !"(\w+)"', text)
    return set(called), {name: names[key] for key, name in functions if key in names}


def find_callbacks(preset: Preset, live: set[Node]) -> list[Callback]:
    found = []
    for taker in live:
        for function in {target for target in taker.refers_to if target.is_code}:
            types = read_types(preset, taker.file)[1] if taker.file in preset.commands else {}
            found.append(Callback(function, taker, types.get(function.name)))
    return [callback for callback in found if callback.type != THREAD_ROUTINE]


def is_guarded(callback: Callback) -> bool:
    return any(callee.name == "nb_fault_guard_run" for callee in callback.taker.calls)


def resolve_ours(preset: Preset, caller: Node, callbacks: list[Callback]) -> None:
    called, _ = read_types(preset, caller.file)
    if not called:
        raise SystemExit(f"size: gcc calls through a pointer in {caller.name}, and clang does not")
    for callback in callbacks:
        fits = callback.type is None or callback.type in called
        if fits and (caller.name == "nb_fault_guard_run" or not is_guarded(callback)):
            caller.may_call.add(callback.function)


def lend_to_libraries(callback: Callback, ours: set[Node]) -> None:
    users = (node for node in ours if node.file == callback.taker.file)
    entries = {callee for user in users for callee in user.calls} - ours
    for inner in reach(entries, lambda node: {*node.calls, *node.refers_to} - ours):
        calls_back = not inner.is_in("musl") or any(map(inner.is_in, MUSL_THAT_CALLS_BACK))
        if inner.calls_through_pointer and calls_back:
            inner.may_call.add(callback.function)


def resolve_pointers(preset: Preset, live: set[Node]) -> None:
    """Fills in `may_call` for one thread. `live` is its code, and that which lends it pointers."""
    ours = {node for node in live if node.file in preset.commands}
    callbacks = find_callbacks(preset, live)
    our_callbacks = [callback for callback in callbacks if callback.taker in ours]
    for callback in our_callbacks:
        lend_to_libraries(callback, ours)
    for caller in (node for node in live if node.calls_through_pointer):
        if caller in ours:
            resolve_ours(preset, caller, our_callbacks)
        else:
            folder = caller.file.parent
            caller.may_call |= {c.function for c in callbacks if c.taker.file.parent == folder}
