"""Julia's tasks and compiled code, on each supported release."""

import re
import shutil
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest
from support.managed import line_marked, warning_messages
from support.paths import TARGETS
from support.processes import wait_asleep, wait_until
from support.programs import need
from support.reports import (
    dump,
    dump_process,
    frames,
    functions,
    in_order,
    stack_of,
    stackdump,
    warning_codes,
)
from support.runtimes.julia import VERSIONS, julia, start_julia

SCRIPT = TARGETS / "julia" / "tasks.jl"
STATES = {
    "root": "parked",
    "parked": "parked",
    "recursive": "parked",
    "dispatched": "parked",
    "interpreted": "parked",
    "migrating": "parked",
    "running": "running",
    "queued": "runnable",
    "queued_sticky": "runnable",
    "scheduled": "new",
    "unscheduled": "new",
    "done": "done",
    "failed": "failed",
}


@pytest.fixture(scope="module", params=VERSIONS)
def version(request):
    return request.param


def start_waiters(program, **arguments):
    target = start_julia(program, "waiters.jl", 3, **arguments)
    wait_asleep(target.pid)
    return target


def start_tasks(program, *options, **arguments):
    target = start_julia(program, "tasks.jl", options=("-t", "1,1", *options), **arguments)
    wait_asleep(target.pid)
    return target


def tasks_by_name(target, process):
    by_id = {fiber["id"]: fiber for fiber in process["fibers"]}
    assert len(by_id) == len(process["fibers"])
    return {name: by_id[address] for name, address in target.tasks.items() if address in by_id}


@pytest.fixture(scope="module")
def session(version, tmp_path_factory):
    """tasks.jl, with its first dump."""
    errors = tmp_path_factory.mktemp("julia") / "stderr"
    with errors.open("w") as file, start_tasks(julia(version), stderr=file) as target:
        process = dump_process(target.pid)
        tasks = tasks_by_name(target, process)
        yield SimpleNamespace(target=target, process=process, tasks=tasks, errors=errors)


def julia_frames(process, task):
    """(function, file name, line) of each frame in Julia code."""
    return [
        (frame["function"], frame["file"].rpartition("/")[2], frame.get("line"))
        for frame in frames(process, task)
        if (frame.get("file") or "").endswith(".jl") and not frame.get("plumbing")
    ]


def script_frames(process, task):
    return [(name, line) for name, file, line in julia_frames(process, task) if file == SCRIPT.name]


def test_every_kind_of_task_has_its_state(session):
    assert {name: task["state"] for name, task in session.tasks.items()} == STATES
    assert {fiber["runtime"] for fiber in session.process["fibers"]} == {"julia"}


def test_each_task_has_a_complete_stack_or_a_reason(session):
    for fiber in session.process["fibers"]:
        if fiber["stack"] is None:
            assert fiber["state"] in ("new", "done", "failed") and fiber["why"]
        else:
            assert stack_of(session.process, fiber)["end"] == "outermost"


def test_tasks_have_their_threads_and_stickiness(session):
    tasks, main = session.tasks, session.target.pid
    (worker,) = (t for t in session.process["threads"] if t["fiber"] == tasks["running"]["id"])
    assert worker["tid"] != main and worker["stack"] == tasks["running"]["stack"]
    assert ("hold_thread", line_marked(SCRIPT, "hold_thread")) in script_frames(
        session.process, worker
    )
    wanted = {
        "root": (True, main),
        "parked": (True, main),
        "running": (False, worker["tid"]),
        "queued_sticky": (True, worker["tid"]),
        "migrating": (False, None),
    }
    assert {name: (tasks[name]["sticky"], tasks[name]["tid"]) for name in wanted} == wanted


def test_an_idle_thread_does_not_make_its_task_running(session):
    main = session.process["threads"][0]
    (task,) = (fiber for fiber in session.process["fibers"] if fiber["id"] == main["fiber"])
    assert task["state"] == "parked"


