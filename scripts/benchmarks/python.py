"""Python's threads against py-spy, and 100,000 asyncio tasks."""

import json
import statistics

from support.hangs import wait_quiet
from support.processes import Target
from support.programs import conda_runtime
from support.runtimes.python import command

from benchmarks.harness import Bench

VERSION = "3.13"
THREADS = 200
DEPTH = 20
TASKS = 100_000


def threads(bench: Bench) -> None:
    py_spy = conda_runtime("py-spy", "py-spy") / "bin" / "py-spy"
    for version in "debian", VERSION:
        with Target(*command(version, "deep.py", THREADS, DEPTH)) as target:
            target.read_until()
            wait_quiet(target.pid)
            ours = bench.dump(target.pid)
            peer = bench.measure(py_spy, "dump", "--native", "--pid", target.pid)
        if "descend" not in ours.output:
            raise RuntimeError("the report has no Python frames")
        what = f"Python ({version}), {THREADS} threads"
        bench.figure(what, ours.seconds * 1000, "ms")
        bench.at_least(f"{what}: faster than py-spy --native", peer.seconds / ours.seconds, 2, "x")


def tasks(bench: Bench, count: int) -> float:
    """Returns the world stop in milliseconds. An idle loop needs none, so one is forced."""
    with Target(*command(VERSION, "tasks.py", "many", count)) as target:
        target.read_until()
        wait_quiet(target.pid)
        arguments = ("--stop", "all", "-f", "json")
        runs = [bench.dump(target.pid, *arguments, repeats=1) for _ in range(bench.repeats)]
    processes = [json.loads(run.output)["processes"][0] for run in runs]
    what = f"{count:,} asyncio tasks"
    bench.at_least(f"{what}: found", min(len(p["fibers"]) for p in processes), count)
    bench.at_most(f"{what}: report", statistics.median(run.seconds for run in runs), 2, "s")
    bench.figure(f"{what}: peak memory", max(run.peak_mb for run in runs), "MB")
    stop = float(statistics.median(p["pause"]["longest_hold_us"] / 1000 for p in processes))
    bench.figure(f"{what}: world stop", stop, "ms")
    return stop


def run(bench: Bench) -> None:
    threads(bench)
    few, many = tasks(bench, 100), tasks(bench, TASKS)
    bench.at_most("the world stop with many tasks, against that with few", many / few, 2, "x")
