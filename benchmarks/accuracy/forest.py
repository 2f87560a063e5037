"""The forest and boosting against Cox on held-out rows; the forest's threads, file and memory."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import riskset as rs
from benchmarks import inputs
from benchmarks.timing import peak_mb

FIVE_YEARS = 1826
MODELS = {
    "cox": lambda: rs.Cox(missing="indicator"),
    "forest": lambda: rs.SurvivalForest(n_jobs=1),
    "boost": lambda: rs.SurvivalBoost(n_jobs=1),
}
SHAPES = {"30": (6, 21), "100": (20, 77), "586": (None, None)}


def parts(options, shape):
    """The predictors and outcome of the training rows, then of the test rows."""
    table = inputs.wide(options.seed, options.scale, *SHAPES[shape])
    return [
        (inputs.predictors(part), rs.outcome(part["time"], part["event"]))
        for part in inputs.split(table)
    ]


def accuracy(options):
    print("variables  model   CPU seconds  C       calibration: score  mean gap  slope")
    for shape in options.variables:
        training, (X, y) = parts(options, shape)
        for name in options.models:
            start = time.process_time()
            model = MODELS[name]().fit(*training)
            seconds = time.process_time() - start
            fit = rs.calibration(y, model.predict_risk(X, FIVE_YEARS)[:, 0], FIVE_YEARS)
            print(
                f"{shape:<11}{name:<8}{seconds:<13.1f}{model.score(X, y):<21.4f}"
                f"{fit.score:<7.4f}{fit.mean_gap:<10.4f}{fit.slope:.3f}",
                flush=True,
            )


def threads(options):
    """Wall time, so it needs two idle cores."""
    training, seconds = parts(options, "100")[0], {1: [], 2: []}
    for n_jobs in [1, 2] * 3:
        start = time.perf_counter()
        rs.SurvivalForest(100, 15, n_jobs=n_jobs).fit(*training)
        seconds[n_jobs].append(time.perf_counter() - start)
    one, two = map(min, seconds.values())
    print(
        f"100 trees: {one:.2f} s on one thread, {two:.2f} s on two; {one / two:.2f}x (target 1.7x)"
    )


def file(options):
    model = rs.SurvivalForest(100, 15).fit(*parts(options, "30")[0])
    with tempfile.TemporaryDirectory() as folder:
        rs.save(model, path := Path(folder) / "forest.riskset")
        print(f"100 trees on 30 variables: {path.stat().st_size / 1e6:.1f} MB (target 25 MB)")


def memory(options):
    rng, n = np.random.default_rng(options.seed), round(1_000_000 * options.scale)
    X = pl.DataFrame({f"x{j}": rng.standard_normal(n) for j in range(100)})
    onset = rng.exponential(5 / np.exp(X["x0"] + X["x1"] * X["x2"] / 2))
    end = rng.uniform(0, 2, n)
    start = time.process_time()
    model = rs.SurvivalForest(options.trees).fit(X, rs.outcome(np.minimum(onset, end), onset < end))
    print(
        f"{options.trees} trees on {n:,} x 100: {time.process_time() - start:.0f} CPU seconds, "
        f"peak {peak_mb():,.0f} MB in all (target 4,000); out-of-bag C {model.oob_score_:.3f}"
    )


if __name__ == "__main__":
    checks = {check.__name__: check for check in (accuracy, threads, file, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", nargs="?", choices=checks, default="accuracy")
    parser.add_argument("--variables", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--trees", type=int, default=rs.SurvivalForest().n_estimators)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
    arguments = parser.parse_args()
    checks[arguments.check](arguments)
