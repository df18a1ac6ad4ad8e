"""Every build of a runtime that is tested, and how each runs its program in targets/versions/."""

import os
import re

from ..debian import debian_root, in_root, run
from ..guests.host import on_host
from ..managed import line_marked
from ..paths import IS_ARM, MACHINE, TARGETS
from ..processes import wait_until
from ..programs import build, need
from ..reports import dump, frames
from . import dotnet, golang, jvm, python, rust, scripts

KNOWN = TARGETS / "versions"

# The first and the latest patch release of each series that can be had. A word is Debian's suite.
# The two ends of each row are its oldest and its newest series.
BUILDS = {
    "Python": "3.6 3.6.0 3.7.0 3.7 3.8.0 3.8 3.9.0 3.9 3.10.0 3.10 3.11.0 3.11 3.12.0 3.12"
    " 3.13.0 3.13 3.13t 3.14.0 3.14 3.14t bookworm sid 3.15.0 3.15",
    "Java": "8 8.0.192 11.0.1 11 17.0.3 17 20 21.0.0 21 22 23.0.1 23 24.0.1 24 25.0.1 25 26 27",
    ".NET": "8 8.0.0 9.0.3 9 10.0.0 10",
    "node": "18 18.3 20.1 20 22.3 22 23 24.3 24 25.2 25 26.1 bookworm sid 26",
    "Ruby": "3.1 3.1.0 3.2 3.3.3 3.3 3.4.1 3.4 bookworm trixie 4.0.2 4.0",
    "PHP": "7.4 8.0 8.1.0 8.1 bookworm trixie 8.5.4 8.5",
    "bash": "4.4 5.0 5.1 5.2 bookworm sid",
    "Go": "1.18 1.19 1.20 1.21 1.22 1.23 1.24 1.25 1.26.0 1.26",
    "Rust": "1.63 1.70 1.80 1.90 1.96",
    "glibc": "bookworm trixie sid",
}
if IS_ARM:
    BUILDS |= {
        "Python": "bookworm trixie 3.14 3.15",
        "Java": "8 11 17 21 25 26 27",
        "node": "18 20 22 23 24 25 bookworm sid 26",
        "Ruby": "bookworm trixie",
        "PHP": "bookworm trixie",
        "bash": "bookworm sid",
        "Rust": "1.64 1.90 1.94",
    }
SOURCES = {
    **{"Python": "known.py", "Java": "Known.java", ".NET": "Known.cs", "node": "known.js"},
    **{"Ruby": "known.rb", "PHP": "known.php", "bash": "known.sh", "Go": "known.go"},
    **{"Rust": "known.rs", "glibc": "known.c"},
}
OF_THE_SYSTEM = [runtime for runtime in SOURCES if runtime != ".NET"]
WITHOUT_LOCKS = "node", "PHP", "bash"
# In Debian: the packages, and the program.
_PACKAGED = {
    "Python": (["python3-minimal"], "/usr/bin/python3"),
    "node": (["nodejs"], "/usr/bin/node"),
    "Ruby": (["ruby"], "/usr/bin/ruby"),
    "PHP": (["php-cli"], "/usr/bin/php?.?"),
    "bash": (["bash", "coreutils"], "/bin/bash"),
    "glibc": (["libc6"], None),
}


def _in_debian(runtime, suite, source):
    packages, pattern = _PACKAGED[runtime]
    root = debian_root(suite, *packages)
    if not pattern:
        return in_root(root, build(source)), in_root(root, f"/lib/{MACHINE}-linux-gnu/libc.so.6")
    (program,) = (f"/{path.relative_to(root)}" for path in root.glob(pattern[1:]))
    return in_root(root, program, source), in_root(root, program, "--version")


@on_host
def _release(runtime, version):
    """What a compiler says that it is."""
    if runtime == "Go":
        return run(golang.go_compiler(version), "version")
    return run(f"{rust.toolchain(version)[0]}/rustc", "--version")


def commands(runtime, version):
    """One that runs the runtime's known program, and one that prints its release."""
    source = KNOWN / SOURCES[runtime]
    if version.isalpha():
        return _in_debian(runtime, version, source)
    if runtime == "Java":
        version = int(version) if version.isdigit() else version
        return jvm.command(version, source, "-Xbatch"), [*jvm.tool(version, "java"), "-version"]
    if runtime == ".NET":
        version = int(version) if version.isdigit() else version
        host = dotnet.dotnet_root(version) / "dotnet"
        assembly = dotnet.build_assembly(source, "-debug:embedded", version=version)
        return [host, assembly], [host, "--list-runtimes"]
    if runtime == "Go":
        return [golang.build_go(version, sources=[source])], ["echo", _release(runtime, version)]
    if runtime == "Rust":
        return [rust.compile_rust(version, source)], ["echo", _release(runtime, version)]
    program = (
        python.python(version)
        if runtime == "Python"
        else scripts.interpreter(runtime.lower(), version)
    )
    return [program, source], [program, "--version"]


def command_of_the_system(runtime):
    """The known program on the build that Debian installs."""
    source = KNOWN / SOURCES[runtime]
    if runtime == "Java":
        return jvm.command(17, source, "-Xbatch", "-Xmx32m", "-XX:+UseSerialGC")
    if runtime == "Go":
        return [golang.build_go("system", sources=[source])]
    if runtime == "Rust":
        return [rust.compile_rust("system", source)]
    if runtime == "glibc":
        return [build(source)]
    return [need({"Python": "python3"}.get(runtime, runtime.lower())), source]


def places(process, source):
    """For each task, (function, line) of its frames in that file."""
    tasks = [task for task in process["threads"] + process["fibers"] if task["stack"] is not None]
    return [
        [
            (re.split(r"[.:]", frame["function"])[-1], frame.get("line"))
            for frame in frames(process, task)
            if os.path.basename(frame.get("file") or "") == source.name
        ]
        for task in tasks
    ]


def deadlocks(report):
    return [
        len(finding["tasks"]) for finding in report["findings"] if finding["kind"] == "deadlock"
    ]


def report_when_hung(pid, source, expected_deadlocks):
    wanted = [(name, line_marked(source, name)) for name in ("inner", "outer")]

    def is_right():
        report = dump(pid, status=(0, 1))
        (process,) = report["processes"]
        is_there = wanted in [found[:2] for found in places(process, source)]
        is_whole = not [warning for warning in process["warnings"] if warning["incomplete"]]
        return is_there and is_whole and deadlocks(report) == expected_deadlocks and report

    return wait_until(is_right, f"it is at {wanted}, with its deadlock and nothing missing", 15)


def report_of_known_program(pid, runtime):
    return report_when_hung(pid, KNOWN / SOURCES[runtime], [] if runtime in WITHOUT_LOCKS else [2])
