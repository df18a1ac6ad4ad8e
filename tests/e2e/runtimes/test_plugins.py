"""--plugin, and the interface in <stackdump/plugin.h>."""

import os

import pytest
from support.headers import EXAMPLES, STRICT, build_with_headers
from support.processes import thread_files, wait_asleep
from support.programs import build
from support.reports import (
    dump,
    dump_process,
    frames,
    functions,
    parse_report,
    stackdump,
    warning_codes,
)

# ASan would report the plug-in's deliberate fault, before libc can abort.
FREES_TWICE = pytest.mark.unsanitized


def plugin(source, *flags):
    return build_with_headers(source, "-shared", "-fPIC", *flags, name="plugin.so")


def odd_plugin(oddity):
    return plugin("registry/odd_plugin.c", f'-DODD="{oddity}"')


@pytest.fixture
def interpreter(start):
    pid = start(build(EXAMPLES / "interpreter.c", *STRICT)).pid
    wait_asleep(pid)
    return pid


def test_the_example_shows_coroutines_and_their_deadlock(interpreter):
    toy = plugin(EXAMPLES / "plugin.c", *STRICT)
    # A bare file name is in the working directory, and naming it twice changes nothing.
    report = dump(interpreter, "--plugin", toy.name, "--plugin", toy, cwd=toy.parent)
    process = report["processes"][0]
    fibers = {fiber["name"]: fiber for fiber in process["fibers"]}
    assert len(process["fibers"]) == 2 and fibers["customer"]["runtime"] == "toy"
    places = [(f["function"], f["file"], f["line"]) for f in frames(process, fibers["customer"])]
    assert places == [("checkout", "shop.toy", 12), ("serve", "shop.toy", 40)]
    assert [finding["kind"] for finding in report["findings"]] == ["deadlock"]


def test_a_machine_stack_is_walked_before_the_logical_frames(start):
    target = start(build_with_headers(EXAMPLES / "registry.c", *STRICT, "-O0"))
    process = dump_process(target.pid, "--plugin", plugin("registry/context_plugin.c"))
    (fiber,) = (fiber for fiber in process["fibers"] if fiber["id"] == "101")
    expected = ["suspend", "lock", "transfer", "save", "fiber_main", "script"]
    assert functions(process, fiber) == expected


def test_a_plugin_built_against_later_headers_works(interpreter):
    process = dump_process(interpreter, "--plugin", odd_plugin("none"))
    assert [functions(process, fiber) for fiber in process["fibers"]] == [["inner", "outer"]]


def test_a_running_task_shares_its_threads_stack(interpreter):
    environment = {**os.environ, "ODD_THREAD": str(interpreter)}
    process = dump_process(interpreter, "--plugin", odd_plugin("running"), env=environment)
    (thread,), (task, _) = process["threads"], process["fibers"]
    assert (task["state"], task["tid"], task["certain"]) == ("running", interpreter, False)
    assert (thread["fiber"], thread["stack"]) == (task["id"], task["stack"])


def make_unloadable(kind, directory):
    path = directory / "plugin.so"
    if kind == "text":
        path.write_text("not a library\n" * 10)
    elif kind == "fifo":
        os.mkfifo(path)
    elif kind == "no-symbol":
        return plugin("registry/odd_plugin.c", "-Dstackdump_plugin=something_else")
    elif kind == "version":
        return plugin("registry/odd_plugin.c", "-DVERSION=99")
    elif kind == "constructor":
        return odd_plugin("crash-on-load")
    elif kind == "unresolved":
        return plugin("registry/odd_plugin.c", "-Dgetpid=not_in_any_library")
    return path


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("missing", "No such file"),
        ("text", "invalid ELF header"),
        ("fifo", "regular file"),
        ("no-symbol", "does not export stackdump_plugin"),
        ("version", "version 99"),
        ("constructor", "crashes"),
        ("unresolved", "not_in_any_library"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_stopped(interpreter, tmp_path, kind, cause):
    path = make_unloadable(kind, tmp_path)
    before = thread_files(interpreter, "schedstat")
    result = stackdump("-p", interpreter, "--stop", "all", "--plugin", path)
    assert (result.returncode, result.stdout) == (2, "")
    assert str(path) in result.stderr and cause in result.stderr
    assert thread_files(interpreter, "schedstat") == before


@pytest.mark.parametrize(
    ("oddity", "code", "words"),
    [
        ("crash-in-detect", "plugin_failed", "crashed"),
        ("crash", "plugin_failed", "crashed"),
        ("crash-in-stop", "plugin_failed", "crashed"),
        ("wild-name", "plugin_failed", "crashed"),
        pytest.param("double-free", "plugin_failed", "crashed", marks=FREES_TWICE),
        ("exit", "plugin_failed", "crashed"),
        ("spin", "plugin_failed", "in time"),
        ("sleep", "plugin_failed", "in time"),
        ("warn", "plugin_warning", "upside down"),
        ("cycle", "plugin_warning", "twice"),
    ],
)
def test_a_failing_plugin_costs_only_its_tasks(interpreter, oddity, code, words):
    timeout = "4s" if words == "in time" else "30s"
    options = ("--plugin", odd_plugin(oddity), "--timeout", timeout)
    process = dump_process(interpreter, *options, status=(1,))
    assert any(w["code"] == code and words in w["message"] for w in process["warnings"])
    assert "main" in functions(process, process["threads"][0])
    assert bool(process["fibers"]) == (code == "plugin_warning")


def assert_only_the_plugin_is_lost(report, function):
    (process,) = parse_report(report)["processes"]
    assert "plugin_failed" in warning_codes(process)
    assert function in functions(process, process["threads"][0])


@FREES_TWICE
def test_watch_goes_on_after_a_plugin_has_crashed(interpreter):
    options = ("--plugin", odd_plugin("double-free"), "--count", 3, "--interval", "10ms")
    result = stackdump("watch", interpreter, "-f", "json", *options)
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 3)
    for report in result.stdout.splitlines():
        assert_only_the_plugin_is_lost(report, "main")


@pytest.mark.parametrize("oddity", [pytest.param("double-free", marks=FREES_TWICE), "crash"])
def test_run_reports_although_a_plugin_crashes(tmp_path, oddity):
    options = ("--plugin", odd_plugin(oddity), "-f", "json", "-o", tmp_path / "report")
    program = build(EXAMPLES / "interpreter.c", *STRICT)
    assert stackdump("run", "--silent-for", "1s", *options, "--", program).returncode == 124
    assert_only_the_plugin_is_lost((tmp_path / "report").read_text(), "main")


def test_a_plugin_that_finds_nothing_says_so(interpreter):
    process = dump_process(interpreter, "--plugin", odd_plugin("absent"))
    assert process["fibers"] == [] and "plugin_unused" in warning_codes(process)
