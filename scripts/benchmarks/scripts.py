"""What script frames add to a dump of node, Ruby and PHP.

The peer is the same program under a copy of its interpreter that claims to be an unknown build, for
which the report has native frames alone.
"""

import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from support.hangs import wait_quiet
from support.processes import Target
from support.runtimes.scripts import SCRIPTS, interpreter, patched_copy

from benchmarks.harness import Bench, run_once


def library_of(program: Path, pattern: str) -> Path:
    return next((program.parents[1] / "lib").glob(pattern))


def preloading(program: Path, copy: Path) -> list[object]:
    return ["env", f"LD_PRELOAD={copy}", f"LD_LIBRARY_PATH={program.parents[1]}/lib", program]


def unknown_node(program: Path, directory: Path) -> list[object]:
    copy = Path(shutil.copy(library_of(program, "libnode.so.*"), directory))
    change = "set *(int *)&v8dbg_TaggedSize = 4"
    subprocess.run(["gdb", "-batch", "--write", "-ex", change, copy], check=True)
    return preloading(program, copy)


def unknown_ruby(program: Path, directory: Path) -> list[object]:
    library = library_of(program, "libruby.so.3.4.*")
    release = library.name.removeprefix("libruby.so.").encode() + b"\0"
    copy = patched_copy(library, directory, release, b"3.9" + release[3:])
    return [*preloading(program, copy), "--disable-gems"]


def unknown_php(program: Path, directory: Path) -> list[object]:
    return [patched_copy(program, directory, b"By: PHP/8.", b"By: PHP/9.")]


CASES = [
    ("node 24, 200 calls deep", "node", "24", unknown_node, "busy.js deep"),
    ("node 20, with a worker", "node", "20", unknown_node, "tiers.js warm"),
    ("Ruby 3.4, 200 threads", "ruby", "3.4", unknown_ruby, "busy.rb threads 200"),
    ("PHP 8.2, 22 fibers", "php", "system", unknown_php, "hangs.php"),
    ("PHP 8.2, 1,000 fibers", "php", "system", unknown_php, "busy.php fibers 1000"),
]


def compare(bench: Bench, what: str, known: int, unknown: int) -> None:
    """In turns, since the machine's speed drifts."""
    pairs = [
        (run_once([bench.stackdump, "-p", known]), run_once([bench.stackdump, "-p", unknown], [1]))
        for _ in range(3 * bench.repeats)
    ]
    if "shows only native frames" not in " ".join(pairs[0][1].output.split()):
        raise RuntimeError(f"{what}: the copy of the interpreter was recognized")
    bench.figure(f"{what}: report", statistics.median(a.seconds for a, _ in pairs) * 1000, "ms")
    ratio = statistics.median(a.seconds / b.seconds for a, b in pairs)
    bench.at_most(f"{what}: against native frames alone", ratio, 1.2, "times")


def run(bench: Bench) -> None:
    for what, name, version, make_unknown, words in CASES:
        program = interpreter(name, version)
        script, *arguments = words.split()
        with (
            tempfile.TemporaryDirectory() as directory,
            Target(program, SCRIPTS / script, *arguments) as known,
            Target(*make_unknown(program, Path(directory)), SCRIPTS / script, *arguments) as other,
        ):
            os.sync()
            for target in known, other:
                target.read_until()
                wait_quiet(target.pid)
            compare(bench, what, known.pid, other.pid)
