"""--heap, on programs that know what they allocate."""

import re
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import otlp
from support.agent import wait_for
from support.memory import measure
from support.store import Store, decode
from support.symbols import output_of

MIB = 1 << 20
FINE = ["--heap", "--heap-sample-bytes", "16K"]


@pytest.mark.parametrize("kind", ["glibc", "glibc-static", "musl", "musl-static"])
def test_every_function_and_fork_and_exec(agent, programs, kind):
    flags = ["-static"] if "static" in kind else []
    program = programs.build("allocs.c", *flags, compiler="musl-gcc" if "musl" in kind else None)
    run = agent.run("--heap", "--", program, "family")
    kept = dict.fromkeys(["outgrown_0", "before_exec_0"], 0)
    for stack, size in run.of("inuse_space").items():
        name = next((name for name in reversed(stack) if re.search(r"_\d$", name)), None)
        kept |= {name: size} if name else {}
    assert len(kept) == 11 and all(size == int(name[-1]) * MIB for name, size in kept.items()), kept
    assert run.of("alloc_space").having("main", "before_exec_0").total() == 10 * MIB
    assert run.of("alloc_objects").having("main", "realloc_2").total() == 2


def test_a_leak_is_on_top_of_what_is_in_use_and_what_is_freed_is_absent(agent, programs, tmp_path):
    options = [*FINE, "-o", tmp_path / "flame.svg", "--top", "--flush-interval", 300]
    run = agent.run(*options, "--", programs.build("allocs.c"), "mixed", 14_000)
    in_use, allocated = run.of("inuse_space"), run.of("alloc_space")
    assert in_use.having("main", "leaks").total() == pytest.approx(28e6, rel=0.1)
    assert run.of("inuse_objects").having("leaks").total() == pytest.approx(14_000, rel=0.1)
    assert in_use.share("leaks") > 0.99 and not in_use.having("frees_all")
    assert allocated.having("frees_all").total() == pytest.approx(84e6, rel=0.1)
    assert run.stats["windows"] > 1

    assert re.search(r"inuse_space  function\n.*% +2\d\.\d MiB  leaks\n", run.stdout)
    graph = ElementTree.parse(tmp_path / "flame.inuse_space.svg")
    assert " MiB, 100.00%" in next(graph.iter("{http://www.w3.org/2000/svg}title")).text
    assert len(list(tmp_path.glob("flame*.svg"))) == 4


def test_terabytes_reach_the_file_the_store_and_the_receiver(agent, programs, receiver, tmp_path):
    store = Store(tmp_path / "store")
    options = ["--heap", "--store", store.path, "--otlp-endpoint", receiver.address]
    run = agent.run(*options, "--", programs.build("allocs.c"), "huge", 60_000)
    allocated = run.of("alloc_space")
    assert allocated.total() == (20 + 256 * 60_000) * MIB
    assert run.of("inuse_space").having("main", "leaks").total() == 20 * MIB
    assert not any(run.stats["samples"]["dropped"].values())
    assert otlp.totals_of(receiver.requests)["alloc_space"] == allocated
    assert store.stacks("--type", "alloc_space") == allocated
    assert decode(store)[0]["allocs", "alloc_space"] == allocated


def test_large_blocks_are_exact_in_a_burst_and_after_it(agent, programs):
    run = agent.run("--heap", "--", programs.build("allocs.c"), "burst", 100)
    for kind, unit, last in (("space", MIB, 3 * MIB), ("objects", 1, 1)):
        for stacks in (run.of(f"alloc_{kind}"), run.of(f"inuse_{kind}")):
            assert stacks.having("_start", "main", "bursts").total() == 100 * unit
            assert stacks.having("_start", "main", "leaks").total() == last
            assert stacks.total() == 100 * unit + last


def run_while_stopped(agent, spawn, options, *command):
    """The agent reads nothing while the command works, so its rings fill."""
    process = spawn(*map(str, command))
    stat = Path(f"/proc/{process.pid}/stat")
    wait_for(lambda: re.search(r"\(allocs.*\) S ", stat.read_text()))  # in its first rest
    process.send_signal(signal.SIGSTOP)
    run = agent.start(*options, "-p", process.pid).wait_until_sampling()
    run.process.send_signal(signal.SIGSTOP)
    process.send_signal(signal.SIGCONT)
    process.wait()
    run.process.send_signal(signal.SIGCONT)
    return run.finish()


def test_large_blocks_that_find_the_ring_full_are_counted_under_dropped(agent, programs, spawn):
    command = ["taskset", 1, programs.build("allocs.c"), "burst", 1000, 200]
    run = run_while_stopped(agent, spawn, ["--heap"], *command)
    dropped = run.stats["stacks"]["dropped"]
    assert 0 < dropped <= 901 and "[dropped]" in run.stderr
    for kind in ("alloc", "inuse"):
        stacks = run.of(f"{kind}_space")
        assert stacks.having("main", "bursts").total() == (1001 - dropped) * MIB
        assert stacks.having("[dropped]").total() == (dropped + 2) * MIB
        assert run.of(f"{kind}_objects").total() == 1001