def test_tasks_that_never_started_name_their_function(session):
    scheduled, unscheduled = session.tasks["scheduled"], session.tasks["unscheduled"]
    assert (scheduled["entry"], scheduled["certain"]) == ("queued_to_start", True)
    assert (unscheduled["entry"], unscheduled["certain"]) == ("never_started", False)


def test_the_root_task_waits_in_foo_called_from_the_top_level(session):
    root = session.tasks["root"]
    wanted = ["wait", "foo", "top-level scope", "exec_options", "main"]
    assert in_order(wanted, functions(session.process, root))
    assert ("top-level scope", line_marked(SCRIPT, "top")) in script_frames(session.process, root)


def test_a_macro_in_interpreted_code_has_a_frame(session):
    stack = julia_frames(session.process, session.tasks["interpreted"])
    wanted = [("foo", "tasks.jl"), ("macro expansion", "task.jl"), ("top-level scope", "typed.jl")]
    assert in_order(wanted, [frame[:2] for frame in stack])


def test_compiled_code_has_lines_and_inlined_callers(session):
    stack = frames(session.process, session.tasks["parked"])
    at = [frame["function"] for frame in stack].index("inlined_wait")
    assert [(f["function"], f["line"], f["inlined"], f["origin"]) for f in stack[at : at + 2]] == [
        ("inlined_wait", line_marked(SCRIPT, "inlined_wait"), True, "julia"),
        ("leaf", line_marked(SCRIPT, "leaf"), False, "julia"),
    ]
    (image_frame,) = (frame for frame in stack if frame["function"] == "try_yieldto")
    assert image_frame["file"].endswith("task.jl") and image_frame["line"]
    assert session.process["modules"][image_frame["module"]]["path"].endswith("/sys.so")
    assert all(frame["function"] and not frame["function"].endswith(";") for frame in stack)


def test_text_folds_dispatch_frames_and_json_keeps_them(session):
    stack = frames(session.process, session.tasks["dispatched"])
    names = [frame["function"] for frame in stack]
    between = stack[names.index("leaf") + 1 : names.index("dispatched!")]
    assert between and all(frame["plumbing"] for frame in between)
    assert not any(f.get("plumbing") for f in stack if f["function"] in ("leaf", "wait"))
    text = stackdump("-p", session.target.pid, "--match", "^dispatched!$").stdout
    assert re.search(r"\bleaf\b.*tasks\.jl", text) and "dispatched!" in text
    assert "jfptr_" not in text and "jl_apply" not in text


def julia_backtraces(session):
    """The same by Julia's own account, for each task id."""
    session.target.send("backtraces")
    session.target.read_until("ready")
    found = {}
    for line in session.errors.read_text().splitlines():
        if heading := re.search(r"---- (?:Root task|Task \d+) \((0x[0-9a-f]+)\)", line):
            stack = found[heading[1]] = []
        elif frame := re.match(r"(.*) at (?:.*/)?(.*\.jl):(\d+)", line):
            stack.append((frame[1], frame[2], int(frame[3])))
    return found


def test_agrees_with_julias_own_backtraces(session):
    theirs = julia_backtraces(session)
    # Printing them has mapped the images a second time, and unpacked some of the JIT's objects.
    wait_asleep(session.target.pid)
    process = dump_process(session.target.pid)
    tasks = tasks_by_name(session.target, process)
    assert set(theirs) <= {fiber["id"] for fiber in process["fibers"]}
    for name, task in tasks.items():
        wanted = theirs.get(task["id"])
        # Julia 1.10 may print no frames for another thread's tasks.
        assert wanted or name not in ("root", "parked", "recursive", "dispatched", "interpreted")
        assert not wanted or julia_frames(process, task) == wanted, name


def test_fibers_none_still_names_the_threads_frames(session):
    process = dump_process(session.target.pid, "--fibers", "none")
    assert process["fibers"] == []
    assert any("hold_thread" in functions(process, t) for t in process["threads"] if t["stack"])


def test_a_timeout_is_not_blamed_on_the_build(session):
    messages = warning_messages(dump_process(session.target.pid, "--timeout", "1ms", status=(1,)))
    assert "--timeout" in messages["julia_tasks_missing"]
    assert not {"julia_unknown_layout", "julia_names_missing"} & set(messages)


