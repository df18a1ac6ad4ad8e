"""Work that must not be done again for each process, or for each pair of sockets."""

import resource

from support.processes import Target, wait_asleep
from support.programs import build

from benchmarks.harness import Bench


def seconds_for(bench: Bench, kind: str, count: int, *arguments: str) -> float:
    with Target(build("capture/many.c"), kind, count) as target:
        target.read_until()
        wait_asleep(target.pid)
        seconds = bench.dump(target.pid, *arguments).seconds
    bench.figure(f"{count:,} {kind}: report", seconds * 1000, "ms")
    return seconds


def run(bench: Bench) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    one, all_forks = (seconds_for(bench, "forks", count, "--children") for count in (1, 500))
    bench.at_most("500 equal forks over one process", all_forks / one, 60, "x")
    few, many = (seconds_for(bench, "sockets", count) for count in (900, 9000))
    bench.at_most("9,000 threads on Unix sockets over 900", many / few, 10, "x")