def test_small_blocks_that_find_the_ring_full_keep_their_totals(agent, programs, spawn):
    command = ["taskset", 1, programs.build("allocs.c"), "mixed", 10_000, 200]
    run = run_while_stopped(agent, spawn, FINE, *command)
    assert run.of("alloc_space").share("[dropped]") > 0.5
    assert run.of("alloc_space").total() == pytest.approx(80e6, rel=0.1)
    assert run.of("alloc_objects").total() == pytest.approx(20_000, rel=0.2)
    assert run.of("inuse_space").total() == pytest.approx(20e6, rel=0.2)


def test_a_running_process_has_a_snapshot_in_each_window(agent, programs, spawn, receiver):
    process = spawn(programs.build("allocs.c"), "mixed", "2000", "1000")
    options = [*FINE, "--otlp-endpoint", receiver.address, "--flush-interval", 200]
    run = agent.run(*options, "-p", process.pid)
    receiver.checked_samples()
    snapshots = [otlp.totals_of([request])["inuse_space"].total() for request in receiver.requests]
    snapshots = [size for size in snapshots if size]
    assert len(snapshots) > 3 and snapshots[-3:] == [run.of("inuse_space").total()] * 3
    assert snapshots[-1] == pytest.approx(4e6, rel=0.35)


def test_early_flushes_send_no_snapshot_and_forget_no_process(agent, programs, receiver, store):
    allocs, worker = programs.build("allocs.c"), programs.worker("work")
    script = f"{allocs} burst 5; {worker} 3000; exec {allocs} burst 2"
    options = ["--heap", "--on-cpu", "-f", 1999, "--flush-interval", "1h", "--store", store.path]
    run = agent.run(*options, "--otlp-endpoint", receiver.address, "--", "sh", "-c", script)
    assert run.stats["early_flushes"] > 0
    sent = otlp.totals_of(receiver.requests)["inuse_space"]
    for stacks in (sent, run.of("inuse_space"), store.stacks("--type", "inuse_space")):
        assert stacks.having("main", "bursts").total() == 7 * MIB
        assert stacks.having("main", "leaks").total() == 6 * MIB
    assert len({s.time_ns // 10**7 for s in receiver.samples() if s.kind == "inuse_space"}) == 1


def test_blocks_beyond_the_table_are_counted(agent, programs):
    options = ["--heap", "--heap-sample-bytes", 1000]
    run = agent.run(*options, "--", programs.build("allocs.c"), "mixed", 20_000, spare_kib=0)
    assert run.stats["memory"]["high_water"]["heap_blocks"]["overflows"] > 0
    assert "sampled blocks not tracked" in run.stderr
    assert run.of("alloc_space").total() == pytest.approx(160e6, rel=0.15)


def test_every_type_at_once_goes_through_a_real_collector_within_the_budget(
    agent, programs, collector, receiver, tmp_path
):
    program, done = programs.build("allocs.c"), tmp_path / "done"
    script = f"{program} mixed 3000; {program} asks 777; touch {done}; exec sleep 30"
    options = ["--on-cpu", "--off-cpu", "--heap", "-e", "tracepoint:syscalls:sys_enter_getppid"]
    run = agent.start(*options, "--otlp-endpoint", collector, "-f", 499, "--", "sh", "-c", script)
    wait_for(done.exists)
    cost = measure(run.process.pid)
    run.stop(status=143)
    assert sum(cost.values()) <= 4 << 20

    sent = otlp.totals_of(receiver.requests)
    assert len(sent) == 7 and sent["events"].having("main", "asks").total() == 777
    for kind, stacks in sent.items():
        scale = 1000 if kind == "off_cpu" else 1
        assert stacks == {stack: n * scale for stack, n in run.of(kind).items()}, kind


def test_what_cannot_be_profiled_says_why(agent, programs, spawn, tmp_path):
    output_of("strip", "-o", tmp_path / "bare", programs.worker("alpha", "-static"))
    process = spawn(tmp_path / "bare", "60000")
    wait_for(lambda: "bare" in Path(f"/proc/{process.pid}/maps").read_text())
    for options, status, words in [
        (["--heap", "-p", str(process.pid)], 1, "a static program needs its symbols"),
        (["--heap", "--", tmp_path / "bare", "1"], 1, "a static program needs its symbols"),
        (["--heap", "--cgroup", tmp_path], 2, "give --pid or a command"),
        (["--heap", "--heap-sample-bytes", "0", "--", "true"], 2, "1 samples every"),
    ]:
        result = agent.bare(*options)
        assert result.returncode == status and words in result.stderr, result.stderr
