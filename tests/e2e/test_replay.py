"""The store as the export queue, and disks that fail under it."""

import random
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter

import grpc
import pytest

from support import otlp
from support.agent import BUSY, PYTHON, wait_for
from support.receivers import Receiver, free_port, messages, run_collector
from support.web import WebReceiver

FAST = ["--replay-rate", "1GB/s"]


@pytest.fixture
def start(agent, store, programs, spawn):
    """Starts the agent on a busy process, with the store and an endpoint."""
    worker = spawn(programs.worker("alpha"), "1000000")

    def start(address, *options, **more):
        own = ["--store", store.path, "--otlp-endpoint", address, "--flush-interval", 50]
        return agent.start(*own, "-p", worker.pid, "-f", 499, *options, **more)

    return start


def await_stats(run, section, key, least):
    wait_for(lambda: run.stats_so_far()[section][key] >= least)


def stop_when_caught_up(run):
    wait_for(lambda: run.stats_so_far()["store"]["waiting"] == 0)
    return run.stop()


def leave_backlog(start, *options, samples=300):
    run = start(f"127.0.0.1:{free_port()}", *options)
    await_stats(run, "store", "waiting", samples)
    return run.stop()


def times_of(requests):
    return [next(otlp.profiles_of(request))[1].time_unix_nano for request in requests]


def ids_of(requests):
    return [profile.profile_id for request in requests for _, profile in otlp.profiles_of(request)]


@pytest.mark.parametrize("frames", ["names", "addresses"])
def test_live_data_goes_through_the_store_unchanged(agent, store, receiver, collector, frames):
    options = ["--store", store.path, "--otlp-frames", frames, "--otlp-endpoint", collector]
    types = ["--on-cpu", "--off-cpu", "-f", 499, "--memory", "6M"]  # so that the file is whole
    run = agent.run(*options, "--flush-interval", 200, *types, "--", PYTHON, "-I", BUSY, 1)
    live = receiver.samples()
    stored, delivered = run.stats["store"]["samples"], run.stats["samples"]["delivered"]
    assert stored == store.count() and delivered == len(live)
    assert stored == delivered or frames == "names"  # totals of the same names are sent as one
    assert run.stats["store"]["replayed"] == 0 and store.stacks() == run.of("cpu")
    assert bool(otlp.files_in(live)) == (frames == "addresses")
    assert frames == "addresses" or otlp.totals_of(receiver.requests)["cpu"] == run.of("cpu")

    with Receiver() as again:
        store.command("query", *options[2:-1], again.address)
    assert Counter((s.frames, s.value) for s in again.checked_samples()) == Counter(
        (s.frames, s.value) for s in live
    )
    assert sorted(ids_of(again.requests)) == sorted(ids_of(receiver.requests))


