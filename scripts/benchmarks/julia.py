"""31,000 waiting Julia tasks, of which the last thousand or so have copied stacks."""

import json
import statistics

from support.reports import functions
from support.runtimes.julia import VERSIONS, julia, start_julia

from benchmarks.harness import Bench

WAITERS = 31_000


def measure(bench: Bench, version: str) -> None:
    with start_julia(julia(version), "waiters.jl", WAITERS) as target:
        # An idle Julia may be read in place, with no pause to measure.
        arguments = ("--stop", "all", "-f", "json")
        runs = [bench.dump(target.pid, *arguments, repeats=1) for _ in range(bench.repeats)]
    processes = [json.loads(run.output)["processes"][0] for run in runs]
    found = min(
        sum(f["stack"] is not None and "waiter" in functions(p, f) for f in p["fibers"])
        for p in processes
    )
    seconds = statistics.median(run.seconds for run in runs)
    pause = statistics.median(process["pause"]["longest_hold_us"] / 1e6 for process in processes)
    what = f"Julia {version}, {WAITERS:,} waiters"
    bench.at_least(f"{what}: found", found, WAITERS)
    bench.at_most(f"{what}: report", seconds, 3, "s")
    bench.at_most(f"{what}: pause", pause, 0.3, "s")
    bench.figure(f"{what}: peak memory", max(run.peak_mb for run in runs), "MB")


def run(bench: Bench) -> None:
    for version in VERSIONS:
        measure(bench, version)
