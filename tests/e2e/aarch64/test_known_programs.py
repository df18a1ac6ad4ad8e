"""Each runtime's known program, live. Its core goes to the host: see systems/test_aarch64.py."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support.cores import kernel_core
from support.hangs import wait_quiet
from support.reports import dump
from support.runtimes.builds import OF_THE_SYSTEM, command_of_the_system, report_of_known_program
from support.runtimes.rust import build_rust

pytestmark = [pytest.mark.aarch64_only, pytest.mark.guest_only]


def hand_over(name, report, core):
    directory = Path("/outbox", name)
    directory.mkdir()
    (directory / "live.json").write_text(json.dumps(report))
    subprocess.run(["mv", core, directory / "core"], check=True)


@pytest.mark.parametrize("runtime", OF_THE_SYSTEM)
def test_frames_and_holders(start, tmp_path, runtime):
    environment = {**os.environ, "GOTRACEBACK": "crash"}
    target = start(*command_of_the_system(runtime), cwd=tmp_path, env=environment)
    report = report_of_known_program(target.pid, runtime)
    # Go catches every signal, and passes this one on.
    fatal = signal.SIGABRT if runtime == "Go" else signal.SIGXCPU
    hand_over(runtime, report, kernel_core(target, tmp_path, lambda: os.kill(target.pid, fatal)))


def test_the_tasks_of_tokio(start, tmp_path):
    target = start(build_rust("system", "tasks"), 10, cwd=tmp_path)
    wait_quiet(target.pid)
    report = dump(target.pid, "--timeout", "100")
    assert len(report["processes"][0]["fibers"]) == 16
    assert [(f["kind"], len(f["tasks"])) for f in report["findings"]] == [("deadlock", 2)]
    hand_over("tokio", report, kernel_core(target, tmp_path))
