"""How long one running thread is held beside many parked tasks, against stopping them all."""

import json
from typing import Any

from support.paths import TARGETS
from support.processes import Target
from support.runtimes.golang import build_go

from benchmarks.harness import Bench

SLEEPERS = """
import threading
never = threading.Event()
for _ in range(5000): threading.Thread(target=never.wait).start()
print("ready", flush=True)
while True: pass
"""


def measure(bench: Bench, what: str, *command: Any) -> None:
    def hold(*arguments: str) -> float:
        report = json.loads(bench.dump(target.pid, "--json", *arguments, repeats=1).output)
        return float(report["processes"][0]["pause"]["world_us"]) / 1000

    with Target(*command) as target:
        target.read_until()
        ours, whole = bench.median(hold), hold("--stop", "all")
    bench.at_most(f"{what}: hold", ours, 2, "ms")
    bench.at_least(f"{what}: --stop all's hold over that", whole / ours, 20, "x")


def run(bench: Bench) -> None:
    stall = build_go("system", sources=[TARGETS / "go/stall/main.go"])
    measure(bench, "100,000 goroutines", stall, 100_000)
    measure(bench, "5,000 Python threads", "/usr/bin/python3", "-c", SLEEPERS)