def test_waits_have_their_kinds_and_holders(version):
    with start_julia(julia(version), "waits.jl") as target:
        wait_asleep(target.pid)
        report = dump(target.pid, "--check", status=(3,))
    ids = target.tasks
    names = {address: name for name, address in ids.items()}
    waits = {
        name: (wait["kind"], [names[holder["fiber"]] for holder in wait.get("holders", [])])
        for name, task in tasks_by_name(target, report["processes"][0]).items()
        if (wait := task["wait"])
    }
    assert waits == {
        "forward": ("lock", ["backward"]),
        "backward": ("lock", ["forward"]),
        "joiner": ("task", ["forward"]),
        "taker": ("channel take", []),
        "putter": ("channel put", []),
        "sleeper": ("timer", []),
        "event": ("event", []),
        "condition": ("condition", []),
        "left_behind": ("lock", ["leaver"]),
    }
    (deadlock,) = (finding for finding in report["findings"] if finding["kind"] == "deadlock")
    assert {task["fiber"] for task in deadlock["tasks"]} == {ids["forward"], ids["backward"]}


@pytest.fixture(scope="module")
def unusual(version, tmp_path_factory):
    env = {"JULIA_DEPOT_PATH": f"{tmp_path_factory.mktemp('depot')}:"}
    with start_julia(julia(version), "unusual.jl", env=env) as target:

        def collecting():
            process = dump_process(target.pid, status=(1,))
            return "julia_collecting" in warning_codes(process) and process

        process = wait_until(collecting, "the collection has begun")
    return SimpleNamespace(process=process, tasks=tasks_by_name(target, process))


def test_frames_in_a_package_image(unusual):
    process, task = unusual.process, unusual.tasks["packaged"]
    wanted = [("packaged_inner", "Packaged.jl", 4), ("packaged_outer", "Packaged.jl", 5)]
    assert in_order(wanted, julia_frames(process, task))
    (frame,) = (frame for frame in frames(process, task) if frame["function"] == "packaged_outer")
    assert "/Packaged" in process["modules"][frame["module"]]["path"]


def test_a_collection_that_waits_for_an_adopted_thread(unusual):
    process, root, adopted = unusual.process, unusual.tasks["root"], unusual.tasks["adopted"]
    assert (root["state"], adopted["state"]) == ("running", "running")
    assert in_order(["ijl_gc_collect", "collect_for_ever"], functions(process, root))
    assert in_order(["stay", "start_thread"], functions(process, adopted))


def test_a_damaged_context_costs_only_that_stack(unusual):
    unfinished = (f for f in unusual.process["fibers"] if f["state"] in ("parked", "running"))
    assert [fiber for fiber in unfinished if fiber["stack"] is None] == [unusual.tasks["damaged"]]
    assert "damaged" in unusual.tasks["damaged"]["why"]
    assert "julia_stacks_missing" in warning_codes(unusual.process)


def test_a_listed_task_in_an_unknown_state_is_shown(unusual):
    task = unusual.tasks["strange"]
    assert (task["state"], task["stack"]) == ("unknown", None) and "state" in task["why"]


def test_31000_waiters_are_all_found(version):
    with start_julia(julia(version), "waiters.jl", 31000) as target:
        process = dump_process(target.pid, "--max-pause", "30s")
    stacks = Counter(fiber["stack"] for fiber in process["fibers"] if fiber["stack"] is not None)
    waiting = [n for stack, n in stacks.items() if "waiter" in functions(process, {"stack": stack})]
    assert sum(waiting) == 31000


