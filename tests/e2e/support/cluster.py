"""A cluster of namespaces on a private bridge. Nothing in it can reach the machine's network."""

import subprocess
from pathlib import Path

from .processes import Target, wait_until
from .programs import need

SUBNET = "10.77.0"


class Host:
    """Its own network, name, /run, /etc/hosts and process IDs. All in it ends with it."""

    def __init__(self, name, hosts_file, cleanup):
        self.name, self._cleanup = name, cleanup
        prepare = (
            'hostname "$0" && mount --bind "$1" /etc/hosts && mount -t tmpfs none /run && '
            "mkdir /run/sshd && ip link set lo up && echo ready && exec cat"
        )
        namespaces = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        holder = Target(need("unshare"), *namespaces, "sh", "-c", prepare, name, hosts_file)
        cleanup.enter_context(holder).read_until()
        self.pid = int(Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text())
        self.enter = [need("nsenter"), f"--target={self.pid}", "--net", "--uts", "--pid", "--mount"]

    def run(self, *command, **options):
        words = [*self.enter, *map(str, command)]
        return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout

    def start(self, *command, **popen):
        return self._cleanup.enter_context(Target(*self.enter, *command, **popen))

    def wait_for_port(self, port):
        table = Path(f"/proc/{self.pid}/net/tcp")
        wait_until(lambda: f":{port:04X} 00000000:0000 0A" in table.read_text(), f"{port} is open")


class Cluster:
    """`head` and `nodes`. The names in `absent` resolve to addresses that have no route."""

    def __init__(self, directory, cleanup, names, absent=()):
        self.directory = directory
        ip = need("ip")
        lines = ["127.0.0.1 localhost", f"{SUBNET}.254 head"]
        lines += [f"{SUBNET}.{n} {name}" for n, name in enumerate(names, 1)]
        lines += [f"10.78.0.{n} {name}" for n, name in enumerate(absent, 1)]
        hosts_file = self.directory / "hosts"
        hosts_file.write_text("\n".join(lines) + "\n")

        self.head = Host("head", hosts_file, cleanup)
        self.nodes = {name: Host(name, hosts_file, cleanup) for name in names}
        wiring = ["link add switch up type bridge", f"addr add {SUBNET}.254/24 dev switch"]
        for n, node in enumerate(self.nodes.values(), 1):
            wiring.append(f"link add port{n} up master switch type veth peer eth0 netns {node.pid}")
        # Only the network namespace, so that the nodes' process IDs still mean something.
        on_head = [need("nsenter"), f"--target={self.head.pid}", "--net"]
        subprocess.run([*on_head, ip, "-batch", "-"], input="\n".join(wiring).encode(), check=True)
        for n, node in enumerate(self.nodes.values(), 1):
            node.run(
                ip, "-batch", "-", input=f"addr add {SUBNET}.{n}/24 dev eth0\nlink set eth0 up"
            )

    def start_sshd(self, node, *options):
        """Returns the ssh options with which `head` can log in."""
        key = self.directory / "key"
        if not key.exists():
            keygen = [need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key]
            subprocess.run(keygen, check=True)
        settings = [f"AuthorizedKeysFile={key}.pub", "StrictModes=no", "PidFile=none", *options]
        settings += ["KexAlgorithms=curve25519-sha256", "PasswordAuthentication=no"]
        words = [f"-o{setting}" for setting in settings]
        node.start(need("sshd"), "-D", "-4", "-f", "/dev/null", "-h", key, *words)
        node.wait_for_port(22)
        return (
            f"-F /dev/null -i {key} -oIdentitiesOnly=yes -oIdentityAgent=none -oLogLevel=error "
            "-oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null"
        )
