"""Crashes, triggers and marks: what is recorded, and how it is read back. OOM kills and resets are
in tests/qemu/test_incidents_on_boards.py."""

import os
import resource
import shutil
import signal
import subprocess
import threading
import time

import grpc
import pytest
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2, logs_service_pb2_grpc
from playwright.sync_api import expect

from support.agent import PYTHON, wait_for
from support.cgroups import inside
from support.incidents import CRASHES, check_crash
from support.receivers import free_port, run_collector
from support.views import Served

DIED = 128 + signal.SIGSEGV
WITHOUT_BPF = ["setpriv", "--bounding-set", "-bpf,-sys_admin"]


@pytest.fixture(scope="module")
def crashes(programs):
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    return programs.build("crashes.c")


def record(agent, store, *arguments, status=DIED, **options):
    return agent.run("--store", store.path, *arguments, status=status, folded=False, **options)


def watch(agent, store, cgroup, *options):
    arguments = ["--store", store.path, "--cgroup", cgroup, *options]
    return agent.start(*arguments, folded=False).wait_until_sampling()


# ---- Crashes ----


@pytest.mark.parametrize("shape", CRASHES)
def test_a_death_is_one_incident_that_shows_the_first_fault(agent, store, crashes, shape):
    record(
        agent, store, "--flush-interval", 50, "--", "sh", "-c", f"{crashes} {shape}; true", status=0
    )
    (incident,) = store.incidents()
    check_crash(incident, shape)


def test_a_bad_pointers_caller_is_the_place_of_death(agent, store, crashes):
    record(agent, store, "--", crashes, "calls_null")
    assert store.incidents()[0]["summary"].endswith("died of SIGSEGV at 0x0, in calls_null")


def test_a_process_that_handles_many_faults_hides_no_other(agent, store, cgroup, spawn, crashes):
    run, beside = watch(agent, store, cgroup), [*inside(cgroup), "taskset", "-c", "0", crashes]
    spawn(*beside, "always_survives")
    time.sleep(0.5)
    spawn(*beside, "handler_aborts").wait()
    run.stop()
    check_crash(store.incidents()[0], "handler_aborts")


def test_a_run_without_incidents_leaves_no_sign_of_a_reset(agent, store, cgroup):
    run = watch(agent, store, cgroup)
    wait_for((store.path / "incidents/running").exists)
    run.process.kill()
    run.process.wait()
    record(agent, store, "--incidents=false", "--", "true", status=0)
    assert not (store.path / "incidents/running").exists()


def test_other_ends_are_no_incidents(agent, store, crashes):
    ends = [f"{crashes} survives", "sh -c 'kill $$'", "sh -c 'kill -KILL $$'", "false", "true"]
    result = record(agent, store, "--", "sh", "-c", "; ".join(ends), status=0)
    assert store.incidents() == [] and result.stats["stacks"]["probed"] == 3
    assert not (store.path / "incidents").exists()


def test_a_go_program_that_aborts_shows_its_fault(agent, store, crashes, programs):
    command = ["env", "GOTRACEBACK=crash", programs.build("nil_pointer.go")]
    record(agent, store, "--", *command, status=128 + signal.SIGABRT)
    (it,) = store.incidents()
    assert (it["signal"], it["stack"][-2:]) == ("SIGSEGV", ["main.main", "main.fault"])


def test_the_first_process_of_a_pid_namespace_survives_a_sent_signal(agent, store, crashes):
    record(agent, store, "--", "sh", "-c", f"unshare -pf {crashes} unblocks_then_segv; :", status=0)
    first = store.incidents()[0]  # unshare then raises its child's signal
    assert (first["signal"], first["stack"][-2:]) == ("SIGSEGV", ["unblocks_then_segv", "fault"])


