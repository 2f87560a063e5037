from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

import riskset as rs
from riskset.core.frames import as_frame
from riskset.models.coxnet.columns import Columns
from riskset.models.forest.bins import Bins
from riskset.prepare.design import Design
from riskset.prepare.table import MAX_COLUMNS, MAX_LEVELS, OTHER, Table
from tests.models.cox_tables import cohort

RAW = {"bmi": [20.0, None, 30.0, 25.0], "smoker": ["no", "yes", None, "no"], "flag": [0, 1, 0, 0]}


@pytest.mark.parametrize(
    "frame", [pl.DataFrame(RAW), pd.DataFrame(RAW), pl.DataFrame(RAW).to_arrow()]
)
def test_gaps_take_the_mean_and_a_flag(frame):
    table = Table.learn(frame)
    design = Design.learn(table, "indicator")
    by_hand = [[20, 0, 0, 0, 0], [25, 1, 1, 0, 1], [30, 0, 0, 1, 0], [25, 0, 0, 0, 0]]
    assert design.names == ["bmi", "bmi[missing]", "smoker[yes]", "smoker[missing]", "flag"]
    assert design.dense(table).tolist() == by_hand
    assert np.transpose(list(design.columns(table))).tolist() == by_hand
    assert design.product(table, np.arange(5.0)).tolist() == [0, 7, 3, 0]


def test_a_gap_that_training_never_had_counts_as_the_average_patient():
    training = Table.learn(pl.DataFrame({"x": [1.0, 2, 3, 6], "g": ["a", "a", "a", "b"]}))
    new = training.schema.read(pl.DataFrame({"x": [None], "g": ["c"]}), unknown="missing")
    assert Design.learn(training, "indicator").dense(new).tolist() == [[3, 0.25]]


def test_a_gap_is_an_error_by_default():
    with pytest.raises(rs.InputError, match=r"'bmi' is missing in 1 row \(position 1\)"):
        Design.learn(Table.learn(pl.DataFrame(RAW)))


def test_sparse_and_dense_input_agree():
    matrix = sparse.random(40, 6, 0.3, random_state=0).tocsr()
    tables = [Table.learn(X) for X in (matrix, matrix.toarray())]
    for table in tables:
        np.testing.assert_array_equal(Design.learn(table).dense(table), matrix.toarray())


def test_pandas_categories_keep_their_order_and_are_not_numbers():
    frame = pd.DataFrame({"stage": pd.Categorical([3, 1, 2], categories=[2, 1, 3])})
    assert Design.learn(Table.learn(frame)).names == ["stage[1]", "stage[3]"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1.5", "2.5", "pending", "4"], "3 distinct numbers beside 'pending'"),
        ([f"id{k}" for k in range(50)], "identifier"),
        ([f"level{k}" for k in range(MAX_LEVELS + 1)] * 2, "too many for a category"),
        ([date(2020, 1, 1)], "dates"),
        ([1.0, np.inf], "infinite"),
    ],
)
def test_columns_that_are_neither_numbers_nor_categories_are_refused(values, message):
    with pytest.raises(rs.InputError, match=f"'x'.*{message}"):
        Table.learn(pl.DataFrame({"x": values}))


def test_a_level_called_missing_and_the_flag_for_gaps_get_different_names():
    table = Table.learn({"status": ["known", "missing", None]})
    assert Design.learn(table, "indicator").names == ["status[missing]", "status[missing]*"]


@pytest.mark.parametrize("values", [[1.0, 2.5], [True, False]])
def test_a_pandas_category_matches_its_plain_values(values):
    schema = Table.learn(pd.DataFrame({"x": pd.Categorical(values)})).schema
    assert sorted(schema.read(pl.DataFrame({"x": values})).column(0)) == [0, 1]


def test_pandas_intervals_and_sparse_columns_are_read():
    frame = pd.DataFrame(
        {"band": pd.cut([1, 7], [0, 5, 10]), "flag": pd.arrays.SparseArray([0, 1])}
    )
    table = Table.learn(frame)
    assert Design.learn(table).names == ["band[(5, 10]]", "flag"]
    assert table.column(1).tolist() == [0, 1]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("names", [["", "^a$", "*", "a"], ["*", "column_1", "", "^.*$"]])
def test_odd_column_names_are_only_text(library, names):
    X, y = cohort(60)
    columns = [np.where(X["age"] > 70, np.nan, X["age"]), X["male"].to_numpy()]
    columns += [np.array(["u", "v", "w"] * 20), np.arange(60.0) % 2]
    odd, plain = (
        library.DataFrame(dict(zip(own, columns, strict=True))) for own in (names, "pqrs")
    )
    assert as_frame(odd).columns == names
    model = rs.Cox(strata=names[3], missing="indicator").fit(odd, y)
    expected = rs.Cox(strata="s", missing="indicator").fit(plain, y).predict_risk(plain, 30)
    np.testing.assert_array_equal(model.predict_risk(odd, 30), expected)
    assert model.residuals("score").columns == list(model.terms_)


def test_names_are_read_as_text_and_must_differ():
    assert Table.learn(pd.DataFrame([[1.5, 2.5]])).schema.names == ["0", "1"]
    twice = pa.table([[1], [2]], names=["1", "1"])
    for X in pd.DataFrame([[1, 2]], columns=[1, "1"]), {1: [1], "1": [2]}, twice:
        with pytest.raises(rs.InputError, match="several columns named '1'"):
            Table.learn(X)


@pytest.mark.parametrize("n", [5, 20, 300, 3000])
@pytest.mark.parametrize("repeats", ["none", "one", "all"])
def test_nearly_unique_text_is_refused_at_any_size(n, repeats):
    ids = [f"id{k}" for k in range(n)]
    with pytest.raises(rs.InputError, match=r"'x'.*identifier") as refusal:
        Table.learn({"x": ids + {"none": [], "one": ids[:1], "all": ids}[repeats]})
    assert "id0" not in str(refusal.value)


