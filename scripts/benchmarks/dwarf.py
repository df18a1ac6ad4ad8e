"""A large C++ program with full DWARF: Debian's JVM with its debug package, which is downloaded."""

import json
from pathlib import Path

from support import debian
from support.paths import CACHE
from support.processes import Target
from support.programs import made_once, need

from benchmarks.harness import Bench

PROGRAM = """class Idle {
    public static void main(String[] unused) throws Exception {
        System.out.println("ready");
        System.in.read();
    }
}"""


def unpack_jvm() -> Path:
    root: Path = CACHE / "runtimes" / "jvm-with-dwarf"
    with made_once(root) as needed:
        if needed:
            root.mkdir()
            with debian.archive("amd64") as archive:
                archive.get("download", "openjdk-17-jre-headless", "openjdk-17-dbg")
                for package in archive.packages():
                    debian.run("dpkg-deb", "-x", package, root)
            (root / "Idle.java").write_text(PROGRAM)
            debian.run(need("javac"), "--release", "17", root / "Idle.java")
    return root


def addresses_in_libjvm(report: str, pid: int) -> list[str]:
    """llvm-symbolizer cannot unwind, so it is given the addresses that we found."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if line.endswith("libjvm.so")]
    start, end = int(spans[0][0], 16), int(spans[-1][1], 16)
    stacks = json.loads(report)["processes"][0]["stacks"]
    pcs = {int(frame["pc"] or "0", 16) for stack in stacks for frame in stack["frames"]}
    return [hex(pc - start) for pc in sorted(pcs) if start <= pc < end]


def run(bench: Bench) -> None:
    root = unpack_jvm()
    home, debug = root / "usr/lib/jvm/java-17-openjdk-amd64", root / "usr/lib/debug"
    with Target(home / "bin/java", "-cp", root, "Idle") as target:
        target.read_until()
        pid = target.pid
        ours = bench.dump(pid, "--json", "--debuginfo-path", debug)
        peers = {
            "eu-stack": ["-s", "-i", f"--debuginfo-path={debug}", "-p", pid],
            "gdb": ["-nx", "-batch", "-iex", f"set debug-file-directory {debug}", "-p", pid]
            + ["-ex", "thread apply all bt"],
            "llvm-symbolizer": [f"--debug-file-directory={debug}", "--obj"]
            + [home / "lib/server/libjvm.so", *addresses_in_libjvm(ours.output, pid)],
        }
        runs = {
            peer: bench.measure(need(peer), *arguments, repeats=1, statuses=(0, 1))
            for peer, arguments in peers.items()
        }
    for tool, result in {"stackdump": ours, **runs}.items():
        if "vmThread.cpp" not in result.output:
            raise RuntimeError(f"{tool} has not read the DWARF")
        bench.figure(f"{tool}: time", result.seconds, "s")
        bench.figure(f"{tool}: memory", result.peak_mb, "MB")
    fastest = min(result.seconds for result in runs.values())
    bench.at_least("the fastest peer's time over ours", fastest / ours.seconds, 2, "x")
    smallest = min(result.peak_mb for result in runs.values())
    bench.at_most("our memory over the smallest peer's", ours.peak_mb / smallest, 0.5, "x")
