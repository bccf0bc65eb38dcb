"""Driving the terminal view in tmux, asking the agent's server, and names that mean harm."""

import contextlib
import gzip
import http.client
import json
import re
import shlex
import subprocess
from collections import Counter

from support.agent import NANOBEE, Stacks, wait_for
from support.receivers import free_port, is_listening

HOSTILE = "</script><script>alert(1)</script>\"'\\;]]>\n\x1b[2J\x9b"
AS_TEXT = r"""</script><script>alert(1)</script>"'\;]]>\x0a\x1b[2J\xc2\x9b"""


def hostile_worker(programs, folder):
    """A worker whose function, and whose own name, are hostile."""
    path = folder / '<b>"&\x1b[2J\n'
    # Unlike --redefine-sym, this takes any bytes.
    data = programs.build("worker.c", f"-DWORK={'w' * len(HOSTILE.encode())}").read_bytes()
    path.write_bytes(data.replace(b"w" * len(HOSTILE.encode()), HOSTILE.encode()))
    path.chmod(0o755)
    return path


class Terminal:
    """A pane whose shell stays after the agent, and tells its status."""

    def __init__(self, folder):
        self.folder, self.raw = folder, folder / "raw"

    def tmux(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.folder / "tmux", *map(str, words)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    def start(self, *arguments, variables="", ready="q quit", verb=("--tui-refresh-ms", 100)):
        line = shlex.join(map(str, [NANOBEE, *verb, "--tui", *arguments]))
        script = f"""read go; stty -g >before; clear; echo earlier
            LANG=C.UTF-8 TERM=xterm-256color NO_COLOR= {variables} {line}
            echo "status $?"; exec sleep 600"""
        self.tmux("new", "-d", "-x", 80, "-y", 24, "-c", self.folder, "sh", "-c", script)
        self.tmux("pipe-pane", f"cat >{self.raw}")
        self.press("Enter")
        self.shows(ready)
        return self

    def start_shell(self):
        """With job control. Unlike bash, dash leaves the terminal's settings to the job."""
        shell = ["env", "PS1=$ ", "ENV=", "TERM=xterm-256color", "dash", "-i"]
        self.tmux("new", "-d", "-x", 80, "-y", 24, "-c", self.folder, *shell)
        self.press("stty -g >before; echo $((6 * 7))", "Enter")
        self.shows("42$")
        return self

    def value(self, name):
        return self.tmux("display", "-p", f"#{{{name}}}").strip()

    def agent_pid(self):
        shell = self.value("pane_pid")
        with open(f"/proc/{shell}/task/{shell}/children") as children:
            return int(children.read())

    def press(self, *keys):
        self.tmux("send", *keys)

    def text(self):
        return self.tmux("capture-pane", "-p")

    def shows(self, pattern):
        try:
            return wait_for(lambda: re.search(pattern, self.text(), re.M), 30)
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in:\n{self.text()}") from None

    def samples(self):
        return int(self.shows(r"cpu: (\d+) sample")[1])

    def is_restored(self):
        settings = subprocess.check_output(["stty", "-g", "-F", self.value("pane_tty")], text=True)
        names = ("alternate_on", "cursor_flag", "wrap_flag", "mouse_any_flag")
        flags = [self.value(name) for name in names]
        return settings == (self.folder / "before").read_text() and flags == ["0", "1", "1", "0"]


class Served:
    """A run with --serve."""

    def __init__(self, agent, *arguments, port=None, **options):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        own = [f"--serve={self.port}", "--tui-refresh-ms", 100]
        self.run = agent.start(*own, *arguments, **options)
        wait_for(lambda: self.run.process.poll() is not None or is_listening(self.port))

    def ask(self, path, method="GET", **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 60)) as link:
            link.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
            reply = link.getresponse()
            reply.body = reply.read()
            return reply

    def get(self, path):
        reply = self.ask(path)
        assert reply.status == 200, reply.body
        return reply.body

    def state(self):
        return json.loads(self.get("/api/state"))

    def stacks(self, query=""):
        path = self.run.folded.with_name("download.folded")
        path.write_bytes(self.get(f"/profile.folded?{query}"))
        return Stacks.from_folded(path)

    def await_samples(self, least):
        wait_for(lambda: self.state()["stats"]["samples"]["taken"] >= least)
        return self


def pprof(path, *options, binaries=""):
    assert gzip.decompress(path.read_bytes())
    command = ["go", "tool", "pprof", "-symbolize=none", *options, path]
    command = ["env", f"PPROF_BINARY_PATH={binaries}", *command]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, cwd="/").stdout


def pprof_stacks(path):
    """By column, as `go tool pprof -raw` has them, with the thread at the root."""
    samples, rest = pprof(path, "-raw").split("Samples:\n")[1].split("Locations\n")
    location = r"^ *(\d+): 0x\w+ (?:M=\d+ )?(.*?) (?:<[^<>]*>|\S*):\d+\S* s=0\S*$"
    names = dict(re.findall(location, rest, re.M))
    columns = re.findall(r"(\w+)/\w+", samples.splitlines()[0])
    result = {column: Counter() for column in columns}
    for values, ids, thread in re.findall(r"([\d ]+): ([\d ]+)\n +thread:\[(.*)\]$", samples, re.M):
        stack = (thread, *(names[it] for it in reversed(ids.split())))
        for column, value in zip(columns, map(int, values.split()), strict=True):
            result[column] += {stack: value}
    return result


def unmarked(stacks):
    """Without the kernel's suffix, which pprof has no use for."""
    result = Counter()
    for stack, count in stacks.items():
        result[tuple(name.removesuffix("_[k]") for name in stack)] += count
    return result
