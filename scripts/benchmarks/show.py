"""Merging the stored reports of a cluster."""

import tempfile
from pathlib import Path

from support.processes import Target, wait_asleep
from support.programs import build
from support.reports import dump
from support.stored import compact, on_host

from benchmarks.harness import Bench

HOSTS = 1024
THREADS = 100


def run(bench: Bench) -> None:
    names = [f"worker-{number}" for number in range(THREADS - 1)]
    with Target(build("report/scenes.c"), "named", *names) as target:
        target.read_until()
        wait_asleep(target.pid, THREADS)
        report = dump(target.pid)
    with tempfile.TemporaryDirectory() as directory:
        for number in range(HOSTS):
            host = f"node{number:04}"
            Path(directory, f"{host}.json").write_bytes(
                compact(on_host(report, host, number << 21))
            )
        merged = bench.measure(bench.stackdump, "show", directory)
    if f"in {HOSTS:,} processes on node[0000-{HOSTS - 1}]" not in merged.output:
        raise RuntimeError(f"the reports were not merged: {merged.output[:2000]}")
    bench.at_most(f"{HOSTS:,} reports of {THREADS} threads: merge", merged.seconds, 3, "s")
    bench.figure(f"{HOSTS:,} reports of {THREADS} threads: peak memory", merged.peak_mb, "MB")
