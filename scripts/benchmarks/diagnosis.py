"""What diagnosis adds to a dump of 1,000 threads."""

import re
import subprocess

from support.processes import Target, wait_asleep
from support.programs import build, need

from benchmarks.harness import Bench

PRINT_CPU_TIME = (
    "python print('cpu', open(f'/proc/{gdb.selected_inferior().pid}/schedstat').read())"
)


def cpu_seconds_of_diagnosis(bench: Bench, pid: int) -> float:
    """Read at breakpoints, since a profile loses the callers of many system calls."""
    around_call = [PRINT_CPU_TIME, "finish", PRINT_CPU_TIME]
    script = [
        "handle all nostop noprint pass",
        "set follow-fork-mode child",
        "break dumper_dump",
        f"run -p {pid} >/dev/null",
        "set follow-fork-mode parent",
        "break diagnosis_add_process",
        "break diagnosis_finish",
    ]
    script += ["continue", *around_call, "continue", *around_call, "continue"]
    command = [need("gdb"), "-nx", "-batch", *(f"-ex={line}" for line in script), bench.stackdump]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if "exited normally" not in output:
        raise RuntimeError(f"gdb stopped at other places than the breakpoints:\n{output}")
    began, described, resumed, finished = map(int, re.findall(r"^cpu (\d+)", output, re.M))
    return (described - began + finished - resumed) / 1e9


def run(bench: Bench) -> None:
    # Each worker has its own condition variable, and the main thread reads a pipe.
    with Target(build("diagnosis/healthy.c"), "pool", 1000) as target:
        target.read_until()
        wait_asleep(target.pid, 1001)
        whole = bench.dump(target.pid)
        bench.figure("1,000 idle threads: report", whole.seconds * 1000, "ms")
        added = bench.median(lambda: cpu_seconds_of_diagnosis(bench, target.pid))
        share = 100 * added / (whole.cpu_seconds - added)
        bench.at_most("1,000 idle threads: CPU time that diagnosis adds", share, 5, "%")

    with Target(build("diagnosis/locks.c"), "opposite_order") as target:
        target.read_until()
        wait_asleep(target.pid, 4)
        bench.figure("a deadlock, confirmed: report", bench.dump(target.pid).seconds * 1000, "ms")
