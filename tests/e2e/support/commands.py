"""What the tests of the command line, run and watch share."""

import subprocess

from .paths import STACKDUMP
from .processes import thread_files, wait_until
from .programs import build


def scenes():
    return build("cli/scenes.c")


def start_scenes(start, *names, **popen):
    """A target with those scenes, once all but a spinner or a ticker have come to rest."""
    target = start(scenes(), *names, **popen)

    def at_rest():
        names = thread_files(target.pid, "comm")
        calls = thread_files(target.pid, "syscall")
        restless = ("spinner\n", "ticker\n")
        return all(calls[tid] != "running\n" for tid in names if names[tid] not in restless)

    wait_until(at_rest, "the threads rest")
    return target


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
