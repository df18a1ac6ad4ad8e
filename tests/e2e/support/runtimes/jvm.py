"""The JVMs that are tested, and what they say of their own threads."""

import re
import subprocess
from pathlib import Path

from ..debian import ARCHITECTURE, debian_root, in_root
from ..guests.host import is_in_guest, on_host
from ..paths import TARGETS
from ..programs import build_directory, conda_runtime, made_once, need
from ..reports import frames

SOURCES = TARGETS / "jvm"
IN_DEBIAN = 8, 11, 21, 25


def tool(version, name):
    """The start of a command. What conda-forge lacks is Debian's unstable one, in its own root."""
    if version == 17:
        return [need(name)]
    if isinstance(version, int) and (version > 25 or (is_in_guest() and version in IN_DEBIAN)):
        root = debian_root("sid", f"openjdk-{version}-jdk-headless")
        home = f"/usr/lib/jvm/java-{version}-openjdk-{ARCHITECTURE}"
        return in_root(root, f"{home}/bin/{name}")
    return [conda_runtime(f"openjdk-{version}", f"openjdk={version}") / "bin" / name]


@on_host
def compile_java(source, oldest=8):
    """The directory of its classes."""
    classes = build_directory([source], "java", oldest)
    with made_once(classes) as needed:
        if needed:
            classes.mkdir()
            compiler = [*tool(oldest, "javac"), "-encoding", "UTF-8"]
            subprocess.run([*compiler, "-d", classes, source], check=True)
    return classes


def command(version, main, *flags, jars=()):
    """`main` is a class in SOURCES, or the path of its source."""
    source = (SOURCES / main).with_suffix(".java")
    classes = compile_java(source, 21 if main == "Virtuals" else 8)
    quiet = ["-XX:-UsePerfData", "-Dfile.encoding=UTF-8", "-XX:ActiveProcessorCount=4"]
    return [
        *tool(version, "java"),
        *quiet,
        *flags,
        "-cp",
        ":".join([str(classes), *jars]),
        source.stem,
    ]


def jcmd(version, pid, *request):
    try:
        words = [*tool(version, "jcmd"), "-J-Dfile.encoding=UTF-8", str(pid), *map(str, request)]
        return subprocess.run(words, check=True, capture_output=True).stdout.decode(
            errors="replace"
        )
    finally:
        Path(f"/tmp/.java_pid{pid}").unlink(missing_ok=True)


# The JVM's dumps leave these out, or print their addresses.
_HIDDEN = re.compile(
    r"\$\$Lambda|LambdaForm|\$Holder\.|runWith$|vm\.Continuation\.|yieldContinuation"
    r"|VThreadContinuation"
)


def parse_places(lines):
    """(function, file, line) for lines such as "java.base/a.B.c(java.base@21/B.java:3)"."""
    found = []
    for function, where in re.findall(r"(\S+)\((.*)\)$", "\n".join(lines), flags=re.M):
        file, _, line = where.rpartition("/")[2].partition(":")
        if not _HIDDEN.search(function):
            found.append((function.rpartition("/")[2], *((file, int(line)) if line else ())))
    return found


def places(process, task):
    java = [f for f in frames(process, task) if f.get("origin") == "jvm" and not f["pc"]]
    return [
        (f["function"], *((f["file"], f["line"]) if f.get("line") else ()))
        for f in java
        if not _HIDDEN.search(f["function"])
    ]


def thread_print(version, pid):
    """{tid: places}"""
    stacks = {}
    for block in jcmd(version, pid, "Thread.print").partition("\nJNI global")[0].split("\n\n"):
        if tid := re.search(r" nid=(\w+)", block):
            stacks[int(tid[1], 0)] = parse_places(re.findall(r"\tat .*", block))
    return stacks
