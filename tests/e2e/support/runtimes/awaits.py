"""One program of suspended functions for each language that has them."""

import re
import shutil
import subprocess

from ..guests.host import on_host
from ..paths import TARGETS
from ..programs import build, build_directory, conda_runtime, made_once
from .dotnet import build_assembly, dotnet_environment, dotnet_root
from .jvm import tool
from .scripts import interpreter

SOURCES = {"node": "awaits.js", "dotnet": "Awaits.cs", "kotlin": "Awaits.kt", "c++": "awaits.cc"}


def marked_lines(source):
    lines = (TARGETS / "awaits" / source).read_text().splitlines()
    marks = ((re.search(r"// at (\w+)$", line), number) for number, line in enumerate(lines, 1))
    return {mark[1]: number for mark, number in marks if mark}


@on_host
def kotlin_classes():
    prefix, source = conda_runtime("kotlin", "kotlin=2.3"), TARGETS / "awaits" / SOURCES["kotlin"]
    names = "kotlin-stdlib.jar", "kotlinx-coroutines-core-jvm.jar"
    classes = build_directory([source], "kotlin", names)
    libraries = ":".join(str(classes / name) for name in names)
    with made_once(classes) as needed:
        if needed:
            classes.mkdir()
            for name in names:
                shutil.copy(prefix / "libexec/kotlin/lib" / name, classes)
            words = [prefix / "libexec/kotlin/bin/kotlinc", "-cp", libraries, source, "-d", classes]
            subprocess.run(words, check=True, env={"PATH": f"{prefix}/bin:/usr/bin:/bin"})
    return f"{classes}:{libraries}"


def command(language, variant):
    """`variant` is a version, or words with a version or a compiler and then its flags."""
    source = f"awaits/{SOURCES[language]}"
    first, *flags = str(variant).split()
    if language == "node":
        return [interpreter("node", first), TARGETS / source]
    if language == "dotnet":
        settings = [f"{key}={value}" for key, value in dotnet_environment().items()]
        assembly = build_assembly(source, "-debug:embedded", *flags, version=int(first))
        return ["env", *settings, dotnet_root(int(first)) / "dotnet", assembly]
    if language == "kotlin":
        java = [*tool(int(first), "java"), "-XX:-UsePerfData", *flags]
        return [*java, "-cp", kotlin_classes(), "AwaitsKt"]
    return [build(source, "-std=c++20", *flags, compiler=first)]
