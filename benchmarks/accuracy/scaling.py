"""CPU seconds of the public functions and commands at several sizes, and how they grow.

Ten times the patients should cost about 12 times as much, and a little more once the data outgrow
the processor's cache. Commands run in this process, so their start-up is left out.
"""

import argparse
import io
import re
import tempfile
import warnings
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
from scipy import sparse

import riskset as rs
from benchmarks import inputs
from benchmarks.timing import best_time
from riskset.cli import app
from riskset.evaluate.landmarks import evaluate_landmarks

HORIZON = 1826
TIMES = [365, 730, HORIZON]
WARM_UP = 500
STUDY = """
records = { format = "table", path = "records" }
cohort = { index = ["I10"], washout = "1y" }
outcome = { event = ["I50*"] }
features.named = { diabetes = ["E11*"] }
incidence = { screen = ["R06.0", "4603"] }
prediction = { horizon = "5y", models = ["cox"] }
"""


@cache
def table(n, kind):
    """Twenty variables. `y` has one cause, and `causes` has the same times with two."""
    rng = np.random.default_rng(0)
    rows = inputs.numeric(rs.simulate.wide_cohort(n, 20))
    if kind == "untied":
        rows = rows.with_columns(pl.col("time") - rng.random(n))
    gaps = inputs.predictors(rows)
    X = gaps.fill_null(strategy="mean")
    return SimpleNamespace(
        rows=rows,
        gaps=gaps,
        X=sparse.csr_array(X.to_numpy()) if kind == "sparse" else X,
        y=rs.outcome(rows["time"], rows["event"]),
        causes=rs.outcome(rows["time"], rows["event"] * rng.integers(1, 3, n)),
        risk=1 / (1 + np.exp(2 - rows["true_risk"].to_numpy())),
    )


def call(function, *args, **options):
    """A step to time, under the name of its function. Its arguments are made off the clock."""
    return function.__name__, partial(function, *args, **options)


def curves(n, kind):
    d = table(n, kind)
    yield call(rs.outcome, d.rows["time"], d.rows["event"])
    for function in rs.kaplan_meier, rs.nelson_aalen, rs.logrank:
        yield call(function, d.y, d.rows["sex"])
    for function in rs.cumulative_incidence, rs.gray_test:
        yield call(function, d.causes, by=d.rows["sex"])
    yield call(rs.incidence_rate, d.y, unit="days")


def metrics(n, kind):
    d = table(n, kind)
    yield call(rs.concordance, d.y, d.risk)
    for function in (
        rs.uno_concordance,
        rs.time_dependent_auc,
        rs.brier_score,
        rs.calibration,
        rs.decision_curve,
    ):
        yield call(function, d.y, d.risk, HORIZON)
    yield call(rs.integrated_brier_score, d.y, np.outer(d.risk, [0.2, 0.4, 1]), TIMES)


def model(estimator, X="X", y="y"):
    def steps(n, kind):
        d = vars(table(n, kind))
        yield call(estimator.fit, d[X], d[y])
        yield call(estimator.predict_risk, d[X], TIMES)

    return steps


def diagnostics(n, kind):
    d = table(n, kind)
    cox = rs.Cox().fit(d.X, d.y)
    yield call(cox.residuals, "dfbeta")
    yield call(cox.ph_test)
    yield call(rs.cox_effect, cox, d.X, "age")
    yield call(rs.partial_dependence, cox, d.X, "age", HORIZON)
    yield call(rs.permutation_importance, cox, d.X, d.y)
    yield call(rs.missingness_curves, d.gaps, d.y, "lab_000")
    with tempfile.TemporaryDirectory() as folder:
        yield call(rs.save, cox, Path(folder, "cox.riskset"))
        yield call(rs.load, Path(folder, "cox.riskset"))