def test_a_script_that_crashes_before_its_first_sample_is_named(agent, store, tmp_path):
    (tmp_path / "modem.py").write_text("import os, time\ntime.sleep(0.3)\nos.abort()\n")
    loop = f"sleep 1; for i in 1 2 3; do {PYTHON} -S {tmp_path}/modem.py; done; :"
    for options in (["--incidents"], ["--store", store.path]):
        said = agent.run(*options, "-f", 1, "--", "sh", "-c", loop, folded=False).stdout
        said += store.command("incidents").stdout if "--store" in options else ""
        deaths = [line for line in said.splitlines() if "died of" in line]
        assert deaths and all("modem.py" in line for line in deaths), said


@pytest.mark.parametrize("name", ["SIGILL", "SIGFPE", "SIGSYS", "SIGTRAP"])
def test_a_signal_from_another_process(agent, store, spawn, crashes, name):
    victim = spawn(crashes, "sleeps")
    run = agent.start(
        "--store", store.path, "--pid", victim.pid, folded=False
    ).wait_until_sampling()
    victim.send_signal(getattr(signal, name))
    run.finish()
    (it,) = store.incidents()
    assert (it["signal"], it["pid"], it["sender"]) == (name, victim.pid, os.getpid())
    assert it["stack"][-3:] == ["main", "sleeps", "pause"] and it["address"] is None


