"""What diagnosis adds to a dump of 1,000 threads, as its share of a profile."""

import subprocess
import tempfile
from pathlib import Path

from support.processes import Target, wait_asleep
from support.programs import build, need

from benchmarks.harness import Bench

DUMPS = 10


def share_of_diagnosis(bench: Bench, pid: int) -> float:
    """Percent. perf unwinds each sample, so system calls count for whoever made them."""
    perf = need("perf")
    with tempfile.TemporaryDirectory() as directory:
        data = Path(directory) / "perf.data"
        record = [perf, "record", "-q", "-N", "-e", "cpu-clock", "-F", "2000", "-o", str(data)]
        script = f'for i in $(seq {DUMPS}); do "$0" -p {pid} >/dev/null; done'
        command = ["--call-graph", "dwarf,32768", "sh", "-c", script, str(bench.stackdump)]
        subprocess.run([*record, *command], check=True)
        listing = [perf, "script", "-i", str(data), "--no-inline", "-F", "comm,ip,sym"]
        text = subprocess.run(listing, check=True, capture_output=True, text=True).stdout
    samples = [sample for sample in text.split("\n\n") if sample.startswith("stackdump")]
    inside = sum(" diagnosis_" in sample for sample in samples)
    if not inside:
        raise RuntimeError("the profile shows no diagnosis at all; is the build stripped?")
    return 100 * inside / (len(samples) - inside)


def run(bench: Bench) -> None:
    # Each worker has its own condition variable, and the main thread reads a pipe.
    with Target(build("diagnosis/healthy.c"), "pool", 1000) as target:
        target.read_until()
        wait_asleep(target.pid, 1001)
        bench.figure("1,000 idle threads: report", bench.dump(target.pid).seconds * 1000, "ms")
        share = share_of_diagnosis(bench, target.pid)
        bench.at_most("1,000 idle threads: CPU time that diagnosis adds", share, 10, "%")

    with Target(build("diagnosis/locks.c"), "opposite_order") as target:
        target.read_until()
        wait_asleep(target.pid, 4)
        bench.figure("a deadlock, confirmed: report", bench.dump(target.pid).seconds * 1000, "ms")
