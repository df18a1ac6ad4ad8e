"""--for: where the time went, and each stall."""

import os
import re
import select
import signal

import pytest
from support.browser import in_browser
from support.commands import assert_refused
from support.paths import STACKDUMP, TARGETS
from support.processes import CALLS, PATIENCE, Target, assert_unharmed, thread_files, wait_until
from support.programs import build
from support.reports import dump, functions, parse_report, stackdump, thread_named
from support.runtimes.python import python
from support.runtimes.scripts import interpreter


def start_shares():
    target = Target(build("sampled/shares.c"))
    target.read_until()
    wait_until(
        lambda: (
            sum(
                c.startswith(CALLS["futex"] + " ")
                for c in thread_files(target.pid, "syscall").values()
            )
            > 1
        ),
        "both beggars wait",
    )
    return target


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """The stored report of a profile, and the report."""
    path = tmp_path_factory.mktemp("sampled") / "profile.json"
    with start_shares() as target:
        assert stackdump(target.pid, "--for", "4s", "--json", "-o", path).returncode in (0, 1)
        assert_unharmed(target.pid)
    return path, parse_report(path.read_text())


def words(result):
    return " ".join(result.stdout.split())


def share_in(process, tasks, function):
    places = [place for place in process["profile"]["places"] if place.get("tasks") == tasks]
    inside = [p for p in places if p["stack"] is not None and function in functions(process, p)]
    return sum(p["time_ms"] for p in inside) / sum(p["time_ms"] for p in places)


def test_time_is_shared_out_between_running_and_waiting(sampled):
    (process,) = sampled[1]["processes"]
    assert 3900 <= process["profile"]["duration_ms"] < 8000
    assert 0.2 < share_in(process, "half", "work") < 0.8
    assert 0.2 < share_in(process, "half", "rest") < 0.8
    assert share_in(process, "beggar-*", "beggar") == 1


def test_threads_that_sleep_are_not_stopped(sampled):
    (process,) = sampled[1]["processes"]
    assert not any(thread["ptraced"] for thread in process["threads"] if thread["name"] != "half")


def test_the_text_names_the_holder_and_the_peer(sampled):
    path, report = sampled
    hog = thread_named(report["processes"][0], "hog")["tid"]
    text = words(stackdump("show", path))
    waits = rf'100% beggar \(shares.c:\d+\): waiting for mutex ledger_lock, held by {hog} "hog"'
    assert re.search(r'threads "beggar-\*", 2 on average ' + waits, text), text
    assert re.search(r"100% reader \(shares.c:\d+\): in read, other end in shares", text), text
    assert re.search(r"\d+% work \(shares.c:\d+\): running", text), text


def test_flame_graphs(sampled, tmp_path):
    path, report = sampled
    folded = stackdump("show", path, "-ffolded").stdout
    counts = dict(line.rsplit(" ", 1) for line in folded.splitlines())
    samples = report["processes"][0]["profile"]["samples"]
    assert sum(int(n) for stack, n in counts.items() if ";beggar;" in stack) == 2 * samples
    assert any(";half;work" in stack for stack in counts)
    page = stackdump("show", path, "-fhtml").stdout
    script = """
        const before = texts(".call");
        all(".call").find((call) => call.textContent == "half").click();
        return [before, texts(".call")];
    """
    before, after = in_browser(tmp_path, page, script)
    assert {"beggar", "work", "rest"} <= set(before)
    assert after[0] == "half" and "work" in after and "beggar" not in after


@pytest.mark.parametrize(
    ("case", "seconds", "where"),
    [
        ("blocks", 1, r"in blocks \(stalls.js:5\), in execSync"),
        ("spins", 3, r"in spins \(stalls.js(:\d+)?\), running"),
    ],
)
@pytest.mark.unsanitized
def test_each_stall_has_its_place_and_length(start, tmp_path, case, seconds, where):
    target = start(interpreter("node", "24"), TARGETS / "sampled/stalls.js", case, seconds)
    stackdump(target.pid, "--for", 2 * seconds + 4, "--json", "-o", tmp_path / "profile.json")
    assert_unharmed(target.pid)
    report = parse_report((tmp_path / "profile.json").read_text())
    lengths = [stall["duration_ms"] for stall in report["processes"][0]["profile"]["stalls"]]
    assert 2 <= len(lengths) <= 5 and any(0.6 < n / 1000 / seconds < 1.4 for n in lengths), lengths
    text = words(stackdump("show", tmp_path / "profile.json"))
    assert re.search(r"\d stalls? of [^;]* s " + where, text), text


