"""Where each runtime's structs are described: in its installed headers, or in its DWARF."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from support.runtimes import julia, python, scripts


@dataclass
class Build:
    series: str
    patch: int
    include: list[Path] = field(default_factory=list)  # for the runtime's layouts/headers.h
    debug_files: list[Path] = field(default_factory=list)  # for what no header has


@dataclass
class Recipe:
    title: str
    install: Callable[[str], Path]  # gives the program, in the bin/ of its prefix
    inspect: Callable[[Path], Build]
    machines: tuple[str, ...] = ("x86_64", "aarch64")
    own_table: str = ""  # the struct in which it publishes offsets


def only(prefix: Path, pattern: str) -> Path:
    found = {path.resolve() for path in prefix.glob(pattern)}
    if len(found) != 1:
        raise SystemExit(f"{prefix} has {len(found)} files like {pattern}, and one is needed")
    return found.pop()


def release_in(text: str, pattern: str) -> Build:
    """`pattern` is what precedes a number such as 3.12.4."""
    match = re.search(pattern + r"(\d+\.\d+)\.(\d+)", text)
    if not match:
        raise SystemExit("the installation does not say which release it is")
    return Build(match[1], int(match[2]))


def inspect_python(prefix: Path) -> Build:
    headers = only(prefix, "include/python3*/Python.h").parent
    build = release_in((headers / "patchlevel.h").read_text(), r'PY_VERSION\s+"')
    build.include = [headers, headers / "internal"]
    program = only(prefix, f"bin/python{build.series}")
    build.debug_files = [program, *prefix.glob("lib/python3*/lib-dynload/_asyncio*.so")]
    build.series += "t" * headers.name.endswith("t")
    return build


def inspect_php(prefix: Path) -> Build:
    root = only(prefix, "include/php/**/main/php_version.h").parents[1]
    build = release_in((root / "main/php_version.h").read_text(), r'PHP_VERSION\s+"')
    build.include = [root, root / "main", root / "Zend", root / "TSRM"]
    return build


def inspect_ruby(prefix: Path) -> Build:
    """Ruby installs only its public headers, so the others must be given with --source."""
    build = release_in(only(prefix, "lib/libruby.so").name, r"\.so\.")
    headers = only(prefix, "include/ruby-*/ruby.h").parent
    build.include = [headers, only(headers, "*/ruby/config.h").parents[1]]
    return build


def inspect_julia(prefix: Path) -> Build:
    build = release_in(
        only(prefix, "include/julia/julia_version.h").read_text(), r'VERSION_STRING\s+"'
    )
    build.debug_files = [only(prefix, "lib/julia/libjulia-internal.so")]
    return build


def inspect_bash(prefix: Path) -> Build:
    root = only(prefix, "include/bash/version.h").parent
    series = release_in((root / "version.h").read_text(), r"Bash version ").series
    return Build(series, 0, [root, root / "include", root / "builtins"])


RECIPES = {
    "bash": Recipe("bash", partial(scripts.interpreter, "bash"), inspect_bash),
    "python": Recipe("Python", python.python, inspect_python, own_table="_Py_DebugOffsets"),
    "php": Recipe("PHP", partial(scripts.interpreter, "php"), inspect_php),
    "ruby": Recipe("Ruby", partial(scripts.interpreter, "ruby"), inspect_ruby),
    "julia": Recipe("Julia", julia.julia, inspect_julia, ("x86_64",)),
}
