"""Real servers on loopback, and clients that check every answer."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .commands import NOBODY
from .paths import TARGETS
from .processes import PATIENCE, Target, wait_until
from .programs import missing, need
from .runtimes.golang import build_go

SOURCES = TARGETS / "servers"
MEGABYTE = 1 << 20
MOST_REQUESTS = 50_000_000

NGINX = """
daemon off; worker_processes 2; pid nginx.pid; error_log stderr crit;
events {{}}
http {{
    access_log off; sendfile on; keepalive_requests 1000000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; root .;
        location /hang {{ proxy_pass http://unix:silent.sock:; }} }}
}}
"""


@dataclass
class Recipe:
    """A client prints one line, `answer`, for each line of `request`."""

    command: list
    client: list
    request: str
    answer: str
    user: dict | None = None
    quit_signal: int = signal.SIGKILL
    # One client sends each of these, which leaves a task stuck in that function.
    hanging: tuple = ("/hang", "/hang")
    hangs_in: str = ""
    looks_like_a_long_poll: bool = False
    title: str = ""
    setup: str = ""


def http_recipe(port, hangs_in, *command):
    client = [sys.executable, SOURCES / "http_client.py", port]
    return Recipe(list(command), client, "/body", str(MEGABYTE), hangs_in=hangs_in)


def _nginx(directory, port):
    (directory / "body").write_text("x" * MEGABYTE)
    (directory / "nginx.conf").write_text(NGINX.format(port=port))
    return http_recipe(
        port, "epoll_wait", need("nginx"), "-e", "stderr", "-p", directory, "-c", "nginx.conf"
    )


def _redis(_, port):
    server = [need("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    script = "EVAL \"return string.rep('x', 60000)\" 0"
    return Recipe(
        server,
        [need("redis-cli"), "-p", port],
        script,
        "x" * 60000,
        hanging=('EVAL "while true do end" 0',),
        hangs_in="aeMain",
    )


def _postgres(directory, port):
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin")) or missing("no PostgreSQL")
    user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
    data = directory / "data"
    setup = [programs[-1] / "initdb", "--no-sync", "-A", "trust", "-U", "tester", data]
    subprocess.run(setup, check=True, capture_output=True, cwd=directory, **user)
    server = [programs[-1] / "postgres", "-D", data, "-F", "-h", "127.0.0.1", "-p", port, "-k", ""]
    client = [programs[-1] / "psql", "-XAtq", "-h127.0.0.1", f"-p{port}", "-Utester", "postgres"]
    # It removes its shared memory only if it is asked to quit.
    return Recipe(
        server,
        client,
        "SELECT repeat('x', 60000);",
        "x" * 60000,
        user,
        signal.SIGQUIT,
        hanging=("BEGIN; UPDATE t SET v = 2;",) * 2,
        hangs_in="ProcSleep",
        title="UPDATE waiting",
        setup="CREATE TABLE t AS SELECT 1 AS v;",
    )


def _mariadb(directory, port):
    places = [f"--datadir={directory}", f"--socket={directory}/socket", f"--port={port}"]
    access = ["--bind-address=127.0.0.1", "--skip-grant-tables", f"--user={getpass.getuser()}"]
    client = [need("mariadb"), "--no-defaults", "-Nn", "-h127.0.0.1", f"-P{port}"]
    server = [need("mariadbd"), "--no-defaults", *places, *access]
    return Recipe(
        server,
        client,
        "SELECT repeat('x', 60000);",
        "x" * 60000,
        hanging=("BEGIN; UPDATE d.t SET v = v + 1;",) * 2,
        hangs_in="dispatch_command",
        looks_like_a_long_poll=True,
        setup="CREATE DATABASE d; CREATE TABLE d.t AS SELECT 1 AS v;",
    )


RECIPES = {
    "redis": _redis,
    "nginx": _nginx,
    "postgres": _postgres,
    "mariadb": _mariadb,
    "jvm": lambda _, port: http_recipe(port, "", need("java"), SOURCES / "Server.java", port),
    "go": lambda _, port: http_recipe(
        port, "main.hang", build_go("system", sources=[SOURCES / "server.go"]), port
    ),
    "node": lambda _, port: http_recipe(port, "uv_run", need("node"), SOURCES / "server.js", port),
    "python": lambda _, port: http_recipe(
        port, "Handler.do_GET", "/usr/bin/python3", SOURCES / "server.py", port
    ),
}


@dataclass
class Load:
    answers: int = 0
    errors: int = 0


@dataclass
class Server:
    pid: int
    recipe: Recipe
    directory: Path

    def connect(self):
        """A client, which the caller ends."""
        return Target(*self.recipe.client, stderr=subprocess.STDOUT)

    def answers(self):
        command, request = map(str, self.recipe.client), f"{self.recipe.request}\n"
        result = subprocess.run(list(command), input=request, capture_output=True, text=True)
        return result.stdout.strip() == self.recipe.answer

    def _keep_asking(self, client, load, done):
        try:
            while not done.is_set() and load.answers < MOST_REQUESTS:
                client.send(self.recipe.request)
                load.errors += client.read_line() != self.recipe.answer
                load.answers += 1
        except (AssertionError, OSError):
            load.errors += 1

    @contextmanager
    def hung(self):
        with ExitStack() as stack:
            silent = stack.enter_context(socket.socket(socket.AF_UNIX))
            silent.bind(str(self.directory / "silent.sock"))
            (self.directory / "silent.sock").chmod(0o777)
            silent.listen()
            if self.recipe.setup:
                subprocess.run(
                    list(map(str, self.recipe.client)), input=self.recipe.setup.encode(), check=True
                )
            for request in self.recipe.hanging:
                stack.enter_context(self.connect()).send(request)
            yield

    @contextmanager
    def under_load(self, clients=3):
        """Yields the counts, which are final once the block has ended."""
        load, done = Load(), threading.Event()
        with ExitStack() as stack:
            for _ in range(clients):
                client = stack.enter_context(self.connect())
                thread = threading.Thread(target=self._keep_asking, args=(client, load, done))
                thread.start()
                stack.callback(thread.join)
            stack.callback(done.set)
            wait_until(lambda: load.answers >= 10 * clients or load.errors, "the load has begun")
            yield load


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def running_server(name):
    return serving(RECIPES[name])


@contextmanager
def serving(make_recipe):
    directory = Path(tempfile.mkdtemp(prefix="stackdump-server-"))
    directory.chmod(0o777)
    try:
        recipe = make_recipe(directory, _free_port())
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with Target(*recipe.command, cwd=directory, **quiet, **(recipe.user or {})) as target:
            server = Server(target.pid, recipe, directory)
            try:
                wait_until(server.answers, "the server answers")
                yield server
            finally:
                if recipe.quit_signal != signal.SIGKILL:
                    with suppress(ProcessLookupError):
                        target.process.send_signal(recipe.quit_signal)
                    target.process.wait(PATIENCE)
    finally:
        shutil.rmtree(directory)
