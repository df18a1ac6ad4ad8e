"""Programs that pass their objects around at full speed, or wait for a pool or a future."""

import subprocess

from ..runtimes.ownerless import command
from .jobs import Job


class Scenarios(Job):
    """Each state is a scenario of the program."""

    def play(self, stage, scenario):
        stage.run(*command(*self.program, scenario), stdout=subprocess.PIPE).read_until("ready")

    def idle(self, stage):
        self.play(stage, self.at_rest)

    def saturated(self, stage):
        self.play(stage, self.at_work)


class GoPipeline(Scenarios):
    program, at_rest, at_work = ("go", "newest"), "sql-working", "juggle"

    def hung_on_channel(self, stage):
        self.play(stage, "pipeline")

    def hung_on_connections(self, stage):
        self.play(stage, "sql-leaked")


class JavaPools(Scenarios):
    program, at_rest, at_work = ("java", 17), "kept", "juggle"

    def hung_on_pool(self, stage):
        self.play(stage, "starved")

    def hung_on_future(self, stage):
        self.play(stage, "lost-future")


class PythonPools(Scenarios):
    program, at_rest, at_work = ("python", "debian"), "kept", "juggle"

    def hung_on_pool(self, stage):
        self.play(stage, "dead_handler")

    def hung_at_exit(self, stage):
        self.play(stage, "not_a_daemon")


WITHOUT_OWNERS = {"go pipeline": GoPipeline, "java pools": JavaPools, "python pools": PythonPools}
