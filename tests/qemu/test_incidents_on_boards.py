"""Incidents, with real OOM kills and a real reset. A guest runs tests/qemu/on-incidents."""

import json
import subprocess

import pytest

from support.agent import ROOT, Stacks
from support.boards import DEBIAN_ARCH, run_on_board
from support.incidents import CRASHES, check_crash

pytestmark = pytest.mark.board

USUAL = [("armv7", "bookworm")]
MATRIX = [(it, suite) for it in ("aarch64", "armv7") for suite in ("bullseye", "trixie")]
MATRIX += [("aarch64", "bookworm"), ("riscv64", "trixie")]
MIB = 1 << 20


@pytest.fixture(
    scope="module",
    params=[*USUAL, *(pytest.param(it, marks=pytest.mark.slow) for it in MATRIX)],
    ids="-".join,
)
def out(request, tmp_path_factory, programs):
    preset, suite = request.param
    folder = tmp_path_factory.mktemp(preset)
    subprocess.run(["mke2fs", "-q", "-t", "ext4", folder / "disk", "32M"], check=True)
    (folder / "arch-name").write_text(DEBIAN_ARCH[preset])
    files = {"nanobee": ROOT / f"build/{preset}/nanobee", "arch-name": folder / "arch-name"}
    files["crashes"] = programs.build_for(preset, "crashes.c")
    options = [
        "-m",
        "256",
        "-smp",
        "4" if preset == "aarch64" else "2",  # four 32-bit CPUs take ten times as long
        "-action",
        "reboot=reset",
        "-device",
        "virtio-blk-device,drive=disk",
    ]
    options += ["-drive", f"if=none,id=disk,format=raw,file={folder / 'disk'}"]
    kernel = f"{suite}-{DEBIAN_ARCH[preset]}"
    return run_on_board(folder, preset, kernel, files, "on-incidents", {}, options, timeout_s=150)


def read(out, name):
    return json.loads((out / f"{name}.json").read_text())


def the(out, kind, service):
    (found,) = (
        it for it in read(out, "incidents") if (it["kind"], it["service"]) == (kind, service)
    )
    return found


def test_crashes(out):
    for shape in CRASHES:
        check_crash(the(out, "crash", shape), shape)
    assert sum(it["kind"] == "crash" for it in read(out, "incidents")) == len(CRASHES) + 2


def test_stock_programs_that_were_asleep_since_before_the_start(out):
    python, sleeper = (it for it in read(out, "incidents")[:2])
    assert (python["signal"], sleeper["signal"], sleeper["service"]) == (
        "SIGABRT",
        "SIGSEGV",
        "busybox",
    )
    assert "poll (modem.py)" in python["stack"] and sleeper["sender"]
    for stack in (python["stack"], sleeper["stack"]):
        assert "__libc_start_main" in stack and "[truncated]" not in stack


def test_oom_kills(out):
    confined, hog, unseen = (the(out, "oom", name) for name in ("confined", "hog", "unseen"))
    assert 10 * MIB < confined["rss"] < 14 * MIB and "cgroup" in confined["text"]
    assert hog["rss"] > 80 * MIB and hog["processes"][0]["pid"] == hog["pid"]
    assert "nanobee" in [it["name"] for it in hog["processes"]]
    assert "hogs" in unseen["stack"] and "log cannot be read" in unseen["text"]


def test_one_reset_at_the_last_recorded_moment(out):
    mark, reset = read(out, "incidents")[-2:]
    assert (mark["text"], reset) == ("about to reset", the(out, "reset", None))
    assert 0 <= reset["time_ms"] - mark["time_ms"] < 2000
    assert Stacks.from_folded(out / "before.folded").having("unseen", "hogs")


def test_who_leaked(out):
    (leaker,) = (it for it in read(out, "sizes") if it["service"] == "leaker")
    assert (
        leaker["first"] < 15 * MIB < leaker["value"] < 33 * MIB
        and leaker["growth_per_hour"] > 1000 * MIB
    )
    assert read(out, "sizes")[0]["service"] == "hog"
    assert the(out, "oom", "confined")["pid"] in [it["pid"] for it in read(out, "sizes")]
    assert read(out, "sizes")[0]["value"] == pytest.approx(the(out, "oom", "hog")["rss"], rel=0.05)
    assert the(out, "memory", "leaker")["pid"] == leaker["pid"]


def test_all_of_it_fits_the_default_budget(out):
    stats = read(out, "stats")
    plan = stats["memory"]["plan_bytes"]
    peak = 1024 * int((out / "peak.txt").read_text().split()[1])
    assert peak + plan["bpf"] <= stats["memory"]["budget_bytes"] == 4 * MIB
    assert plan["rings"] > MIB and stats["incidents"]["lost"] == 0
    assert "yes  stacks and addresses of crashes" in (out / "check.txt").read_text()
    assert Stacks.from_folded(out / "capture.folded").total() > 0
