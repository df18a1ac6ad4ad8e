"""Many parked threads and one that spins: the pause and the whole report, against the peers."""

import json
import os
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from support.commands import wait_at_rest
from support.processes import Target, thread_files
from support.programs import build, need

from benchmarks.harness import Bench, Run, run_once


@dataclass
class Result:
    seconds: float
    stall: float
    peak_mb: float
    woken: int
    runs: list[Run]


def turns_on_cpu(pid: int) -> dict[int, str]:
    """Of the parked threads."""
    names, counters = thread_files(pid, "comm"), thread_files(pid, "schedstat")
    return {tid: counters[tid] for tid, name in names.items() if name == "worker\n"}


def count_woken(target: Target, command: Sequence[object]) -> int:
    wait_at_rest(target.pid, restless=("spinner",))
    before = turns_on_cpu(target.pid)
    run_once(command)
    return len(turns_on_cpu(target.pid).items() - before.items())


def measure(target: Target, tools: Mapping[str, tuple[Sequence[object], int]]) -> dict[str, Result]:
    """Each tool has a command and a count of runs. They take turns, since speed drifts."""
    runs: dict[str, list[Run]] = {tool: [] for tool in tools}
    stalls: dict[str, list[float]] = {tool: [] for tool in tools}
    for turn in range(max(repeats for _, repeats in tools.values())):
        for tool, (command, repeats) in tools.items():
            if turn < repeats:
                target.send()
                target.read_line()
                runs[tool].append(run_once(command))
                target.send()
                stalls[tool].append(int(target.read_line()) / 1e9)
    return {
        tool: Result(
            statistics.median(run.seconds for run in runs[tool]),
            statistics.median(stalls[tool]),
            max(run.peak_mb for run in runs[tool]),
            count_woken(target, tools[tool][0]) if tool in ("stackdump", "JSON") else 0,
            runs[tool],
        )
        for tool in tools
    }


def without_bpf(bench: Bench) -> list[object]:
    """As for an ordinary user, who has only /proc."""
    return [f"PROGRAM={bench.stackdump}", "REFUSE=bpf", build("capture/refusing.c")]


def compare(bench: Bench, count: int, spinner_cpu: int) -> dict[str, Result]:
    with Target(build("capture/parked.c"), count, spinner_cpu) as target:
        target.read_until()
        pid = target.pid
        repeats, peer_repeats = bench.repeats, 1 if count > 1000 else bench.repeats
        gdb = [need("gdb"), "-nx", "-batch", "-p", pid, "-ex", "thread apply all bt"]
        bare_stop = build("capture/bare_stop.c")
        (spinner,) = (tid for tid, name in thread_files(pid, "comm").items() if name == "spinner\n")
        tools: dict[str, tuple[Sequence[object], int]] = {
            "200 ms of nothing": (["sleep", "0.2"], repeats),
            "floor, spinner only": ([bare_stop, pid, spinner], repeats),
            "stackdump": ([bench.stackdump, "-p", pid], repeats),
            "JSON": ([bench.stackdump, "-p", pid, "-f", "json"], repeats),
            "without BPF": (["env", *without_bpf(bench), "-p", pid], repeats),
            "floor": ([bare_stop, pid], repeats),
            "eu-stack": ([need("eu-stack"), "-s", "-i", "-p", pid], peer_repeats),
            "gdb": (gdb, min(3, peer_repeats)),
        }
        results = measure(target, tools)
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
    bench.at_least("1,000 threads: eu-stack's time over ours", speedup, 50, "x")
    speedup = many["eu-stack"].seconds / many["without BPF"].seconds
    bench.at_least("1,000 threads: the same without BPF", speedup, 35, "x")
    speedup = few["eu-stack"].seconds / few["stackdump"].seconds
    bench.at_least("10 threads: eu-stack's time over ours", speedup, 1, "x")
    over_floor = most["stackdump"].seconds / most["floor"].seconds
    bench.at_most("10,000 threads: our time over the bare stop's", over_floor, 0.5, "x")
    for count, results in (10, few), (1000, many), (10000, most):
        for tool in "stackdump", "JSON":
            stall = results[tool].stall * 1000
            bench.at_most(f"{count:,} threads, {tool}: spinner's stall", stall, 0.1, "ms")
            bench.at_most(f"{count:,} threads, {tool}: idle threads woken", results[tool].woken, 0)
    growth = most["stackdump"].seconds / ours.seconds
    bench.at_most("time at 10,000 threads over time at 1,000", growth, 12, "x")
    bench.at_most("peak memory at 10,000 threads", most["stackdump"].peak_mb, 300, "MB")
