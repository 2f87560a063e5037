import numpy as np
import polars as pl

import riskset as rs
from riskset.simulate.population import HAZARD_RATIOS, draw_population


def test_cox_on_the_true_onsets_recovers_the_stated_hazard_ratios():
    people = draw_population(60_000, np.random.default_rng(1))
    time = np.minimum(people.heart_failure, people.death) - people.baseline
    y = rs.outcome(time, np.isfinite(people.heart_failure))
    fit = rs.Cox().fit(pl.DataFrame(people.traits), y).summary()
    truth = np.log([HAZARD_RATIOS[term] for term in fit["term"]])
    assert (np.abs(fit["estimate"] - truth) < 3.5 * fit["se"]).all()


def test_codes_are_late_absent_or_wrong_and_nothing_follows_death():
    simulated = rs.simulate.records(2000, seed=3)
    coded = simulated.events.filter(code="I50.9").group_by("patient_id").agg(pl.col("time").min())
    both = simulated.truth.join(coded, "patient_id", "left")
    onset, code = both["heart_failure"], both["time"]
    assert (code - onset).dt.total_days().median() > 60
    assert 0.15 < code.filter(onset.is_not_null()).is_null().mean() < 0.4
    assert 0.01 < code.filter(onset.is_null()).is_not_null().mean() < 0.1
    dated = simulated.events.join(simulated.patients, "patient_id")
    assert dated.filter(pl.col("time") > pl.col("death_date")).is_empty()


def test_a_seed_fixes_the_records():
    first, again, other = (rs.simulate.records(50, seed).events for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_wide_cohort_has_the_stated_shape_and_signal():
    table = rs.simulate.wide_cohort(4000, 60)
    assert table.shape == (4000, 63)
    assert table["event"].mean() == 0.22
    y = rs.outcome(table["time"], table["event"])
    assert 0.79 < rs.concordance(y, table["true_risk"]).estimate < 0.85
