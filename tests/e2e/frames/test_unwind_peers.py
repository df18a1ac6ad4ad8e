"""Real programs: our return addresses against eu-stack's, libdwfl's and libunwind's."""

import re
import subprocess

import pytest
from support.paths import BUILD
from support.processes import PATIENCE, Target, thread_files, wait_asleep
from support.programs import need
from support.reports import dump_process, frames

PYTHON = """
import threading, time, queue
for wait in (queue.Queue().get, threading.Event().wait, lambda: time.sleep(1e6)):
    threading.Thread(target=wait).start()
print("ready", flush=True)
input()
"""
NODE = "setTimeout(() => {}, 1e9); setImmediate(() => console.log('ready'))"


@pytest.fixture(scope="module", params=["redis-server", "python3", "node"])
def pid(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("peer")
    arguments = {
        "redis-server": ["--port", "0", "--unixsocket", "socket", "--save", "", "--hz", "1"],
        "python3": ["-c", PYTHON],
        "node": ["-e", NODE],
    }[request.param]
    with Target(need(request.param), *arguments, cwd=directory) as target:
        while "ready" not in target.read_line().lower():
            pass
        wait_asleep(target.pid, 4)
        yield target.pid


def ours(pid, *arguments):
    wait_asleep(pid)
    process = dump_process(pid, *arguments, status=(0, 1))
    return {
        thread["tid"]: [
            int(f["pc"], 16) for f in frames(process, thread) if f["pc"] and not f["inlined"]
        ]
        for thread in process["threads"]
    }


def eu_stack(pid):
    wait_asleep(pid)
    command = [need("eu-stack"), "-q", "-n", "0", "-p", str(pid)]
    output = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout
    parts = re.split(r"^TID (\d+):$", output, flags=re.M)[1:]
    return {
        int(tid): [int(pc, 16) for pc in re.findall(r"^#\d+ +(0x\w+)", text, flags=re.M)]
        for tid, text in zip(parts[::2], parts[1::2], strict=True)
    }


def assert_agree(pid, first, second):
    """A timer may wake a thread between two dumps, so the pair is taken again."""
    for _ in range(5):
        one, other = first(), second()
        if one == other:
            break
    assert one == other
    assert set(one) == set(thread_files(pid, "stat"))
    assert all(len(stack) >= 3 for stack in one.values())


@pytest.mark.parametrize("stop", ["safe", "none"])
def test_eu_stack_agrees(pid, stop):
    assert_agree(pid, lambda: ours(pid, "--stop", stop), lambda: eu_stack(pid))


def test_libunwind_agrees(pid):
    assert_agree(pid, lambda: ours(pid), lambda: ours(pid, "--stop=all", "--unwinder=libunwind"))


def test_libdwfl_agrees_on_the_same_snapshot(pid):
    wait_asleep(pid)
    command = [BUILD / "tests" / "unit" / "compare_with_libdwfl", str(pid)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    stacks = {"ours": {}, "libdwfl": {}}
    for who, tid, *addresses in map(str.split, result.stdout.splitlines()):
        stacks[who][int(tid)] = addresses
    assert stacks["ours"] == stacks["libdwfl"]
    assert len(stacks["ours"]) >= 4
    assert all(len(stack) >= 3 for stack in stacks["ours"].values())
