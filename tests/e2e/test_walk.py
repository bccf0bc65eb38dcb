"""Unwinding in the kernel, against the copy that it stands in for."""

import pytest

from support.agent import Stacks

COPY = "--kernel-unwind=false"


def walked_share(run):
    return run.stats["stacks"]["walked"] / run.stats["samples"]["taken"]


def up_to(stacks, name):
    """What lies beyond that frame differs from one sample to the next."""
    cut = Stacks()
    for stack, count in stacks.having(name).items():
        cut[stack[: stack.index(name) + 1]] += count
    return cut


@pytest.mark.parametrize(
    ("shape", "last", "is_walked"),
    [
        ("recursion 100 410", "leaf", True),
        ("recursion 248 16", "leaf", True),
        ("last_call", "leaf", True),
        ("clock_reads", "clock_gettime", True),
        ("system_calls", "read", True),
        ("jit", "[anonymous]", True),
        ("interrupted", "leaf", False),  # a rule in the kernel cannot say these two
        ("realigned", "leaf", False),
    ],
)
def test_both_paths_give_the_same_stacks(agent, programs, shape, last, is_walked):
    work = ["-f", 999, "--", programs.deep("shapes.c"), *shape.split()]
    walked, copied = agent.run(*work), agent.run(COPY, *work)
    ours, theirs = (up_to(run.stacks.having("_start"), last) for run in (walked, copied))
    assert ours.keys() == theirs.keys() and ours.total() > 200
    assert walked.stacks.having(last).share("_start") > 0.9
    assert walked_share(copied) == 0
    assert walked_share(walked) > 0.5 if is_walked else walked_share(walked) < 0.1


def test_a_shallow_stack_is_copied(agent, programs):
    run = agent.run("-f", 999, "--", programs.build("shapes.c"), "recursion", 5, 64)
    assert run.stacks.share("_start", "leaf") > 0.9 and walked_share(run) == 0


def test_rules_left_by_a_library_change_no_frame_of_the_next(agent, programs):
    """They have the same addresses, and frames of different sizes."""
    alpha, beta = (
        programs.build("framed.c", f"-DWORK={name}", f"-DSIZE={size}", "-shared", "-fPIC")
        for name, size in (("alpha", 512), ("betaa", 1024))
    )
    run = agent.run("-f", 999, "--", programs.deep("loader.c"), alpha, "alpha", beta, "betaa")
    assert len(set(run.stdout.split())) == 1 and walked_share(run) > 0.7
    for caller, name in (("first", "alpha"), ("second", "betaa")):
        inside = run.stacks.having(name)
        whole = inside.having("_start", "main", caller, name)
        assert whole.total() > 0.8 * inside.total() > 150
        assert whole + inside.having("[truncated]") == inside
