"""Usage: make_seeds.py HARNESS. Fills the working directory: seeds/, and any cores to change."""

import gzip
import json
import lzma
import random
import shutil
import struct
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from support.cores import gcore, kernel_core
from support.elf import run, section, split_debug
from support.guests import arm64
from support.guests.boot import pytest_in_guest
from support.hangs import wait_quiet
from support.paths import ROOT, TARGETS
from support.processes import Target, wait_asleep
from support.programs import build, need
from support.runtimes.awaits import command as awaits_command
from support.runtimes.dotnet import build_assembly, dotnet_environment, dotnet_root
from support.runtimes.golang import build_go
from support.runtimes.julia import VERSIONS
from support.runtimes.julia import julia as find_julia
from support.runtimes.jvm import command as java_command
from support.runtimes.ownerless import command as ownerless_command
from support.runtimes.python import command as python_command
from support.runtimes.rust import build_rust
from support.runtimes.scripts import SCRIPTS, interpreter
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


def elf_file(kind, machine, segments):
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
        program = elf_file(3, machine, [(1, 5, 0, b""), (4, 4, 0, note(b"GNU", 3, b"build-id"))])
        memory = [(1, 5, BASE, program), (1, 6, 0x7000, bytes(32))]
        yield elf_file(4, machine, [(4, 0, 0, b"".join(notes)), *memory])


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


def proc():
    """Netlink's replies: a Unix socket, and both ends of a TCP connection in each family."""

    def message(body):
        return pack("IHHII", 16 + len(body), 20, 0, 0, 0) + body

    def tcp(family, ports, inode):
        loopback = b"\x7f\0\0\1"
        ends = pack("2H16s16s12x", *ports, loopback, loopback)
        return message(pack("4B", family, 1, 0, 0) + ends + pack("5I", 0, 0, 1, 0, inode))

    attributes = pack("2HI", 8, 2, 99) + pack("2H8s", 12, 0, b"\0server")
    yield message(pack("4BI8x", 1, 1, 1, 0, 1234) + attributes)
    for family in (2, 10):
        yield tcp(family, (80, 5000), 1234) + tcp(family, (5000, 80), 99)


def compile_sample(output, *flags, compiler="g++"):
    small = ["-O1", "-g", "-fPIC", "-nostdlib", "-fno-stack-protector", "-fno-ident"]
    run(compiler, *small, TARGETS / "fuzz/sample.cc", "-o", output, *flags)
    return Path(output)


def elf():
    tight = ["-shared", "-Wl,-e,entry,-z,noseparate-code,-z,norelro,-z,max-page-size=16"]

    def library(*flags):
        return compile_sample("sample.so", *tight, *flags)

    def together(*files):
        return b"--next file--".join(Path(file).read_bytes() for file in files)

    for flags in [
        [
            "-Wl,--hash-style=sysv",
            "-gdwarf-4",
            "-fno-exceptions",
            "-fno-asynchronous-unwind-tables",
        ],
        ["-Wl,--compress-debug-sections=zlib"],
        ["-Wl,--compress-debug-sections=zlib-gnu"],
        ["-Wl,--compress-debug-sections=zstd"],
    ]:
        yield together(library(*flags))
    plain = together(library("-include", ROOT / "include/stackdump/registry.h"))
    only_in_memory = plain[:9] + b"\1" + plain[10:]
    yield from (plain, only_in_memory)
    shutil.copy("sample.so", "twin.so")
    run("dwz", "-m", "shared.debug", "sample.so", "twin.so")
    yield together("sample.so", "shared.debug")
    for build_id in ("sha1", "none"):
        program = library(f"-Wl,--build-id={build_id}")
        yield together(program, split_debug(program, Path("sample.debug")))
    run("objcopy", "--strip-debug", "sample.debug")
    Path("sample.xz").write_bytes(lzma.compress(together("sample.debug"), preset=0))
    run("objcopy", "--add-section=.gnu_debugdata=sample.xz", program)
    yield together(program)

    compile_sample("split.o", "-c", "-gsplit-dwarf", compiler="clang++")
    run("g++", "-nostdlib", *tight, "split.o", "-o", "split.so")
    run("llvm-dwp", "-o", "split.dwp", "split.dwo")
    yield from (together("split.so", "split.dwo"), together("split.so", "split.dwp"))
    for compiler in ("g++", "clang++"):
        compile_sample("jit.o", "-c", compiler=compiler)
        run("objcopy", "--change-section-address=.text=0x10000", "jit.o")
        yield together("jit.o")


