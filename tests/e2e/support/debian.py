"""Packages of any Debian suite and architecture, through an apt state that is not the system's."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .paths import CACHE, ROOT
from .programs import made_once, missing, need, need_root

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
        """The name of the kernel package that it stands for."""
        return re.search(r"Depends: (linux-image-\S+)", self.ask("depends", metapackage))[1]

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


def debian_root(suite, *packages):
    """A file system with these packages of a suite unpacked."""
    root = CACHE / "runtimes" / "-".join([suite, *packages])
    with made_once(root) as needed:
        if needed:
            root.mkdir()
            with archive("amd64", suite) as debian:
                debian.get("install", "--download-only", "--no-install-recommends", *packages)
                for package in debian.packages():
                    run("dpkg-deb", "-x", package, root)
            for folder in "bin", "lib", "lib64":
                if not (root / folder).exists():
                    (root / folder).symlink_to(f"usr/{folder}")
    return root


def in_root(root, *command):
    """A command that runs there and sees this checkout, as in a container. It needs root."""
    need_root()
    script = (
        'for at in /proc /dev /sys /tmp "$1"; do mkdir -p "$0$at"; mount -R "$at" "$0$at"; done'
    )
    script += '; shift; exec chroot "$0" "$@"'
    return [need("unshare"), "--mount", "sh", "-ec", script, root, ROOT, *command]
