"""Run riskset and its peers on one input, each in its own process and on one thread."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
ABSENT = 3  # The exit status of a contender whose package is not installed.
THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")

Contender = Callable[[Path], Callable[[], Sequence[float]]] | str
"""A function that loads the input folder and returns the call to time, or a script in `r/`.

The call returns the numbers on which the contenders should agree.
"""


def largest_difference(ours, theirs):
    return f"max difference {np.max(np.abs(np.subtract(ours, theirs))):.1e}"


@dataclass(frozen=True)
class Race:
    """One job. `write_input(folder, seed, scale)` makes its input, with `scale` times the rows."""

    name: str
    write_input: Callable[[Path, int, float], None]
    ours: Contender
    peers: Mapping[str, Contender]
    targets: Mapping[str, float] = field(default_factory=dict)
    agreement: Callable[[Sequence[float], Sequence[float]], str] = largest_difference


@dataclass(frozen=True)
class Result:
    seconds: float
    peak_mb: float
    values: Sequence[float]


def run(contender: Contender, folder: Path, python: str = sys.executable) -> Result | None:
    """Time one contender; None if it is not installed."""
    if isinstance(contender, str):
        rscript = shutil.which(os.environ.get("RISKSET_RSCRIPT", "Rscript"))
        if rscript is None:
            return None
        command = [rscript, HERE / "r" / "timing.R", HERE / "r" / contender, folder]
    else:
        command = [
            python,
            "-m",
            "benchmarks.timing",
            contender.__module__,
            contender.__name__,
            folder,
        ]
    environment = {
        **os.environ,
        **{f"{library}_NUM_THREADS": "1" for library in THREAD_LIMITS},
        "POLARS_MAX_THREADS": "1",
    }
    done = subprocess.run(command, cwd=HERE.parent, env=environment, capture_output=True, text=True)
    if done.returncode == ABSENT:
        return None
    if done.returncode:
        raise RuntimeError(f"{contender} failed:\n{done.stderr}")
    return Result(**json.loads(done.stdout.splitlines()[-1]))
