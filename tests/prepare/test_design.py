from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import riskset as rs
from riskset.prepare.design import Design
from riskset.prepare.table import MAX_LEVELS, Table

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
    assert design.sparse(table).toarray().tolist() == by_hand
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
        np.testing.assert_array_equal(Design.learn(table).sparse(table).toarray(), matrix.toarray())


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
