"""The ways in which stackdump is run that decide which means of reading a thread it has."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from .commands import NOBODY
from .paths import STACKDUMP
from .programs import build

KINDS = ["root", "root without perf", "own user", "own user without perf"]


def refusing(*calls, program=STACKDUMP):
    """Options for `stackdump` and `dump` that make these system calls fail."""
    environment = {**os.environ, "PROGRAM": str(program), "REFUSE": " ".join(calls)}
    return {"program": build("capture/refusing.c"), "env": environment}


@dataclass
class Caller:
    """One of KINDS. Its programs are copied to `directory`, which any user must be able to read."""

    kind: str
    directory: Path

    @property
    def is_root(self):
        return self.kind.startswith("root")

    @property
    def has_perf(self):
        """Debian's kernels let only root use perf events."""
        paranoia = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
        return "without" not in self.kind and (self.is_root or paranoia <= 2)

    @property
    def user(self):
        """Options for starting a target as this user."""
        return {} if self.is_root else {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def own(self, program):
        copy = self.directory / program.name
        return copy if copy.exists() else Path(shutil.copy(program, copy))

    @property
    def options(self):
        """Options for `stackdump` and `dump`. Where perf events are refused, so is BPF."""
        program = self.own(STACKDUMP)
        if "without" not in self.kind:
            return {"program": program, **self.user}
        options = refusing("perf_event_open", "bpf", program=program)
        return {**options, "program": self.own(options["program"]), **self.user}
