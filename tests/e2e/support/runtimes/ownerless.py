"""The programs that hang with no lock's owner to blame, and what is found in them."""

from ..managed import line_marked
from ..paths import TARGETS
from ..processes import wait_until
from ..programs import build
from ..reports import by_name, dump, stackdump
from . import jvm
from .dotnet import build_assembly, dotnet_environment, dotnet_root
from .golang import build_go
from .python import python
from .scripts import interpreter

SOURCES = TARGETS / "ownerless"
JARS = [f"/usr/share/java/{name}.jar" for name in ("HikariCP", "h2", "slf4j-api")]


def command(language, version, scenario, *flags):
    if language == "java":
        return [*jvm.command(version, SOURCES / "Ownerless", *flags, jars=JARS), scenario]
    if language == "go":
        return [build_go(version, *flags, sources=[SOURCES / "waits.go"]), scenario]
    if language == "python":
        return [python(version), "-B", "-Wignore", SOURCES / "waits.py", scenario]
    if language == "node":
        return [interpreter("node", version), "--expose-gc", SOURCES / "pool.js", scenario, *flags]
    if language == "dotnet":
        settings = [f"{key}={value}" for key, value in dotnet_environment().items()]
        assembly = build_assembly("ownerless/Ownerless.cs", "-debug:embedded", version=version)
        return ["env", *settings, dotnet_root(version) / "dotnet", assembly, scenario]
    return [build("ownerless/pool.cc", "-std=c++17", *flags, compiler=version), scenario]


def place(source, mark):
    return f"({source}:{line_marked(SOURCES / source, mark)})"


def names(report, refs):
    """Threads by their runtime's names for them, and goroutines by their functions."""
    found = []
    for ref in refs:
        process = report["processes"][ref["process"]]
        if ref.get("fiber"):
            (fiber,) = (fiber for fiber in process["fibers"] if fiber["id"] == ref["fiber"])
            stack = process["stacks"][fiber["stack"]]["frames"]
            found.append(next(f["function"][5:] for f in stack if f["function"][:5] == "main."))
        else:
            (thread,) = (thread for thread in process["threads"] if thread["tid"] == ref["tid"])
            found += by_name([thread])
    return sorted(found)


def await_report(pid, kind, condition=bool):
    """A program is ready just before it hangs. The condition is on the findings of that kind."""

    def look():
        report = dump(pid, status=(0, 1), check_target=False)
        found = [finding for finding in report["findings"] if finding["kind"] == kind]
        return found and condition(found) and report

    return wait_until(look, f"there is such a finding of the kind {kind}")


def await_finding(pid, kind, condition=bool):
    """The report, and its first finding, which must be of that kind."""
    report = await_report(pid, kind, lambda found: condition(found[0]))
    assert report["findings"][0]["kind"] == kind, report["findings"]
    return report, report["findings"][0]


def verdict(pid):
    """What a watchdog makes of it."""
    if stackdump(pid, "--check").returncode == 3:
        return "hung"
    return "stuck" if stackdump(pid, "--check", "--stuck-for", "1s").returncode == 3 else "healthy"


def assert_healthy(pid, dumps=5):
    for _ in range(dumps):
        assert [f["summary"] for f in dump(pid, "--check", status=(0, 1))["findings"]] == []
