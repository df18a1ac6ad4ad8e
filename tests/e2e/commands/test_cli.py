"""The command line of a dump: options, exit statuses, and what the process inherits."""

import ctypes
import os
import re
import resource
import signal
import subprocess
import time

import pytest
from support.capture_targets import worker_of
from support.commands import assert_refused, in_own_mounts, start_scenes, tid_named
from support.hangs import name_of
from support.paths import ROOT, STACKDUMP
from support.processes import PATIENCE, assert_unharmed, thread_states, wait_until
from support.programs import build, missing, need, need_root
from support.reports import dump, dump_process, parse_report, stackdump, thread_named


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no process"),
        (["-p"], "-p needs a value"),
        (["-p", ""], "empty"),
        (["-p", "0"], '"0" is not a process'),
        (["-p", "-5"], '"-5" is not a process'),
        (["-p", "12x"], '"12x" is not a process'),
        (["-p", "4294967297"], "not a process"),
        (["wach"], "neither a command nor"),
        (["--form", "json"], "unknown option --form"),
        (["-Z"], "unknown option -Z"),
        (["--check=no"], "takes no value"),
        (["-f", "xml"], "choose text"),
        (["--stop", "some"], "choose safe, all or none"),
        (["--color", "\x1b[2J\n"], r"\x1b[2J\x0a"),
        (["-n", "-1"], "whole number"),
        (["--timeout", "0"], "more than 0"),
        (["--timeout", "5x"], "not a duration"),
        (["--timeout", "1e3"], "not a duration"),
        (["--timeout", "nan"], "not a duration"),
        (["--max-pause", "9" * 30], "too long"),
        (["--match", "("], "regular expression"),
        (["-o", ""], "empty"),
    ],
)
def test_wrong_usage(arguments, words):
    assert_refused(stackdump(*arguments), 64, words)


def test_version():
    assert re.fullmatch(r"stackdump \d+\.\d+\.\d+\n", stackdump("--version").stdout)


