"""Dumping one target again and again, and disturbing stackdump in half of the dumps."""

import json
import os
import random
import select
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.callers import KINDS, Caller
from support.capture_targets import open_tracer
from support.processes import thread_files, thread_states, wait_until
from support.servers import running_server

from soaking.subjects import CUT_CORES, LOST_SIGNALS, NOTICED, Subject, Trial

MAX_PAUSE = 0.25
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGSTOP, signal.SIGTSTP]
HARM = [
    "targets left stopped",
    "stopped targets resumed",
    "targets killed",
    LOST_SIGNALS,
    NOTICED,
    CUT_CORES,
    "errors seen by clients",
    "wrong names or findings",
    "undisturbed dumps that failed",
]


@dataclass
class Soak:
    chance: random.Random
    counts: Counter[str] = field(default_factory=Counter)
    slowest_release: float = 0
    tracer_life: float = 0.001

    def count(self, harm: str, amount: int, where: str) -> None:
        self.counts[harm] += amount
        if amount:
            print(f"{where}: {harm}: {amount}", flush=True)


def is_held(pid: int) -> bool:
    with suppress(FileNotFoundError):
        return any("TracerPid:\t0\n" not in text for text in thread_files(pid, "status").values())
    return False


def disturb(soak: Soak, tool: subprocess.Popen[bytes]) -> None:
    """Sends a random signal at a random moment of the tracer's life, whose length it learns."""
    number = soak.chance.choice(SIGNALS)
    victim = soak.chance.choice(["process", "group", "tracer", "both"])
    tracer = None
    while tool.poll() is None and (tracer := open_tracer(tool.pid)) is None:
        continue
    if tracer is None:
        return
    alive = not select.select([tracer], [], [], soak.chance.uniform(0, soak.tracer_life))[0]
    soak.tracer_life *= 1.15 if alive else 0.6
    soak.counts["signals sent to stackdump"] += 1
    soak.counts["signals sent to stackdump while the tracer ran"] += alive
    if victim != "tracer":
        (os.killpg if victim == "group" else os.kill)(tool.pid, number)
    with suppress(ProcessLookupError):
        if victim in ("tracer", "both"):
            signal.pidfd_send_signal(tracer, number)
    os.close(tracer)


def await_release(soak: Soak, pid: int, where: str) -> None:
    """The hold may not even have begun, so the clock runs only while it is seen."""
    held_since = time.monotonic()
    while is_held(pid):
        held = time.monotonic() - held_since
        soak.slowest_release = max(soak.slowest_release, held)
        if held > 20 * MAX_PAUSE:
            soak.count("targets left stopped", 1, where)
            return
        time.sleep(0.001)


def keep_report(text: bytes) -> str:
    """The path of a copy, since the fault may not come again."""
    with tempfile.NamedTemporaryFile(
        prefix="stackdump-soak-", suffix=".json", delete=False
    ) as copy:
        copy.write(text)
    return copy.name


def dump_once(soak: Soak, caller: Any, subject: Subject, trial: Trial, number: int) -> None:
    pid, where = trial.target.pid, f"{subject.name}, {caller.kind}"
    options = caller.options
    command = [options.pop("program"), "-p", str(pid), "-fjson", f"--max-pause={MAX_PAUSE}"]
    disturbed = soak.chance.random() < 0.5
    trial.before_dump()
    with tempfile.TemporaryFile() as output:
        tool = subprocess.Popen(
            [*trial.prefix(number), *command, *subject.arguments],
            stdout=output,
            stderr=subprocess.DEVNULL,
            process_group=0,
            preexec_fn=trial.preexec,
            **options,
        )
        if disturbed:
            disturb(soak, tool)
            await_release(soak, pid, where)
            tool.send_signal(signal.SIGCONT)
        tool.wait(timeout=120)
        await_release(soak, pid, where)
        output.seek(0)
        text = output.read()

    for what in "dumps", f"dumps as {caller.kind}", f"dumps of {subject.name}":
        soak.counts[what] += 1
    if not disturbed:
        soak.counts[f"undisturbed and incomplete, as {caller.kind}"] += tool.returncode == 1
    if tool.returncode in (0, 1):
        if subject.is_wrong(json.loads(text)):
            soak.count("wrong names or findings", 1, f"{where}, {keep_report(text)}")
    elif not disturbed and not subject.may_fail:
        soak.count("undisturbed dumps that failed", 1, where)


def check_state(soak: Soak, subject: Subject, pid: int, where: str) -> None:
    def states() -> set[str]:
        return set(thread_states(pid).values())

    if subject.stays_stopped:
        # A tracer that outlives its stackdump may only now be passing through.
        settled = wait_until(lambda: (now := states()) <= {"S", "T"} and now, "it rests")
        soak.count("stopped targets resumed", settled != {"T"}, where)
    else:
        soak.count("targets left stopped", "T" in states(), where)


@contextmanager
def caller_of_kind(kind: str) -> Iterator[Any]:
    with tempfile.TemporaryDirectory(prefix="stackdump-soak-") as directory:
        Path(directory).chmod(0o777)
        yield Caller(kind, Path(directory))


def soak_trial(soak: Soak, caller: Any, subject: Subject, numbers: range) -> None:
    where = f"{subject.name}, {caller.kind}"
    with subject.start(caller) as trial:
        for number in numbers:
            dump_once(soak, caller, subject, trial, number)
            if subject.dies:
                continue
            if (status := trial.target.process.poll()) is not None:
                soak.count("targets killed", 1, f"{where}, status {status}")
                return
            check_state(soak, subject, trial.target.pid, where)
        soak.count(subject.harm_is, trial.harm(), where)


def soak_subject(soak: Soak, subject: Subject, dumps: int) -> None:
    # For any other user than root, "root" only means not changing the user.
    kinds = KINDS if os.geteuid() == 0 and subject.changes_user else KINDS[:2]
    for index, kind in enumerate(kinds):
        numbers = range(index, dumps, len(kinds))
        step = 1 if subject.dies else max(len(numbers), 1)
        with caller_of_kind(kind) as caller:
            for first in range(0, len(numbers), step):
                soak_trial(soak, caller, subject, numbers[first : first + step])


def soak_server(soak: Soak, name: str, dumps: int) -> None:
    """Every fourth dump is made without perf events."""
    with running_server(name) as server, server.under_load() as load:
        with caller_of_kind(KINDS[0]) as usual, caller_of_kind(KINDS[1]) as without_perf:
            for number in range(dumps):
                caller = without_perf if number % 4 == 3 else usual
                options = caller.options
                command = [options.pop("program"), "-p", str(server.pid), "--children", "-fjson"]
                result = subprocess.run(command, capture_output=True, **options)
                soak.counts[f"dumps of {name}"] += 1
                if result.returncode not in (0, 1):
                    soak.count("undisturbed dumps that failed", 1, name)
                    continue
                soak.counts[f"dumps of {name}, incomplete, as {caller.kind}"] += result.returncode
                findings = json.loads(result.stdout)["findings"]
                soak.count("wrong names or findings", len(findings), name)
    soak.counts[f"requests to {name}"] += load.answers
    soak.count("errors seen by clients", load.errors, name)
