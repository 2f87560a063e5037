import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskset as rs
from riskset.models.files import _checksum, load_with_recipe
from riskset.models.state import decode, encode
from tests.models.test_contract import answers, cohort, fitted


@pytest.fixture
def path(tmp_path):
    rs.save(fitted("cox"), tmp_path / "model.riskset", recipe={"horizon": 5})
    return tmp_path / "model.riskset"


def rewrite(path, change):
    """Alter a file as someone who knows to renew its checksum would."""
    arrays = load_file(path)
    with safe_open(path, "numpy") as file:
        header = file.metadata()
    change(header, arrays)
    save_file(arrays, path, header | {"sha256": _checksum(header["description"], arrays)})


def test_a_loaded_model_keeps_its_summary_and_recipe(path):
    model, recipe = load_with_recipe(path)
    assert model.summary().equals(fitted("cox").summary())
    assert recipe == {"horizon": 5}


def test_a_pipeline_is_saved_with_its_preprocessing(path):
    X, y = cohort()
    pipeline = make_pipeline(rs.ChainedImputer(), rs.Discretizer(4), rs.Cox(cause=1)).fit(X, y)
    rs.save(pipeline, path)
    new = cohort(seed=1)[0]
    np.testing.assert_array_equal(
        answers(rs.load(path), new), answers(rs.SurvivalPipeline(pipeline.steps), new)
    )


def test_what_a_file_cannot_hold_is_refused_and_the_earlier_file_kept(path):
    before = path.read_bytes()
    with pytest.raises(rs.InputError, match="Fit it first"):
        rs.save(rs.Cox(), path)
    with pytest.raises(rs.InputError, match="cannot hold a StandardScaler"):
        rs.save(make_pipeline(StandardScaler(), rs.Cox()), path)
    with pytest.raises(rs.InputError, match="recipe must be plain data"):
        rs.save(fitted("cox"), path, recipe={"at": object()})
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:-10],
        lambda data: data[:100],
        lambda data: b"",
        lambda data: data[:-3] + bytes([data[-3] ^ 1]) + data[-2:],
        lambda data: data.replace(b"efron", b"Efron"),
        lambda data: pickle.dumps([1, 2, 3]),
    ],
)
def test_a_damaged_or_foreign_file_is_refused(path, spoil):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(rs.InputError, match=r"model\.riskset (was altered|is not a riskset)"):
        rs.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    rewrite(path, lambda header, _: header.update(riskset_format="2"))
    with pytest.raises(rs.InputError, match="Upgrade riskset"):
        rs.load(path)


@pytest.mark.parametrize(
    "model",
    [
        {"class": "pathlib:Path", "arguments": {}, "fitted": {}},
        {"class": "Cox", "arguments": {}, "fitted": {"__class__": 1}},
        {"class": "Cox", "arguments": {}, "fitted": {"predict": 1}},
        3,
    ],
)
def test_a_file_can_name_only_known_classes_and_fitted_attributes(path, model):
    description = json.dumps({"model": model, "recipe": None})
    rewrite(path, lambda header, _: header.update(description=description))
    with pytest.raises(rs.InputError, match="altered"):
        rs.load(path)


def test_a_file_whose_model_does_not_run_is_refused(path):
    def drop_the_baseline(header, _):
        content = json.loads(header["description"])
        del content["model"]["fitted"]["hazards_"]
        header["description"] = json.dumps(content)

    rewrite(path, drop_the_baseline)
    with pytest.raises(rs.InputError, match=r"altered.*hazards_"):
        rs.load(path)


def test_a_model_that_accepts_no_made_up_row_is_still_saved(path):
    X, y = cohort()
    X = X.select(year=1950 + pl.col("age"))
    model = rs.Cox(formula="log(year - 1900)", cause=1).fit(X, y)
    rs.save(model, path)
    np.testing.assert_array_equal(rs.load(path).predict(X), model.predict(X))


@pytest.mark.parametrize(
    "model",
    ["[" * 600 + "]" * 600, "[" * 10**6 + "]" * 10**6, '[{"array":"0"},{"array":"0"}]'],
    ids=["deep", "deeper", "one array twice"],
)
def test_a_description_that_would_swell_is_refused(path, model):
    rewrite(path, lambda header, _: header.update(description=f'{{"model":{model}}}'))
    with pytest.raises(rs.InputError, match=r"altered or damaged \((maximum recursion|'0')"):
        rs.load(path)


def test_an_oversized_header_is_refused_unread(path):
    path.write_bytes((200 * 10**6).to_bytes(8, "little") + path.read_bytes()[8:])
    with pytest.raises(rs.InputError, match="too large"):
        rs.load(path)


@pytest.mark.parametrize(
    "kind",
    [pd.Index, pd.Series, pl.Series, np.array, set, lambda names: dict.fromkeys(names).keys()],
)
def test_names_are_saved_from_any_kind_of_collection(kind):
    assert decode(encode(kind(["age", "lab"]), {}), {}) == ("age", "lab")


def test_arguments_given_as_an_index_or_a_range_are_saved(path):
    X, y = cohort()
    net = rs.CoxNet(penalty=0.05, unpenalized=X.to_pandas().columns[:1], cause=1)
    model = rs.SelectedModel(net, n_variables=range(2, 3)).fit(X, y)
    rs.save(model, path)
    loaded = rs.load(path)
    assert (loaded.model.unpenalized, loaded.n_variables) == (("age",), (2,))
    np.testing.assert_array_equal(answers(loaded, X), answers(model, X))


def test_a_frame_of_any_library_and_column_type_is_saved():
    frame, arrays = (
        pd.DataFrame({"": pd.Categorical(["a", None]), "x": [0.5, 2], "n": [1, None]}),
        {},
    )
    assert decode(encode(frame, arrays), arrays).to_dict(as_series=False) == {
        "": ["a", None],
        "x": [0.5, 2],
        "n": [1, None],
    }


def test_an_altered_file_with_a_fresh_checksum_is_refused_or_runs(tmp_path):
    """Only the classes whose arrays a kernel indexes with, since all of them take minutes."""
    X, y = cohort()
    models = [
        rs.SurvivalBoost(2, cv=0, cause=1),
        rs.ImputedCox(rs.ChainedImputer(1, 1), cause=1),
    ]
    paths = [tmp_path / f"{k}.riskset" for k in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        rs.save(model.fit(X[:60, :2], y[:60]), path)
    classes = "Trees", "TreeBins", "Baseline", "ImputerMatcher"
    done = subprocess.run(
        [sys.executable, "-m", "tests.models.altered_files", *paths, "--classes", *classes],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == ["Tried 13 fields"], done.stderr
