"""Packages of any Debian suite and architecture, through an apt state that is not the system's."""

import os
import re
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .guests.host import on_host
from .paths import CACHE, IS_ARM, ROOT
from .programs import made_once, missing, need, need_root

ARCHITECTURE = "arm64" if IS_ARM else "amd64"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def run(*command, **options):
    """The output of a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def _mirror():
    """The one that this machine takes Debian from."""
    indexes = run(need("apt-get"), "indextargets", "--format", "$(LABEL) $(REPO_URI)")
    found = re.search(r"^Debian (\S+)$", indexes, re.MULTILINE)
    return found[1] if found else missing("apt has no Debian mirror")


class Archive:
    def __init__(self, state, options):
        self.downloads = state / "archives"
        self.options = options

    def get(self, *arguments):
        run(need("apt-get"), "-qq", *self.options, *arguments, cwd=self.downloads)

    def ask(self, *arguments):
        return run("apt-cache", *self.options, *arguments)

    def image_of(self, metapackage):
        """The name of the kernel package that it stands for, or is."""
        image = re.search(r"Depends: (linux-image-\S+)", self.ask("depends", metapackage))
        return image[1] if image else metapackage

    def packages(self):
        return sorted(self.downloads.glob("*.deb"))


@contextmanager
def archive(architecture, suite=None):
    """Without a suite, it has the system's sources. What it downloads is gone afterwards."""
    with TemporaryDirectory(prefix="stackdump-apt-") as directory:
        state = Path(directory)
        for folder in "lists/partial", "archives/partial":
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        settings = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Debug::NoLocking": "true",
        }
        if suite:
            sources = state / "sources.list"
            sources.write_text(f"deb [signed-by={KEYRING}] {_mirror()} {suite} main\n")
            settings |= {"Dir::Etc::SourceList": sources, "Dir::Etc::SourceParts": "-"}
        opened = Archive(state, [f"-o{key}={value}" for key, value in settings.items()])
        opened.get("update")
        yield opened


def _configure(root):
    """What the packages' own scripts would do, as far as the tests need it."""
    for folder in "bin", "lib", "lib64":
        if not (root / folder).exists():
            (root / folder).symlink_to(f"usr/{folder}")
    # A guest cannot write here, and so needs its mount points made.
    for folder in "/proc", "/dev", "/sys", "/tmp", "/scratch", "/etc", ROOT:
        Path(f"{root}{folder}").mkdir(parents=True, exist_ok=True)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    links = {
        f"usr/bin/{tool.name}": tool for tool in root.glob("usr/lib/jvm/java-*-openjdk-*/bin/j*")
    }
    for php in root.glob("usr/bin/php?.?"):
        links["usr/bin/php"] = php
    for module in root.glob("usr/share/php?.?-*/*/*.ini"):
        links[f"etc/php/{module.parts[-3][3:6]}/cli/conf.d/{module.name}"] = module
    for link, target in links.items():
        (root / link).parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(root / link):
            (root / link).symlink_to(f"/{target.relative_to(root)}")


def unpack_root(root, architecture, suite, packages):
    root.mkdir()
    with archive(architecture, suite) as debian:
        debian.get("install", "--download-only", "--no-install-recommends", *packages)
        for package in debian.packages():
            run("dpkg-deb", "-x", package, root)
    _configure(root)


@on_host
def debian_root(suite, *packages):
    """A file system with these packages of a suite unpacked."""
    root = CACHE / "runtimes" / "-".join([suite, *packages, ARCHITECTURE])
    with made_once(root) as needed:
        if needed:
            unpack_root(root, ARCHITECTURE, suite, packages)
    return root


def in_root(root, *command):
    """A command that runs there and sees this checkout, as in a container. It needs root."""
    need_root()
    script = 'for at in /proc /dev /sys /tmp "${TMPDIR:-/tmp}" "$1"; do mkdir -p "$0$at"'
    script += '; mount -R "$at" "$0$at"; done'
    script += '; shift; exec unshare --root="$0" --wd="$PWD" "$@"'
    return [need("unshare"), "--mount", "sh", "-ec", script, root, ROOT, *command]


@on_host
def program_of_suite(program, suite, *packages):
    """A script that runs the program in its own root, under the same process ID."""
    root = debian_root(suite, *packages)
    script = root / Path(program).name
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, in_root(root, program)))} "$@"\n')
    script.chmod(0o755)
    return script
