"""Measuring commands, and holding the figures against their targets.

A benchmark module has `def run(bench: Bench) -> None`. It may import the tests' `support` package
to build and start targets.
"""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def run_once(command: Sequence[object], statuses: Sequence[int] = (0,)) -> Run:
    """Runs a command with its output in a file, and fails on any other exit status."""
    # A child's peak memory starts at its parent's, so a small program must be the parent.
    with tempfile.NamedTemporaryFile() as peak, tempfile.TemporaryFile() as output:
        words = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *map(str, command)]
        began = time.perf_counter()
        child = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read().decode(errors="replace")
        if child.returncode not in statuses:
            raise RuntimeError(f"{words[5:]} exited with {child.returncode}: {text[-2000:]}")
        peak_kb = int(Path(peak.name).read_text().split()[-1])
    return Run(seconds, usage.ru_utime + usage.ru_stime, peak_kb / 1024, text)


class Bench:
    def __init__(self, stackdump: Path, repeats: int) -> None:
        self.stackdump = stackdump
        self.repeats = repeats
        self.met = 0
        self.missed: list[str] = []

    def measure(
        self, *command: object, repeats: int | None = None, statuses: Sequence[int] = (0,)
    ) -> Run:
        """The run of median duration."""
        runs = [run_once(command, statuses) for _ in range(repeats or self.repeats)]
        return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]

    def dump(self, pid: int, *arguments: object, repeats: int | None = None) -> Run:
        """The same for stackdump, which must give a complete report."""
        return self.measure(self.stackdump, "-p", pid, *arguments, repeats=repeats)

    def median(self, sample: Callable[[], float], repeats: int | None = None) -> float:
        return statistics.median(sample() for _ in range(repeats or self.repeats))

    def figure(self, what: str, value: float, unit: str = "", verdict: str = "") -> None:
        """Prints a figure that has no target of its own."""
        number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        print(f"  {what:<62} {number:>8} {unit:<5} {verdict}".rstrip(), flush=True)

    def at_most(self, what: str, value: float, limit: float, unit: str = "") -> None:
        self._judge(what, value, unit, value <= limit, f"at most {limit:,g}")

    def at_least(self, what: str, value: float, limit: float, unit: str = "") -> None:
        self._judge(what, value, unit, value >= limit, f"at least {limit:,g}")

    def _judge(self, what: str, value: float, unit: str, met: bool, target: str) -> None:
        self.figure(what, value, unit, f"{'ok' if met else 'MISSED'} ({target})")
        self.met += met
        if not met:
            self.missed.append(what)
