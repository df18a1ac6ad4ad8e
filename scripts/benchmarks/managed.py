"""A perf map of a million lines."""

import random
from pathlib import Path

from support.processes import Target
from support.programs import build, need

from benchmarks.harness import Bench

MAP_LINES = 1_000_000


def run(bench: Bench) -> None:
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
