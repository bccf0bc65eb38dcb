"""Prints the line tables of a large module, and each instruction's line as Python has it."""

import argparse
import dis
import sys


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            yield from code_objects(constant)


def lines_of(code):
    if sys.version_info >= (3, 10):  # noqa: UP036
        return [line or 0 for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    starts, lines = dict(dis.findlinestarts(code)), [code.co_firstlineno]
    for offset in range(0, len(code.co_code), 2):
        lines.append(starts.get(offset, lines[-1]))
    return lines[1:]


with open(argparse.__file__, encoding="utf-8") as source:
    module = compile(source.read(), "argparse.py", "exec")
for it in code_objects(module):
    table = getattr(it, "co_linetable", None) or getattr(it, "co_lnotab", b"")
    print(sys.version_info.minor, it.co_firstlineno, f"x{table.hex()}", *lines_of(it))
