"""What a guest has its host do: compiling and downloading, which are slow or impossible in there.

Both see the checkout and the cache at the same paths. A call and its answer cross the console.
"""

import base64
import functools
import importlib
import os
import pickle
import subprocess
import sys
import traceback

import pytest

from ..paths import ROOT

CALL = "=call "


def _encoded(value):
    return base64.b64encode(pickle.dumps(value)).decode()


def _decoded(text):
    return pickle.loads(base64.b64decode(text))


def is_in_guest():
    return "STACKDUMP_EMULATED" in os.environ


def on_host(function):
    """In a guest, the host runs the function instead, for the guest's architecture."""

    @functools.wraps(function)
    def call(*arguments, **options):
        if not is_in_guest():
            return function(*arguments, **options)
        return _ask(_encoded((function.__module__, function.__name__, arguments, options)))

    return call


@functools.cache
def _ask(request):
    console = os.open("/dev/console", os.O_RDWR | os.O_NOCTTY)
    with open(console, "w", closefd=False) as questions, open(console) as answers:
        print(f"\n{CALL}{request}", file=questions, flush=True)
        outcome, value = _decoded(answers.readline())
    if outcome == "skipped":
        pytest.skip(value)
    assert outcome == "returned", value
    return value


def answer(request, machine, file_system):
    """In a process of its own, since the paths depend on the architecture."""
    program = f"from {__name__} import serve; serve()"
    settings = {"STACKDUMP_MACHINE": machine, "PYTHONPATH": str(ROOT / "tests/e2e")}
    settings["STACKDUMP_GUEST_ROOT"] = str(file_system)
    options = {"input": request, "env": os.environ | settings, "text": True}
    return subprocess.check_output([sys.executable, "-c", program], **options).splitlines()[-1]


def serve():
    module, name, arguments, options = _decoded(input())
    try:
        result = "returned", getattr(importlib.import_module(module), name)(*arguments, **options)
    except pytest.skip.Exception as skip:
        result = "skipped", skip.msg
    except (Exception, pytest.fail.Exception):
        result = "failed", traceback.format_exc()
    print("\n" + _encoded(result))
