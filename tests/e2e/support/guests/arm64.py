"""An aarch64 guest's programs: Debian's, and a stackdump that is built across."""

import compileall

from ..debian import run, unpack_root
from ..paths import CACHE, ROOT
from ..programs import exclusive, made_once

BUILD = ROOT / "build-arm64"
# For one test of each runtime.
FEW_PACKAGES = """
bash coreutils dash libc-bin mount util-linux python3-jsonschema python3-pytest libarchive13
libcapstone4 libdeflate0 libdw1 libisal2 libjson-c5 libseccomp2 libunwind8 libboost-context1.74-dev
libstdc++6 nodejs openjdk-17-jre-headless php8.2-cli ruby
""".split()
MORE_PACKAGES = """
binutils diffutils elfutils findutils gdb grep gzip libabsl-dev libboost-fiber1.74-dev libc6-dbg
libcmocka0 libgomp1 libh2-java libhikaricp-java libjemalloc2 libpcl1-dev libpth-dev libsqlite3-dev
libtcmalloc-minimal4 mawk nginx-light openjdk-17-jdk-headless procps python3-aiohttp python3-dev
python3-gevent python3-greenlet python3-sqlalchemy qemu-utils redis-server sed strace time xz-utils
""".split()


def file_system(is_whole):
    root = CACHE / ("arm64-whole" if is_whole else "arm64")
    with made_once(root) as needed:
        if needed:
            unpack_root(root, "arm64", "bookworm", FEW_PACKAGES + MORE_PACKAGES * is_whole)
            # It is the same Python as this one, and compiles twenty times more slowly in there.
            for library in root.glob("usr/lib/python3*"):
                compileall.compile_dir(library, stripdir=root, prependdir="/", quiet=2)
    return root


def build_stackdump(is_whole):
    script = """source scripts/lib/setup.sh; source scripts/lib/target.sh; choose_target arm64
        configure "$0" "${target_options[@]}" -Dwerror=true -Ddebug=false
        ninja -C "$0" stackdump hung-server "$@" """
    with exclusive(BUILD):
        run("bash", "-ec", script, BUILD, *["unit-tests"] * is_whole, cwd=ROOT)
    return BUILD
