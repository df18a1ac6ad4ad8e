"""Programs that were chosen after the judgement was designed, to see how far it carries."""

import getpass
import subprocess

from .jobs import Filter, Job
from .services import Proxy, Service, WithEvent, WithLog, WithLoop, WithUpstream
from .stage import SOURCES, get


class Apache(Proxy):
    def launch(self, stage):
        modules = "mpm_event", "authz_core", "proxy", "proxy_http"
        settings = "".join(
            f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n" for name in modules
        )
        settings += (
            "ServerName localhost\nListen 127.0.0.1:{port}\nUser nobody\nGroup nogroup\n"
            "PidFile {here}/pid\nErrorLog /dev/null\nTransferLog /dev/stdout\nDocumentRoot {here}\n"
            "ProxyPass /upstream http://127.0.0.1:{upstream}/\n"
        )
        stage.run("apache2", "-DFOREGROUND", "-d.", "-f", stage.write("httpd.conf", settings))


class Lighttpd(Proxy):
    def launch(self, stage):
        settings = (
            'server.modules = ("mod_accesslog", "mod_proxy")\nserver.document-root = "{here}"\n'
            'server.bind = "127.0.0.1"\nserver.port = {port}\naccesslog.filename = "/dev/stderr"\n'
            'proxy.server = ("/upstream" => (("host" => "127.0.0.1", "port" => {upstream})))\n'
        )
        stage.run("lighttpd", "-D", "-f", stage.write("lighttpd.conf", settings))


class Caddy(Proxy):
    def launch(self, stage):
        settings = (
            "{{\n admin off\n}}\nhttp://127.0.0.1:{port} {{\n bind 127.0.0.1\n log\n"
            " reverse_proxy /upstream 127.0.0.1:{upstream}\n respond / ok\n}}\n"
        )
        stage.write("Caddyfile", settings)
        stage.run("caddy", "run", env={"HOME": str(stage.directory)})


class Mosquitto(Service, WithLog):
    greeting = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"
    request = b"\xc0\x00"
    long_poll = greeting + b"\x82\x09\x00\x01\x00\x04news\x00"

    def launch(self, stage):
        settings = "listener {port} 127.0.0.1\nallow_anonymous true\n"
        stage.run("mosquitto", "-c", stage.write("mosquitto.conf", settings))


class Beanstalkd(Service, WithLog):
    request, long_poll = b"list-tubes\r\n", b"reserve\r\n"

    def launch(self, stage):
        stage.run("beanstalkd", "-V", "-l127.0.0.1", f"-p{stage.port}")


class Nats(Service, WithLog):
    request, long_poll = b"PING\r\n", b'CONNECT {"verbose":false}\r\nSUB news 1\r\n'

    def launch(self, stage):
        stage.run("nats-server", "-D", "-a", "127.0.0.1", "-p", stage.port)


class Starman(Service, WithUpstream, WithLoop):
    def launch(self, stage):
        options = "--workers=2", f"--listen=127.0.0.1:{stage.port}", "--disable-keepalive"
        stage.run("starman", *options, SOURCES / "app.psgi")


class Unicorn(Service, WithUpstream):
    def launch(self, stage):
        settings = stage.write("unicorn.rb", "worker_processes 2\ntimeout 3600\n")
        options = "-Enone", f"-l127.0.0.1:{stage.port}", "-c", settings
        stage.run("unicorn", *options, SOURCES / "config.ru")


class Uwsgi(Service, WithEvent, WithLoop):
    long_poll = get("/event")

    def launch(self, stage):
        options = "--plugin=python3", f"--http-socket=127.0.0.1:{stage.port}", "--threads=3", "-L"
        user = f"--uid={getpass.getuser()}"
        stage.run("uwsgi", *options, user, f"--wsgi-file={SOURCES / 'wsgi_app.py'}")


class Zstd(Filter):
    command = "zstd", "-T2", "-9", "-c"


class Ripgrep(Filter):
    command, source = ("rg", "y"), ("yes",)


class Curl(Job):
    def start(self, stage):
        stage.silent_upstream()
        self.command = "curl", "-s", "--noproxy", "*", f"http://127.0.0.1:{stage.upstream}/"

    def idle(self, stage):
        stage.run(*self.command)

    def saturated(self, stage):
        zeros = stage.start("cat", "/dev/zero", stdout=subprocess.PIPE).process.stdout
        stage.run(*self.command, "-HExpect:", "-T-", stdin=zeros)

    def hung_on_server(self, stage):
        stage.run(*self.command)
        stage.options = ["--strict"]


HELD_OUT = {
    program.__name__.lower(): program
    for program in (
        *(Apache, Lighttpd, Caddy, Mosquitto, Beanstalkd, Nats),
        *(Starman, Unicorn, Uwsgi, Zstd, Ripgrep, Curl),
    )
}
