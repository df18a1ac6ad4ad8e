"""Finding the file behind each piece of code, and where it was loaded."""

import os

import pytest
from support.elf import (
    assert_whole_chain,
    build_id,
    build_id_path,
    copy,
    dump_asleep,
    frames_in,
    names_in,
    run,
    warnings_of,
)
from support.paths import STACKDUMP
from support.programs import build, need_root

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
LIBRARY_NAMES = ["library_private", "library_entry"]


def library(*flags):
    return build("symbols/library.c", "-shared", "-fPIC", *flags, name="libplugin.so")


def host():
    return build("symbols/host.c", "-ldl")


@pytest.fixture(params=["root", "user"])
def caller(request, public_dir):
    """The options that start a target, and those that dump it, as root or as a plain user."""
    if request.param == "root":
        need_root()
    if request.param == "root" or os.geteuid() != 0:
        return request.param, {}, {}
    return request.param, NOBODY, {**NOBODY, "program": copy(STACKDUMP, public_dir / "stackdump")}


def assert_library_frames(process, name, original):
    found = frames_in(process, name)
    assert [frame.get("function") for frame in found] == LIBRARY_NAMES
    assert all(frame["via"] == "cfi" and frame["line"] for frame in found)
    assert process["modules"][found[0]["module"]]["build_id"] == build_id(original)


@pytest.mark.parametrize("mode", ["plain", "data", "moved"])
@pytest.mark.parametrize(
    "flags",
    ["", "-fuse-ld=lld", "-Wl,-z,noseparate-code", "-Wl,-z,max-page-size=0x200000"],
)
def test_library_layouts(start, mode, flags):
    path = library(*flags.split())
    assert_library_frames(dump_asleep(start(host(), mode, path)), "libplugin", path)


@pytest.mark.parametrize("layout", ["separate-code", "noseparate-code"])
def test_libraries_between_the_segments_of_another_file(start, layout):
    target = start(build("symbols/gaps.c", f"-Wl,-z,max-page-size=0x200000,-z,{layout}"), library())
    process = dump_asleep(target)
    assert process["threads"][0]["wait"]["object"] == "last_lock"
    program = process["modules"][frames_in(process, "gaps")[0]["module"]]
    assert program["base"] == target.greeting[0]


@pytest.mark.parametrize(
    "flags",
    ["-fuse-ld=lld", "-fuse-ld=lld -no-pie", "-static-pie", "-static -Wl,--no-eh-frame-hdr"],
)
def test_program_layouts(start, flags):
    program = build("symbols/chain.c", *flags.split())
    if "--no-eh-frame-hdr" in flags:
        assert "GNU_EH_FRAME" not in run("readelf", "-l", program, text=True)
    process = dump_asleep(start(program))
    assert_whole_chain(process)
    assert {frame["via"] for frame in frames_in(process, "chain")[1:]} == {"cfi"}


def test_vdso(start):
    process = dump_asleep(start(host(), "vdso", library()))
    assert names_in(process, "[vdso]") == ["__vdso_time"]
    assert names_in(process, "libplugin") == LIBRARY_NAMES


def test_paths_with_spaces(start, public_dir, caller):
    _, as_target, as_caller = caller
    program = copy(host(), public_dir / "a b" / "the host")
    path = copy(library(), public_dir / "a b" / " lib  plugin (deleted).so")
    process = dump_asleep(start(program, "plain", path, **as_target), **as_caller)
    assert_library_frames(process, str(path), path)
    assert names_in(process, str(program))[0] == "park"


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_program_that_is_gone(start, public_dir, caller, fate):
    _, as_target, as_caller = caller
    program = copy(build("symbols/chain.c"), public_dir / "chain")
    target = start(program, **as_target)
    program.unlink()
    if fate == "replaced":
        copy(host(), program)
    assert_whole_chain(dump_asleep(target, **as_caller))


def test_program_in_a_memfd(start, caller):
    _, as_target, as_caller = caller
    with open(os.memfd_create("chain"), "wb", 0) as image:
        image.write(build("symbols/chain.c").read_bytes())
        target = start(f"/proc/self/fd/{image.fileno()}", pass_fds=[image.fileno()], **as_target)
    assert_whole_chain(dump_asleep(target, **as_caller))


@pytest.mark.parametrize("fate", ["deleted", "replaced", "memfd"])
@pytest.mark.parametrize("flags", ["", "-fuse-ld=lld -Wl,--build-id,--hash-style=sysv"])
def test_library_that_is_gone(start, public_dir, caller, fate, flags):
    who, as_target, as_caller = caller
    original = library(*flags.split())
    path = copy(original, public_dir / "libplugin.so")
    mode, name = ("memfd", "in memory") if fate == "memfd" else ("plain", "libplugin")
    target = start(copy(host(), public_dir / "host"), mode, path, **as_target)
    path.unlink()
    if fate == "replaced":
        copy(library("-O0"), path)

    process = dump_asleep(target, **as_caller)
    assert bool(warnings_of(process, "module_from_memory")) == (who == "user")
    if who == "user":
        # Memory has the unwind tables, the exported names and the build ID that finds the rest.
        assert names_in(process, name) == [None, "library_entry"]
        assert name in warnings_of(process, "module_from_memory")
        copy(original, build_id_path(public_dir, original))
        process = dump_asleep(target, "--debuginfo-path", public_dir, **as_caller)
    assert_library_frames(process, name, original)
