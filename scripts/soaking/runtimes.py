"""Healthy programs of each runtime that collect, compile and contend while they are dumped."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from support.paths import TARGETS
from support.processes import Target
from support.runtimes import jvm, python, scripts
from support.runtimes.dotnet import build_assembly, dotnet_environment, dotnet_root
from support.runtimes.golang import build_go
from support.runtimes.rust import build_rust

from soaking.subjects import Subject, Trial


def has_false_finding(report: Any) -> bool:
    return any(finding["kind"] not in ("pileup", "chain") for finding in report["findings"])


def has_more_than_a_stall(report: Any) -> bool:
    """For a program that does nothing but ask for collections."""
    others = [finding for finding in report["findings"] if finding["kind"] != "runtime_stall"]
    return has_false_finding({"findings": others})


def has_false_step(report: Any) -> bool:
    (process,) = report["processes"]
    try:
        scripts.assert_steps_are_true(scripts.places(process, process["threads"][0]))
    except AssertionError:
        return True
    return has_false_finding(report)


def running(
    name: str,
    command: Callable[[], Any],
    is_wrong: Callable[[Any], bool] = has_false_finding,
    *arguments: str,
) -> Subject:
    @contextmanager
    def start(_: Any) -> Iterator[Trial]:
        with Target(*command(), env=dotnet_environment() if name == "dotnet" else None) as target:
            target.read_until()
            yield Trial(target)

    return Subject(name, start, is_wrong=is_wrong, arguments=list(arguments), changes_user=False)


def script(program: str, version: str, file: str, *flags: str, mode: str = "churn") -> Subject:
    return running(
        f"{program} {version} {mode}",
        lambda: [scripts.interpreter(program, version), *flags, scripts.SCRIPTS / file, mode],
        has_false_step,
    )


def runtime_subjects() -> list[Subject]:
    go_sources = [TARGETS / "go/locks/main.go"]
    return [
        *(script("node", version, "busy.js", "--expose-gc") for version in ("20", "22", "24")),
        script("ruby", "system", "busy.rb"),
        script("ruby", "3.4", "busy.rb", "--yjit"),
        script("ruby", "3.4", "busy.rb", mode="contend"),
        *(script("php", version, "busy.php", "-dmemory_limit=-1") for version in ("system", "8.5")),
        running("python", lambda: python.command("3.14", "churn.py")),
        running("jvm", lambda: jvm.command(25, "Churn", "-Xmx256m")),
        running(
            "dotnet",
            lambda: [dotnet_root() / "dotnet", build_assembly("managed/Collecting.cs")],
            has_more_than_a_stall,
        ),
        running("go", lambda: [build_go("newest", sources=go_sources), "healthy"]),
        running(
            "rust", lambda: [build_rust("system", "locks"), "healthy"], has_false_finding, "--args"
        ),
    ]
