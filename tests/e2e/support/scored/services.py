"""Servers. An idle one has answered before, and keeps its clients and their long polls."""

import getpass
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from ..commands import NOBODY
from ..hangs import wait_quiet
from ..processes import PATIENCE, wait_until
from ..programs import missing
from ..runtimes.dotnet import build_assembly, dotnet_root
from ..runtimes.golang import build_go
from .stage import SOURCES, get


class Service:
    greeting, request, long_poll = b"", get(), None

    def start(self, stage):
        self.launch(stage)
        stage.await_answer(self.greeting + self.request)

    def idle(self, stage):
        if self.long_poll:
            stage.connect(self.long_poll)
        stage.await_answer(self.greeting + self.request)

    def saturated(self, stage):
        if self.request.startswith(b"GET /"):
            stage.start("wrk", "-t1", "-c30", "-d1h", f"http://127.0.0.1:{stage.port}/")
        for _ in range(0 if self.request.startswith(b"GET /") else 2):
            flood = SOURCES / "flood.py", stage.port, self.greeting.hex(), self.request.hex()
            stage.start(sys.executable, *flood)
        for _ in range(20):
            stage.await_answer(self.greeting + self.request).close()

    def hang(self, stage, request, clients=6):
        for _ in range(clients):
            stage.connect(request)

    def hang_for_all(self, stage, request):
        self.hang(stage, request)
        stage.await_silence(self.greeting + self.request)


class WithUpstream:
    def hung_on_upstream(self, stage):
        stage.silent_upstream()
        self.hang(stage, get("/upstream"))


class WithLog:
    def hung_on_log(self, stage):
        stage.stall_log()

        def is_silent():
            for _ in range(200):
                client = stage.answers(self.greeting + self.request, 0.5)
                if not client:
                    return True
                client.close()
            return False

        wait_until(is_silent, "its log is full")


class WithLock:
    def hung_on_lock(self, stage):
        self.hang(stage, get("/lock"))


class WithLoop:
    def hung_in_loop(self, stage):
        self.hang(stage, get("/spin"), clients=2)


class WithEvent:
    def hung_on_event(self, stage):
        self.hang_for_all(stage, get("/event"))


class Gunicorn(Service, WithUpstream, WithEvent):
    def launch(self, stage):
        options = "--workers=2", "--timeout=0", f"--bind=127.0.0.1:{stage.port}"
        stage.run("gunicorn", *options, f"--pythonpath={SOURCES}", "wsgi_app")


class Uvicorn(Service, WithUpstream):
    long_poll = get("/event")

    def launch(self, stage):
        options = f"--port={stage.port}", f"--app-dir={SOURCES}", "--no-access-log"
        stage.run("uvicorn", *options, "asgi_app:app")

    def hung_in_callback(self, stage):
        self.hang_for_all(stage, get("/block"))


class Puma(Service, WithUpstream, WithEvent):
    long_poll = get("/event")

    def launch(self, stage):
        stage.run("puma", "-q", "-t3:3", f"-btcp://127.0.0.1:{stage.port}", SOURCES / "config.ru")


class Node(Service, WithLoop):
    long_poll = get("/event")

    def launch(self, stage):
        stage.run("node", SOURCES / "app.js", stage.port)

    def hung_in_callback(self, stage):
        self.hang_for_all(stage, get("/block"))


class Php(Service, WithUpstream, WithLock):
    def launch(self, stage):
        stage.run("php", "-q", "-S", f"127.0.0.1:{stage.port}", SOURCES / "app.php")


class Go(Service, WithLock, WithLoop):
    long_poll = get("/event")

    def launch(self, stage):
        stage.run(build_go("system", sources=[SOURCES / "app.go"]), stage.port)


class Jvm(Service, WithUpstream, WithEvent):
    long_poll = get("/event")

    def launch(self, stage):
        stage.run("java", SOURCES / "App.java", stage.port)


class Dotnet(Service, WithLock):
    long_poll = get("/event")

    def launch(self, stage):
        environment = {"TMPDIR": str(stage.directory)}
        dotnet = dotnet_root() / "dotnet"
        stage.run(dotnet, build_assembly("watchdog/App.cs"), stage.port, env=environment)


class Proxy(Service, WithLog):
    """Its long poll is one that it passes on."""

    long_poll = get("/upstream")

    def start(self, stage):
        stage.silent_upstream()
        super().start(stage)


class Nginx(Proxy):
    def launch(self, stage):
        paths = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        settings = (
            "daemon off; pid pid; events {{}} http {{ access_log /dev/stdout;"
            + "".join(f"{name}_temp_path .;" for name in paths)
            + "server {{ listen 127.0.0.1:{port}; location / {{ return 200 ok; }}"
            "location /upstream {{ proxy_pass http://127.0.0.1:{upstream}; }} }} }}"
        )
        stage.run("nginx", "-e", "stderr", "-p", ".", "-c", stage.write("nginx.conf", settings))