def test_an_outage_that_spans_a_restart_delivers_every_sample(start, store, receiver, tmp_path):
    before = time.time_ns()
    first = leave_backlog(start, "--label", "firmware=old")
    assert first.stats["store"]["waiting"] == first.stats["store"]["samples"]
    assert "waiting in the store" in first.stderr and "0 dropped" in first.stderr

    port, restart = free_port(), time.time_ns()
    second = start(f"127.0.0.1:{port}", "--label", "firmware=new", "-f", 299, *FAST)
    await_stats(second, "store", "waiting", 100)
    with run_collector(tmp_path, receiver.address, port=port):
        await_stats(second, "store", "replayed", first.stats["store"]["samples"] + 1)
        stop_when_caught_up(second)
    samples = receiver.samples()
    assert otlp.stacks_of(samples) == first.stacks + second.stacks == store.stacks()
    assert second.stats["store"]["waiting"] == 0
    old = [sample for sample in samples if sample.resource["firmware"] == "old"]
    assert otlp.stacks_of(old) == first.stacks and all(before < s.time_ns < restart for s in old)
    periods = {
        p.period
        for r in receiver.requests
        for _, p in otlp.profiles_of(r)
        if p.time_unix_nano < restart
    }
    assert periods == {10**9 // 499}

    with Receiver() as later:
        third = start(later.address, *FAST, "-t", 200).finish()
    assert otlp.stacks_of(later.checked_samples()) == third.stacks


def test_live_data_goes_first_and_the_backlog_at_its_rate(start, receiver):
    leave_backlog(start, samples=600)
    restart = time.time_ns()
    run = start(receiver.address, "--replay-rate", "10KB/s", "--exit-timeout", 0)
    await_stats(run, "store", "replayed", 150)
    times, seconds = times_of(list(receiver.requests)), (time.time_ns() - restart) / 1e9
    old = [it for it in times if it < restart]
    assert times[0] > restart and old == sorted(old)
    assert len(old) <= 1 + seconds * 10_000 / 1100
    run.stop()


def test_after_an_outage_the_newest_window_goes_first(start, store):
    port = free_port()
    run = start(f"127.0.0.1:{port}", *FAST)
    await_stats(run, "store", "waiting", 300)
    with Receiver(port) as receiver:
        await_stats(run, "store", "replayed", 250)
        stop_when_caught_up(run)
    times = times_of(receiver.requests)
    assert sum(it < times[0] for it in times) >= 5
    assert otlp.stacks_of(receiver.checked_samples()) == run.stacks


def test_a_crash_repeats_at_most_one_request_under_its_id(start, store, receiver):
    leave_backlog(start)
    for count in (3, 6, 9):
        arrived, killed = threading.Event(), threading.Event()

        def answer(_, count=count, arrived=arrived, killed=killed):
            if len(receiver.requests) == count:
                arrived.set()
                killed.wait(60)
            return messages.ExportProfilesServiceResponse()

        receiver.answer = answer
        run = start(receiver.address, *FAST)
        assert arrived.wait(60)
        run.process.kill()
        run.process.wait()
        killed.set()
    start(receiver.address, *FAST, "-t", 100).finish()

    by_id = {}
    for request in receiver.requests:
        stacks = otlp.stacks_of(otlp.samples_of(request))
        assert by_id.setdefault(*ids_of([request]), stacks) == stacks
    assert len(receiver.requests) - len(by_id) == 3
    assert sum(by_id.values(), Counter()) == store.stacks()


def test_what_is_too_old_is_refused_counted_and_kept(start, store, receiver):
    waiting = leave_backlog(start).stats["store"]["waiting"]
    restart = time.time_ns()

    def answer(context):
        (stamp,) = times_of(receiver.requests[-1:])
        if stamp < restart:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"profile timestamp {stamp} is too old")
        return messages.ExportProfilesServiceResponse()

    receiver.answer = answer
    run = start(receiver.address, *FAST)
    await_stats(run, "store", "refused", waiting)
    run.stop()
    complaint, summary = run.stderr.splitlines()
    assert "cannot send stored profiles" in complaint and "too old" in complaint
    assert f"0 replayed, {waiting} refused" in summary and "0 dropped" in summary
    assert store.count() == waiting + run.stats["store"]["samples"]
    assert start(receiver.address, *FAST, "-t", 200).finish().stats["store"]["refused"] == 0


def test_a_wrong_token_uses_up_nothing_with_or_without_live_data(start, store, receiver, spawn):
    leave_backlog(start)
    receiver.answer = lambda context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "who?")
    for target in ([], ["-p", spawn("sleep", "60").pid]):
        run = start(receiver.address, *FAST, *target)
        await_stats(run, "export", "requests", 1)
        assert run.stop(status=1).stats["store"]["refused"] == 0 and "who?" in run.stderr
    with Receiver() as later:
        start(later.address, *FAST, "-t", 100).finish()
    assert otlp.stacks_of(later.samples()) == store.stacks()


def test_a_signal_leaves_the_backlog_for_the_next_run(start, receiver):
    waiting = leave_backlog(start).stats["store"]["waiting"]
    run = start(receiver.address, "--replay-rate", "10KB/min", "--exit-timeout", "1h")
    await_stats(run, "store", "replayed", 1)
    assert run.stop().stats["store"]["replayed"] < waiting / 2
    assert run.stats["samples"]["pending"] == 0


