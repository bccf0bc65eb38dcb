"""Stacks that ordinary unwind tables do not describe. A guest runs tests/qemu/on-odd-stacks."""

import pytest

from support.agent import ROOT, Stacks
from support.boards import DEBIAN_ARCH, run_on_board
from support.odd_stacks import (
    assert_callers,
    check_alternate_stack,
    check_assembly,
    check_fiber,
    check_go,
    user_frames,
)
from support.programs import TRIPLES

pytestmark = [pytest.mark.board, pytest.mark.slow]

MATRIX = [
    ("armv7", "bookworm"),
    ("aarch64", "bookworm"),
    ("aarch64", "bullseye"),
    ("armv7", "bullseye"),
    ("armv7", "trixie"),
    ("riscv64", "trixie"),
]
GO_ARCH = {"aarch64": "arm64", "armv7": "arm", "riscv64": "riscv64"}
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def build_programs(programs, preset):
    for_go = f"GOARCH={GO_ARCH[preset]} CGO_ENABLED=1 CC={TRIPLES[preset]}-gcc"
    library = programs.build_for(
        preset, "worker.c", "-DWORK=alpha", "-shared", "-fPIC", "-Wl,-soname,libalpha.so"
    )
    files = {
        "nanobee": ROOT / f"build/{preset}/nanobee",
        "odd_stacks": programs.build_for(preset, "odd_stacks.c", *NO_TABLES),
        "calls_c": programs.build("calls_c.go", environment=for_go),
        "plt": programs.build_for(preset, "plt.c", library),
        "libalpha.so": library,
    }
    if preset != "armv7":  # uprobes cannot be put on its C library, which is Thumb code
        files["heap"] = files["odd_stacks"]
    return files


@pytest.fixture(scope="module", params=MATRIX, ids="-".join)
def out(request, tmp_path_factory, programs):
    preset, suite = request.param
    guest = (preset, f"{suite}-{DEBIAN_ARCH[preset]}", build_programs(programs, preset))
    return run_on_board(tmp_path_factory.mktemp(preset), *guest, "on-odd-stacks", {}, ["-m", "256"])


def stacks_in(out, name):
    return Stacks.from_folded(out / f"{name}.folded")


def test_assembly_generated_code_and_fibers(out):
    stacks = stacks_in(out, "plain")
    check_assembly(stacks)
    assert_callers(stacks, "_start", ["main", "private_code", "run_copy", "copy of framed"], 0.9)
    check_fiber(stacks)


def test_a_plt_stub(out):
    assert_callers(stacks_in(out, "plt"), "_start", ["main", "caller", "nothing@plt"], least=1)


def test_a_handler_on_an_alternate_stack(out):
    check_alternate_stack(stacks_in(out, "alternate"), 0.7)


def test_pages_that_were_never_touched(out):
    assert_callers(stacks_in(out, "hole"), "_start", ["main", "hole", "with_buffer", "leaf"], 0.7)
    assert stacks_in(out, "waits").having("nap").share("_start", "hole_in_wait", "nap") > 0.7


def test_go_across_its_stacks(out):
    check_go(stacks_in(out, "go"), 0.8)


def test_cpu_samples_under_the_allocators_probes(out):
    assert (out / "heap.log").exists() != out.parent.name.startswith("armv7")
    for path in out.glob("heap.cpu.folded"):
        stacks = user_frames(Stacks.from_folded(path))
        assert stacks.having("[uprobes]").total() > 5
        assert stacks.share("[truncated]") < 0.03, stacks.having("[truncated]")


def test_threads_that_were_asleep_before_the_start(out):
    stacks = stacks_in(out, "asleep").where(lambda it: it[0] in ("sleep", "cat", "perl", "other"))
    stacks = stacks.where(lambda stack: not stack[-1].endswith("_[k]"))  # so, read from /proc
    assert len({stack[0] for stack in stacks}) == 4
    assert "[truncated]" not in stacks.names(), stacks.having("[truncated]")


def test_children_that_have_not_touched_their_stacks(out, request):
    if "armv7-bullseye" in request.node.name:
        pytest.xfail("this kernel copies a stack for an exiting process whose memory has gone")
    stacks = user_frames(stacks_in(out, "forks"))
    assert stacks.total() > 200 and stacks.share("[truncated]") < 0.05, stacks.having("[truncated]")