@pytest.mark.parametrize("command", ["", "run", "watch", "show"])
def test_man_page_has_the_options_of_the_help(command):
    result = stackdump(*command.split(), "--help")
    assert (result.returncode, result.stderr) == (0, "")
    assert max(map(len, result.stdout.splitlines())) <= 80
    listed = re.findall(r"^  (?:(-\w),|   ) (--[\w-]+)", result.stdout, re.MULTILINE)
    offered = {name for names in listed for name in names if name}

    page = ROOT / "man" / ("-".join(["stackdump", *command.split()]) + ".1")
    rendered = subprocess.run(
        [need("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=5000n", page],
        capture_output=True,
        text=True,
    )
    assert rendered.stderr == ""
    options = re.search(r"^OPTIONS\n(.*?)^\S", rendered.stdout, re.MULTILINE | re.DOTALL)[1]
    described = set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", options))
    assert offered - described == set()
    assert {name for name in described if name.startswith("--")} - offered == set()


def test_ways_to_name_processes(start):
    one, two = start_scenes(start).pid, start_scenes(start).pid
    for words in (
        [one, "-fjson", two],
        ["-p", f"{one},{two},{one}", "--format=json"],
        [f"-p{one}", f"--pid={two}", "-f", "json"],
        ["-p", f"{one}\n{two}\n", "-fjson"],
        ["dump", "-fjson", "-p", one, "--", two],
    ):
        result = stackdump(*words)
        assert result.returncode == 0, result.stderr
        assert [process["pid"] for process in parse_report(result.stdout)["processes"]] == [
            one,
            two,
        ]


def unused_pid():
    """The limit itself is never given out."""
    with open("/proc/sys/kernel/pid_max") as limit:
        return int(limit.read())


def test_missing_process(start):
    assert_refused(stackdump(unused_pid()), 2, str(unused_pid()))
    report = dump(start_scenes(start).pid, "-p", unused_pid(), status=(1,))
    assert len(report["processes"]) == 1


def test_missing_plugin(start):
    result = stackdump(start_scenes(start).pid, "--plugin", "/nonexistent.so")
    assert_refused(result, 2, "/nonexistent.so")


def test_check_is_judged_before_filtering_and_outranks_incomplete(start):
    pid = start_scenes(start, "deadlock", "smashed").pid
    dump(pid, status=(1,))
    dump(pid, "--check", status=(3,))
    dump(pid, "--check", "--tid", pid, status=(3,))
    dump(start_scenes(start, "blocked").pid, "--check", status=(0,))


def test_only_chosen_threads_can_fail_a_dump(start):
    pid = start_scenes(start, "smashed").pid
    dump(pid, "--tid", pid, status=(0,))
    dump(pid, "--tid", tid_named(pid, "smashed"), status=(1,))
    dump(pid, "--match", "read_input", status=(1,))


def test_tid_of_no_thread(start):
    pid = start_scenes(start, "blocked").pid
    assert_refused(stackdump(pid, "--tid", unused_pid()), 2, f"no thread {unused_pid()}")
    report = dump(pid, "--tid", f"{pid},{unused_pid()}")
    assert [thread["tid"] for thread in report["processes"][0]["threads"]] == [pid]
    assert [warning["code"] for warning in report["warnings"]] == ["no_such_thread"]


def ignore_children():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def block_signals():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def allow_few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (12, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


@pytest.mark.parametrize("inherit", [ignore_children, block_signals, allow_few_descriptors])
def test_inherited_state(start, inherit):
    process = dump_process(start_scenes(start, "pool", "blocked").pid, preexec_fn=inherit)
    assert len(process["threads"]) == 22
    assert thread_named(process, "blocked")["before"]["switches"] > 0


def with_memory(megabytes, *arguments):
    """AddressSanitizer needs a huge address space, so there each allocation is limited instead."""
    command, environment = [STACKDUMP, *map(str, arguments)], dict(os.environ)
    if b"__asan_init" in STACKDUMP.read_bytes():
        limit = f"allocator_may_return_null=1:max_allocation_size_mb={megabytes}"
        environment["ASAN_OPTIONS"] = f"{environment.get('ASAN_OPTIONS', '')}:{limit}"
    else:
        command = ["prlimit", f"--as={megabytes << 20}", *command]
    return subprocess.run(command, env=environment, capture_output=True, timeout=PATIENCE)


def test_out_of_memory_is_said(tmp_path):
    with open(tmp_path / "large", "wb") as large:
        large.truncate(512 << 20)
    result = with_memory(64, "show", tmp_path / "large")
    assert result.returncode == 2 and b"stackdump: out of memory; raise" in result.stderr


def test_no_limit_on_memory_ends_in_a_signal_or_blames_the_file(start, tmp_path):
    pid = start_scenes(start, *["pool"] * 50).pid
    assert stackdump(pid, "-fjson", "-o", tmp_path / "report").returncode == 0
    for megabytes in (8, 12, 14, *range(20, 60, 5)):
        for arguments in ([pid], ["show", tmp_path / "report"]):
            result = with_memory(megabytes, *arguments)
            # 127 is the loader's, which may have no room for the libraries.
            assert result.returncode in (0, 1, 2, 127), (megabytes, result.stderr)
            assert (result.stdout or result.stderr) and b"malformed" not in result.stderr
    assert_unharmed(pid)


def test_a_tracer_without_memory_is_not_taken_for_a_timeout(start):
    pid = start(build("capture/states.c"), "plain", 1000).pid
    errors = (with_memory(megabytes, pid).stderr for megabytes in range(1, 100))
    first = next(text for text in errors if b"tracer" in text or b"--timeout" in text)
    assert b"ran out of memory" in first
    assert_unharmed(pid)


def test_closed_standard_descriptors(start, tmp_path):
    pid = start_scenes(start).pid
    assert_refused(stackdump(pid, preexec_fn=lambda: os.close(1)), 2, "standard output", "-o")
    path = tmp_path / "report"
    result = stackdump(pid, "-fjson", "-o", path, preexec_fn=lambda: os.closerange(0, 3))
    assert result.returncode == 0
    assert parse_report(path.read_text())["processes"][0]["pid"] == pid


@pytest.fixture
def on_dead_mount(start, tmp_path):
    """Starts stackdump with debug files on a FUSE mount that answers nothing until it is closed."""
    need_root()
    if not os.path.exists("/dev/fuse"):
        missing("there is no /dev/fuse")
    with open("/dev/fuse", "r+b", buffering=0) as server:
        options = "fd=0,rootmode=40000,user_id=0,group_id=0"
        setup = f"mount -i -t fuse -o {options} dead {tmp_path}; exec </dev/null"

        def start_there(*arguments, after=()):
            command = [STACKDUMP, *arguments, "--debuginfo-path", tmp_path, *after]
            popen = {"stdin": server, "stderr": subprocess.PIPE}
            process = start(*in_own_mounts(setup, *command), ready=None, **popen).process
            # The kernel refuses a second mount of the descriptor while the first is under way.
            wait_until(lambda: name_of(process.pid) == "stackdump", "the mount is made")
            return process

        yield start_there, server


def stripped_target():
    return build("cli/scenes.c", "-g0", "-s")


def test_backstop_ends_a_dump_that_is_stuck_in_the_kernel(start, on_dead_mount):
    start_there, _ = on_dead_mount
    pid = start(stripped_target()).pid
    dumping = start_there(pid, "--timeout", "2s")
    running = start_there(
        "run", "--hang-after", "1s", "--timeout", "2s", after=["--", "sleep", "1000"]
    )
    for process, status in ((dumping, 2), (running, 124)):
        output, errors = process.communicate(timeout=PATIENCE)
        assert (process.returncode, output) == (status, b"")
        assert b"NFS or FUSE" in errors
    assert_unharmed(pid)


def test_backstop_does_not_count_a_suspension(start, on_dead_mount):
    start_there, server = on_dead_mount
    pid = start(stripped_target()).pid
    process = start_there(pid, "--timeout", "2s", "-f", "json")

    worker = worker_of(process.pid)

    def on_the_mount():
        with open(f"/proc/{worker}/wchan") as wchan:
            return "fuse" in wchan.read() and len(thread_states(worker)) > 1

    wait_until(on_the_mount, "the dump is blocked")
    # A thread that is blocked so takes no signal, and the stop must begin with the other.
    backstop = max(set(thread_states(worker)) - {worker})
    assert ctypes.CDLL(None).tgkill(worker, backstop, signal.SIGSTOP) == 0
    time.sleep(4.5)
    server.close()
    os.kill(worker, signal.SIGCONT)
    output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode in (0, 1), errors
    assert parse_report(output)["processes"][0]["pid"] == pid
