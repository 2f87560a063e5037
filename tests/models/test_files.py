import json
import pickle

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskset as rs
from riskset.models.files import _checksum, load_with_recipe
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
