"""Building the test targets, and finding the programs and runtimes that tests need."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from .guests.host import is_in_guest, on_host
from .paths import CACHE, IS_CROSS, MACHINE, ROOT, TARGETS

BUILT = ROOT / "build-targets" / MACHINE


# The kernel's headers serve both word sizes, but Debian keeps them under the wider one's name.
I386 = ("-m32", "-idirafter", "/usr/include/x86_64-linux-gnu")


def missing(what):
    """Skips the test, except in CI, where everything must be there."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} (with CI=true a skip is a failure)")
    pytest.skip(what)


def need(program):
    """The path of a program on PATH."""
    path = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    return path or missing(f"{program} is not installed")


def need_root():
    if os.geteuid() != 0:
        missing("needs root")


@contextmanager
def exclusive(directory):
    """Keeps other test workers out of the directory."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def made_once(directory):
    """Yields whether the caller must fill the directory. Safe between test workers."""
    with exclusive(directory):
        finished = directory / ".finished"
        if not finished.exists():
            shutil.rmtree(directory, ignore_errors=True)
        yield not finished.exists()
        finished.touch()


def build_directory(inputs, *variant):
    """A directory that is new whenever the input files or the variant change."""
    digest = hashlib.sha256(repr(variant).encode())
    for path in inputs:
        digest.update(path.read_bytes())
    return BUILT / f"{inputs[0].stem}-{digest.hexdigest()[:12]}"


def c_compiler(name):
    """The start of a command. Across, it finds the libraries that the guest has."""
    if not IS_CROSS:
        return [need(name)]
    root, triple = os.environ["STACKDUMP_GUEST_ROOT"], f"{MACHINE}-linux-gnu"
    libraries = [f"--sysroot={root}", f"-B{os.path.dirname(os.path.realpath(need('ld.lld')))}"]
    if name.startswith("clang"):
        return [need(name), f"--target={triple}", "-Qunused-arguments", *libraries]
    if name not in ("gcc", "g++"):
        pytest.skip(f"{name} does not build for {MACHINE} here")
    return [need(f"{triple}-{name}"), *libraries]


@on_host
def build(source, *flags, compiler=None, name=None, first=()):
    """Compiles tests/targets/SOURCE with -g -O2 and then flags, once. Returns the output's path."""
    source = TARGETS / source
    compiler = c_compiler(compiler or ("g++" if source.suffix == ".cc" else "gcc"))
    headers = sorted({*TARGETS.glob("*.h"), *source.parent.glob("*.h"), *ROOT.glob("include/*/*")})
    directory = build_directory([source, *headers], compiler[0], flags, name)
    output = directory / (name or source.stem)
    with made_once(directory) as needed:
        if needed:
            directory.mkdir()
            common = ["-g", "-O2", "-pthread", "-D_GNU_SOURCE", f"-I{TARGETS}"]
            command = [*compiler, *common, *first, source, "-o", output, *flags]
            subprocess.run(command, check=True, cwd=directory)
    return output


def conda_runtime(name, *packages):
    """The prefix of a conda-forge environment, which micromamba installs on first use."""
    if is_in_guest():
        pytest.skip(f"{name} is not to be had in a guest")
    prefix = CACHE / "runtimes" / name
    with made_once(prefix) as needed:
        if needed:
            micromamba = shutil.which("micromamba")
            if not micromamba:
                missing(f"{name} is not installed, and there is no micromamba to install it")
            command = [micromamba, "create", "-q", "-y", "-p", prefix, "-c", "conda-forge"]
            subprocess.run([*command, *packages], check=True)
    return prefix
