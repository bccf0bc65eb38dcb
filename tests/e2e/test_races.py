"""The whole agent under ThreadSanitizer, with all of its threads at work."""

import json
import os
import pty
import threading
import urllib.request

from support.agent import BUSY, PYTHON, ROOT, check_accounts, wait_for
from support.receivers import free_port, is_listening


def discard(fd):
    try:
        while os.read(fd, 4096):
            pass
    except OSError:  # the agent has ended
        os.close(fd)


def test_no_two_threads_race(spawn, receiver, tmp_path):
    page, symbols, stats = free_port(), free_port(), tmp_path / "stats.json"
    options = ["--tui", "--serve", f"127.0.0.1:{page}", "--symbol-server-listen", symbols]
    options += ["--store", tmp_path / "store", "--otlp-endpoint", f"localhost:{receiver.port}"]
    options += ["--on-cpu", "--off-cpu", "--flush-interval", 200, "--tui-refresh-ms", 50]
    options += ["--stats-file", stats, "-o", tmp_path / "out.pprof", "--memory", "40M"]
    near, far = pty.openpty()
    settings = ["TERM=vt100", f"TSAN_OPTIONS=log_path={tmp_path}/race"]
    command = ["env", *settings, ROOT / "build/threads/tests/unit/nanobee", *options]
    script = f"while :; do {PYTHON} -I {BUSY} 0.2; done"
    agent = spawn(*map(str, command), "--", "sh", "-c", script, stdin=far, stdout=far, stderr=far)
    os.close(far)
    threading.Thread(target=discard, args=[near], daemon=True).start()
    wait_for(lambda: is_listening(page) and stats.exists())
    while len(receiver.requests) < 16 and agent.poll() is None:
        for route in ("api/state", "api/tree", "api/tree?from=-1h", "metrics", "profile.pb.gz"):
            urllib.request.urlopen(f"http://127.0.0.1:{page}/{route}", timeout=60).read()
        os.write(near, b"\t")
    agent.terminate()
    status = agent.wait(timeout=60)
    assert not "".join(path.read_text() for path in tmp_path.glob("race.*"))
    assert status == 143
    check_accounts(json.loads(stats.read_text()))
