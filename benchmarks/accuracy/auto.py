"""Held-out concordance of AutoSurvival: on the wide table, or beside peers on public tables.

`tables` needs RISKSET_TEST_DATA, and RISKSET_PEERS_PYTHON with scikit-survival, lifelines and
xgboost. Tables and the peers' predictions are kept in `--folder`, so a second run is short.
"""

import argparse
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import riskset as rs
from benchmarks import inputs
from riskset.prepare.folds import assign_folds

MAX_ROWS = 1_500  # Several peers take quadratic time.

# Time, event, its code for the event, and columns that are identifiers or give the outcome away.
CLASSIC = {
    "lung": ("time", "status", 2, ["inst"]),
    "veteran": ("time", "status", 1, []),
    "pbc": ("time", "status", 2, ["id"]),
    "gbsg": ("rfstime", "status", 1, ["pid"]),
    "mgus2": ("futime", "death", 1, ["id", "ptime", "pstat"]),
    "rotterdam": ("dtime", "death", 1, ["pid", "rtime", "recur"]),
    "flchain": ("futime", "death", 1, ["chapter"]),
    "nafld1": ("futime", "status", 1, ["id", "case.id"]),
}
# These played no part in designing AutoSurvival.
SKSURV = ["whas500", "aids", "breast_cancer"]
LIFELINES = {
    "rossi": ("week", "arrest", 1, []),
    "kidney_transplant": ("time", "death", 1, []),
    "larynx": ("time", "death", 1, []),
    "dd": (
        "duration",
        "observed",
        1,
        ["ctryname", "cowcode2", "politycode", "ehead", "leaderspellreg"],
    ),
}


def load(name):
    """A table whose last two columns are `time` and `event`."""
    if name in SKSURV:
        from sksurv import datasets

        X, y = getattr(datasets, f"load_{name}")()
        X[["event", "time"]] = y.tolist()
        frame, roles = X, ("time", "event", 1, [])
    elif name in LIFELINES:
        from lifelines import datasets

        frame, roles = getattr(datasets, f"load_{name}")(), LIFELINES[name]
    else:
        import pandas as pd

        frame = pd.read_csv(Path(os.environ["RISKSET_TEST_DATA"], "classic", f"{name}.csv"))
        roles = CLASSIC[name]
    when, event, code, unusable = roles
    table = frame.drop(columns=[when, event, *unusable])
    table = table.assign(time=frame[when], event=(frame[event] == code).astype(int))
    return table.sample(min(len(table), MAX_ROWS), random_state=0)


def splits(y):
    """Five folds, twice over on a small table."""
    for seed in range(2 if len(y) < 1000 else 1):
        fold = assign_folds(y, 5, random_state=seed)
        for k in range(5):
            yield fold != k, fold == k


def read(folder, name):
    table = pl.read_csv(folder / f"{name}.csv", infer_schema_length=None)
    return inputs.predictors(table), rs.outcome(table["time"], table["event"])


class EarlyStoppedXgboost:
    def fit(self, X, y):
        from xgboost import XGBRegressor

        label = np.where(y["event"], 1, -1) * (y["time"] + 1)
        held = assign_folds(rs.outcome(y["time"], y["event"]), 5) == 0
        self.model = XGBRegressor(
            objective="survival:cox",
            max_depth=3,
            learning_rate=0.05,
            subsample=0.8,
            n_estimators=1000,
            early_stopping_rounds=50,
            n_jobs=1,
        ).fit(X[~held], label[~held], eval_set=[(X[held], label[held])], verbose=False)
        return self

    def predict(self, X):
        return self.model.predict(X, output_margin=True)


