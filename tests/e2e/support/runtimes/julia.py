"""Finding and starting Julia."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from ..paths import TARGETS
from ..processes import Target
from ..programs import conda_runtime

VERSIONS = ["1.10", "1.12"]


@cache
def julia(version):
    """The program of that release: the one on PATH, or else conda-forge's."""
    if on_path := shutil.which("julia"):
        script = 'print(VERSION, " ", Sys.BINDIR)'
        command = [on_path, "--startup-file=no", "-e", script]
        found, _, directory = subprocess.check_output(command, text=True).partition(" ")
        if found.startswith(f"{version}."):
            return Path(directory) / "julia"
    return conda_runtime(f"julia-{version}", f"julia={version}") / "bin" / "julia"


def start_julia(program, script, *arguments, options=(), env=None, **popen):
    """A Target that is ready. Its `tasks` are the ids of the tasks that it announced, by name."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("JULIA_")}
    clean.pop("ENABLE_GDBLISTENER", None)
    target = Target(
        *(program, "--startup-file=no", *options, TARGETS / "julia" / script, *arguments),
        env={**clean, "OPENBLAS_NUM_THREADS": "1", **(env or {})},
        **popen,
    )
    try:
        lines = target.read_until("ready")
    except BaseException:
        target.end()
        raise
    target.tasks = dict(line.split()[1:] for line in lines if line.startswith("task "))
    return target
