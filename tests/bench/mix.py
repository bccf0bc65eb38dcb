"""Ten busy services on five binaries."""

import contextlib
import shlex
from pathlib import Path

from support.agent import PYTHON
from support.cgroups import own_cgroup

SERVICES = Path(__file__).with_name("services.py")
PERL = "while (1) { $h{$i++ %% 999} = %s }"
MIX = {  # by service: its binary, and what that is given
    **{
        name: (PYTHON, "-I", SERVICES, name, 1e6)
        for name in ("telemetry", "ledger", "rules", "settings")
    },
    "sorter": ("perl", "-e", PERL % "join ',', sort map { $_ * 1.5 } 1 .. 20"),
    "matcher": ("perl", "-e", PERL % "sprintf('%x %s', $i, $i) =~ s/(\\d)(\\w)/$2$1/gr"),
    "filter": (
        "busybox",
        "awk",
        'BEGIN { while (1) { s = sprintf("%f", i++ / 3); sub(/1+/, "x", s) } }',
    ),
    "archiver": ("busybox", "gzip", "-c", "/dev/urandom"),
    "signer": ("openssl", "speed", "-seconds", 99999, "ecdsap256"),
    "packer": ("xz", "-c", "/dev/urandom"),
}


@contextlib.contextmanager
def ten_services():
    """Gives the agent's options, with the command that runs them."""
    with own_cgroup() as root:
        lines = []
        for name, command in MIX.items():
            (root / f"{name}.service").mkdir()
            joined = f"echo 0 >{root}/{name}.service/cgroup.procs"
            lines.append(f"({joined}; exec {shlex.join(map(str, command))}) 2>/dev/null &")
        script = " ".join(lines) + " trap 'kill $(jobs -p); wait' TERM; wait"
        yield ["--service-from", "unit", "--", "bash", "-c", script]
