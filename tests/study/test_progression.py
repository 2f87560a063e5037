"""`[progression]` from the study file to the report."""

import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import riskset as rs
from riskset.study.hazards.progression import Progression
from riskset.study.sharing.disclosure import Disclosure
from tests.curves.paths import stays
from tests.study.records import study_of

EXAMPLE = tomllib.loads((Path(__file__).parents[2] / "examples/kidney_stages.toml").read_text())
KIDNEY = {key: section for key, section in EXAMPLE.items() if key != "records"}


def test_the_example_agrees_with_the_cohort_and_writes_its_section(tmp_path):
    study = study_of(tmp_path, 3000, **KIDNEY, exposure={"column": "sex"})
    results = study.run()
    found, y = results["progression"], study.cohort().outcome
    assert found.transitions.equals(study.transitions())
    times = [1000, 2500]
    still_there = found.curves().at(times).filter(state="stage 3")["estimate"]
    assert_allclose(still_there, rs.kaplan_meier(y).at(times)["estimate"])
    assert found.curves(by_group=True).groups == ["F", "M"]
    ratios = found.ratios.filter(pl.col("from") == "stage 4", to="stage 5")
    assert ratios["term"].to_list()[:3] == ["(group)[M]", "age", "eGFR"]
    results.write(tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "From stage 4 to stage 5" in page
    assert "Probability of each state" in page


def test_a_study_without_stages_has_no_transitions(tmp_path):
    with pytest.raises(rs.InputError, match="no stages"):
        study_of(tmp_path).transitions()


def shared(skipping):
    """Sixty reach stage b, sixty die in stage a, and `skipping` go straight to stage c."""
    ends = ["b"] * 60 + ["death"] * 60 + [None] * 60 + ["c"] * skipping
    days = [100 if to is None else 1 + 37 * k % 99 for k, to in enumerate(ends)]
    rows = []
    for k, (to, day) in enumerate(zip(ends, days, strict=True)):
        rows += [(k, "a", to, 0, day)] + [(k, to, None, day, 100)] * (to in ("b", "c"))
    states = pl.Enum(["a", "b", "c", "death"])
    table = stays(*rows).cast({"from": states, "to": states})
    y = rs.outcome(days, [{None: 0, "death": 2}.get(to, 1) for to in ends])
    return Progression("", table, pl.DataFrame(), None, {}, y).shareable(Disclosure(5))


def test_a_small_transition_is_hidden_with_the_count_that_would_reveal_it():
    document = shared(2)
    counts = {row["to"]: row["patients"] for row in document["transitions"]}
    assert counts == {"b": None, "c": None, "death": 60}
    assert [state["name"] for state in document["states"]] == ["a", "b or c", "death"]


def test_no_curve_shows_a_small_number_or_change():
    document = shared(30)
    assert [row["patients"] for row in document["transitions"]] == [60, 30, 60]
    # Nobody is censored before the end, so each probability is a count out of 210.
    counts = np.round(
        [210 * state["points"]["estimate"].to_numpy() for state in document["states"]]
    )
    assert counts.shape[0] == 4
    assert counts.shape[1] > 3
    for shown in counts, np.abs(np.diff(counts)):
        assert ((shown == 0) | (shown >= 5)).all()
