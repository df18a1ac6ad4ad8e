"""Debian's kernels under qemu. The guest sees this machine's files, and its writes stay its own."""

import lzma
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .debian import archive, run
from .paths import BUILD, CACHE, ROOT, TARGETS
from .processes import Target
from .programs import build, made_once, missing, need

# The suite, and the package if it is not that suite's usual kernel.
KERNELS = {
    "5.10": ("bullseye", None),
    "6.1": ("bookworm", None),
    "6.12": ("trixie", None),
    "6.16.12": ("trixie-backports", "linux-image-6.16.12+deb13-amd64"),
}
# Those that a kernel has built in are left out.
MODULES = "virtio_pci 9pnet_virtio 9p overlay fuse unix_diag tcp_diag udp_diag".split()
# Every test prints a line, and none takes this long. So a silent guest has hung.
SILENCE = 600

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mkdir /host /changes /new
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t tmpfs changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /new
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup /new/sys/fs/cgroup
echo +memory +cpu > /new/sys/fs/cgroup/cgroup.subtree_control
mkdir /new/freezer
mount -t cgroup -o freezer freezer /new/freezer
mount -t devtmpfs dev /new/dev
mkdir /new/dev/pts /new/dev/shm /new/scratch
mount -t devpts -o ptmxmode=666 pts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
mount -t tmpfs scratch /new/scratch
ln -s /proc/self/fd /new/dev/fd
ip link set lo up
# Before Linux 5.11 a target that is not root has no other way to use it.
echo 1 > /new/proc/sys/vm/unprivileged_userfaultfd
cp /job /new/scratch/job
exec switch_root /new /bin/sh -c 'sh /scratch/job </dev/null 2>&1; echo "=status $?"; sleep inf'
"""


def _copy_module(name, files, directory):
    """After those that it needs, and numbered in that order."""
    if name not in files:
        return
    path = files.pop(name)
    code = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    for needed in re.search(rb"depends=([^\0]*)", code)[1].decode().split(","):
        _copy_module(needed, files, directory)
    (directory / f"{len(list(directory.iterdir())):02}-{name}.ko").write_bytes(code)


def _unpack(version, directory):
    suite, package = KERNELS[version]
    (directory / "modules").mkdir(parents=True)
    with archive("amd64", suite) as debian:
        package = package or debian.image_of("linux-image-amd64")
        if package not in debian.ask("pkgnames", package).split():
            missing(f"Debian no longer has Linux {version}")
        debian.get("download", package)
        tree = debian.downloads / "tree"
        run("dpkg-deb", "-x", *debian.packages(), tree)
        shutil.copy(next(tree.glob("boot/vmlinuz-*")), directory / "vmlinuz")
        files = {path.name.partition(".")[0]: path for path in tree.rglob("*.ko*")}
        for name in MODULES:
            _copy_module(name, files, directory / "modules")


def _installed(version):
    directory = CACHE / "kernels" / version
    with made_once(directory) as needed:
        if needed:
            _unpack(version, directory)
    return directory


def _write_initrd(kernel, command, path):
    root = path.parent / "root"
    shutil.copytree(kernel / "modules", root / "modules")
    (root / "bin").mkdir()
    shutil.copy(need("busybox"), root / "bin")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    settings = {
        "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "LANG": "C.UTF-8",
        "TMPDIR": "/scratch",
        "STACKDUMP_BUILD": BUILD,
        "STACKDUMP_EMULATED": "1",
        "CI": "true",
    }
    words = ["env", *(f"{key}={value}" for key, value in settings.items()), *map(str, command)]
    steps = [
        shlex.quote(str(build("capture/keep_perf.c"))),
        "echo 1 > /sys/devices/system/cpu/cpu1/online",
        f"cd {shlex.quote(str(ROOT))}",
        shlex.join(words),
    ]
    (root / "job").write_text(" && ".join(steps) + "\n")
    run("sh", "-c", f"find . | {need('cpio')} -o -H newc -R 0:0 > {path}", cwd=root)


@dataclass
class Outcome:
    status: int
    output: str


def run_in_guest(version, *command, on_line=lambda line: None):
    """Boots the kernel with its own defaults, and runs the command as root in the checkout."""
    kernel = _installed(version)
    # Compiling is twenty times slower in there.
    for source in TARGETS.glob("capture/*.c"):
        if "int main(" in source.read_text():
            build(source)
    with TemporaryDirectory(prefix="stackdump-guest-") as directory:
        initrd = Path(directory) / "initrd"
        _write_initrd(kernel, command, initrd)
        with Target(
            *["setpriv", "--pdeathsig", "KILL", need("qemu-system-x86_64")],
            *["-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "3G", "-nic", "none"],
            *["-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot"],
            "-virtfs",
            "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            *["-kernel", kernel / "vmlinuz", "-initrd", initrd],
            *["-append", "console=ttyS0 quiet panic=-1 oops=panic softlockup_panic=1 maxcpus=1"],
        ) as qemu:
            lines = []
            while not (line := qemu.read_line(SILENCE).rstrip("\r")).startswith("=status "):
                lines.append(line)
                on_line(line)
    return Outcome(int(line.split()[1]), "\n".join(lines))


def pytest_in_guest(version, *arguments, **options):
    quiet = ["-v", "--tb=short", "--color=no", "-p", "no:cacheprovider", "-p", "no:xdist"]
    return run_in_guest(version, "/usr/bin/python3", "-m", "pytest", *quiet, *arguments, **options)
