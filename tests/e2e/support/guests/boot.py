"""Debian's kernels under qemu. The guest sees the checkout, and its writes stay its own."""

import lzma
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ..debian import archive, run
from ..paths import BUILD, CACHE, ROOT
from ..processes import Target
from ..programs import build, made_once, missing, need
from . import arm64, host


@dataclass
class Kernel:
    machine: str
    suite: str
    package: str  # or one that depends on it


KERNELS = {
    "5.10": Kernel("x86_64", "bullseye", "linux-image-amd64"),
    "6.1": Kernel("x86_64", "bookworm", "linux-image-amd64"),
    "6.12": Kernel("x86_64", "trixie", "linux-image-amd64"),
    "6.16.12": Kernel("x86_64", "trixie-backports", "linux-image-6.16.12+deb13-amd64"),
    "6.1-arm64": Kernel("aarch64", "bookworm", "linux-image-arm64"),
    "6.12-arm64-16k": Kernel("aarch64", "trixie", "linux-image-arm64-16k"),
}
# Debian's name for it, qemu's options and the kernel's.
MACHINES = {
    "x86_64": ("amd64", "-cpu Nehalem -m 3G", "console=ttyS0 maxcpus=1"),
    # Signatures are made by a cheaper algorithm than the architecture's own.
    "aarch64": (
        "arm64",
        "-M virt -cpu max,pauth-impdef=on,sve128=on,sme=off -m 4G",
        "console=ttyAMA0",
    ),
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
. /settings
mount -t overlay -o "lowerdir=/host$root,upperdir=/changes/upper,workdir=/changes/work" root /new
mkdir -p /new/proc /new/sys /new/dev /new/root /new/tmp /new/outbox
mount -t 9p -o trans=virtio,msize=512000 outbox /new/outbox
chmod 1777 /new/tmp
# The host adds to these, which an overlay would not notice.
for folder in "$checkout" "$cache"; do
    mkdir -p "/new$folder"
    mount -o bind "/host$folder" "/new$folder"
done
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup /new/sys/fs/cgroup
echo +memory +cpu > /new/sys/fs/cgroup/cgroup.subtree_control
mkdir /new/freezer
mount -t cgroup -o freezer freezer /new/freezer
mount -t devtmpfs dev /new/dev
mkdir -p /new/dev/pts /new/dev/shm /new/scratch
mount -t devpts -o ptmxmode=666 pts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
mount -t tmpfs scratch /new/scratch
ln -s /proc/self/fd /new/dev/fd
ip link set lo up
# Before Linux 5.11 a target that is not root has no other way to use it.
echo 1 > /new/proc/sys/vm/unprivileged_userfaultfd
cp /job /new/scratch/job
stty raw -echo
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
    kernel = KERNELS[version]
    (directory / "modules").mkdir(parents=True)
    with archive(MACHINES[kernel.machine][0], kernel.suite) as debian:
        if kernel.package not in debian.ask("pkgnames", kernel.package).split():
            missing(f"Debian no longer has Linux {version}")
        debian.get("download", debian.image_of(kernel.package), "busybox-static")
        tree = debian.downloads / "tree"
        for package in debian.packages():
            run("dpkg-deb", "-x", package, tree)
        shutil.copy(next(tree.glob("**/bin/busybox")), directory)
        shutil.copy(next(tree.glob("boot/vmlinuz-*")), directory / "vmlinuz")
        files = {path.name.partition(".")[0]: path for path in tree.rglob("*.ko*")}
        for name in MODULES:
            _copy_module(name, files, directory / "modules")


def _installed(version):
    directory = CACHE / "guests" / version
    with made_once(directory) as needed:
        if needed:
            _unpack(version, directory)
    return directory


def _job(machine, command, settings):
    settings = {
        "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "LANG": "C.UTF-8",
        "TMPDIR": "/scratch",
        "XDG_CACHE_HOME": CACHE.parent,
        "STACKDUMP_EMULATED": "1",
        **settings,
    }
    words = ["env", *(f"{key}={value}" for key, value in settings.items()), *map(str, command)]
    steps = [f"cd {shlex.quote(str(ROOT))}", shlex.join(words)]
    if machine == "x86_64":
        keep_perf = shlex.quote(str(build("capture/keep_perf.c")))
        steps = [keep_perf, "echo 1 > /sys/devices/system/cpu/cpu1/online", *steps]
    return " && ".join(steps) + "\n"


def _write_initrd(kernel, file_system, job, path):
    root = path.parent / "root"
    shutil.copytree(kernel / "modules", root / "modules")
    (root / "bin").mkdir()
    shutil.copy(kernel / "busybox", root / "bin")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    (root / "job").write_text(job)
    folders = {"root": file_system, "checkout": ROOT, "cache": CACHE}
    lines = [f"{name}={shlex.quote(str(folder))}\n" for name, folder in folders.items()]
    (root / "settings").write_text("".join(lines))
    run("sh", "-c", f"find . | {need('cpio')} -o -H newc -R 0:0 > {path}", cwd=root)


@dataclass
class Outcome:
    status: int
    output: str


def run_in_guest(
    version, *command, is_whole=False, settings=None, outbox=None, on_line=lambda line: None
):
    """Boots the kernel with its own defaults, and runs the command as root in the checkout.

    An x86-64 guest has this machine's programs. An aarch64 one has few, unless it `is_whole`.
    What it writes to /outbox goes to that directory.
    """
    kernel, machine = _installed(version), KERNELS[version].machine
    file_system = "/" if machine == "x86_64" else arm64.file_system(is_whole)
    built = BUILD if machine == "x86_64" else arm64.build_stackdump(is_whole)
    _, hardware, options = MACHINES[machine]
    with TemporaryDirectory(prefix="stackdump-guest-") as directory:
        initrd = Path(directory) / "initrd"
        job = _job(machine, command, {"STACKDUMP_BUILD": built, **(settings or {})})
        _write_initrd(kernel, file_system, job, initrd)
        with Target(
            *["setpriv", "--pdeathsig", "KILL", need(f"qemu-system-{machine}"), *hardware.split()],
            *["-accel", "tcg", "-smp", "2", "-nic", "none"],
            *["-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot"],
            "-virtfs",
            "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            *["-virtfs", f"local,path={outbox or directory},mount_tag=outbox,security_model=none"],
            *["-kernel", kernel / "vmlinuz", "-initrd", initrd],
            *["-append", f"{options} quiet panic=-1 oops=panic softlockup_panic=1"],
        ) as qemu:
            lines = []
            while not (line := qemu.read_line(SILENCE).rstrip("\r")).startswith("=status "):
                if line.startswith(host.CALL):
                    qemu.send(host.answer(line.removeprefix(host.CALL), machine, file_system))
                elif line:
                    lines.append(line)
                    on_line(line)
    return Outcome(int(line.split()[1]), "\n".join(lines))


def pytest_in_guest(version, *arguments, **options):
    quiet = ["-v", "--tb=short", "--color=no", "-p", "no:cacheprovider", "-p", "no:xdist"]
    return run_in_guest(version, "/usr/bin/python3", "-m", "pytest", *quiet, *arguments, **options)