def test_a_link_that_flaps_more_often_than_gaps_are_kept(start, store, receiver):
    def answer(context):
        if len(receiver.requests) % 2 and len(receiver.requests) < 8:
            receiver.requests[-1] = messages.ExportProfilesServiceRequest()
            context.abort(grpc.StatusCode.UNAVAILABLE, "later")
        return messages.ExportProfilesServiceResponse()

    receiver.answer = answer
    slow = ["--replay-rate", "10KB/day", "--exit-timeout", 100, "--flush-interval", 10]
    for _ in range(30):
        start(f"127.0.0.1:{free_port()}", *slow, "-t", 60).finish()
        start(receiver.address, *slow, "-t", 30).finish()
    start(receiver.address, *FAST, "-t", 100).finish()
    assert otlp.stacks_of(receiver.samples()) == store.stacks()


def test_a_backlog_is_split_for_a_small_receiver_and_a_smaller_budget(agent, store, spawn):
    options = ["--store", store.path, *FAST, "--exit-timeout", "1m"]
    work = ["-f", 4999, "--otlp-frames", "addresses", "--", PYTHON, "-I", BUSY, 1.5]
    first = agent.run(*options, "--memory", "32M", *work)
    with Receiver(options=[("grpc.max_receive_message_length", 12_000)]) as receiver:
        small = ["--otlp-endpoint", receiver.address, "--flush-interval", 100]
        small += ["-p", spawn("sleep", "600").pid]
        run = agent.start(*options, *small, folded=False, spare_kib=50)
        await_stats(run, "store", "replayed", first.stacks.total())
        run.stop()
    samples = [it for it in receiver.checked_samples() if it.resource["service.name"] == "python3"]
    assert otlp.stacks_of(samples) == first.stacks


def test_a_data_budget_merges_live_windows_and_nothing_goes_twice(start, store, receiver):
    run = start(receiver.address, "--upload-budget", "40KB/8s", "-t", "3s").finish()
    assert run.stats["export"]["requests"] < run.stats["windows"] / 2
    assert run.stats["export"]["wire_bytes"] <= 40_000
    start(receiver.address, *FAST, "-t", 50).finish()
    assert len(receiver.samples()) == store.count()


def test_what_expires_unsent_is_counted(agent, store):
    options = ["--store", store.path, "--store-size", "256K", "-f", 2999, "--flush-interval", 3]
    options += ["--otlp-endpoint", f"127.0.0.1:{free_port()}", "--otlp-frames", "addresses"]
    run = agent.start(*options, "--", PYTHON, "-I", BUSY, 100, folded=False)
    await_stats(run, "store", "expired_segments", 2)
    stats = run.stop(status=128 + signal.SIGTERM).stats
    assert stats["samples"]["dropped"]["store_full"] == stats["store"]["expired"] > 0
    assert stats["store"]["waiting"] == store.count()


@pytest.fixture
def small_disk(store):
    store.path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "none", store.path], check=True)
    yield store.path
    subprocess.run(["umount", "--lazy", store.path], check=True)


def test_a_full_disk_is_reported_once_and_export_goes_on(small_disk, start, store, receiver):
    run = start(receiver.address, "--flush-interval", 5)
    await_stats(run, "store", "samples", 20)
    subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/filler"], stderr=subprocess.DEVNULL)
    await_stats(run, "store", "failed", 200)
    stored = store.count()
    (small_disk / "filler").unlink()
    await_stats(run, "store", "samples", stored + 20)
    run.stop()
    complaint, summary = run.stderr.splitlines()
    assert "No space left on device" in complaint and "not stored" in summary
    assert otlp.stacks_of(receiver.checked_samples()) == run.stacks
    assert "damaged places: 0" in store.command("store", "verify").stdout
    assert store.count() == run.stats["samples"]["taken"] - run.stats["store"]["failed"]


def test_so_is_a_read_only_one(small_disk, start, receiver):
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    run = start(receiver.address, "-t", 400).finish(status=1)
    complaint, _ = run.stderr.splitlines()
    assert "Read-only file system" in complaint
    assert otlp.stacks_of(receiver.checked_samples()) == run.stacks != {}


