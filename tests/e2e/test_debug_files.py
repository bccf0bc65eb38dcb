"""Names from outside a program: debug files and perf maps; and `nanobee symbfile`."""

import shutil
from pathlib import Path

import pytest

from support.symbols import SERVER, Symbols, ids_of, output_of


def split_off(program, stripped, debug, link=True):
    for path in (stripped, debug):
        path.parent.mkdir(parents=True, exist_ok=True)
    output_of("objcopy", "--only-keep-debug", program, debug)
    output_of(
        "objcopy", "-S", *([f"--add-gnu-debuglink={debug}"] if link else []), program, stripped
    )


def is_named(agent, program, *options, prefix=()):
    stacks = agent.run(*options, "-f", 499, "--", program, 100, prefix=prefix).stacks
    assert stacks.share("_start", "main", "alpha") > 0.5 or "alpha" not in {s[-1] for s in stacks}
    return stacks.share("main", "alpha") > 0.5


@pytest.mark.parametrize("place", ["bin", "bin/.debug", "debug", "debug/{}/bin/.debug"])
def test_a_debug_link_leads_to_names_only_if_the_crc_agrees(agent, programs, tmp_path, place):
    program, debug = tmp_path / "bin/app", tmp_path / place.format(tmp_path) / "app.debug"
    (tmp_path / "debug").mkdir()
    split_off(programs.worker("alpha"), program, debug)
    assert is_named(agent, program, "--debug-dir", tmp_path / "debug")
    with debug.open("ab") as file:
        file.write(b"\0")
    assert not is_named(agent, program, "--debug-dir", tmp_path / "debug")


def test_a_build_id_leads_to_names_only_if_it_agrees(agent, programs, tmp_path):
    build_id = ids_of(programs.worker("alpha"))[1]
    program, folder = tmp_path / "app", tmp_path / "lib/debug"
    debug = folder / f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
    split_off(programs.worker("alpha"), program, debug, link=False)
    assert not is_named(agent, program)
    assert is_named(agent, program, "--debug-dir", tmp_path, "--debug-dir", folder)

    script = f'mount -t overlay -o lowerdir={folder.parent}:/usr/lib none /usr/lib && exec "$@"'
    assert is_named(agent, program, prefix=["unshare", "--mount", "sh", "-c", script, "sh"])
    shutil.copy(programs.worker("beta"), debug)
    stacks = agent.run("--debug-dir", folder, "--", program, 100).stacks
    assert not {"alpha", "beta"} & {stack[-1] for stack in stacks}


def in_own_tmp(program, folder):
    """Its /tmp is `folder`, and it has pids of its own, as in a container."""
    script = f'cp {program} {folder} && mount --bind {folder} /tmp && /tmp/jit "$@"; sleep 1.2'
    return ["unshare", "--mount", "--pid", "--fork", "sh", "-c", script, "sh"]


def test_generated_code_is_named_by_its_perf_map(agent, programs, tmp_path):
    (tmp_path / "tmp").mkdir()
    stacks = agent.profile(*in_own_tmp(programs.build("jit.c"), tmp_path / "tmp"), 200)
    for name in ("JS:*first a.js:1", "second\\x1b[2J", "[anonymous]"):
        assert stacks.share("jit", name) > 0.2, stacks


def test_a_perf_map_that_is_a_link_is_not_followed(agent, programs, tmp_path):
    (tmp_path / "tmp").mkdir()
    stacks = agent.profile(*in_own_tmp(programs.build("jit.c"), tmp_path / "tmp"), 100, "link")
    assert stacks.share("jit", "[anonymous]") > 0.7


LIBRARIES = ["/lib/x86_64-linux-gnu/libc.so.6", "/usr/arm-linux-gnueabihf/lib/libc.so.6"]