def code():
    """Functions and switch routines, after the two bytes that choose the architecture and pc."""
    for flags in ["-O0"], ["-O2"], ["-O2", "-fcf-protection"], ["--target=aarch64-linux-gnu"]:
        text = section(compile_sample("code.o", "-c", *flags, compiler="clang++"), ".text")
        machine = 8 * ("aarch64" in flags[0])
        yield from (bytes([machine + choices, 4 * choices]) + text for choices in range(8))
    for flags in [], ["-DSWITCH_IN_RECORD"]:
        # The routine is at the start, since it is written in assembly.
        text = section(build("fibers/scheduler.c", "-c", *flags), ".text")
        yield bytes(2) + text[:128]
    fcontext = [0xD102C3FF, 0x6D0027E8, 0x6D012FEA, 0x9100001F, 0x9102C3FF, 0xD65F0080]
    yield bytes([8, 0]) + pack("6I", *fcontext)


def save_core(number, command, env, make=kernel_core, settle=wait_asleep):
    """Returns the seed that chooses this core in structures.c, and changes nothing."""
    with TemporaryDirectory(dir=".") as home, Target(*command, env=env, cwd=home) as target:
        target.read_until()
        settle(target.pid)
        make(target, Path(home)).rename(f"{number}.core")
    return bytes([number])


def changes_to(commands):
    """Saves a core of each command, and yields changes for fibers.c to make to them."""
    chance = random.Random(1)
    for number, command in enumerate(commands):
        save_core(number, command, {}, gcore)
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


def julia():
    for number, version in enumerate(VERSIONS):
        command = [find_julia(version), "--startup-file=no", "-O0", TARGETS / "julia/waits.jl"]
        yield save_core(number, command, {"OPENBLAS_NUM_THREADS": "1", "HOME": "."})


def managed():
    java = [need("java"), "-XX:-UsePerfData", "-Xmx16m", "-XX:+UseSerialGC"]
    run("javac", "-d", ".", TARGETS / "managed/Hung.java")
    compiled = ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Hung::third"]
    jit_object = build("jit/compiled.c", "-c", "-fomit-frame-pointer", "-fno-stack-protector")
    commands = [
        [build_go("system")],
        [dotnet_root() / "dotnet", build_assembly("managed/Hung.cs")],
        [*java, *compiled, "-cp", Path.cwd(), "Hung"],
        [build("jit/jit_host.c"), jit_object],
    ]
    for number, command in enumerate(commands):
        # Go ignores the signal that makes the kernel write a core.
        yield save_core(number, command, dotnet_environment(), kernel_core if number else gcore)


def python():
    commands = [
        python_command("3.9", "locks.py", "attributes"),
        python_command("debian", "tasks.py", "locks"),
        python_command("3.12", "greenlets.py"),
        python_command("3.14", "tasks.py", "healthy"),
    ]
    for number, command in enumerate(commands):
        yield save_core(number, command, {}, settle=wait_quiet)


def scripts():
    natives = "--allow-natives-syntax"
    commands = [
        [interpreter("node", "20"), natives, SCRIPTS / "tiers.js", "optimized"],
        [interpreter("node", "22"), natives, SCRIPTS / "tiers.js", "baseline"],
        [interpreter("node", "24"), natives, SCRIPTS / "tiers.js", "maglev"],
        [interpreter("ruby", "system"), SCRIPTS / "hangs.rb"],
        [interpreter("ruby", "3.4"), "--yjit", "--yjit-call-threshold=1", SCRIPTS / "hangs.rb"],
        [interpreter("php", "system"), SCRIPTS / "hangs.php"],
        ["bash", "-c", "ask() {\n echo ready; read -r\n}\nask; exit"],
    ]
    for number, command in enumerate(commands):
        yield save_core(number, command, {"LANG": "C.UTF-8"}, settle=wait_quiet)


