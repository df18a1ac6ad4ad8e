"""Starting a target, waiting for it, and checking that it came to no harm."""

import os
import select
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from .guests.host import is_in_guest
from .paths import IS_ARM

PATIENCE = 120
LEAST_PATIENCE = 90 if is_in_guest() else 0
# As /proc/PID/syscall has them.
CALLS = {
    name: str(numbers[IS_ARM])
    for name, numbers in {
        "read": (0, 63),
        "write": (1, 64),
        "futex": (202, 98),
        "restart_syscall": (219, 128),
        "clock_nanosleep": (230, 115),
    }.items()
}


def wait_until(condition, what, timeout=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + max(timeout, LEAST_PATIENCE)
    pause = 0.0005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(pause)
        pause = min(pause * 2, 0.05)
    return value


def thread_files(pid, name):
    """{tid: contents} of a file in /proc/PID/task/*."""
    found = {}
    for tid in os.listdir(f"/proc/{pid}/task"):
        with suppress(FileNotFoundError, ProcessLookupError):
            path = Path(f"/proc/{pid}/task/{tid}/{name}")
            found[int(tid)] = path.read_text(errors="replace")
    return found


def thread_states(pid):
    return {tid: s.rpartition(")")[2].split()[0] for tid, s in thread_files(pid, "stat").items()}


def wait_asleep(pid, threads=1):
    """Waits until the process has at least that many threads, and none of them runs.

    It looks twice, since a thread that was seen asleep at a barrier may be woken by the next.
    """

    def asleep():
        states = thread_states(pid).values()
        return len(states) >= threads and all(state in "SDZ" for state in states)

    wait_until(lambda: asleep() and asleep(), f"{threads} threads of {pid} sleep")


def assert_unharmed(pid):
    """Alive, not traced and not stopped."""
    states = thread_states(pid).values()
    assert any(state not in "ZX" for state in states), "the target died"
    assert not any(state in "tT" for state in states), "the target was left stopped"
    assert all("TracerPid:\t0\n" in status for status in thread_files(pid, "status").values())


class Target:
    """A process in its own group, with pipes for its input and output."""

    def __init__(self, *command, **popen):
        popen = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **popen}
        command = [str(word) for word in command]
        self.process = subprocess.Popen(command, bufsize=0, start_new_session=True, **popen)
        self.pid = self.process.pid
        self._unread = b""

    def read_line(self, timeout=PATIENCE):
        while b"\n" not in self._unread:
            assert select.select([self.process.stdout], [], [], timeout)[0], "the target is silent"
            more = os.read(self.process.stdout.fileno(), 1 << 16)
            assert more, f"the target closed its output after {self._unread!r}"
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")

    def has_output(self):
        return bool(self._unread or select.select([self.process.stdout], [], [], 0)[0])

    def read_until(self, marker="ready"):
        """The lines up to and including the first that starts with marker."""
        lines = [self.read_line()]
        while not lines[-1].startswith(marker):
            lines.append(self.read_line())
        return lines

    def send(self, line=""):
        self.process.stdin.write(f"{line}\n".encode())

    def end(self):
        # Until it is reaped, its ID cannot pass to another process or group.
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            if pipe:
                pipe.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()
