"""Usage: make_seeds.py HARNESS. Fills the working directory: seeds/, and any cores to change."""

import gzip
import json
import random
import struct
import subprocess
import sys
from pathlib import Path

from support.paths import ROOT
from support.processes import Target, wait_asleep
from support.programs import build, need
from support.stored import EVERY_FIELD, compact, on_host

BASE = 0x400000


def pack(layout, *values):
    return struct.pack("<" + layout, *values)


def padded(data, unit=4):
    return data + bytes(-len(data) % unit)


def laid_out(parts):
    """{offset: bytes} as one block."""
    block = b""
    for offset, part in sorted(parts.items()):
        assert len(block) <= offset
        block = block.ljust(offset, b"\0") + part
    return block


def elf(kind, machine, segments):
    """Segments are (type, flags, address, bytes)."""
    ident = b"\x7fELF\2\1\1"
    head = pack(
        "16sHHIQQQI6H", ident, kind, machine, 1, 0, 64, 0, 0, 64, 56, len(segments), 0, 0, 0
    )
    offset = 64 + 56 * len(segments)
    for segment_type, flags, address, data in segments:
        head += pack("II6Q", segment_type, flags, offset, address, 0, len(data), 0x1000, 4)
        offset += len(data)
    return head + b"".join(segment[-1] for segment in segments)


def note(owner, kind, body):
    return pack("III", len(owner) + 1, len(body), kind) + padded(owner + b"\0") + padded(body)


def core():
    for machine, registers in [(62, 27), (183, 34)]:
        ranges = [
            word for i in range(3) for word in (BASE + i * 0x1000, BASE + (i + 1) * 0x1000, 0)
        ]
        notes = [
            note(b"CORE", 1, pack("32xi76x", 7) + pack("Q", BASE) * registers + bytes(8)),
            note(b"CORE", 3, pack("24xii8x16s80s", 7, 1, b"server", b"server --flag")),
            note(b"CORE", 6, pack("6Q", 9, BASE, 33, 0x7000, 0, 0)),
            note(b"CORE", 0x46494C45, pack("11Q", 3, 0x1000, *ranges) + b"/gone\0/gone\0/self\0"),
            note(b"LINUX", 0x401, pack("Q", BASE)),
        ]
        program = elf(3, machine, [(1, 5, 0, b""), (4, 4, 0, note(b"GNU", 3, b"build-id"))])
        memory = [(1, 5, BASE, program), (1, 6, 0x7000, bytes(32))]
        yield elf(4, machine, [(4, 0, 0, b"".join(notes)), *memory])


def expression():
    plt = [(0x77, 8), (0x80, 0), (0x3F, 0), (0x1A, 0), (0x3B, 0), (0x2A, 0), (0x33, 0), (0x24, 0)]
    countdown = [(0x35, 0), (0x31, 0), (0x1C, 0), (0x12, 0), (0x28, -12)]
    division = [(0x0F, -(2**63)), (0x0F, -1), (0x1B, 0), (0x92, 7), (0x94, 4), (0x16, 0)]
    for operations in [*plt, (0x22, 0)], countdown, division, [(0x77, 0), (0x06, 0)]:
        yield b"".join(pack("Bqb", atom, number, 0) for atom, number in operations)


def pclntab():
    """One function, main.main, with a call inlined in its second half."""
    table, text, function_data = 0x180, BASE, 0x300
    names, units, files, values, functions = 0x48, 0x60, 0x68, 0x78, 0x98
    for version, first_line, call in [
        (0xFFFFFFF0, b"", pack("5I", 0, 0, 0, 10, 4)),
        (0xFFFFFFF1, pack("I", 3), pack("4I", 0, 10, 4, 1)),
    ]:
        record = pack("9I", 0, 0, 0, 0, 1, 4, 7, 3, 0) + first_line + pack("4B", 0, 0, 0, 8)
        record += pack("3I8i", 0, 0, 10, -1, -1, -1, 0, -1, -1, -1, 0)
        parts = {
            0: pack("2Q", BASE + table, BASE + table + names),
            20 * 8: pack("3Q", text, text + 0x100, text),
            38 * 8: pack("3Q", BASE + function_data, 0, BASE + function_data),
            table: pack("I2xBB8Q", version, 1, 8, 1, 1, 0, names, units, files, values, functions),
            table + names: b"main.main\0main.inner\0",
            table + files: b"/src/main.go\0",
            table + values: bytes([0, 18, 127, 0, 2, 127, 0, 20, 127, 0, 0, 64, 2, 63, 0]),
            table + functions: pack("3I", 0, 12, 0x100) + record,
            function_data: call,
        }
        yield laid_out(parts)


