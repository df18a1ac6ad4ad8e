"""Suspended functions, which are found by a search of the heap."""

import json
from pathlib import Path

from support.processes import Target, wait_asleep
from support.runtimes.awaits import command

from benchmarks.harness import Bench, Run

MANY = 100_000
PROGRAMS = {"node": "24", "dotnet": "10", "kotlin": "25 -Xmx3g", "c++": "g++"}


def resident_gb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e9


def measure(bench: Bench, language: str, mode: str, count: int) -> tuple[Run, Run, float]:
    """A dump, one that looks for no fibers, and the process's size."""
    with Target(*command(language, PROGRAMS[language]), mode, count) as target:
        target.read_until()
        wait_asleep(target.pid)
        whole = bench.dump(target.pid, "-f", "json")
        bare = bench.dump(target.pid, "-f", "json", "--fibers", "none")
        size = resident_gb(target.pid)
    if len(json.loads(whole.output)["processes"][0]["fibers"]) < count:
        raise RuntimeError(f"some of {language}'s {count} functions were missed")
    return whole, bare, size


def run(bench: Bench) -> None:
    for language in PROGRAMS:
        small, bare, small_size = measure(bench, language, "idle", 0)
        what = f"{language}: a small program with none, against --fibers none"
        bench.at_most(what, small.seconds / bare.seconds, 1.2, "x")
        many, _, _ = measure(bench, language, "idle", MANY)
        bench.at_most(f"{language}: {MANY:,} chains of two", many.seconds, 1, "s")
        hold = json.loads(many.output)["processes"][0]["pause"]["longest_hold_us"] / 1000
        bench.at_most("the longest hold", hold, 2, "ms")
        large, _, size = measure(bench, language, "heap", 3)
        per_gb = (large.seconds - small.seconds) / (size - small_size)
        bench.at_most(f"{language}: for each GB of small live objects", per_gb, 0.5, "s")
