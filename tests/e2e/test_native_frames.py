"""Addresses in place of names, and the uploads that let a receiver name them."""

import json
import shutil
import threading
from pathlib import Path

import pytest

from support import otlp
from support.agent import BUSY, PYTHON, wait_for
from support.memory import measure
from support.receivers import free_port
from support.symbols import SERVER, ids_of, output_of, route, run_server
from support.web import WebServer


@pytest.fixture
def server(tmp_path):
    with run_server(tmp_path / "store") as started:
        yield started


def to(receiver, server, *more):
    url = f"http://localhost:{server.port}"
    return ["--otlp-endpoint", receiver.address, "--symbol-server", url, *more]


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-fuse-ld=lld", "-static"])
def test_resolved_as_devfiler_does_the_addresses_give_the_agents_own_names(
    agent, programs, receiver, server, flags
):
    program = programs.build("shapes.c", flags)
    run = agent.run(*to(receiver, server), "-f", 499, "--", program, "system_calls")
    samples = receiver.checked_samples()
    server.check_names(samples, run.stacks)
    assert run.stacks.share("main", "system_calls", "ksys_read_[k]") > 0.2
    assert {kind for sample in samples for kind in sample.types} >= {"native", "kernel"}

    own = {
        f for s in samples for f in s.frames if isinstance(f, otlp.Address) and f.file == "shapes"
    }
    assert {(f.htlhash, f.build_id) for f in own} == {tuple(ids_of(program))}
    text = "\n".join(hex(frame.address) for frame in own)
    lines = output_of("addr2line", "-f", "-e", program, input=text, text=True).splitlines()
    assert {"main", "system_calls"} <= set(lines[::2])


def test_through_a_real_collector_in_cxx_and_a_stock_program(
    agent, programs, collector, receiver, server
):
    script = f"{programs.build('names.cc')}; {PYTHON} -I {BUSY} 0.5"
    options = ["--otlp-endpoint", collector, "--symbol-server", f"127.0.0.1:{server.port}"]
    run = agent.run(*options, "-f", 499, "--", "sh", "-c", script)
    server.check_names(receiver.samples(), run.stacks)
    assert "Py_BytesMain" in run.stacks.names() and any("::" in n for n in run.stacks.names())


def test_symbols_land_once_and_before_the_first_profile_that_needs_them(
    agent, programs, receiver, server, tmp_path
):
    accept, landed = receiver.answer, {}

    def check(context):
        for file_id in otlp.files_in(otlp.samples_of(receiver.requests[-1])):
            landed.setdefault(file_id, server.ask("GET", route(file_id, "metadata.json"))[0] == 200)
        return accept(context)

    receiver.answer = check
    script = 'for i in 1 2 3; do "$0" 150; cp "$1" "$2"; "$2" 150; rm "$2"; done'
    command = [
        "sh",
        "-c",
        script,
        programs.worker("alpha"),
        programs.worker("beta"),
        tmp_path / "b",
    ]
    first = agent.run(*to(receiver, server, "--flush-interval", 100), "--", *command)
    status = server.json("GET", "/status")
    assert {entry["file_id"] for entry in status["entries"]} == set(filter(landed.get, landed))
    assert len(landed) == status["count"] + first.stats["symbols"]["without_symbols"]
    assert first.stats["symbols"]["uploaded"] == status["count"] >= 3
    assert first.stats["symbols"]["present"] == 0

    second = agent.run(*to(receiver, server), "--", programs.worker("alpha"), 150)
    assert second.stats["symbols"]["present"] >= 2
    agent.bare("symbfile", programs.worker("beta"), "-o", tmp_path / "out")
    stored = server.ask("GET", route(ids_of(programs.worker("beta"))[0], "ranges"))[1]
    assert stored == (tmp_path / "out").read_bytes()


@pytest.mark.parametrize("frames", ["names", "addresses"])
def test_the_kind_of_frame_can_be_chosen(agent, programs, receiver, server, frames):
    options = to(receiver, server) if frames == "names" else ["--otlp-endpoint", receiver.address]
    run = agent.run(*options, "--otlp-frames", frames, "--", programs.worker("alpha"), 200)
    assert bool(otlp.files_in(receiver.checked_samples())) == (frames == "addresses")
    assert run.stacks.share("main", "alpha") > 0.8


