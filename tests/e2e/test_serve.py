"""--serve and --symbol-server-listen, over HTTP."""

import base64
import gzip
import re
import shutil
import socket
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support import otlp
from support.agent import BUSY, NANOBEE, PYTHON, wait_for
from support.links import own_network
from support.memory import measure
from support.receivers import free_port
from support.symbols import Server, ids_of, route
from support.views import Served, pprof_stacks, unmarked


@pytest.fixture
def idle(agent, spawn):
    return lambda *options: Served(agent, *options, "-p", spawn("sleep", "600").pid)


def exchange(port, request):
    with socket.create_connection(("127.0.0.1", port), 60) as link:
        link.sendall(request)
        return link.makefile("rb").read()


def test_downloads_and_metrics_agree_with_the_files(agent, programs, store, receiver, tmp_path):
    script = f"{programs.worker('alpha')} 300; {PYTHON} -I {BUSY} 0.5"
    script += f"; touch {tmp_path}/done; exec sleep 600"
    options = ["--store", store.path, "--otlp-endpoint", receiver.address, "--flush-interval", 300]
    served = Served(agent, *options, "-f", 499, "--", "sh", "-c", script)
    wait_for((tmp_path / "done").exists)
    windows = served.run.stats_so_far()["windows"]
    wait_for(lambda: served.run.stats_so_far()["windows"] > windows + 2)

    live = served.stacks()
    assert live == served.stacks("from=-1h&service=sh") == store.stacks()
    assert served.stacks("service=none") == served.stacks("type=off_cpu") == {}
    for query in ("", "from=-1h"):
        (tmp_path / "a.pb.gz").write_bytes(served.get(f"/profile.pb.gz?{query}"))
        assert pprof_stacks(tmp_path / "a.pb.gz")["samples"] == unmarked(live)
        assert ids_of(PYTHON)[1].encode() in gzip.decompress((tmp_path / "a.pb.gz").read_bytes())

    families = list(text_string_to_metric_families(served.get("/metrics").decode()))
    assert len({it.name for it in families}) == len(families)
    assert {it.type for it in families} == {"counter", "gauge"}
    values = {(s.name, *s.labels.values()): s.value for it in families for s in it.samples}
    assert values["nanobee_samples_delivered_total",] == live.total()
    assert values["nanobee_samples_dropped_total", "ring_full"] == 0
    assert values["nanobee_memory_high_water_peak", "view_nodes"] > 10
    assert sum(measure(served.run.process.pid).values()) <= values["nanobee_memory_budget_bytes",]

    assert served.run.stop(status=143).stacks == live == otlp.stacks_of(receiver.checked_samples())


def test_the_page_is_one_compressed_file_that_loads_nothing(idle):
    served = idle()
    packed = served.ask("/", Accept_Encoding="gzip")
    page = served.get("/")
    assert packed.headers["Content-Encoding"] == "gzip" and gzip.decompress(packed.body) == page
    assert b"default-src 'none'" in page
    assert set(re.findall(rb"https?://[^'\"]*", page)) == {b"http://www.w3.org/2000/svg"}
    assert served.ask("/", "HEAD").body == b""
    assert exchange(served.port, b"GET / HTTP/1.0\n\n").endswith(page)


def test_what_it_refuses(idle):
    served = idle("--serve-host", "gateway.example")
    for host in ("localhost:1", "[::1]", "10.0.0.7:80", socket.gethostname(), "Gateway.Example:8"):
        assert served.ask("/metrics", Host=host).status == 200
    for host in ("evil.example", "127.0.0.1.evil.example", "localhost.evil", "localhost:x", ""):
        assert served.ask("/metrics", Host=host).status == 403
    cases = {
        b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3\r\n\r\nabc": 405,
        b"GET / HTTP/1.1\r\n\r\n": 400,
        b"\x16\x03\x01\x02\x00": 400,
        b"GET /" + b"a" * 3000: 414,
        b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 3000: 431,
        b"GET / HTTP/1.1\r\nHost: localhost\r\nCookie: " + b"a" * 8000 + b"\r\n\r\n": 200,
        b"GET /../../etc/passwd HTTP/1.0\r\n\r\n": 404,
        b"GET /profile.png HTTP/1.0\r\n\r\n": 404,
        b"GET /api/timeline HTTP/1.0\r\n\r\n": 404,
        b"GET /api/tree?from=-1m HTTP/1.0\r\n\r\n": 400,
        b"GET /api/tree?type=%1b%0d%0aX:y HTTP/1.0\r\n\r\n": 400,
    }
    for request, status in cases.items():
        reply = exchange(served.port, request)
        assert reply.startswith(b"HTTP/1.1 %d " % status) and b"\x1b" not in reply, request[:40]
    assert served.run.stop().stats["server"] == {"answered": 6, "refused": 15, "cut_off": 0}


