"""What the incidents of crashes.c must be, on any architecture."""

# By shape: the signal, and how the stack ends.
CRASHES = {
    "segv": ("SIGSEGV", ["main", "segv", "fault"]),
    "calls_null": ("SIGSEGV", ["main", "calls_null", "[unknown]"]),
    "bus": ("SIGBUS", ["main", "bus"]),
    "aborts": ("SIGABRT", ["main", "aborts", "abort"]),
    "raises_again": ("SIGSEGV", ["main", "raises_again", "fault"]),
    "raises_at_once": ("SIGSEGV", ["main", "raises_at_once", "fault"]),
    "handler_aborts": ("SIGSEGV", ["main", "handler_aborts", "fault"]),
    "survives_then_aborts": ("SIGABRT", ["main", "survives_then_aborts", "aborts", "abort"]),
    "survives_then_dies_in_handler": ("SIGBUS", ["fault_in_handler", "bus"]),
    "raises_two": ("SIGABRT", ["main", "raises_two"]),
    "threads": ("SIGSEGV", ["in_thread", "fault"]),
    "thread_kills_process": ("SIGSEGV", ["in_thread", "fault"]),
    "thread_survives_kill": ("SIGABRT", ["main", "thread_survives_kill"]),
    "overflow": ("SIGSEGV", ["recurse"] * 20),
    "handled_overflow": ("SIGSEGV", ["recurse"] * 20),
    "unhandled_overflow": ("SIGSEGV", ["recurse"] * 20),
}


def check_crash(incident, shape):
    signal, end = CRASHES[shape]
    stack = incident["stack"]
    assert (incident["kind"], incident["signal"], incident["count"]) == ("crash", signal, 1), (
        incident
    )
    if signal == "SIGABRT":
        assert incident["sender"] == incident["pid"] and "fault" not in stack
        stack = stack[: stack.index(end[-1]) + 1]
    else:
        assert incident["address"] == "0x10" if end[-1] == "fault" else incident["address"], (
            incident
        )
    assert (incident["thread"] == "worker") == ("in_thread" in end), incident
    assert stack[-len(end) :] == end and ("[truncated]" in stack) == ("overflow" in shape), incident
