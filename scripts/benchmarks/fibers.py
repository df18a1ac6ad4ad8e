"""Fibers: many, searched for or in a registry; a large heap around a few; a process with none."""

import json
import re
from pathlib import Path

from support.headers import build_with_headers
from support.processes import Target, wait_asleep
from support.programs import build, need

from benchmarks.harness import Bench, run_once

MANY = 100_000
HEAP_MIB = 2048
UNTOUCHED_GIB = 64
DETECTION_PAIRS = 40


def boost(count: int, heap_mib: int = 0, untouched_gib: int = 0) -> Target:
    program = build("fibers/boost_context.cc", "-lboost_context")
    target = Target(program, count, heap_mib, untouched_gib)
    target.read_until()
    wait_asleep(target.pid)
    return target


def page_tables_kb(pid: int) -> int:
    return int(re.findall(r"VmPTE:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def largest_mapping(pid: int) -> int:
    spans = re.findall(r"^(\w+)-(\w+)", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    return max((int(end, 16) - int(start, 16), int(start, 16)) for start, end in spans)[1]


def many_fibers(bench: Bench, kind: str, pid: int) -> None:
    what = f"{MANY:,} {kind}"
    result = bench.measure(bench.stackdump, "-p", pid, "-f", "json", statuses=(0, 1))
    process = json.loads(result.output)["processes"][0]
    bench.at_least(f"{what}: found", len(process["fibers"]), MANY)
    bench.at_most(f"{what}: report", result.seconds, 3, "s")
    bench.at_most(f"{what}: pause for each", process["pause"]["longest_hold_us"] / MANY, 10, "µs")
    bench.figure(f"{what}: our memory", result.peak_mb, "MB")


def large_heap(bench: Bench) -> None:
    with boost(1000) as target:
        small = bench.dump(target.pid)
    with boost(1000, heap_mib=HEAP_MIB) as target:
        large = bench.dump(target.pid, "--fibers", "all")
        heap = (target.pid, largest_mapping(target.pid), HEAP_MIB << 20)
        reading = bench.measure(build("fibers/read_memory.c"), *heap)
    search = large.seconds - small.seconds
    bench.figure("search of a heap", search * 1000 * 1024 / HEAP_MIB, "ms/GB")
    bench.at_most("search of a heap, over merely reading it", search / reading.seconds, 1.5, "x")
    bench.at_most("our memory, added by a 2 GB heap", large.peak_mb - small.peak_mb, 8, "MB")

    with boost(1000, untouched_gib=UNTOUCHED_GIB) as target:
        before = page_tables_kb(target.pid)
        sparse = bench.dump(target.pid)
        grown = page_tables_kb(target.pid) - before
    added = (sparse.seconds - small.seconds) * 1000
    bench.at_most(f"{UNTOUCHED_GIB} GB untouched: time added", added, 5, "ms")
    bench.at_most(f"{UNTOUCHED_GIB} GB untouched: page tables added", grown, 0, "kB")


def detection(bench: Bench, name: str, *command: str) -> None:
    """Against --fibers none, which does not look. The best of many runs has the least noise."""
    with Target(*command) as target:
        target.read_until()
        best = {"auto": float("inf"), "none": float("inf")}
        for _ in range(DETECTION_PAIRS):
            for mode in best:
                dump = [bench.stackdump, "-p", target.pid, "--fibers", mode]
                best[mode] = min(best[mode], run_once(dump).seconds)
    cost = 100 * (best["auto"] - best["none"]) / best["none"]
    bench.at_most(f"detection in {name}, which has no fibers", cost, 5, "%")


def run(bench: Bench) -> None:
    with boost(MANY) as target:
        many_fibers(bench, "Boost fibers", target.pid)
    with Target(build_with_headers("registry/published.c"), "many", MANY) as target:
        target.read_until()
        many_fibers(bench, "fibers in a registry", target.pid)
    large_heap(bench)
    detection(bench, "python", "/usr/bin/python3", "-uc", "import ssl; print('ready'); input()")
    detection(bench, "node", need("node"), "-e", "console.log('ready'); process.stdin.resume()")
