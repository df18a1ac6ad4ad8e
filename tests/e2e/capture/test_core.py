"""--core gives what the live process gave."""

import shutil

import pytest
from support.cores import gcore, kernel_core, read_core
from support.processes import wait_asleep, wait_until
from support.programs import build
from support.reports import dump, functions, stackdump, warning_codes
from support.runtimes.dotnet import build_assembly, dotnet_environment, dotnet_root
from support.runtimes.golang import build_go
from support.runtimes.julia import VERSIONS, julia, start_julia


def stacks_by_tid(report):
    process = report["processes"][0]
    return {thread["tid"]: functions(process, thread) for thread in process["threads"]}


def all_functions(report):
    return {name for names in stacks_by_tid(report).values() for name in names}


@pytest.fixture
def hung(start, tmp_path):
    target = start(shutil.copy(build("hung_server.c"), tmp_path), cwd=tmp_path)
    wait_asleep(target.pid, 11)
    return target


@pytest.mark.parametrize("make", [kernel_core, gcore])
def test_same_stacks_and_deadlock(hung, tmp_path, make):
    live = dump(hung.pid)
    wait_asleep(hung.pid)
    saved = read_core(make(hung, tmp_path), "--check", status=3)
    assert stacks_by_tid(saved) == stacks_by_tid(live)
    assert saved["findings"][0]["tasks"] == live["findings"][0]["tasks"]
    process = saved["processes"][0]
    assert (process["pid"], process["name"]) == (hung.pid, "hung_server")
    assert {"index_lock", "table_lock"} <= {t["wait"]["object"] for t in process["threads"]}


@pytest.mark.parametrize("make", [kernel_core, gcore])
@pytest.mark.parametrize("flags", [[], ["-fuse-ld=lld"], ["-static"]], ids=str)
def test_deep_stacks_and_signal_frames(start, tmp_path, make, flags):
    target = start(build("capture/states.c", *flags), "stacks", cwd=tmp_path)
    wait_asleep(target.pid, 6)
    live = dump(target.pid)
    wait_asleep(target.pid)
    assert stacks_by_tid(read_core(make(target, tmp_path))) == stacks_by_tid(live)


def fiber_stacks(report):
    process = report["processes"][0]
    parked = [fiber for fiber in process["fibers"] if fiber["state"] == "parked"]
    return {fiber["id"]: functions(process, fiber) for fiber in parked}


@pytest.mark.parametrize("version", VERSIONS)
def test_julia_tasks(tmp_path, version):
    with start_julia(julia(version), "tasks.jl", options=("-t", "1,1"), cwd=tmp_path) as target:
        wait_asleep(target.pid)
        live = fiber_stacks(dump(target.pid))
        assert target.tasks["parked"] in live
        assert fiber_stacks(read_core(kernel_core(target, tmp_path))) == live


def test_goroutines(start, tmp_path):
    target = start(build_go("system"))
    wait_asleep(target.pid)
    core = gcore(target, tmp_path)
    live = fiber_stacks(dump(target.pid))
    assert len(live) >= 8 and fiber_stacks(read_core(core)) == live


def test_dotnet_names(start, tmp_path):
    program = [dotnet_root() / "dotnet", build_assembly("managed/Hung.cs")]
    target = start(*program, env=dotnet_environment(), cwd=tmp_path)

    def reading():
        main = stacks_by_tid(dump(target.pid))[target.pid]
        return "System.Console.ReadLine" in main and "read" in main[0] and main

    live = wait_until(reading, "the main thread reads")
    assert stacks_by_tid(read_core(kernel_core(target, tmp_path)))[target.pid] == live


def test_files_are_matched_by_build_id(hung, tmp_path):
    core = kernel_core(hung, tmp_path)
    (tmp_path / "kept").mkdir()
    kept = shutil.move(tmp_path / "hung_server", tmp_path / "kept")

    def read(*arguments):
        result = stackdump("--core", core, *arguments)
        assert result.returncode in (0, 1)
        return read_core(core, *arguments, status=result.returncode)

    assert "module_missing" in warning_codes(read()["processes"][0])
    shutil.copy(build("hung_server.c", "-O1"), tmp_path)
    for report in read(), read("-e", tmp_path / "hung_server"):
        assert "build_id_mismatch" in warning_codes(report["processes"][0])
        assert not all_functions(report) & {"main", "add_row", "write_index", "take_jobs"}
        assert "start_thread" in all_functions(report)
    for option in ["-e", kept], ["--debuginfo-path", tmp_path / "kept"]:
        assert "add_row" in all_functions(read_core(core, *option))


def test_a_truncated_core_gives_what_it_holds(hung, tmp_path):
    core = kernel_core(hung, tmp_path)
    whole = stacks_by_tid(read_core(core))
    with open(core, "r+b") as file:
        file.truncate(core.stat().st_size * 6 // 10)
    report = read_core(core, status=1)
    assert "core_truncated" in warning_codes(report["processes"][0])
    cut = stacks_by_tid(report)
    assert cut.keys() == whole.keys()
    assert all(names and names == whole[tid][: len(names)] for tid, names in cut.items())
    assert 0 < sum(cut[tid] == whole[tid] for tid in whole) < len(whole)


@pytest.mark.parametrize(
    "contents, cause",
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"\x28\xb5\x2f\xfd" * 40, "compressed"),
        (b"\x7fELF\x01\x01" + bytes(10) + b"\x04\x00\x28" + bytes(60), "architecture"),
        ("/bin/sh", "not a core file"),
    ],
    ids=["missing", "empty", "zstd", "32-bit ARM", "program"],
)
def test_what_is_no_core(tmp_path, contents, cause):
    path = tmp_path / "core"
    if isinstance(contents, str):
        shutil.copy(contents, path)
    elif contents is not None:
        path.write_bytes(contents)
    result = stackdump("--core", path)
    assert result.returncode == 2 and cause in result.stderr and str(path) in result.stderr


@pytest.mark.parametrize("words", [["--core", "x", "-p", 1], ["--core", "x", "y"], ["-e", "x", 1]])
def test_wrong_usage(words):
    assert stackdump(*words).returncode == 64
