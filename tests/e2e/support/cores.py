"""Making core files of a target."""

import os
import resource
import signal
import subprocess
from pathlib import Path

from .processes import PATIENCE
from .programs import missing, need
from .reports import parse_report, stackdump


def gcore(target, directory):
    command = [need("gdb"), "-nx", "-batch", "--readnever", "-p", str(target.pid), "-ex"]
    subprocess.run([*command, f"gcore {directory}/gcore"], check=True, capture_output=True)
    return directory / "gcore"


def kernel_core(target, directory, kill=None):
    """Ends the target, whose working directory must be that one."""
    if not Path("/proc/sys/kernel/core_pattern").read_text().startswith("core"):
        missing("kernel.core_pattern sends cores elsewhere")
    resource.prlimit(target.pid, resource.RLIMIT_CORE, [resource.RLIM_INFINITY] * 2)
    # Of the signals that dump core, this is one that no runtime catches.
    kill() if kill else os.kill(target.pid, signal.SIGXCPU)
    target.process.wait(PATIENCE)
    (core,) = directory.glob("core*")
    return core


def read_core(core, *arguments, status=0):
    result = stackdump("--core", core, "-f", "json", *arguments)
    assert result.returncode == status, result.stderr + result.stdout[-2000:]
    return parse_report(result.stdout)
