"""Python's own functions are named, in their places among the native frames."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.agent import PYTHON, ROOT, wait_for
from support.otlp import locations_of, stacks_of
from support.python import (
    LOOP,
    MODEM,
    VERSIONS,
    grade,
    interpreter,
    is_python,
    line_of,
    python_side,
)
from support.views import pprof

EVERY = pytest.mark.parametrize("version", [*VERSIONS, "debian"])
OLD_AND_NEW = pytest.mark.parametrize("version", ["3.9", "3.13"])


def modem(version, seconds, *shapes):
    return [PYTHON if version == "debian" else interpreter(version), "-I", MODEM, seconds, *shapes]


def name_of(version, qualified):
    """Before 3.11, a code object has no qualified name."""
    return f"{qualified.split('.')[-1] if version in ('3.9', '3.10') else qualified} (modem.py)"


@EVERY
def test_stacks_are_whole_and_right(agent, version):
    shapes = ["split", "calls", "generators", "forks", "scripts", "deep", "callbacks", "starts"]
    run = agent.run("-f", 999, "--memory", "16M", "--", *modem(version, 0.25, *shapes))
    right, wrong = grade(run.stacks)
    counts = run.stats["python"]
    print(f"\n{version}: {right} right, {wrong.total()} wrong; {counts}")
    assert right > 1000 and not wrong
    assert counts["whole"] >= 0.99 * sum(counts.values())
    sides = python_side(run.stacks)
    for path in (
        ["forks", "child", "poll"],
        ["größe", "测量", "𠮷"],
        ["relay", "produce"],
        ["descend"] * 121,
    ):
        assert sides.having(*path, "spin").total() > 50, path

    # Python calls C, which calls Python.
    parse, weigh = name_of(version, "Modem.parse"), name_of(version, "Modem.weigh")
    weighing = run.stacks.having(weigh)
    assert weighing.total() > 30 and weighing.share("_start", LOOP, parse, LOOP, weigh) > 0.97


def test_a_generator_that_is_being_resumed_is_never_the_root(agent):
    """In 3.12, its link to its caller is missing for a few instructions."""
    run = agent.run("-f", 9999, "--memory", "64M", "--", *modem("3.12", 2, "generators"))
    right, wrong = grade(run.stacks)
    assert right > 5000 and not wrong


@EVERY
def test_generators_that_pass_on_a_throw(agent, version):
    """3.9 has no link from there to the callers. 3.10 has more frames than calls of its loop."""
    stacks = agent.profile(*modem(version, 0.2, "throws"))
    spinning = python_side(stacks).having("spin")
    if version == "3.10":
        assert spinning.total() == 0 and stacks.having("gen_throw", LOOP, LOOP).total() > 70
        return
    callers = ["<module>", "main", "throws", "repeat", "throw", "outermost"]
    root = ["[truncated]"] if version == "3.9" else callers
    assert spinning.total() > 70
    assert spinning[(*root, "middle", "innermost", "spin")] >= spinning.total() - 1
    in_order = stacks.having("middle (modem.py)", LOOP, "innermost (modem.py)")
    assert in_order.total() >= spinning.total() - 1


@OLD_AND_NEW
def test_threads_and_coroutines_have_their_own_stacks(agent, version):
    sides = python_side(agent.profile(*modem(version, 0.3, "threads", "coroutines")))
    assert (
        sides.having("_bootstrap", "red", "poll", "spin").total()
        == sides.having("poll", "spin").total()
        > 100
    )
    assert (
        sides.having("_bootstrap", "green", "compress").total()
        == sides.having("compress").total()
        > 100
    )
    assert sides.having("main", "run_forever", "serve", "fetch", "spin").total() > 100


def test_a_thread_without_the_lock_is_not_given_the_stack_of_the_thread_that_has_it(agent):
    stacks = agent.profile(*modem("debian", 0.3, "threads"))
    compressing = stacks.having("deflate")
    assert compressing.total() > 100 and compressing.share("compress (modem.py)", "deflate") > 0.98


@OLD_AND_NEW
def test_a_code_object_at_a_freed_ones_address_has_its_own_name(agent, version):
    stacks = agent.run("-f", 1999, "--", *modem(version, 0.5, "reuse")).stacks
    for caller, own, other in (("odd", "one", "two"), ("even", "two", "one")):
        under = stacks.having(f"{caller} (modem.py)")
        assert under.having(f"{own} ({own}.py)").total() > 200
        assert not [name for name in under.names() if other in re.findall(r"\w+", name)]


@OLD_AND_NEW
def test_after_128_frames_a_stack_is_marked(agent, version):
    run = agent.run("-f", 499, "--python", "only", "--", *modem(version, 0.3, "too_deep"))
    deepest = run.stacks.where(lambda stack: stack[-1] == "spin (modem.py)")
    assert deepest.total() > 100 and run.stats["python"]["truncated"] >= deepest.total()
    assert {(stack[1], len(stack)) for stack in deepest} == {("[truncated]", 130)}


def test_mixed_has_every_frame_of_off_and_of_only(agent):
    def commonest(mode):
        run = agent.run("-f", 499, "--python", mode, "--", *modem("debian", 0.3, "scripts"))
        return run.stacks.where(lambda it: it[-1] in (LOOP, "spin (modem.py)")).most_common(1)[0][0]

    mixed, only = commonest("mixed"), commonest("only")
    assert tuple(it for it in mixed if not is_python(it)) == commonest("off")
    assert (mixed[0], *filter(is_python, mixed)) == only and len(only) == 9


def test_a_packages_own_file_is_shown_with_its_package(agent, tmp_path):
    (tmp_path / "radio").mkdir()
    shutil.copy(MODEM, tmp_path / "radio/__init__.py")
    stacks = agent.profile(PYTHON, "-I", tmp_path / "radio/__init__.py", 0.2, "split")
    assert stacks.having("Modem.poll (radio/__init__.py)").total() > 20


def test_a_running_process_in_a_container(agent, spawn):
    parent = spawn(
        "unshare", "--pid", "--fork", "--kill-child", *map(str, modem("debian", 600, "threads"))
    ).pid
    with open(f"/proc/{parent}/task/{parent}/children") as children:
        pid = wait_for(lambda: children.seek(0) or children.read()).strip()
    wait_for(lambda: "yes  Python 3.11" in agent.bare("check", "--pid", pid).stdout)
    run = agent.run("-p", pid, "-t", 700)
    assert python_side(run.stacks).having("red", "spin").total() > 20


def test_an_interpreter_that_is_a_library_of_another_program(agent, programs):
    home = interpreter("3.10").parents[1]
    program = programs.build(
        "embedder.c", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lpython3.10"
    )
    right, wrong = grade(agent.profile("env", f"PYTHONHOME={home}", program, MODEM, 0.3, "split"))
    assert right > 100 and not wrong


@pytest.mark.parametrize("version", ["3.12", "3.13"])
def test_the_callers_of_perf_trampolines_are_whole(agent, version):
    stacks = agent.profile(interpreter(version), "-X", "perf", *modem(version, 0.4, "split")[1:])
    spinning = stacks.having("spin (modem.py)")
    assert spinning.total() > 100 and spinning.share("_start", "main (modem.py)") > 0.97
    assert any(name.startswith("py::spin:") for name in spinning.names())


@OLD_AND_NEW
def test_waits_allocations_and_events(agent, version):
    options = ["--off-cpu", "--heap", "-e", "tracepoint:syscalls:sys_enter_getppid"]
    run = agent.run(*options, "--", *modem(version, 0, "probes"))
    assert run.of("off_cpu").having("main (modem.py)", "nap (modem.py)").total() > 150_000
    assert run.of("inuse_space").having("main (modem.py)", "hoard (modem.py)").total() >= 20 << 20
    assert run.of("events").having("main (modem.py)", "ask (modem.py)").total() == 20


# ---- Paths and lines ----


def lines_in_pprof(path):
    raw = pprof(path, "-raw")
    return set(re.findall(r" (\S+ \(modem.py\)) ([^\s:]+):(\d+)", raw))


@EVERY
def test_pprof_has_paths_and_lines_and_other_files_have_functions(agent, version, tmp_path):
    run = agent.run(
        "-f",
        499,
        "-o",
        tmp_path / "out.pprof",
        "--flush-interval",
        100,
        "--",
        *modem(version, 0.4, "split"),
    )
    found = lines_in_pprof(tmp_path / "out.pprof")
    poll = name_of(version, "Modem.poll")
    assert ("spin (modem.py)", str(MODEM), str(line_of("the hot line"))) in found
    known = {int(line) for name, _, line in found if name == poll} - {0}
    assert line_of("the call in poll") in known and known <= {
        line_of("the call in poll") - n for n in (0, 1)
    }
    assert len(run.folded.read_text().splitlines()) == len(run.stacks)


@pytest.mark.parametrize("version", VERSIONS)
def test_line_tables_are_read_as_python_reads_them(version, programs):
    sources = [ROOT / "core/python/line_table.c", ROOT / "core/base/cursor.c", f"-I{ROOT}/core"]
    decoder = programs.build("decode_lines.c", *sources)
    truth = subprocess.check_output(
        [interpreter(version), MODEM.with_name("line_tables.py")], text=True
    )
    assert truth.count("\n") > 100
    assert subprocess.check_output([decoder], input=truth, text=True).split("\n") == truth.split(
        "\n"
    )


def test_the_store_and_a_collector_get_paths_and_lines(agent, store, receiver, collector, tmp_path):
    options = ["--store", store.path, "--otlp-endpoint", collector, "--flush-interval", 100]
    run = agent.run(*options, "-f", 499, "--", *modem("debian", 0.4, "split"))
    assert store.stacks() == run.stacks == stacks_of(receiver.samples())
    hot = ("spin (modem.py)", str(MODEM), line_of("the hot line"))
    assert (*hot, "cpython") in {
        it for request in receiver.requests for it in locations_of(request)
    }
    store.command("query", "-o", tmp_path / "out.pprof")
    assert (*hot[:2], str(hot[2])) in lines_in_pprof(tmp_path / "out.pprof")


def test_pythons_frames_have_their_own_colours(agent, tmp_path):
    agent.run("-o", tmp_path / "out.svg", "--", *modem("debian", 0.3, "split"))
    boxes = re.findall(
        r"<title>(.*?) \(\d+ sample.*?fill=\"(#\w+)", (tmp_path / "out.svg").read_text()
    )
    python, rest = (
        {colour for name, colour in boxes if is_python(name) == it} for it in (True, False)
    )
    assert python and rest and not python & rest


def test_a_script_can_be_the_service(agent, receiver, tmp_path):
    (tmp_path / "loop.sh").write_text("i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done")
    script = f"sh {tmp_path}/loop.sh; {PYTHON} -I {MODEM} 0.2 split"
    agent.run(
        "--service-from", "script", "--otlp-endpoint", receiver.address, "--", "sh", "-c", script
    )
    assert {"loop.sh", "modem.py"} <= {
        it.resource["service.name"] for it in receiver.checked_samples()
    }


# ---- Refusals ----


def changed_copy(source, tmp_path, own, other):
    """An interpreter that works as before, but states something else about itself."""
    shutil.copy(source, tmp_path / "python3")
    (tmp_path / "python3").write_bytes(Path(source).read_bytes().replace(own, other))
    return tmp_path / "python3"


@pytest.mark.parametrize("claim", ["version", "free-threaded"])
def test_an_interpreter_that_is_not_known_has_native_stacks_and_one_line(agent, tmp_path, claim):
    source = interpreter("3.13")
    printed = subprocess.check_output([source, "-c", "import sys; print(sys.hexversion)"])
    version = int(printed).to_bytes(8, "little")
    if claim == "version":
        program = changed_copy(source, tmp_path, version, version[:2] + b"\x63" + version[3:])
    else:
        program = changed_copy(
            source, tmp_path, b"xdebugpy" + version + b"\0", b"xdebugpy" + version + b"\1"
        )
    script = f"for i in 1 2; do PYTHONHOME={source.parents[1]} {program} {MODEM} 0.2 split; done"
    run = agent.run("--", "sh", "-c", script)
    assert run.stacks.share("_start", LOOP) > 0.7 and not any(map(is_python, run.stacks.names()))
    notice, _summary = run.stderr.splitlines()
    assert ("Python 3.99" if claim == "version" else "free-threaded") in notice


def test_the_least_budget_has_native_stacks_and_one_line(agent):
    run = agent.run("--", *modem("debian", 0.3, "split"), spare_kib=0)
    assert run.stacks.share("_start", LOOP) > 0.7 and not any(map(is_python, run.stacks.names()))
    assert "--memory is too small" in run.stderr.splitlines()[0]


def test_check_tells_a_process_that_is_not_python(agent, spawn):
    result = agent.bare("check", "--pid", str(spawn("sleep", "600").pid))
    assert result.returncode == 0 and "no CPython is recognized in it" in result.stdout


def test_the_offsets_are_those_of_the_headers():
    homes = [interpreter(version).parents[1] for version in VERSIONS]
    made = subprocess.check_output(
        [PYTHON, "-B", ROOT / "tools/python_layouts.py", *homes], text=True
    )
    assert made == (ROOT / "core/python/layouts.c").read_text()
