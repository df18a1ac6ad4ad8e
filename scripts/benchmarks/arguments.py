"""What --args costs with 1,000 threads."""

from support.hangs import wait_quiet
from support.processes import Target
from support.programs import build

from benchmarks.harness import Bench

THREADS = 1000


def run(bench: Bench) -> None:
    with Target(build("values/arguments.cc"), THREADS) as target:
        target.read_until()
        wait_quiet(target.pid)
        for form in "text", "json":
            plain = bench.dump(target.pid, "-f", form)
            full = bench.dump(target.pid, "-f", form, "--args")
            what = f"{THREADS:,} threads with --args, as {form}"
            bench.figure(what, full.seconds * 1000, "ms")
            bench.at_most(f"{what}, against without", full.seconds / plain.seconds, 2, "x")
