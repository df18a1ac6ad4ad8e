"""A perf map of a million lines, and a registry of 100,000 fibers."""

import json
import random
from pathlib import Path

from support.headers import build_with_headers
from support.processes import Target
from support.programs import build, need

from benchmarks.harness import Bench

MAP_LINES = 1_000_000
FIBERS = 100_000


def measure_perf_map(bench: Bench) -> None:
    with Target(build("managed/generated.c")) as target:
        code = target.read_until()[0]
        path = Path(f"/tmp/perf-{target.pid}.map")
        starts = random.Random(0).sample(range(0x10000000, 0x50000000, 256), MAP_LINES)
        try:
            with path.open("w") as lines:
                lines.write(f"{code} wanted\n")
                lines.writelines(f"{s:x} c0 JS:*handle{s} /srv/app/index.js:12:3\n" for s in starts)
            run = bench.dump(target.pid)
            peer = bench.measure(need("awk"), "{ n += NF } END { print n }", path)
        finally:
            path.unlink(missing_ok=True)
    if "wanted" not in run.output:
        raise RuntimeError("the frame was not named from the map")
    bench.at_most("a dump with a perf map of a million lines", run.seconds, 1, "s")
    bench.at_most("the same, against awk splitting those lines", run.seconds / peer.seconds, 2, "x")
    bench.figure("its peak memory", run.peak_mb, "MB")


def measure_registry(bench: Bench) -> None:
    with Target(build_with_headers("registry/published.c"), "many", FIBERS) as target:
        target.read_until()
        run = bench.dump(target.pid, "-f", "json")
    process = json.loads(run.output)["processes"][0]
    if len(process["fibers"]) != FIBERS:
        raise RuntimeError(f"{len(process['fibers'])} fibers were listed")
    bench.at_most("100,000 fibers in a registry", run.seconds, 3, "s")
    bench.at_most("the pause for each", process["pause"]["world_us"] / FIBERS, 10, "us")


def run(bench: Bench) -> None:
    measure_perf_map(bench)
    measure_registry(bench)
