"""Names are right, or else absent, whatever happens to the processes and their files."""

import os
import random
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from support.agent import PYTHON, wait_for


def assert_never_mixed(stacks, least=50):
    """A worker's thread is named after its function, which gives each sample's right answer."""
    for own, other in (("alpha", "beta"), ("beta", "alpha")):
        of_thread = stacks.where(lambda stack, own=own: stack[0] == own)
        assert other not in of_thread.names()
        assert of_thread.having(own, "_start", "main", own).total() >= least, of_thread


def test_cxx(agent, programs):
    stacks = agent.profile(programs.build("names.cc"))
    assert (
        stacks.where(lambda s: s[-1].startswith("outer::Widget<long, 3>::operator()")).total() > 50
    )


@pytest.mark.parametrize("scheme", ["default", "v0"])
def test_rust(agent, programs, scheme):
    program = programs.build("names.rs", *(["-Csymbol-mangling-version=v0"] * (scheme == "v0")))
    stacks = agent.profile(program)
    assert stacks.share("names::engine::drive", "<[u8: 4] as names::engine::Spin>::spin") > 0.8


def test_functions_that_share_their_unwind_data_never_get_each_others_names(agent, programs):
    stacks = agent.profile(programs.build("shared_fde.c"))
    assert stacks.having("main").total() > 20 and not {"first", "third"} & stacks.names()


def test_a_library_that_replaces_another_at_the_same_address(agent, programs):
    libraries = [programs.plugin("alpha"), "alpha", programs.plugin("beta"), "beta"]
    run = agent.run("-f", 499, "--", programs.build("loader.c"), *libraries)
    assert len(set(run.stdout.split())) == 1
    assert run.stacks.having("first", "alpha").total() == run.stacks.having("alpha").total() > 50
    assert run.stacks.having("second", "beta").total() == run.stacks.having("beta").total() > 50


def test_exec_back_and_forth(agent, programs):
    alpha, beta = programs.worker("alpha", "-static"), programs.worker("beta", "-static")
    assert_never_mixed(agent.run("-f", 4999, "--", alpha, 2, *[beta, alpha] * 200).stacks)


def test_processes_that_live_50_ms(agent, programs):
    alpha, beta = programs.worker("alpha"), programs.worker("beta")
    stacks = agent.profile("sh", "-c", f"for i in $(seq 10); do {alpha} 50 & {beta} 50; wait; done")
    assert_never_mixed(stacks, least=200)


def test_a_pid_that_is_reused_inside_the_agents_own_pid_namespace(agent, programs):
    script = "for p in $0 $1 $0 $1; do echo 99 >/proc/sys/kernel/ns_last_pid; $p 100; done"
    workers = programs.worker("alpha"), programs.worker("beta")
    prefix = ["unshare", "--pid", "--fork", "--mount-proc"]
    run = agent.run(
        "-f", 499, "--group-by-process", "--", "sh", "-c", script, *workers, prefix=prefix
    )
    assert run.stacks.having("alpha (100)", "main", "alpha").total() > 50
    assert run.stacks.having("beta (100)", "main", "beta").total() > 50
    assert not run.stacks.having("alpha (100)", "main", "beta")
    assert not run.stacks.having("beta (100)", "main", "alpha")


def test_another_mount_and_pid_namespace_with_another_file_at_the_same_path(
    agent, programs, tmp_path
):
    (tmp_path / "bin").mkdir()
    path = tmp_path / "bin/alpha"
    shutil.copy(programs.worker("beta"), path)
    script = (
        f"mount -t tmpfs none {path.parent} && cp {programs.worker('alpha')} {path} && {path} 300"
    )
    stacks = agent.profile("unshare", "--mount", "--pid", "--fork", "sh", "-c", script)
    assert stacks.having("_start", "main", "alpha").total() > 100
    assert "beta" not in stacks.names()


@pytest.mark.parametrize(
    "change", ["rm $2", "cp $1 $2.new; mv $2.new $2"], ids=["deleted", "replaced"]
)
def test_a_file_that_goes_away_while_it_runs(agent, programs, tmp_path, change):
    workers = programs.worker("alpha"), programs.worker("beta")
    script = f"cp $0 $2; $2 400 & sleep 0.1; {change}; wait"
    stacks = agent.profile("sh", "-c", script, *workers, tmp_path / "app")
    assert stacks.having("app", "main", "alpha").total() > 150
    assert "beta" not in stacks.names()


