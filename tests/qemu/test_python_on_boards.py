"""Python's own functions on real kernels. tests/qemu/on-python is what each guest does."""

import json

import pytest

from support.agent import ROOT, check_accounts
from support.boards import DEBIAN_ARCH, run_on_board
from support.otlp import stacks_of
from support.python import LOOP, grade
from support.receivers import Receiver

pytestmark = pytest.mark.board

USUAL = [("armv7", "bookworm")]
MATRIX = [(it, suite) for it in ("aarch64", "armv7") for suite in ("bullseye", "trixie")]
MATRIX += [("aarch64", "bookworm"), ("riscv64", "trixie")]


@pytest.mark.parametrize(
    ("preset", "suite"), [*USUAL, *(pytest.param(*it, marks=pytest.mark.slow) for it in MATRIX)]
)
def test_stock_python(preset, suite, tmp_path):
    files, kernel = {"nanobee": ROOT / f"build/{preset}/nanobee"}, f"{suite}-{DEBIAN_ARCH[preset]}"
    with Receiver() as receiver:
        out = run_on_board(
            tmp_path,
            preset,
            kernel,
            files,
            "on-python",
            {4317: receiver.port},
            ["-m", "256"],
            timeout_s=120,
        )

    def results(run):
        stats = json.loads((out / f"{run}.json").read_text())
        check_accounts(stats)
        return stacks_of(
            it for it in receiver.checked_samples() if it.resource["run"] == run
        ), stats["python"]

    for arch in {DEBIAN_ARCH[preset], *["armhf"] * (preset == "aarch64")}:
        stacks, counts = results(f"cpu-{arch}")
        right, wrong = grade(stacks)
        print(f"\n{kernel}, {arch}: {right} right, {wrong.total()} wrong; {counts}", end="")
        assert right > 300 and not wrong and counts["whole"] >= 0.98 * sum(counts.values())
        assert stacks.having("Modem.parse (modem.py)", LOOP, "Modem.weigh (modem.py)").total() > 10
        assert stacks.having("测量 (modem.py)", "𠮷 (modem.py)").total() > 50
        assert stacks.having("forks (modem.py)", "child (modem.py)").total() > 50
        assert (
            results(f"naps-{arch}")[0].having("main (modem.py)", "nap (modem.py)").total() > 150e6
        )
    assert "yes  Python 3." in (out / "check.txt").read_text()
    assert grade(results("running")[0])[0] > 100
