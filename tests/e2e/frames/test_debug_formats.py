"""The same names, lines and inlined calls, however the debug information is kept."""

import lzma
import os
import re
import socket
import subprocess
import tempfile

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
    section_headers,
    split_debug,
    warnings_of,
)
from support.paths import STACKDUMP, TARGETS
from support.processes import wait_asleep, wait_until
from support.programs import build, need, need_root
from support.reports import in_order, parse_report, stackdump

CHAIN = "symbols/chain.c"
NAMELESS = [None] * 4


@pytest.fixture
def chain(tmp_path):
    return copy(build(CHAIN), tmp_path / "chain")


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ""),
        ("gcc", "-O0"),
        ("gcc", "-gdwarf-2"),
        ("gcc", "-gdwarf-4"),
        ("gcc", "-gdwarf64"),
        ("gcc", "-flto"),
        ("gcc", "-no-pie"),
        ("gcc", "-gsplit-dwarf"),
        ("gcc", "-gsplit-dwarf -gdwarf-4"),
        ("gcc", "-gsplit-dwarf -gz"),
        ("gcc", "-ffunction-sections -Wl,--gc-sections"),
        ("gcc", "-Wl,--compress-debug-sections=zlib"),
        ("gcc", "-Wl,--compress-debug-sections=zlib-gnu"),
        ("gcc", "-Wl,--compress-debug-sections=zstd"),
        ("clang", ""),
        ("clang", "-gdwarf-4"),
        ("clang", "-gline-tables-only"),
        ("clang", "-gsplit-dwarf"),
        ("clang", "-flto -fuse-ld=lld"),
    ],
)
def test_every_format_gives_the_same_frames(start, compiler, flags):
    process = dump_asleep(start(build(CHAIN, *flags.split(), compiler=compiler)))
    assert_whole_chain(process)
    assert not any("chain" in warning["message"] for warning in process["warnings"])


def test_discarded_code_lends_no_lines(start, tmp_path):
    # The linker leaves this function's line rows at address 0, from where they reach the real code.
    unused = "void unused(volatile int *count) {\n" + "++*count;\n" * 2000 + "}\n"
    (tmp_path / "unused.h").write_text(unused)
    flags = ["-g", "-O1", "-ffunction-sections", "-Wl,--gc-sections", "-include", "unused.h"]
    run(
        "gcc", *flags, "-D_GNU_SOURCE", f"-I{TARGETS}", TARGETS / CHAIN, "-o", "chain", cwd=tmp_path
    )
    found = frames_in(dump_asleep(start(tmp_path / "chain")), "chain")
    assert [frame["function"] for frame in found[:5]] == [
        "park",
        "inner",
        "middle",
        "outer",
        "main",
    ]
    assert not any("unused.h" in (frame.get("file") or "") for frame in found)


@pytest.mark.parametrize("separate", [False, True])
def test_debug_frame_alone_unwinds(start, tmp_path, separate):
    program = copy(build(CHAIN, "-fno-asynchronous-unwind-tables"), tmp_path / "chain")
    assert ".debug_frame" in section_headers(program.read_bytes())
    if separate:
        split_debug(program, tmp_path / "chain.debug")
    process = dump_asleep(start(program))
    assert_whole_chain(process)
    assert {frame["via"] for frame in frames_in(process, "chain")} == {"cfi"}


@pytest.mark.parametrize("place", ["chain.debug", ".debug/chain.debug"])
@pytest.mark.parametrize("identity", ["sha1", "none"])
def test_debuglink(start, tmp_path, place, identity):
    program = copy(build(CHAIN, f"-Wl,--build-id={identity}"), tmp_path / "chain")
    split_debug(program, tmp_path / place)
    assert_whole_chain(dump_asleep(start(program)))


@pytest.mark.parametrize("identity, cause", [("sha1", "build ID"), ("none", "checksum")])
def test_debug_file_of_another_build_is_refused(start, tmp_path, identity, cause):
    program = copy(build(CHAIN, f"-Wl,--build-id={identity}"), tmp_path / "chain")
    debug_file = split_debug(program, tmp_path / "chain.debug")
    copy(build(CHAIN, "-O0"), debug_file)
    process = dump_asleep(start(program))
    assert names_in(process, "chain") == NAMELESS
    assert re.search(f"{debug_file}.*{cause} differs", warnings_of(process, "debuginfo_unusable"))