def test_beyond_loopback_it_needs_a_token(agent, idle, tmp_path):
    (tmp_path / "token").write_text("s3cret\r\n")
    with own_network():
        for option in ("--serve=0.0.0.0", "--serve=[::]:1", "--symbol-server-listen=0.0.0.0:1"):
            result = agent.bare(option, "--", "true")
            assert result.returncode == 2 and "--serve-token-file" in result.stderr
        served = idle("--serve-token-file", tmp_path / "token")
        basic = "Basic " + base64.b64encode(b"anybody:s3cret").decode()
        for value, status in {
            basic: 200,
            "bearer s3cret": 200,
            "Bearer s3cre": 401,
            "": 401,
        }.items():
            assert served.ask("/api/state", Authorization=value).status == status
        assert served.ask("/").headers["WWW-Authenticate"].startswith("Basic")

        result = agent.bare(
            "--serve", "0.0.0.0", "--serve-token-file", tmp_path / "token", "--", "true"
        )
        assert "serving http://0.0.0.0:8000/" in result.stderr
        assert "http://127.0.0.1:8000/" in agent.bare("--serve", "--", "true").stderr
        result = agent.bare(f"--serve={served.port}", "--", "touch", tmp_path / "ran")
        assert result.returncode == 1 and "choose another port" in result.stderr
        assert not (tmp_path / "ran").exists()


def test_slow_and_idle_clients_are_cut_off_and_cost_no_sample(agent, programs):
    compiling = f"while :; do clang++ -c -o/dev/null {programs.heavy_source()}; done"
    served = Served(agent, "--memory", "16M", "-f", 299, "--", "sh", "-c", compiling)
    wait_for(lambda: len(served.get("/profile.folded")) > 300_000)
    idlers = [socket.create_connection(("127.0.0.1", served.port), 60) for _ in range(20)]
    idlers[-1].sendall(b"GET / HT")
    stalled = socket.socket()
    stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    stalled.connect(("127.0.0.1", served.port))
    stalled.sendall(b"GET /profile.folded HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert all(link.recv(1) == b"" for link in idlers)
    wait_for(lambda: served.state()["stats"]["server"]["cut_off"] == 21)
    assert not any(served.run.stop(status=143).stats["samples"]["dropped"].values())
    for link in (*idlers, stalled):
        link.close()


def test_devfiler_gets_symbols_from_the_agent_even_of_a_deleted_program(
    agent, programs, receiver, tmp_path
):
    program, port = shutil.copy(programs.build("names.cc"), tmp_path / "gone"), free_port()
    file_id = ids_of(program)[0]
    subprocess.run([NANOBEE, "symbfile", program, "-o", tmp_path / "wanted"], check=True)
    options = ["--symbol-server-listen", port, "--otlp-endpoint", receiver.address]
    run = agent.start(
        *options,
        "--flush-interval",
        200,
        "--",
        "sh",
        "-c",
        f"{program}; rm {program}; exec sleep 600",
    )
    wait_for(lambda: not program.exists() and file_id in otlp.files_in(receiver.samples()))

    server = Server(port, run.process)
    assert "main" in server.symbols(file_id).names()
    assert server.ask("GET", route(file_id, "ranges"))[1] == (tmp_path / "wanted").read_bytes()
    unknown = ids_of(tmp_path / "wanted")[0]
    paths = {route(unknown, "metadata.json"): 404, route("!" * 22, "ranges"): 400, "/": 404}
    assert {path: server.ask("GET", path)[0] for path in paths} == paths
    run.stop(status=143)


@pytest.mark.parametrize(
    ("options", "by_address"), [([], False), (["--otlp-frames=addresses"], True)]
)
def test_beside_a_view_the_export_has_names_unless_told(
    agent, programs, receiver, options, by_address
):
    export = ["--otlp-endpoint", receiver.address, "--symbol-server-listen", free_port()]
    Served(agent, *export, *options, "--", programs.worker("alpha"), 100).run.finish()
    assert bool(otlp.files_in(receiver.checked_samples())) == by_address
