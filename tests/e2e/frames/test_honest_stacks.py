"""No frame has another's name, and no stack that lacks frames is called complete."""

import subprocess

import pytest
from support.elf import copy, dump_asleep
from support.processes import wait_asleep
from support.programs import build, need
from support.reports import functions, parse_report, stackdump


@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], {"wait_for_disk"}),
        (["network"], {"wait_for_network"}),
        (["indirect"], {"wait_for_disk", "wait_for_network"}),
    ],
)
def test_folded_code(start, linker, arguments, expected):
    flags = ["-O1", "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all"]
    process = dump_asleep(start(build("symbols/folded.c", *flags), *arguments))
    (name,) = (name for name in functions(process, process["threads"][0]) if "wait_for" in name)
    assert set(name.split(" or ")) == expected


def core_of(pid, directory):
    wait_asleep(pid)
    subprocess.run([need("gcore"), "-o", directory / "core", str(pid)], capture_output=True)
    return directory / f"core.{pid}"


def assert_incomplete(*arguments):
    result = stackdump(*arguments, "--json")
    (process,) = parse_report(result.stdout)["processes"]
    assert (result.returncode, process["stacks"][0]["end"] == "outermost") == (1, False)


@pytest.mark.parametrize("byte", [0, 65])
def test_a_stack_that_an_overflow_has_overwritten(start, tmp_path, byte):
    pid = start(build("symbols/overflow.c", "-fno-stack-protector"), byte).pid
    assert_incomplete("--core", core_of(pid, tmp_path))
    assert_incomplete(pid)


def test_a_core_whose_library_is_missing(start, tmp_path):
    library = copy(
        build("symbols/library.c", "-shared", "-fPIC", name="lib.so"), tmp_path / "lib.so"
    )
    core = core_of(start(build("symbols/host.c", "-ldl"), "plain", library).pid, tmp_path)
    library.unlink()
    assert_incomplete("--core", core)
