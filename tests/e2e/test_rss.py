"""The sizes of processes over time."""

import subprocess
import time

import pytest

from support.agent import PYTHON, wait_for
from support.cgroups import inside
from support.store import SAMPLES, records_of

MIB = 1 << 20


@pytest.fixture(scope="module")
def crashes(programs):
    return programs.build("crashes.c")


def resident_bytes(pid):
    return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", str(pid)]))


def test_processes_are_ranked_by_their_peak(agent, store, cgroup, spawn, crashes):
    holder = spawn(*inside(cgroup), crashes, "holds")
    wait_for(lambda: resident_bytes(holder.pid) > 21 * 10**6)
    run = agent.start(
        "--store", store.path, "--cgroup", cgroup, "--flush-interval", 100, folded=False
    )
    run.wait_until_sampling()
    began = time.time()
    leaker = spawn(*inside(cgroup), crashes, "leaks")
    leaker.wait()
    rate = 30 * MIB * 3600 / (time.time() - began)
    time.sleep(0.4)
    later = time.time()
    time.sleep(0.3)
    subprocess.run([*inside(cgroup), crashes, "busy_then_segv"], check=False)
    run.stop()

    first, second = store.sizes()[:2]
    assert (first["name"], first["service"]) == (f"crashes ({leaker.pid})", "crashes")
    assert first["first"] < 10 * MIB and 25 * MIB < first["last"] == first["value"] < 33 * MIB
    assert first["growth_per_hour"] == pytest.approx(rate, rel=0.3)
    assert second["value"] == pytest.approx(resident_bytes(holder.pid), rel=0.02)
    assert (second["first"], second["growth_per_hour"]) == (second["last"], 0)
    assert store.command("query", "--type", "rss").stdout.splitlines()[1].endswith(first["name"])

    # What has not changed is stored once, and shows in a later range. What has ended does not.
    assert store.sizes("--from", later)[0] == second
    values = [
        it.count
        for path in store.segments()
        for it in records_of(path)
        if it.kind == SAMPLES and it.type == "rss"
    ]
    assert sum(values) == run.stats["store"]["rss_values"] < run.stats["windows"] + 4


SPIKE = """import os, time
def hold(seconds, mib=0):
    kept, start = b"x" * (mib << 20), time.time()
    time.sleep(seconds)
    print(start, time.time())
"""


def test_a_range_has_the_sizes_of_the_windows_that_it_touches(agent, store):
    script = f"{SPIKE}hold(1.2); hold(0.8, 40); hold(1.5)"
    said = agent.run(
        "--store", store.path, "--flush-interval", 500, "--", PYTHON, "-c", script
    ).stdout
    _, (start, end), (_, last) = (map(float, line.split()) for line in said.splitlines())

    def peak(from_s, to_s):
        return store.sizes("--from", f"{from_s:.3f}", "--to", f"{to_s:.3f}")[0]["value"]

    stored = store.answer("--type", "rss", "--by", "time", "--step", 10)
    high = [it["time_ms"] / 1000 for it in stored if it["value"] > 40 * MIB]
    assert start - 0.6 < high[0] < high[-1] < end + 0.6
    assert peak(high[0] + 0.02, high[0] + 0.05) > 40 * MIB > peak(high[-1] + 0.02, high[-1] + 0.05)
    assert peak(start - 1, high[0] - 0.02) < 40 * MIB > peak(high[-1] + 0.02, last)


def test_sizes_are_stored_with_an_incident_for_the_time_before_it(agent, store, crashes):
    script = f"{SPIKE}kept = b'x' * (40 << 20); hold(0.5); os.system('{crashes} segv'); hold(0.3)"
    script += "; del kept; hold(0.3)"
    said = agent.run("--store", store.path, "--", PYTHON, "-c", script, folded=False).stdout
    start, end = (f"{float(it):.3f}" for it in said.splitlines()[0].split())
    steps = store.answer("--type", "rss", "--by", "time", "--from", start, "--to", end)
    assert all(it["value"] > 40 * MIB for it in steps)
    assert store.sizes("--incident", 1)[0]["last"] > 40 * MIB


def test_a_process_outlives_its_first_thread_but_not_the_run(agent, store, cgroup, spawn, crashes):
    options = ["--store", store.path, "--cgroup", cgroup, "--flush-interval", 100]
    run = agent.start(*options, folded=False).wait_until_sampling()
    first = spawn(*inside(cgroup), crashes, "sleeps")
    wait_for(store.sizes)  # /proc has now been listed, so only the kernel's events tell of the next
    holder = spawn(*inside(cgroup), crashes, "holds_without_first_thread")
    wait_for(lambda: [it for it in store.sizes() if it["value"] > 20 * MIB])
    run.stop()
    for process in (first, holder):
        process.kill()
        process.wait()
    later, sleeper = time.time(), spawn(*inside(cgroup), crashes, "sleeps")
    agent.run(*options, "-t", 300, folded=False)
    assert {it["pid"] for it in store.sizes("--from", later)} == {sleeper.pid}


def test_sizes_are_exported_only_on_request(agent, store, crashes, receiver):
    options = ["--store", store.path, "--otlp-endpoint", receiver.address, "--flush-interval", 200]

    def sent():
        return [it for it in receiver.samples() if it.kind == "rss"]

    # The program uses little CPU time, and the first query needs a sample of it.
    result = agent.run(*options, "-f", 1999, "--", crashes, "leaks", folded=False)
    assert result.stats["store"]["rss_values"] > 3 and result.stats["store"]["waiting"] == 0
    store.command("query", "--otlp-endpoint", receiver.address)
    agent.run(*options, "--otlp-rss", "--", "true", folded=False)
    assert not sent()
    store.command("query", "--type", "rss", "--otlp-endpoint", receiver.address)
    assert len(sent()) == result.stats["store"]["rss_values"]
    receiver.requests.clear()
    result = agent.run(*options, "--otlp-rss", "--", crashes, "leaks", folded=False)
    assert len(sent()) == result.stats["store"]["rss_values"] > 3
    assert all(it.attributes["process.pid"] for it in sent())


def test_more_processes_than_one_profile_holds(agent, store, cgroup, spawn):
    spawn(*inside(cgroup), "sh", "-c", "for i in $(seq 399); do sleep 99 & done; wait")
    wait_for(lambda: len((cgroup / "cgroup.procs").read_text().split()) == 400)
    agent.run("--store", store.path, "--cgroup", cgroup, "-t", 100, folded=False)
    assert len({it["pid"] for it in store.sizes()}) == 400


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["query", "--type", "rss", "-o", "a.svg"], "no stacks"),
        (["query", "--type", "rss", "--type", "cpu"], "no stacks"),
        (["query", "--type", "rss", "--by", "thread"], "rss"),
        (["diff", "boot:0", "boot:-1", "--type", "rss"], "query --type rss"),
    ],
)
def test_what_makes_no_sense_is_refused(store, words, cause):
    assert cause in store.command(*words, status=2).stderr


def test_a_peak_outlasts_an_exec(agent, store):
    script = "import os, time\nkept = b'x' * (40 << 20)\nwhile time.process_time() < 2: pass\n"
    agent.run("--store", store.path, "--", PYTHON, "-c", script + "os.execl('/bin/true', 'true')")
    assert store.sizes()[0]["value"] > 40 * MIB
