"""A process that cannot be dumped gets one line with the cause and the remedy."""

import shutil
from pathlib import Path

import pytest
from support.paths import STACKDUMP
from support.processes import assert_unharmed, thread_states, wait_asleep, wait_until
from support.programs import build, missing, need_root
from support.reports import dump_process, functions, stackdump, thread_named

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def assert_refused(result, *phrases):
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.count("\n") == 1 and result.stderr.startswith("stackdump: ")
    assert all(phrase in result.stderr for phrase in phrases), result.stderr


@pytest.fixture
def public(public_dir):
    """stackdump and a target, where an unprivileged user can run them."""
    need_root()
    return [shutil.copy(path, public_dir) for path in (STACKDUMP, build("capture/states.c"))]


def test_no_such_process():
    assert_refused(stackdump("-p", 4194304), "no such process", "pgrep")


def test_zombie(start):
    target = start("true", ready=None)
    wait_until(lambda: thread_states(target.pid)[target.pid] == "Z", "it has exited")
    assert_refused(stackdump("-p", target.pid), "zombie", "parent")


def test_kernel_thread():
    # It is refused from its stat file, before anything could attach.
    if not Path("/proc/2/comm").exists() or Path("/proc/2/comm").read_text() != "kthreadd\n":
        missing("no kernel thread is visible")
    assert_refused(stackdump("-p", 2), "kernel thread", "/proc/2/stack")


def test_itself():
    assert_refused(stackdump("-c", 'exec "$0" -p $$', STACKDUMP, program="sh"), "stackdump itself")


def test_another_users_process(start, public):
    target = start(public[1], "plain")
    assert_refused(stackdump("-p", target.pid, program=public[0], **NOBODY), "uid 0", "sudo")
    assert_unharmed(target.pid)


def test_not_dumpable(start, public):
    target = start(public[1], "undumpable", **NOBODY)
    wait_asleep(target.pid, 2)
    result = stackdump("-p", target.pid, program=public[0], **NOBODY)
    assert_refused(result, "not dumpable", "sudo")


def test_root_without_the_capability(start, public):
    target = start(public[1], "plain", **NOBODY)
    drop = ["--bounding-set", "-sys_ptrace", "--inh-caps", "-sys_ptrace"]
    assert_refused(stackdump(*drop, STACKDUMP, target.pid, program="setpriv"), "CAP_SYS_PTRACE")


def test_a_user_can_dump_their_own_process(start, public):
    target = start(public[1], "plain", **NOBODY)
    wait_asleep(target.pid, 2)
    process = dump_process(target.pid, program=public[0], **NOBODY)
    assert "sleep_here" in functions(process, thread_named(process, "sleeper"))
