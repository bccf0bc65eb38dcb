"""Prints core/python/layouts.c, from the headers of each version of CPython.

python_layouts.py PREFIX...: each prefix holds an installation for x86-64, such as ./dev makes."""

import struct
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

# The 64-bit architectures lay these structs out alike. Of the 32-bit ones, only ARM is supported.
COMPILERS = {8: "gcc", 4: "arm-linux-gnueabihf-gcc"}
WORD_SIZED = ["LONG", "VOID_P", "SIZE_T", "UINTPTR_T", "PTHREAD_T"]

HEAD = """/* Made from CPython's headers by ./dev layouts. Do not edit it. */
#include "python/layouts.h"

/* clang-format off */
const struct nb_python_version nb_python_versions[] = {"""

TAIL = """};
/* clang-format on */

const size_t nb_python_version_count = NB_COUNT(nb_python_versions);"""


def at(struct_name: str, field: str) -> str:
    return f"offsetof({struct_name}, {field})"


def thread_fields(minor: int) -> dict[str, str]:
    runtime, interpreter, thread = "_PyRuntimeState", "PyInterpreterState", "PyThreadState"
    head = at(runtime, "interpreters.head")
    fields = {
        "runtime_interpreters": head,
        "interpreters_main": f"{at(runtime, 'interpreters.main')} - {head}",
        "interpreter_threads": at(interpreter, "threads.head" if minor >= 11 else "tstate_head"),
        "thread_next": at(thread, "next"),
        "thread_id": at(thread, "native_thread_id" if minor >= 11 else "thread_id"),
    }
    if minor <= 10:
        return fields | {
            "runtime_main_thread": at(runtime, "main_thread"),
            "thread_frame": at(thread, "frame"),
        }
    if minor <= 12:
        return fields | {
            "thread_frame": at(thread, "cframe"),
            "cframe_frame": at("_PyCFrame", "current_frame"),
            "cframe_previous": at("_PyCFrame", "previous"),
        }
    return fields | {"thread_frame": at(thread, "current_frame")}


def frame_fields(minor: int) -> dict[str, str]:
    if minor <= 10:
        names = {"frame_previous": "f_back", "frame_code": "f_code", "frame_instruction": "f_lasti"}
        return {key: at("PyFrameObject", name) for key, name in names.items()}
    frame = "_PyInterpreterFrame"
    owner = "FRAME_OWNED_BY_INTERPRETER" if minor >= 14 else "FRAME_OWNED_BY_CSTACK"
    return {
        "frame_previous": at(frame, "previous"),
        "frame_code": at(frame, "f_executable" if minor >= 13 else "f_code"),
        "frame_instruction": at(frame, "instr_ptr" if minor >= 13 else "prev_instr"),
        "code_instructions": at("PyCodeObject", "co_code_adaptive"),
    } | ({"frame_owner": at(frame, "owner"), "entry_owner": owner} if minor >= 12 else {})


def object_fields(minor: int) -> dict[str, str]:
    return {
        "code_flags": at("PyCodeObject", "co_flags"),
        "generator_flags": "CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR",
        "object_type": at("PyObject", "ob_type"),
        "code_name": at("PyCodeObject", "co_qualname" if minor >= 11 else "co_name"),
        "code_path": at("PyCodeObject", "co_filename"),
        "code_first_line": at("PyCodeObject", "co_firstlineno"),
        "code_lines": at("PyCodeObject", "co_linetable" if minor >= 10 else "co_lnotab"),
        "bytes_size": at("PyVarObject", "ob_size"),
        "bytes_data": at("PyBytesObject", "ob_sval"),
        "string_length": at("PyASCIIObject", "length"),
        "string_state": at("PyASCIIObject", "state"),
        "ascii_data": "sizeof(PyASCIIObject)",
        "compact_data": "sizeof(PyCompactUnicodeObject)",
    }


def own_offset_fields(minor: int) -> dict[str, str]:
    """Where a binary states its own offsets, which a patch release may change."""
    names = {
        "is_free_threaded": "free_threaded",
        "runtime_interpreters": "runtime_state.interpreters_head",
        "interpreter_threads": "interpreter_state.threads_head",
        "thread_id": "thread_state.native_thread_id",
        "thread_frame": "thread_state.current_frame",
    }
    stated = {key: at("_PyRuntimeState", f"debug_offsets.{name}") for key, name in names.items()}
    return stated if minor >= 13 else {}


def compile_data(include: Path, word_size: int, definition: str) -> bytes:
    """Returns the bytes of a constant that is defined against the headers."""
    headers = ["Python.h", "frameobject.h", "internal/pycore_runtime.h", "internal/pycore_interp.h"]
    optional = ["internal/pycore_frame.h", "internal/pycore_interpframe_structs.h"]
    headers += [name for name in optional if (include / name).exists()]
    lines = ["#define Py_BUILD_CORE", '#include "pyconfig.h"']
    for name in [f"SIZEOF_{it}" for it in WORD_SIZED] + ["ALIGNOF_LONG", "ALIGNOF_SIZE_T"]:
        lines += [f"#undef {name}", f"#define {name} {word_size}"]
    lines += ["#undef HAVE_GCC_UINT128_T", "#undef HAVE_GCC_ASM_FOR_X87", "#undef HAVE_CRYPT_H"]
    lines += ["#include <stddef.h>", *(f'#include "{name}"' for name in headers)]
    lines.append(f'__attribute__((section(".wanted"))) const {definition};')
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "wanted.o"
        command = [COMPILERS[word_size], "-w", f"-I{include}", "-xc", "-c", "-", "-o", str(path)]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)
        subprocess.run(["llvm-objcopy", "-O", "binary", "-j", ".wanted", path], check=True)
        return path.read_bytes()


def version_row(include: Path, minor: int, word_size: int) -> str:
    layout = thread_fields(minor) | frame_fields(minor) | object_fields(minor)
    stated = own_offset_fields(minor)
    expressions = [*layout.values(), *stated.values()]

    # A bit-field has no offset, so each is set to 1 in a string of its own.
    bits = ["kind", "compact", "ascii"]
    kind = f"struct {{ PyASCIIObject strings[{len(bits)}]; uint16_t numbers[{len(expressions)}]; }}"
    strings = ", ".join(f"{{.state.{it} = 1}}" for it in bits)
    definition = f"{kind} wanted = {{{{{strings}}}, {{{', '.join(expressions)}}}}}"
    data = compile_data(include, word_size, definition)
    padding = -2 * len(expressions) % word_size
    numbers = struct.unpack_from(f"<{len(expressions)}H", data, -padding - 2 * len(expressions))
    values = {"minor": minor, "word_size": word_size} | dict(zip(layout, numbers, strict=False))
    for index, name in enumerate(bits):
        (state,) = struct.unpack_from(
            "<I", data, index * values["ascii_data"] + values["string_state"]
        )
        values[f"{name}_bit"] = state.bit_length() - 1

    places = dict(zip(stated, numbers[len(layout) :], strict=True)) or {"minor": 0}
    parts = [
        "{" + ", ".join(f".{key}={value}" for key, value in it.items()) + "}"
        for it in (values, places)
    ]
    return textwrap.fill(
        f"{{{', '.join(parts)}}},", 100, initial_indent="    ", subsequent_indent="      "
    )


if __name__ == "__main__":
    includes = [next(Path(prefix).glob("include/python3.*")) for prefix in sys.argv[1:]]
    print(HEAD)
    for minor, include in sorted((int(it.suffix[1:]), it) for it in includes):
        for word_size in COMPILERS:
            print(version_row(include, minor, word_size))
    print(TAIL)
