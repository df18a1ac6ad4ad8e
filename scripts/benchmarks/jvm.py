"""The JVM's threads against jstack, and 100,000 virtual threads."""

import json
import statistics
from pathlib import Path

from support.processes import Target
from support.runtimes.jvm import command, tool

from benchmarks.harness import Bench

THREADS = 200
VIRTUAL_THREADS = 100_000


def threads(bench: Bench, version: int) -> None:
    with Target(*command(version, "Pool"), THREADS) as target:
        target.read_until()
        ours = bench.dump(target.pid)
        runs = [bench.dump(target.pid, "-f", "json", repeats=1) for _ in range(bench.repeats)]
        peer = bench.measure(*tool(version, "jstack"), target.pid)
        Path(f"/tmp/.java_pid{target.pid}").unlink(missing_ok=True)
    if "Pool.descend" not in ours.output:
        raise RuntimeError("the report has no Java frames")
    pauses = [json.loads(run.output)["processes"][0]["pause"]["world_us"] / 1000 for run in runs]
    what = f"JDK {version}, {THREADS} threads"
    bench.figure(what, ours.seconds * 1000, "ms")
    bench.at_least(f"{what}: faster than jstack", peer.seconds / ours.seconds, 2, "x")
    bench.at_most(f"{what}: world stop", statistics.median(pauses), 2, "ms")


def virtual_threads(bench: Bench, version: int) -> None:
    with Target(*command(version, "Virtuals"), VIRTUAL_THREADS) as target:
        target.read_until()
        run = bench.dump(target.pid, "-f", "json")
    what = f"JDK {version}, {VIRTUAL_THREADS:,} virtual threads"
    found = len(json.loads(run.output)["processes"][0]["fibers"])
    bench.at_least(f"{what}: found", found, VIRTUAL_THREADS)
    bench.at_most(f"{what}: report", run.seconds, 3, "s")
    bench.figure(f"{what}: peak memory", run.peak_mb, "MB")


def run(bench: Bench) -> None:
    for version in 17, 25:
        threads(bench, version)
    for version in 21, 25:
        virtual_threads(bench, version)
