"""--page-faults, against a program that touches a known amount of memory."""

import pytest

from support import otlp
from support.agent import PYTHON

MIB = 1 << 20


@pytest.mark.parametrize("has_bpf", [True, False], ids=["ebpf", "plain-perf"])
def test_each_function_has_the_bytes_that_it_touches_first(agent, programs, has_bpf):
    prefix = [] if has_bpf else [programs.build("old_kernel.c")]
    run = agent.run("--page-faults", "--", programs.build("touches.c"), 256, prefix=prefix)
    stacks = run.stacks.having("_start", "main")
    assert run.stats["sampler"]["ebpf"] == has_bpf
    assert stacks.total() == pytest.approx(256 * MIB, rel=0.01 if has_bpf else 0.1)
    for name, share in (("grows", 5 / 8), ("grows_less", 2 / 8), ("reads", 1 / 8)):
        assert stacks.share(name) == pytest.approx(share, abs=0.1)
    assert stacks.having("reads", "ksys_read_[k]") and stacks.share("revisits") < 0.01


def test_python_functions_grow_too_and_reach_a_store_and_a_receiver(agent, store, receiver):
    script = """import mmap, time
def hoard():
    memory = mmap.mmap(-1, 32 << 20)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    for at in range(0, len(memory), mmap.PAGESIZE): memory[at] = 1
time.sleep(0.3)
hoard()"""
    options = ["--page-faults", "--store", store.path, "--otlp-endpoint", receiver.address]
    run = agent.run(*options, "--", PYTHON, "-c", script)
    hoarded = run.stacks.where(lambda stack: any(name.startswith("hoard") for name in stack))
    assert hoarded.total() == pytest.approx(32 * MIB, rel=0.1)
    assert store.stacks("--type", "page_faults").total() == run.stacks.total()
    assert receiver.checked_samples()
    assert otlp.totals_of(receiver.requests)["page_faults"].total() == run.stacks.total()
