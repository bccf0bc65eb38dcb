"""What arrives at a real gRPC server and a real Collector."""

import random
import socket
import string
import time

import grpc
import pytest

from support import otlp
from support.agent import BUSY, PYTHON
from support.programs import SOURCES
from support.receivers import Receiver, free_port, messages, run_collector


def test_a_command_through_a_real_collector(agent, collector, receiver):
    options = ["--otlp-endpoint", collector, "--otlp-service-name", "my-app"]
    run = agent.run(*options, "--flush-interval", 500, "--", PYTHON, "-I", BUSY, 2)
    assert otlp.stacks_of(receiver.samples()) == run.stacks
    assert run.stacks.total() == run.stats["samples"]["taken"] > 150
    assert {sample.resource["service.name"] for sample in receiver.samples()} == {"my-app"}


def test_the_request_suits_every_receiver(agent, programs, receiver):
    options = ["--label", "site=a=b", "--label=fleet=\u00e9", "--otlp-insecure", "--dwarf"]
    command = [programs.build("shapes.c"), "system_calls"]
    run = agent.run(
        "--otlp-endpoint", f"http://localhost:{receiver.port}/", *options, "--", *command
    )
    samples = receiver.checked_samples()
    assert otlp.stacks_of(samples) == run.stacks
    assert (
        samples[0].resource.items()
        >= {
            "service.name": "shapes",
            "host.name": socket.gethostname(),
            "host.arch": "amd64",
            "site": "a=b",
            "fleet": "\u00e9",
        }.items()
    )
    assert {kind for sample in samples for kind in sample.types} == {"go", "kernel"}
    ((_, profile),) = otlp.profiles_of(receiver.requests[0])
    assert profile.period == 10**9 // 99
    assert 0 < receiver.calls[0]["seconds"] < 11


def test_a_label_may_replace_the_host_name_and_a_function_may_be_called_count(
    agent, programs, receiver
):
    options = ["--otlp-endpoint", receiver.address, "--label", "host.name=gateway-7"]
    agent.run(*options, "--", programs.worker("count"), 200)
    samples = receiver.checked_samples()
    assert samples[0].resource["host.name"] == "gateway-7"
    assert any(sample.frames[-1] == "count" for sample in samples)


def test_windows_share_one_connection_and_tile_the_run(agent, programs, receiver):
    options = ["--otlp-endpoint", receiver.address, "--flush-interval", 200]
    agent.run(*options, "--", programs.worker("alpha"), 1500)
    assert len(receiver.calls) >= 4 and len({call["peer"] for call in receiver.calls}) == 1
    profiles = [p for request in receiver.requests for _, p in otlp.profiles_of(request)]
    for earlier, later in zip(profiles, profiles[1:-1], strict=False):
        end_ns = earlier.time_unix_nano + earlier.duration_nano
        assert later.time_unix_nano == pytest.approx(end_ns, abs=3e6)


@pytest.mark.parametrize(("spare_kib", "full"), [(3000, "request_bytes"), (200, "name_bytes")])
def test_a_window_that_outgrows_a_request_is_split(
    agent, programs, receiver, tmp_path, spare_kib, full
):
    generator = random.Random(1)
    names = ["".join(generator.choices(string.ascii_letters, k=480)) for _ in range(330)]
    source = tmp_path / "wide.c"
    source.write_text(
        f'#include "{SOURCES}/burn.h"\n'
        + "".join(f"KEEP void {name}(void) {{ burn(5); }}\n" for name in names)
        + f"int main(void) {{ {'(); '.join(names)}(); }}"
    )
    options = ["--otlp-endpoint", receiver.address, "-f", 299]
    program = programs.build(source, "-fno-ipa-icf")
    run = agent.run(*options, "--", program, folded=False, spare_kib=spare_kib)

    assert run.stats["memory"]["high_water"][full]["overflows"] > 0
    assert run.stats["export"]["requests"] == len(receiver.requests) > run.stats["windows"]
    samples = receiver.checked_samples()
    assert len(samples) == run.stats["samples"]["delivered"]
    assert len(set(names) & {sample.frames[-1] for sample in samples}) > 250
    assert run.stats["samples"]["dropped"]["export_failed"] == run.stats["stacks"]["dropped"] == 0


def test_a_server_that_retires_its_connections_loses_nothing(agent, programs):
    with Receiver(options=[("grpc.max_connection_age_ms", 150)]) as receiver:
        options = ["--otlp-endpoint", receiver.address, "--flush-interval", 40]
        run = agent.run(*options, "--", programs.worker("alpha"), 2000)
    assert len({call["peer"] for call in receiver.calls}) > 3
    assert len(receiver.checked_samples()) == run.stats["samples"]["taken"]


