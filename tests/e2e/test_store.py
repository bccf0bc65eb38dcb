"""Recording, and what comes back from a query."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from datetime import UTC, datetime

import pytest

from support import otlp
from support.agent import BUSY, NANOBEE, PYTHON, Stacks, wait_for
from support.receivers import free_port
from support.store import FUNCTIONS, MAPPINGS, cpu_windows, decode, records_of

QUICK = ["-f", 499, "--flush-interval", 100]


def test_a_query_gives_what_the_run_itself_wrote(agent, store):
    run = agent.run("--store", store.path, *QUICK, "--", PYTHON, "-I", BUSY, 1)
    assert store.stacks() == run.stacks
    assert run.stats["store"]["samples"] == run.stats["samples"]["delivered"] > 300
    assert run.stats["store"]["syncs"] == 1
    totals, generations = decode(store)
    assert totals == {("python3", "cpu"): run.stacks}
    (symbols,) = generations.values()
    shared = [it for it in symbols if isinstance(it, tuple) and it[0] != FUNCTIONS]
    assert len(set(shared)) == len(shared)
    assert len(set(symbols)) > 0.99 * len(symbols)  # two functions may share a name

    top = store.command("query", "--stats")
    assert "function" in top.stdout and len(top.stdout.splitlines()) == 21
    assert f"symbols: {len(symbols) - 1} read, {len(symbols) - 1} referenced" in top.stderr
    store.command("query", "-o", store.scratch / "flame.svg")
    assert "Py_BytesMain" in (store.scratch / "flame.svg").read_text()


def test_four_series_of_one_binary_are_three_partitions(agent, store, programs):
    main = programs.build("allocs.c", name="main")
    options = ["--store", store.path, *QUICK, "--otlp-service-name"]
    foo = agent.run(*options, "foo", "--on-cpu", "--heap", "--", main, "mixed", 5000)
    bar = agent.run(*options, "bar", "--", main, "asks", 2_000_000)
    partitions = {(row["service"], row["type"]) for row in store.rows() if row["type"] != "rss"}
    assert partitions == {("foo", "cpu"), ("foo", "heap"), ("bar", "cpu")}
    assert len(decode(store)[1]) == 3
    assert store.stacks("--service", "bar") == bar.stacks
    assert store.stacks() == bar.stacks + foo.of("cpu")
    store.command(
        "query",
        "--type",
        "heap",
        "--type",
        "CPU",
        "--service",
        "foo",
        "-o",
        store.scratch / "a.folded",
    )
    for kind in ("cpu", "alloc_objects", "alloc_space", "inuse_objects", "inuse_space"):
        assert Stacks.from_folded(store.scratch / f"a.{kind}.folded") == foo.of(kind) != {}


def test_the_bytes_that_it_says_it_read_are_those_of_one_partition(
    agent, store, programs, cgroup, tmp_path
):
    script = f"{programs.worker('alpha')} 1000 & {PYTHON} -I {BUSY} 1; wait"
    run = agent.start("--store", store.path, *QUICK, "--cgroup", cgroup).wait_until_sampling()
    subprocess.run(["sh", "-c", f"echo 0 >{cgroup}/cgroup.procs; {script}"], check=True)
    run.stop()
    prefix = ["strace", "-o", tmp_path / "calls", "-y", "-e", "trace=read,pread64,mmap"]
    said = store.command("query", "--service", "alpha", "--stats", prefix=prefix).stderr
    sizes = re.findall(r"\.symdb>.* = (\d+)$", (tmp_path / "calls").read_text(), re.M)
    read = int(re.search(r"bytes: (\d+) read", said)[1])
    assert read == sum(map(int, sizes[len(store.segments()) :]))  # after each one's version
    # The two services have as many samples each, and only Python's stacks make its partition the
    # larger one. With the provenance, the query reads 29% to 45% of the segment, so a third is
    # too tight a bound. A query that read both partitions would still be far above a half.
    assert read < store.segments()[0].stat().st_size / 2


def test_times_pick_samples_and_an_empty_result_lists_what_is_there(agent, store, programs):
    agent.run("--store", store.path, *QUICK, "--", programs.worker("alpha"), 200)
    between = time.time()
    later = agent.run("--store", store.path, *QUICK, "--", programs.worker("beta"), 200).stacks
    stamp = datetime.fromtimestamp(between, UTC).isoformat()
    assert (
        store.stacks("--from", stamp)
        == store.stacks("--from", f"{between:.3f}", "--to", "now")
        == later
    )
    assert store.stacks("--from", "-15m", "--to", stamp) == store.stacks("--service", "alpha")
    assert store.stacks("--boot", 0) == store.stacks()
    for options in (["--to", "-1h"], ["--boot", -1], ["--service", "gamma"], ["--type", "off_cpu"]):
        result = store.command("query", *options, "-o", store.scratch / "none.svg", status=1)
        assert re.search(
            r"no sample matches.*\n.*service\n.* cpu +alpha\n.* cpu +beta\n$",
            re.sub(r".* rss .*\n", "", result.stderr),
        )
    assert not (store.scratch / "none.svg").exists()


def test_a_stripped_devices_store_is_named_later(agent, store, programs, receiver, tmp_path):
    whole = programs.build("split.c", "-Wl,--build-id")
    subprocess.run(["strip", whole, "-o", tmp_path / "split"], check=True)
    bare = agent.run("--store", store.path, *QUICK, "--", tmp_path / "split", 10).stacks
    assert "sixty" not in bare.names() and store.stacks() == bare
    notes = subprocess.run(["readelf", "-n", whole], capture_output=True, text=True).stdout
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    (symbols,) = decode(store)[1].values()
    assert build_id in {symbols[it[3]] for it in symbols if it and it[0] == MAPPINGS}

    places = {"ids": f".build-id/{build_id[:2]}/{build_id[2:]}.debug", "tree": "usr/bin/.debug/any"}
    for folder, path in places.items():
        (tmp_path / folder / path).parent.mkdir(parents=True)
        subprocess.run(
            ["objcopy", "--only-keep-debug", whole, tmp_path / folder / path], check=True
        )
        shutil.copy(programs.worker("alpha"), tmp_path / folder / "split")
        named = store.stacks("--debug-dir", tmp_path / folder)
        assert named.total() == bare.total()
        assert named.share("main", "sixty") == pytest.approx(0.6, abs=0.1)
    store.command("query", "--debug-dir", tmp_path / "tree", "--otlp-endpoint", receiver.address)
    assert otlp.stacks_of(receiver.checked_samples()) == named


def test_it_is_read_by_anybody_while_it_is_written(agent, programs, spawn, store):
    worker = spawn(programs.worker("alpha"), "100000")
    run = agent.start("--store", store.path, "-p", worker.pid, "-f", 499, "--flush-interval", 5)
    wait_for(store.count)
    # The test's own folders are closed to others, so both are reached by descriptor.
    nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=-all"
    script = f"cd {store.path} && exec {nobody} /proc/self/fd/3 query --store . --stats 3<{NANOBEE}"
    counts = []
    for _ in range(100):
        said = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stderr
        counts.append(int(re.match(r"nanobee: samples: (\d+)", said)[1]))
    assert counts == sorted(counts) and counts[0] < counts[-1]

    second = agent.bare("--store", store.path, "--", "touch", store.scratch / "ran")
    assert second.returncode == 1 and "another nanobee is writing" in second.stderr
    assert not (store.scratch / "ran").exists()
    assert run.stop().stacks == store.stacks()


def test_a_killed_agent_loses_only_its_open_window(agent, store, programs, spawn):
    worker, chance, counted = spawn(programs.worker("alpha"), "100000"), random.Random(1), 0
    options = ["--store", store.path, "-p", worker.pid, "-f", 999, "--flush-interval", 2]
    for round in range(25):
        run = agent.start(*options, "--store-sync", "1h" if round % 2 else 0, folded=False)
        if round % 5:
            run.stats_so_far()
        time.sleep(chance.uniform(0, 0.04))
        run.process.send_signal(signal.SIGKILL)
        run.process.wait()
        said = run.stats_so_far()["store"]["samples"] if run.stats_path.exists() else 0
        assert store.count() >= counted + said
        counted = store.count()
    assert store.stacks().total() == counted > 100
    assert "corrupt" not in store.command("store", "verify", status=None).stderr


def test_the_cap_is_hard(agent, store):
    options = ["--store", store.path, "--store-size", "256K", "-f", 2999, "--flush-interval", 3]
    run = agent.start(
        *options, "--otlp-frames", "addresses", "--", PYTHON, "-I", BUSY, 100, folded=False
    )
    wait_for(lambda: run.stats_so_far()["store"]["expired_segments"] >= 3)
    run.stop(status=128 + signal.SIGTERM)
    used = subprocess.run(["du", "-sk", store.path], capture_output=True, text=True).stdout
    numbers = [int(path.stem) for path in store.segments()]
    assert 200 < int(used.split()[0]) <= 256 and numbers == list(range(numbers[0], numbers[-1] + 1))
    assert numbers[0] > 3 and store.stacks().total() == store.count()


def test_service_names_are_never_paths_or_escape_codes(agent, store, programs, tmp_path):
    odd = shutil.copy(programs.worker("alpha"), tmp_path / "a\x1b[31m\nb")
    agent.run("--store", store.path, *QUICK, "--", odd, 50)
    for name in ("../../up", "/etc/x", ".", "é" * 127):
        agent.run("--store", store.path, *QUICK, "--otlp-service-name", name, "--", odd, 50)
        assert store.stacks("--service", name).having("alpha")
    assert sorted(store.contents()) == [f"{number:010}.symdb" for number in range(1, 6)]
    assert store.rows()[0]["service"] == r"a\x1b[31m\x0ab"


def test_damage_costs_only_itself_and_is_reported(agent, store, programs):
    whole = agent.run("--store", store.path, *QUICK, "--", programs.worker("alpha"), 600).stacks
    (path,) = store.segments()
    windows = cpu_windows(path)
    data = bytearray(path.read_bytes())
    data[windows[1].offset + 5] ^= 1
    path.write_bytes(data[: windows[-1].end - 3])
    assert store.stacks().total() == whole.total() - windows[1].count - windows[-1].count
    for result in (store.command("query"), store.command("store", "verify", status=1)):
        assert f"at offset {windows[1].offset} are corrupt" in result.stderr
        assert f"at offset {windows[-1].offset} are torn" in result.stderr
    more = agent.run("--store", store.path, *QUICK, "--", programs.worker("beta"), 100).stacks
    assert store.stacks("--service", "beta") == more


@pytest.mark.parametrize("tail", ["cut", "zeros", "stale bytes", "half a first line"])
def test_verify_reports_a_torn_tail_and_passes(agent, store, programs, tail):
    work = ["--store", store.path, *QUICK, "--", programs.worker("alpha"), 250]
    agent.run(*work)
    (path,) = store.segments()
    data, end = path.read_bytes(), cpu_windows(path)[-1].end - 9
    rest = {"zeros": bytes(len(data) - end), "stale bytes": data[40:340]}.get(tail, b"")
    path.write_bytes(data[:7] if tail == "half a first line" else data[:end] + rest)
    for _ in range(2):  # and again after the next boot's run
        result = store.command("store", "verify")
        assert "are torn" in result.stderr and "damaged places: 0\ntorn tails" in result.stdout
        agent.run(*work)


def test_a_cut_at_any_byte_of_the_last_record_is_torn(agent, store, programs):
    agent.run("--store", store.path, *QUICK, "--", programs.worker("alpha"), 50)
    (path,) = store.segments()
    last = cpu_windows(path)[-1]
    for size in reversed(range(last.offset + 1, last.end)):
        os.truncate(path, size)
        assert "are torn" in store.command("store", "verify").stderr


@pytest.mark.parametrize("kept", [0, 200])
def test_verify_fails_on_a_segment_that_is_overwritten(agent, store, programs, kept):
    agent.run("--store", store.path, *QUICK, "--", programs.worker("alpha"), 100)
    (path,) = store.segments()
    path.write_bytes(path.read_bytes()[:kept] + b"garbage!" * (1000 if kept else 100))
    assert "are corrupt" in store.command("store", "verify", status=1).stderr


def test_verify_fails_on_damage_at_the_end_that_no_power_cut_leaves(agent, store, programs):
    for _ in range(2):
        agent.run("--store", store.path, *QUICK, "--", programs.worker("alpha"), 250)
    older, newest = store.segments()
    data, last = newest.read_bytes(), list(records_of(newest))[-1]
    for offset in range(last.offset, last.end):
        newest.write_bytes(data[:offset] + bytes([data[offset] ^ 4]) + data[offset + 1 :])
        assert "are corrupt" in store.command("store", "verify", status=1).stderr
    newest.write_bytes(data)
    os.truncate(older, cpu_windows(older)[-1].end - 9)
    assert "has lost its end" in store.command("store", "verify", status=1).stderr


@pytest.mark.parametrize("owes", [False, True])
@pytest.mark.parametrize("change", ["truncated", "emptied", "removed", "moved"])
def test_an_open_segment_that_another_program_changes(agent, store, programs, spawn, change, owes):
    options = ["--store", store.path, "--flush-interval", 30, "-f", 999]
    options += ["--otlp-endpoint", f"127.0.0.1:{free_port()}"] * owes
    run = agent.start(*options, "-p", spawn(programs.worker("alpha"), "600000").pid)
    wait_for(lambda: run.stats_so_far()["store"]["samples"] > 200)
    (path,) = store.segments()
    {
        "truncated": lambda: os.truncate(path, path.stat().st_size // 2),
        "emptied": lambda: os.truncate(path, 0),
        "removed": path.unlink,
        "moved": lambda: path.rename(store.scratch / path.name),
    }[change]()
    wait_for(lambda: (it := run.stats_so_far()["store"])["lost"] and it["samples"] > 300)
    counts, found = run.stop().stats["store"], store.stacks().total()
    assert counts["samples"] == found and counts["lost"] == run.stacks.total() - found > 0
    assert run.stats["samples"]["dropped"]["store_damaged"] == counts["lost"]
    assert f"{counts['lost']} samples are lost from it; a new segment begins" in run.stderr


def test_a_lost_first_block_spares_the_partitions_beyond_it(agent, store, programs, cgroup):
    run = agent.start("--store", store.path, *QUICK, "--cgroup", cgroup).wait_until_sampling()
    for script in (f"{PYTHON} -I {BUSY} 1", f"{programs.worker('alpha')} 200"):
        subprocess.run(["sh", "-c", f"echo 0 >{cgroup}/cgroup.procs; exec {script}"], check=True)
    run.stop()
    whole, (path,) = store.stacks("--service", "alpha"), store.segments()
    path.write_bytes(bytes(4096) + path.read_bytes()[4096:])
    assert store.stacks("--service", "alpha") == whole


def test_a_segment_that_is_unreadable_missing_or_misnumbered_costs_only_itself(
    agent, store, programs
):
    work = ["--store", store.path, *QUICK, "--", programs.worker("alpha"), 50]
    runs = [agent.run(*work).stacks for _ in range(4)]
    flipped, missing, _, unreadable = store.segments()
    flipped.write_bytes(flipped.read_bytes().replace(b"symdb 2", b"symdb 3", 1))
    missing.unlink()
    unreadable.unlink()
    unreadable.mkdir()
    assert agent.run(*work).stacks + runs[0] + runs[2] == store.stacks()
    said = store.command("store", "verify", status=1).stderr
    assert all(path.name in said for path in (flipped, missing, unreadable))


def test_a_start_costs_no_history(agent, store, programs):
    agent.run("--store", store.path, *QUICK, "--", programs.worker("alpha"), 50)
    before = store.contents()
    assert agent.bare("--store", store.path, "--", "/nonexistent").returncode == 127
    assert store.contents() == before

    os.truncate(store.segments()[0], 20 << 20)
    result = agent.bare("--store", store.path, "--", "true")
    assert result.returncode == 1 and "holds 20 MiB" in result.stderr and store.segments()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("query", 2, "give --store DIR"),
        ("query here", 2, "a folder goes after --store"),
        ("query --store absent", 1, "cannot read the store in absent: No such file"),
        ("query --store .", 1, "there is no store in ."),
        ("query --store . --type mem", 2, "give one of cpu|off_cpu|"),
        ("query --store . --from soon", 2, "--from: 'soon' is not a time"),
        ("query --store . --from -1m --to -2m", 2, "--from is not before --to"),
        ("query --store . --boot 1", 2, "-1 for the one before"),
        ("query --store . --cpu 1", 2, "query does not take --cpu"),
        ("store --store .", 2, "list or verify must follow store"),
        ("store list --store . --top", 2, "store does not take --top"),
        ("--service a -- true", 2, "--service is for nanobee query"),
        ("--store a --store-size 10K -- true", 2, "give 256K or more"),
        ("--store no/such -- true", 1, "cannot write to the store in no/such: No such file"),
        ("--store /dev/null -- true", 1, "Not a directory"),
    ],
)
def test_mistakes_are_named(agent, tmp_path, words, status, message):
    result = agent.bare(*words.split(), cwd=tmp_path)
    assert result.returncode == status and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_storm_of_short_processes_closes_no_window_early(agent, store):
    storm = "import os\nfor _ in range(1500):\n"
    storm += "    os.wait() if os.fork() else os._exit(sum(range(50000)) & 0)"
    run = agent.run("--store", store.path, "-f", 299, "--", PYTHON, "-I", "-c", storm, folded=False)
    threads = run.stats["memory"]["high_water"]["window_threads"]
    assert run.stats["stacks"]["without_pid"] > 0 and 30 < threads["peak"] < threads["capacity"] / 2
    assert "[dropped]" not in store.stacks().names()
