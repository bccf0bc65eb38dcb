"""nanobee query: tables, the chart, and narrowing."""

import re
from datetime import datetime

import pytest

from support.day import HZ, MIB
from support.store import Store
from support.views import Terminal


def values(rows):
    return {row["name"]: row["value"] for row in rows}


@pytest.mark.parametrize("kind", ["cpu", "off_cpu"])
@pytest.mark.parametrize("by", ["process", "thread", "service", "function", "time"])
def test_every_grouping_adds_up_to_the_profile(day, by, kind):
    rows = day.store.answer("--by", by, "--type", kind)
    amounts = [row["value"] for row in rows]
    assert sum(amounts) == day.store.stacks("--type", kind).total() > 0
    assert by == "time" or amounts == sorted(amounts, reverse=True)
    lines = day.store.command("query", "--by", by, "--type", kind).stdout.splitlines()
    assert all(row["name"] in line for row, line in zip(rows, lines[1:], strict=True))


def test_two_processes_of_one_program_are_two_rows(day):
    rows = values(day.store.answer("--by", "process"))
    first, second = (rows[f"alpha ({day.pids[name]})"] for name in ("first", "second"))
    assert (first, second) == pytest.approx((0.6 * HZ, 0.2 * HZ), rel=0.15)
    assert values(day.store.answer("--by", "service"))["alpha"] == first + second


def test_two_threads_of_one_name_are_two_rows(day):
    busier, other = day.store.answer("--by", "thread", "--thread", "twin")
    assert busier["pid"] == other["pid"] == day.pids["twins"]
    assert busier["name"] == f"twin ({busier['tid']})"
    stacks = day.store.stacks("--thread", busier["tid"])
    assert stacks.total() >= busier["value"] and "left" not in stacks.names()
    assert stacks.share("right") > 0.9


def test_the_functions_are_those_of_top(day):
    rows = day.store.answer()
    top = [line.split(maxsplit=3) for line in day.store.command("query").stdout.splitlines()[1:]]
    assert [(row["name"], row["value"]) for row in rows[: len(top)]] == [
        (it[3], int(it[2])) for it in top
    ]
    (main,) = (row for row in rows if row["name"] == "main")
    assert main["total"] == day.store.stacks().having("main").total()


def test_narrowing(day, receiver):
    store, everything = day.store, day.store.stacks()
    matching = {stack: n for stack, n in everything.items() if {"left", "alpha"} & {*stack[1:]}}
    assert store.stacks("--match", "^(left|alpha)$") == matching != everything
    both = ["--pid", day.pids["first"], "-p", day.pids["twins"]]
    assert {row["pid"] for row in store.answer("--by", "process", *both)} == {*both[1::2]}
    narrow = store.stacks(*both, "--match", "alpha")
    assert narrow.total() == pytest.approx(0.6 * HZ, rel=0.15)
    store.command(
        "query", *both, "--match", "alpha", "--type", "cpu", "--otlp-endpoint", receiver.address
    )
    assert len(receiver.samples()) == narrow.total()
    assert [row["pid"] for row in store.sizes("--match", "^python")] == [day.pids["holder"]]
    assert "no sample matches" in store.command("query", "--match", "ALPHA", status=1).stderr


def test_the_chart_has_every_step_and_each_load_at_its_time(day):
    start, end = day.spans["first"][0] - 1, day.spans["twins"][1] + 1
    options = ["--from", f"{start:.3f}", "--to", f"{end:.3f}", "--service", "alpha"]
    rows = day.store.answer("--by", "time", "--step", "100ms", *options)
    times = [datetime.fromisoformat(row["name"]).timestamp() for row in rows]
    assert times == pytest.approx([start + step / 10 for step in range(len(rows))], abs=0.002)
    assert times[-1] - 0.002 < end <= times[-1] + 0.102
    spans = [day.spans["first"], day.spans["second"]]
    for at, row in zip(times, rows, strict=True):
        if not any(begin - 0.11 < at < finish + 0.01 for begin, finish in spans):
            assert row["value"] == 0
    assert 70 < max(row["cpu_percent"] for row in rows) < 110


