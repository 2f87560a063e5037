"""The model comparison at full size, and its honesty when there is nothing to find.

python -m benchmarks.accuracy.prediction paper      # time and memory of the command line
python -m benchmarks.accuracy.prediction shuffled   # held-out C among 2,000 noise variables
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import riskset as rs

NAMED = ["age", "sex", "smoking", *(f"lab_{j:03d}" for j in range(6))]
NAMED += [f"code_{j:03d}" for j in range(18)]


def paper(options):
    with tempfile.TemporaryDirectory() as scratch:
        table, out = Path(scratch) / "wide.parquet", options.out or Path(scratch) / "results"
        rs.simulate.wide_cohort(options.patients or 82_000).drop("true_risk").write_parquet(table)
        command = [Path(sys.executable).with_name("riskset"), "compare", table, "--out", out]
        command += ["--time", "time", "--event", "event", "--horizon", "1826"]
        start = time.perf_counter()
        subprocess.run([*command, "--models", "paper", "--named", ",".join(NAMED)], check=True)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{time.perf_counter() - start:.0f} s, {used.ru_utime + used.ru_stime:.0f} CPU s, "
        f"{used.ru_maxrss / 2**20:.2f} GB"
    )


def shuffled(options):
    """Few training rows make overfitting easiest, and many test rows make it plain to see."""
    patients, tables = options.patients or 3_000, []
    for seed in range(options.shuffles):
        cohort = rs.simulate.wide_cohort(patients, 2_000, seed)
        order = np.random.default_rng(seed).permutation(patients)
        y = rs.outcome(cohort["time"], cohort["event"])[order]
        X = cohort.drop("time", "event", "true_risk")
        models = rs.standard_models(["paper", "coxnet", "forest"], random_state=seed)
        found = rs.compare(models, X, y, horizon=1826, split=0.8, n_resamples=20, random_state=seed)
        tables.append(found.table)
    concordance = pl.col("concordance")
    means = (
        pl.concat(tables)
        .group_by("model")
        .agg(mean=concordance.mean(), se=concordance.std() / pl.len().sqrt())
    )
    for model, mean, se in means.sort("model").rows():
        print(f"{model:<22}{mean:.4f} (SE {se:.4f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["paper", "shuffled"])
    parser.add_argument("--patients", type=int)
    parser.add_argument("--shuffles", type=int, default=12)
    parser.add_argument("--out", type=Path, help="keep the report here")
    options = parser.parse_args()
    {"paper": paper, "shuffled": shuffled}[options.check](options)