def dotnet():
    """An assembly with a type, a nested type, and a method of each."""
    rows = {
        0: [pack("5H", 0, 1, 0, 0, 0)],
        2: [pack("I5H", 1, 5, 1, 0, 1, 1), pack("I5H", 2, 10, 0, 0, 1, 2)],
        6: [pack("I5H", 0, 0, 0, 16, 0, 1)] * 2,
        32: [pack("I4HI3H", 0, 1, 0, 0, 0, 0, 0, 1, 0)],
        41: [pack("2H", 2, 1)],
    }
    tables = pack("I4BQQ", 0, 2, 0, 0, 1, sum(1 << table for table in rows), 0)
    tables += b"".join(pack("I", len(table)) for table in rows.values())
    tables = padded(tables + b"".join(row for table in rows.values() for row in table))
    strings = b"\0App\0Type\0Inner\0Run\0"
    root = (
        b"BSJB" + pack("HHII4sHH", 1, 1, 0, 4, b"v4", 0, 2) + pack("II4s", 64, len(tables), b"#~")
    )
    root += pack("II12s", 64 + len(tables), len(strings), b"#Strings")
    metadata = laid_out({0: root, 64: tables + strings})
    unwind = bytes([1, 9, 4, 0, 9, 0x01, 0x20, 0, 2, 0x30, 1, 0x50]).ljust(48, b"\0")
    epilogue = bytes([0x48, 0x83, 0xC4, 0x20, 0x5B, 0x5D, 0xC3]).ljust(16, b"\0")
    parts = {
        0: b"MZ",
        0x3C: pack("I4sHH12xHHH", 0x40, b"PE", 0x14C, 1, 224, 0, 0x10B),
        0x58 + 96 + 14 * 8: pack("II", 0x160, 16),
        0x58 + 224: pack("8s4I", b".text", 0x200, 0x160, 0x200, 0x160),
        0x160: pack("8xII", 0x170, len(metadata)),
        0x170: metadata + unwind + epilogue,
    }
    yield laid_out(parts)


def report():
    whole = json.loads(EVERY_FIELD.read_text())
    whole["processes"][0]["stacks"][0]["frames"][3]["repeat"]["times"] = 5
    one = compact(whole)
    later = compact(whole).replace(b'"time":"20', b'"time":"21')
    yield from (one + b" " * options for options in range(16))
    yield from (one + compact(on_host(whole, "other", 0x1000)), one + later)
    yield from (gzip.compress(one, mtime=0), b"[" + one + b"]", b"log: " + one + b"more\n")
    yield one.decode().encode("utf-16")


def changes_to(commands):
    """Saves a core of each command, and yields changes for fibers.c to make to them."""
    chance = random.Random(1)
    for number, command in enumerate(commands):
        with Target(*command, env={}) as target:
            target.read_until()
            wait_asleep(target.pid)
            gdb = [need("gdb"), "-nx", "-batch", "-readnever", "-p", str(target.pid)]
            subprocess.run([*gdb, "-ex", f"gcore {number}.core"], check=True, capture_output=True)
        for mode in (0, 1):
            for count in (0, 20, 200):
                yield bytes([2 * number + mode]) + chance.randbytes(12 * count)


def fibers():
    switches = [["-DSWITCH_UCONTEXT"], ["-DSWITCH_FCONTEXT", "-lboost_context"], []]
    programs = [build("fibers/scheduler.c", *s) for s in [*switches, ["-DSWITCH_IN_RECORD"]]]
    return changes_to([program, 8, 1, "park"] for program in programs)


def registry():
    include = f"-I{ROOT / 'include'}"
    example = build(ROOT / "examples/registry.c", include)
    return changes_to([[example], [build("registry/published.c", include), "states"]])


def main(harness):
    makers = [core, expression, pclntab, dotnet, report, fibers, registry]
    make = {maker.__name__: maker for maker in makers}.get(harness, list)
    Path("seeds").mkdir(exist_ok=True)
    for number, seed in enumerate(make()):
        Path(f"seeds/{number}").write_bytes(seed)


if __name__ == "__main__":
    main(sys.argv[1])
