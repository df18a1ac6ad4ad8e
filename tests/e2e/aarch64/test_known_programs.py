"""Each runtime's known program, live. Its core goes to the host: see systems/test_aarch64.py."""

import json
from pathlib import Path

import pytest
from support.cores import kernel_core
from support.runtimes.builds import OF_THE_SYSTEM, command_of_the_system, report_of_known_program

pytestmark = [pytest.mark.aarch64_only, pytest.mark.guest_only]


@pytest.mark.parametrize("runtime", OF_THE_SYSTEM)
def test_frames_and_holders(start, runtime):
    directory = Path("/outbox", runtime)
    directory.mkdir()
    target = start(*command_of_the_system(runtime), cwd=directory)
    report = report_of_known_program(target.pid, runtime)
    (directory / "live.json").write_text(json.dumps(report))
    kernel_core(target, directory)
