"""The cross builds, on real kernels. tests/qemu/on-board is what each guest does."""

import re
from collections import Counter
from dataclasses import dataclass

import pytest

from support.agent import ROOT, Stacks, check_accounts
from support.boards import DEBIAN_ARCH, Results, run_on_board
from support.memory import measure_copy
from support.otlp import stacks_of
from support.programs import TRIPLES, times_in
from support.receivers import Receiver

pytestmark = pytest.mark.board


@dataclass(frozen=True)
class Setup:
    preset: str
    kernel: str
    qemu_options: tuple = ()

    def __str__(self):
        return f"{self.preset}-{self.kernel.removesuffix('-' + DEBIAN_ARCH[self.preset])}"


SIGNING_CPU = ("-cpu", "max,pauth-impdef=on,sve=off")
USUAL = [Setup("aarch64", "bookworm-arm64"), Setup("armv7", "bookworm-armhf")]
MATRIX = [
    Setup("aarch64", "bullseye-arm64"),
    Setup("aarch64", "trixie-arm64", SIGNING_CPU),
    Setup("aarch64", "64k-pages"),
    Setup("armv7", "bullseye-armhf"),
    Setup("armv7", "trixie-armhf", ("-m", "128")),
    Setup("armv7", "no-ebpf"),
    Setup("riscv64", "trixie-riscv64"),
]
NOT_IN_THE_FRAGMENT = {"--event with a kprobe", "triggers on pressure"}
KNOWN_LACKS = {
    "64k-pages": {"eBPF for a command", *NOT_IN_THE_FRAGMENT},
    "no-ebpf": {
        *("eBPF", "--event with a tracepoint", "--event with a uprobe", "--heap"),
        *("Python's functions", "crashes", "stacks and addresses of crashes", *NOT_IN_THE_FRAGMENT),
    },
}
HOST_ARCH = {"aarch64": "arm64", "armv7": "arm32", "riscv64": "riscv64"}
GO_ARCH = {"aarch64": "GOARCH=arm64", "armv7": "GOARCH=arm"}
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
TABLES = ["-funwind-tables", "-fasynchronous-unwind-tables"]


def build_programs(programs, preset):
    def build(source, *flags, preset=preset):
        return programs.build_for(preset, source, "-foptimize-sibling-calls", *flags)

    files = {
        "graph-bare": build("graph.c", *NO_TABLES),
        "graph-tables": build("graph.c", *TABLES),
        "shapes": programs.build_for(preset, "shapes.c", *TABLES),
        "split": build("split.c", *TABLES),
        "waits": programs.build_for(preset, "waits.c", *TABLES),
        "allocs": programs.build_for(preset, "allocs.c", *TABLES),
        "bursting": programs.build_for(preset, "allocs.c", *TABLES),
        "touches": programs.build_for(preset, "touches.c", *TABLES),
        "crowd": programs.build_for(preset, "crowd.c", *TABLES),
        "alpha": programs.build_for(preset, "worker.c", "-DWORK=alpha", *TABLES),
        "beta": programs.build_for(preset, "worker.c", "-DWORK=beta", *TABLES),
    }
    files["deep-graph"] = programs.deep(
        "graph.c", "-foptimize-sibling-calls", *TABLES, compiler=f"{TRIPLES[preset]}-gcc"
    )
    if preset in GO_ARCH:
        files["growth"] = programs.build("growth.go", environment=GO_ARCH[preset])
    if preset == "armv7":
        files["graph-arm-bare"] = build("graph.c", "-marm", *NO_TABLES)
        files["graph-arm-table"] = build("graph.c", "-marm", *TABLES)
        bare = ["-marm", "-static", "-nostdlib", "-fno-builtin", "-Wl,--entry=start"]
        files["bursting"] = programs.build_for(preset, "own_allocator.c", *bare)
    if preset == "aarch64":
        files["graph-signed"] = build("graph.c", "-mbranch-protection=standard", *TABLES)
    return files


def build_narrow_programs(programs):
    return {
        "nanobee-32": ROOT / "build/armv7/nanobee",
        "graph-32": programs.build_for("armv7", "graph.c", "-static", *NO_TABLES),
        "shapes-32": programs.build_for("armv7", "shapes.c", "-static", *TABLES),
    }


