"""Unwinding, on programs whose call graph is known."""

import re
import subprocess

import pytest

LAYOUTS = {
    "bfd-pie": [],
    "bfd-fixed": ["-no-pie"],
    "bfd-one-segment": ["-Wl,-z,noseparate-code"],
    "bfd-large-pages": ["-Wl,-z,max-page-size=0x200000"],
    "bfd-no-search-table": ["-Wl,--no-eh-frame-hdr"],
    "gold": ["-fuse-ld=gold"],
    "lld-pie": ["-fuse-ld=lld"],
    "lld-fixed": ["-fuse-ld=lld", "-no-pie"],
    "mold": ["-fuse-ld=mold"],
    "static": ["-static"],
    "static-pie": ["-static-pie"],
}


def assert_nearly_all(stacks, *names):
    """Of the samples that reach the last of these frames, there are many and all have them all."""
    inside = stacks.having(names[-1])
    assert inside.total() >= 50, stacks
    assert inside.having(*names) == inside
    assert "[truncated]" not in inside.names()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_linker_and_layout(agent, programs, layout):
    stacks = agent.profile(programs.build("shapes.c", *LAYOUTS[layout]), "interrupted")
    assert_nearly_all(stacks, "_start", "main", "interrupted", "handler", "leaf")


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_inside_a_system_call(agent, programs, flags):
    stacks = agent.profile(programs.build("shapes.c", *flags), "system_calls")
    assert_nearly_all(stacks, "_start", "main", "system_calls", "read", "read_zero_[k]")


@pytest.mark.parametrize("shape", ["realigned", "last_call"])
def test_awkward_frames(agent, programs, shape):
    stacks = agent.profile(programs.build("shapes.c"), shape)
    assert_nearly_all(stacks, "_start", "main", shape, "leaf")


def test_inside_the_vdso(agent, programs):
    stacks = agent.profile(programs.build("shapes.c"), "clock_reads")
    inside = stacks.where(lambda stack: "clock_gettime" in stack[:-1])
    assert inside.total() >= 50
    assert inside.having("_start", "main", "clock_reads", "clock_gettime") == inside


@pytest.mark.parametrize(
    "flags",
    [[], ["-Wl,-z,ibtplt"], ["-fuse-ld=gold"], ["-fuse-ld=lld"], ["-fuse-ld=mold"]],
    ids=["bfd", "bfd-ibt", "gold", "lld", "mold"],
)
def test_inside_a_plt_stub(agent, programs, flags):
    program = programs.build("plt.c", programs.plugin("alpha"), *flags)
    stacks = agent.run("-f", 1999, "--", program).stacks
    # mold has symbols of its own for the stubs
    in_stub = stacks.where(lambda stack: re.fullmatch(r"nothing[@$]plt", stack[-1]))
    assert in_stub.total() >= 5, stacks
    assert in_stub.having("_start", "main", "caller") == in_stub


