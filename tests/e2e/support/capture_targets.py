"""The targets that both the tests of the stop and scripts/soak use."""

import ctypes
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from .processes import thread_files, wait_asleep, wait_until
from .programs import build
from .reports import frames

UNUSED_ID = 65533


def ask(target):
    """The words with which a target answers a line."""
    target.send()
    return target.read_line().split()


def _child_of(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return int(children[0]) if children else None


def worker_of(pid):
    """The ID of the process that does the work of the stackdump with this ID."""
    return wait_until(lambda: _child_of(pid), "stackdump has its worker")


def tracer_of(pid):
    """The ID of the tracer process of the stackdump with this ID, while there is one."""
    worker = _child_of(pid)
    return worker and _child_of(worker)


def open_tracer(pid):
    """A pidfd for it, so that no other process can get a signal that was meant for it."""
    tracer = tracer_of(pid)
    with suppress(ProcessLookupError):
        if tracer:
            handle = os.pidfd_open(tracer)
            if tracer_of(pid) == tracer:
                return handle
            os.close(handle)
    return None


def reload_command():
    def library(word):
        flags = ["-shared", "-fPIC", f"-DWORK={word}_work"]
        return build("capture/reload_library.c", *flags, name=f"lib{word}.so")

    return [build("capture/reload.c"), library("alpha"), library("omega")]


def reload_words(process):
    """Which of the two libraries the frames of `reload` speak of. Two are one too many."""
    said = []
    for thread in process["threads"]:
        for frame in frames(process, thread) if thread["stack"] is not None else []:
            said.append(frame.get("function") or "")
            if frame.get("module") is not None:
                said.append(Path(process["modules"][frame["module"]]["path"]).name)
    return {word for word in ("alpha", "omega") if any(word in text for text in said)}


def harm_to(target):
    """What a target of harm.h has counted since it was last asked."""
    return int(ask(target)[0])


def arm_fatal_wakeups(target):
    """Sends fatal_wakeups.c the signals that its calls' masks hold back."""

    def masked_threads():
        statuses, names = (thread_files(target.pid, name) for name in ("status", "comm"))
        masked = [tid for tid in names if names[tid].startswith("masked")]
        waits = [re.search(r"State:\tS.*SigBlk:\t[^0]", statuses[tid], re.S) for tid in masked]
        return all(waits) and masked

    for tid in wait_until(masked_threads, "the masks are in place"):
        assert ctypes.CDLL(None).tgkill(target.pid, tid, signal.SIGTERM) == 0
    wait_asleep(target.pid)


def install_setuid(directory):
    """A copy of setuid_exec.c that gives the privileges of an ID that nobody has."""
    program = Path(shutil.copy(build("capture/setuid_exec.c"), directory))
    os.chown(program, UNUSED_ID, UNUSED_ID)
    program.chmod(0o4755)
    return program
