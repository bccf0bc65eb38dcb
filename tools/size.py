"""Lists the code, static data and worst-case stack of each build folder given.

Exits with 1 if a thread's stack can outgrow what the memory plan reserves for it."""

import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from callgraph import Node, read_graph
from pointers import resolve_pointers
from preset import Preset, output_of
from stack import Bound, bound, find_live, weight


@dataclass(frozen=True)
class Thread:
    """Functions and constants are given as SOURCE:NAME."""

    name: str
    entry: str
    reserve: str  # the constant for its stack
    lenders: tuple[str, ...] = ()  # from which it gets callbacks, beside those of its own code


# The other commands have no plan, and run on the stack that the system gives them.
AGENT = "agent.c:nb_agent_run"
THREADS = [
    Thread("collector", AGENT, "agent/memory_plan.c:COLLECTOR_STACK_SIZE"),
    Thread(
        "reporter",
        "reporter.c:report",
        "agent/memory_plan.c:NB_REPORTER_STACK_SIZE",
        (AGENT, "formats.c:nb_format_of"),
    ),
    Thread("stop", "stop_signals.c:pass_on_signals", "agent/memory_plan.c:NB_STOP_STACK_SIZE"),
    Thread("terminal", "tui.c:run_tui", "tui_sink.c:NB_TUI_STACK_SIZE"),
    Thread(
        "server",
        "server_thread.c:run_web",
        "web_sink.c:NB_WEB_STACK_SIZE",
        ("server_thread.c:nb_web_new", "web_sink.c:open_web"),
    ),
]


def kib(size_bytes: int) -> str:
    return f"{size_bytes / 1024:.1f} KiB"


def show(label: str, size_bytes: int, remark: str = "") -> None:
    print(f"  {label:<16}{kib(size_bytes):>12}{remark}")


def show_list(label: str, items: list[str]) -> None:
    if items:
        text = f"{label}: {', '.join(items)}"
        print(textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 6))


def show_image(preset: Preset) -> None:
    with tempfile.NamedTemporaryFile() as stripped:
        output_of("llvm-strip", "-o", stripped.name, preset.binary)
        show("stripped file", Path(stripped.name).stat().st_size)
    listing = output_of("llvm-size", preset.binary).splitlines()[1]
    code, data, zeroed = map(int, listing.split()[:3])
    show("code, constants", code)
    show("static data", data + zeroed, f", {kib(zeroed)} of it zeroed")


def show_stack(thread: str, worst: Bound, reserved_bytes: int) -> None:
    verdict = "" if worst.size_bytes <= reserved_bytes else ": TOO LITTLE"
    show(f"{thread} stack", worst.size_bytes, f" of {kib(reserved_bytes)} reserved{verdict}")
    largest = sorted(worst.path, key=weight, reverse=True)[:3]
    show_list("largest frames", [f"{node.name} {kib(weight(node))}" for node in largest])
    show_list("not counted, as they recurse", worst.unbounded)
    show_list("not counted, variable-length arrays in", worst.growing)


def find(graph: list[Node], place: str) -> Node:
    for node in graph:
        if f"{node.file.stem}:{node.name}" == place:
            return node
    raise SystemExit(f"size: there is no {place}; correct THREADS in {__file__}")


def report(folder: Path) -> bool:
    if not (folder / "nanobee").exists():
        raise SystemExit(f"size: there is no {folder}/nanobee; run ./dev build first")
    print(folder.name)
    preset = Preset(folder)
    show_image(preset)
    graph = read_graph(preset.objects())
    sources = {node.file.stem for node in graph}
    fits = True
    for thread in (each for each in THREADS if each.entry.split(":")[0] in sources):
        starts = [find(graph, place) for place in (thread.entry, *thread.lenders)]
        for node in graph:
            node.may_call = set()
        live: set[Node] = set()
        while live != (live := find_live(starts)):  # a callback may bring further callbacks
            resolve_pointers(preset, live)
        worst = bound(starts[0])
        reserved_bytes = preset.constant(*thread.reserve.split(":"))
        show_stack(thread.name, worst, reserved_bytes)
        fits &= worst.size_bytes <= reserved_bytes
    return fits


if __name__ == "__main__":
    results = [report(Path(folder)) for folder in sys.argv[1:]]
    sys.exit(0 if all(results) else 1)
