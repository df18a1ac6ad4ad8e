"""What the tests of the commands and the formats share."""

import re
import subprocess
from contextlib import contextmanager

from .paths import STACKDUMP
from .processes import Target, assert_unharmed, thread_files, wait_until
from .programs import build

NOBODY = 65534


def scenes():
    return build("cli/scenes.c")


def wait_at_rest(pid, restless=()):
    """Waits until all threads but those of these names sleep at one instant.

    One look is not enough: a thread that was seen asleep at a barrier may be woken by the next.
    """

    def look():
        names = thread_files(pid, "comm")
        return {
            tid: re.findall(r"^(?:State|\w+_ctxt_switches):\s*(\w+)", status, re.M)
            for tid, status in thread_files(pid, "status").items()
            if names.get(tid, "").strip() not in restless
        }

    def at_rest():
        first = look()
        return all(state == "S" for state, *_ in first.values()) and look() == first

    wait_until(at_rest, "the threads rest")


def start_scenes(start, *names, **popen):
    """A target with those scenes, once all but a spinner or a ticker have come to rest."""
    target = start(scenes(), *names, **popen)
    wait_at_rest(target.pid, restless=("spinner", "ticker"))
    return target


@contextmanager
def resting(*command):
    """The ID of a target that has come to rest, and that must be unharmed at the end."""
    with Target(*command) as target:
        target.read_until()
        wait_at_rest(target.pid)
        yield target.pid
        assert_unharmed(target.pid)


def tid_named(pid, name):
    (tid,) = (tid for tid, comm in thread_files(pid, "comm").items() if comm == f"{name}\n")
    return tid


def start_stackdump(start, *arguments, ready=None, **popen):
    return start(STACKDUMP, *arguments, ready=ready, **{"stderr": subprocess.PIPE, **popen})


def assert_refused(result, status, *words):
    """One line on standard error, with these words, and no report."""
    assert result.returncode == status, result.stderr
    assert not result.stdout
    assert result.stderr.startswith("stackdump: ") and result.stderr.count("\n") == 1
    for word in words:
        assert word in result.stderr


def in_own_mounts(setup, *command):
    """A command line that runs shell code and then the command in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-ec", f'{setup}\nexec "$@"', "sh", *map(str, command)]
