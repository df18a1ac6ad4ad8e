"""Packages of any Debian suite and architecture, through an apt state that is not the system's."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .programs import missing, need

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
