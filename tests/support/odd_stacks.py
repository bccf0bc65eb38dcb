"""What the stacks of odd_stacks.c and calls_c.go must be, on any architecture."""

from support.agent import Stacks

ASSEMBLY = [["frameless"], ["framed"], ["realigned"], ["in_scratch", "described"]]


def user_frames(stacks):
    """Without the thread's name and the kernel's frames."""
    users = Stacks()
    for stack, count in stacks.items():
        users[
            tuple(name.removesuffix(".abi0") for name in stack[1:] if not name.endswith("_[k]"))
        ] += count
    return users


def assert_callers(stacks, root, names, share=1.0, least=10):
    """Nearly all stacks that end in the last name go from `root` to exactly these, and the rest say
    that they are cut."""
    ending = user_frames(stacks).where(lambda stack: stack[-1:] == (names[-1],))
    whole = ending.where(lambda stack: stack[0] != "[truncated]")
    assert whole.total() >= max(least, share * ending.total()), stacks
    assert all(root in stack[0] and list(stack[-len(names) :]) == names for stack in whole), whole


def check_assembly(stacks, more=()):
    for names in [*ASSEMBLY, *more]:
        assert_callers(stacks, "_start", ["main", "assembly", *names], 0.9, 5)


def check_fiber(stacks):
    inside = user_frames(stacks).having("leaf")
    assert inside.total() > 20 and {stack[1:3] for stack in inside} == {("in_fiber", "leaf")}, (
        stacks
    )
    assert "[truncated]" not in inside.names()


def check_alternate_stack(stacks, share):
    assert_callers(stacks, "_start", ["handler", "leaf"], share)
    assert stacks.having("_start", "leaf") == stacks.having(
        "main", "alternate_stack", "kill", "leaf"
    )


def check_go(stacks, share):
    callers = ["runtime.main", "main.main", "main.work"]
    into_c = ["main._Cfunc_in_c", "runtime.cgocall", "runtime.asmcgocall"]
    assert_callers(stacks, "runtime.goexit", [*callers, "main.frameless"], share)
    users = user_frames(stacks)
    in_c = users.having("runtime.asmcgocall")
    assert in_c.total() > 10 and in_c.share("runtime.goexit", *callers, *into_c) >= share, in_c
    in_clock = users.having("time.Since")
    assert in_clock.share("runtime.goexit", *callers, "main.readsClock", "time.Since") >= share
    assert users.share("[truncated]") <= 1 - share, users.having("[truncated]")