@pytest.mark.unsanitized
def test_a_stall_goes_on_through_samples_with_and_without_fibers(start):
    target = start(python("debian"), TARGETS / "sampled/stalls.py")

    def has_long_stall():
        """A loaded machine gives too few samples now and then."""
        (process,) = dump(target.pid, "--for", "5s", status=(0, 1))["processes"]
        stalls = process["profile"]["stalls"]
        return any(s["duration_ms"] > 2000 and "crunch" in functions(process, s) for s in stalls)

    wait_until(has_long_stall, "a stall is seen whole")


def test_a_stripped_program_is_not_placed_in_libc(start):
    target = start(build("sampled/shares.c", "-s", name="stripped"))
    profile = words(stackdump(target.pid, "--for", "1s")).split("Profile of")[1]
    assert "100% unnamed code of stripped: waiting for mutex" in profile, profile
    assert "start_thread:" not in profile and "__libc_start_call_main:" not in profile


def test_an_idle_loop_has_no_stall(start):
    target = start(interpreter("node", "24"), TARGETS / "sampled/stalls.js", "idles")
    assert dump(target.pid, "--for", "2s")["processes"][0]["profile"]["stalls"] == []


def sample_on_terminal(pid):
    """A long run that has shown on its terminal that it has samples."""
    screen, terminal = os.openpty()
    command = STACKDUMP, pid, "--for", "1h", "--json"
    run = Target(*command, stderr=terminal, env={**os.environ, "TERM": "xterm"})
    os.close(terminal)
    run.process.stderr = os.fdopen(screen, "rb", 0)
    shown = b""
    while not re.search(rb"samples so far: \d\d", shown):
        assert select.select([screen], [], [], PATIENCE)[0], shown
        shown += os.read(screen, 4096)
    return run


def report_of(run):
    output, _ = run.process.stdout.read(), run.process.wait(PATIENCE)
    assert run.process.returncode in (0, 1)
    return parse_report(output)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_gives_the_report_so_far(send):
    with start_shares() as target, sample_on_terminal(target.pid) as run:
        send(run.pid, signal.SIGINT)
        assert report_of(run)["processes"][0]["profile"]["samples"] >= 9
        assert_unharmed(target.pid)


def test_a_process_that_exits_keeps_its_profile():
    with start_shares() as target, sample_on_terminal(target.pid) as run:
        target.process.stdin.close()
        assert target.process.wait(PATIENCE) == 0
        report = report_of(run)
    assert report["processes"][0]["profile"]["samples"] >= 9
    assert "ended_while_sampled" in [warning["code"] for warning in report["warnings"]]


def test_a_killed_sampler_leaves_the_process_unharmed():
    with start_shares() as target:
        for _ in range(3):
            with sample_on_terminal(target.pid):
                pass
            wait_until(
                lambda: all(
                    "TracerPid:\t0" in s for s in thread_files(target.pid, "status").values()
                ),
                "the tracer has gone",
            )
            assert_unharmed(target.pid)


def test_show_sums_up_several_dumps(tmp_path):
    with start_shares() as target:
        schedule = "--count", 6, "--interval", "30ms", "--output-dir", tmp_path
        assert stackdump("watch", target.pid, *schedule).returncode in (0, 1)
    text = words(stackdump("show", tmp_path))
    assert re.search(r"Profile of .* from 5 samples .*100% beggar \(shares.c", text), text


def test_a_core_cannot_be_sampled():
    assert_refused(stackdump("--core", "core", "--for", "1s"), 64, "--for needs a live process")
