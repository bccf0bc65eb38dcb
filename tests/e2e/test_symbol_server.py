"""The symbol server's routes, store and import."""

import http.client
import json
import os
import random
import shutil
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.agent import wait_for
from support.symbols import SERVER, ids_of, output_of, route, run_server

SOME_ID = "9MHl_i8oA0_M6wd27ACxJQ"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def server(store):
    with run_server(store) as running:
        yield running


@pytest.fixture(scope="module")
def full(programs):
    return programs.build("split.c", "-g", "-rdynamic")


def stripped(program, path, *options):
    output_of("objcopy", "--strip-all", *options, program, path)
    return path


def files_in(store):
    return sorted(str(path.relative_to(store)) for path in store.rglob("*") if path.is_file())


def has_lines(symbols):
    return any(group[0].lines for group in symbols.groups)


def start_upload(server, path, size):
    link = socket.create_connection(("127.0.0.1", server.port))
    link.sendall(f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n\r\n".encode())
    return link


def test_an_upload_is_served_listed_and_kept_across_a_restart(store, full):
    file_id, build_id = ids_of(full)
    with run_server(store) as server:
        assert server.ask("GET", route(file_id, "metadata.json"))[0] == 404
        reply = server.upload(full)
        assert (reply["status"], reply["file_id"]) == ("ok", file_id)
        assert server.upload(full)["status"] == "already_exists"
    with run_server(store) as server:
        symbols = server.symbols(file_id)
        assert {"sixty", "main"} <= symbols.names() and has_lines(symbols)
        (entry,) = server.json("GET", "/status")["entries"]
        assert entry == {key: reply[key] for key in entry} and entry["filename"] == "split"
        assert entry["num_symbols"] == len(symbols.groups)
        for path in files_in(store):  # so any web server can serve it
            served = server.ask("GET", f"/{path}") == (200, (store / path).read_bytes())
            assert served != path.startswith(".builds/")
    assert f"buildid/{build_id}/debuginfo" in files_in(store)


def test_a_store_of_profile_bees_is_listed_and_improved_on(server, store, full, tmp_path):
    file_id = ids_of(full)[0]
    folder = store / route(file_id, "")[1:]
    folder.mkdir(parents=True)
    (folder / "ranges").write_bytes(output_of(SERVER, "extract", stripped(full, tmp_path / "s")))
    metadata = {"version": 1, "symbolFileReferences": {"dwarfFileID": file_id}}
    (folder / "metadata.json").write_text(json.dumps(metadata))
    (entry,) = server.json("GET", "/status")["entries"]
    assert entry["num_symbols"] == len(server.symbols(file_id).groups) > 0
    assert server.upload(full)["status"] == "ok" and has_lines(server.symbols(file_id))


def test_richer_symbols_replace_poorer_ones_and_never_the_reverse(server, full, tmp_path):
    poor, rich = (output_of(SERVER, "extract", f) for f in (stripped(full, tmp_path / "s"), full))
    answers = [server.json("POST", f"/symbfile/{SOME_ID}", body) for body in (poor, rich, poor)]
    assert [answer["status"] for answer in answers] == ["ok", "ok", "already_exists"]
    assert server.ask("GET", route(SOME_ID, "ranges")) == (200, rich)


def test_a_stripped_upload_gets_the_symbols_of_its_build(server, full, tmp_path):
    server.upload(full)
    assert has_lines(server.symbols(server.upload(stripped(full, tmp_path / "s"))["file_id"]))
    assert server.ask("GET", f"/buildid/{ids_of(full)[1]}/debuginfo")[1] == full.read_bytes()


@pytest.mark.parametrize("way", ["import", "upload"])
def test_a_debug_file_that_comes_later_improves_its_builds_entries(
    server, store, full, tmp_path, way
):
    program, debug = stripped(full, tmp_path / "s"), tmp_path / "debug"
    output_of("objcopy", "--only-keep-debug", full, debug)
    path = f"/symbfile/{SOME_ID}?build_id={ids_of(full)[1]}"
    server.json("POST", path, output_of(SERVER, "extract", program))
    ids = [SOME_ID, server.upload(program)["file_id"]]
    assert not any(has_lines(server.symbols(file_id)) for file_id in ids)
    if way == "import":
        output_of(SERVER, "import", "--store-dir", store, debug)
    else:
        server.upload(debug)
    assert all(has_lines(server.symbols(file_id)) for file_id in ids)
    assert server.ask("POST", path, b"garbage")[0] == 422


def test_corrupt_dwarf_is_refused_and_does_not_keep_the_sound_file_out(
    server, store, full, tmp_path
):
    (tmp_path / "noise").write_bytes(random.Random(1).randbytes(999))
    output_of("objcopy", f"--update-section=.debug_info={tmp_path}/noise", full, tmp_path / "bad")
    output_of("objcopy", "--only-keep-debug", tmp_path / "bad", tmp_path / "bad.debug")
    (tmp_path / "short").write_bytes(full.read_bytes()[:3000])
    status, text = server.ask("POST", "/upload", (tmp_path / "bad").read_bytes())
    assert status == 422 and b"DWARF is corrupt" in text
    command = [SERVER, "import", "--store-dir", store, tmp_path, tmp_path / "noise"]
    result = subprocess.run(command, capture_output=True, text=True)
    for complaint in ("bad.debug: its DWARF", "short: it is corrupt", "noise: it is not an ELF"):
        assert complaint in result.stderr
    assert result.returncode == 1 and files_in(store) == []


def test_a_file_with_no_sections(server, full, tmp_path):
    output_of("llvm-strip", "--strip-sections", full, "-o", tmp_path / "bare")
    assert "main" in server.symbols(server.upload(tmp_path / "bare")["file_id"]).names()


def test_bad_requests_get_their_status_and_leave_the_store_alone(server, store, full):
    elf, symbfile = full.read_bytes(), output_of(SERVER, "extract", full)
    plain = output_of("zstd", "-dc", input=symbfile)
    cases = [
        ("/upload?filename=a", b"#!/bin/sh\n", 422, "not an ELF file"),
        ("/upload?filename=a", b"", 422, "not an ELF file"),
        ("/upload?filename=a", elf[:3000], 422, "cut short"),
        ("/upload?filename=../a", b"", 400, "not a path"),
        ("/upload?filename=%2Fa%1b", b"", 400, "/a\\x1b"),
        ("/symbfile/../../a", b"", 400, "not an id"),
        (f"/symbfile/{SOME_ID[:-1]}R", b"", 400, "not an id"),
        (f"/symbfile/{SOME_ID}?build_id=../a", b"", 400, "in hex"),
        (f"/symbfile/{SOME_ID}", elf, 422, "zstd"),
        (f"/symbfile/{SOME_ID}", symbfile[:-5], 422, "cut short"),
        (f"/symbfile/{SOME_ID}", output_of("zstd", input=plain[:-1]), 422, "cut short"),
        (f"/symbfile/{SOME_ID}", output_of("zstd", input=plain[:10]), 422, "no functions"),
        (f"/symbfile/{SOME_ID}", output_of("zstd", input=plain + b"\0\3"), 422, "other than"),
        (f"/symbfile/{SOME_ID}", output_of("zstd", input=plain.replace(b"sixty", b"six\xfft")),
         422, "UTF-8"),
    ]  # fmt: skip
    for path, body, status, words in cases:
        answer = server.ask("POST", path, body)
        assert answer[0] == status and words in answer[1].decode(), (path, answer)
    for path in ("/../../x/ranges", f"/aa/bb/{SOME_ID}/ranges", "/buildid/..%2e/debuginfo"):
        assert server.ask("GET", path)[0] == 400
    assert server.ask("GET", "/.incoming")[0] == 404
    assert files_in(store) == [] and server.upload(full)["status"] == "ok"


def test_corrupt_files_cannot_end_the_server(server, full):
    choose = random.Random(1)
    for _ in range(40):
        data = bytearray(full.read_bytes())
        for _ in range(300):
            data[choose.randrange(64, len(data))] = choose.randrange(256)
        assert server.ask("POST", "/upload?filename=a", bytes(data))[0] in (200, 422)
    assert server.json("GET", "/status")["count"] > 0


def test_a_file_over_the_limit_is_refused_before_it_is_sent(store):
    with run_server(store, "--max-upload", "1M") as server:
        with start_upload(server, "/upload", 2**20 + 1) as link:
            assert link.recv(100).startswith(b"HTTP/1.1 413")
        status, text = server.ask("POST", "/upload", iter([bytes(2**20), b"x"]))  # in chunks
        assert status == 413 and b"--max-upload" in text and files_in(store) == []


def test_a_full_disk(store, programs, full):
    store.mkdir()
    mounted = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount -t tmpfs -o size=256k x {store}; exec "$@"',
    ]
    with run_server(store, prefix=[*mounted, "sh"]) as server:
        large = programs.build("split.c", "-static").read_bytes()
        status, text = server.ask("POST", "/upload", large)
        assert status == 507 and b"No space" in text
        assert server.upload(full)["status"] == "ok"


