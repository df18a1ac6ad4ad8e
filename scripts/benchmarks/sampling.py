"""--for: what a saturated server loses, and our memory."""

import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence

from support.paths import TARGETS
from support.processes import Target, wait_until
from support.programs import conda_runtime, need
from support.scored.stage import free_port

from benchmarks.harness import Bench, run_once

WINDOW = 2
NUMBERS = 2000


def loss_under(bench: Bench, sampler: Sequence[object], rate: Callable[[], float]) -> float:
    """In percent. Each window lies between two without the sampler, since the machine drifts."""
    losses, before = [], rate()
    for _ in range(2 * bench.repeats):
        with Target(*sampler, stderr=subprocess.DEVNULL) as running:
            sampled = rate()
            assert running.process.poll() is None, f"{sampler[0]} has ended"
        after = rate()
        losses.append(100 * (1 - 2 * sampled / (before + after)))
        before = after
    return statistics.median(losses)


def report_cost(bench: Bench, what: str, pid: int, rate: Callable[[], float]) -> float:
    loss = loss_under(bench, [bench.stackdump, pid, "--for", "1h"], rate)
    bench.at_most(f"{what}: throughput lost", loss, 2, "%")
    with tempfile.NamedTemporaryFile("r") as report:
        with Target(bench.stackdump, pid, "--for", WINDOW, "-o", report.name) as running:
            rate()
            running.process.wait()
        with open(report.name) as written:
            (samples,) = re.findall(r"from (\d+) samples", written.read())
    bench.figure(f"{what}: samples a second", int(samples) / WINDOW)
    return loss


def redis(bench: Bench) -> None:
    port = free_port()
    server = [need("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with Target(*server) as target:
        wait_until(lambda: "Ready to accept" in target.read_line(), "redis listens")
        run_once([need("redis-cli"), "-p", port, "rpush", "numbers", *range(NUMBERS, 0, -1)])

        def rate() -> float:
            client = [need("redis-benchmark"), "-p", port, "-c", 4, "-P", 4, "-n", 2000 * WINDOW]
            output = run_once([*client, "--csv", "sort", "numbers", "limit", 0, 1]).output
            return float(output.splitlines()[-1].split('"')[3])

        report_cost(bench, "redis", target.pid, rate)


def python(bench: Bench) -> None:
    port = free_port()
    server = ["/usr/bin/python3", TARGETS / "sampled/busy_server.py", port]
    with Target(*server, stderr=subprocess.DEVNULL) as target:
        target.read_until()

        def rate() -> float:
            client = [need("wrk"), "-t1", "-c2", f"-d{WINDOW}s", f"http://127.0.0.1:{port}/"]
            return float(re.findall(r"Requests/sec:\s*(\S+)", run_once(client).output)[0])

        ours = report_cost(bench, "Python", target.pid, rate)
        py_spy = conda_runtime("py-spy", "py-spy") / "bin" / "py-spy"
        peer = [py_spy, "record", "-o", os.devnull, "-f", "raw", "--pid", target.pid]
        bench.at_least("Python: lost under py-spy record", loss_under(bench, peer, rate), ours, "%")
        short, long = (bench.dump(target.pid, "--for", d, repeats=1).peak_mb for d in (2, 30))
        bench.at_most("growth in memory from 2 s to 30 s", long - short, 1, "MB")


def run(bench: Bench) -> None:
    redis(bench)
    python(bench)
