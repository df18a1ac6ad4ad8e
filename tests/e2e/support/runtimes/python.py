"""The Pythons that are tested, and the script frames of a report."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

from ..paths import TARGETS
from ..programs import build, conda_runtime, need
from ..reports import frames

SOURCES = TARGETS / "python"
# Under the sanitizers the oldest and the newest reach all of the code.
_BETWEEN = ["debian", "3.10", "3.11", "3.12", "3.13"]
_WITH_GIL = ["3.9", *(pytest.param(v, marks=pytest.mark.unsanitized) for v in _BETWEEN), "3.14"]
every_gil = pytest.mark.parametrize("version", _WITH_GIL)
every_version = pytest.mark.parametrize(
    "version", [*_WITH_GIL, pytest.param("3.14t", marks=pytest.mark.unsanitized)]
)


def python(version):
    if version == "debian":
        return Path(need("/usr/bin/python3"))
    package = "python-freethreading" if version.endswith("t") else "python"
    wanted = f"{package}={version.rstrip('t')}"
    return conda_runtime(f"python-{version}", wanted, "greenlet") / "bin" / "python3"


def command(version, script, *arguments):
    return [python(version), "-B", "-Wignore", SOURCES / script, *arguments]


@cache
def config(version, name):
    script = f"import sysconfig; print(sysconfig.get_config_var('{name}'))"
    return subprocess.check_output([python(version), "-c", script], text=True).strip()


def with_extension(version):
    """An environment in which that Python can import extension.c."""
    flags = ["-shared", "-fPIC", f"-I{config(version, 'INCLUDEPY')}"]
    module = build("python/extension.c", *flags, name="extension.so")
    return {**os.environ, "PYTHONPATH": str(module.parent)}


def own_view(target):
    target.send()
    return json.loads(target.read_line())


def places(process, task):
    """[function, file, line] of each Python frame."""
    found = frames(process, task) if task["stack"] is not None else []
    return [[f["function"], f["file"], f.get("line")] for f in found if f.get("origin") == "python"]


def line_of(script, comment):
    lines = (SOURCES / script).read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
    return number
