"""Whole-system runs, in one guest, through a real Collector."""

import json
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from support.agent import BUSY, NANOBEE, ROOT, Stacks, check_accounts
from support.guest import run_in_guest
from support.otlp import stacks_of
from support.receivers import Receiver, run_collector

SCRIPT = """
nanobee() {{
  name=$1; shift
  exec {nanobee} --stats-file $name.json --label run=$name "$@" 2>$name.log
}}
python3 -I {busy} 1000 &
until [ "$(awk '{{ print $14 }}' /proc/$!/stat)" -gt 200 ]; do sleep 1; done

nanobee continuous --otlp-endpoint 127.0.0.1:4317 --flush-interval 10000 --skip-idle &
continuous=$!
nanobee both --otlp-endpoint 127.0.0.1:4317 -o flame.svg --flush-interval 10000 &
both=$!
(nanobee timed --otlp-endpoint 127.0.0.1:4317 --time 5000)

for i in $(seq 300); do sleep 1000 & done
mkdir /run/lower /run/upper /run/work /run/merged
cp {alpha} /run/lower/alpha
mount -t overlay overlay -o lowerdir=/run/lower,upperdir=/run/upper,workdir=/run/work /run/merged
/run/merged/alpha 1500
dd if=/dev/zero of=/dev/null bs=1M count=1500 2>/dev/null
until [ -s flame.svg ]; do sleep 1; done
python3 -I {root}/tests/support/memory.py $both >memory.json
kill -INT $both; wait $both
kill -TERM $continuous; wait $continuous

(nanobee cpu --cpu 1 --group-by-cpu --time 2000 -o cpu.folded)
(nanobee default >default.out)
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory, programs):
    folder = tmp_path_factory.mktemp("guest")
    script = SCRIPT.format(nanobee=NANOBEE, busy=BUSY, root=ROOT, alpha=programs.worker("alpha"))
    with Receiver() as receiver, run_collector(folder, receiver.address) as address:
        shared = run_in_guest(folder, script, address.split(":")[1])
    received = receiver.samples()

    def samples(run, service=None):
        of_run = [sample for sample in received if sample.resource["run"] == run]
        return [s for s in of_run if service in (None, s.resource["service.name"])]

    def stats(run):
        return json.loads((shared / f"{run}.json").read_text())

    return SimpleNamespace(files=shared, samples=samples, stats=stats)


@pytest.mark.parametrize("run", ["continuous", "both", "timed"])
def test_every_sample_is_accounted_for_and_arrives(guest, run):
    stats = guest.stats(run)
    check_accounts(stats)
    assert len(guest.samples(run)) == stats["samples"]["delivered"] > 200
    assert stats["export"]["failed_requests"] == 0, (guest.files / f"{run}.log").read_text()
    assert {sample.resource["host.name"] for sample in guest.samples(run)} == {"guest"}


def test_continuous_runs_flush_as_they_go(guest):
    assert guest.stats("continuous")["export"]["requests"] >= 2
    assert guest.stats("timed")["duration_ms"] >= 5000


def test_each_program_is_its_own_service(guest):
    services = {sample.resource["service.name"] for sample in guest.samples("continuous")}
    assert {"alpha", "dd"} <= services
    assert any(service.startswith("python3") for service in services)
    assert stacks_of(guest.samples("continuous", "dd")).share("read", "ksys_read_[k]") > 0.5


def test_a_process_that_was_already_running_unwinds_whole(guest):
    stacks = stacks_of(sample for sample in guest.samples("timed") if sample.thread == "python3")
    assert stacks.share("_start", "Py_BytesMain") >= 0.99


def test_a_program_on_an_overlay_is_named(guest):
    assert stacks_of(guest.samples("continuous", "alpha")).share("_start", "main", "alpha") > 0.8


def test_idle_time_shows_unless_skipped(guest):
    idle = guest.samples("timed", "idle")
    assert idle and all(sample.thread.startswith("swapper/") for sample in idle)
    assert stacks_of(idle).share("do_idle_[k]") > 0.9
    assert not [s for s in guest.samples("continuous") if s.thread.startswith("swapper/")]


def test_the_flame_graph_covers_the_whole_run(guest):
    titles = ElementTree.parse(guest.files / "flame.svg").iter("{http://www.w3.org/2000/svg}title")
    assert next(titles).text == f"all ({len(guest.samples('both'))} samples, 100.00%)"


def test_the_whole_system_fits_the_budget(guest):
    assert sum(json.loads((guest.files / "memory.json").read_text()).values()) <= 4 << 20


def test_one_cpu(guest):
    stacks = Stacks.from_folded(guest.files / "cpu.folded")
    assert {stack[0] for stack in stacks} == {"cpu_01"}


def test_with_no_options_it_prints_the_top_functions_of_ten_seconds(guest):
    assert guest.stats("default")["duration_ms"] >= 10_000
    assert " _Py" in (guest.files / "default.out").read_text()