def test_processes_that_were_never_sampled(agent, store, cgroup, spawn, crashes, tmp_path):
    """They are older than the agent, and gone before it reads their stacks."""
    script = tmp_path / "modem.py"
    script.write_text(
        "import os, sys\ndef poll():\n  print(flush=True); input(); os.abort()\npoll()\n"
    )
    native = spawn(*inside(cgroup), crashes, "sleeps")
    python = spawn(*inside(cgroup), PYTHON, script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    python.stdout.readline()
    run = watch(agent, store, cgroup, "-f", 1, "--service-from", "script")
    run.process.send_signal(signal.SIGSTOP)
    native.send_signal(signal.SIGABRT)
    native.wait()
    python.communicate(b"\n")
    run.process.send_signal(signal.SIGCONT)
    wait_for(lambda: len(store.incidents()) == 2)
    first, second = store.incidents()
    assert first["stack"][0] == "_start" and first["stack"][-2:] == ["sleeps", "pause"]
    assert (second["service"], second["stack"][0]) == ("modem.py", "_start")
    assert "poll (modem.py)" in second["stack"]
    run.stop()


def test_without_ebpf_a_crash_has_no_stack(agent, store, crashes):
    result = record(agent, store, "--", crashes, "threads", prefix=WITHOUT_BPF)
    (it,) = store.incidents()
    assert "plain perf" in result.stderr and "no stack" in it["text"]
    assert (it["signal"], it["service"], it["count"], it["stack"]) == ("SIGSEGV", "crashes", 1, [])


def test_a_crash_loop_is_one_entry_and_keeps_the_history(agent, store, crashes):
    small = ["--store-size", "256K"]
    record(agent, store, *small, "--", crashes, "busy_then_segv")
    loop = f"for i in $(seq 300); do {crashes} segv; done 2>/dev/null"
    stats = record(agent, store, *small, "--", "sh", "-c", loop).stats
    assert [it["count"] for it in store.incidents()] == [1, 300]
    assert stats["incidents"]["repeats"] == 299 and stats["windows"] < 12
    assert store.stacks("--incident", 1).share("busy_then_segv") > 0.9


def test_incidents_outlive_segments_within_the_cap(agent, store, crashes, programs):
    small = ["--store-size", "256K"]
    record(agent, store, *small, "--", crashes, "segv")
    for _ in range(128):  # a run's segment takes a block, unless the run has no sample
        record(agent, store, *small, "-f", 9999, "--", programs.worker("alpha"), 1, status=0)
        if store.segments()[0].name != "0000000001.symdb":
            break
    assert store.segments()[0].name != "0000000001.symdb" and len(store.incidents()) == 1
    assert sum(path.stat().st_blocks for path in [store.path, *store.path.rglob("*")]) <= 512


def test_with_no_store_they_are_printed(agent, store, crashes):
    result = agent.run("--incidents", "--", crashes, "segv", status=DIED)
    assert (
        "died of SIGSEGV at 0x10, in fault" in result.stdout
        and "    segv\n    main\n" in result.stdout
    )
    record(agent, store, "--incidents=false", "--", crashes, "busy_then_segv")
    assert store.incidents() == []


def test_they_give_way_in_a_small_budget_unless_asked_for(agent, store, crashes):
    result = record(agent, store, "--", crashes, "segv", spare_kib=0)
    assert "--memory is too small" in result.stderr and store.incidents() == []
    record(agent, store, "--incidents", "--", crashes, "segv", spare_kib=0)
    check_crash(store.incidents()[0], "segv")


# ---- Reading ----


def test_listing_showing_and_naming(agent, store, crashes, tmp_path):
    stripped, folder = tmp_path / 'a"<b', tmp_path / "debug"
    folder.mkdir()
    shutil.copy(crashes, folder)
    subprocess.run(["strip", "-o", stripped, crashes], check=True)
    record(agent, store, "--", stripped, "segv")
    record(agent, store, "--", crashes, "bus", status=128 + signal.SIGBUS)
    assert store.incidents()[0]["stack"][-1].startswith('a"<b+0x')
    check_crash(store.incidents("--debug-dir", folder)[0], "segv")
    assert [it["id"] for it in store.incidents(2)] == [2]
    assert len(store.command("incidents").stdout.splitlines()) == 3
    assert "    bus\n    main\n" in store.command("incidents", 2).stdout
    for words in (["incidents", 3], ["query", "--incident", 3]):
        assert "no incident 3" in store.command(*words, status=1).stderr

    path = store.path / "incidents/0000000001.incident"
    path.write_bytes(path.read_bytes()[:-9])
    assert "damaged" in store.command("incidents").stderr
    record(agent, store, "--", crashes, "segv")
    assert [it["id"] for it in store.incidents()] == [2, 3]


def test_the_page_marks_them(agent, store, cgroup, crashes, programs, page):
    served = Served(agent, "--cgroup", cgroup, "--store", store.path, "--flush-interval", 100)
    served.run.wait_until_sampling()
    subprocess.run([*inside(cgroup), crashes, "busy_then_segv"], check=False)
    subprocess.run([*inside(cgroup), programs.worker("later"), "300"], check=True)
    wait_for(lambda: served.stacks("from=-1h").having("later"))
    page.goto(served.url)
    mark = page.locator("#incidents button")
    expect(mark).to_have_text("crash")
    assert "died of SIGSEGV" in mark.get_attribute("title")
    mark.click()
    expect(page.locator("#rows")).not_to_contain_text("later")
    expect(page.locator("#rows")).to_contain_text("busy_then_segv")
    served.run.stop()


# ---- Triggers ----


def test_a_cpu_trigger_raises_the_rate_and_cools_down(agent, store, cgroup, spawn, programs):
    trigger = ["--trigger", "cpu > 30% for 1s", "--trigger-cooldown", "3s", "--flush-interval", 100]
    run = watch(agent, store, cgroup, *trigger)
    worker = spawn(*inside(cgroup), programs.worker("alpha"), "60000")
    for frequency in (396, 99):
        wait_for(lambda hz=frequency: run.stats_so_far()["sampler"]["frequency_hz"] == hz)
    run.stop()
    (it,) = store.incidents()
    assert (it["kind"], it["service"], it["pid"]) == ("cpu", "alpha", worker.pid)
    assert it["text"] == "cpu > 30% for 1s" and 30 < it["processes"][0]["value"] < 110
    during = ["--from", it["time_ms"] / 1000 + 0.2, "--to", it["time_ms"] / 1000 + 1.2]
    assert store.stacks(*during).total() > 150


def test_a_size_trigger_fires_once_for_each_process(agent, store, cgroup, spawn, crashes):
    run = watch(
        agent, store, cgroup, "--trigger=rss>15M", "--trigger-cooldown=0", "--flush-interval=100"
    )
    spawn(*inside(cgroup), crashes, "sleeps")
    pids = []
    for count in (1, 2):
        pids.append(spawn(*inside(cgroup), crashes, "holds").pid)
        wait_for(lambda count=count: len(store.incidents()) == count)
    run.stop()
    assert [(it["kind"], it["pid"]) for it in store.incidents()] == [
        ("memory", pid) for pid in pids
    ]
    assert all(15 << 20 < it["rss"] < 25 << 20 for it in store.incidents())


def test_a_pressure_trigger(agent, store, cgroup, spawn, programs):
    run = watch(agent, store, cgroup, "--trigger", "pressure.cpu > 20%")
    for _ in range(3):
        spawn(*inside(cgroup), "taskset", "-c", "0", programs.worker("alpha"), "60000")
    it = wait_for(store.incidents)[0]
    run.stop()
    assert (it["kind"], it["service"], len(it["processes"])) == ("pressure", "alpha", 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--trigger", "cpu 90"], "has no >"),
        (["--trigger", "disk > 9%"], "pressure.io"),
        (["--trigger", "rss > much"], "much"),
        (["--trigger", "cpu > 9% for ever"], "ever"),
        (["--trigger", "cpu > 9%", "--off-cpu"], "--on-cpu"),
        (["--trigger", "cpu > 9%", "--incidents=false"], "turned off"),
        (["--otlp-incidents"], "--otlp-endpoint"),
    ],
)
def test_wrong_options(agent, options, cause):
    result = agent.bare(*options, "--", "true")
    assert result.returncode == 2 and cause in result.stderr


