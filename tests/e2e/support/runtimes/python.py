"""The Pythons that are tested, and the script frames of a report."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

from ..debian import program_of_suite
from ..guests.host import is_in_guest
from ..paths import TARGETS
from ..programs import build, conda_runtime, need
from ..reports import frames
from ..versions import on_versions

SOURCES = TARGETS / "python"
WITH_GREENLET = [f"3.{minor}" for minor in range(6, 15)] + ["3.14t"]
_BETWEEN, _REST = ["debian", "3.10", "3.12", "3.14"], ["3.7", "3.8", "3.9", "3.11", "3.13"]
every_gil = on_versions(["3.6", "3.15"], _BETWEEN, _REST)
every_version = on_versions(["3.6", "3.15"], [*_BETWEEN, "3.14t"], [*_REST, "3.13t"])
with_task_names = on_versions(
    ["3.8", "3.15"], [*_BETWEEN, "3.14t"], ["3.9", "3.11", "3.13", "3.13t"]
)
with_greenlet = on_versions(["3.6", "3.14"], ["debian", "3.10", "3.12", "3.14t"], _REST)


def python(version):
    if version == "debian":
        return Path(need("/usr/bin/python3"))
    if is_in_guest() and version in ("3.13", "3.14", "3.15"):
        return program_of_suite(f"/usr/bin/python{version}", "sid", f"python{version}")
    wanted = f"python={version}"
    if version.endswith("t"):
        wanted = f"python={version[:-1]}.*=*t"
    more = ["greenlet"] if version in WITH_GREENLET else []
    return conda_runtime(f"python-{version}", wanted, *more) / "bin" / "python3"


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