def selection(n, kind):
    d = table(n, kind)
    yield call(rs.coxnet_path, d.X, d.y)
    yield call(rs.rank_variables, d.X, d.y)
    yield call(rs.compare, {"cox": rs.Cox()}, d.X, d.y, horizon=HORIZON, split="random")


def imputer(n, _):
    d = table(n, "tied")
    chained = rs.ChainedImputer(n_imputations=1)
    yield call(chained.fit, d.gaps, outcome=d.y)
    yield call(chained.transform, d.gaps)


def stages(n, kind):
    """A second stay, of the same length, for those whose first ends in cause 1."""
    d = table(n, kind)
    first = pl.DataFrame({"entry": 0.0, "time": d.causes["time"], "to": d.causes["event"]})
    first = first.with_row_index("patient_id").with_columns(
        pl.lit("well").alias("from"), pl.col("to").replace_strict([0, 1, 2], [None, "ill", "dead"])
    )
    second = first.filter(to="ill").with_columns(
        pl.lit("ill").alias("from"),
        entry="time",
        time=2 * pl.col("time"),
        to=pl.when(pl.col("patient_id") % 2 == 0).then(pl.lit("dead")),
    )
    stays = pl.concat([first, second])
    X = d.X.select("age", "sex").with_row_index("patient_id")
    cox = rs.MultiStateCox()
    yield call(rs.state_probabilities, stays)
    yield call(cox.fit, X, stays)
    # Each patient costs a step per distinct event time, so all of them would be quadratic untied.
    yield "predict_states, 500 rows", partial(cox.predict_states, X[:500], TIMES, "well")


def incidence(n, _):
    cohort = rs.simulate.reviewed_cohort(patients=n, charts=60)
    roles = {"follow_up": "follow_up", "baseline": ["z0"], "code_times": ["code_time"]}
    yield call(rs.choose_charts, cohort.table, 60, screen="screen", **roles)
    for method in "pooled", "scornet":
        options = {"label": "label", "screen": "screen", "method": method, **roles}
        yield method, partial(rs.reviewed_incidence, cohort.table, **options)


def association(n, _):
    data = rs.simulate.misclassified_cohort(n, coefs=(-1, 1, -0.5), x_sd=1)
    roles = {"outcome": "flagged", "predictors": ["x1", "x2"]}
    roles |= {"sensitivity": rs.priors.beta(86, 16), "specificity": rs.priors.beta(91, 11)}
    yield call(rs.corrected_association, data, **roles)
    codes = np.random.default_rng(0).random((n, 20)) < 0.1
    yield call(rs.scan_exposures, data, exposures=codes, **roles)


def lstm(n, _):
    past = rs.simulate.visit_sequences(n, visits=4, codes_per_visit=2, codes=50)
    truth = rs.simulate.sequence_outcomes(past, "codes")
    X, y, network = truth.sequences, truth.y, rs.SurvivalLSTM(max_epochs=1, device="cpu")
    yield call(network.fit, X, y)
    yield call(network.predict_risk, X, [365])
    yield call(evaluate_landmarks, network, X, y, landmarks=[0], horizon=365, n_resamples=20)


def command(name, *words):
    def run():
        with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
            status = app([name, *map(str, words)], standalone_mode=False)
        if status:
            raise RuntimeError(said.getvalue())

    return name, run


def study_commands(n, _):
    with tempfile.TemporaryDirectory() as name:
        folder, study = Path(name), Path(name, "study.toml")
        study.write_text(STUDY)
        yield "simulate", lambda: rs.simulate.records(n).write(folder / "records")
        yield command("codes", study, "heart")
        yield command("cohort", study, "--out", folder / "cohort.csv")
        yield command("review", study, "--charts", 20, "--out", folder / "review.csv")
        study.write_text(re.sub("incidence.*", "", STUDY))  # Nobody has filled the sheet in.
        yield command("run", study, "--out", folder)
        yield command("predict", folder / "models/cox.riskset", study, "--out", folder / "p.csv")


