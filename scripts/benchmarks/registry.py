"""A registry of 100,000 fibers."""

import json

from support.headers import build_with_headers
from support.processes import Target

from benchmarks.harness import Bench

FIBERS = 100_000


def run(bench: Bench) -> None:
    with Target(build_with_headers("registry/published.c"), "many", FIBERS) as target:
        target.read_until()
        run = bench.dump(target.pid, "-f", "json")
    process = json.loads(run.output)["processes"][0]
    if len(process["fibers"]) != FIBERS:
        raise RuntimeError(f"{len(process['fibers'])} fibers were listed")
    bench.at_most("100,000 fibers in a registry", run.seconds, 3, "s")
    bench.at_most("the pause for each", process["pause"]["world_us"] / FIBERS, 10, "us")
