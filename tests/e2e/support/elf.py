"""Taking ELF files apart, and dumping the programs of tests/targets/symbols."""

import re
import shutil
import struct
import subprocess
from pathlib import Path

from .paths import TARGETS
from .processes import wait_asleep
from .programs import need
from .reports import dump_process, frames

SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
SHF_COMPRESSED = 0x800


def run(program, *arguments, **options):
    command = [need(program), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def copy(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, destination))


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path, text=True))[1]


def build_id_path(directory, program):
    digits = build_id(program)
    return directory / ".build-id" / digits[:2] / f"{digits[2:]}.debug"


def split_debug(program, debug_file, link=True):
    """Moves the program's symbols and DWARF to debug_file."""
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug_file}"] * link), program)
    return debug_file


def section_headers(data):
    """{name: (where the header is, its fields)}"""
    (table,) = struct.unpack_from("<Q", data, 40)
    count, names = struct.unpack_from("<HH", data, 60)
    places = [table + index * SECTION_HEADER.size for index in range(count)]
    headers = [list(SECTION_HEADER.unpack_from(data, place)) for place in places]
    strings = data[headers[names][4] :]
    return {
        strings[header[0] : strings.index(0, header[0])].decode(): (place, header)
        for place, header in zip(places, headers, strict=True)
    }


def section(path, name):
    data = path.read_bytes()
    offset, size = section_headers(data)[name][1][4:6]
    return data[offset : offset + size]


def replace_section(path, name, contents, flags=0):
    """Points the section at new bytes at the end of the file, without checking them."""
    data = bytearray(path.read_bytes())
    data += bytes(-len(data) % 8)
    place, header = section_headers(data)[name]
    header[2] |= flags
    header[4:6] = len(data), len(contents)
    SECTION_HEADER.pack_into(data, place, *header)
    path.write_bytes(data + contents)


def dump_asleep(target, *arguments, **options):
    wait_asleep(target.pid)
    return dump_process(target.pid, *arguments, **options)


def frames_in(process, name):
    """The main thread's frames in the module whose path has that text."""
    return [
        frame
        for frame in frames(process, process["threads"][0])
        if frame.get("module") is not None and name in process["modules"][frame["module"]]["path"]
    ]


def names_in(process, name):
    return [frame.get("function") for frame in frames_in(process, name)]


def warnings_of(process, code):
    return "\n".join(each["message"] for each in process["warnings"] if each["code"] == code)


def _chain_frame(function, file, inlined):
    lines = (TARGETS / "symbols" / file).read_text().splitlines()
    (line,) = (n for n, text in enumerate(lines, 1) if text.endswith(f"// in {function}"))
    return function, file, line, inlined


def assert_whole_chain(process):
    """Every name, line and inlined call of chain.c."""
    expected = [
        _chain_frame("park", "chain.c", False),
        _chain_frame("inner", "chain.h", True),
        _chain_frame("middle", "chain.c", True),
        _chain_frame("outer", "chain.c", False),
        _chain_frame("main", "chain.c", False),
    ]
    found = [
        (f.get("function"), Path(f.get("file") or "").name, f.get("line"), bool(f.get("inlined")))
        for f in frames(process, process["threads"][0])
    ]
    assert any(found[at : at + 5] == expected for at in range(3)), (found, process["warnings"])
