"""Cores as systems really write and store them."""

import os
import shutil
import struct
import subprocess

import pytest
from support.cores import gcore, kernel_core, read_core
from support.processes import wait_asleep
from support.programs import I386, build, need
from support.reports import functions, stackdump, warning_codes
from support.runtimes.golang import build_go

FILE_NOTE = struct.pack("<I", 0x46494C45) + b"CORE\0\0\0\0"


def names(core, *arguments, status=0):
    (process,) = read_core(core, *arguments, status=status)["processes"]
    return [functions(process, thread) for thread in process["threads"]]


@pytest.fixture
def core_of(start, tmp_path):
    def make(program):
        target = start(program, cwd=tmp_path)
        wait_asleep(target.pid, 11)
        return kernel_core(target, tmp_path)

    return make


@pytest.mark.parametrize("flags", [(), I386], ids=["x86-64", "i386"])
def test_the_fatal_signal_is_at_the_top(start, tmp_path, flags):
    target = start(build("systems/dying.c", *flags), "crash", cwd=tmp_path)
    assert "signal" not in read_core(gcore(target, tmp_path))["processes"][0]
    core = kernel_core(target, tmp_path, kill=target.send)
    (process,) = read_core(core)["processes"]
    tid = process["threads"][1]["tid"]
    assert process["signal"] == {"name": "SIGSEGV", "tid": tid, "address": "0x1234"}
    heading = stackdump("--core", core).stdout.split("\n\n")[0]
    assert f"KILLED by SIGSEGV at address 0x1234, in thread {tid}, in store (dying.c:" in heading


def test_a_signal_that_was_sent_has_no_address(core_of):
    (process,) = read_core(core_of(build("hung_server.c")))["processes"]
    assert (process["signal"]["name"], "address" in process["signal"]) == ("SIGXCPU", False)


@pytest.mark.parametrize("tool", ["zstd", "xz", "lz4", "gzip"])
def test_a_compressed_core(core_of, tmp_path, tool):
    core, packed = core_of(build("hung_server.c")), tmp_path / "packed"
    contents = subprocess.run([need(tool), "-1", "-c", core], capture_output=True).stdout
    packed.write_bytes(contents)
    assert names(packed) == names(core)
    result = stackdump("--core", packed, env={**os.environ, "TMPDIR": str(tmp_path / "absent")})
    assert result.returncode == 2 and "set TMPDIR" in result.stderr


def test_mappings_out_of_order(core_of):
    core = core_of(build("hung_server.c"))
    expected, image = names(core), bytearray(core.read_bytes())
    table = image.index(FILE_NOTE) + len(FILE_NOTE) + 16
    (count,) = struct.unpack_from("<Q", image, table - 16)
    entries = [image[table + 24 * i :][:24] for i in range(count)]
    paths = image[table + 24 * count :][: 4096 * count].split(b"\0")[:count]
    backwards = b"".join(reversed(entries)) + b"\0".join(reversed(paths))
    image[table : table + len(backwards)] = backwards
    # The first program header is that of the notes.
    (headers,) = struct.unpack_from("<H", image, 56)
    loads = [image[64 + 56 * i : 64 + 56 * (i + 1)] for i in range(1, headers)]
    image[64 + 56 : 64 + 56 * headers] = b"".join(reversed(loads))
    core.write_bytes(image)
    assert names(core) == expected


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-static",), I386], ids=" ".join)
def test_a_core_that_lists_no_files(core_of, flags):
    core = core_of(build("hung_server.c", *flags))
    expected = names(core)
    core.write_bytes(core.read_bytes().replace(FILE_NOTE, b"NONE" + FILE_NOTE[4:], 1))
    assert names(core) == expected and "add_row" in expected[1]


@pytest.mark.parametrize("flags", [(), ("-no-pie",)], ids=" ".join)
def test_a_program_that_patchelf_has_rewritten(core_of, tmp_path, flags):
    program = shutil.copy(build("hung_server.c", *flags), tmp_path)
    subprocess.run([need("patchelf"), "--set-rpath", "/absent" * 100, program], check=True)
    loader = "/lib64" + "/../lib64" * 20 + "/ld-linux-x86-64.so.2"
    subprocess.run([need("patchelf"), "--set-interpreter", loader, program], check=True)
    assert "add_row" in names(core_of(program))[1]


def test_a_file_without_a_build_id_is_matched_by_its_bytes(core_of, tmp_path):
    original = build("hung_server.c", "-Wl,--build-id=none")
    program = shutil.copy(original, tmp_path)
    core = core_of(program)
    os.utime(core, (0, 0))
    assert "add_row" in names(core)[1]
    shutil.copy(build("hung_server.c", "-Wl,--build-id=none", "-O0"), program)
    assert "build_id_mismatch" in warning_codes(read_core(core, status=1)["processes"][0])


def test_a_missing_library_has_one_note_that_says_where_to_put_it(start, tmp_path):
    library = shutil.copy(build("symbols/library.c", "-shared", "-fPIC", name="lib.so"), tmp_path)
    target = start(build("symbols/host.c", "-ldl"), "plain", library)
    wait_asleep(target.pid)
    core = gcore(target, tmp_path)
    (tmp_path / "kept").mkdir()
    shutil.move(library, tmp_path / "kept")
    (process,) = read_core(core, status=1)["processes"]
    (note,) = (w["message"] for w in process["warnings"] if "lib.so" in w["message"])
    assert "copy it into a directory, and give that with --debuginfo-path" in note
    read_core(core, "--debuginfo-path", tmp_path / "kept")


@pytest.mark.parametrize("moves", [True, False], ids=["moved", "lost"])
def test_go_with_its_function_data_in_another_word(start, tmp_path, moves):
    program = build_go("system")
    target = start(program, cwd=tmp_path)
    core = gcore(target, tmp_path)

    def inlined(status):
        (process,) = read_core(core, status=status)["processes"]
        return sum(frame["inlined"] for stack in process["stacks"] for frame in stack["frames"])

    expected, image = inlined(0), core.read_bytes()
    symbols = subprocess.check_output([need("nm"), program], text=True).splitlines()
    address = {line.split()[-1]: line.split()[0] for line in symbols}
    data = int(address.get("go.func.*") or address["go:func.*"], 16)
    before = struct.pack("<QQ", int(address["runtime.rodata"], 16), data)
    assert image.count(before) == 1
    core.write_bytes(image.replace(before, struct.pack("<QQ", data if moves else 0, data + 64)))
    assert inlined(0) == expected if moves else inlined(1) < expected
