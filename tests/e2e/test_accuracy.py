"""The numbers can be trusted, at the default settings."""

import re
import time

import pytest

from support.agent import BUSY, PYTHON


def test_stock_python_unwinds_whole_and_its_count_matches_its_cpu_time(agent):
    run = agent.run("--", PYTHON, "-I", BUSY, 10)
    cpu_seconds = float(re.search(r"used ([\d.]+) s", run.stdout)[1])
    assert run.stacks.where(lambda stack: stack[1] == "_start").total() >= 0.99 * run.stacks.total()
    assert run.stacks.total() == pytest.approx(cpu_seconds * 99, rel=0.05)
    assert run.stacks.share("Py_BytesMain", "_PyEval_EvalFrameDefault", "deflate") > 0.02


def test_a_split_of_60_30_10_reads_so(agent, programs):
    stacks = agent.run("--", programs.build("split.c"), 100).stacks
    for function, share in {"sixty": 0.6, "thirty": 0.3, "ten": 0.1}.items():
        assert stacks.share("main", function) == pytest.approx(share, abs=0.03)


def test_processes_shorter_than_a_period_get_their_share(agent, programs):
    script = f"for i in $(seq 600); do {programs.worker('alpha')} 5; done"
    stacks = agent.run("--", "sh", "-c", script).stacks
    assert stacks.having("alpha", "_start", "main", "alpha").total() == pytest.approx(297, rel=0.2)


def test_samples_carry_their_real_time(agent, programs, receiver):
    alpha, beta = programs.worker("alpha"), programs.worker("beta")
    before = time.time_ns()
    script = f"{alpha} 300; date +%s%N; sleep 0.2; date +%s%N; {beta} 300"
    run = agent.run("--otlp-endpoint", receiver.address, "--", "sh", "-c", script)
    alpha_end, beta_start = map(int, run.stdout.split())

    def times(thread):
        return [sample.time_ns for sample in receiver.samples() if sample.thread == thread]

    rounding = 2_000_000 + 2**22  # the milliseconds of two clocks, and half of the unit at 99 Hz
    assert before < min(times("alpha")) < max(times("alpha")) <= alpha_end + rounding
    assert beta_start - rounding <= min(times("beta")) < max(times("beta")) < time.time_ns()
    assert len(set(times("alpha"))) > 20


@pytest.mark.parametrize("hertz", [999, 4999])
def test_a_cpu_budget_lowers_the_frequency_and_totals_stay_true(agent, receiver, store, hertz):
    sinks = ["--otlp-endpoint", receiver.address, "--store", store.path]
    run = agent.run(*sinks, "--cpu-budget", "0.01%", "-f", hertz, "--", PYTHON, "-I", BUSY, 3)
    assert run.stats["sampler"]["weight"] > 10 and "--cpu-budget" in run.stderr
    assert run.stacks.total() == pytest.approx(hertz * float(run.stdout.split()[1]), rel=0.2)
    assert run.stats["samples"]["dropped"]["window_full"] == 0
    assert len(receiver.checked_samples()) == store.count() == run.stacks.total()
