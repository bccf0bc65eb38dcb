"""Stores that other releases wrote: earlier ones, and as far as format 2 allows, later ones."""

import os
import shutil

import pytest

from support import otlp
from support.agent import BUSY, PYTHON, ROOT, Stacks
from support.receivers import free_port
from support.store import HEADER, TASKS, checksum, decode, records_of

FIXTURES = ROOT / "tests/stores"
RELEASES = ["version-1", "version-1-bf08697", "version-2"]


def replay(agent, store, receiver):
    options = ["--otlp-endpoint", receiver.address, "--replay-rate", "1GB/s"]
    return agent.run("--store", store.path, *options, "--", "true").stats["store"]["replayed"]


def unsent_in(release):
    return int((FIXTURES / release / "owed.txt").read_text())


@pytest.mark.parametrize("release", RELEASES)
def test_a_released_store_opens_whole(agent, store, receiver, release):
    fixture = FIXTURES / release
    shutil.copytree(fixture / "store", store.path)
    assert "damaged places: 0" in store.command("store", "verify").stdout
    assert store.command("store", "list").stdout == (fixture / "list.txt").read_text()
    store.command("query", "--type", "all", "-o", store.scratch / "all.folded")
    expected = sorted(fixture.glob("all.*.folded"))
    assert len(expected) == 7
    for path in expected:
        assert (store.scratch / path.name).read_text() == path.read_text()

    stored = store.count()
    assert replay(agent, store, receiver) == unsent_in(release) < stored
    assert replay(agent, store, receiver) == 0


def test_a_folder_with_both_formats_is_read_and_replayed_whole(agent, store, programs, receiver):
    fixture = FIXTURES / "version-1-bf08697"
    shutil.copytree(fixture / "store", store.path)
    before = store.contents()
    outage = ["--otlp-endpoint", f"127.0.0.1:{free_port()}", "--exit-timeout", 100]
    run = agent.run("--store", store.path, *outage, "--", programs.worker("delta"), 300)
    assert {path.read_bytes()[14:15] for path in store.segments()} == {b"1", b"2"}
    assert before.items() < store.contents().items()
    assert store.stacks() == Stacks.from_folded(fixture / "all.cpu.folded") + run.stacks
    assert replay(agent, store, receiver) == unsent_in(fixture.name) + run.stacks.total()

    sent = otlp.totals_of(receiver.requests)
    assert sent["cpu"].having("delta") == run.stacks.having("delta") != {}
    assert not sent["cpu"].having("alpha")  # which the earlier release had delivered
    assert sent["alloc_space"] == Stacks.from_folded(fixture / "all.alloc_space.folded")


def test_a_sample_is_stored_with_its_pid_executable_and_script(agent, store, spawn):
    script = spawn(PYTHON, "-I", BUSY, "60")
    agent.run("--store", store.path, "-p", script.pid, "-t", 500)
    (symbols,) = decode(store)[1].values()
    tasks = [it for it in symbols if isinstance(it, tuple) and it[0] == TASKS]
    assert {(symbols[it[1]], symbols[it[3]], it[5]) for it in tasks} == {
        ("busy.py", os.path.basename(os.path.realpath(PYTHON)), script.pid)
    }


def rename_type(path, old, new):
    data = bytearray(path.read_bytes())
    for header in [it for it in records_of(path) if it.kind == HEADER]:
        end = header.offset + 2 + data[header.offset + 1]
        data[header.offset : end] = data[header.offset : end].replace(old, new)
        data[end : end + 4] = checksum(path, header.offset, data[header.offset : end])
    path.write_bytes(data)


def append_record(path, kind, payload):
    data = path.read_bytes()
    head = bytes([0xC1, 3, kind * 2, len(payload), 99])
    data += head + checksum(path, len(data), head)
    path.write_bytes(data + payload + checksum(path, len(data), payload))


def test_an_unknown_type_and_an_unknown_record_are_skipped(agent, store, receiver):
    fixture = FIXTURES / "version-2"
    shutil.copytree(fixture / "store", store.path)
    hidden = sum(int(row["samples"]) for row in store.rows() if row["type"] == "off_cpu")
    for path in store.segments():
        rename_type(path, b"off_cpu", b"weather")
        append_record(path, 40, b"of a later release")

    assert "damaged places: 0" in store.command("store", "verify").stdout
    assert {row["type"] for row in store.rows()} == {"cpu", "heap", "events"}
    for kind in ("cpu", "alloc_space"):
        assert store.stacks("--type", kind) == Stacks.from_folded(fixture / f"all.{kind}.folded")
    assert 0 < replay(agent, store, receiver) == unsent_in("version-2") - hidden


def test_a_newer_format_is_refused_by_name_and_left_alone(agent, store):
    shutil.copytree(FIXTURES / "version-1/store", store.path)
    path = store.segments()[-1]
    path.write_bytes(path.read_bytes().replace(b"symdb 1\n", b"symdb 27\n", 1))
    before = store.contents()
    results = [
        store.command(*words, status=1)
        for words in (["query"], ["store", "list"], ["store", "verify"])
    ]
    results.append(
        agent.bare("--store", store.path, "--store-size", "256K", "-p", str(os.getpid()))
    )
    for result in results:
        assert result.returncode == 1 and f"{path} has format version 27" in result.stderr
    assert store.contents() == before