def test_an_error_status_is_reported_as_text(agent, programs, receiver):
    status = grpc.StatusCode.RESOURCE_EXHAUSTED
    receiver.answer = lambda context: context.abort(status, "over 100% of \u00e9\n\x1b[2J quota")
    run = agent.run(
        "--otlp-endpoint", receiver.address, "--", programs.worker("alpha"), 200, status=1
    )
    complaint, _summary = run.stderr.splitlines()
    assert "RESOURCE_EXHAUSTED: over 100% of \u00e9\\x0a\\x1b[2J quota" in complaint
    assert run.stats["samples"]["dropped"]["export_failed"] == run.stacks.total() > 10


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
@pytest.mark.parametrize("rejected", [0, 1])
def test_a_partial_success(agent, programs, compression, rejected):
    shortfall = {"rejected_profiles": rejected, "error_message": "too old " * 100}
    with Receiver(compression=compression) as receiver:
        receiver.answer = lambda _: messages.ExportProfilesServiceResponse(
            partial_success=shortfall
        )
        command = [programs.worker("alpha"), 200]
        run = agent.run("--otlp-endpoint", receiver.address, "--", *command, status=rejected)
    assert len(receiver.requests) == 1
    assert run.stats["samples"]["dropped"]["rejected"] == rejected * run.stacks.total()
    assert ("rejected profiles: too old" if rejected else "warns: too old") in run.stderr


def test_a_collector_without_a_profiles_pipeline(agent, programs, receiver, tmp_path):
    with run_collector(tmp_path, receiver.address, signal="traces") as address:
        run = agent.run("--otlp-endpoint", address, "--", programs.worker("alpha"), 200, status=1)
    assert "UNIMPLEMENTED" in run.stderr and "service.profilesSupport" in run.stderr


def test_an_unreachable_endpoint_is_reported_once_and_costs_no_file(agent, programs):
    address = f"127.0.0.1:{free_port()}"
    options = ["--otlp-endpoint", address, "--flush-interval", 100, "--exit-timeout", 100]
    run = agent.run(*options, "--", programs.worker("alpha"), 600, status=1)
    complaint, summary = run.stderr.splitlines()
    assert f"cannot export to {address}: Connection refused; check the address" in complaint
    assert f"0 delivered, {run.stacks.total()} dropped (export_failed" in summary
    assert run.stacks.total() == run.stats["samples"]["taken"] > 40


def test_a_slow_receiver_is_waited_for_at_the_end(agent, programs, receiver):
    accept = receiver.answer
    receiver.answer = lambda context: (time.sleep(1), accept(context))[1]
    options = ["--otlp-endpoint", receiver.address, "--flush-interval", 300]
    run = agent.run(*options, "--", programs.worker("alpha"), 500)
    assert run.stats["samples"]["delivered"] == len(receiver.samples()) == run.stacks.total()


def test_with_no_interval_every_request_counts_towards_the_exit_status(agent, programs, receiver):
    accept = receiver.answer

    def refuse_once(context):
        receiver.answer = accept
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "not this one")

    receiver.answer = refuse_once
    options = ["--otlp-endpoint", receiver.address, "-f", 4999]
    run = agent.run(*options, "--", programs.worker("alpha"), 1500, status=1)
    assert run.stats["export"]["requests"] > run.stats["export"]["failed_requests"] == 1


# In a network of its own, whose one name server listens on loopback and never answers.
SILENT_DNS = """
import os, socket, subprocess, sys
subprocess.run(["busybox", "ip", "link", "set", "lo", "up"], check=True)
subprocess.run(["mount", "--bind", sys.argv[1], "/etc/resolv.conf"], check=True)
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
server.set_inheritable(True)
os.execv(sys.argv[2], sys.argv[2:])
"""


def test_a_silent_name_server_costs_the_local_files_no_sample(agent, programs, tmp_path):
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    prefix = ["unshare", "--net", "--mount", PYTHON, "-c", SILENT_DNS, tmp_path / "resolv.conf"]
    options = ["--otlp-endpoint", "collector.test:4317", "-f", 3999, "--exit-timeout", 100]
    run = agent.run(*options, "--", programs.worker("alpha"), 3000, prefix=prefix, status=1)
    assert run.stats["samples"]["dropped"]["window_full"] == 0 < run.stats["early_flushes"]
    assert "no name server answered" in run.stderr
