"""Python's frames, against what the process says of itself."""

import os
import re
import struct
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from support.cores import gcore, kernel_core, read_core
from support.hangs import wait_quiet, watch_reports
from support.processes import wait_until
from support.programs import build
from support.reports import (
    by_name,
    dump,
    dump_process,
    functions,
    in_order,
    stackdump,
    warning_codes,
)
from support.runtimes.python import (
    command,
    config,
    every_version,
    own_view,
    places,
    python,
    with_extension,
    with_greenlet,
    with_task_names,
)


def at_rest(start, version, *script, **popen):
    target = start(*command(version, *script), **popen)
    wait_quiet(target.pid)
    return target


def assert_agrees(version, process, tasks, view):
    """Before 3.11 the process itself knows only the last part of a name."""

    def comparable(found):
        is_old = version in ("3.6", "3.7", "3.8", "3.9", "3.10")
        return [[name.split(".")[-1] if is_old else name, *rest] for name, *rest in found]

    assert view
    for name, expected in view.items():
        assert comparable(places(process, tasks[name])) == expected, name


@every_version
def test_frames_and_names_are_those_of_the_process(start, version):
    target = at_rest(start, version, "frames.py")
    process = dump_process(target.pid, "-n", "0")
    threads = by_name(process["threads"])
    view = own_view(target)
    assert set(threads) == {"MainThread", *view}
    assert_agrees(version, process, threads, view)
    assert all(stack["end"] == "outermost" for stack in process["stacks"])
    names = {name for thread in threads.values() for name, *_ in places(process, thread)}
    qualified = "Base.inherited", "Store.size", "Store.open", "decorated.<locals>.inner"
    assert {*qualified, "generator.<locals>.<genexpr>", "Event.wait"} <= names
    text = stackdump(target.pid).stdout
    assert "_PyEval" not in text and "\x1b" not in text
    assert "_PyEval" in stackdump(target.pid, "--all-frames").stdout


@every_version
def test_extension_frames_stand_between_the_scripts(start, version):
    target = at_rest(start, version, "gil.py", "callback", env=with_extension(version))
    process = dump_process(target.pid)
    found = [name and name.split(".")[-1] for name in functions(process, process["threads"][1])]
    assert in_order(["inner", "call_back", "middle", "call_back", "outer"], found)
    assert re.search(r"inner .*\n.*call_back +extension.c", stackdump(target.pid).stdout)


@pytest.mark.parametrize("version", ["debian", "3.14"])
def test_embedded_in_another_program(start, version):
    directory = config(version, "LIBDIR")
    link = [f"-L{directory}", f"-Wl,-rpath,{directory}", f"-lpython{config(version, 'LDVERSION')}"]
    program = build("python/embedder.c", f"-I{config(version, 'INCLUDEPY')}", *link)
    script = "def plugin():\n print('ready', flush=True)\n input()\nplugin()"
    target = start(program, script, env={"PYTHONHOME": config(version, "prefix")})
    wait_quiet(target.pid)
    process = dump_process(target.pid)
    (thread,) = process["threads"]
    assert places(process, thread) == [["plugin", "<string>", 3], ["<module>", "<string>", 4]]
    assert in_order(["plugin", "<module>", "run_plugin", "main"], functions(process, thread))


@pytest.mark.parametrize("version", ["debian", "3.9", "3.14t"])
@pytest.mark.parametrize("make_core", [gcore, kernel_core])
def test_from_a_core(start, tmp_path, version, make_core):
    target = at_rest(start, version, "tasks.py", "healthy", cwd=tmp_path)
    live = dump_process(target.pid)
    process = read_core(make_core(target, tmp_path))["processes"][0]
    for kind in "threads", "fibers":
        saved, expected = by_name(process[kind]), by_name(live[kind])
        assert saved.keys() == expected.keys() and len(saved) >= 2
        assert all(places(process, saved[n]) == places(live, expected[n]) != [] for n in saved)


@with_task_names
def test_every_task_with_its_await_chain(start, version):
    target = at_rest(start, version, "tasks.py", "healthy")
    report = dump(target.pid)
    (process,) = report["processes"]
    tasks, view = by_name(process["fibers"]), own_view(target)
    assert tasks.keys() == view.keys() and not report["findings"]
    assert_agrees(version, process, tasks, view)
    assert {name: task["wait"]["description"] for name, task in tasks.items()} == {
        "sleeper": "waiting in asyncio.sleep",
        "follower": "waiting for task sleeper",
        "consumer": "waiting in Queue.get on inbox",
        "stopper": "waiting in Event.wait on stopping",
        next(
            name for name in view if name.startswith("Task-")
        ): "awaiting a future (the variable reply)",
        "gatherer": "waiting in asyncio.gather",
    }
    gathered = {holder["fiber"] for holder in tasks["gatherer"]["wait"]["holders"]}
    assert gathered == {tasks["sleeper"]["id"], tasks["follower"]["id"]}
    assert not dump_process(target.pid, "--fibers", "none")["fibers"]


@pytest.mark.parametrize("version", ["3.6", "3.7"])
def test_tasks_without_names(start, version):
    target = at_rest(start, version, "tasks.py", "healthy")
    process = dump_process(target.pid)
    tasks, view = {task["id"]: task for task in process["fibers"]}, own_view(target)
    assert tasks.keys() == view.keys()
    for key, chain in view.items():
        assert [place[1:] for place in places(process, tasks[key])] == [p[1:] for p in chain]
    waits = {task["wait"]["description"] for task in tasks.values()}
    assert {"waiting in Queue.get on inbox", "waiting in asyncio.gather"} < waits
    (finding,) = dump(at_rest(start, version, "tasks.py", "locks").pid)["findings"]
    assert finding["kind"] == "deadlock" and len(finding["tasks"]) == 2


