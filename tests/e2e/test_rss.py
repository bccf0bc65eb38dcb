"""The sizes of processes over time."""

import subprocess
import time

import pytest

from support.agent import wait_for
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
