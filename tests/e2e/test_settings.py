"""Settings from the environment and the file, and what ends up on a resource."""

import re
import subprocess

import pytest

from support.agent import ROOT, wait_for
from support.receivers import free_port, run_configured_collector
from support.web import WebReceiver


def with_etc(folder, **files):
    """A prefix for a command that sees these files in /etc."""
    (folder / "etc").mkdir()
    for name, text in files.items():
        (folder / "etc" / name).write_text(text)
    script = f'mount -t overlay -o lowerdir={folder}/etc:/etc none /etc && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh"]


def test_the_default_file_the_standard_variables_and_the_images_version(agent, programs, tmp_path):
    files = {
        "nanobee.conf": "\ufeffLabel = site=lab\r\notlp-compression = ZSTD\r\notlp-endpoint=a\r\n",
        "os-release": "NAME=Poky\nVERSION_ID=\"5.0\"\nIMAGE_VERSION='2.1.0'\nBUILD_ID=20260101\n",
    }
    with WebReceiver() as web:
        variables = [
            f"OTEL_EXPORTER_OTLP_ENDPOINT=http://{web.address}/otlp",
            "OTEL_EXPORTER_OTLP_PROFILES_PROTOCOL=http/protobuf",
            "OTEL_EXPORTER_OTLP_HEADERS=authorization=Basic%20YTpi",
            "OTEL_SERVICE_NAME=modem",
            "OTEL_RESOURCE_ATTRIBUTES=fleet=north",
        ]
        prefix = [*with_etc(tmp_path, **files), "env", *variables]
        agent.run("--", programs.worker("alpha"), 100, prefix=prefix)
    (call,) = web.calls
    assert call.path == "/otlp/v1development/profiles"
    assert (call.headers["content-encoding"], call.headers["authorization"]) == (
        "zstd",
        "Basic YTpi",
    )
    expected = {"service.name": "modem", "site": "lab", "fleet": "north"}
    expected |= {"os.version": "2.1.0", "os.build_id": "20260101"}
    assert web.checked_samples()[0].resource.items() >= expected.items()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("exe", {"alpha", "beta", "delta"}),
        ("unit", {"modem", f"docker-{'ab' * 32}.scope", "delta"}),
        ("container", {"alpha", "abababababab", "delta"}),
    ],
)
def test_where_service_names_come_from(agent, programs, receiver, cgroup, source, expected):
    groups = [cgroup / "modem.service", cgroup / f"docker-{'ab' * 32}.scope", cgroup / "plain"]
    options = ["--otlp-endpoint", receiver.address, "--service-from", source, "-f", 499]
    run = agent.start(*options, "--cgroup", cgroup, "-t", 0).wait_until_sampling()
    for group, name in zip(groups, ["alpha", "beta", "delta"], strict=True):
        group.mkdir()
        script = f"echo $$ >{group}/cgroup.procs; exec {programs.worker(name)} 60"
        subprocess.run(["unshare", "--cgroup", "sh", "-c", script], check=True)
        group.rmdir()
    run.stop()
    busy = [sample for sample in receiver.samples() if sample.frames[-1] == sample.thread]
    assert {sample.resource["service.name"] for sample in busy} == expected


def test_the_help_and_the_man_page_list_every_option_in_the_manual(agent):
    everything, page = agent.bare("--help=all").stdout, agent.bare("--help=man").stdout
    assert page == (ROOT / "docs/nanobee.1").read_text(), "run nanobee --help=man >docs/nanobee.1"
    assert max(map(len, everything.splitlines())) <= 80
    groff = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbou"], input=page, text=True, capture_output=True
    )
    assert (groff.returncode, groff.stderr) == (0, "")
    names = set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", everything, re.M))
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    assert len(names) > 35 and all(name in groff.stdout and name in manual for name in names)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("--tu", "--tui --tui-refresh-ms"),
        ("d", "diff"),
        ("diff --f", "--fail-above"),
        ("store ", "list verify"),
        ("--update-mode = d", "decay"),
        ("query --type inuse", "inuse_objects inuse_space"),
        ("--top -- sha256s", "sha256sum"),
    ],
)
def test_completion(agent, typed, offered):
    script = agent.bare("--help=bash").stdout
    assert script == (ROOT / "docs/nanobee.bash").read_text(), "run nanobee --help=bash"
    script += 'COMP_WORDS=("$0" "$@") COMP_CWORD=$#; _nanobee; echo "${COMPREPLY[@]}"'
    said = subprocess.check_output(["bash", "-c", script, "nanobee", *typed.split(" ")], text=True)
    assert set(said.split()) == set(offered.split())


def test_devices_that_start_together_flush_apart(agent, programs, spawn, receiver):
    target = spawn(programs.worker("alpha"), "600000")
    options = ["--otlp-endpoint", receiver.address, "--flush-interval", 1000, "-p", target.pid]
    runs = [agent.start(*options, "--label", f"device={n}", folded=False) for n in range(8)]
    firsts = {}

    def all_have_flushed():
        for request in list(receiver.requests):
            resource = request.resource_profiles[0]
            device = resource.resource.attributes[1].value.string_value
            firsts.setdefault(device, resource.scope_profiles[0].profiles[0].duration_nano)
        return len(firsts) == len(runs)

    wait_for(all_have_flushed)
    assert max(firsts.values()) - min(firsts.values()) > 0.15e9  # by chance, once in 80,000 runs


def test_the_manuals_collector_takes_devices_and_passes_them_on(
    agent, programs, receiver, authority, tmp_path
):
    port = free_port()
    variables = {
        "LISTEN": f"127.0.0.1:{port}",
        "PYROSCOPE": receiver.address,
        "TLS_DIR": authority.ca.folder,
    }
    accept, tenants = receiver.answer, []
    receiver.answer = lambda context: (
        tenants.append(dict(context.invocation_metadata())["x-scope-orgid"]),
        accept(context),
    )[1]
    with run_configured_collector(tmp_path, ROOT / "docs/fleet-collector.yaml", port, variables):
        options = [
            "--otlp-endpoint",
            f"https://localhost:{port}",
            *authority.trust,
            *authority.identity,
        ]
        run = agent.run(*options, "--", programs.worker("alpha"), 100)
        wait_for(lambda: receiver.requests)
    assert len(receiver.samples()) == run.stats["samples"]["taken"] and tenants == ["devices"]