# ---- Export ----


class Logs(logs_service_pb2_grpc.LogsServiceServicer):
    def __init__(self, receiver):
        self.records, self.is_open = [], threading.Event()
        logs_service_pb2_grpc.add_LogsServiceServicer_to_server(self, receiver.server)

    def Export(self, request, context):
        if not self.is_open.is_set():
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "no logs here")
        for logs in request.resource_logs:
            for it in logs.scope_logs[0].log_records:
                pairs = [*logs.resource.attributes, *it.attributes]
                values = {p.key: p.value.string_value or p.value.int_value for p in pairs}
                self.records.append(
                    values | {"body": it.body.string_value, "ns": it.time_unix_nano}
                )
        return logs_service_pb2.ExportLogsServiceResponse()


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_logs_through_a_collector(agent, store, crashes, receiver, tmp_path, protocol):
    """The first run finds nobody there, and the second sends its incident. None is sent twice."""
    logs, port = Logs(receiver), free_port()
    logs.is_open.set()
    export = [
        "--otlp-incidents",
        "--otlp-protocol",
        protocol,
        "--otlp-endpoint",
        f"127.0.0.1:{port}",
    ]
    export += ["--label", "site=north", "-f", 1, "--exit-timeout", "3s"]
    record(agent, store, *export, "--", crashes, "segv")
    with run_collector(tmp_path, receiver.address, protocol, signal="logs", port=port):
        for _ in range(2):
            record(agent, store, *export, "--", crashes, "bus", status=128 + signal.SIGBUS)
        agent.run(*export, "--", crashes, "aborts", status=128 + signal.SIGABRT, folded=False)
    first = logs.records[0]
    assert [
        (it["nanobee.incident.signal"], it["nanobee.incident.count"]) for it in logs.records
    ] == [("SIGSEGV", 1), ("SIGBUS", 1), ("SIGBUS", 2), ("SIGABRT", 1)]
    assert (first["service.name"], first["site"], first["nanobee.incident.address"]) == (
        "crashes",
        "north",
        "0x10",
    )
    assert (
        first["exception.stacktrace"].startswith("fault\nsegv\nmain\n")
        and "SIGSEGV" in first["body"]
    )
    assert abs(first["ns"] / 1e6 - store.incidents()[0]["time_ms"]) < 2


def test_a_receiver_that_takes_no_logs_still_gets_profiles(agent, store, crashes, receiver):
    Logs(receiver)
    result = record(
        agent,
        store,
        "--otlp-incidents",
        "--otlp-endpoint",
        receiver.address,
        "--",
        crashes,
        "busy_then_segv",
    )
    assert "cannot send incidents" in result.stderr and result.stats["incidents"]["sent"] == 0
    assert result.stats["samples"]["delivered"] == result.stats["samples"]["taken"] > 10