def holders():
    Path("with-args").touch()
    mutex = build("jvm/mutex.c", "-shared", "-fPIC")
    commands = [
        [build_go("newest", sources=[TARGETS / "go/locks/main.go"])],
        [dotnet_root() / "dotnet", build_assembly("managed/Locks.cs", "-debug:embedded")],
        [*java_command(17, "Hangs", "-Xmx16m", "-XX:+UseSerialGC"), mutex],
        [*java_command(25, "Virtuals", "-Xmx32m", "-XX:+UseSerialGC"), 20],
        [build_rust("system", "locks")],
        [build_rust("system", "tasks"), 20],
        [build("values/arguments.cc", "-std=c++17")],
    ]
    for number, command in enumerate(commands):
        yield save_core(number, command, dotnet_environment(), kernel_core if number else gcore)


def awaits():
    small_jvm = "25 -Xmx16m -XX:+UseSerialGC"
    programs = [("node", 26), ("dotnet", 10), ("kotlin", small_jvm), ("c++", "g++")]
    for number, program in enumerate(programs):
        yield save_core(number, awaits_command(*program), {})


def ownerless():
    small_jvm = "-Xmx16m", "-XX:+UseSerialGC"
    commands = [
        *(ownerless_command("go", "newest", scene) for scene in ["leaks", "sql-leaked"]),
        ownerless_command("java", 17, "starved", *small_jvm),
        ownerless_command("java", 25, "lost-others", *small_jvm),
        ownerless_command("java", 17, "connections-leaked", *small_jvm),
        ownerless_command("dotnet", 10, "starved"),
        ownerless_command("python", "debian", "lost_queue"),
        ownerless_command("python", "debian", "connections_leaked"),
        [build_rust("system", "tasks"), 0, "blocked"],
    ]
    for number, command in enumerate(commands):
        yield save_core(number, command, {}, kernel_core if number > 1 else gcore)


def aarch64():
    """The core of each runtime's known program, from a guest."""
    with TemporaryDirectory(dir=Path.cwd()) as outbox:
        tests = "tests/e2e/aarch64/test_known_programs.py"
        outcome = pytest_in_guest("6.1-arm64", tests, outbox=outbox)
        assert outcome.status == 0, outcome.output
        for number, saved in enumerate(sorted(Path(outbox).glob("*/core"))):
            saved.rename(f"{number}.core")
            yield bytes([number])
    Path("root").unlink(missing_ok=True)
    Path("root").symlink_to(arm64.file_system(is_whole=False))


def locks():
    plain, libc = build("diagnosis/locks.c"), build("diagnosis/libc_locks.c")
    commands = [
        *([plain, scene] for scene in ["two_cycles", "rwlock_and_join", "events", "suspended"]),
        [plain, "opposite_order", "inheriting"],
        [build("diagnosis/locks.c", compiler="musl-gcc"), "opposite_order", "checked"],
        [libc, "loader", build("diagnosis/plugin.c", "-shared", "-fPIC")],
        [libc, "malloc"],
        [libc, "stdio"],
        [build("diagnosis/processes.c"), "calls"],
    ]
    for number, command in enumerate(commands):
        yield save_core(number, command, {"MALLOC_ARENA_MAX": "1"}, settle=wait_quiet)


def main(harness):
    of_bytes = [code, core, dotnet, elf, expression, pclntab, proc, report]
    of_cores = [fibers, registry, julia, managed, python, scripts, holders, locks]
    of_cores += [awaits, ownerless, aarch64]
    make = {maker.__name__: maker for maker in of_bytes + of_cores}.get(harness, list)
    Path("seeds").mkdir(exist_ok=True)
    for number, seed in enumerate(make()):
        Path(f"seeds/{number}").write_bytes(seed)


if __name__ == "__main__":
    main(sys.argv[1])