def peers():
    from sklearn.model_selection import GridSearchCV
    from sksurv import ensemble, linear_model, svm, tree

    alphas = [[alpha] for alpha in np.geomspace(0.3, 0.003, 7)]
    forest = {"min_samples_leaf": 10, "low_memory": True, "random_state": 0}
    return {
        "cox": linear_model.CoxPHSurvivalAnalysis(alpha=1),
        "coxnet": GridSearchCV(linear_model.CoxnetSurvivalAnalysis(), {"alphas": alphas}, cv=3),
        "forest": ensemble.RandomSurvivalForest(**forest),
        "extra_trees": ensemble.ExtraSurvivalTrees(**forest),
        "boosting": ensemble.GradientBoostingSurvivalAnalysis(random_state=0),
        "componentwise": ensemble.ComponentwiseGradientBoostingSurvivalAnalysis(random_state=0),
        "svm": svm.FastSurvivalSVM(random_state=0),
        "kernel_svm": svm.FastKernelSurvivalSVM(
            kernel="rbf", alpha=0.01, max_iter=3, random_state=0
        ),
        "tree": tree.SurvivalTree(min_samples_leaf=20, low_memory=True, random_state=0),
        "xgboost": EarlyStoppedXgboost(),
    }


def run_peers(folder, name):
    """Write the table and every peer's held-out predictions, with medians in the gaps."""
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sksurv.util import Surv

    load(name).to_csv(folder / f"{name}.csv", index=False)
    X, y = read(folder, name)
    numbers = X.to_dummies(pl.selectors.string(), drop_first=True).cast(pl.Float64).to_numpy()
    target = Surv.from_arrays(y["event"] > 0, y["time"] + 1e-3)  # Some refuse a time of 0.
    predictions = {}
    for peer, model in peers().items():
        steps = SimpleImputer(strategy="median", add_indicator=True), StandardScaler()
        parts = []
        for train, test in splits(y):
            ready = make_pipeline(*steps).fit(numbers[train]).transform(numbers)
            parts.append(model.fit(ready[train], target[train]).predict(ready[test]))
        predictions[peer] = np.concatenate(parts)
    np.savez(folder / f"{name}.npz", **predictions)


def mean_concordance(y, predictions):
    tests = [test for _, test in splits(y)]
    parts = np.split(predictions, np.cumsum([test.sum() for test in tests]))
    return np.mean([rs.concordance(y[t], p).estimate for t, p in zip(tests, parts, strict=False)])


def compare(folder, name):
    if not (folder / f"{name}.npz").exists():
        python = os.environ.get("RISKSET_PEERS_PYTHON", sys.executable)
        options = ["peers", "--folder", folder, "--tables", name]
        subprocess.run([python, "-m", __spec__.name, *options], check=True)
    X, y = read(folder, name)
    model = rs.AutoSurvival(unknown="missing", n_jobs=1)
    ours = [
        model.fit(X.filter(train), y[train]).predict(X.filter(test)) for train, test in splits(y)
    ]
    predictions = {"auto": np.concatenate(ours), **np.load(folder / f"{name}.npz")}
    return {"table": name} | {key: mean_concordance(y, each) for key, each in predictions.items()}


def wide(seed, scale):
    (X, y), (new_X, new_y) = (
        (inputs.predictors(part), rs.outcome(part["time"], part["event"]))
        for part in inputs.split(inputs.wide(seed, scale))
    )
    start = time.process_time()
    model = rs.AutoSurvival(n_jobs=1).fit(X, y)
    print(f"Fitted in {time.process_time() - start:.0f} CPU seconds.", model.summary(), sep="\n")
    print(rs.concordance(new_y, model.predict(new_X)))
    print(rs.calibration(new_y, model.predict_risk(new_X, 1826)[:, 0], 1826))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["wide", "tables", "peers"])
    parser.add_argument("--tables", nargs="*", default=[*CLASSIC, *SKSURV, *LIFELINES])
    parser.add_argument("--folder", type=Path, default=Path("build/auto"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the wide table's rows")
    options = parser.parse_args()
    if options.job == "wide":
        return wide(options.seed, options.scale)
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.job == "peers":
        warnings.simplefilter("ignore")
        for name in options.tables:
            run_peers(options.folder, name)
        return None
    scores = pl.DataFrame([compare(options.folder, name) for name in options.tables])
    means = scores.mean().with_columns(table=pl.lit("mean"))
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, float_precision=4):
        return print(pl.concat([scores, means]))


if __name__ == "__main__":
    main()
