"""Control groups of a test's own, in whichever version this machine has the controller."""

import os
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from .processes import wait_until
from .programs import missing


def _mount(controller):
    """Of the version 1 hierarchy with that controller, or given None of the unified one."""
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, point, kind, options, *_ = line.split()
        if kind == "cgroup" and controller in options.split(","):
            return Path(point)
        if kind == "cgroup2" and controller is None:
            return Path(point)
    return None


class Group:
    def __init__(self, path):
        self.path = path
        self.is_unified = (path / "cgroup.events").exists()

    def enter(self):
        """For preexec_fn."""
        (self.path / "cgroup.procs").write_text("0")

    def add(self, pid):
        (self.path / "cgroup.procs").write_text(str(pid))

    def limit_memory(self, size):
        name = "memory.max" if self.is_unified else "memory.limit_in_bytes"
        (self.path / name).write_text(str(size))

    def throttle_memory(self, size):
        (self.path / "memory.high").write_text(str(size))

    def times_throttled(self):
        return int((self.path / "memory.events").read_text().split("high ")[1].split()[0])

    def memory_used(self):
        name = "memory.current" if self.is_unified else "memory.usage_in_bytes"
        return int((self.path / name).read_text())

    def oom_kills(self):
        name = "memory.events" if self.is_unified else "memory.oom_control"
        return int((self.path / name).read_text().split("oom_kill ")[1].split()[0])

    def freeze(self, frozen=True):
        def ask_and_look():
            if self.is_unified:
                (self.path / "cgroup.freeze").write_text(str(int(frozen)))
                return f"frozen {int(frozen)}" in (self.path / "cgroup.events").read_text()
            # This one can miss a task, and then stays FREEZING until it is asked again.
            state, wanted = self.path / "freezer.state", "FROZEN" if frozen else "THAWED"
            state.write_text(wanted)
            return wanted in state.read_text()

        wait_until(ask_and_look, f"the group is {'frozen' if frozen else 'thawed'}")

    def remove(self):
        for pid in (self.path / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (self.path.parent / "cgroup.procs").write_text(pid)
        with suppress(OSError):
            self.path.rmdir()
        return not self.path.exists()


def _own_group(mount, controller):
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if (controller or "") in controllers.split(","):
            return mount / path.lstrip("/")
    return mount


@contextmanager
def new_group(controller):
    """Below our own. None is the unified hierarchy, as is a missing version 1."""
    if not _mount(controller) and controller == "memory":
        controller = None
    mount = _mount(controller)
    if not mount or not os.access(mount, os.W_OK):
        missing(f"the {controller or 'unified'} cgroup hierarchy cannot be changed")
    # In the unified hierarchy a group that has processes cannot pass controllers on.
    parent = _own_group(mount, controller) if controller else mount
    path = parent / f"stackdump-test-{uuid.uuid4().hex}"
    path.mkdir()
    group = Group(path)
    try:
        yield group
    finally:
        wait_until(group.remove, "the group is empty")


@contextmanager
def unit_with(group, name, main, *workers):
    """A service's group as systemd lays it out, with its workers one level down."""
    below = group.path / f"{name}.service" / "workers"
    below.mkdir(parents=True)
    try:
        for pid in main, *workers:
            ((below.parent if pid == main else below) / "cgroup.procs").write_text(str(pid))
        yield below.parent
    finally:
        for pid in main, *workers:
            (group.path.parent / "cgroup.procs").write_text(str(pid))
        below.rmdir()
        below.parent.rmdir()
