import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskset as rs

X = pd.DataFrame(
    {"lab": [3.5, None, 1, 8, 2, 6], "site": [*"abab", None, "a"], "age": range(50, 56)},
    index=[9, 4, 7, 1, 0, 3],
)

each_transformer = pytest.mark.parametrize("step", [rs.Discretizer(2), rs.ChainedImputer(1, 1)])


@each_transformer
def test_pandas_output_keeps_the_index_and_the_types(step):
    plain = clone(step).fit_transform(X)
    asked = clone(clone(step).set_output(transform="pandas"))
    frame = asked.fit_transform(X)
    assert isinstance(plain, pl.DataFrame)
    pd.testing.assert_frame_equal(frame, plain.to_pandas().set_axis(X.index))
    with config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(clone(step).fit_transform(X), frame)
        assert asked.set_output(transform="polars").transform(X).equals(plain)


@each_transformer
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_rows_stay_aligned_beside_other_transformers(step, library):
    both = make_column_transformer((step, ["lab", "site"]), (StandardScaler(), ["age"]))
    table = both.set_output(transform=library).fit_transform(X)
    assert list(table.columns) == list(both.get_feature_names_out())
    alone = clone(step).fit_transform(X[["lab", "site"]])
    assert list(table[table.columns[0]]) == list(alone["lab"])


@each_transformer
def test_names_pass_through_a_pipeline_of_arrays(step):
    pipeline = make_pipeline(StandardScaler(), clone(step)).fit(X[["lab", "age"]])
    assert list(pipeline.get_feature_names_out()) == ["lab", "age"]
    assert list(clone(step).fit(np.eye(2)).get_feature_names_out()) == ["x0", "x1"]
    with pytest.raises(rs.InputError, match="must name the training columns"):
        clone(step).fit(X).get_feature_names_out(["age", "lab", "site"])
    with pytest.raises(rs.InputError, match="transform cannot be 'arrow'"):
        step.set_output(transform="arrow")