def test_frame_pointers_stand_in_for_unwind_data(agent, programs):
    flags = ["-O0", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer"]
    stacks = agent.profile(programs.build("shapes.c", *flags), "recursion", 5, 64)
    assert_nearly_all(stacks, "_start", "main", "recursion", *["descend"] * 5, "leaf")


def test_a_signal_frame_of_musl_which_has_no_unwind_data(agent, programs):
    flags = ["-static", "-isystem/usr/include/x86_64-linux-musl", "-Wl,--eh-frame-hdr"]
    stacks = agent.profile(programs.build("shapes.c", *flags, compiler="musl-gcc"), "interrupted")
    inside = stacks.where(lambda stack: stack[-1] == "leaf")
    assert inside.having("main", "interrupted", "__restore_rt", "handler").total() == inside.total()
    assert inside.total() >= 50


def test_code_in_anonymous_memory(agent, programs):
    stacks = agent.profile(programs.build("shapes.c"), "jit")
    assert stacks.share("_start", "main", "jit", "[anonymous]") > 0.9


def test_threads_keep_their_names_and_outlive_the_first(agent, programs):
    stacks = agent.profile(programs.build("shapes.c"), "threads", "red", "green")
    for name in ("red", "green"):
        assert_nearly_all(stacks.where(lambda s, name=name: s[0] == name), "thread_main", "leaf")


@pytest.mark.parametrize("frame_size", [16, 100, 410, 1000])
def test_stacks_copied_at_their_real_length_are_those_of_a_plain_copy(agent, programs, frame_size):
    """Probes take a copy of one size, here the largest."""
    work = ["--", programs.build("shapes.c"), "recursion", 100, frame_size]
    run = agent.run("-f", 299, *work)
    whole = run.stacks.having("_start", "leaf").where(lambda stack: stack[-1] == "leaf")
    assert {stack.count("descend") for stack in whole} == {100}
    assert run.stacks.having("[truncated]", "leaf").total() <= (15 if frame_size > 300 else 0)
    assert run.stats["memory"]["deepest_copy_bytes"] > 100 * frame_size
    if frame_size < 500:
        plain = agent.run("--memory", "32M", "-e", "uprobe:leaf", *work).stacks
        assert whole.keys() == plain.keys()


def test_short_lived_children_have_whole_deep_stacks(agent, programs):
    run = agent.run("-f", 199, "--", programs.build("shapes.c"), "brood", 100, 410)
    assert run.stacks.having("leaf").share("_start", "brood", "leaf") > 0.85


def test_two_cpus_far_pages_do_not_cut_each_others_stacks(agent, programs):
    line = f"{programs.build('shapes.c')} recursion 100 900"
    stacks = agent.run("-f", 299, "--", "sh", "-c", f"{line} & {line}; wait").stacks.having("leaf")
    assert stacks.share("_start") > 0.7


def test_a_deep_stack_that_fits_is_exact(agent, programs):
    stacks = agent.run("--", programs.build("shapes.c"), "recursion", 200, 64).stacks
    assert {stack.count("descend") for stack in stacks.having("_start", "leaf")} == {200}


@pytest.mark.parametrize(
    ("depth", "frame_size", "reason"), [(100, 2000, "stack_too_deep"), (300, 16, "too_many_frames")]
)
def test_a_cut_stack_says_so_and_why(agent, programs, depth, frame_size, reason):
    run = agent.run("--", programs.build("shapes.c"), "recursion", depth, frame_size)
    cut = run.stacks.having("leaf")
    assert {stack[1:3] for stack in cut} == {("[truncated]", "descend")}
    assert run.stats["stacks"]["truncated"][reason] >= cut.total() > 20
    assert "[truncated]" in run.stderr


def test_code_with_neither_unwind_data_nor_frame_pointers(agent, programs):
    program = programs.build("split.c", "-fno-asynchronous-unwind-tables")
    assert_nearly_all(agent.profile(program, 4), "_start", "main", "sixty")


def test_a_frame_with_no_symbol_reads_as_its_function_start(agent, programs, tmp_path):
    program, stripped = programs.build("split.c"), tmp_path / "bare"
    subprocess.run(["strip", program, "-o", stripped], check=True)
    listing = subprocess.run(["nm", program], capture_output=True, text=True, check=True).stdout
    start = {name: int(at, 16) for at, name in re.findall(r"^(\w+) [tT] (\w+)$", listing, re.M)}
    names = [f"bare+{start[function]:#x}" for function in ("_start", "main", "sixty")]
    assert_nearly_all(agent.profile(stripped, 4), *names)


def test_go_while_it_grows_a_stack(agent, programs):
    stacks = agent.profile(programs.build("growth.go"))
    assert stacks.having("main.descend").share("runtime.goexit.abi0") > 0.95
    growing = stacks.having("runtime.copystack")
    assert growing.share("runtime.goexit.abi0", "main.descend", "runtime.morestack.abi0") > 0.7


@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_a_stripped_go_program_is_named_from_its_own_table(agent, programs, mode):
    flags = f"GOFLAGS='-ldflags=-s -buildmode={mode}'"
    stacks = agent.profile(programs.build("growth.go", environment=flags))
    assert stacks.having("runtime.goexit", "main.descend", "main.descend").total() > 50
    assert not [name for name in stacks.names() if name.startswith("growth+")]