def test_debuginfo_path(start, tmp_path, chain):
    split_debug(chain, build_id_path(tmp_path / "store", chain), link=False)
    target = start(chain)
    process = dump_asleep(target)
    assert names_in(process, "chain") == NAMELESS
    assert str(chain) in warnings_of(process, "debuginfo_missing")
    assert_whole_chain(dump_asleep(target, "--debuginfo-path", f"/nowhere::{tmp_path}/store"))


def test_unstripped_copy_in_debuginfo_path(start, chain):
    run("strip", chain)
    assert_whole_chain(dump_asleep(start(chain), "--debuginfo-path", build(CHAIN).parent))


@pytest.mark.parametrize("by_build_id", [True, False])
def test_debug_file_in_the_targets_root(start, tmp_path, by_build_id):
    need_root()
    program = copy(build("symbols/jailed.c"), tmp_path / "bin" / "jailed")
    store = tmp_path / "usr/lib/debug"
    split_debug(program, build_id_path(store, program) if by_build_id else store / "bin/j.debug")
    park = frames_in(dump_asleep(start(program, tmp_path)), "jailed")[0]
    assert park["function"] == "park" and park["line"]


def test_dwz(start, tmp_path, chain):
    shared = tmp_path / "shared.debug"
    run("dwz", "-m", shared, "-r", chain, copy(chain, tmp_path / "twin"))
    assert ".gnu_debugaltlink" in section_headers(chain.read_bytes())
    target = start(chain)
    assert_whole_chain(dump_asleep(target))

    shared.unlink()
    process = dump_asleep(target)
    assert in_order(["park", "outer", "main"], names_in(process, "chain"))
    assert "shared.debug" in warnings_of(process, "debuginfo_missing")


def test_split_dwarf_that_is_stale_or_moved(start, tmp_path):
    def compile_chain(*flags):
        source = [f"-I{TARGETS}", "-D_GNU_SOURCE", TARGETS / CHAIN]
        run("gcc", "-g", "-gsplit-dwarf", *flags, *source, cwd=tmp_path)

    compile_chain("-O2", "-o", "chain")
    target = start(tmp_path / "chain")
    (dwo,) = tmp_path.glob("*.dwo")
    copy(dwo, tmp_path / "moved" / dwo.name)
    compile_chain("-O0", "-c", "-o", dwo.with_suffix(".o"))

    process = dump_asleep(target)
    assert names_in(process, "chain") == ["park", "outer", "main", "_start"]
    assert re.search(f"{dwo}.*another build", warnings_of(process, "debuginfo_unusable"))
    assert_whole_chain(dump_asleep(target, "--debuginfo-path", tmp_path / "moved"))


@pytest.mark.parametrize(
    "compiler, version, packer",
    [("gcc", 4, "dwp"), ("clang", 4, "llvm-dwp"), ("clang", 5, "llvm-dwp")],
)
def test_split_dwarf_package(start, tmp_path, compiler, version, packer):
    flags = ["-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-D_GNU_SOURCE", f"-I{TARGETS}"]
    run(compiler, *flags, "-c", TARGETS / "symbols/library.c", TARGETS / CHAIN, cwd=tmp_path)
    run(compiler, "library.o", "chain.o", "-o", "chain", cwd=tmp_path)
    run(packer, "-o", "chain.dwp", "library.dwo", "chain.dwo", cwd=tmp_path)
    for dwo in tmp_path.glob("*.dwo"):
        dwo.unlink()
    assert_whole_chain(dump_asleep(start(tmp_path / "chain")))


def test_gnu_debugdata(start, tmp_path, chain):
    symbols = tmp_path / "symbols"
    run("objcopy", "--only-keep-debug", chain, symbols)
    run("objcopy", "--strip-debug", symbols)
    symbols.write_bytes(lzma.compress(symbols.read_bytes(), preset=0))
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={symbols}", chain)
    assert names_in(dump_asleep(start(chain)), "chain") == ["park", "outer", "main", "_start"]


