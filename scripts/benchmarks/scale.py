"""Work that must not be done again for each process, or for each pair of sockets."""

import resource
import shutil
import tempfile
from pathlib import Path

from support.processes import Target, wait_asleep
from support.programs import build, need

from benchmarks.harness import Bench


def seconds_for(bench: Bench, kind: str, count: int, *arguments: str) -> float:
    with Target(build("capture/many.c"), kind, count) as target:
        target.read_until()
        wait_asleep(target.pid)
        seconds = bench.dump(target.pid, *arguments).seconds
    bench.figure(f"{count:,} {kind}: report", seconds * 1000, "ms")
    return seconds


def eu_stack_seconds(bench: Bench) -> float:
    with Target(build("capture/many.c"), "forks", 1) as target:
        target.read_until()
        return bench.measure(need("eu-stack"), "-s", "-i", "-p", target.pid).seconds


def as_owner_and_as_root(bench: Bench) -> None:
    """A user may not see into other users' processes, and must rule each of them out."""
    owner = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        many, stackdump = (
            shutil.copy(program, directory)
            for program in (build("capture/many.c"), bench.stackdump)
        )
        with Target(*owner, many, "clients", 2000) as target:
            target.read_until()
            wait_asleep(target.pid)
            root = bench.measure(stackdump, "--children", target.pid).cpu_seconds
            user = bench.measure(*owner, stackdump, "--children", target.pid).cpu_seconds
    bench.figure("2,000 processes that wait for each other's sockets: CPU time", root, "s")
    bench.at_most("the same as their user, over that", user / root, 1.1, "x")


def run(bench: Bench) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    forks = seconds_for(bench, "forks", 500, "--children")
    bench.at_most("500 equal forks over eu-stack on one", forks / eu_stack_seconds(bench), 5, "x")
    as_owner_and_as_root(bench)
    few, many = (seconds_for(bench, "sockets", count) for count in (900, 9000))
    bench.at_most("9,000 threads on Unix sockets over 900", many / few, 10, "x")
