"""10,000 parked goroutines, against Delve."""

import json
import tempfile

from support.processes import Target
from support.programs import need
from support.runtimes.golang import build_go

from benchmarks.harness import Bench

GOROUTINES = 10_000


def run(bench: Bench) -> None:
    # Debian's Delve reads only the Go that Debian ships with it.
    with Target(build_go("system")) as target, tempfile.NamedTemporaryFile("w") as script:
        target.send(f"park {GOROUTINES}")
        target.read_until("done")
        process = json.loads(bench.dump(target.pid, "-f", "json").output)["processes"][0]
        if len(process["fibers"]) < GOROUTINES:
            raise RuntimeError("goroutines are missing from the report")
        ours = bench.dump(target.pid)

        script.write("goroutines -t\n")
        script.flush()
        # At the end of its input Delve asks whether to kill the target.
        delve = 'printf "exit\\nn\\n" | "$0" attach "$1" --init "$2"'
        delve += " --allow-non-terminal-interactive"
        theirs = bench.measure("sh", "-c", delve, need("dlv"), target.pid, script.name, repeats=1)
        if theirs.output.count("Goroutine ") < GOROUTINES:
            raise RuntimeError(f"Delve did not list the goroutines: {theirs.output[-500:]}")

    what = f"{GOROUTINES:,} goroutines"
    bench.figure(f"{what}, stackdump: report", ours.seconds * 1000, "ms")
    bench.figure(f"{what}, stackdump: world stopped", process["pause"]["world_us"] / 1000, "ms")
    bench.figure(f"{what}, dlv: goroutines -t", theirs.seconds * 1000, "ms")
    bench.at_least(f"{what}: faster than dlv", theirs.seconds / ours.seconds, 20, "x")
