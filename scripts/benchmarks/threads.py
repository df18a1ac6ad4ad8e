"""Many parked threads and one that spins: the pause and the whole report, against the peers."""

import json
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from support.processes import Target, thread_files
from support.programs import build, need

from benchmarks.harness import Bench, Run, run_once


@dataclass
class Result:
    seconds: float
    stall: float
    peak_mb: float
    runs: list[Run]


def measure(target: Target, command: Sequence[object], repeats: int) -> Result:
    runs, stalls = [], []
    for _ in range(repeats):
        target.send()
        target.read_line()
        runs.append(run_once(command))
        target.send()
        stalls.append(int(target.read_line()) / 1e9)
    seconds = statistics.median(run.seconds for run in runs)
    return Result(seconds, statistics.median(stalls), max(run.peak_mb for run in runs), runs)


def compare(bench: Bench, count: int, spinner_cpu: int) -> dict[str, Result]:
    with Target(build("capture/parked.c"), count, spinner_cpu) as target:
        target.read_until()
        pid = target.pid
        peer_repeats = 1 if count > 1000 else min(3, bench.repeats)
        gdb = [need("gdb"), "-nx", "-batch", "-p", pid, "-ex", "thread apply all bt"]
        bare_stop = build("capture/bare_stop.c")
        (spinner,) = (tid for tid, name in thread_files(pid, "comm").items() if name == "spinner\n")
        results = {
            "50 ms of nothing": measure(target, ["sleep", "0.05"], bench.repeats),
            "floor, spinner only": measure(target, [bare_stop, pid, spinner], bench.repeats),
            "floor": measure(target, [bare_stop, pid], bench.repeats),
            "stackdump": measure(target, [bench.stackdump, "-p", pid], bench.repeats),
            "JSON": measure(target, [bench.stackdump, "-p", pid, "-f", "json"], bench.repeats),
            "eu-stack": measure(target, [need("eu-stack"), "-s", "-i", "-p", pid], peer_repeats),
            "gdb": measure(target, gdb, peer_repeats),
        }
    for tool, result in results.items():
        bench.figure(f"{count:,} threads, {tool}: time", result.seconds * 1000, "ms")
        bench.figure(f"{count:,} threads, {tool}: spinner's stall", result.stall * 1000, "ms")
    pauses = [json.loads(run.output)["processes"][0]["pause"] for run in results["JSON"].runs]
    for key, what in ("world_us", "world stopped"), ("longest_hold_us", "longest hold"):
        median = statistics.median(pause[key] for pause in pauses)
        bench.figure(f"{count:,} threads, stackdump: {what}", median / 1000, "ms")
    return results


def run(bench: Bench) -> None:
    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        raise RuntimeError("the spinner needs a core of its own")
    os.sched_setaffinity(0, cpus - {max(cpus)})
    try:
        few, many, most = (compare(bench, count, max(cpus)) for count in (10, 1000, 10000))
    finally:
        os.sched_setaffinity(0, cpus)

    ours = many["stackdump"]
    bench.at_least(
        "1,000 threads: gdb's stall over ours", many["gdb"].stall / ours.stall, 2000, "x"
    )
    speedup = many["eu-stack"].seconds / ours.seconds
    bench.at_least("1,000 threads: eu-stack's time over ours", speedup, 20, "x")
    speedup = few["eu-stack"].seconds / few["stackdump"].seconds
    bench.at_least("10 threads: eu-stack's time over ours", speedup, 1, "x")
    growth = most["stackdump"].seconds / ours.seconds
    bench.at_most("time at 10,000 threads over time at 1,000", growth, 12, "x")
    bench.at_most("peak memory at 10,000 threads", most["stackdump"].peak_mb, 300, "MB")
