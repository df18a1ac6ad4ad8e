"""The frames of shell scripts, against what bash says itself."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from support.cores import gcore, read_core
from support.managed import line_marked, warning_messages
from support.processes import Target, wait_until
from support.reports import dump, dump_process, frames, stackdump
from support.runtimes.builds import commands
from support.runtimes.scripts import SCRIPTS, patched_copy
from support.versions import on_versions

JOB = SCRIPTS / "job.sh"
every_version = on_versions(["4.4", "sid"], ["bookworm"], ["5.0", "5.1", "5.2"])


@contextmanager
def job(version, *arguments):
    bash = commands("bash", version)[0][:-1]
    with Target(*bash, JOB, *arguments) as target:
        target.greeting = target.read_until("ready")
        yield target


def places(process):
    (thread,) = process["threads"]
    found = frames(process, thread) if thread["stack"] is not None else []
    return [f"{f['function']} {f['file']} {f['line']}" for f in found if f.get("origin") == "bash"]


@every_version
@pytest.mark.parametrize(
    "how",
    [
        "command_",
        "builtin_",
        "substitution",
        "condition",
        "subshell",
        "pipeline",
        "sourced",
        "recursion 40",
    ],
)
def test_frames_are_those_of_the_script(version, how):
    with job(version, *how.split()) as target:
        pid, *expected = target.greeting[0].split("|")
        wait_until(lambda: places(dump_process(int(pid), status=(0, 1))) == expected, expected, 10)
        assert dump(target.pid, "--children")


@every_version
def test_a_shell_that_waits_for_loops_is_at_their_line(version):
    with job(version, "loops") as target:
        expected = target.greeting[0].split("|")[1:]
        wait_until(
            lambda: places(dump_process(target.pid, status=(0, 1))) == expected, expected, 10
        )


@every_version
def test_nothing_false_in_a_busy_script(version):
    lines = JOB.read_text().splitlines()
    first = lines.index("step_0() { step_1; }") + 1
    chain = [f"step_{n} {JOB} {first + n}" for n in (2, 1, 0)]
    chain += [f"busy {JOB} {lines.index('        step_0') + 1}", f"main {JOB} {len(lines)}"]
    depths = set()
    with job(version, "busy") as target:
        for _ in range(40):
            found = places(dump_process(target.pid, status=(0, 1)))
            depths.add(len(found))
            assert found[1:] == chain[len(chain) - len(found) + 1 :] or not found
            assert not found or found[0].split()[0] == chain[-len(found)].split()[0]
    assert len(depths - {0}) > 1


def test_a_script_that_polls_is_named_by_its_loop():
    result = stackdump("run", "--silent-for", "0.5s", "--", "bash", JOB, "polls")
    first_entry = result.stderr.split("Overview\n")[1].splitlines()[0]
    assert f"in polls (job.sh:{line_marked(JOB, 'polls')})" in first_entry
    assert "CHAIN" not in result.stderr


def test_a_command_string_and_a_core(start, tmp_path):
    target = start("bash", "-c", "ask() {\n echo ready; read -r\n}\nask; exit")
    wait_until(lambda: len(places(dump_process(target.pid))) == 2, "it reads")
    found = places(read_core(gcore(target, tmp_path))["processes"][0])
    assert found[0].startswith("ask ") and found[0].endswith(" 2") and found[1] == "main -c 4"


def test_an_unknown_version_gives_a_warning_and_native_frames(start, tmp_path):
    program = patched_copy(Path("/bin/bash"), tmp_path, b"Bash version 5.", b"Bash version 9.")
    process = dump_process(start(program, "-c", "echo ready; read -r").pid, status=(1,))
    assert "version 9." in warning_messages(process)["runtime_unsupported"]
    assert not places(process)