class Haproxy(Service):
    long_poll = get("/upstream")

    def launch(self, stage):
        stage.silent_upstream()
        settings = (
            "listen web\n mode http\n bind 127.0.0.1:{port}\n"
            " timeout client 1h\n timeout server 1h\n timeout connect 1h\n"
            " http-request return status 200 if {{ path / }}\n server one 127.0.0.1:{upstream}\n"
        )
        stage.run("haproxy", "-db", "-f", stage.write("haproxy.cfg", settings))

    def hung_stopped(self, stage):
        stage.target.process.send_signal(signal.SIGSTOP)


class Redis(Service):
    request, long_poll = b"INCR n\r\n", b"BLPOP jobs 0\r\n"

    def launch(self, stage):
        options = "--bind", "127.0.0.1", "--port", stage.port, "--enable-debug-command", "yes"
        stage.run("redis-server", *options, "--save", "", "--busy-reply-threshold", 3_600_000)

    def hung_in_loop(self, stage):
        self.hang_for_all(stage, b'EVAL "while true do end" 0\r\n')

    def hung_in_command(self, stage):
        self.hang_for_all(stage, b"DEBUG SLEEP 1000\r\n")


class Memcached(Service, WithLog):
    request = b"get key\r\n"

    def launch(self, stage):
        options = "-vv", "-t2", "-l127.0.0.1", f"-p{stage.port}", f"-u{getpass.getuser()}"
        stage.run("memcached", *options)


class Database:
    """Its clients are its own command-line ones."""

    def ask(self, stage, query):
        command = [str(word) for word in self.client]
        return subprocess.run(command, input=query, capture_output=True, text=True).returncode == 0

    def session(self, stage, query):
        session = stage.start(*self.client, stdout=subprocess.PIPE)
        session.send(query)
        return session

    def start(self, stage):
        self.launch(stage)
        wait_until(lambda: self.ask(stage, self.setup), "the server answers")

    def idle(self, stage):
        self.session(stage, f"BEGIN; UPDATE {self.table} SET v = 2; SELECT 7;").read_until("7")

    def saturated(self, stage):
        for _ in range(3):
            query = f"SELECT md5(repeat('x', 99999)) FROM {self.table};"
            queries = stage.start("yes", query, stdout=subprocess.PIPE).process.stdout
            stage.start(*self.client, stdin=queries)

    def hung_on_row_lock(self, stage):
        self.idle(stage)
        for _ in range(3):
            session = self.session(stage, f"SELECT 7; UPDATE {self.table} SET v = 3;")
            session.read_until("7")
            wait_quiet(session.pid)


class Postgres(Database):
    table, setup = "t", "CREATE TABLE t AS SELECT 1 AS v;"

    def launch(self, stage):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin")) or missing("no PostgreSQL")
        user = {"user": NOBODY, "group": NOBODY} if getpass.getuser() == "root" else {}
        setup = stage.start(found[-1] / "initdb", "-N", "-Atrust", "-Utester", "data", **user)
        assert setup.process.wait(PATIENCE) == 0
        options = "-Ddata", "-F", "-h127.0.0.1", f"-p{stage.port}", "-k", ""
        server = stage.run(found[-1] / "postgres", *options, **user).process
        self.client = found[-1] / "psql", "-XAtq", "-h127.0.0.1", f"-p{stage.port}", "-Utester"
        self.client += ("postgres",)

        # It removes its shared memory only if it is asked to quit.
        @stage.callback
        def end():
            with suppress(ProcessLookupError):
                server.send_signal(signal.SIGQUIT)
            server.wait(PATIENCE)


class Mariadb(Database):
    table, setup = "d.t", "CREATE DATABASE d; CREATE TABLE d.t AS SELECT 1 AS v;"

    def launch(self, stage):
        places = f"--datadir={stage.directory}", "--socket=socket", f"--port={stage.port}"
        access = "--bind-address=127.0.0.1", "--skip-grant-tables", f"--user={getpass.getuser()}"
        stage.run("mariadbd", "--no-defaults", *places, *access)
        self.client = "mariadb", "--no-defaults", "-Nn", "-h127.0.0.1", f"-P{stage.port}"


SERVICES = {
    program.__name__.lower(): program
    for program in (
        *(Gunicorn, Uvicorn, Puma, Node, Php, Go, Jvm, Dotnet),
        *(Nginx, Haproxy, Redis, Memcached, Postgres, Mariadb),
    )
}
