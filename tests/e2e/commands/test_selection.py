"""Choosing processes by name, cgroup or unit."""

import os
import shutil

import pytest
from support.cgroups import new_group, unit_with
from support.commands import assert_refused, in_own_mounts, scenes, wait_at_rest
from support.paths import STACKDUMP
from support.reports import parse_report, stackdump


def pids(*arguments, **options):
    result = stackdump(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return sorted(process["pid"] for process in parse_report(result.stdout)["processes"])


@pytest.fixture
def twins(start, tmp_path):
    name = f"a-rather-long-name-{os.getpid()}"
    program = shutil.copy(scenes(), tmp_path / name)
    started = sorted(start(program).pid for _ in range(2))
    for pid in started:
        wait_at_rest(pid)
    return name, started


def test_by_name(twins):
    name, started = twins
    assert pids("--name", name) == pids("watch", "--name", name, "--count", 1) == started
    assert_refused(stackdump("--name", name[:-1]), 2, "no process is named")


def test_by_cgroup_and_unit(twins):
    _, started = twins
    unit = f"twins-{os.getpid()}"
    with new_group(None) as group, unit_with(group, unit, *started) as directory:
        with open(f"/proc/{started[0]}/cgroup") as lines:
            (spelled,) = (line[3:].strip() for line in lines if line.startswith("0::"))
        assert pids("--cgroup", directory) == pids("--cgroup", spelled) == started
        assert pids("--unit", unit) == pids("watch", "--unit", unit, "--count", 1) == started
        assert pids("--cgroup", directory / "workers") == started[1:]
        assert_refused(stackdump("--cgroup", spelled[:-1]), 2, "no process is in the cgroup")


def test_a_unit_stands_for_its_instances_and_an_alias_for_its_unit(twins, tmp_path):
    _, started = twins
    unit = f"twins-{os.getpid()}"
    (tmp_path / "system").mkdir()
    (tmp_path / f"{unit}.service").touch()
    (tmp_path / "system/alias.service").symlink_to(f"{tmp_path}/{unit}.service")
    setup = f"mount --bind {tmp_path}/system /etc/systemd/system"
    with new_group(None) as group, unit_with(group, f"{unit}@15-main", started[0]):
        assert pids("--unit", unit) == pids("--unit", f"{unit}@15-main.service") == started[:1]
        assert_refused(stackdump("--unit", unit[:-1]), 2, "no process is in the unit")
        with unit_with(group, unit, started[1]):
            program, *arguments = in_own_mounts(setup, STACKDUMP, "--unit", "alias")
            assert pids("--unit", unit) == pids(*arguments, program=program) == started[1:]
