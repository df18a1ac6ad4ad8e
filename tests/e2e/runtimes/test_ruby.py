"""Ruby's threads, fibers and locks, against its own backtraces."""

import os
import re

import pytest
from support.cores import gcore, kernel_core, read_core
from support.hangs import cycles, first_finding, holder_ids, pairs, wait_quiet, watch_reports
from support.managed import warning_messages
from support.processes import wait_until
from support.reports import by_name, dump, dump_process, functions, in_order, stackdump
from support.runtimes.scripts import (
    SCRIPTS,
    assert_steps_are_true,
    dump_when_at,
    first_screen,
    interpreter,
    own_views,
    patched_copy,
    place,
    places,
)
from support.versions import on_versions

every_version = on_versions(["system", "4.0"], rest=["3.2", "3.3", "3.4", "4.0.2"])


def ruby(version):
    return interpreter("ruby", version)


def at_rest(start, version, script, *arguments, **popen):
    target = start(ruby(version), SCRIPTS / script, *arguments, **popen)
    wait_quiet(target.pid)
    return target


def lines_of(found):
    """Ruby gives a method that is written in C the line of its caller, so that line repeats."""
    lines = [(file, line) for _, file, line in found if not file.startswith("<internal:")]
    return [each for n, each in enumerate(lines) if n == 0 or each != lines[n - 1]]


def assert_agrees(process, target):
    threads, (of_threads, of_fibers) = by_name(process["threads"]), own_views(target)
    for name, view in of_threads.items():
        found = places(process, threads[name])
        assert lines_of(found) == lines_of(view), name
        labels = [re.split("[ #.]", label)[-1] for label, *_ in found]
        assert in_order(labels, [re.split("[ #.]", label)[-1] for label, *_ in view]), name
    parked = [places(process, fiber) for fiber in process["fibers"] if fiber["state"] == "parked"]
    parked = [lines_of(found) for found in parked if any("descend" in name for name, *_ in found)]
    depths = [sum("descend" == name for name, *_ in view) for view in of_fibers]
    assert sorted(parked) == sorted(map(lines_of, of_fibers)) and len(set(depths)) == 20


EXPECTED_CYCLES = {
    **pairs("mutex", "monitor"),
    ("timed 1", "timed 2"): False,
    ("joined", "joins its waiter"): True,
}


@every_version
def test_frames_names_and_deadlocks(start, version):
    target = at_rest(start, version, "hangs.rb")
    report = dump(target.pid, "--check", "-n", "0", status=(3,))
    (process,) = report["processes"]
    assert_agrees(process, target)
    assert cycles(report) == EXPECTED_CYCLES
    threads = by_name(process["threads"])
    assert holder_ids(threads["join"]) == [threads["a long name, with größe 😀"]["tid"]]
    assert re.search(r"DEADLOCK.* hangs.rb:\d+|DEADLOCK.*\(hangs.rb:\d+", first_finding(target.pid))
    assert set(warning_messages(process)) <= {"debuginfo_missing"}


@pytest.mark.unsanitized
def test_with_the_jit(start):
    environment = {**os.environ, "RUBYOPT": "--yjit --yjit-call-threshold=1"}
    target = at_rest(start, "3.4", "hangs.rb", env=environment)
    process = dump_process(target.pid, "-n", "0")
    assert_agrees(process, target)
    assert "(compiled code)" in functions(process, by_name(process["threads"])["pop"])


def test_threads_without_a_native_thread(start):
    target = at_rest(start, "3.4", "hangs.rb", env={**os.environ, "RUBY_MN_THREADS": "1"})
    report = dump(target.pid)
    (process,) = report["processes"]
    assert cycles(report) == EXPECTED_CYCLES
    fibers = by_name(process["fibers"])
    assert lines_of(places(process, fibers["pop"])) == lines_of(own_views(target)[0]["pop"])


@every_version
def test_the_holder_of_the_gvl(start, version):
    target = start(ruby(version), SCRIPTS / "busy.rb", "regex")
    wanted = place("busy.rb", "backtrack", "backtrack")

    def holders():
        threads = dump_when_at(target.pid, wanted)["threads"]
        return [(t["tid"], t["global_lock"]) for t in threads if "global_lock" in t]

    # It hands the lock to the other thread for a moment, ten times a second.
    wait_until(lambda: holders() == [(target.pid, "GVL")], "the main thread alone has the GVL")
    assert f"backtrack (busy.rb:{wanted[2]})" in first_screen(target.pid)


@every_version
def test_fibers_of_a_scheduler_that_wait_for_each_other(start, version):
    report = dump(at_rest(start, version, "busy.rb", "scheduler").pid)
    (finding,) = (f for f in report["findings"] if f["kind"] == "deadlock")
    assert not finding["certain"] and all(task["fiber"] for task in finding["tasks"])


@every_version
def test_a_forked_child(start, version):
    child = int(at_rest(start, version, "busy.rb", "fork").greeting[0])
    process = dump_process(child)
    assert place("busy.rb", "<main>", "fork") in places(process, process["threads"][0])


@every_version
def test_contention_is_no_deadlock(start, tmp_path, version):
    target = start(ruby(version), SCRIPTS / "busy.rb", "contend")
    for report in watch_reports(target.pid, 50, tmp_path):
        assert not [f for f in report["findings"] if f["kind"] not in ("pileup", "chain", "stuck")]


@every_version
def test_nothing_false_under_churn(start, tmp_path, version):
    target = start(ruby(version), SCRIPTS / "busy.rb", "churn")
    seen = 0
    for report in watch_reports(target.pid, 40, tmp_path):
        (process,) = report["processes"]
        seen += assert_steps_are_true(places(process, process["threads"][0]))
    assert seen


@pytest.mark.parametrize(("version", "make_core"), [("system", gcore), ("3.4", kernel_core)])
def test_from_a_core(start, tmp_path, version, make_core):
    target = at_rest(start, version, "hangs.rb", cwd=tmp_path)
    report = read_core(make_core(target, tmp_path), "-n", "0")
    assert_agrees(report["processes"][0], target)
    assert cycles(report) == EXPECTED_CYCLES


def test_redaction(start):
    target = at_rest(start, "system", "hangs.rb")
    for form in "text", "json":
        output = stackdump(target.pid, "--redact", "-f", form).stdout
        assert "Monitor" in output
        assert not re.search(r"descend|hangs\.rb|long_method|größe|joins its", output)


def test_an_unknown_version_gives_a_warning_and_native_frames(start, tmp_path):
    library = next((ruby("3.4").parents[1] / "lib").glob("libruby.so.3.4.*"))
    release = library.name.removeprefix("libruby.so.").encode()
    copy = patched_copy(library, tmp_path, release + b"\0", b"3.9" + release[3:] + b"\0")
    environment = {**os.environ, "LD_PRELOAD": str(copy), "LD_LIBRARY_PATH": str(library.parent)}
    script = "puts 'ready'; $stdout.flush; $stdin.read"
    target = start(ruby("3.4"), "--disable-gems", "-e", script, env=environment)
    wait_quiet(target.pid)
    process = dump_process(target.pid, status=(1,))
    assert "Ruby" in warning_messages(process)["runtime_unsupported"]
    assert not places(process, process["threads"][0])
    assert "rb_vm_exec" in functions(process, process["threads"][0])