@pytest.mark.parametrize(
    "compiler, flags",
    [("g++", ""), ("g++", "-flto"), ("g++", "-gsplit-dwarf"), ("clang++", "")],
)
def test_cxx_names_are_qualified(start, compiler, flags):
    program = build("symbols/scopes.cc", *flags.split(), compiler=compiler)
    assert names_in(dump_asleep(start(program)), "scopes")[:6] == [
        "(anonymous namespace)::park",
        "store::Index<int>::find",
        "store::Table::Row::lock",
        "store::Table::insert::{lambda}::operator()",
        "store::Table::insert",
        "main",
    ]


@pytest.mark.parametrize(
    "flags, name",
    [("-g0", "store::Table::insert(int, char const*)"), ("-g1", "store::Table::insert")],
)
def test_cxx_names_from_symbols(start, flags, name):
    program = build("symbols/scopes.cc", "-g0", flags)
    assert name in names_in(dump_asleep(start(program)), "scopes")


def test_rust_names(start, tmp_path):
    program = tmp_path / "scopes"
    run("rustc", "-g", TARGETS / "symbols/scopes.rs", "-o", program)
    run("objcopy", "--strip-debug", program, tmp_path / "scopes-bare")
    for each in (program, tmp_path / "scopes-bare"):
        names = [re.sub("[<>]", "", name or "") for name in names_in(dump_asleep(start(each)), "")]
        assert in_order(["scopes::store::Table::insert", "scopes::main", "main"], names)


@pytest.mark.parametrize(
    "debug, name", [("-g", "store.Table.insert"), ("-g0", "store.Table.insert(int)")]
)
def test_d_names(start, tmp_path, debug, name):
    run("gdc", debug, "-fno-druntime", TARGETS / "symbols/scopes.d", "-o", tmp_path / "scopes")
    assert names_in(dump_asleep(start(tmp_path / "scopes")), "scopes")[0] == name


def client_environment(tmp_path, port):
    direct = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    cache = tempfile.mkdtemp(dir=tmp_path)  # New each time, since it remembers failures too.
    return {**direct, "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "DEBUGINFOD_CACHE_PATH": cache}


def test_debuginfod(start, tmp_path, chain):
    need_root()
    split_debug(chain, tmp_path / "served" / "chain.debug", link=False)
    # The server cannot be told to listen on loopback alone, so it gets a network of its own.
    script = f'{need("ip")} link set lo up && echo ready && exec "$@"'
    serve = [need("debuginfod"), "-p", "8002", "-d", ":memory:", "-F", tmp_path / "served"]
    server = start("unshare", "--net", "sh", "-c", script, "-", *serve, stderr=subprocess.DEVNULL)
    inside = ["--target", server.pid, "--net"]

    def has_scanned():
        find = [*inside, need("debuginfod-find"), "debuginfo", build_id(chain)]
        probe = client_environment(tmp_path, 8002)
        return stackdump(*find, program="nsenter", env=probe).returncode == 0

    def dump_inside(*arguments):
        command = [*inside, STACKDUMP, "-p", target.pid, "-f", "json", *arguments]
        result = stackdump(*command, program="nsenter", env=client_environment(tmp_path, 8002))
        return parse_report(result.stdout)["processes"][0]

    target = start(chain)
    wait_asleep(target.pid)
    wait_until(has_scanned, "debuginfod has the file")
    assert names_in(dump_inside(), "chain") == NAMELESS
    assert_whole_chain(dump_inside("--debuginfod"))


def test_debuginfod_that_never_answers(start, tmp_path, chain):
    run("strip", chain)
    target = start(chain)
    reader, terminal = os.openpty()
    with socket.create_server(("127.0.0.1", 0)) as silent, open(reader, "rb", 0) as shown:
        environment = {**client_environment(tmp_path, silent.getsockname()[1]), "TERM": "xterm"}
        arguments = ["--debuginfod", "--timeout", "3s"]
        process = dump_asleep(target, *arguments, env=environment, stderr=terminal)
        os.close(terminal)
        assert b"fetching debug information for chain" in shown.read(4096)
    assert re.search(
        f"{chain}.*(in time|did not answer)", warnings_of(process, "debuginfod_failed")
    )
    assert "__libc_start_main" in " ".join(map(str, names_in(process, "libc.so")))


def test_debuginfod_without_a_server(start, chain):
    run("strip", chain)
    process = dump_asleep(start(chain), "--debuginfod")
    assert "set DEBUGINFOD_URLS" in warnings_of(process, "debuginfod_failed")
