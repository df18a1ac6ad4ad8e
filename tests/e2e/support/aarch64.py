"""Cross-building for aarch64, and a qemu-system machine to run it in: qemu-user has no ptrace."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass

from .debian import archive, run
from .paths import CACHE, ROOT, TARGETS
from .processes import Target, wait_until
from .programs import BUILT, exclusive, made_once, need

SYSROOT = CACHE / "aarch64-root"
TRIPLE = "aarch64-linux-gnu"
COMPILE = [f"--target={TRIPLE}", f"--sysroot={SYSROOT}"]
TOOLS = ["bash", "busybox-static", "libboost-context1.74-dev", "libstdc++-12-dev", "python3.11"]


def _unpack_packages():
    SYSROOT.mkdir(parents=True)
    build = (ROOT / "scripts/packages/build.txt").read_text().split()
    libraries = [name for name in build if name.endswith("-dev")]
    with archive("arm64") as debian:
        debian.get("install", "--download-only", "--no-install-recommends", *libraries, *TOOLS)
        debian.get("download", debian.image_of("linux-image-cloud-arm64"))
        for package in debian.packages():
            run("dpkg-deb", "-x", package, SYSROOT)
    for link in SYSROOT.glob("usr/lib/**/*.so"):
        if link.is_symlink() and os.path.isabs(target := os.readlink(link)):
            link.unlink()
            link.symlink_to(os.path.relpath(f"{SYSROOT}{target}", link.parent))


def sysroot():
    with made_once(SYSROOT) as needed:
        if needed:
            _unpack_packages()
    return SYSROOT


def _configure(directory):
    directory.mkdir(exist_ok=True)
    search = [f"{sysroot()}/usr/{place}/pkgconfig" for place in (f"lib/{TRIPLE}", "share")]
    (directory / "cross.ini").write_text(
        f"[binaries]\nc = {[need('clang'), *COMPILE]}\nc_ld = 'lld'\nar = 'ar'\n"
        "pkgconfig = 'pkg-config'\n"
        f"[properties]\nsys_root = '{SYSROOT}'\npkg_config_libdir = {search}\n"
        "needs_exe_wrapper = true\n"
        "[host_machine]\nsystem = 'linux'\ncpu_family = 'aarch64'\ncpu = 'aarch64'\n"
        "endian = 'little'\n"
    )
    options = ["-Dwerror=true", "-Doptimization=1", "-Ddebug=false"]
    run("meson", "setup", directory, ROOT, "--cross-file", directory / "cross.ini", *options)


def cross_build_stackdump():
    """The build directory, which has stackdump and hung-server."""
    directory = BUILT / "aarch64"
    with exclusive(directory):
        if not (directory / "build.ninja").exists():
            _configure(directory)
        run("ninja", "-C", directory, "stackdump", "hung-server")
    return directory


def cross_build(source, output, *flags):
    compiler = need("clang++" if source.endswith(".cc") else "clang")
    common = ["-g", "-O2", "-pthread", "-D_GNU_SOURCE", "-fuse-ld=lld"]
    includes = [f"-I{TARGETS}", f"-I{ROOT}/include"]
    sysroot()
    run(compiler, *COMPILE, *common, *includes, TARGETS / source, "-o", output, *flags)


def _add_libraries(root, names):
    for name in names:
        if not (root / "lib" / name).exists():
            found = [
                *SYSROOT.glob(f"lib/{TRIPLE}/{name}"),
                *SYSROOT.glob(f"usr/lib/{TRIPLE}/{name}"),
            ]
            _add_libraries(root, _needed_by(shutil.copy(found[0], root / "lib" / name)))


def _needed_by(path):
    dynamic = subprocess.run(["readelf", "-d", path], capture_output=True, text=True).stdout
    return re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)


INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
ln -s /proc/self/fd /dev/fd
chmod 755 /
chmod 1777 /tmp
stty raw -echo
echo booted
# On a terminal the shell would prompt, and would lose what it writes just as a child ends.
# cat would splice, and hold the pipe's lock while it waits.
dd bs=4096 | sh | dd bs=4096
"""


@dataclass
class Outcome:
    status: int
    output: str


class Machine:
    """Boots with the directory `root` as its file system, and runs shell commands."""

    def __init__(self, root):
        for directory in "bin", "dev", "etc", "lib", "proc", "tmp":
            (root / directory).mkdir(exist_ok=True)
        for tool in "bash", "busybox":
            shutil.copy(sysroot() / "bin" / tool, root / "bin")
        for program in [path for path in root.rglob("*") if path.is_file()]:
            _add_libraries(root, _needed_by(program))
        loaded = ["libcapstone.so.?", "libunwind-aarch64.so.?"]
        _add_libraries(root, [next(SYSROOT.glob(f"usr/lib/{TRIPLE}/{n}")).name for n in loaded])
        (root / "etc/passwd").write_text("user:x:1000:1000::/tmp:/bin/sh\n")
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)
        run("sh", "-c", f"find . | {need('cpio')} -o -H newc -R 0:0 > ../initrd", cwd=root)

        self.qemu = Target(
            need("qemu-system-aarch64"),
            *["-M", "virt", "-cpu", "max,pauth-impdef=on", "-smp", "2", "-m", "1G", "-nic", "none"],
            *["-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot"],
            *["-kernel", next(SYSROOT.glob("boot/vmlinuz-*")), "-initrd", root.parent / "initrd"],
            *["-append", "console=ttyAMA0 quiet loglevel=1 panic=-1"],
        )

    def __enter__(self):
        try:
            self.qemu.read_until("booted")
        except BaseException:
            self.qemu.end()
            raise
        return self

    def __exit__(self, *_):
        self.qemu.end()

    def run(self, command, user=False):
        if user:
            command = f"su user -c {shlex.quote(command)}"
        self.qemu.send(f"{{ {command}\n}} </dev/null 2>&1; printf '\\n=status %d\\n' $?")
        *lines, last = self.qemu.read_until("=status ")
        return Outcome(int(last.split()[1]), "\n".join(lines).strip())

    def start(self, command, user=False, settles=True):
        """The ID of a target that has said that it is ready and, if it settles, is asleep."""
        script = f"sleep 9999 | {command} >/tmp/said 2>&1 & echo $!"
        self.run("rm -f /tmp/said")
        pid = int(self.run(script, user).output)
        wait_until(lambda: "ready" in self.run("cat /tmp/said").output, "it is ready")
        if settles:
            self.wait_asleep(pid)
        return pid

    def states(self, pid):
        return set(re.findall(r"\) (\w) ", self.run(f"cat /proc/{pid}/task/*/stat").output))

    def wait_asleep(self, pid):
        wait_until(lambda: "R" not in self.states(pid), "it sleeps")