@with_task_names
def test_a_chain_goes_through_async_for_and_dunder_await(start, version):
    process = dump_process(at_rest(start, version, "tasks.py", "wrappers").pid)
    chains = {n: [p[0] for p in places(process, t)] for n, t in by_name(process["fibers"]).items()}
    assert chains == {
        "reader": ["Queue.get", "rows", "Service.read"],
        "custom": ["sleep", "Service.__await__", "handle"],
    }


@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_tasks_of_the_class_that_is_written_in_python(start, version):
    process = dump_process(at_rest(start, version, "tasks.py", "in_python").pid)
    (task,) = process["fibers"]
    assert (task["name"], functions(process, task)) == ("sleeper", ["sleep", "handle"])


@with_greenlet
def test_parked_greenlets(start, version):
    target = at_rest(start, version, "greenlets.py")
    process = dump_process(target.pid)
    fibers = {fiber["id"]: fiber for fiber in process["fibers"]}
    view = own_view(target)
    assert_agrees(version, process, fibers, view)
    others = sorted(fiber["state"] for key, fiber in fibers.items() if key not in view)
    assert others == ["new", "running"]
    assert [name for name, *_ in places(process, process["threads"][0])] == ["serve", "front"]


def test_greenlets_from_a_core(start, tmp_path):
    target = at_rest(start, "debian", "greenlets.py")
    live, saved = dump_process(target.pid), read_core(gcore(target, tmp_path))["processes"][0]
    assert [(f["id"], f["tid"], places(saved, f)) for f in saved["fibers"]] == [
        (f["id"], f["tid"], places(live, f)) for f in live["fibers"]
    ]


def assert_steps_are_true(found):
    steps = [(name, line) for name, file, line in found if file == "steps.py" and "step" in name]
    assert [name for name, _ in steps] == [f"step_{n}" for n in reversed(range(len(steps)))], found
    for index, (name, line) in enumerate(steps):
        first_line = 2 * int(name[-1]) + 1
        assert line == first_line + 1 or (index == 0 and line in (first_line, None)), found
    return len(steps)


@every_version
def test_nothing_false_under_churn(start, version):
    target = start(*command(version, "churn.py"))
    seen = 0
    for _ in range(12):
        report = dump(target.pid, status=(0, 1))
        (process,) = report["processes"]
        assert not [f for f in report["findings"] if f["kind"] != "pileup"]
        assert sum("stay" in str(places(process, fiber)) for fiber in process["fibers"]) == 50
        for task in process["threads"] + process["fibers"]:
            seen += assert_steps_are_true(places(process, task))
    assert seen


def test_tasks_that_come_and_go_wait_only_for_their_own_children(start, tmp_path):
    pid = start(*command("3.14", "tasks.py", "gatherers")).pid

    def holders_seen():
        with TemporaryDirectory(dir=tmp_path) as batch:
            reports = watch_reports(pid, 40, Path(batch))
        seen = set()
        for report in reports:
            tasks = {task["id"]: task for task in report["processes"][0]["fibers"]}
            for wait in (task["wait"] for task in tasks.values() if task["wait"]):
                seen |= {(wait["kind"], tasks[link["fiber"]]["name"]) for link in wait["holders"]}
        return seen

    assert wait_until(holders_seen, "a task is seen to wait for another") == {("gather", "child")}


def test_redaction_keeps_the_standard_library_alone(start):
    target = at_rest(start, "debian", "tasks.py", "healthy")
    for form in "text", "json":
        output = stackdump(target.pid, "--redact", "-f", form).stdout
        assert "Queue.get" in output and "queues.py" in output and "Thread.run" in output
        for secret in "handle", "own_view", "inbox", "sleeper", "reply", "targets/python":
            assert not re.search(rf"\b{secret}\b", output), secret


def overwrite(pid, address, data):
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(address)
        memory.write(data)


SAYS_ADDRESS = """
import ctypes, sys
def victim():
    print('ready', {}, flush=True)
    input()
victim()
"""


@pytest.mark.parametrize(
    ("address", "data", "code"),
    [
        (
            "ctypes.addressof(ctypes.c_ulong.in_dll(ctypes.pythonapi, 'Py_Version'))",
            struct.pack("Q", 0x036300F0),
            "runtime_unsupported",
        ),
        ("id(victim.__code__)", b"\xaa" * 64, "runtime_unreadable"),
        ("id(victim.__code__.co_linetable)", b"\xaa" * 32, "runtime_unreadable"),
        ("id(victim.__code__.co_filename)", bytes(48), "runtime_unreadable"),
    ],
    ids=["version", "code", "lines", "file"],
)
def test_what_cannot_be_read_gives_a_warning_and_native_frames(start, address, data, code):
    target = start(python("3.12"), "-c", SAYS_ADDRESS.format(address))
    wait_quiet(target.pid)
    overwrite(target.pid, int(target.greeting[-1].split()[1]), data)
    process = dump_process(target.pid, status=(1,))
    (thread,) = process["threads"]
    assert code in warning_codes(process) and not places(process, thread)
    assert "_PyEval_EvalFrameDefault" in functions(process, thread)


def test_a_package_is_not_taken_for_the_programs_own_code(start, tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "client.py").write_text("def fetch():\n print('ready', flush=True)\n input()\n")
    script = """import _thread, client, time
_thread.start_new_thread(time.sleep, (1000,))
def mine(): client.fetch()
mine()"""
    environment = {**os.environ, "PYTHONPATH": str(packages)}
    target = start(python("debian"), "-Bc", script, env=environment)
    wait_quiet(target.pid)
    process = dump_process(target.pid)
    assert "fetch" in functions(process, process["threads"][0])
    assert "in mine (<string>:3)" in stackdump(target.pid).stdout