@pytest.mark.parametrize("env", [{}, {"JULIA_COPY_STACKS": "1"}], ids=["own", "copied"])
def test_no_stack_is_put_under_the_wrong_task(version, env):
    seen = Counter()
    with start_julia(julia(version), "churn.jl", options=("-t", "2"), env=env) as target:
        owners = {address: name for name, address in target.tasks.items()}

        def check_a_dump():
            process = dump_process(target.pid, "--max-pause", "30s", status=(0, 1))
            assert set(owners) <= {fiber["id"] for fiber in process["fibers"]}
            assert "julia_stacks_missing" not in warning_codes(process)
            for fiber in process["fibers"]:
                if fiber["stack"] is None:
                    assert fiber["why"]
                    continue
                found = set(functions(process, fiber)) & set(target.tasks)
                assert found <= {owners.get(fiber["id"])}, fiber
                seen.update(found)
            return set(seen) == set(target.tasks)

        for _ in range(5):
            check_a_dump()
        # A task that is in the middle of a switch has no stack.
        wait_until(check_a_dump, "every task has been seen with its stack")


def altered_julia(version, directory, strip, rename_to=None, library="libjulia-internal.so"):
    """An installation made of links, but for one stripped library."""
    program = julia(version).resolve()
    prefix = program.parents[1]
    (directory / "bin").mkdir()
    (directory / "lib" / "julia").mkdir(parents=True)
    (directory / "share").symlink_to(prefix / "share")
    original = (prefix / "lib" / "julia" / library).resolve()
    altered = directory / "lib" / "julia" / (rename_to or original.name)
    subprocess.run([need("strip"), strip, original, "-o", altered], check=True)
    for path in [*prefix.glob("lib/*.so*"), *prefix.glob("lib/julia/*")]:
        link = directory / path.relative_to(prefix)
        if link != altered:
            link.symlink_to(altered if path.resolve() == original else path)
    return shutil.copy(program, directory / "bin")


@pytest.mark.parametrize(("release", "strip"), [("1.10", "--strip-all"), ("1.12", "--strip-debug")])
def test_a_build_without_dwarf_is_read_by_table(release, strip, tmp_path):
    with start_tasks(altered_julia(release, tmp_path, strip), "-g0") as target:
        process = dump_process(target.pid)
        tasks = tasks_by_name(target, process)
    assert {name: task["state"] for name, task in tasks.items()} == STATES
    assert tasks["unscheduled"]["entry"] == "never_started"
    assert in_order(["leaf", "dispatched!"], functions(process, tasks["dispatched"]))
    assert ("top-level scope", line_marked(SCRIPT, "top")) in script_frames(process, tasks["root"])


@pytest.mark.parametrize("release", ["1.99.0", "1.12.0"], ids=["unknown", "mistaken"])
def test_an_unknown_layout_gives_a_warning_and_the_threads(release, tmp_path):
    program = altered_julia("1.10", tmp_path, "--strip-debug", f"libjulia-internal.so.{release}")
    with start_waiters(program) as target:
        process = dump_process(target.pid, status=(1,))
    assert "julia_unknown_layout" in warning_codes(process)
    assert process["fibers"] == []
    assert "readline" in functions(process, process["threads"][0])


@pytest.mark.parametrize("listener", [False, True])
def test_without_the_registry_names_come_from_the_gdb_interface(listener, tmp_path):
    program = altered_julia("1.12", tmp_path, "--strip-all", library="libjulia-codegen.so")
    env = {"ENABLE_GDBLISTENER": "1"} if listener else {}
    with start_waiters(program, env=env) as target:
        process = dump_process(target.pid)
    parked = [fiber for fiber in process["fibers"] if fiber["state"] == "parked"]
    named = [f for f in parked if ("waiter", "waiters.jl", 4) in julia_frames(process, f)]
    assert len(parked) > 3 and len(named) == (3 if listener else 0)
    assert "julia_names_missing" in warning_codes(process)


def test_julia_1_9_has_names_and_says_what_it_lacks():
    with start_julia(julia("1.9"), "waits.jl") as target:
        wait_asleep(target.pid)
        process = dump_process(target.pid, status=[1])
    assert sum("take_both" in functions(process, fiber) for fiber in process["fibers"]) == 2
    (warning,) = (w["message"] for w in process["warnings"] if w["incomplete"])
    assert "this release of Julia" in warning
