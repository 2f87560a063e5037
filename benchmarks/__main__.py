"""Run riskset beside the installed peers, and print time, peak memory, agreement and ratio."""

import argparse
import importlib
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks import races
from benchmarks.race import run


def report(race, folder, only):
    ours = run(race.ours, folder)
    print(f"\n{race.name}")
    if ours is None:
        print("  riskset lacks an extra that this needs")
        return
    print(f"  {'riskset':<22}{ours.seconds:9.3f} s{ours.peak_mb:7.0f} MB", flush=True)
    for name, contender in race.peers.items():
        if only and not any(word in name for word in only):
            continue
        # Baselines written here need riskset's own environment.
        peer = run(contender, folder, os.environ.get("RISKSET_PEERS_PYTHON", sys.executable))
        peer = peer or run(contender, folder)
        if peer is None:
            print(f"  {name:<22}not installed")
            continue
        target = f" (target {race.targets[name]:g}x)" if name in race.targets else ""
        print(
            f"  {name:<22}{peer.seconds:9.3f} s{peer.peak_mb:7.0f} MB"
            f"{peer.seconds / ours.seconds:9.1f}x{target}; "
            f"{race.agreement(ours.values, peer.values)}",
            flush=True,
        )


def main():
    jobs = [module.name for module in pkgutil.iter_modules(races.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", default=jobs, help=f"any of {', '.join(jobs)}")
    parser.add_argument("--race", default="", help="only races whose name holds this text")
    parser.add_argument("--peers", nargs="*", help="only peers whose name holds one of these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
    options = parser.parse_args()
    print("CPU seconds on one thread, best of up to five runs; peak memory of the whole process.")
    for job in options.jobs:
        for race in importlib.import_module(f"benchmarks.races.{job}").RACES:
            if options.race in race.name:
                with tempfile.TemporaryDirectory() as folder:
                    race.write_input(Path(folder), options.seed, options.scale)
                    report(race, Path(folder), options.peers)


if __name__ == "__main__":
    main()