class Board(Results):
    def __init__(self, setup, files, samples):
        super().__init__(files, samples)
        self.setup, self.has_ebpf = setup, setup.kernel != "no-ebpf"

    def services(self, prefix):
        names = {sample.resource["service.name"] for sample in self.samples("system")}
        return sorted(name for name in names if name.startswith(prefix))


@pytest.fixture(
    scope="module",
    params=[*USUAL, *(pytest.param(setup, marks=pytest.mark.slow) for setup in MATRIX)],
    ids=str,
)
def board(request, tmp_path_factory, programs):
    setup = request.param
    files = build_programs(programs, setup.preset)
    if setup.kernel.endswith("-arm64"):
        files |= build_narrow_programs(programs)
    files["nanobee"] = ROOT / f"build/{setup.preset}/nanobee"
    folder = tmp_path_factory.mktemp(str(setup))
    with Receiver() as receiver:
        ports = {4317: receiver.port}
        out = run_on_board(
            folder, setup.preset, setup.kernel, files, "on-board", ports, setup.qemu_options
        )
    board = Board(setup, out, receiver.checked_samples())
    lines = (f"{';'.join(stack)} {n}\n" for stack, n in board.stacks("system").items())
    (folder / "system.folded").write_text("".join(lines))  # for whoever looks into a failure
    return board


def user_side(stacks):
    """Without the thread's name and the kernel's frames; and only those that have one."""
    users = Stacks()
    for stack, count in stacks.items():
        users[tuple(name for name in stack[1:] if not name.endswith("_[k]"))] += count
    del users[()]
    return users


def share_whole(board, service, least=100):
    stacks = user_side(board.stacks("system", service))
    assert stacks.total() > least
    cut = Counter({stack: n for stack, n in stacks.items() if stack[0] == "[truncated]"})
    share = 1 - cut.total() / stacks.total()
    print(f"\n{board.setup} {service}: {share:.1%} whole of {stacks.total()}", end="")
    return share, cut.most_common(5)


def test_every_sample_arrives_and_is_accounted_for(board):
    runs = [path.stem for path in board.files.glob("*.json")]
    assert len(runs) >= 9
    for run in runs:
        stats = board.stats(run)
        check_accounts(stats)
        if stats["samples"]["totals"]:  # of which those with the same names arrive as one
            assert 0 < len(board.samples(run)) <= stats["samples"]["delivered"], run
        else:
            assert len(board.samples(run)) == stats["samples"]["delivered"] > 30, run
        assert stats["export"]["failed_requests"] == 0, board.text(f"{run}.log")
    assert board.stats("system")["export"]["requests"] > 2
    assert {s.resource["host.arch"] for s in board.samples("system")} == {
        HOST_ARCH[board.setup.preset]
    }


