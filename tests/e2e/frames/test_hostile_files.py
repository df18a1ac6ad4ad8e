"""A target's files can be anything. They cost it its own names, and cost the caller nothing."""

import lzma
import os
import random
import re
import struct
import zlib

import pytest
from support.elf import (
    SHF_COMPRESSED,
    build_id,
    build_id_path,
    copy,
    dump_asleep,
    frames_in,
    names_in,
    replace_section,
    run,
    section,
    split_debug,
    warnings_of,
)
from support.paths import TARGETS
from support.programs import build, need_root

MIB = 1 << 20
# Work that is abandoned half-way leaks by design.
MAY_LEAK = {**os.environ, "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"}


@pytest.fixture
def plugin(tmp_path):
    built = build("symbols/library.c", "-shared", "-fPIC", name="libplugin.so")
    return copy(built, tmp_path / "libplugin.so")


@pytest.fixture
def load(start):
    return lambda library: start(build("symbols/host.c", "-ldl"), "plain", library)


def assert_the_rest_is_reported(process, library_id):
    assert names_in(process, "/host")[:2] == ["park", "main"]
    assert frames_in(process, "/host")[0]["line"]
    module = process["modules"][frames_in(process, "libplugin")[0]["module"]]
    assert module["build_id"] == library_id


def survive(target, library_id, *arguments):
    process = dump_asleep(target, *arguments, env=MAY_LEAK)
    assert_the_rest_is_reported(process, library_id)
    return process


