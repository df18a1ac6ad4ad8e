"""Moving a stopped child on by single instructions, with no tracer left on it in between."""

import ctypes
import os
import signal
from pathlib import Path

from .processes import thread_states, wait_until

PTRACE_SINGLESTEP, PTRACE_ATTACH, PTRACE_DETACH = 9, 16, 17


def wait_stopped(pid):
    wait_until(lambda: thread_states(pid)[pid] == "T", "it stops")


def step_stopped(pid):
    """Runs one instruction and leaves the child stopped. Returns its sp and pc."""
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    assert ptrace(PTRACE_ATTACH, pid, 0, 0) == 0
    while os.WSTOPSIG(os.waitpid(pid, 0)[1]) != signal.SIGTRAP:
        assert ptrace(PTRACE_SINGLESTEP, pid, 0, 0) == 0
    sp, pc = Path(f"/proc/{pid}/syscall").read_text().split()[-2:]
    assert ptrace(PTRACE_DETACH, pid, 0, signal.SIGSTOP) == 0
    wait_stopped(pid)
    return int(sp, 16), int(pc, 16)


def step_to_another_stack(pid):
    """Returns just after the instruction that switches stacks."""
    first_sp, _ = step_stopped(pid)
    while abs(step_stopped(pid)[0] - first_sp) < 1 << 20:
        pass
