"""The accounts can fail, and the closing summary agrees with the profile."""

import re

import pytest

from support import otlp
from support.agent import BUSY, PYTHON, check_accounts, wait_for
from support.meddling import skip_one_call
from support.receivers import free_port


def unaccounted(samples):
    return (
        samples["taken"]
        - samples["delivered"]
        - sum(samples["dropped"].values())
        - samples["pending"]
    )


@pytest.mark.parametrize(
    ("function", "sinks"),
    [
        ("nb_stack_builder_add", "file"),
        ("nb_ram_spool_add", "endpoint"),
        ("nb_store_add", "store"),
        ("nb_store_add", "store and outage"),
    ],
)
def test_a_planted_loss_fails_the_check(agent, programs, spawn, receiver, store, function, sinks):
    options = {
        "file": [],
        "endpoint": ["--otlp-endpoint", receiver.address],
        "store": ["--store", store.path],
        "store and outage": ["--store", store.path, "--otlp-endpoint", f"127.0.0.1:{free_port()}"],
    }[sinks]
    worker = spawn(programs.worker("alpha"), "600000")
    run = agent.start(*options, "-p", worker.pid, "--flush-interval", 50)
    assert unaccounted(run.stats_so_far()["samples"]) == 0
    skip_one_call(run.process.pid, function, 0)
    run.process.terminate()
    run.process.wait()
    stats = run.stats_so_far()
    missing = unaccounted(stats["samples"])
    assert missing > 0 and f"; {missing} unaccounted for" in run.paths[1].read_text()
    with pytest.raises(AssertionError):
        check_accounts(stats)


def test_what_is_owed_at_the_end_is_counted_in_the_store_itself(agent, programs, spawn, store):
    options = ["--store", store.path, "--otlp-endpoint", f"127.0.0.1:{free_port()}"]
    run = agent.start(
        *options, "-p", spawn(programs.worker("alpha"), "600000").pid, "--flush-interval", 50
    )
    run.stats_so_far()
    skip_one_call(run.process.pid, "nb_encoder_put", 0)
    samples = run.stop().stats["samples"]
    assert samples["pending"] == store.count() and samples["dropped"]["store_damaged"] > 0


@pytest.mark.parametrize("stores", [False, True])
def test_they_add_up_at_every_flush_of_an_outage(agent, spawn, store, stores):
    options = ["--otlp-endpoint", f"127.0.0.1:{free_port()}", "--on-cpu", "--off-cpu", "-f", 999]
    options += ["--store", store.path] * stores + ["--flush-interval", 20, "--exit-timeout", 0]
    run, seen = agent.start(*options, "-p", spawn(PYTHON, "-I", BUSY, "600").pid), {}
    while len(seen) < 25:
        stats = run.stats_so_far()
        seen[stats["windows"]] = stats["samples"]
    run.stop(status=0 if stores else 1)
    assert sum(unaccounted(samples) != 0 for samples in seen.values()) <= 1  # a tick on its way
    assert seen[max(seen)]["pending"] > 100


@pytest.mark.parametrize("way", ["queue", "store", "budget"])
def test_with_several_types_as_many_arrive_as_are_delivered(agent, receiver, collector, store, way):
    options = {
        "queue": [],
        "store": ["--store", store.path],
        "budget": ["--upload-budget", "40KB/s"],
    }
    types = [
        "--on-cpu",
        "--off-cpu",
        "--heap",
        "--heap-sample-bytes",
        "4K",
        "--flush-interval",
        100,
    ]
    run = agent.run(
        *types, *options[way], "--otlp-endpoint", collector, "--", PYTHON, "-I", BUSY, 0.5
    )
    arrived = receiver.samples()
    assert len(arrived) == run.stats["samples"]["delivered"] > 100
    assert sum(sample.kind != "cpu" for sample in arrived) == run.stats["samples"]["totals"]
    assert otlp.totals_of(receiver.requests)["alloc_space"].total() == run.of("alloc_space").total()


def test_the_summary_gives_each_types_share_of_dropped_frames(agent):
    types = ["--on-cpu", "--heap", "--heap-sample-bytes", "1K", "-f", 2000]
    run = agent.run(*types, "--", PYTHON, "-I", BUSY, 1, spare_kib=0)
    said = float(re.search(r"([\d.]+)% of alloc_space ends in \[dropped\]", run.stderr)[1])
    assert said == pytest.approx(100 * run.of("alloc_space").share("[dropped]"), abs=0.1)
    for mark, words in (("[truncated]", r"\[truncated\]"), ("[dropped]", r"end in \[dropped\]")):
        said = re.search(rf"; (\d+) {words}", run.stderr)
        assert int(said[1] if said else 0) == run.of("cpu").having(mark).total()
    assert "a larger --memory keeps more" in run.stderr


def test_more_memory_is_not_advised_for_a_stack_that_no_budget_would_hold(agent, programs):
    program = programs.deep("worker.c", "-DWORK=alpha", "-DDEPTH_KIB=300")
    run = agent.run("-f", 499, "--", program, 300)
    cut = run.stacks.having("[truncated]").total()
    assert cut > 100 and f"; {cut} [truncated]" in run.stderr and "--memory" not in run.stderr


def test_the_limit_on_files_that_is_advised_is_enough_and_a_lower_one_is_named(
    agent, programs, tmp_path
):
    plug_in = programs.plugin("alpha").read_bytes()
    for number in range(60):
        (tmp_path / f"{number}.so").write_bytes(plug_in)
    script = f"import ctypes; [ctypes.CDLL(f'{tmp_path}/{{n}}.so').alpha(5) for n in range(60)]"
    work = ["-f", 999, "--", PYTHON, "-I", "-c", script]

    refused = agent.start(*work, prefix=["prlimit", "--nofile=40"])
    wait_for(lambda: refused.process.poll() is not None)
    advised = int(re.search(r"ulimit -n (\d+)", refused.paths[1].read_text())[1])
    run = agent.run(*work, prefix=["prlimit", f"--nofile={advised}"])
    assert run.stacks.share("[truncated]") < 0.05 and "ulimit" not in run.stderr
    work = ["-f", 999, "--", *programs.in_libraries(600, 1)]  # closed files are lost at its exit
    run = agent.run(*work, prefix=["prlimit", "--nofile=90"])
    assert run.stats["stacks"]["truncated"]["unknown_mapping"] > 0
    assert int(re.search(r"\(run ulimit -n (\d+)\)", run.stderr)[1]) == pytest.approx(
        advised, rel=0.05
    )
