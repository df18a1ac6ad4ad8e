"""What the tests of managed and JIT code share."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from .processes import CALLS, thread_files, wait_until


def line_marked(source, name):
    """The number of the line that ends in the comment `line: NAME`."""
    lines = source.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f" line: {name}"))


def warning_messages(process):
    return {warning["code"]: warning["message"] for warning in process["warnings"]}


def wait_for_reader(pid):
    """The ID of the thread that blocks on the input, by any descriptor, and not on some file."""
    pipe = os.readlink(f"/proc/{pid}/fd/0")

    def reader():
        for tid, call in thread_files(pid, "syscall").items():
            number, *arguments = call.split() or [None]
            if number == CALLS["read"]:
                with suppress(FileNotFoundError):
                    if os.readlink(f"/proc/{pid}/fd/{int(arguments[0], 16)}") == pipe:
                        return tid
        return None

    return wait_until(reader, "a thread reads its input")


def overwrite(pid, file_name, old, new):
    """Changes bytes of a file's first mapping that has them, in that process alone."""
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if line.endswith(file_name) and line.split()[1].startswith("r"):
                start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
                offset = os.pread(memory.fileno(), end - start, start).find(old)
                if offset >= 0:
                    os.pwrite(memory.fileno(), new, start + offset)
                    return
    pytest.fail(f"{file_name} has no {old}")
