"""Cox and Fine-Gray against R on public tables."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import riskset as rs
from tests.curves.classic import entries, outcome_of, strata_of, table_of


def close(ours, theirs, name, tolerance=1e-6):
    assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance / 100, err_msg=name)


def test_every_coxph_entry(test_data, expected):
    for name, entry in entries(expected, "coxph"):
        table = table_of(test_data, entry)
        y, strata = outcome_of(table, entry), strata_of(table, entry)
        terms = [term.replace(".", "_") for term in entry["terms"]]
        weights, groups = (entry[key] and table[entry[key]] for key in ("weights", "cluster"))
        X = table[terms] if strata is None else table[terms].with_columns(strata)
        model = rs.Cox(entry["ties"], None if strata is None else strata.name)
        if entry["se_robust"] and weights is None and groups is None:
            model.set_params(robust=True)
        model.fit(X, y, weights, groups)

        assert (model.n_rows_, model.n_events_) == (entry["n"], entry["n_events"])
        close(model.coef_, entry["coef"], name)
        close(model.summary()["se"], entry["se_robust"] or entry["se_model"], name)
        close(np.sqrt(model.model_covariance_.diagonal()), entry["se_model"], name)
        for field in "loglik", "loglik_null", "score_test":
            close(getattr(model, f"{field}_"), entry[field], name)
        found = rs.concordance(y, model.predict(X), weights=weights, strata=strata, groups=groups)
        close([found.estimate, found.se], [entry["concordance"], entry["concordance_se"]], name)
        counts = found.concordant, found.discordant, found.tied_score, found.tied_time
        close([*counts, found.tied_both], list(entry["concordance_counts"].values()), name)
        for transform, theirs in entry.get("zph", {}).items():
            test = model.ph_test(transform)
            assert test["term"].to_list() == [*terms, "GLOBAL"]
            assert test["df"].to_list() == theirs["df"]
            close(test["statistic"], theirs["chisq"], name)
            close(test["p"], theirs["p"], name)
        for kind, theirs in entry.get("residuals_first_10_rows", {}).items():
            close(model.residuals(kind)[kind][:10], theirs, name)
        if predicted := entry.get("predicted"):
            close(model.predict_survival(X[:3], predicted["times"]), predicted["survival"], name)
            baseline = model.baseline_hazard(at="zero")
            last = np.searchsorted(baseline["time"], predicted["times"], "right") - 1
            close(baseline["cumulative_hazard"][last], predicted["baseline_cumhaz"], name)


def test_every_crr_entry(test_data, expected):
    for name, entry in entries(expected, "crr"):
        table = table_of(test_data, entry)
        time, event = entry["formula"].removeprefix("crr(").split(", ")[:2]
        cause = int(entry["formula"].split("failcode = ")[1][0])
        X = table[entry["terms"]]
        model = rs.FineGray(cause).fit(X, rs.outcome(table[time], table[event]))
        # crr stops at a relative gradient of 1e-6, so its own answers are no closer than this.
        for ours, field in [
            (model.coef_, "coef"),
            (model.summary()["se"], "se"),
            (model.loglik_, "pseudo_loglik"),
            (model.loglik_null_, "pseudo_loglik_null"),
            (model.predict_risk(X[:3], entry["times"]), "cif_first_3_rows"),
        ]:
            close(ours, entry[field], f"{name} {field}", 1e-4)


def test_a_very_skewed_age_does_not_throw_the_solver(test_data):
    cohort = pl.read_csv(test_data / "expected_cohorts/synthea_2017_A.csv", try_parse_dates=True)
    (path,) = (test_data / "synthea_2017").rglob("patients.csv.gz")
    patients = pl.read_csv(path, infer_schema=False, truncate_ragged_lines=True)
    table = cohort.join(patients, left_on="patient_id", right_on="ID")
    X = table.select(
        age=(pl.col("index_date") - pl.col("BIRTHDATE").str.to_date()).dt.total_days() / 365.25,
        male=pl.col("GENDER") == "M",
    )
    model = rs.Cox(cause=1).fit(X, rs.outcome(table["followup_days"], table["status"]))
    assert model.coef_ == pytest.approx([0.113497036, 0.274288815], rel=1e-6)
    assert list(model.summary()["se"]) == pytest.approx([0.0158744619, 0.2298981454], rel=1e-6)
    assert [model.loglik_, model.loglik_null_] == pytest.approx([-356.1383571, -372.8862716])
