"""stackdump in the places that it is really run from: namespaces, sandboxes and units."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.callers import refusing
from support.commands import NOBODY, assert_refused, in_own_mounts, scenes
from support.hangs import family, verdicts, wait_quiet
from support.paths import STACKDUMP
from support.processes import PATIENCE, thread_files
from support.programs import build, need, need_root
from support.reports import dump, functions, parse_report, stackdump, thread_named, warning_codes
from support.runtimes.golang import build_go

pytestmark = pytest.mark.unsanitized

AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}


@pytest.fixture(autouse=True)
def root():
    need_root()


@pytest.mark.parametrize("entered", ["--mount", "--pid"])
@pytest.mark.parametrize("choice", [["-p", 1, "--stop", "all"], ["--name", "scenes"]])
def test_the_proc_of_another_pid_namespace_is_refused(start, entered, choice):
    """We are in a namespace of the test's own, whose first process would be the bystander."""
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    outer = start(*container, *container, scenes(), "blocked")
    wait_quiet(outer.pid)
    _, bystander, target = family(outer.pid)
    before = [thread_files(pid, "schedstat") for pid in (bystander, target)]
    if entered == "--pid":
        outside = ["-t", target, "--pid"]
    else:
        outside = ["-t", bystander, "--pid", "nsenter", "-t", target, "--mount"]
    result = stackdump(*outside, STACKDUMP, *choice, program="nsenter")
    assert_refused(result, 2, "another PID namespace", "nsenter")
    assert [thread_files(pid, "schedstat") for pid in (bystander, target)] == before


def test_run_ends_its_command_under_a_foreign_proc():
    script = f"{STACKDUMP} run --hang-after 100ms -- sleep 1000; echo $?; kill -0 -1 || echo alone"
    result = stackdump("--pid", "--fork", "sh", "-c", script, program="unshare")
    assert result.stdout.split() == ["124", "alone"] and "another PID namespace" in result.stderr


def calls_in(group):
    listing = subprocess.check_output([need("systemd-analyze"), "syscall-filter", group], text=True)
    names = [line.strip() for line in listing.splitlines()[1:] if "#" not in line and line.strip()]
    return {call for name in names for call in (calls_in(name) if name[0] == "@" else [name])}


@pytest.mark.parametrize("denied", [[], ["@privileged", "@resources", "@network-io"]], ids=str)
def test_a_filter_that_kills_for_the_calls_that_it_forbids(hang, start, tmp_path, denied):
    allowed = calls_in("@system-service").difference(*map(calls_in, denied))
    assert not allowed & {"bpf", "pidfd_getfd", "perf_event_open", "ptrace"}
    sandbox = [" ".join(allowed), STACKDUMP, "--json"]
    options = {"program": build("systems/allowing.c", "-lseccomp"), "cwd": tmp_path}

    pair = hang(build("diagnosis/processes.c"), "both_listen")
    result = stackdump(*sandbox, pair, "--children", "--args", **options)
    assert result.returncode == 0, result.stderr
    assert len(parse_report(result.stdout)["processes"]) == 2

    crowd = start(build("capture/parked.c"), 300)
    (process,) = parse_report(stackdump(*sandbox, crowd.pid, **options).stdout)["processes"]
    assert "worker" in functions(process, process["threads"][1])
    assert thread_named(process, "spinner")["state"] == "running"
    assert "stop_cut_short" not in warning_codes(process)


def test_without_sock_diag_peers_are_said_to_be_unknown(hang):
    parent = hang(build("diagnosis/processes.c"), "both_listen")
    assert [finding["kind"] for finding in dump(parent, "--children")["findings"]] == ["deadlock"]
    report = dump(parent, "--children", **refusing("netlink"))
    assert report["findings"] == []
    assert all("socket_peers_unknown" in warning_codes(p) for p in report["processes"])


def test_hidepid(start, public_dir):
    target = start(scenes(), "blocked")
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    program = shutil.copy(STACKDUMP, public_dir)
    for choice in [target.pid], ["--name", "scenes"]:
        command = in_own_mounts("mount -t proc -o hidepid=2 proc /proc", *user, program, *choice)
        assert_refused(stackdump(*command[1:], program=command[0]), 2, "hidepid", "sudo")


def test_root_that_may_trace_and_not_read(start, public_dir):
    target = start(shutil.copy(scenes(), public_dir), "blocked", **AS_NOBODY)

    def with_only(capabilities):
        return stackdump(
            f"--bounding-set=-all,{capabilities}", STACKDUMP, target.pid, program="setpriv"
        )

    assert_refused(with_only("+sys_ptrace"), 2, "CAP_DAC_READ_SEARCH")
    assert with_only("+sys_ptrace,+dac_read_search").returncode == 0


def test_without_isal_whole_sections_give_the_same_frames(start):
    target = start(build("symbols/chain.c"))
    (process,) = dump(target.pid)["processes"]
    (library,) = Path("/usr/lib").glob("*/libisal.so.?")
    command = in_own_mounts(f"mount --bind /dev/null {library}", STACKDUMP, target.pid, "--json")
    (without,) = parse_report(stackdump(*command[1:], program=command[0]).stdout)["processes"]
    assert process["stacks"] == without["stacks"]
    assert process["stacks"][0]["frames"][0]["file"].endswith("pause.c")


def test_without_capstone_the_warning_names_it(start):
    target = start(build_go("system"))
    (library,) = Path("/usr/lib").glob("*/libcapstone.so.?")
    command = in_own_mounts(f"mount --bind /dev/null {library}", STACKDUMP, target.pid, "--json")
    result = stackdump(*command[1:], program=command[0])
    (process,) = parse_report(result.stdout)["processes"]
    assert result.returncode == 1 and "capstone_missing" in warning_codes(process)
    assert any(
        "goroutines" in w["message"] and "Capstone" in w["message"] and w["incomplete"]
        for w in process["warnings"]
    )


def test_under_gvisor(tmp_path):
    script = (
        f"{build('diagnosis/locks.c')} opposite_order > /dev/null &\n"
        "until [ $(cat /proc/$!/task/*/stat | grep -c ') S ') = 4 ]; do :; done\n"
        f"{STACKDUMP} $! --json | tr -d '\\n'; echo\n"
        f"{STACKDUMP} $! --json --stop all | tr -d '\\n'; echo\n"
    )
    sandbox = [need("runsc"), f"--root={tmp_path}", "--network=none", "--ignore-cgroups", "do"]
    output = subprocess.run(
        [*sandbox, "sh", "-c", script],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    gentle, stopped = map(parse_report, output.stdout.splitlines())
    (process,) = gentle["processes"]
    assert {thread["state"] for thread in process["threads"]} == {"sleeping"}
    assert "--stop all" in process["warnings"][0]["message"] and not process.get("inner_pid")
    ((kind, _, tasks, _),) = verdicts(stopped)
    assert (kind, len(tasks)) == ("deadlock", 2)
