"""Naming frames, where the symbol tables and the DWARF are large."""

import getpass
import subprocess
import tempfile

from support.processes import Target, wait_asleep
from support.programs import build, need

from benchmarks.harness import Bench


def against_eu_stack(bench: Bench, what: str, pid: int, target: float, *options: str) -> None:
    wait_asleep(pid)
    ours = bench.dump(pid, *options)
    theirs = bench.measure(need("eu-stack"), "-s", "-i", "-p", pid, statuses=(0, 1))
    bench.figure(f"{what}: report", ours.seconds * 1000, "ms")
    bench.at_least(
        f"{what}: faster than eu-stack -s -i", theirs.seconds / ours.seconds, target, "times"
    )


def idle_mariadbd(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as data:
        places = [f"--datadir={data}", f"--socket={data}/socket", f"--user={getpass.getuser()}"]
        server = [need("mariadbd"), "--no-defaults", "--skip-networking", "--skip-grant-tables"]
        with Target(*server, *places, stderr=subprocess.STDOUT) as target:
            target.read_until("Version:")
            against_eu_stack(bench, "mariadbd", target.pid, 5)


def run(bench: Bench) -> None:
    idle = "console.log('ready'); setInterval(() => {}, 1e6)"
    cases: list[tuple[str, list[object], int, list[str]]] = [
        ("one thread, with libc6-dbg", [build("symbols/chain.c")], 10, []),
        ("the same as JSON", [build("symbols/chain.c")], 4, ["--json"]),
        ("node", [need("node"), "-e", idle], 5, []),
    ]
    for what, command, speedup, options in cases:
        with Target(*command) as target:
            target.read_until()
            against_eu_stack(bench, what, target.pid, speedup, *options)
    with Target(build("symbols/chain.c")) as target:
        target.read_until()
        plain = bench.measure(need("eu-stack"), "-p", target.pid).seconds
        bench.at_least("plain eu-stack's time over ours", plain / bench.dump(target.pid).seconds, 1)
    idle_mariadbd(bench)