def test_the_chart_of_memory_rises_and_falls_with_its_process(day):
    rows = day.store.answer("--type", "rss", "--by", "time", "--step", "100ms")
    large = [row["time_ms"] / 1000 for row in rows if row["value"] > 64 * MIB]
    begin, finish = day.spans["holder"]
    assert large and begin - 1.2 < large[0] and large[-1] < finish + 1.2
    assert max(row["value"] for row in rows) < 90 * MIB


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--match", "(a"], 2, "write a regular expression"),
        (["--step", "1s"], 2, "give --by time"),
        (["--by", "process", "--type", "heap"], 2, "one type"),
        (["--by", "thread", "--type", "rss"], 2, "rss belongs to processes"),
        (["--by", "time", "--step", "1ms", "--from", "-9h"], 1, "give a longer --step"),
        (["--tui", "--serve"], 2, "no other output"),
        (["-o", "a.raw"], 2, "only a run"),
    ],
)
def test_what_will_not_do(day, options, status, words):
    assert words in day.store.command("query", *options, status=status).stderr


def test_a_store_opens_in_the_terminal(day, tmp_path):
    terminal = Terminal(tmp_path)
    try:
        terminal.start("--store", day.store.path, verb=["query"], ready="from the store")
        assert terminal.samples() == day.store.stacks().total()
        terminal.press("3")
        terminal.shows(rf"{day.pids['second']}  alpha")
        terminal.press("t")
        terminal.shows("off_cpu")
        terminal.press("q")
        terminal.shows("status 0")
        assert terminal.is_restored()
    finally:
        terminal.tmux("kill-server")


def test_a_process_that_lives_within_one_window_leaves_the_chart(agent, store):
    busy = "b = bytearray(b'x') * (64 << 20)\nwhile True: pass"
    script = f'timeout 1.6 /usr/bin/python3 -I -S -c "{busy}"; sleep 1.5'
    agent.run("--store", store.path, "--flush-interval", 2500, "--", "sh", "-c", script)
    sizes = [row["value"] for row in store.answer("--type", "rss", "--by", "time", "--step", 100)]
    assert max(sizes) > 64 * MIB and sizes[-1] < 16 * MIB


def test_a_step_that_is_cut_short_has_the_load_of_its_part(day):
    start, _ = day.spans["first"]
    span = ["--from", f"{start + 0.1:.3f}", "--to", f"{start + 0.5:.3f}"]
    (row,) = day.store.answer("--by", "time", "--step", "10s", *span)
    assert row["cpu_percent"] == pytest.approx(100 * row["value"] / (0.4 * HZ), abs=1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_kernel_function_is_not_matched_as_a_users_of_that_name(agent, store, programs, order):
    works = [f"{programs.worker('vfs_read')} 100", "dd if=/dev/zero of=/dev/null bs=1M count=3000"]
    line = "; ".join(works[::order])
    agent.run(
        "--store", store.path, "--otlp-service-name", "one", "-f", 499, "--", "sh", "-c", line
    )
    in_kernel = store.stacks().having("vfs_read_[k]")
    assert in_kernel and store.stacks("--match", r"^vfs_read_\[k\]$") == in_kernel


def test_samples_of_different_rates_count_by_their_time(agent, store, programs, tmp_path):
    for function, hertz in (("alpha", 499), ("beta", 1996)):
        agent.run("--store", store.path, "-f", hertz, "--", programs.worker(function), 300)
    for by in ("service", "function"):
        rows = values(store.answer("--by", by))
        assert (rows["alpha"], rows["beta"]) == pytest.approx((150, 150), rel=0.15)

    even = Store(tmp_path / "even")
    for function in ("alpha", "beta"):
        agent.run("--store", even.path, "-f", 999, "--", programs.worker(function), 300)
    even.command("diff", "--store", store.path, "--fail-above", 8)
    for it in (even, store):
        it.command("query", "-o", it.path.with_suffix(".pb.gz"))
    said = agent.bare(
        "diff", "--absolute", *(it.path.with_suffix(".pb.gz") for it in (even, store))
    )
    assert abs(float(re.search(r"total changed by (\S+)%", said.stdout)[1])) < 15


def test_what_was_freed_in_a_quiet_window_is_not_in_use(agent, store, programs):
    options = ["--heap", "--store", store.path, "--flush-interval", 100]
    agent.run(*options, "--", programs.build("frees_later.c"), folded=False)
    steps = store.answer("--type", "inuse_space", "--by", "time", "--step", 10)
    assert max(it["value"] for it in steps) == MIB
    assert store.answer("--type", "inuse_space") == [] and not store.stacks("--type", "inuse_space")
