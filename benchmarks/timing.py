"""The process in which one Python contender is timed."""

import importlib
import json
import re
import sys
import time
from pathlib import Path

from benchmarks.race import ABSENT


def peak_mb():
    """This process's peak resident memory. Unlike getrusage, it leaves out the parent's."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def best_time(call, runs=5, budget=15.0):
    """The least CPU time over several runs, which leaves out compilation, and the last result."""
    seconds = []
    while len(seconds) < runs and sum(seconds) < budget:
        start = time.process_time()
        result = call()
        seconds.append(time.process_time() - start)
    return min(seconds), result


if __name__ == "__main__":
    module, function, folder = sys.argv[1:]
    try:
        call = getattr(importlib.import_module(module), function)(Path(folder))
    except ModuleNotFoundError as error:
        print(error, file=sys.stderr)
        sys.exit(ABSENT)
    seconds, values = best_time(call)
    print(
        json.dumps({"seconds": seconds, "peak_mb": peak_mb(), "values": list(map(float, values))})
    )
