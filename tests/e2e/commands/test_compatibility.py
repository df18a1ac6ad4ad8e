"""Stored reports stay readable: one from the first release, and any that the schema allows."""

import json
import random

import pytest
from support.paths import ROOT
from support.reports import frames, parse_report, stackdump
from support.stored import EVERY_FIELD, FORMATS, compact

# Users have files like this one. Never write it anew.
SCHEMA_1 = ROOT / "tests" / "fixtures" / "report-schema-1.json"

FREE_TEXT = {"host", "name", "function", "symbol", "file", "object", "description", "summary"}
FREE_TEXT |= {"path", "origin", "assembly", "why", "entry", "message", "runtime", "command"}
LIMITS = {"line": 2**31, "column": 2**31, "cpu_ns": 2**63, "switches": 2**63, "start_ticks": 2**63}
ADDRESSES = {"pc", "offset", "base", "sp", "address"}
FLAGS = {"ptraced", "consistent", "certain", "timed", "exact_pc", "inlined", "incomplete"}
ALPHABET = "az09 \"\\/%<>&'{}[],:\t\n\x01\x1b\x7f\x9bé漢\u2028\u202e\U0001f600"


def leaves(value, path=()):
    """{path: value} for everything that holds nothing else."""
    if not value or not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}


@pytest.mark.parametrize("name", FORMATS)
def test_a_schema_1_report_opens_whole(name):
    result = stackdump("show", "-f", name, "--all-frames", SCHEMA_1)
    assert (result.returncode, result.stderr) == (0, "")
    for process in json.loads(SCHEMA_1.read_text())["processes"]:
        for task in process["threads"] + process["fibers"]:
            for frame in frames(process, task):
                if name != "eu-stack":
                    assert frame["function"] in result.stdout
                elif not frame["inlined"]:  # eu-stack has only symbols
                    assert frame.get("symbol", frame["function"]) in result.stdout


def test_a_schema_1_report_keeps_its_meaning():
    result = stackdump("show", "--check", SCHEMA_1)
    assert result.returncode == 3
    for said in (
        "15 threads, 3 fibers",
        "between 2 threads",
        "between 2 fibers",
        "repeat 50 times",
    ):
        assert said in result.stdout


def test_a_schema_1_report_loses_no_key():
    stored = leaves(parse_report(SCHEMA_1.read_text()))
    shown = leaves(parse_report(stackdump("show", "-fjson", SCHEMA_1).stdout))
    del stored[("tool",)]  # which names the version that wrote it last
    assert {path: shown.get(path, "lost") for path in stored} == stored


def varied(value, chance, key=None):
    """A copy with other values wherever nothing refers to them."""
    if isinstance(value, dict):
        return {name: varied(item, chance, name) for name, item in value.items()}
    if isinstance(value, list):
        return [varied(item, chance, key) for item in value]
    if value is None:
        return None
    if key in FREE_TEXT:
        return "".join(chance.choices(ALPHABET, k=chance.choice([1, 5, 300])))
    if key in LIMITS:
        return chance.choice([1, LIMITS[key] - 1, chance.randrange(1, LIMITS[key])])
    if key in ADDRESSES:
        return hex(chance.choice([1, 2**64 - 1, chance.randrange(1, 2**64)]))
    return chance.random() < 0.5 if key in FLAGS else value


@pytest.mark.parametrize("seed", range(20))
def test_any_values_survive_the_json_round_trip(seed, tmp_path):
    report = varied(json.loads(EVERY_FIELD.read_text()), random.Random(seed))
    (tmp_path / "varied.json").write_bytes(compact(report))
    result = stackdump("show", "-fjson", tmp_path / "varied.json")
    assert result.stderr == ""
    assert leaves(parse_report(result.stdout)) == leaves(report)
