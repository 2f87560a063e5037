import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import riskset as rs
from riskset.prepare.formula import Expansion, Formula
from riskset.prepare.table import Table
from tests.models.cox_tables import FIXED, FRAME, cohort

SMALL = pl.DataFrame(
    {
        "x": [1.0, 2.0, 4.0, 9.0],
        "a b": [10, 20, None, 30],
        "ph.ecog": [2, 0, 1, 1],
        "sex": ["m", "f", "f", "m"],
    }
)


def expand(text, missing="error", train=SMALL, new=None):
    formula = Formula.parse(text)
    table = Table.learn(train[formula.columns], formula.categories)
    expansion = Expansion.learn(formula, table, missing)
    expanded = expansion.expand(table if new is None else table.schema.read(new))
    return {name: expanded.column(j).tolist() for j, name in enumerate(expansion.names)}


def test_splines_references_logs_and_interactions_match_r():
    # coxph(Surv(time, event == 1) ~ bs(risk, df = 5) + relevel(factor(g), "1") * s
    #       + ns(w, df = 2) + log(entry + 1), d)
    formula = "bs(risk, df=5) + C(g, ref=1) * s + ns(w, df=2) + log(entry + 1)"
    model = rs.Cox(formula=formula).fit(FRAME, rs.outcome(FIXED.time, FIXED.event == 1))
    theirs = [
        -1.37619399, 0.994321155, -0.0925736166, 5.3974487, -2.92783854, -0.229755979, 0.557788895,
        0.257945369, 1.3944193, 0.946153697, -0.0679472954, 0.288909778, -0.519773293,
    ]  # fmt: skip
    assert_allclose(model.coef_, theirs, 1e-6)
    assert model.terms_[5:8] + model.terms_[-1:] == ("g[0]", "g[2]", "s", "g[2]:s")
    assert_array_equal(model.predict(FRAME[7:8]), model.predict(FRAME)[7:8])


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("I(x / 2 - 1)", {"I(x / 2 - 1)": [-0.5, 0, 1, 3.5]}),
        (
            "I(x >= 4) + np.sqrt(x ** 2)",
            {"I(x >= 4)": [0, 0, 1, 1], "np.sqrt(x ** 2)": [1, 2, 4, 9]},
        ),
        ("I(sex == 'f')", {"I(sex == 'f')": [0, 1, 1, 0]}),
        ("I(1 + (x - 1)^2)", {"I(1 + (x - 1) ** 2)": [1, 2, 10, 65]}),
        ("I((x > 1) & (sex == 'm'))", {"I((x > 1) & (sex == 'm'))": [0, 0, 0, 1]}),
        ("sex - 1", {"sex[m]": [1, 0, 0, 1]}),
        ("C(sex, contr.treatment('m'))", {"sex[f]": [0, 1, 1, 0]}),
        ("C(sex, Treatment(reference='m'))", {"sex[f]": [0, 1, 1, 0]}),
        ("C(ph.ecog, ref=2.0)", {"ph.ecog[0]": [0, 1, 0, 0], "ph.ecog[1]": [0, 0, 1, 1]}),
        ("sex * x", {"sex[m]": [1, 0, 0, 1], "x": [1, 2, 4, 9], "sex[m]:x": [1, 0, 0, 9]}),
        ("sex / x", {"sex[m]": [1, 0, 0, 1], "sex[f]:x": [0, 2, 4, 0], "sex[m]:x": [1, 0, 0, 9]}),
    ],
)
def test_terms_by_hand(text, columns):
    assert expand(text) == columns


def test_a_column_may_have_a_name_that_python_reserves():
    X, y = cohort()
    X = X.select(**{"lambda": pl.col("age") + 100}, kind=pl.Series(["in", "x^2"] * 150))
    model = rs.Cox(formula="log(lambda) + `lambda`:I(kind == 'in') + I(kind == 'x^2')").fit(X, y)
    assert model.terms_ == ("log(lambda)", "I(kind == 'x^2')", "lambda:I(kind == 'in')")
    assert_allclose(model.design_matrix(X)[:, 0], np.log(X["lambda"]))


def test_a_reserved_word_may_be_part_of_a_dotted_name():
    assert Formula.parse("log(is.old) + I(days.in^2) + as.x").columns == [
        "is.old",
        "days.in",
        "as.x",
    ]


