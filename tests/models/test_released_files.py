"""Model files of each released format still open, and predict what they did.

The files in format_1/ were written by riskset 0.1.0 from simulated data. Never write them again:
a change that fails here needs a migration. Each one's recipe holds its expected answers.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import riskset as rs
from riskset.models.files import load_with_recipe
from riskset.models.state import CLASSES
from riskset.study.prediction.recipe import Recipe

FILES = sorted(Path(__file__).parent.glob("format_*/*.riskset"))
X = pl.DataFrame(
    {
        "patient_id": ["a", "b"],
        "age": [48.0, 71.0],
        "lab": [None, 0.8],
        "flag": [0, 1],
        "smoking": ["never", "current"],
    }
)
VISITS = pl.DataFrame(
    {"patient_id": ["a", "a", "b"], "day": [-90.0, -5.0, -20.0], "code": ["x1", "x2", "x1"]}
)


def answers(model):
    if isinstance(model, rs.MultiStateCox):
        return model.predict_states(X, [1, 2], "well").ravel().tolist()
    inputs = X
    if isinstance(model, rs.SurvivalLSTM):
        pytest.importorskip("torch")
        inputs = rs.VisitSequences.from_frames(X.select("patient_id", "age"), VISITS)
    return [*model.predict(inputs), *model.predict_risk(inputs, [1, 2]).ravel()]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_file_predicts_what_it_did(path):
    model, recipe = load_with_recipe(path)
    np.testing.assert_allclose(answers(model), recipe["expected"], rtol=1e-7, atol=1e-12)
    for stored in recipe["of_studies"]:
        assert Recipe.read(stored, path).stored().items() >= stored.items()


def test_every_class_of_the_format_is_in_some_file():
    content = b"".join(path.read_bytes() for path in FILES)
    assert [name for name in CLASSES if rb"class\":\"%s\"" % name.encode() not in content] == []
