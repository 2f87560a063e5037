"""Polars reads some names as patterns, and renames an empty one. Here they are only names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import riskset as rs

ODD = ["", "^a$", "*"]


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(0)
    age, lab = rng.normal(size=(2, 120))
    values = age, np.where(rng.random(120) < 0.2, np.nan, lab), rng.choice(["a", "b", "c"], 120)
    odd, plain = (pd.DataFrame(dict(zip(names, values, strict=True))) for names in (ODD, "xyz"))
    return odd, plain, rs.outcome(rng.exponential(np.exp(-age)), rng.random(120) < 0.7)


@pytest.mark.parametrize("step", [rs.Discretizer(3), rs.ChainedImputer(1, 1)], ids=repr)
def test_transformers_keep_them(tables, step, tmp_path):
    odd, plain, _ = tables
    made = step.fit_transform(odd)
    assert made.columns == ODD
    assert made.rows() == step.fit_transform(plain).rows()
    rs.save(step.set_output(transform="pandas"), tmp_path / "step.riskset")
    assert rs.load(tmp_path / "step.riskset").schema_ == step.schema_


def test_effects_are_those_under_plain_names(tables):
    odd, plain, y = tables
    found = []
    for X in odd, plain:
        model = rs.ImputedCox(rs.ChainedImputer(1, 1), 3).fit(X, y)
        cox = rs.Cox(missing="indicator").fit(X, y)
        effects = [rs.partial_dependence(model, X, name, 0.5) for name in X]
        effects += [rs.cox_effect(cox, X, name) for name in X]
        found.append(np.concatenate([effect.table["estimate"] for effect in effects]))
    assert_allclose(*found)


def test_a_name_given_for_a_column_is_explained(tables):
    with pytest.raises(rs.InputError, match=r"as in table\['sex'\], not its name"):
        rs.kaplan_meier(tables[2], by="sex")