def test_time_is_shared_out_rightly(board):
    stacks = board.stacks("system", "split")
    for name, share in (("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)):
        assert stacks.share("main", name) == pytest.approx(share, abs=0.08)


def test_the_whole_cost_is_within_four_mebibytes(board):
    cost = measure_copy(board.files / "process")
    print(f"\n{board.setup}: {cost}, in all {sum(cost.values()) // 1024} KiB", end="")
    assert cost["resident"] and cost["rings"] and bool(cost["bpf"]) == board.has_ebpf
    assert sum(cost.values()) <= board.stats("system")["memory"]["budget_bytes"] == 4 << 20


@pytest.mark.parametrize("service", ["busybox-at-work", "sqlite3", "perl"])
def test_stock_programs_unwind_whole(board, service):
    share, cut = share_whole(board, service)
    assert share >= (0.99 if board.setup.preset == "aarch64" else 0.98), cut
    assert user_side(board.stacks("system", service)).share("__libc_start_main") > 0.7


def test_a_shell_that_does_little_but_fork(board):
    """The script's own. Until a child touches a page of its stack, the kernel cannot copy it."""
    share, cut = share_whole(board, "busybox", least=20)
    assert share >= 0.5, cut


def test_stock_programs_are_named(board):
    stacks = board.stacks("system", "sqlite3")
    assert stacks.share("__libc_start_main", "sqlite3_step", "sqlite3VdbeExec") > 0.6
    assert not [name for name in board.stacks("system").names() if name.startswith("$")]


LEAVES = ["leaf", "crowded_leaf", "pointed_leaf", "last_leaf"]
CALLS = {
    "main": ["never_returns"],
    "never_returns": ["round_of"],
    "round_of": [
        *("shrink_wrapped", "variadic", "large_frame", "growing_frame", "floating", "chooser"),
        *("recursive", "tail_caller", "indirect_tail_caller", "pointed_leaf", "last_leaf"),
    ],
    "chooser": ["leaf", "crowded_leaf"],
    "tail_caller": ["leaf", "last_leaf"],
    "indirect_tail_caller": ["pointed_leaf"],
    "recursive": ["recursive", "leaf"],
} | dict.fromkeys(
    ["shrink_wrapped", "variadic", "large_frame", "growing_frame", "floating"],
    ["leaf"],
)


def count_wrong_frames(stacks):
    """Of graph.c, and of how many."""
    frames = wrong = 0
    for stack, count in user_side(stacks).items():
        names = [name.split(".")[0] for name in stack]  # gcc's clones are name.constprop.0
        for caller, callee in zip(names, names[1:], strict=False):
            if callee != "main" and (callee in CALLS or callee in LEAVES):
                frames += count
                wrong += count * (callee not in CALLS.get(caller, []) and caller[0] != "[")
    return wrong, frames


def test_a_known_call_graph(board):
    services = board.services("graph")
    assert len(services) >= 2 + (board.setup.preset != "riscv64")
    for service in services:
        share, cut = share_whole(board, service)
        wrong, frames = count_wrong_frames(board.stacks("system", service))
        print(f", {wrong} wrong frames of {frames}", end="")
        assert share >= 0.98 and frames > 200 and wrong < 0.01 * frames, (service, cut)


def test_the_kernel_walks_deep_stacks(board):
    stacks, counts = board.stacks("deep"), board.stats("deep")["stacks"]
    wrong, frames = count_wrong_frames(stacks)
    print(f"\n{board.setup}: {counts['walked']} walked of {stacks.total()}", end="")
    assert frames > 400 and wrong < 0.01 * frames
    has_jit = board.has_ebpf and board.setup.kernel != "64k-pages"
    assert (counts["walked"] > 20) == has_jit


def test_deep_stacks_are_whole(board, request):
    if board.setup.kernel == "64k-pages":
        reason = "known limit: with no JIT and the smallest rings, the stack copy is too short"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    assert board.stacks("deep").having("round_of").share("_start") >= 0.98


def test_signal_frames_system_calls_threads_and_the_vdso(board):
    services = board.services("shapes")
    assert ("shapes-32" in services) == board.setup.kernel.endswith("-arm64")
    for service in services:
        stacks = board.stacks("system", service)
        assert stacks.having("_start", "main", "interrupted", "handler", "leaf").total() > 20
        assert stacks.having("_start", "main", "system_calls", "ksys_read_[k]").total() > 20
        assert stacks.having("_start", "main", "clock_reads").total() > 20
        assert stacks.having("thread_main", "leaf").total() > 20
        share, cut = share_whole(board, service)
        assert share >= 0.98, cut
        assert "[anonymous]" not in stacks.names()


def test_a_goroutine_unwinds_to_its_root(board):
    stacks = user_side(board.stacks("system", "growth")).having("main.descend")
    assert bool(stacks) == (board.setup.preset in GO_ARCH)
    if stacks:
        assert stacks.where(lambda stack: stack[0].startswith("runtime.goexit")).total() > 20


def test_a_32_bit_agent_on_a_64_bit_kernel_unwinds_32_bit_processes_only(board):
    stacks = board.stacks("narrow")
    assert bool(stacks) == board.setup.kernel.endswith("-arm64")
    if stacks:
        assert stacks.having("_start", "main", "system_calls", "ksys_read_[k]").total() > 20
        assert board.stats("narrow")["stacks"]["truncated"]["foreign_abi"] > 20
        assert not stacks.having("main", "alpha")


def test_off_cpu_time_heap_and_events(board):
    if board.setup.kernel in ("no-ebpf", "64k-pages"):
        assert not board.samples("waits")
        return
    truth = times_in(board.text("waits.txt"))
    for name in ("sleeping", "locking", "piping", "dozing"):
        blocked_us = board.stacks("waits").having("_start", "main", name).total() / 1000
        # The program's own figure includes its CPU time. It dozes 20 times, and an emulated CPU
        # takes 10 to 14 ms in all to enter and leave those sleeps.
        slack_us = 30_000 if name == "dozing" else 15_000
        assert blocked_us == pytest.approx(truth[name], rel=0.05, abs=slack_us)
    run_ns = board.stats("blocked")["duration_ms"] * 1e6
    assert board.stacks("blocked").having("init").total() == pytest.approx(run_ns, rel=0.05)

    hits = board.stacks("kprobe").having("_start", "main", "asks").total()
    if board.setup.preset == "riscv64":  # whose kernel keeps a function's start for ftrace
        assert "the kernel cannot probe there" in board.text("kprobe.txt")
    else:
        assert hits in (500, 1000)  # a system call may go by two names
    assert board.stacks("tracepoint").total() == 3  # one for each exec
    if board.setup.preset == "armv7":
        assert "Thumb code, which the kernel cannot probe" in board.text("heap.txt")
        return
    in_use = stacks_of(sample for sample in board.samples("heap") if sample.kind == "inuse_space")
    for name in ("calloc_1", "realloc_2", "posix_4", "not_grown_7", "in_child_9", "before_exec_0"):
        assert in_use.having("main", name).total() == int(name[-1]) << 20, name


def test_off_cpu_time_without_ebpf(board):
    truth = times_in(board.text("plain-waits.txt"))
    assert board.stats("plain-waits")["sampler"]["ebpf"] == 0
    for name in ("locking", "piping"):
        blocked_us = board.stacks("plain-waits").having("main", name).total() / 1000
        assert blocked_us == pytest.approx(truth[name], rel=0.05, abs=15_000)


@pytest.mark.parametrize("run", ["faults", "plain-faults"])
def test_page_faults_show_who_grows(board, run):
    stacks = board.stacks(run).having("_start", "main")
    assert stacks.total() == pytest.approx(32 << 20, rel=0.15)
    assert stacks.share("grows") == pytest.approx(5 / 8, abs=0.15)


def skip_without_probes(board):
    if board.setup.kernel in ("no-ebpf", "64k-pages"):
        pytest.skip("this kernel cannot run the eBPF programs that follow a command")


def test_large_blocks_are_exact_in_a_burst_and_after_it(board):
    skip_without_probes(board)
    for kind in ("alloc_space", "inuse_space"):
        stacks = stacks_of(sample for sample in board.samples("burst") if sample.kind == kind)
        assert stacks.having("bursts").total() == 100 << 20, stacks
        assert stacks.having("leaks").total() == 3 << 20, stacks
        assert stacks.total() == 103 << 20, stacks


def test_four_hundred_threads_have_their_true_time(board):
    skip_without_probes(board)
    truth = times_in(board.text("crowd.txt"))
    for name in ("shorter_wait", "longer_wait"):
        blocked_us = board.stacks("crowd").having("member", name).total() / 1000
        print(f"\n{board.setup} {name}: {blocked_us / truth[name]:.1%} of the true time", end="")
        assert blocked_us == pytest.approx(truth[name], rel=0.05), board.text("crowd.log")


def test_waits_that_end_before_their_stacks_are_read_are_counted_under_dropped(board):
    """The rings hold about 300 stacks of threads that wake at once, and an emulated CPU needs most
    of a second to read 400 stacks from /proc."""
    skip_without_probes(board)
    truth, stacks = times_in(board.text("rush.txt")), board.stacks("rush")
    named_us = {name: stacks.having("member", name).total() / 1000 for name in truth}
    dropped_us = stacks.where(lambda stack: stack[-1] == "[dropped]").total() / 1000
    print(f"\n{board.setup}: {named_us} and {dropped_us} dropped, of {dict(truth)}", end="")
    assert all(named_us[name] <= 1.01 * truth[name] for name in truth)
    assert sum(named_us.values()) + dropped_us >= 0.95 * truth.total()
    assert not dropped_us or "[dropped]" in board.text("rush.log")


def test_cpus_that_come_and_go(board):
    stacks, stats = board.stacks("hotplug"), board.stats("hotplug")
    assert stacks.having("_start", "main", "alpha").total() > 40
    assert stacks.having("_start", "main", "beta").total() > 40
    assert stats["sampler"]["cpus_joined"] >= 2 and stats["sampler"]["cpus_unwatched"] == 0
    assert board.stats("system")["sampler"]["cpus_joined"] == 0


@pytest.mark.parametrize("run", ["interpreted", "locked", "plain"])
def test_a_target_and_nothing_else(board, run):
    stacks = board.stacks(run)
    assert stacks.having("alpha", "_start", "main", "alpha").total() > 40
    assert {stack[0] for stack in stacks} <= {"alpha", "sh", "nanobee"}


@pytest.mark.parametrize("run", ["restarted", "plain-cgroup"])
def test_a_cgroup_and_nothing_else_even_when_it_is_made_again(board, run):
    stacks = board.stacks(run)
    assert stacks.having("alpha", "_start", "main", "alpha").total() > 40
    assert stacks.having("shapes", "_start", "main", "clock_reads").total() > 20
    assert {stack[0] for stack in stacks} <= {"alpha", "shapes", "sh"}


def test_throttling_is_counted_and_said(board):
    sampler = board.stats("throttled")["sampler"]
    assert sampler["throttles"] > 10 and sampler["throttled_ms"] > 100
    assert "perf_event_max_sample_rate" in board.text("throttled.log")
    assert board.stats("restarted")["sampler"]["throttles"] == 0


def test_without_the_jit_only_a_command_on_a_64_bit_kernel_does_without_ebpf(board):
    assert board.stats("interpreted-system")["sampler"]["ebpf"] == board.has_ebpf
    assert board.stacks("interpreted-system").having("_start", "main", "alpha").total() > 20
    is_safe = board.setup.preset == "armv7" or int(board.text("jit")) == 1
    assert board.stats("interpreted")["sampler"]["ebpf"] == (board.has_ebpf and is_safe)
    assert is_safe or "bpf_jit_enable=1" in board.text("interpreted.log")


def test_without_ebpf_it_says_so_once(board):
    assert board.stats("plain")["sampler"]["ebpf"] == 0
    notice, _summary = board.text("plain.log").splitlines()
    remedy = "CAP_BPF" if board.has_ebpf else "CONFIG_BPF_SYSCALL"
    assert "plain perf events" in notice and remedy in notice


def test_little_locked_memory_makes_the_rings_smaller(board):
    usual, locked = (board.stats(run)["memory"]["plan_bytes"] for run in ("interpreted", "locked"))
    if locked["rings"] == usual["rings"]:  # large pages leave them small from the start
        assert board.setup.kernel == "64k-pages"
        return
    assert locked["rings"] < usual["rings"] and "ulimit -l" in board.text("locked.log")
    assert "CAP_IPC_LOCK" in board.check("check-locked")["rings of the planned size"]


def test_hidden_kernel_addresses_cost_at_most_the_kernels_names(board):
    stacks = board.stacks("hidden").having("_start", "main", "system_calls")
    can_name = board.has_ebpf and not board.setup.kernel.startswith("bullseye")
    named = can_name and board.stats("hidden")["sampler"]["ebpf"]
    assert stacks.share("ksys_read_[k]" if named else "[kernel]_[k]") > 0.2
    lack = board.check("check-hidden")["kernel function names"]
    assert lack == (None if can_name else "set kernel.kptr_restrict=1")


def test_check_names_what_is_missing(board):
    for name in ("check", "check-capable"):
        lacks = {subject: lack for subject, lack in board.check(name).items() if lack}
        if name == "check-capable":  # only root may define probes
            lacks = {it: lack for it, lack in lacks.items() if "run as root" not in lack}
        assert set(lacks) == KNOWN_LACKS.get(board.setup.kernel, set()), lacks
    assert board.has_ebpf or "CONFIG_BPF_SYSCALL" in board.check("check")["eBPF"]
    nobody = board.check("check-nobody")
    assert "CAP_PERFMON" in nobody["sampling"]
    assert "CAP_SYS_PTRACE" in nobody["other users' processes"]
    if board.setup.kernel.startswith(("bullseye", "bookworm")):
        assert "perf_event_paranoid=2" in board.check("check-paranoid")["sampling"]


def test_it_runs_without_root_and_drops_what_it_is_done_with(board):
    assert board.stacks("capable").having("_start", "main", "alpha").total() > 40
    sys_nice, sys_resource, sys_admin, net_admin, perfmon = 23, 24, 21, 12, 38
    status = board.text("capable.status")
    assert set(re.findall(r"Uid:\s+(\d+)", status)) == {"65534"}
    for text, dropped in ((status, sys_admin), (board.text("process/status"), net_admin)):
        for held in (int(bits, 16) for bits in re.findall(r"Cap(?:Prm|Eff):\s+(\w+)", text)):
            assert held >> perfmon & 1
            assert not any(held >> bit & 1 for bit in (sys_nice, sys_resource, dropped))
        assert set(re.findall(r"NoNewPrivs:\s+(\d)", text)) == {"1"}
