"""stackdump watch: what a later dump costs, and memory over 10,000 dumps."""

import tempfile

from support.commands import scenes
from support.processes import Target, wait_asleep
from support.programs import need

from benchmarks.harness import Bench, Run

LATER_DUMPS = 200


def watch(bench: Bench, pid: int, count: int, repeats: int | None = None) -> Run:
    with tempfile.TemporaryDirectory() as directory:
        schedule = ["--interval", "0.001ms", "--count", count]
        files = ["--output-dir", directory, "--keep", 10]
        return bench.measure(bench.stackdump, "watch", pid, *schedule, *files, repeats=repeats)


def compare_dumps(bench: Bench, name: str, pid: int) -> None:
    first = watch(bench, pid, 1).seconds
    later = (
        watch(bench, pid, LATER_DUMPS + 1, min(3, bench.repeats)).seconds - first
    ) / LATER_DUMPS
    bench.figure(f"{name}: first dump", first * 1000, "ms")
    bench.figure(f"{name}: later dump", later * 1000, "ms")
    peer = bench.measure(need("eu-stack"), "-s", "-i", "-p", pid, statuses=(0, 1)).seconds
    bench.at_least(f"{name}: later dump faster than eu-stack -s -i", peer / later, 10, "times")


def run(bench: Bench) -> None:
    script = "console.log('ready'); setTimeout(() => {}, 1e9)"
    with Target(need("node"), "-e", script) as node:
        node.read_until()
        wait_asleep(node.pid)
        compare_dumps(bench, "node", node.pid)

    with Target(scenes(), "pool", "blocked", "ticker") as target:
        target.read_until()
        compare_dumps(bench, "23 threads", target.pid)
        few, many = (watch(bench, target.pid, count, 1).peak_mb for count in (100, 10_000))
    bench.figure("peak memory over 100 dumps", few, "MB")
    bench.at_most("growth from there to 10,000 dumps", many - few, 1, "MB")
