"""Stored reports for `show`."""

import copy
import json

from .paths import ROOT

FORMATS = ["text", "json", "tree", "folded", "html", "eu-stack", "gdb"]
EVERY_FIELD = ROOT / "tests" / "targets" / "report" / "every_field.json"


def on_host(report, host, shift=0):
    """A copy, as if from another host where all was loaded `shift` bytes higher."""
    report = copy.deepcopy(report)
    for process in report["processes"]:
        process["host"] = host
        for module in process["modules"]:
            module["base"] = hex(int(module["base"], 16) + shift)
        for stack in process["stacks"]:
            for frame in stack["frames"]:
                frame["pc"] = frame["pc"] and hex(int(frame["pc"], 16) + shift)
    return report


def compact(report):
    return json.dumps(report, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"
