"""The locks, thread names and source lines of .NET, and what an older release gives."""

import shutil

import pytest
from support.cores import kernel_core, read_core
from support.hangs import cycles, pairs
from support.managed import line_marked, wait_for_reader, warning_messages
from support.paths import TARGETS
from support.processes import wait_until
from support.reports import by_name, dump, dump_process, frames, functions, stackdump
from support.runtimes.dotnet import build_assembly, dotnet_environment, dotnet_root

SOURCE = "managed/Locks.cs"
CYCLES = pairs("monitor", "lock", "mixed")


def hung(start, assembly, version=10, **popen):
    target = start(dotnet_root(version) / "dotnet", assembly, env=dotnet_environment(), **popen)
    wait_until(lambda: cycles(dump(target.pid, status=(0, 1))) == CYCLES, "all are found", 20)
    return target


def lines_of(process):
    managed = {name: frames(process, task) for name, task in by_name(process["threads"]).items()}
    return {
        name: [f["line"] for f in stack if f.get("assembly") == "Locks" and f.get("line")]
        for name, stack in managed.items()
        if any(f.get("assembly") == "Locks" for f in stack)
    }


@pytest.mark.parametrize(
    ("version", "symbols"), [(8, "portable"), (9, "embedded"), (10, "portable"), (10, "embedded")]
)
def test_cycles_names_and_lines(start, tmp_path, version, symbols):
    assembly = build_assembly(SOURCE, f"-debug:{symbols}", version=version)
    target = hung(start, assembly, version, cwd=tmp_path)
    process = dump_process(target.pid)
    found = lines_of(process)
    for name, lines in (line.split("|") for line in target.greeting[:-1]):
        assert found[name] == list(map(int, lines.split())) != [], name
    waits = {name: t["wait"]["description"] for name, t in by_name(process["threads"]).items()}
    assert waits["monitor 2"].startswith("waiting for monitor Account#")
    assert waits["lock 1"].startswith(
        "waiting for " + ("Lock 0x" if version > 8 else "monitor Lock#")
    )
    assert waits["a waiter with a long name: größe"] == "waiting in Monitor.Wait on a Account"
    result = stackdump(target.pid, "--check")
    assert result.returncode == 3
    assert f"in Locks.Cross (Locks.cs:{line_marked(TARGETS / SOURCE, 'cross')})" in result.stdout
    assert "Account" not in stackdump(target.pid, "--redact").stdout
    if symbols == "portable":
        saved = read_core(kernel_core(target, tmp_path))
        assert cycles(saved) == CYCLES and lines_of(saved["processes"][0]) == found


def test_the_pdb_of_another_build_gives_no_lines(start, tmp_path):
    app = shutil.copytree(build_assembly(SOURCE, "-debug:portable").parent, tmp_path / "app")
    shutil.copy(build_assembly(SOURCE, "-debug:portable", "-checked").with_suffix(".pdb"), app)
    process = dump_process(hung(start, app / "Locks.dll").pid)
    assert not any(lines_of(process).values())
    assert "another build" in warning_messages(process)["debuginfo_unusable"]


def test_dotnet_6_has_whole_stacks_and_says_what_it_lacks(start):
    assembly = build_assembly("managed/Older.cs", version=6)
    target = start(dotnet_root(6) / "dotnet", assembly, env=dotnet_environment())
    tid = wait_for_reader(target.pid)
    process = dump_process(target.pid, status=(1,))
    assert {stack["end"] for stack in process["stacks"]} == {"outermost"}
    (main,) = (thread for thread in process["threads"] if thread["tid"] == tid)
    assert sum(f.get("origin") == "dotnet" for f in frames(process, main)) > 31
    assert "hostfxr_main_startupinfo" in functions(process, main)
    assert "locks have no holders" in warning_messages(process)["dotnet_unsupported"]
