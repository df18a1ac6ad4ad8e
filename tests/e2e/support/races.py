"""Holding stackdump at a named point (src/base/race_point.h), to change the target under it."""

import os
import select
import socket
import subprocess
import tempfile

from .paths import STACKDUMP
from .processes import PATIENCE
from .reports import parse_report


def dump_racing(
    pid, point, act, *arguments, status=(0,), program=STACKDUMP, env=None, must_arrive=True
):
    """The JSON report. `act` is called with 1, 2, ... each time that the dump is at the point."""
    ours, theirs = socket.socketpair()
    env = {**(env or os.environ), "STACKDUMP_RACE_POINT": f"{point}:{theirs.fileno()}"}
    command = [program, "-p", pid, "-f", "json", "--timeout", "100s", *arguments]
    with ours, tempfile.TemporaryFile() as output:
        with theirs:
            run = subprocess.Popen(
                list(map(str, command)), stdout=output, env=env, pass_fds=[theirs.fileno()]
            )
        arrivals = 0
        try:
            while select.select([ours], [], [], PATIENCE)[0] and ours.recv(1):
                arrivals += 1
                act(arrivals)
                ours.send(b".")
            assert run.wait(PATIENCE) in status
        finally:
            run.kill()
            run.wait()
        assert arrivals or not must_arrive, f"the dump never came to {point}"
        output.seek(0)
        report = parse_report(output.read())
    return report