def test_a_file_that_was_deleted_before_profiling_began(agent, programs, spawn, tmp_path):
    process = spawn(shutil.copy(programs.worker("alpha"), tmp_path), "60000")
    os.unlink(tmp_path / "alpha")
    stacks = agent.run("--pid", process.pid, "--time", 500, "--group-by-process").stacks
    assert stacks.share(f"alpha ({process.pid})", "_start", "main", "alpha") == 1


@pytest.mark.parametrize("replace", ["cp $1 $2", "rm $2; cp $1 $2"], ids=["in-place", "new-inode"])
@pytest.mark.parametrize("agent_is_late", [False, True])
def test_a_path_that_holds_two_programs_in_turn(agent, programs, tmp_path, replace, agent_is_late):
    """Links give each run a thread name that tells which program it really was."""
    pause, resume = ("kill -STOP $PPID", "kill -CONT $PPID") if agent_is_late else (":", ":")
    script = f"""
        cd {tmp_path}; cp $0 $2; ln -s $2 alpha; ln -s $2 beta; sleep 0.2
        {pause}; ./alpha 60; sleep 0.05; {replace}; {resume}; ./beta 300"""
    workers = programs.worker("alpha"), programs.worker("beta")
    stacks = agent.run("--", "sh", "-c", script, *workers, tmp_path / "app").stacks
    first = stacks.where(lambda stack: stack[0] == "alpha")
    assert first and "beta" not in first.names()
    assert stacks.having("beta", "main", "beta").total() > 20


def test_a_process_first_seen_after_it_has_become_another(agent, programs, spawn, cgroup):
    """/proc then describes the second program, and must not be applied to the first's samples."""
    alpha, beta = programs.worker("alpha"), programs.worker("beta")
    process = spawn(alpha, "700", beta)
    (cgroup / "cgroup.procs").write_text(str(process.pid))
    process.send_signal(signal.SIGSTOP)
    run = agent.start("--cgroup", cgroup, "-f", 9).wait_until_sampling()
    run.process.send_signal(signal.SIGSTOP)
    process.send_signal(signal.SIGCONT)
    wait_for(lambda: os.readlink(f"/proc/{process.pid}/exe") == str(beta))
    run.process.send_signal(signal.SIGCONT)
    process.wait()
    stacks = run.stop().stacks
    first = stacks.where(lambda stack: stack[0] == "alpha")
    assert "[unknown]" in first.names() and "beta" not in first.names()
    assert stacks.having("beta", "main", "beta")


def test_names_come_back_after_changes_were_lost(agent, programs):
    script = "kill -STOP $PPID; $0 map_storm & sleep 0.2; kill -CONT $PPID; wait"
    run = agent.run("--", "sh", "-c", script, programs.build("shapes.c"))
    assert run.stats["memory"]["high_water"]["change_ring_bytes"]["overflows"] > 0
    assert run.stacks.having("_start", "main", "map_storm", "leaf").total() > 10


def without_sections(library, output):
    subprocess.run(["llvm-strip", "--strip-sections", library, "-o", output], check=True)
    return output


def test_a_library_without_section_headers(agent, programs, tmp_path):
    library = without_sections(programs.plugin("alpha"), tmp_path / "libalpha.so")
    stacks = agent.profile(programs.build("loader.c"), library, "alpha")
    assert stacks.share("_start", "main", "first", "alpha") > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_corrupt_file_costs_only_its_own_names(agent, programs, tmp_path, seed):
    """All that the loader does not read is replaced by noise: the section headers and symbols."""
    library, contents = tmp_path / "libalpha.so", programs.plugin("alpha").read_bytes()
    loaded = without_sections(programs.plugin("alpha"), library).stat().st_size
    library.write_bytes(contents[:loaded] + random.Random(seed).randbytes(len(contents) - loaded))
    libraries = [library, "alpha", programs.plugin("beta"), "beta"]
    stacks = agent.profile(programs.build("loader.c"), *libraries)
    assert stacks.having("_start", "main", "second", "beta").total() > 100
    assert stacks.where(lambda stack: "alpha" in stack[-1]).total() > 100


HOSTILE = b'<script>a;b "c"\n\x1b[2J\xff&]]>\xc3\xa9'
AS_TEXT = '<script>a;b "c"\\x0a\\x1b[2J\\xff&]]>\u00e9'


