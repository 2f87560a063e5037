"""Fine-Gray regression with sandwich errors."""

import numpy as np
import polars as pl

from benchmarks.race import Race
from benchmarks.races.cox import read


def write_input(folder, seed, scale):
    rng, n = np.random.default_rng(seed), round(20_000 * scale)
    X = rng.normal(size=(n, 10))
    onsets = rng.exponential(5000 * np.exp(-X @ rng.normal(0, 0.25, (10, 2))))
    times = np.column_stack([rng.uniform(0, 3650, n), onsets])
    table = pl.DataFrame(X).with_columns(
        time=np.ceil(times.min(axis=1)), event=times.argmin(axis=1)
    )
    table.write_csv(folder / "rows.csv")
    table.write_parquet(folder / "rows.parquet")


def ours(folder):
    import riskset as rs

    X, time, event = read(folder)

    def run():
        summary = rs.FineGray(cause=1).fit(X, rs.outcome(time, event)).summary()
        return [*summary["estimate"], *summary["se"]]

    return run


def comprisk(folder):
    from comprisk import FineGrayRegression

    X, time, event = read(folder)
    X = X.to_numpy(order="c")

    def run():
        fit = FineGrayRegression(robust_se=True).fit(X, time=time, event=event)
        return [*fit.coef_, *fit.se_]

    return run


RACES = [
    Race(
        "Fine-Gray with variance, 20k x 10",
        write_input,
        ours,
        {"comprisk": comprisk, "R crr": "finegray.R"},
        {"comprisk": 2},
    )
]
