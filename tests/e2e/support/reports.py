"""Running stackdump and reading its reports."""

import json
import subprocess
from functools import cache

import jsonschema

from .guests.host import is_in_guest
from .paths import ROOT, STACKDUMP
from .processes import PATIENCE, assert_unharmed

SAMPLED_ITEMS = 300


def stackdump(*arguments, program=STACKDUMP, **run):
    """The finished run, with its output as text. Output that is not UTF-8 fails the test."""
    run = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": PATIENCE, **run}
    result = subprocess.run([program, *map(str, arguments)], encoding="utf-8", **run)
    errors = result.stderr or ""
    assert "Sanitizer" not in errors and "runtime error:" not in errors, errors
    return result


def _closed(schema):
    """The published schema admits the keys and values of later versions. Ours must be described."""
    if "properties" in schema:
        schema["additionalProperties"] = False
    if "x-known-values" in schema:
        schema["enum"] = schema["x-known-values"]
    return schema


@cache
def _validator():
    schema = json.loads((ROOT / "schema" / "report.schema.json").read_text(), object_hook=_closed)
    return jsonschema.validators.validator_for(schema)(schema)


def _thinned(value):
    """Long arrays are sampled, since the validator takes a millisecond for each few items."""
    if isinstance(value, dict):
        return {key: _thinned(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_thinned(item) for item in value[:: len(value) // SAMPLED_ITEMS + 1]]
    return value


def parse_report(text):
    """A report, checked against the schema. In a guest that would take most of a test's time."""
    report = json.loads(text)
    if not is_in_guest():
        _validator().validate(_thinned(report))
    return report


def dump(pid, *arguments, status=(0,), check_target=True, **run):
    """The JSON report of a process. Checks the exit status, and that the target is unharmed."""
    result = stackdump("-p", pid, "-f", "json", *arguments, **run)
    assert result.stdout, result.stderr
    report = parse_report(result.stdout)
    warnings = [process["warnings"] for process in report["processes"]]
    assert result.returncode in status, (result.returncode, warnings, result.stderr)
    if check_target:
        assert_unharmed(pid)
    return report


def dump_process(pid, *arguments, **options):
    """The same, reduced to that process's entry."""
    return dump(pid, *arguments, **options)["processes"][0]


def stack_of(process, task, key="stack"):
    return process["stacks"][task[key]]


def frames(process, task, key="stack"):
    """A task's frames, innermost first, with recursion unfolded."""
    folded, unfolded, at = stack_of(process, task, key)["frames"], [], 0
    while at < len(folded):
        repeat = folded[at].get("repeat") or {"frames": 1, "times": 1}
        unfolded += folded[at : at + repeat["frames"]] * repeat["times"]
        at += repeat["frames"]
    return unfolded


def functions(process, task, key="stack"):
    return [frame.get("function") for frame in frames(process, task, key)]


def thread_named(process, name):
    (thread,) = (thread for thread in process["threads"] if thread["name"] == name)
    return thread


def warning_codes(process):
    return [warning["code"] for warning in process["warnings"]]


def in_order(wanted, found):
    """Whether wanted is a subsequence of found."""
    rest = iter(found)
    return all(item in rest for item in wanted)


def by_name(tasks):
    """Threads by the runtime's name for them, or fibers by theirs."""
    return {task.get("runtime_name") or task["name"]: task for task in tasks}
