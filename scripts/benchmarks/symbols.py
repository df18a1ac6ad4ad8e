"""Naming frames, where the symbol tables and the DWARF are large."""

from support.processes import Target, wait_asleep
from support.programs import build, need

from benchmarks.harness import Bench


def against_eu_stack(bench: Bench, what: str, *command: object) -> None:
    with Target(*command) as target:
        target.read_until()
        wait_asleep(target.pid)
        ours = bench.dump(target.pid)
        theirs = bench.measure(need("eu-stack"), "-s", "-i", "-p", target.pid, statuses=(0, 1))
    bench.figure(f"{what}: report", ours.seconds * 1000, "ms")
    bench.at_least(f"{what}: faster than eu-stack -s -i", theirs.seconds / ours.seconds, 1, "times")


def run(bench: Bench) -> None:
    against_eu_stack(bench, "one thread, with libc6-dbg", build("symbols/chain.c"))
    idle = "console.log('ready'); setInterval(() => {}, 1e6)"
    against_eu_stack(bench, "node", need("node"), "-e", idle)
