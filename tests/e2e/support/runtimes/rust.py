"""Building the Rust targets from Debian's sources of their crates."""

import os
import shutil
import subprocess

from ..debian import debian_root
from ..guests.host import on_host
from ..paths import CACHE, IS_CROSS, MACHINE, TARGETS
from ..programs import build_directory, c_compiler, conda_runtime, exclusive, made_once

SOURCES = TARGETS / "rust"
TRIPLE = f"{MACHINE}-unknown-linux-gnu"
NEWEST_ACROSS = "1.94"  # The library for another machine must be of the very same release.
OFFLINE = """
[source.crates-io]
replace-with = "debian"
[source.debian]
directory = "/usr/share/cargo/registry"
"""


def toolchain(version):
    """The directory of its tools, and the flags with which it builds for the tests' machine."""
    flags = [f"-Clinker={c_compiler('gcc')[0]}"]
    if version == "system":
        across = [f"--sysroot={debian_root('bookworm', 'libstd-rust-dev')}/usr"] if IS_CROSS else []
        return "/usr/bin", flags + across
    if IS_CROSS:
        version = NEWEST_ACROSS if version == "newest" else version
        wanted = f"rust={version}", f"rust-std-{TRIPLE}={version}"
        return conda_runtime(f"rust-{version}-{MACHINE}", *wanted) / "bin", flags
    name, wanted = (
        ("rust", "rust") if version == "newest" else (f"rust-{version}", f"rust={version}")
    )
    return conda_runtime(name, wanted) / "bin", flags


@on_host
def compile_rust(version, source):
    """A program of one file, optimized."""
    tools, flags = toolchain(version)
    directory = build_directory([source], version)
    with made_once(directory) as needed:
        if needed:
            directory.mkdir()
            flags += ["-g", "-O", "--edition=2021", f"--target={TRIPLE}"]
            subprocess.run([f"{tools}/rustc", *flags, source], check=True, cwd=directory)
    return directory / source.stem


@on_host
def build_rust(which, name):
    """Debian's compiler ("system") builds without optimization, and the "newest" with.

    "v0" is the newest without optimization, and with the newer kind of symbols.
    """
    tools, flags = toolchain("system" if which == "system" else "newest")
    profile = "release" if which == "newest" else "debug"
    directory = build_directory(sorted(SOURCES.iterdir()), which)
    output = CACHE / f"cargo-{which}-{MACHINE}"
    with exclusive(output), made_once(directory) as needed:
        if needed:
            shutil.copytree(SOURCES, directory, copy_function=shutil.copy)
            (directory / "config.toml").write_text(OFFLINE)
            settings = {
                "CARGO_HOME": str(directory),
                "CARGO_TARGET_DIR": str(output),
                "CARGO_BUILD_TARGET": TRIPLE,
                "PATH": f"{tools}:{os.environ['PATH']}",
                "RUSTFLAGS": " ".join([*flags, "--cap-lints=allow"])
                + " -Csymbol-mangling-version=v0" * (which == "v0"),
            }
            command = [f"{tools}/cargo", "build", "--offline", *["--release"] * (which == "newest")]
            subprocess.run(command, check=True, cwd=directory, env=os.environ | settings)
            for program in "locks", "tasks":
                shutil.copy(output / TRIPLE / profile / program, directory)
    return directory / name
