"""Building programs against the public headers as they are installed."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from .guests.host import on_host
from .paths import BUILD, ROOT
from .programs import build, build_directory, made_once, need

EXAMPLES = ROOT / "examples"
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")


@cache
@on_host
def installed_headers():
    """The include directory that `meson install` fills."""
    inputs = [*sorted(ROOT.glob("include/*/*")), ROOT / "src/runtimes/published/meson.build"]
    directory = build_directory(inputs, "installed")
    with made_once(directory) as needed, tempfile.TemporaryDirectory() as destination:
        if needed:
            install = ["install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", destination]
            subprocess.run([need("meson"), *install], check=True)
            (headers,) = Path(destination).glob("**/include/stackdump")
            (directory / "stackdump").mkdir(parents=True)
            for header in headers.iterdir():
                (directory / "stackdump" / header.name).write_bytes(header.read_bytes())
    return directory


def build_with_headers(source, *flags, **options):
    return build(source, f"-I{installed_headers()}", *flags, **options)
