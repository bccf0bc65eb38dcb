"""The packaged unit under a real systemd, with all of its restrictions."""

import json
import shutil

import pytest

from support.agent import NANOBEE, ROOT, Stacks
from support.guest import run_in_guest
from support.incidents import check_crash

pytestmark = [pytest.mark.board, pytest.mark.slow]

INIT = ROOT / "firmware/init"
FILES = {
    "etc/nanobee.conf": "store = store\nskip-idle\n",
    "etc/systemd/system/nanobee.service.d/alone.conf": "[Unit]\nDefaultDependencies=no\n",
    "etc/systemd/system/systemd-tmpfiles-setup.service": "",  # masked, since it walks all of /tmp
    "etc/systemd/system/hog.service": """[Unit]
DefaultDependencies=no
[Service]
Type=oneshot
MemoryMax=12M
ExecStart=/usr/bin/crashes hogs
""",
    "etc/systemd/system/script.service": """[Unit]
DefaultDependencies=no
Wants=systemd-journald.socket
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
WorkingDirectory=/mnt
ExecStart=/bin/sh -c 'sh -ex script; echo script ended with $$?; journalctl | tail -20; sync'
StandardOutput=tty
TTYPath=/dev/console
""",
}
SCRIPT = """
systemctl start nanobee
for try in $(seq 100); do nanobee status && break; sleep 0.3; done
setpriv --reuid=1234 crashes segv || true
systemctl start hog || true
echo 'trigger = pressure.io > 99%' >>/etc/nanobee.conf
echo 'frequency = 49' >>/etc/nanobee.conf
systemctl reload nanobee
nanobee capture -f 999 -t 300 -o capture.folded
nanobee mark checked
nanobee status --json >stats.json
systemctl stop nanobee
nanobee incidents --store /run/nanobee/store --json >incidents.json
nanobee query --store /run/nanobee/store --type rss --json >sizes.json
"""


def test_the_service_records_incidents_and_answers(tmp_path, programs):
    root = tmp_path / "shared/root"
    copies = {
        "usr/bin/nanobee": NANOBEE,
        "usr/bin/crashes": programs.build("crashes.c"),
        "usr/libexec/nanobee-service": INIT / "nanobee-service",
        "etc/systemd/system/nanobee.service": INIT / "nanobee.service",
    }
    for path in [*copies, *FILES]:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
    for path, source in copies.items():
        shutil.copy(source, root / path)
    for path, text in FILES.items():
        (root / path).write_text(text)
    out = run_in_guest(tmp_path, SCRIPT, port=1)

    crash, oom, mark = json.loads((out / "incidents.json").read_text())
    check_crash(crash, "segv")
    assert (oom["kind"], oom["service"], mark["text"]) == ("oom", "crashes", "checked")
    assert "cgroup" in oom["text"]  # which only the kernel's log tells
    assert json.loads((out / "stats.json").read_text())["sampler"]["frequency_hz"] == 49
    assert "systemd" in {it["service"] for it in json.loads((out / "sizes.json").read_text())}
    assert Stacks.from_folded(out / "capture.folded").total() > 0