def test_names_of_any_bytes_stay_text_everywhere(agent, programs, receiver, tmp_path):
    program = bytes(tmp_path) + b"/" + HOSTILE
    rename = b"--redefine-sym=alpha=" + HOSTILE
    subprocess.run(["objcopy", rename, programs.worker("alpha"), program], check=True)
    svg = tmp_path / "flame.svg"
    run = agent.run("--otlp-endpoint", receiver.address, "-o", svg, "--top", "--", program, 300)

    sample = next(s for s in receiver.checked_samples() if s.frames[-1] == AS_TEXT)
    assert sample.resource["service.name"] == AS_TEXT
    assert sample.thread == '<script>a;b "c"'
    assert run.stacks.having('<script>a:b "c"', "main", AS_TEXT.replace(";", ":"))
    assert AS_TEXT in run.stdout
    tree = ElementTree.parse(svg)
    assert any((element.text or "").startswith(AS_TEXT + " (") for element in tree.iter())
    assert sum(element.tag.endswith("script") for element in tree.iter()) == 1


def substitution(number):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return f"S{digits[number // 36] if number >= 36 else ''}{digits[number % 36]}_"


@pytest.mark.parametrize(
    "mangled",
    [
        "_Z1fI" + "P" * 1000 + "iEv",
        "_RNvB_1a",
        "_Z1fI1aIiiE" + "".join(f"S0_I{substitution(n) * 2}E" for n in range(1, 70)) + "Ev",
        "_RINvC1a1fFGzzzzzzzzzz_EuE",
    ],
    ids=["deep", "cyclic", "exponential", "endless"],
)
def test_a_symbol_that_defeats_the_demangler_stays_mangled(agent, programs, tmp_path, mangled):
    program = tmp_path / "app"
    subprocess.run(
        ["objcopy", f"--redefine-sym=alpha={mangled}", programs.worker("alpha"), program],
        check=True,
    )
    stacks = agent.profile(program, 200)
    assert stacks.where(lambda stack: stack[-1][:500] == mangled[:500]).total() > 50


def test_a_program_that_exists_only_in_memory(agent, programs):
    code = "import os,sys; f=os.memfd_create('x'); os.write(f, open(sys.argv[1],'rb').read());"
    code += "os.execve(f, ['x', '300'], {})"
    stacks = agent.profile(PYTHON, "-c", code, programs.worker("alpha"))
    assert stacks.having("_start", "main", "alpha").total() > 100


def test_a_program_overwritten_by_one_of_the_same_size_and_date(agent, programs, tmp_path):
    for name in ("alpha", "omega"):
        os.utime(shutil.copy(programs.worker(name), tmp_path), (1700000000, 1700000000))
    assert (tmp_path / "alpha").stat().st_size == (tmp_path / "omega").stat().st_size
    script = f"cd {tmp_path}; cp -p alpha app; sleep 0.1; ./app 300; cp -p omega app"
    run = agent.run("--", "sh", "-c", script)
    assert "omega" not in run.stacks.names()
    assert run.stacks.where(lambda stack: stack[-1].startswith("app+0x")).total() > 20
    assert run.stats["stacks"]["unreadable_files"] == 1


def test_code_that_was_unmapped_does_not_crowd_out_what_comes_later(agent, programs):
    """At this frequency, there is seldom a sample between the last overflow and the last change."""
    run = agent.run("-f", 19, "--", programs.build("shapes.c"), "churn")
    assert run.stats["memory"]["high_water"]["mappings"]["overflows"] > 0
    assert run.stacks.having("_start", "main", "churn", "jit", "[anonymous]").total() > 4


def test_short_lived_children_are_still_followed_after_changes_were_lost(agent, programs):
    script = """kill -STOP $PPID; $0 map_storm; kill -CONT $PPID; sleep 0.2
        for i in $(seq 20); do $1 20; done"""
    stacks = agent.run(
        "--", "sh", "-c", script, programs.build("shapes.c"), programs.worker("alpha")
    ).stacks
    assert stacks.where(lambda stack: stack[0] == "alpha").share("main", "alpha") > 0.8


def test_a_file_with_more_sections_than_libelf_has_room_for(agent, programs, tmp_path):
    source = tmp_path / "sections.s"
    lines = [f'.section part{n},"a"\n.byte 0\n' for n in range(3000)]
    source.write_text("".join(lines) + '.section .note.GNU-stack,""\n')
    stacks = agent.profile(programs.worker("alpha", source, "-rdynamic"), 300)
    assert stacks.share("_start", "main", "alpha") > 0.9