def test_a_store_that_is_removed_starts_again(start, store, receiver):
    run = start(receiver.address)
    await_stats(run, "samples", "delivered", 50)
    run.process.send_signal(signal.SIGSTOP)
    shutil.rmtree(store.path)
    run.process.send_signal(signal.SIGCONT)
    wait_for(store.count)
    assert run.stop().stats["samples"]["delivered"] == len(receiver.checked_samples())


def test_a_query_gives_up_on_an_absent_receiver(start, store):
    leave_backlog(start, samples=50)
    address = f"127.0.0.1:{free_port()}"
    said = store.command(
        "query", "--otlp-endpoint", address, "--exit-timeout", 100, status=1
    ).stderr
    assert "refused" in said and "the rest of the range was not tried" in said


def failing_receiver(protocol, fails):
    """It fails on the requests that `fails` picks, as Pyroscope does, and keeps only the others."""
    server = Receiver() if protocol == "grpc" else WebReceiver()
    server.kept = []

    def answer(context_or_call):
        reply = (
            messages.ExportProfilesServiceResponse()
            if protocol == "grpc"
            else server.accept(context_or_call)
        )
        if not fails(server.requests[-1]):
            server.kept.append(server.requests[-1])
        elif protocol == "grpc":
            context_or_call.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "push rate limit exceeded")
        else:
            reply = 500, {}, b"no ingester"
        return reply

    server.answer = answer
    return server


def kept_by(server):
    assert len(set(ids_of(server.kept))) == len(ids_of(server.kept))
    return otlp.stacks_of(sample for request in server.kept for sample in otlp.samples_of(request))


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_what_a_receiver_fails_on_stays_owed_and_is_sent_later(start, protocol):
    chance, has_recovered = random.Random(1), threading.Event()
    with failing_receiver(
        protocol, lambda _: not has_recovered.is_set() and chance.random() < 0.5
    ) as server:
        run = start(server.address, "--otlp-protocol", protocol, *FAST)
        await_stats(run, "export", "failed_requests", 10)
        has_recovered.set()
        stop_when_caught_up(run)
    assert kept_by(server) == run.stacks and not any(run.stats["samples"]["dropped"].values())
    assert run.stderr.count("cannot send") == 1
    by_id = {}
    for request in server.requests:  # live or replayed, it is the same profile at the same start
        for _, profile in otlp.profiles_of(request):
            assert (
                by_id.setdefault(profile.profile_id, profile.time_unix_nano)
                == profile.time_unix_nano
            )
    assert len({start_ns % 10**6 for start_ns in by_id.values()}) >= len(by_id) - 1


def test_a_batch_that_always_fails_blocks_none_behind_it(start, store):
    leave_backlog(start)
    doomed = []

    def fails(request):
        doomed.extend(ids_of([request]) if len(doomed) < 2 else [])
        return ids_of([request])[0] in doomed

    with failing_receiver("grpc", fails) as server:
        idle = start(server.address, *FAST, "-t", 1).finish()
        assert idle.stats["store"]["refused"] == 0
        bad = {ids_of([it])[0]: it for it in server.requests if ids_of([it])[0] in doomed}.values()
        owed = otlp.stacks_of(sample for request in bad for sample in otlp.samples_of(request))
        assert owed and kept_by(server) + owed == store.stacks()
        doomed[:] = [b"", b""]
        start(server.address, *FAST, "-t", 1).finish()
        assert kept_by(server) == store.stacks()


def test_failures_that_leave_more_gaps_than_are_kept_lose_nothing(start):
    first_tries = set()

    def fails(request):
        first_tries.add(ids_of([request])[0])
        return len(first_tries) < 70 and len(first_tries) % 2 == 1

    with failing_receiver("grpc", fails) as server:
        run = start(server.address, "--flush-interval", 10, "--replay-rate", "20KB/s")
        await_stats(run, "export", "failed_requests", 23)
        first_tries.update(range(70))
        await_stats(run, "store", "replayed", 20)
        run.stop()
        start(server.address, *FAST, "-t", 1).finish()
    assert kept_by(server).total() >= run.stacks.total() and not run.stacks - kept_by(server)
