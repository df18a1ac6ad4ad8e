"""Programs that do one job. An idle one waits for its input."""

import subprocess

from ..hangs import wait_quiet
from ..processes import wait_until
from .services import Redis
from .stage import Stage


class Job:
    def start(self, stage):
        pass


class Filter(Job):
    """It reads its input, and writes its output."""

    source = "cat", "/dev/urandom"

    def idle(self, stage):
        stage.run(*self.command)

    def saturated(self, stage):
        stage.run(
            *self.command, stdin=stage.start(*self.source, stdout=subprocess.PIPE).process.stdout
        )

    def hung_on_output(self, stage):
        self.saturated(stage)
        stage.stall_log()
        wait_quiet(stage.target.pid)


class TarXz(Filter):
    command = "sh", "-c", "tar c -T - | xz -T2"
    source = "find", "/usr/lib", "-type", "f"


class Pigz(Filter):
    command = "pigz", "-9", "-p3"


class Sqlite(Filter):
    command = ("sqlite3",)
    source = "yes", "SELECT hex(randomblob(100));"

    def hung_on_lock(self, stage):
        holder = stage.start("sqlite3", "rows.db", stdout=subprocess.PIPE)
        holder.send("BEGIN EXCLUSIVE; SELECT 7;")
        holder.read_until("7")
        stage.run("sqlite3", "-cmd", ".timeout 3600000", "rows.db", "BEGIN EXCLUSIVE")
        stage.options = ["--strict"]


class RedisCli(Job):
    def start(self, stage):
        self.server = stage.enter_context(Stage())
        Redis().start(self.server)
        self.command = "redis-cli", "-p", self.server.port

    def idle(self, stage):
        stage.run(*self.command, "blpop", "jobs", 0)
        wait_until(self.is_blocked, "it has asked")

    def is_blocked(self):
        return b"cmd=blpop" in self.server.connect(b"CLIENT LIST\r\n").recv(1 << 16)

    def saturated(self, stage):
        stage.run(*self.command, "-r", -1, "incr", "n")

    def hung_on_server(self, stage):
        Redis().hung_in_command(self.server)
        stage.run(*self.command, "ping")
        stage.options = ["--strict"]


JOBS = {"tar | xz": TarXz, "pigz": Pigz, "sqlite3": Sqlite, "redis-cli": RedisCli}