def test_nesting_is_not_taken_for_a_reserved_word():
    assert expand("x %in% sex") == expand("sex / x")


def test_terms_of_one_column_share_a_missing_flag():
    assert expand("`a b` + I(`a b` > 10) + `a b`:x", "indicator") == {
        "a b": [10, 20, 20, 30],
        "a b[missing]": [0, 0, 1, 0],
        "I(`a b` > 10)": [0, 1, pytest.approx(2 / 3), 1],
        "a b:x": [10, 40, 80, 270],
        "a b[missing]:x": [0, 0, 4, 0],
    }


def test_gaps_are_an_error_by_default_and_name_the_column():
    y = rs.outcome([1, 2, 3, 4], [1, 1, 0, 1])
    with pytest.raises(rs.InputError, match="'a b' is missing in 1 row"):
        rs.Cox(formula="x + log(`a b`)").fit(SMALL, y)


def test_new_values_use_the_training_knots_and_do_not_run_away():
    new = {"x": [9.0, 19.0, 29.0, None]}
    level = np.array(list(expand("bs(x, df=3)", "indicator", new=new).values()))
    assert_array_equal(level[:, 0], level[:, 2])
    assert np.isfinite(level).all()
    straight = np.array(list(expand("ns(x, 2)", "indicator", new=new).values()))
    assert_allclose(np.diff(straight[:, :3], 2), 0, atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        "print(x)",
        "x + open('notes.txt')",
        "I(x.real.conjugate())",
        "I([v for v in x])",
        "I(x[0])",
        "bs(x, df=len(x))",
        "bs(x, smooth=3)",
        "C(sex, contr.sum)",
        "strata(sex)",
        "2:x",
    ],
)
def test_only_the_fixed_set_of_terms_is_allowed(text):
    with pytest.raises(rs.InputError, match=r"cannot use|could not be read"):
        Formula.parse(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must be text"),
        ("y ~ x", "only the predictors"),
        ("x + (sex", "could not be read"),
        ("x + .", "cannot use '.'"),
        ("x ** 2", r"I\(x \*\* 2\)"),
        ("x + x ^ 2", r"I\(x \*\* 2\)"),
        ("(x + sex) ** 99", "2 or 3 at a time"),
        (" * ".join(f"v{j}" for j in range(40)), "Simplify"),
        ("I(x > 1 & x)", "cannot use"),
        ("I((x > 1) & (x < 9) == 0)", "cannot use"),
        ("I(x > (x > 1) | (x < 9))", "cannot use"),
        ("log(x - 1)", "undefined in 1 row"),
        ("log(sex)", "is a category"),
        ("C(sex, ref='male')", "no level 'male'"),
        ("bs(x)", "either df or knots"),
        ("bs(x, df=2)", "whole df from 3"),
        ("ns(x, knots=[50])", "between 1 and 9"),
    ],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(rs.InputError, match=message):
        expand(text)


def test_a_named_level_that_a_fold_lacks_is_not_estimable():
    (X, y), term = cohort(), "I(site == 'rare')"
    X = X.with_columns(site=pl.Series(["rare", "b"] + ["a", "b"] * 149))
    model = rs.Cox(formula=f"age + {term}")
    with pytest.warns(rs.RisksetWarning) as said:
        model.fit(X[1:], y[1:])
    assert "no row of 'site' has it" in str(said[0].message)
    assert model.aliased_ == (term,)
    with pytest.raises(rs.InputError, match="no level 'rare'"):
        rs.Cox(formula="C(site, ref='rare')").fit(X[1:], y[1:])
    assert model.predict(X[:1]) == model.predict(X[:1].with_columns(site=pl.lit("a")))
    with pytest.warns(rs.RisksetWarning):
        assert cross_val_score(model, X, y, cv=2, error_score="raise").min() > 0.55


def test_a_spline_of_a_constant_is_not_estimable():
    X, y = cohort()
    with pytest.warns(rs.RisksetWarning, match=r"Not estimable: 'ns\(dose"):
        model = rs.Cox(formula="age + ns(dose, df=3)").fit(X.with_columns(dose=5), y)
    assert_allclose(model.coef_[0], rs.Cox(formula="age").fit(X, y).coef_[0])
