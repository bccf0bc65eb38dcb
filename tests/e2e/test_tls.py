"""TLS and both protocols, against a real Collector and OpenSSL."""

import ssl
from pathlib import Path

import pytest

from support import otlp
from support.certificates import Certificate
from support.receivers import run_collector
from support.web import WebReceiver, tls_context

PROTOCOLS = ["grpc", "http/protobuf"]


def export(agent, programs, address, *options, **more):
    """A run that is to fail does not wait for a retry."""
    hurry = ["--exit-timeout", 200] if more.get("status") else []
    options = ["--otlp-endpoint", address, *options, *hurry]
    return agent.run(*options, "--", programs.worker("alpha"), 150, **more)


def complaint_of(run):
    complaint, _summary = run.stderr.splitlines()
    assert run.stats["samples"]["delivered"] == 0
    return complaint


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("security", ["plain", "tls", "mutual"])
def test_a_real_collector(agent, programs, receiver, authority, tmp_path, protocol, security):
    tls = None if security == "plain" else authority.server
    clients = authority.ca if security == "mutual" else None
    options = ["--otlp-protocol", protocol, *(authority.trust if tls else [])]
    with run_collector(tmp_path, receiver.address, protocol, tls=tls, clients=clients) as address:
        url = f"https://{address}" if tls else address
        for compression in ("gzip", "zstd", "none"):
            more = ["--otlp-compression", compression, *(authority.identity if clients else [])]
            run = export(agent, programs, url, *options, *more)
            assert otlp.stacks_of(receiver.samples()) == run.stacks
            assert len(run.stderr.splitlines()) == 1
            heap = run.stats["memory"]["high_water"]["reporter_heap_bytes"]
            assert heap["overflows"] == 0 and (heap["peak"] > 30_000) == bool(tls)
            receiver.requests.clear()
        if clients:
            assert "client certificate" in complaint_of(
                export(agent, programs, url, *options, status=1)
            )


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("name", "not for the host name localhost"),
        ("expired", "has expired"),
        ("stranger", "unknown CA (CN=stranger)"),
        ("plaintext", "does not speak TLS"),
    ],
)
def test_a_collector_that_cannot_be_trusted(
    agent, programs, receiver, authority, tmp_path, protocol, fault, words
):
    certificate = {
        "name": lambda: authority.ca.sign("other", "DNS:other.test"),
        "expired": lambda: authority.ca.sign("old", days=-1),
        "stranger": lambda: Certificate(tmp_path, "stranger").sign("server"),
        "plaintext": lambda: None,
    }[fault]()
    options = ["--otlp-insecure=false", "--otlp-protocol", protocol, *authority.trust]
    with run_collector(tmp_path, receiver.address, protocol, tls=certificate) as address:
        run = export(agent, programs, address.replace("127.0.0.1", "localhost"), *options, status=1)
    assert words in complaint_of(run) and not receiver.requests


def test_a_ca_that_only_has_the_right_name_is_unknown(agent, programs, authority, tmp_path):
    forged = Certificate(tmp_path, "ca").sign("server")
    with WebReceiver(tls=tls_context(forged)) as web:
        options = ["--otlp-protocol", "http/protobuf", *authority.trust]
        run = export(agent, programs, f"https://{web.address}", *options, status=1)
    assert "unknown CA" in complaint_of(run) and not web.calls


@pytest.mark.parametrize("digest", ["sha1", "md5"])
def test_a_weak_hash_is_allowed_only_in_a_roots_own_signature(agent, programs, tmp_path, digest):
    root = Certificate(tmp_path, "root", key="rsa", digest=digest)
    with_root = root.sign("with-root")
    with_root.path.write_bytes(with_root.path.read_bytes() + root.path.read_bytes())
    options = ["--otlp-protocol", "http/protobuf", "--tls-ca", root.path]
    for server, status in [
        (root.sign("sound"), 0),
        (with_root, 0),
        (root.sign("weak", digest=digest), 1),
        (root.sign("weak-ca", None, digest=digest).sign("under-weak-ca"), 1),
    ]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_ciphers("DEFAULT:@SECLEVEL=0")  # or OpenSSL would not serve these
        context.load_cert_chain(server.path, server.key)
        with WebReceiver(tls=context) as web:
            run = export(agent, programs, f"https://{web.address}", *options, status=status)
        if status:
            assert "weak hash" in complaint_of(run) and not web.calls
        else:
            assert otlp.stacks_of(web.checked_samples()) == run.stacks


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_the_systems_bundle_a_long_chain_and_rsa_within_the_heap(
    agent, programs, tmp_path, version
):
    root = Certificate(tmp_path, "root", key="rsa")
    issuer = root.sign("upper", None, key="p384").sign("lower", None, key="rsa")
    server, client = issuer.sign("server", key="rsa"), issuer.sign("client", key="rsa")
    system = Path("/etc/ssl/certs/ca-certificates.crt")
    bundle = tmp_path / "bundle"
    bundle.write_bytes(system.read_bytes() + root.path.read_bytes().replace(b"\n", b"\r\n"))
    assert bundle.stat().st_size > 150_000
    prefix = ["unshare", "--mount", "sh", "-c", f'mount --bind {bundle} {system}; exec "$@"', "sh"]

    context, seen = tls_context(server, root, ssl.TLSVersion[version]), []
    context.sni_callback = lambda _link, name, _context: seen.append(name)
    with WebReceiver(tls=context) as web:
        web.answer = lambda call: (
            seen.extend([call.connection.version(), call.connection.selected_alpn_protocol()]),
            web.accept(call),
        )[1]
        options = ["--otlp-protocol", "http/protobuf", "--tls-cert", client.path]
        options += ["--tls-key", client.key, "--flush-interval", 50]
        run = export(agent, programs, f"https://localhost:{web.port}", *options, prefix=prefix)
    assert otlp.stacks_of(web.checked_samples()) == run.stacks
    handshakes = seen.count("localhost")  # a second one offers only TLS 1.2
    assert seen[handshakes - 1 :][:3] == ["localhost", version.replace("_", "."), "http/1.1"]
    assert handshakes <= 1 + (version == "TLSv1_2") and len(run.stderr.splitlines()) == 1
    heap = run.stats["memory"]["high_water"]["reporter_heap_bytes"]
    print(f"\n{version}: {heap}")
    assert heap["overflows"] == 0


def test_files_that_will_not_do_are_refused_at_the_start(agent, authority, tmp_path):
    (tmp_path / "empty").touch()
    for options, words in [
        (["--tls-ca", tmp_path / "none"], "No such file"),
        (["--tls-ca", tmp_path / "empty"], "holds no certificate"),
        ([*authority.trust, *authority.identity[:3], authority.server.key], "is not the key of"),
        ([*authority.trust, *authority.identity[:3], authority.client.path], "no usable key"),
    ]:
        result = agent.bare("--otlp-endpoint", "https://127.0.0.1:1", *options, "--", "true")
        (line,) = result.stderr.splitlines()
        assert result.returncode == 1 and words in line