@pytest.mark.parametrize("model", [rs.Cox(), rs.CoxNet(penalty=0.1)], ids=repr)
def test_an_id_is_refused_although_each_patient_has_many_rows(model):
    patient, start = np.divmod(np.arange(150), 5)
    y = rs.outcome(start + 1, start == 4, entry=start)
    with pytest.raises(rs.InputError, match="'id' has 30 different values for 30 patients"):
        model.fit({"id": [f"p{k}" for k in patient]}, y, groups=patient)


def test_a_few_rare_levels_are_kept_and_an_unseen_one_is_still_an_error():
    country = [f"rare {k}" if k % 25 == 0 else "usual" for k in range(300)]
    schema = Table.learn({"country": country}).schema
    assert len(schema.variables[0].levels) == 13
    with pytest.raises(rs.InputError, match="'usaul'"):
        schema.read({"country": ["usaul"]}).column(0)


@pytest.mark.parametrize(("usual", "count"), [(None, 12), ("none", 25)])
def test_scattered_free_text_is_pooled_and_stays_out_of_the_model_file(usual, count, tmp_path):
    X, y = cohort()
    notes = [f"private {k}" if k % (300 // count) == 0 else usual for k in range(300)]
    X = X.with_columns(note=pl.Series(notes))
    with pytest.warns(rs.RisksetWarning, match=f"'note' has {count} values that occur only once"):
        model = rs.Cox(missing="indicator").fit(X, y)
    assert model.schema_.variables[2].levels[-1] == OTHER
    assert model.predict(X[:1].with_columns(note=pl.lit("new"))) == model.predict(X[:1])
    rs.save(model, tmp_path / "model.riskset")
    assert b"private" not in (tmp_path / "model.riskset").read_bytes()


def test_sizes_past_the_limits_are_refused_before_memory_is_taken():
    with pytest.raises(rs.InputError, match=f"the limit is {MAX_COLUMNS:,}"):
        Table.learn(sparse.csr_array((2, 10**12)))
    X, y = cohort()
    with pytest.raises(rs.InputError, match="5,001 terms"):
        rs.Cox().fit(sparse.csr_array((len(X), 5001)), y)


def mixed_table(n=40):
    """Numbers of several types, some with gaps, on both sides of a category."""
    rng = np.random.default_rng(0)
    gappy = np.where(rng.random((2, n)) < 0.3, np.nan, rng.normal(size=(2, n)))
    return {
        "a": rng.normal(size=n),
        "b": gappy[0],
        "c": rng.random(n) < 0.3,
        "d": rng.choice(["u", "v", "w"], n),
        "e": rng.integers(0, 9, n) * (rng.random(n) < 0.2),
        "f": rng.normal(size=n).astype(np.float32),
        "g": gappy[1],
        "h": rng.integers(0, 2, n, np.int8),
    }


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("cells", [1, 80, 1000])
def test_the_width_of_a_block_changes_no_bit(library, cells, monkeypatch):
    def results(X):
        table = Table.learn(X)
        design = Design.learn(table, "indicator")
        coefs = np.random.default_rng(1).normal(size=(len(design.terms), 2))
        dense, product = design.dense(table), design.product(table, coefs)
        np.testing.assert_allclose(product, dense @ coefs)
        np.testing.assert_array_equal(design.product(table.take(slice(1)), coefs), product[:1])
        binned = Bins.learn(table, np.ones(40, bool)).apply(table)
        return table.schema, design, dense, product, binned, tuple(Columns(table, design).runs)

    expected = results(mixed_table())
    assert [own.name for own in expected[0].variables if own.kind == "flag"] == ["c", "h"]
    monkeypatch.setattr("riskset.prepare.table._BLOCK_CELLS", cells)
    np.testing.assert_equal(results(library.DataFrame(mixed_table())), expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("bad", "word"), [(np.inf, "infinite"), (np.nan, "missing")])
def test_a_bad_value_inside_a_block_is_refused_by_its_column(form, bad, word):
    X = np.arange(20.0).reshape(4, 5)
    table = Table.learn(X.copy())
    X[2, 3] = bad
    with pytest.raises(rs.InputError, match=rf"'x3' is {word} in 1 row \(position 2\)"):
        Design.learn(table).product(table.schema.read(form(X)), np.zeros(5))


@pytest.mark.parametrize("n", [3, 6000])
def test_pandas_columns_keep_their_order_and_type(n):
    columns = {**mixed_table(n), "id": 2**60 + np.arange(n)}
    assert_frame_equal(as_frame(pd.DataFrame(columns)), pl.DataFrame(columns, nan_to_null=True))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_used", [0, 1, 4])
def test_skipping_columns_without_a_coefficient_changes_no_product_and_no_refusal(form, n_used):
    rng = np.random.default_rng(n_used)
    X = rng.normal(size=(30, 20))
    training = Table.learn(np.where(rng.random(X.shape) < 0.02, np.nan, X))
    design = Design.learn(training, "indicator")
    coefs = np.zeros((len(design.terms), 2))
    for name in ["x19", "x3", next(n for n in design.names if "missing" in n), "x7"][:n_used]:
        coefs[design.names.index(name), rng.integers(2)] = rng.normal()
    for cell in 1.0, np.nan:
        X[0, 1:] = cell
        table = training.schema.read(form(X))
        np.testing.assert_allclose(design.product(table, coefs), design.dense(table) @ coefs)
    X[0] = [np.inf] + [0] * 19
    with pytest.raises(rs.InputError, match="x0"):
        design.product(training.schema.read(form(X)), coefs)