def test_an_upload_under_way_is_unavailable_and_one_that_is_killed_leaves_nothing(store):
    with run_server(store) as server, start_upload(server, f"/symbfile/{SOME_ID}", 9999) as link:
        link.sendall(bytes(100))
        wait_for(lambda: server.ask("GET", route(SOME_ID, "metadata.json"))[0] == 503)
        server.process.kill()
        server.process.wait()
    assert len(files_in(store)) == 1
    with run_server(store) as server:
        assert server.ask("GET", route(SOME_ID, "metadata.json"))[0] == 404
    assert files_in(store) == []


def test_sixteen_uploads_at_once(server, programs):
    files = [programs.worker(name) for name in ("alpha", "beta", "bystander")] * 5
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(server.upload, [*files, files[0]]))
    assert sum(reply["status"] == "ok" for reply in replies) == 3
    for path in files[:3]:
        assert path.name in server.symbols(ids_of(path)[0]).names()


def test_a_token_guards_uploads_over_https(store, full, tmp_path):
    token, certificate, key = (tmp_path / name for name in ("token", "certificate", "key"))
    token.write_text("\ufeffs3cret\r\n\r\n")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(request, check=True, capture_output=True)
    options = ["--token-file", token, "--tls-cert", certificate, "--tls-key", key]
    with run_server(store, *options) as server:

        def status_of(method, path, body=None, **headers):
            trust = ssl.create_default_context(cafile=certificate)
            link = http.client.HTTPSConnection("127.0.0.1", server.port, context=trust)
            link.request(method, path, body, headers)
            return link.getresponse().status

        for wrong in ("", "Bearer ", "Bearer s3cre", "Bearer s3crets3cret"):
            assert status_of("POST", "/upload", Authorization=wrong) == 401
        assert status_of("POST", "/upload", full.read_bytes(), Authorization="Bearer s3cret") == 200
        assert status_of("GET", "/status") == 200


