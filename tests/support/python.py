"""What the stacks of programs/modem.py must look like."""

import re

from support.agent import ROOT, Stacks

MODEM = ROOT / "tests/e2e/programs/modem.py"
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]
LOOP = "_PyEval_EvalFrameDefault"

CALLS = {
    "<module>": "main",
    "main": "split calls generators forks scripts deep callbacks throws starts",
    **dict.fromkeys(
        ["split", "calls", "generators", "child", "scripts", "callbacks", "throws", "starts"],
        "repeat",
    ),
    "repeat": "step many_calls consume poll größe sort_often throw start_thread",
    "sort_often": "tiny",
    "throw": "outermost",
    "outermost": "middle",
    "middle": "innermost",
    "step": "poll parse log",
    "parse": "weigh",
    "many_calls": "tiny __init__",
    "consume": "relay produce",
    "relay": "produce",
    "forks": "child",
    "größe": "测量",
    "测量": "𠮷",
    "deep": "descend",
    "descend": "descend repeat",
    **dict.fromkeys(
        ["poll", "weigh", "log", "__init__", "produce", "𠮷", "innermost", "start_thread"], "spin"
    ),
}


def interpreter(version):
    return ROOT / f"build/python/{version}/bin/python3"


def is_python(name):
    return bool(re.search(r" \(.*\)$", name))


def python_side(stacks):
    """Only the Python frames and the marks among them, as names without their class and file."""
    sides = Stacks()
    for stack, count in stacks.items():
        first = next((at for at, name in enumerate(stack) if is_python(name)), len(stack))
        names = [it.rsplit(" (", 1)[0].split(".")[-1] for it in stack if is_python(it)]
        is_cut = bool(names) and stack[first - 1] in ("[truncated]", "[dropped]")
        sides[(*["[truncated]"] * is_cut, *names)] += count
    return sides


def grade(stacks):
    """Of the samples in the script: how many are whole and right, and the stacks that are wrong."""
    sides = python_side(stacks.where(lambda stack: any(it.endswith("(modem.py)") for it in stack)))
    sides = sides.where(
        lambda stack: (len(stack) > 2 or stack[0] != "<module>") and "_find_and_load" not in stack
    )
    whole = sides.where(lambda stack: stack[0] != "[truncated]")
    wrong = whole.where(
        lambda stack: (
            stack[0] != "<module>"
            or any(
                b not in CALLS.get(a, "").split() for a, b in zip(stack, stack[1:], strict=False)
            )
        )
    )
    return whole.total() - wrong.total(), wrong


def line_of(comment):
    return next(n for n, it in enumerate(MODEM.read_text().splitlines(), 1) if it.endswith(comment))