@pytest.mark.parametrize(
    "name",
    [".debug_info", ".debug_abbrev", ".debug_line", ".debug_aranges", ".debug_str", ".symtab"],
)
def test_malformed_section(load, tmp_path, plugin, name):
    debug_file = split_debug(plugin, tmp_path / "plugin.debug")
    target, identity = load(plugin), build_id(plugin)
    intact, contents = debug_file.read_bytes(), section(debug_file, name)
    chance = random.Random(name)
    scrambled = bytes(chance.randrange(256) if chance.random() < 0.05 else b for b in contents)
    for damaged in (scrambled, contents[: len(contents) // 2], b"\xff" * len(contents)):
        debug_file.write_bytes(intact)
        replace_section(debug_file, name, damaged)
        survive(target, identity)


def test_malformed_dwarf_leaves_the_symbols_and_a_warning(load, plugin):
    identity = build_id(plugin)
    replace_section(plugin, ".debug_abbrev", b"\xff" * 64)
    process = survive(load(plugin), identity)
    assert names_in(process, "libplugin") == ["library_private", "library_entry"]
    assert str(plugin) in warnings_of(process, "debuginfo_unusable")


def test_malformed_unwind_tables(load, plugin):
    identity, data = build_id(plugin), plugin.read_bytes()
    for name in (".eh_frame", ".eh_frame_hdr"):
        contents = section(plugin, name)
        data = data.replace(contents, contents[:12] + b"\x7f" * (len(contents) - 12))
    plugin.write_bytes(data)
    process = dump_asleep(load(plugin), status=(0, 1), env=MAY_LEAK)
    assert names_in(process, "libplugin")[0] == "library_private"
    assert identity in [module["build_id"] for module in process["modules"]]


@pytest.mark.parametrize(
    "kept, cause", [(0, "empty"), (40, "not a little-endian ELF file"), (2000, "truncated")]
)
def test_truncated_debug_file(load, tmp_path, plugin, kept, cause):
    debug_file = split_debug(plugin, tmp_path / "plugin.debug")
    os.truncate(debug_file, kept)
    process = survive(load(plugin), build_id(plugin))
    assert re.search(f"{debug_file}.*{cause}", warnings_of(process, "debuginfo_unusable"))
    assert names_in(process, "libplugin") == [None, "library_entry"]


def test_library_without_its_section_headers(load, plugin):
    identity = build_id(plugin)
    os.truncate(plugin, plugin.stat().st_size - 100)
    process = survive(load(plugin), identity)
    assert f"{plugin} is truncated" in warnings_of(process, "module_damaged")
    assert names_in(process, "libplugin") == [None, "library_entry"]


def debuglink_of(plugin):
    return split_debug(plugin, plugin.with_name("plugin.debug"))


def altlink_of(plugin):
    shared = plugin.with_name("shared.debug")
    run("dwz", "-m", shared, plugin, copy(plugin, plugin.with_name("twin")))
    return shared


def dwo_of(plugin):
    source = [f"-I{TARGETS}", "-D_GNU_SOURCE", TARGETS / "symbols/library.c"]
    run("gcc", "-g", "-gsplit-dwarf", "-shared", "-fPIC", *source, "-o", plugin)
    return next(plugin.parent.glob("*.dwo"))


@pytest.mark.parametrize("referred_by", [debuglink_of, altlink_of, dwo_of])
@pytest.mark.parametrize("kind", ["fifo", "device"])
def test_debug_path_that_is_no_file(load, plugin, referred_by, kind):
    path = referred_by(plugin)
    path.unlink()
    if kind == "fifo":
        os.mkfifo(path)
    else:
        path.symlink_to("/dev/zero")
    process = survive(load(plugin), build_id(plugin))
    assert f"{path}: not a regular file" in warnings_of(process, "debuginfo_unusable")


@pytest.mark.parametrize("absolute", [True, False])
def test_symlink_does_not_lead_out_of_the_targets_root(start, tmp_path, absolute):
    need_root()
    jail = tmp_path / "jail"
    program = copy(build("symbols/jailed.c"), jail / "jailed")
    outside = split_debug(program, tmp_path / "outside" / "jailed.debug")
    for link in (jail / "jailed.debug", build_id_path(jail / "usr/lib/debug", program)):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(outside if absolute else os.path.relpath(outside, link.parent))
        assert link.is_file()
    assert set(names_in(dump_asleep(start(program, jail)), "jailed")) == {None}


@pytest.mark.parametrize(
    "claimed, cause", [(900 * MIB, "limit"), (1 << 62, "limit"), (9, "corrupt")]
)
def test_zlib_bomb(load, plugin, claimed, cause):
    identity, packer = build_id(plugin), zlib.compressobj(9)
    first, again = (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    bomb = struct.pack("<IIQQ", 1, 0, claimed, 1) + first + again * 899 + packer.flush()
    replace_section(plugin, ".debug_info", bomb, SHF_COMPRESSED)
    process = survive(load(plugin), identity)
    assert re.search(f"{plugin}.*{cause}", warnings_of(process, "debuginfo_unusable"))
    assert names_in(process, "libplugin") == ["library_private", "library_entry"]


def test_xz_bomb(load, tmp_path, plugin):
    bomb = tmp_path / "bomb"
    bomb.write_bytes(lzma.compress(bytes(40 * MIB), preset=0))
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={bomb}", plugin)
    process = survive(load(plugin), build_id(plugin))
    assert re.search(
        f"gnu_debugdata of {plugin}.*limit", warnings_of(process, "debuginfo_unusable")
    )


def test_vast_sparse_debug_file(load, tmp_path, plugin):
    debug_file = split_debug(plugin, tmp_path / "plugin.debug")
    os.truncate(debug_file, 64 << 30)
    process = survive(load(plugin), build_id(plugin))
    assert re.search(f"{debug_file}.*holes", warnings_of(process, "debuginfo_unusable"))


def test_slow_file_leaves_time_for_the_others(load, tmp_path, plugin):
    # Each of the symbols has a name whose end must be sought, and is never found.
    debug_file = split_debug(plugin, tmp_path / "plugin.debug")
    replace_section(debug_file, ".strtab", b"x" * 2 * MIB)
    replace_section(debug_file, ".symtab", struct.pack("<IBBHQQ", 1, 0x12, 0, 1, 0, 1) * MIB)
    process = survive(load(plugin), build_id(plugin), "--timeout", "3s")
    assert re.search(f"{plugin} took too long", warnings_of(process, "debuginfo_unusable"))
    assert names_in(process, "libplugin") == [None, "library_entry"]