@pytest.mark.parametrize("name", [*LIBRARIES, "names.cc", "growth.go", "armv7"])
def test_a_symbfile_from_the_device_names_what_the_servers_does(agent, programs, tmp_path, name):
    path = tmp_path / "stripped"
    if name in LIBRARIES:  # with no way to a debug file
        build_id = bytes.fromhex(ids_of(name)[1])
        path.write_bytes(Path(name).read_bytes().replace(build_id, build_id[::-1]))
    elif name == "growth.go":
        output_of("strip", "-o", path, programs.build(name))
    elif name == "armv7":
        path = programs.build_for(name, "shapes.c")
    else:  # lld puts the PLT after _fini, which has no size
        path = programs.build(name, "-fuse-ld=lld")
    result = agent.bare("symbfile", path, "-o", tmp_path / "out")
    assert (result.returncode, result.stderr) == (0, "")
    ours = Symbols((tmp_path / "out").read_bytes())
    theirs = Symbols(output_of(SERVER, "extract", path))
    assert len(theirs.starts) > 5
    assert ours.groups == theirs.groups


def cut(name):
    """As the manual says: 500 bytes, and the 32-bit FNV-1a hash of all of them."""
    value = 0x811C9DC5
    for byte in name.encode():
        value = (value ^ byte) * 0x01000193 % 2**32
    return f"{name[:500]}...{value:08x}"


@pytest.mark.parametrize(
    ("linked", "shown"),
    [
        ("x" * 511 + "{}", None),
        ("x" * 9000 + "{}", None),
        (f"_ZN600{'x' * 600}1{{}}Ev", "x" * 600 + "::{}"),
        (f"_ZN600{'x' * 600}1{{}}E{'i' * 5000}", "x" * 600 + "::{}"),
        (f"_ZN5000{'x' * 5000}1{{}}Ev", None),
        (f"_RNvC2000{'x' * 2000}1{{}}", "x" * 2000 + "::{}"),
    ],
    ids=["plain", "huge", "c++", "c++-parameters", "c++-huge", "rust"],
)
def test_long_names_that_start_alike_stay_apart(agent, programs, store, tmp_path, linked, shown):
    whole, stripped = tmp_path / "debug/app", tmp_path / "app"
    whole.parent.mkdir()
    renames = [f"--redefine-sym={old}={linked.format(old[0])}" for old in ("sixty", "thirty")]
    output_of("objcopy", *renames, programs.build("split.c", "-Wl,--build-id"), whole)
    expected = {cut((shown or linked).format(end)) for end in "st"}
    assert expected <= agent.profile(whole, 1).names()

    output_of("strip", "-o", stripped, whole)
    agent.run("--store", store.path, "-f", 499, "--", stripped, 1)
    assert expected <= store.stacks("--debug-dir", whole.parent).names()

    agent.bare("symbfile", whole, "-o", tmp_path / "out")
    for symbfile in ((tmp_path / "out").read_bytes(), output_of(SERVER, "extract", whole)):
        assert all(name in str(Symbols(symbfile).groups) for name in expected)


def test_so_do_those_in_a_perf_map(agent, programs, tmp_path):
    (tmp_path / "tmp").mkdir()
    program = programs.build("jit.c", f'-DPREFIX="{"x" * 3000}"')
    names = agent.profile(*in_own_tmp(program, tmp_path / "tmp"), 50).names()
    assert {cut("x" * 3000 + end) for end in ("JS:*first a.js:1", "second\x1b[2J")} <= names


def test_what_has_no_symbfile(agent, programs, tmp_path):
    static = tmp_path / "static"
    output_of("strip", "-o", static, programs.worker("alpha", "-static"))
    shutil.copy(programs.worker("alpha"), tmp_path / "out")
    for path, cause in [
        (static, "no symbols"),
        ("/etc/passwd", "not a little-endian ELF"),
        (tmp_path, "not a regular file"),
        (tmp_path / "out", "is the input"),
    ]:
        result = agent.bare("symbfile", path, "-o", tmp_path / "out")
        assert result.returncode == 1 and cause in result.stderr
    assert (tmp_path / "out").read_bytes() == programs.worker("alpha").read_bytes()