def test_import_pairs_shipped_files_with_their_debug_files(server, store, programs, full, tmp_path):
    image, debug = tmp_path / "tree/image", tmp_path / "tree/package/.debug"
    image.mkdir(parents=True)
    debug.mkdir(parents=True)
    linked = programs.build("shapes.c", "-g", "-Wl,--build-id=none")
    for program in (full, linked):
        output_of("objcopy", "--only-keep-debug", program, debug / program.name)
    output_of("objcopy", "--only-keep-debug", full, tmp_path / "tree/shapes")  # the wrong CRC
    stripped(full, image / "by-id")
    stripped(linked, image / "by-link", f"--add-gnu-debuglink={debug}/shapes")
    stripped(programs.build("split.c", "-static"), image / "bare")
    shutil.copy(image / "by-id", image / "by-id-again")
    (image / "notes").write_text("not a program")
    (image / "loop").symlink_to("/")
    os.mkfifo(image / "pipe")

    command = [SERVER, "import", "--store-dir", store, tmp_path / "tree"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "2 stored, 2 of them with a debug file; 0 known already; 2 debug files" in said
    assert "1 without usable symbols" in said
    for name, function in (("by-id", "sixty"), ("by-link", "descend")):
        symbols = server.symbols(ids_of(image / name)[0])
        assert function in symbols.names() and has_lines(symbols)
    again = subprocess.run([*command, tmp_path / "missing"], capture_output=True, text=True)
    assert again.returncode == 1 and "missing: No such" in again.stderr
    assert "0 stored" in again.stderr


def test_debuginfod_clients_fetch_from_it(server, store, full, tmp_path):
    shipped = stripped(full, tmp_path / "shipped")
    output_of("objcopy", "--only-keep-debug", full, tmp_path / "debug")
    output_of(SERVER, "import", "--store-dir", store, shipped, tmp_path / "debug")
    client = ["env", f"DEBUGINFOD_URLS=http://127.0.0.1:{server.port}", "no_proxy=127.0.0.1"]
    for kind, name in (("debuginfo", "debug"), ("executable", "shipped")):
        cache = f"DEBUGINFOD_CACHE_PATH={tmp_path}/cache"
        found = output_of(*client, cache, "debuginfod-find", kind, ids_of(full)[1], text=True)
        output_of("cmp", found.strip(), tmp_path / name)

    gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled on", "-ex", "info line sixty"]
    said = output_of(*client, f"DEBUGINFOD_CACHE_PATH={tmp_path}/gdb", *gdb, shipped, text=True)
    assert "tests/e2e/programs/" in said and "<sixty>" in said


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["--prot", "1"], 2, "unknown option --prot"),
        (["--port", "99999"], 2, "--port"),
        (["--tls-cert", "x"], 2, "--tls-key"),
        (["import"], 2, "no path"),
        (["--token-file", "missing"], 1, "missing: No such file"),
        (["--store-dir", "/dev/null/x"], 1, "--store-dir"),
    ],
)
def test_a_wrong_command_line(tmp_path, words, status, complaint):
    result = subprocess.run([SERVER, *words], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == status and complaint in result.stderr
    assert result.stderr.count("\n") == 1
