"""Building the Go target with each Go that is tested."""

import os
import subprocess

from ..debian import ARCHITECTURE
from ..guests.host import on_host
from ..paths import CACHE, TARGETS
from ..programs import build_directory, c_compiler, conda_runtime, made_once, need


def go_compiler(which):
    """The Go on PATH ("system"), or conda-forge's: the "newest", or a version."""
    if which == "system":
        return need("go")
    wanted = ("go", "go-nocgo") if which == "newest" else (f"go-{which}", f"go-nocgo={which}")
    return conda_runtime(*wanted) / "bin" / "go"


def go_environment(**settings):
    settings |= {"CC": c_compiler("gcc")[0], "GOARCH": ARCHITECTURE, "GOCACHE": str(CACHE / "go")}
    environment = {**os.environ, **settings, "GOTOOLCHAIN": "local", "GOFLAGS": ""}
    environment.pop("GOROOT", None)
    return environment


@on_host
def build_go(which, *flags, cgo=False, sources=None, experiment=""):
    compiler = go_compiler(which)
    sources = sources or [TARGETS / "go" / name for name in ["main.go", *["with_c.go"] * cgo]]
    directory = build_directory(sources, str(compiler), flags, experiment)
    with made_once(directory) as needed:
        if needed:
            directory.mkdir()
            environment = go_environment(CGO_ENABLED=str(int(cgo)), GOEXPERIMENT=experiment)
            command = [compiler, "build", "-o", "waiters", *flags, *sources]
            subprocess.run(command, check=True, cwd=directory, env=environment)
    return directory / "waiters"