def test_whole_mappings_change_no_address(agent, programs, receiver):
    options = ["--otlp-endpoint", receiver.address, "--otlp-frames", "addresses"]
    for kind in ("segments", "whole"):
        agent.run(*options, "--otlp-mappings", kind, "--", programs.worker("alpha"), 100)
    segments, whole = (
        {(m.memory_start, m.memory_limit, m.file_offset) for m in r.dictionary.mapping_table[1:]}
        for r in receiver.requests
    )
    assert whole == {(0, 2**64 - 1, 0)} and (0x401000, 0x1000) in {(m[0], m[2]) for m in segments}
    first, second = ({s.frames[0] for s in otlp.samples_of(r)} for r in receiver.requests)
    assert [frame for frame in first & second if frame.file == "alpha"]


@pytest.mark.parametrize("flags", ["-static", "-rdynamic"])
def test_a_stripped_program_gets_the_debug_file_that_was_imported_without_it(
    agent, programs, receiver, server, tmp_path, flags
):
    full, program = programs.worker("alpha", "-g", flags), tmp_path / "app"
    output_of("strip", "-o", program, full)
    if flags == "-static":
        assert agent.run(*to(receiver, server), "--", program, 50).stats["symbols"][
            "without_symbols"
        ]
    output_of("objcopy", "--only-keep-debug", full, tmp_path / "app.debug")
    output_of(SERVER, "import", "--store-dir", tmp_path / "store", tmp_path / "app.debug")
    agent.run(*to(receiver, server), "--", program, 200)
    assert server.name_all(receiver.samples()).share("main", "alpha") > 0.7
    groups = server.symbols(ids_of(program)[0]).groups
    assert "burn" in {inlined.function for group in groups for inlined in group[1:]}


def like_profile_bee(call):
    """It has no route for symbfiles."""
    return (200, {}, b"{}") if call.path.startswith("/upload?") else (404, {}, b"")


@pytest.mark.parametrize(
    ("mode", "takes_symbfiles", "expected"),
    [
        ("auto", True, "symbfile"),
        ("auto", False, "program"),
        ("binary", True, "program"),
        ("symbols", False, None),
        ("none", True, None),
    ],
)
def test_what_leaves_the_device(
    agent, programs, receiver, tmp_path, mode, takes_symbfiles, expected
):
    def answer(call):
        is_taken = takes_symbfiles and call.method == "POST"
        return (200, {}, b"{}") if is_taken else like_profile_bee(call)

    program = Path(shutil.copy(programs.worker("alpha"), tmp_path / "a b&c=\u00e9"))
    with WebServer(answer) as server:
        options = to(receiver, server, "--symbol-upload", mode)
        run = agent.run(*options, "--", program, 200, status=int(mode == "symbols"))
    assert len(receiver.samples()) == run.stats["samples"]["taken"]
    taken = [call for call in server.calls if answer(call)[0] == 200]
    own = [call.body for call in taken if call.path.endswith("filename=a%20b%26c%3D%C3%A9")]
    assert len(own) == bool(expected) and bool(server.calls) == (mode != "none")
    assert (own == [program.read_bytes()]) == (expected == "program")
    assert expected == "program" or not any(call.body[:4] == b"\x7fELF" for call in server.calls)
    assert run.stderr.count("takes no symbfiles") == (mode == "symbols")
    assert run.stderr.count("gets the whole of") == (mode == "auto" and not takes_symbfiles)


def test_a_portal_a_busy_spell_and_a_stray_404_cost_no_file_its_symbols(agent, programs, receiver):
    mishaps = {"GET": [(200, {}, b"<html>")], "POST": [(404, {}, b""), (503, {}, b"")]}

    def answer(call):
        usual = (404, {}, b"") if call.method == "GET" else (200, {}, b"{}")
        return (mishaps[call.method] or [usual]).pop(0)

    with WebServer(answer) as server:
        run = agent.run(*to(receiver, server), "--", programs.worker("alpha"), 100)
    assert run.stats["symbols"]["present"] == 0 and run.stats["symbols"]["uploaded"] >= 2
    assert len({call.body for call in server.calls if call.body[:4] == b"\x7fELF"}) == 1


