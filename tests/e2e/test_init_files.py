"""The service's files, under BusyBox in a root of their own."""

import contextlib
import re
import socket
import subprocess

import pytest

from support.agent import BUSY, NANOBEE, PYTHON, ROOT, Stacks
from support.device import Device

INIT = ROOT / "firmware/init"
SERVICE = "/usr/libexec/nanobee-service"
SCRIPT = "/etc/init.d/S90nanobee"
NO_SUCH_PID = 4194303


@pytest.fixture
def device(tmp_path):
    device = Device(tmp_path / "root")
    device.install(NANOBEE, "usr/bin/nanobee")
    device.install(INIT / "nanobee-service", SERVICE[1:])
    device.install(INIT / "S90nanobee", SCRIPT[1:])
    device.install(INIT / "nanobee.default", "etc/default/nanobee", 0o644)
    return device


@pytest.fixture
def echoing(device):
    """With an agent that only prints its arguments."""
    (device.root / "usr/bin/nanobee").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    return device


def configure(device, text):
    (device.root / "etc/default/nanobee").write_bytes(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        'NANOBEE_OPTIONS="-f 49 --label a=$b*"\n',
        '\ufeffNANOBEE_OPTIONS="-f 49 --label a=$b*"\r\n',
        "\ufeff# it's a note\r\n\r\n  NANOBEE_OPTIONS='-f  49\t--label a=$b*'  \r\n\r\n",
        'NANOBEE_OPTIONS="-f 49 --label a=$b*" # a "note"',
        "NANOBEE_OPTIONS=-f 49 --label a=$b* # a note\n",
    ],
)
def test_an_untidy_file_reads_like_a_clean_one(echoing, text):
    configure(echoing, text)
    result = echoing.run(SERVICE)
    assert result.stdout.split("\n") == ["--time", "0", "-f", "49", "--label", "a=$b*", ""]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('OPTIONS="-f 49"\n', "cannot read 'OPTIONS="),
        ('NANOBEE_OPTIONS="-f 49\n', "one pair of quotes"),
        ('NANOBEE_OPTIONS="-f 49 \\\n --top"\n', "use one line"),
        ("NANOBEE_OPTIONS=\"--label 'a=b c'\"\n", "one pair of quotes"),
        ("NANOBEE_OPTIONS=--top\nNANOBEE_OPTIONS=--skip-idle\n", "keep one line"),
        ('NANOBEE_OPTIONS="-- true"\n', "runs no command"),
    ],
)
def test_a_wrong_file_is_refused(echoing, text, cause):
    configure(echoing, text)
    result = echoing.run(SERVICE)
    assert (result.returncode, result.stdout) == (2, "")
    assert "/etc/default/nanobee" in result.stderr and cause in result.stderr


def test_the_shipped_file_starts_nothing(echoing):
    result = echoing.run(f"{SCRIPT} start && {SCRIPT} status")
    assert (result.returncode, result.stdout) == (3, "nanobee is not running\n")
    assert "NANOBEE_OPTIONS is not set" in result.stderr


def test_the_agents_own_file_is_enough(echoing):
    (echoing.root / "etc/nanobee.conf").write_text("skip-idle\n")
    assert echoing.run(SERVICE).stdout == "--time\n0\n"
    (echoing.root / "etc/default/nanobee").unlink()
    assert echoing.run(SERVICE).stdout == "--time\n0\n"


def test_the_shipped_examples_are_valid(device):
    examples = re.findall(r"^#(NANOBEE_OPTIONS=.*)", (INIT / "nanobee.default").read_text(), re.M)
    assert examples
    for example in examples:
        configure(device, example)
        assert device.run(f"{SERVICE} --version").stdout.startswith("nanobee ")


def test_it_starts_once_and_flushes_when_stopped(device, spawn):
    busy = spawn(PYTHON, BUSY, "30")
    configure(device, f'\ufeffNANOBEE_OPTIONS="--pid {busy.pid} -o out.folded"\r\n')
    steps = "start start status stop status"
    result = device.run(f"for step in {steps}; do {SCRIPT} $step; echo $?; done")
    assert result.stdout.splitlines() == [
        *("Starting nanobee: OK", "0", "nanobee is already running", "0"),
        *("nanobee is running", "0", "Stopping nanobee: OK", "0", "nanobee is not running", "3"),
    ]
    assert Stacks.from_folded(device.root / "run/nanobee/out.folded").share("Py_BytesMain") > 0.5


def test_the_service_answers_and_records_a_crash(device, spawn):
    victim = spawn("sleep", "60")
    (device.root / "etc/nanobee.conf").write_text(f"pid = {victim.pid}\nstore = store\n")
    steps = [f"{SCRIPT} start", "nanobee mark booted", "nanobee reload", f"kill -ABRT {victim.pid}"]
    steps += ["while [ -e /run/nanobee/control ]; do sleep 0.1; done", f"{SCRIPT} stop"]
    result = device.run(" && ".join([*steps, "nanobee incidents --store /run/nanobee/store"]))
    assert result.returncode == 0, result.stderr
    assert "mark           1  booted" in result.stdout and "died of SIGABRT" in result.stdout


def test_a_run_by_hand_says_what_it_takes_from_the_services_file(device):
    (device.root / "etc/nanobee.conf").write_text(
        "store = /run/store\nlabel = a=b\nfrequency = 9\n"
    )
    said = device.run("nanobee -f 5 --no-store -- true").stderr
    assert (
        "taking label from /etc/nanobee.conf" in said and not (device.root / "run/store").exists()
    )
    assert "taking" not in device.run("nanobee --config /dev/null -- true").stderr
    assert "taking frequency, store, label from" in device.run("nanobee -- true").stderr
    assert (device.root / "run/store").exists()


def test_a_wrong_option_is_shown_at_once(device):
    configure(device, f'NANOBEE_OPTIONS="--pid {NO_SUCH_PID} --frequenzy 49"')
    result = device.run(f"{SCRIPT} start")
    assert result.returncode == 1 and "--frequenzy" in result.stderr


def test_a_failure_to_start_is_logged(device):
    configure(device, f'NANOBEE_OPTIONS="--pid {NO_SUCH_PID}"')
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
        with contextlib.chdir(device.root):  # a socket's path must be short
            log.bind("dev/log")
        log.settimeout(10)
        result = device.run(f"{SCRIPT} start")
        assert result.returncode == 1 and "FAIL" in result.stdout
        assert str(NO_SUCH_PID) in log.recv(1024).decode()


def test_systemd_accepts_the_unit_and_finds_it_hardened(device):
    device.install(INIT / "nanobee.service", "etc/systemd/system/nanobee.service", 0o644)
    (device.root / "etc/systemd/system/sysinit.target").write_text("[Unit]\n")
    analyze = ["systemd-analyze", f"--root={device.root}"]
    verify = [*analyze, "verify", "--man=no", "nanobee.service"]
    result = subprocess.run(verify, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    security = [*analyze, "security", "--offline=true", "--threshold=40", "nanobee.service"]
    result = subprocess.run(security, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