def table_commands(n, _):
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), Path(name, "rows.csv")
        table(n, "tied").rows.write_csv(rows)
        options = f"--time time --event event --horizon {HORIZON} --models cox --exclude true_risk"
        yield command("compare", rows, *options.split(), "--out", folder)
        yield command("predict", folder / "models/cox.riskset", rows, "--out", folder / "p.csv")
        rs.simulate.reviewed_cohort(patients=n, charts=60).table.write_csv(rows)
        options = "--follow-up follow_up --label label --screen screen --code-times code_time"
        yield command("incidence", rows, *options.split(), "--out", folder / "incidence")
        rs.simulate.misclassified_cohort(n).write_csv(rows)
        options = "--outcome flagged --predictors x1 --sensitivity beta(86,16) --specificity 0.9"
        yield command("association", rows, *options.split(), "--out", folder / "association")


TIED, TIES, ALL = ["tied"], ["tied", "untied"], ["tied", "untied", "sparse"]
BINNED = rs.SurvivalPipeline([("bins", rs.Discretizer()), ("cox", rs.Cox())])
JOBS = {
    "curves": (curves, TIES),
    "metrics": (metrics, TIES),
    "AgeCurves": (model(rs.AgeCurves()), TIES),
    "Cox": (model(rs.Cox()), ALL),
    "Cox, two causes": (model(rs.Cox(cause=1), y="causes"), TIES),
    "FineGray": (model(rs.FineGray(), y="causes"), TIES),
    "CoxNet": (model(rs.CoxNet(cv=3, n_jobs=1)), ALL),
    "SurvivalForest": (model(rs.SurvivalForest(5, n_jobs=1)), ALL),
    "SurvivalBoost": (model(rs.SurvivalBoost(20, n_jobs=1)), ALL),
    "AutoSurvival": (model(rs.AutoSurvival(n_jobs=1)), TIED),
    "Discretizer and Cox": (model(BINNED, X="gaps"), TIED),
    "ImputedCox": (model(rs.ImputedCox(rs.ChainedImputer(n_imputations=2)), X="gaps"), TIED),
    "SelectedModel": (model(rs.SelectedModel(rs.Cox(), n_variables=[5, 10])), TIED),
    "TunedModel": (model(rs.TunedModel(rs.Cox(), {"ridge": [0, 1]})), TIED),
    "ChainedImputer": (imputer, TIED),
    "diagnostics": (diagnostics, TIES),
    "selection": (selection, TIES),
    "stages": (stages, TIES),
    "incidence": (incidence, TIED),
    "association": (association, TIED),
    "SurvivalLSTM": (lstm, TIED),
    "study commands": (study_commands, TIED),
    "table commands": (table_commands, TIED),
}


def report(label, steps, kind, sizes):
    for _, step in steps(WARM_UP, kind):
        step()
    seconds = defaultdict(list)
    for n in sizes:
        for name, step in steps(n, kind):
            seconds[name].append(best_time(step, runs=1)[0])
    for name, row in seconds.items():
        growth = f"{row[-1] / row[-2]:8.1f}x" if len(row) > 1 else ""
        cells = "".join(f"{cell:10.3f}" for cell in row)
        print(f"{label:<26}{name:<24}{cells}{growth}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, help=f"any of: {'; '.join(JOBS)}")
    parser.add_argument("--sizes", nargs="+", type=int, default=[500, 50_000, 500_000])
    parser.add_argument("--kinds", nargs="+", choices=ALL, default=ALL)
    options = parser.parse_args()
    warnings.simplefilter("ignore", rs.RisksetWarning)
    print(" " * 50 + "".join(f"{n:10,}" for n in options.sizes) + "   growth")
    for job in options.jobs:
        steps, kinds = JOBS[job]
        for kind in kinds:
            if kind in options.kinds:
                report(job if kind == "tied" else f"{job}, {kind}", steps, kind, options.sizes)


if __name__ == "__main__":
    main()
