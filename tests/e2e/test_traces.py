"""Traces for the Firefox Profiler and Perfetto, and the .raw recording."""

import os

import pytest

from support.agent import Stacks
from support.programs import times_in
from support.store import Store
from support.traces import firefox_threads, perfetto_tracks

BLOCKED, RUNNABLE = "Blocked", "Waiting for a CPU"


def length_of(waits, kind, function):
    return sum(it.length for it in waits if it.name == kind and function in it.stack)


def test_a_stores_traces_have_every_sample_on_its_threads_track(day, tmp_path):
    day.store.command("query", "-o", tmp_path / "a.json.gz", "-o", tmp_path / "a.pftrace")
    threads, tracks = (
        firefox_threads(tmp_path / "a.json.gz"),
        perfetto_tracks(tmp_path / "a.pftrace"),
    )

    def without_threads(stacks):
        return sum((Stacks({stack[1:]: count}) for stack, count in stacks.items()), Stacks())

    everything = sum((it.stacks for it in threads), Stacks())
    assert without_threads(everything) == without_threads(day.store.stacks())
    for listed in (threads, tracks):
        assert len({it.tid for it in listed if it.name == "twin"}) == 2

    (track,) = (it for it in tracks if (it.tid, it.process) == (day.pids["first"], "alpha"))
    slices = [it for it in track.slices if it.name == "alpha"]
    start, end = (1000 * it for it in day.spans["first"])
    assert start - 5 < slices[0].start and slices[-1].start + slices[-1].length < end + 5
    assert sum(it.length for it in slices) > 500
    (sleep,) = (
        it for track in tracks for it in track.slices if it.name == BLOCKED and it.length > 1000
    )
    assert sleep.length == pytest.approx(1300, abs=20)


def test_each_wait_is_there_with_its_stack_and_its_length(agent, programs, tmp_path):
    outputs = ["-o", tmp_path / "a.pftrace", "-o", tmp_path / "a.json.gz"]
    run = agent.run(
        "--off-cpu", *outputs, "--flush-interval", 70, "--", programs.build("waits.c"), 100
    )
    spent = times_in(run.stdout)
    slices = [it for track in perfetto_tracks(tmp_path / "a.pftrace") for it in track.slices]
    markers = [it for thread in firefox_threads(tmp_path / "a.json.gz") for it in thread.markers]
    for waits in (slices, markers):
        assert sum(it.name == BLOCKED and "sleeping" in it.stack for it in waits) == 10
        for function in ("locking", "piping", "sleeping"):
            both = length_of(waits, BLOCKED, function) + length_of(waits, RUNNABLE, function)
            assert both == pytest.approx(spent[function] / 1000, rel=0.05)
    assert sorted(os.listdir(tmp_path)) == ["a.json.gz", "a.pftrace", "run1"]


def test_waiting_for_a_cpu_is_told_from_being_blocked(agent, programs, tmp_path):
    alpha, beta = programs.worker("alpha"), programs.worker("beta")
    script = f"{alpha} 200 & {beta} 200 & sleep 0.2; wait"
    agent.run(
        "--on-cpu",
        "--off-cpu",
        "-o",
        tmp_path / "a.json.gz",
        "--",
        "taskset",
        "-c",
        0,
        "sh",
        "-c",
        script,
    )
    waits = [it for thread in firefox_threads(tmp_path / "a.json.gz") for it in thread.markers]
    for function in ("alpha", "beta"):
        assert (
            length_of(waits, RUNNABLE, function) > 100 and length_of(waits, BLOCKED, function) == 0
        )
    assert length_of(waits, BLOCKED, "clock_nanosleep") == pytest.approx(200, abs=15)


def test_a_wait_that_outlasts_the_run_is_marked_so(agent, tmp_path):
    agent.run("--off-cpu", "-t", 300, "-o", tmp_path / "a.json.gz", "--", "sleep", 60)
    last = firefox_threads(tmp_path / "a.json.gz")[-1].markers[-1]
    assert last.name == "Still off the CPU at the end" and last.length > 200


def test_a_recording_reads_like_a_store(agent, programs, tmp_path):
    recording = Store(tmp_path / "a.raw")
    run = agent.run(
        "-o", recording.path, "--flush-interval", 50, "-f", 499, "--", programs.build("twins.c"), 80
    )
    assert recording.stacks() == run.stacks and recording.count() == run.stacks.total()
    assert recording.incidents() == []
    before = recording.path.read_bytes()
    assert agent.bare("--store", recording.path, "--", "true").returncode == 1
    assert recording.path.read_bytes() == before
    recording.path.write_text("# profile-bee raw v1\n")
    assert "a .raw file that nanobee wrote" in recording.command("query", status=1).stderr
