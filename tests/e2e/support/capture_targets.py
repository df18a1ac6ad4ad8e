"""The targets that both the tests of the stop and scripts/soak use."""

import os
from contextlib import suppress
from pathlib import Path

from .programs import build
from .reports import frames


def ask(target):
    """The words with which a target answers a line."""
    target.send()
    return target.read_line().split()


def tracer_of(pid):
    """The ID of the tracer process of the stackdump with this ID, while there is one."""
    with suppress(FileNotFoundError, ProcessLookupError):
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return int(children[0]) if children else None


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
