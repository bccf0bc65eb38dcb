"""What leaves the checkout: packages, builds made elsewhere, and their size."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from support.agent import PYTHON, ROOT
from support.device import Device

BUILD = ROOT / "build"
NATIVE = subprocess.check_output(["uname", "-m"], text=True).strip()
RECIPES = ROOT / "firmware/yocto/dynamic-layers/clang/recipes-devtools/nanobee"
LARGEST_BINARY_BYTES = 1344 * 1024

# Each preset's name in Debian, and in readelf.
ARCHITECTURES = {
    "x86_64": ("amd64", "X86-64"),
    "aarch64": ("arm64", "AArch64"),
    "armv7": ("armhf", "ARM"),
}

OWN_TOOLCHAIN = """
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER gcc)
set(CMAKE_SYSROOT "${CMAKE_CURRENT_LIST_DIR}/sysroot")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -Wl,--gc-sections -B ${CMAKE_SYSROOT}/usr/lib")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
"""

# As Yocto's for aarch64, which picks a file by a macro that only the target's compiler defines.
MULTILIB_TYPES = """
#if defined(__x86_64__) || defined(__aarch64__)
#include <asm/types-64.h>
#else
#include <asm/types-32.h>
#endif
"""

# A callback of the type that the agent calls through, a larger one of another type, and recursion.
TOY = {
    "agent.c": """
        static int fitting(int n) { volatile char frame[40 << 10]; return frame[n]; }
        static void other(char *p) { volatile char frame[900 << 10]; frame[*p] = 1; }
        int (*volatile chosen)(int) = fitting;
        void (*volatile unused)(char *);
        int nb_agent_run(int n) { unused = other; return chosen(n) + 1; }
    """,
    "reporter.c": """
        int descend(volatile int *n) { return *n ? descend(n + 1) - descend(n + 2) : 0; }
        void *report(void *n) { return descend(n) ? n : 0; }
    """,
    "formats.c": "void nb_format_of(void) {}",
    "agent/memory_plan.c": """
        enum { COLLECTOR_STACK_SIZE = 32 << 10, NB_REPORTER_STACK_SIZE = 8 << 10 };
    """,
}


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def copy_from_checkout(paths, folder):
    listed = output_of("git", "ls-files", "-coz", "--exclude-standard", *paths, cwd=ROOT)
    for name in listed.split("\0")[:-1]:
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)


def assert_profiles(device, programs):
    """With a worker that is static, since the device has no C library."""
    device.install(programs.worker("alpha", "-static"), "worker")
    result = device.run("nanobee -- /worker 300")
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[1].endswith(" alpha")


@pytest.fixture(scope="module")
def version():
    return output_of(BUILD / "host/nanobee", "--version").split()[1]


@pytest.fixture(scope="module")
def packages(version):
    """The .deb and the tarball of each preset."""
    output_of(ROOT / "dev", "package", "host", "aarch64", "armv7")
    folder = BUILD / "packages"
    return {
        name: (
            folder / f"nanobee_{version}_{arch}.deb",
            folder / f"nanobee-{version}-{name}.tar.gz",
        )
        for name, (arch, _) in ARCHITECTURES.items()
    }


@pytest.mark.parametrize("preset", ARCHITECTURES)
def test_both_packages_hold_the_same_small_stripped_agent(packages, preset, tmp_path):
    deb, tarball = packages[preset]
    output_of("dpkg", "-x", deb, tmp_path / "deb")
    shutil.unpack_archive(tarball, tmp_path / "tar")
    output_of("diff", "-r", tmp_path / "deb", *(tmp_path / "tar").iterdir())

    arch, machine = ARCHITECTURES[preset]
    binary = tmp_path / "deb/usr/bin/nanobee"
    headers = output_of("readelf", "--headers", binary)
    assert output_of("dpkg-deb", "--field", deb, "Architecture") == f"{arch}\n"
    assert re.search(rf"Machine:.* {machine}\n", headers)
    assert ".symtab" not in headers and "INTERP" not in headers
    assert binary.stat().st_size <= LARGEST_BINARY_BYTES


def test_the_terms_of_every_library_are_included(packages):
    contents = output_of("dpkg", "--contents", packages[NATIVE][0])
    libraries = re.findall(r"/doc/nanobee/licences/(\w+)/\w", contents)
    sources = {path.name for path in (BUILD / "deps/sources").glob("[!.]*/")}
    assert set(libraries) == sources - {"cmocka", "nghttp2", "lua5.4"}  # which only tests use
    assert "/doc/nanobee/LICENSE" in contents and "/doc/nanobee/docs/usage.md" in contents


def test_the_deb_starts_nothing_keeps_its_options_and_profiles(packages, programs, tmp_path):
    device = Device(tmp_path)
    (tmp_path / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={tmp_path}", "--log=/dev/null"]
    output_of(*dpkg, "--install", packages[NATIVE][0])
    assert not [*tmp_path.glob("var/lib/dpkg/info/*inst"), *tmp_path.glob("**/*.wants")]
    assert_profiles(device, programs)

    options = tmp_path / "etc/default/nanobee"
    options.write_text("# edited\n")
    output_of(*dpkg, "--install", packages[NATIVE][0])
    output_of(*dpkg, "--remove", "nanobee")
    assert options.read_text() == "# edited\n" and not (tmp_path / "usr/bin/nanobee").exists()
    output_of(*dpkg, "--purge", "nanobee")
    assert not options.exists()


def test_the_tarball_profiles(packages, programs, tmp_path):
    output_of("tar", "-xf", packages[NATIVE][1], "-C", tmp_path, "--strip-components=1")
    assert_profiles(Device(tmp_path), programs)


def test_the_ipk_has_the_agent_and_a_service_for_procd(packages, programs, tmp_path, version):
    output_of("tar", "-xzf", BUILD / f"packages/nanobee_{version}_{NATIVE}.ipk", "-C", tmp_path)
    for part in ("data", "control"):
        shutil.unpack_archive(tmp_path / f"{part}.tar.gz", tmp_path / part)
    assert f"Version: {version}\n" in (tmp_path / "control/control").read_text()
    assert "USE_PROCD=1" in (tmp_path / "data/etc/init.d/nanobee").read_text()
    output_of(tmp_path / "control/preinst")
    assert_profiles(Device(tmp_path / "data"), programs)

    output_of("tar", "-xzf", BUILD / f"packages/nanobee_{version}_armv7.ipk", "-C", tmp_path)
    shutil.unpack_archive(tmp_path / "control.tar.gz", tmp_path / "control")
    refusal = subprocess.run([tmp_path / "control/preinst"], capture_output=True, text=True)
    assert refusal.returncode == 1 and "is for armv7" in refusal.stderr


def test_a_users_toolchain_builds_it_offline(programs, tmp_path, version):
    """From only the files that the Yocto recipe fetches, which keeps that list honest."""
    recipe = (RECIPES / f"nanobee_{version}.bb").read_text()
    copy_from_checkout(re.findall(r"file://(\S+);subdir", recipe), tmp_path / "source")
    shutil.copytree(BUILD / "deps" / NATIVE / "sysroot", tmp_path / "sysroot/usr")
    types = tmp_path / "sysroot/usr/include/asm/types.h"
    types.rename(types.with_name("types-64.h"))
    types.write_text(MULTILIB_TYPES)
    (tmp_path / "own.cmake").write_text(OWN_TOOLCHAIN)

    cmake = ["unshare", "--net", "cmake"]
    options = ["--toolchain", tmp_path / "own.cmake", f"-DNANOBEE_BOARD={ROOT}/boards/gateway"]
    output_of(*cmake, "-S", "source", "-B", "build", "-G", "Ninja", *options, cwd=tmp_path)
    output_of(*cmake, "--build", "build", cwd=tmp_path)
    output_of(*cmake, "--install", "build", "--prefix", "root/usr", cwd=tmp_path)
    assert_profiles(Device(tmp_path / "root"), programs)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["host", "aarch64", "armv7", "riscv64"])
def test_another_checkout_builds_the_same_bytes(preset, tmp_path):
    copy_from_checkout([], tmp_path)
    shutil.copytree(BUILD / "deps/sources", tmp_path / "build/deps/sources", symlinks=True)
    output_of("env", "TZ=Asia/Tokyo", tmp_path / "dev", "build", preset, umask=0o027)
    output_of(ROOT / "dev", "build", preset)
    output_of("cmp", BUILD / preset / "nanobee", tmp_path / "build" / preset / "nanobee")


@pytest.mark.parametrize("preset", ["host", "armv7", slow("aarch64"), slow("riscv64")])
def test_each_stack_fits_what_the_plan_reserves(preset):
    report = output_of(ROOT / "dev", "size", preset)
    stacks = re.findall(r"stack +([\d.]+) KiB of ([\d.]+) KiB reserved", report)
    assert len(stacks) == 5 and all(0 < float(worst) <= float(room) for worst, room in stacks)
    assert sum(float(worst) > 8 for worst, _ in stacks) == 4  # all but the one that takes signals

    unbounded = " ".join(re.findall(r"as they recurse: (.*(?:\n {6}.*)*)", report))
    assert "bpf_object__load" in unbounded
    for name in re.findall(r"\w+", unbounded):
        assert re.match(r"bpf_|.*_demangle_", name), f"{name} recurses"


def test_the_stack_bound_follows_pointers_and_names_recursion(tmp_path):
    real = json.loads((BUILD / "host/compile_commands.json").read_text())[0]["command"]
    compiler = shlex.split(real.split(" -o ")[0])
    (tmp_path / "agent").mkdir()
    entries = []
    for name, text in TOY.items():
        (tmp_path / name).write_text(text)
        command = [*compiler, "-w", "-o", f"{name}.o", "-c", str(tmp_path / name)]
        output_of(*command, cwd=tmp_path)
        entries.append({"directory": str(tmp_path), "command": shlex.join(command)})
    (tmp_path / "compile_commands.json").write_text(json.dumps(entries))
    output_of("gcc", "-no-pie", "-r", "-o", "nanobee", "agent.c.o", cwd=tmp_path)

    command = [PYTHON, "-B", ROOT / "tools/size.py", tmp_path]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    worst = re.search(r"collector stack +([\d.]+) KiB of 32.0 KiB.*TOO LITTLE", result.stdout)
    assert result.returncode == 1 and 40 < float(worst[1]) < 43
    assert "as they recurse: descend\n" in result.stdout
