"""Cox regression with Efron ties, from a frame to coefficients and their errors."""

from functools import partial

import numpy as np
import polars as pl

from benchmarks import inputs
from benchmarks.race import Race


def write_input(folder, seed, scale, wide=False, untied=False):
    if wide:
        table = inputs.split(inputs.wide(seed, scale, fill=True))[0]
    else:
        table = inputs.wide(seed, scale, labs=6, codes=21, fill=True)
    if untied:
        table = table.with_columns(pl.col("time").rank("random", seed=seed))
    table = inputs.numeric(table).drop("true_risk")
    table.write_csv(folder / "rows.csv")
    table.write_parquet(folder / "rows.parquet")


def read(folder):
    table = pl.read_parquet(folder / "rows.parquet")
    return inputs.predictors(table), table["time"].to_numpy(), table["event"].to_numpy()


def ours(folder):
    import riskset as rs

    X, time, event = read(folder)

    def run():
        summary = rs.Cox().fit(X, rs.outcome(time, event)).summary()
        return [*summary["estimate"], *summary["se"]]

    return run


def survival_frame(folder):
    import pandas as pd
    from survival import coxph

    table = pd.read_csv(folder / "rows.csv")
    formula = "Surv(time, event) ~ " + " + ".join(table.columns.drop(["time", "event"]))

    def run():
        fit = coxph(formula, table)
        return [*fit.coefficients, *np.sqrt(np.diag(fit.var))]

    return run


def survival_array(folder):
    """The bare fitter, given a ready matrix."""
    from survival.regression import coxph_fit

    X, time, event = read(folder)
    X, time, event = X.to_numpy(order="c"), time.astype(float), event.astype(np.int32)

    def run():
        fit = coxph_fit(time, event, X)
        return [*fit.coefficients, *np.sqrt(np.diag(fit.var))]

    return run


def lifelines(folder):
    import pandas as pd
    from lifelines import CoxPHFitter

    table = pd.read_csv(folder / "rows.csv")

    def run():
        fit = CoxPHFitter().fit(table, "time", "event")
        return [*fit.params_, *fit.standard_errors_]

    return run


PEERS = {
    "survival (PyPI)": survival_frame,
    "survival (PyPI), bare": survival_array,
    "R coxph": "cox.R",
    "lifelines": lifelines,
}
RACES = [
    Race(
        f"Cox, {shape}, {'untied' if untied else 'tied'} times",
        partial(write_input, wide=wide, untied=untied),
        ours,
        PEERS,
        {"survival (PyPI)": against_python, "R coxph": against_r},
    )
    for shape, wide, against_python, against_r in [
        ("82k x 31", False, 5, 8),
        ("55k x 587", True, 12, 20),
    ]
    for untied in (False, True)
]
