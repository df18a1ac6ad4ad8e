"""Building the Rust targets from Debian's sources of their crates."""

import os
import shutil
import subprocess

from ..paths import CACHE, TARGETS
from ..programs import build_directory, conda_runtime, exclusive, made_once, need

SOURCES = TARGETS / "rust"
OFFLINE = """
[source.crates-io]
replace-with = "debian"
[source.debian]
directory = "/usr/share/cargo/registry"
"""


def build_rust(which, name):
    """Debian's compiler ("system") builds without optimization, and the "newest" with.

    "v0" is the newest without optimization, and with the newer kind of symbols.
    """
    tools = "/usr/bin" if which == "system" else conda_runtime("rust", "rust") / "bin"
    profile = "release" if which == "newest" else "debug"
    directory = build_directory(sorted(SOURCES.iterdir()), which)
    output = CACHE / f"cargo-{which}"
    with exclusive(output), made_once(directory) as needed:
        if needed:
            shutil.copytree(SOURCES, directory, copy_function=shutil.copy)
            (directory / "config.toml").write_text(OFFLINE)
            settings = {
                "CARGO_HOME": str(directory),
                "CARGO_TARGET_DIR": str(output),
                "PATH": f"{tools}:{os.environ['PATH']}",
                "RUSTFLAGS": f"-Clinker={need('gcc')} --cap-lints=allow"
                + " -Csymbol-mangling-version=v0" * (which == "v0"),
            }
            command = [f"{tools}/cargo", "build", "--offline", *["--release"] * (which == "newest")]
            subprocess.run(command, check=True, cwd=directory, env=os.environ | settings)
            for program in "locks", "tasks":
                shutil.copy(output / profile / program, directory)
    return directory / name
