import os
import shutil
import signal
import subprocess

import pytest
from playwright.sync_api import sync_playwright

pytest.register_assert_rewrite("support")

from support.agent import Agent  # noqa: E402
from support.certificates import Authority  # noqa: E402
from support.cgroups import own_cgroup  # noqa: E402
from support.day import record_day  # noqa: E402
from support.programs import Programs  # noqa: E402
from support.receivers import Receiver, run_collector  # noqa: E402
from support.store import Store  # noqa: E402

# Firefox's own requests go to a proxy on a closed port, and no name is looked up.
FIREFOX_OFFLINE = {
    "network.proxy.type": 1,
    "network.dns.disabled": True,
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
}
for scheme in ("http", "ssl"):
    FIREFOX_OFFLINE |= {f"network.proxy.{scheme}": "127.0.0.1", f"network.proxy.{scheme}_port": 9}


def pytest_sessionstart():
    if os.geteuid() != 0:
        pytest.exit("these tests load eBPF programs and need root; run ./dev test", returncode=1)
    # A background job or nohup ignores these, and what the tests start would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    for name in list(os.environ):
        if name.startswith("OTEL_") or name.lower() in ("https_proxy", "no_proxy"):
            del os.environ[name]


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    return Programs(tmp_path_factory.mktemp("programs"))


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def day(tmp_path_factory, programs):
    return record_day(tmp_path_factory.mktemp("day"), programs)


@pytest.fixture
def spawn():
    """Starts a process that is ended with the test."""
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen([os.fspath(part) for part in command], **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def agent(tmp_path, spawn):
    return Agent(tmp_path, spawn)


@pytest.fixture
def receiver():
    with Receiver() as started:
        yield started


@pytest.fixture
def collector(tmp_path, receiver):
    """The address of a real Collector, which passes what it gets on to `receiver`."""
    with run_collector(tmp_path, receiver.address) as address:
        yield address


@pytest.fixture
def cgroup():
    with own_cgroup() as path:
        yield path


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture(scope="module")
def browser(request):
    """Debian's Chromium, or by a parameter its Firefox, which is driven through WebDriver BiDi."""
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        if getattr(request, "param", "chromium") == "chromium":
            yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        else:
            yield playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=shutil.which("firefox-esr"),
                firefox_user_prefs=FIREFOX_OFFLINE,
            )


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1420, "height": 700})
    errors = []
    page.on("pageerror", lambda it: errors.append(it))
    page.on("dialog", lambda it: errors.append(it))
    yield page
    page.close()
    assert not errors
