"""TLS, symbols, wrong clocks and the store on 32-bit ARM. The guest runs tests/qemu/on-bad-link."""

import json
from types import SimpleNamespace

import pytest

from support import otlp
from support.agent import ROOT, Stacks, check_accounts
from support.boards import run_on_board
from support.receivers import Receiver
from support.store import Store, decode
from support.symbols import run_server
from support.web import WebReceiver, tls_context

pytestmark = [pytest.mark.board, pytest.mark.slow]


@pytest.fixture(scope="module")
def guest(tmp_path_factory, programs, authority):
    folder = tmp_path_factory.mktemp("bad-link")
    files = {
        name: programs.build_for("armv7", "worker.c", f"-DWORK={name}", "-no-pie")
        for name in ("alpha", "beta", "delta")
    }
    files["shapes"] = programs.build_for("armv7", "shapes.c")
    files["nanobee"] = ROOT / "build/armv7/nanobee"
    for path in (authority.ca.path, authority.client.path, authority.client.key):
        files[path.name] = path
    with (
        Receiver() as plain,
        WebReceiver(tls=tls_context(authority.server, authority.ca)) as secure,
        run_server(folder / "store") as server,
    ):
        secure.answer = lambda call: (secure.accept(call)[0], {"Connection": "close"}, b"")
        ports = {4317: plain.port, 4318: secure.port, 8888: server.port}
        out = run_on_board(folder, "armv7", "bookworm-armhf", files, "on-bad-link", ports)

        def samples(run):
            stats = json.loads((out / f"{run}.json").read_text())
            check_accounts(stats)
            found = (secure if run == "tls" else plain).checked_samples()
            found = [sample for sample in found if sample.resource["run"] == run]
            # These sample the whole system, also while it suspends or forks the script's commands.
            excused = stats["samples"]["dropped"]["ring_full"] if run in ("clock", "wrap") else 0
            assert len(found) == stats["samples"]["taken"] - excused, stats["samples"]
            return found

        def uptimes(name):
            return [float(line.split()[0]) for line in (out / name).read_text().splitlines()]

        yield SimpleNamespace(
            files=out, samples=samples, uptimes=uptimes, plain=plain, secure=secure, server=server
        )


def test_handshakes_lose_no_sample(guest):
    assert len(guest.samples("tls")) > 500
    assert len({id(call.connection) for call in guest.secure.calls}) >= 5


def test_addresses_and_uploaded_symbols_give_the_devices_own_names(guest):
    own = Stacks.from_folded(guest.files / "native.folded")
    guest.server.check_names(guest.samples("native"), own)
    assert own.having("main", "alpha") and own.having("main", "system_calls", "ksys_read_[k]")


def test_profiles_are_held_in_1970(guest):
    held = json.loads((guest.files / "held.stats").read_text())
    assert held["export"]["requests"] == 0 and held["samples"]["pending"] > 0
    waiting, going_on, _summary = (guest.files / "clock.log").read_text().splitlines()
    assert "clock is not set" in waiting and "clock is now set" in going_on


@pytest.mark.parametrize(
    ("program", "step", "seconds"),
    [("alpha", "forward", 1800000000), ("beta", "back", 1790000000), ("delta", "back", 1790000000)],
)
def test_times_are_right_across_steps_and_a_suspend(guest, program, step, seconds):
    (stepped,), (start, end) = guest.uptimes(f"{step}.step"), guest.uptimes(f"{program}.span")
    found = [s for s in guest.samples("clock") if s.thread == program]
    times = [sample.time_ns / 1e9 - seconds + stepped for sample in found]
    assert otlp.stacks_of(found).having("main", program).total() > 30
    assert start - 0.1 < min(times) and max(times) < end + 0.5
    assert program != "delta" or start > guest.uptimes("beta.span")[1] + 3.5


def test_its_store_reads_on_this_machine(guest):
    store, own = Store(guest.files / "store"), Stacks.from_folded(guest.files / "early.folded")
    assert "damaged places: 0" in store.command("store", "verify").stdout
    assert store.stacks("--service", "beta") == decode(store)[0]["beta", "cpu"] == own
    assert own.having("main", "beta").total() > 30


def test_what_was_stored_in_1970_is_replayed_with_its_true_time(guest):
    found = [s for s in guest.plain.checked_samples() if s.resource["run"] == "early"]
    assert otlp.stacks_of(found) == Stacks.from_folded(guest.files / "early.folded")
    (stepped,), (start, end) = guest.uptimes("back.step"), guest.uptimes("early.span")
    times = [sample.time_ns / 1e9 - 1790000000 + stepped for sample in found]
    assert start - 0.5 < min(times) and max(times) < end + 0.5


def test_a_clock_at_the_build_date_is_not_believed_and_times_are_right_past_2038(guest):
    assert json.loads((guest.files / "built.stats").read_text())["export"]["requests"] == 0
    (stepped,), (start, end) = guest.uptimes("last.step"), guest.uptimes("epsilon.span")
    samples = guest.samples("wrap")
    early = [s.time_ns / 1e9 - (2**31 - 2) + stepped for s in samples if s.thread == "epsilon"]
    assert len(early) > 30 and start - 0.1 < min(early) and max(early) < end + 0.5
    later = [s for s in samples if 2**31 < s.time_ns / 1e9 < 2**31 + 60]
    stored = Store(guest.files / "wrap-store").stacks("--from", 2**31)
    assert stored.having("main", "alpha").total() == pytest.approx(
        otlp.stacks_of(later).having("main", "alpha").total(), abs=2
    )
    assert stored.having("main", "alpha").total() > 100