def test_when_the_link_comes_back_the_symbols_are_first_across(agent, programs, spawn):
    port, target = free_port(), spawn(programs.worker("alpha"), "600000")
    options = ["--otlp-protocol", "http/protobuf", "--otlp-endpoint", f"127.0.0.1:{port}"]
    options += ["--symbol-server", f"127.0.0.1:{port}", "--flush-interval", 100]
    run = agent.start(*options, "-p", target.pid)
    wait_for(lambda: run.stats_so_far()["export"]["retries"] >= 2)
    with WebServer(lambda c: (404 if c.method == "GET" else 200, {}, b""), port) as both:
        wait_for(lambda: run.stats_so_far()["samples"]["delivered"])
        run.stop()
    paths = [call.path.split("=")[-1] for call in both.calls]
    assert paths.index("alpha") < paths.index("/v1development/profiles")


def test_a_token_over_https(agent, programs, receiver, authority, tmp_path):
    (tmp_path / "token").write_text("\ufeffs3cret\r\n")
    token = ["--token-file", tmp_path / "token"]
    tls = ["--tls-cert", authority.server.path, "--tls-key", authority.server.key]
    with run_server(tmp_path / "store", *token, *tls) as server:
        options = ["--otlp-endpoint", f"http://{receiver.address}", *authority.trust]
        options += ["--symbol-server", f"https://localhost:{server.port}"]
        refused = agent.run(*options, "--", programs.worker("alpha"), 200, status=1)
        run = agent.run(*options, *token, "--", programs.worker("alpha"), 200)
    complaint, _summary = refused.stderr.splitlines()
    assert "HTTP 401" in complaint and "--token-file" in complaint
    assert refused.stats["symbols"]["bytes_sent"] < 4000  # it asked before sending any
    assert run.stats["symbols"]["uploaded"] >= 2


def test_a_symbol_server_that_comes_up_late_gets_a_program_that_is_long_gone(
    agent, programs, receiver, tmp_path
):
    port, program = free_port(), shutil.copy(programs.worker("alpha"), tmp_path / "gone")
    options = ["--otlp-endpoint", receiver.address, "--symbol-server", f"127.0.0.1:{port}"]
    script = f"{program} 200; rm {program}; exec sleep 600"
    run = agent.start(*options, "--flush-interval", 100, "--", "sh", "-c", script)
    wait_for(lambda: receiver.requests and not Path(program).exists())
    with run_server(tmp_path / "store", port=port) as server:
        wait_for(lambda: "gone" in json.dumps(server.json("GET", "/status")))
        run.stop(status=143)
    assert [line.endswith("now works") for line in run.stderr.splitlines()] == [False, True, False]


def test_a_stalled_upload_costs_no_sample(agent, programs, receiver):
    release = threading.Event()

    def answer(call):
        return (404, {}, b"") if call.method == "GET" else (release.wait(60), (200, {}, b""))[1]

    with WebServer(answer) as server:
        options = to(receiver, server, "--exit-timeout", "1s", "-f", 2999)
        run = agent.run(
            *options, "--", PYTHON, "-I", BUSY, 3, status=1, folded=False, spare_kib=100
        )
        release.set()
    samples = run.stats["samples"]
    assert samples["delivered"] == samples["taken"] - samples["dropped"]["ring_full"]
    assert run.stats["early_flushes"] > 3 and "the run ended first" in run.stderr


@pytest.mark.parametrize("mode", ["symbols", "binary"])
def test_a_100_mb_library_stays_within_the_budget(
    agent, programs, receiver, server, tmp_path, mode
):
    script = f"clang++ -c -o/dev/null {programs.heavy_source()}; exec sleep 600"
    options = to(receiver, server, "--symbol-upload", mode, "--flush-interval", 300)
    run = agent.start(*options, "--", "sh", "-c", script)

    def library():
        entries = server.json("GET", "/status")["entries"]
        return next((entry for entry in entries if entry["filename"].startswith("libLLVM")), None)

    entry = wait_for(library, 120)
    cost = measure(run.process.pid)
    run.stop(status=143)
    assert sum(cost.values()) <= 4 << 20 and entry["num_symbols"] > 20_000
    assert run.stats["samples"]["delivered"] == run.stats["samples"]["taken"]
    assert (run.stats["symbols"]["bytes_sent"] > 100e6) == (mode == "binary")
