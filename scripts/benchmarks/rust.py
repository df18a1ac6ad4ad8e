"""100,000 tokio tasks."""

import json

from support.hangs import wait_quiet
from support.processes import Target
from support.runtimes.rust import build_rust

from benchmarks.harness import Bench

TASKS = 100_000


def run(bench: Bench) -> None:
    with Target(build_rust("newest", "tasks"), TASKS) as target:
        target.read_until()
        wait_quiet(target.pid)
        run = bench.dump(target.pid, "-f", "json")
    what = f"{TASKS:,} tokio tasks"
    bench.at_least(f"{what}: found", len(json.loads(run.output)["processes"][0]["fibers"]), TASKS)
    bench.at_most(f"{what}: report", run.seconds, 3, "s")
    bench.figure(f"{what}: peak memory", run.peak_mb, "MB")
