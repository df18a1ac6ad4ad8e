"""Putting a program into one state, and asking the watchdog about it."""

import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..callers import refusing
from ..paths import TARGETS
from ..processes import PATIENCE, Target, wait_until
from ..programs import need
from ..reports import parse_report, stackdump

SOURCES = TARGETS / "watchdog"
HEALTHY = ("idle", "saturated")
CALLERS = {"root": dict, "container": lambda: refusing("perf_event_open", "bpf", "setns")}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def free_port():
    """Below the kernel's own range, so that no other test's client takes it meanwhile."""
    while True:
        port = random.randrange(12000, 32000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Stage(ExitStack):
    """A directory and two ports, and all that has been started there."""

    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp(prefix="stackdump-scored-"))
        self.directory.chmod(0o777)
        self.callback(shutil.rmtree, self.directory, ignore_errors=True)
        self.port, self.upstream = free_port(), free_port()
        self.target = None
        self.options = []

    def write(self, name, text):
        path = self.directory / name
        path.write_text(text.format(port=self.port, upstream=self.upstream, here=self.directory))
        return path

    def start(self, program, *arguments, **popen):
        environment = {**popen.pop("env", os.environ), "UPSTREAM": str(self.upstream)}
        popen = {"cwd": self.directory, "env": environment, **QUIET, **popen}
        return self.enter_context(Target(need(str(program)), *arguments, **popen))

    def run(self, *command, **popen):
        """Starts the program that is judged. Its output goes to a reader that can fall behind."""
        output, log = os.pipe()
        self.callback(os.close, log)
        self.log_reader = self.start("cat", stdin=output)
        self.start("sleep", "1h", stdin=output)
        os.close(output)
        self.target = self.start(*command, **{"stdout": log, "stderr": log, **popen})
        return self.target

    def silent_upstream(self):
        command = sys.executable, SOURCES / "silent.py", self.upstream
        self.start(*command, stdout=subprocess.PIPE).read_until()

    def connect(self, request=b""):
        client = self.enter_context(socket.create_connection(("127.0.0.1", self.port), PATIENCE))
        client.sendall(request)
        return client

    def answers(self, request, patience=PATIENCE):
        """A client that gets no answer keeps waiting, as a real one would."""
        with suppress(OSError):
            client = self.connect(request)
            client.settimeout(patience)
            return bool(client.recv(1 << 20)) and client
        return False

    def await_answer(self, request):
        return wait_until(lambda: self.answers(request), "the server answers")

    def await_silence(self, request):
        def is_silent():
            client = self.answers(request, 0.5)
            return not client or client.close()

        wait_until(is_silent, "the server has stopped answering")

    def stall_log(self):
        self.log_reader.end()


def get(path="/"):
    return f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()


@contextmanager
def staged(program, state):
    """A program is a class with a method for each state, and one that starts it."""
    with Stage() as stage:
        instance = program()
        instance.start(stage)
        getattr(instance, state)(stage)
        assert stage.target.process.poll() is None, "the program has ended"
        yield stage
        assert stage.target.process.poll() is None, "the program has ended"


def states_of(program):
    return [*HEALTHY, *(name for name in dir(program) if name.startswith("hung_"))]


def accusations(stage, caller, seconds, is_healthy):
    """The findings of a check that exits with 3. A healthy program is also watched for longer."""
    check = [stage.target.pid, "--children", "--json", "--check", "--stuck-for", seconds]
    commands = [[*check, *stage.options]]
    if is_healthy:
        commands.append(["watch", *commands[0], "--count", 7, "--interval", seconds / 4])
    for command in commands:
        result = stackdump(*command, **CALLERS[caller]())
        assert result.returncode in (0, 1, 3), result.stderr
        if result.returncode == 3:
            findings = parse_report(result.stdout.splitlines()[-1])["findings"]
            return [finding["summary"] for finding in findings]
    return []
