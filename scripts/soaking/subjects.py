"""The soak's targets, and how each one tells of harm."""

import os
import resource
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.capture_targets import (
    arm_fatal_wakeups,
    ask,
    harm_to,
    install_setuid,
    reload_command,
    reload_words,
)
from support.cgroups import new_group
from support.processes import PATIENCE, Target, thread_states, wait_asleep, wait_until
from support.programs import build
from support.reports import functions

MIB = 1 << 20
NOTICED = "EINTR, short count, signal, fault or lost privilege"
LOST_SIGNALS = "signals lost, duplicated or altered"
CUT_CORES = "core files cut short"


@dataclass
class Trial:
    """A running target."""

    target: Any
    harm: Callable[[], int] = lambda: 0
    before_dump: Callable[[], None] = lambda: None
    prefix: Callable[[int], list[str]] = lambda _: []
    preexec: Callable[[], None] | None = None


@dataclass
class Subject:
    name: str
    # Given a caller of support.callers.
    start: Callable[[Any], AbstractContextManager[Trial]]
    harm_is: str = NOTICED
    is_wrong: Callable[[Any], bool] = lambda _: False
    arguments: list[str] = field(default_factory=list)
    may_fail: bool = False
    stays_stopped: bool = False
    dies: bool = False  # by itself, so that each dump needs another
    needs_root: bool = False
    changes_user: bool = True  # else it is dumped only by whoever runs the soak


def program(name: str, *flags: str) -> Any:
    return build(f"capture/{name}.c", *flags)


def plain(
    command: list[Any],
    harm: Callable[[Any], int] = lambda _: 0,
    prepare: Callable[[Any], object] = lambda _: None,
) -> Callable[[Any], AbstractContextManager[Trial]]:
    @contextmanager
    def start(caller: Any) -> Iterator[Trial]:
        words = [caller.own(word) if isinstance(word, Path) else word for word in command]
        with Target(*words, **caller.user) as target:
            target.read_until()
            prepare(target)
            yield Trial(target, lambda: harm(target))

    return start


def counting(name: str, *arguments: str) -> Subject:
    """A target of harm.h."""
    return Subject(" ".join([name, *arguments]), plain([program(name), *arguments], harm_to))


def has_stranger(report: Any) -> bool:
    """In `sleepers`, the thread called x is in in_x and in no other such function."""
    return any(
        name and name.startswith("in_") and name != f"in_{thread['name']}"
        for process in report["processes"]
        for thread in process["threads"]
        if thread["stack"] is not None
        for name in functions(process, thread)
    )


def stop(target: Any) -> None:
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: set(thread_states(target.pid).values()) == {"T"}, "it has stopped")


@contextmanager
def setuid_exec(caller: Any) -> Iterator[Trial]:
    # Root would keep the privilege under any tracer.
    with Target(
        install_setuid(caller.directory), user=65534, group=65534, extra_groups=[]
    ) as target:
        target.read_until()
        yield Trial(target, lambda: int(harm_to(target)))


@contextmanager
def crashing(caller: Any) -> Iterator[Trial]:
    def allow_cores() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)

    def crash() -> None:
        target.send()
        wait_until(lambda: list(caller.directory.glob("core*")), "it begins to write its core")

    def core_is_short() -> int:
        target.process.wait(PATIENCE)
        (core,) = caller.directory.glob("core*")
        size: int = core.stat().st_size
        core.unlink()
        return size < 100 * MIB

    command = caller.own(program("large")), 100, 1, 1
    with Target(*command, cwd=caller.directory, preexec_fn=allow_cores, **caller.user) as target:
        target.read_until()
        yield Trial(target, core_is_short, crash)


@contextmanager
def near_memory_limit(caller: Any) -> Iterator[Trial]:
    with new_group("memory") as group:
        # Once the user has changed, only a descriptor that root has opened can move a process.
        with open(group.path / "cgroup.procs", "wb", buffering=0) as members:

            def enter() -> None:
                members.write(b"0")

            command = caller.own(program("large")), 40, 10, 1
            with Target(*command, preexec_fn=enter, **caller.user) as target:
                target.read_until()
                group.limit_memory(group.memory_used() + 6 * MIB)
                yield Trial(target, preexec=enter)


@contextmanager
def frozen_pipeline(caller: Any) -> Iterator[Trial]:
    def freeze_anew() -> None:
        group.freeze(False)
        group.freeze()

    script = "read line; yes | wc -c"
    with new_group(None) as group, Target("sh", "-c", script, **caller.user) as target:
        group.add(target.pid)
        target.send()
        yield Trial(target, before_dump=freeze_anew)


@contextmanager
def few_descriptors(caller: Any) -> Iterator[Trial]:
    with plain([program("parked"), 5])(caller) as trial:
        trial.prefix = lambda dump: ["prlimit", f"--nofile={5 + dump % 26}"]
        yield trial


def subjects() -> list[Subject]:
    sleepers = program("sleepers", "-fno-omit-frame-pointer")
    fatal, states, churn = program("fatal_wakeups"), program("states"), program("churn")
    transfers = "urandom getrandom zero sendfile copy pipe unix waitall computing".split()
    found = [
        Subject(
            "sleepers",
            plain([sleepers], lambda t: len(ask(t)), lambda t: wait_asleep(t.pid)),
            is_wrong=has_stranger,
        ),
        Subject(
            "signals",
            plain([program("signals")], lambda t: sum(map(int, ask(t)[1:]))),
            LOST_SIGNALS,
        ),
        Subject("fatal_wakeups", plain([fatal], harm_to, arm_fatal_wakeups)),
        counting("event_loop"),
        counting("lease"),
        *(counting("transfers", kind) for kind in transfers),
        *(counting("stray_signals", how) for how in ("spinning", "timed", "sigpipe", "sigchld")),
        *(counting("slow_to_stop", how) for how in ("unmapping", "starved")),
        *(counting("userfault", how) for how in ("served", "unserved")),
        Subject(
            "reload",
            plain(reload_command()),
            is_wrong=lambda report: len(reload_words(report["processes"][0])) > 1,
        ),
        Subject("parked", plain([program("parked"), 300])),
        Subject("stopped", plain([states, "plain"], prepare=stop), stays_stopped=True),
        *(Subject(mode, plain([states, mode])) for mode in ("vfork", "zombie")),
        *(Subject(mode, plain([churn, mode])) for mode in ("threads", "fork")),
        Subject("exec", plain([churn, "exec"]), may_fail=True),
        Subject("few descriptors", few_descriptors, may_fail=True),
        Subject("setuid_exec", setuid_exec, may_fail=True, needs_root=True),
        Subject("crashing", crashing, CUT_CORES, may_fail=True, dies=True),
        Subject("memory limit", near_memory_limit, needs_root=True),
        Subject(
            "frozen",
            frozen_pipeline,
            is_wrong=lambda report: bool(report["findings"]),
            arguments=["--children"],
            needs_root=True,
        ),
    ]
    return [subject for subject in found if os.geteuid() == 0 or not subject.needs_root]
