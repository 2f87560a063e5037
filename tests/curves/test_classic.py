"""Every field of R's answers on the classic tables."""

import re

import numpy as np
import pytest

import riskset as rs
from tests.curves.classic import entries, outcome_of, strata_of, table_of


def close(values):
    return pytest.approx(values, rel=1e-8, abs=1e-10)


def groups_of(table, entry):
    name = re.search(r"~ (\w+)", entry["formula"])[1]
    return None if name == "1" else table[name]


def part(table, key):
    return table if key == "all" else table.filter(table["group"].cast(str) == key.split("=")[1])


def test_kaplan_meier_and_nelson_aalen(test_data, expected):
    for _, entry in entries(expected, "survfit"):
        table = table_of(test_data, entry)
        y, by = outcome_of(table, entry), groups_of(table, entry)
        for key, r in entry["groups"].items():
            hazard = part(rs.nelson_aalen(y, by).at(r["times"]), key)
            assert hazard["estimate"].to_list() == close(r["nelson_aalen"])
            for interval, limits in r["ci95"].items():
                curve = rs.kaplan_meier(y, by, interval=interval)
                found = part(curve.at(r["times"]), key).to_dict(as_series=False)
                assert found["estimate"] == close(r["survival"])
                assert found["se"] == close(r["se_survival"])
                assert found["lower"] == close(limits["lower"])
                assert found["upper"] == close(limits["upper"])
                median = part(curve.median(), key).row(0)[-3:]
                assert median == (r["median"], limits["median_lower"], limits["median_upper"])
            assert part(curve.at_risk(r["times"]), key)["at_risk"].to_list() == r["n_risk"]
            if "rmst" in r:
                mean = part(curve.restricted_mean(r["rmst"]["tau"]), key)
                assert mean.select("horizon", "estimate", "se").row(0) == close(
                    tuple(r["rmst"].values())
                )


def test_logrank(test_data, expected):
    for _, r in entries(expected, "survdiff"):
        table = table_of(test_data, r)
        found = rs.logrank(
            outcome_of(table, r), groups_of(table, r), strata=strata_of(table, r), rho=r["rho"]
        )
        assert (found.statistic, found.df, found.p) == close((r["chisq"], r["df"], r["p"]))
        assert [str(g) for g in found.table["group"]] == [g.split("=")[1] for g in r["groups"]]
        assert found.table["observed"].to_list() == close(r["observed"])
        assert found.table["expected"].to_list() == close(r["expected"])


def test_aalen_johansen(test_data, expected):
    for _, entry in entries(expected, "aalen_johansen"):
        table, times = table_of(test_data, entry), entry["times"]
        y = rs.outcome(table["etime"], table["cause"])
        assert len(y) == entry["n"]
        assert rs.kaplan_meier(y).at(times)["estimate"].to_list() == close(entry["event_free"])
        for cause in 1, 2:
            r = entry[f"cause{cause}"]
            found = rs.cumulative_incidence(y, cause).at(times).drop("time").to_numpy().T
            fields = ("cif", "se_survfit", "lower_log", "upper_log")
            assert found == close(np.array([r[field] for field in fields]))
            aalen = rs.cumulative_incidence(y, cause, variance="aalen").at(times)
            assert aalen["se"].to_list() == close(r["se_cuminc"])


def test_gray(test_data, expected):
    for _, r in entries(expected, "gray_test"):
        table = table_of(test_data, r)
        y = rs.outcome(table["etime"], table["cause"])
        for cause, *answer in zip(r["causes"], r["stat"], r["df"], r["p"], strict=True):
            found = rs.gray_test(y, table["sex"], cause)
            assert [found.statistic, found.df, found.p] == close(answer)
