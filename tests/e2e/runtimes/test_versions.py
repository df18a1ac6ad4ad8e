"""One small known program on each build of each runtime. scripts/test-versions runs them all."""

import re
import subprocess
import sys

import pytest
from support.hangs import wait_quiet
from support.managed import warning_messages
from support.paths import ROOT
from support.reports import dump_process, stackdump
from support.runtimes.builds import (
    BUILDS,
    KNOWN,
    commands,
    report_of_known_program,
    report_when_hung,
)
from support.runtimes.dotnet import dotnet_environment
from support.runtimes.golang import build_go
from support.versions import on_versions

ROWS = {runtime: versions.split() for runtime, versions in BUILDS.items()}
ENDS = [(runtime, row[end]) for runtime, row in ROWS.items() for end in (0, -1)]
REST = [(runtime, version) for runtime, row in ROWS.items() for version in row[1:-1]]
TABLES = sorted(ROOT.glob("src/runtimes/*/layouts/*-*.def"))


@on_versions(ENDS, rest=REST, names=("runtime", "version"))
def test_the_known_program(start, record_property, runtime, version):
    command, asks_release = commands(runtime, version)
    said = subprocess.check_output(asks_release, stderr=subprocess.STDOUT, text=True)
    record_property("release", re.search(r'\d+(\.\d+)+(_\d+)?|(?<=")\d+', said)[0])
    target = start(*command, env=dotnet_environment())
    report_of_known_program(target.pid, runtime)


@pytest.mark.parametrize("suite", ROWS["glibc"])
def test_the_lock_of_malloc(start, suite):
    pid = start(*commands("glibc", suite)[0], "malloc").pid
    (process,) = report_when_hung(pid, KNOWN / "known.c", [1])["processes"]
    assert process["threads"][1]["wait"]["kind"] == "malloc_arena"


@pytest.mark.parametrize("which", ["system", "newest"])
def test_go_with_the_race_detector(start, which):
    program = build_go(which, "-race", cgo=True, sources=[KNOWN / "known.go"])
    report_when_hung(start(program).pid, KNOWN / "known.go", [2])


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w",)], ids=str)
def test_go_before_1_18_has_a_warning_and_no_false_frame(start, flags):
    pid = start(build_go("1.17", *flags, sources=[KNOWN / "known.go"])).pid
    wait_quiet(pid)
    process = dump_process(pid, status=(1,))
    assert "1.18" in warning_messages(process)["go_layout_unknown"]
    assert "1.18" in "".join(stackdump(pid).stdout.splitlines()[:6])
    names = [frame.get("function") for stack in process["stacks"] for frame in stack["frames"]]
    for stack in process["stacks"]:
        assert all(frame.get("module") is not None for frame in stack["frames"]), names
        found = [frame.get("function") for frame in stack["frames"]]
        assert "runtime.mcall" not in found[:-1]


@pytest.mark.parametrize("table", TABLES, ids=lambda table: f"{table.parts[-3]} {table.stem}")
def test_a_table_is_listed_and_says_where_it_came_from(table):
    head, *_ = text = table.read_text().splitlines()
    assert f'"{table.name}"' in (table.parent / "all.def").read_text()
    assert re.search("Made by scripts/make-layout from|Typed in from|Measured in", head)
    if "Made by" in head:
        wanted = re.findall(r"^FIELD\((\w+)", (table.parents[1] / "fields.def").read_text(), re.M)
        assert [line[1:].split("]")[0] for line in text if line[0] == "["] == wanted


@pytest.mark.own_build
@pytest.mark.parametrize(
    "build", ["python 3.6", "python 3.15", "php 7.4", "bash 4.4", "julia 1.12"]
)
def test_the_generator_gives_the_tables_that_are_committed(build):
    command = [sys.executable, ROOT / "scripts/make-layout", "--check", *build.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "fits" in result.stdout, result.stdout + result.stderr
