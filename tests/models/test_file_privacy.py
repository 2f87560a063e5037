"""What a model file says about single patients, when every time and measurement is one's alone."""

import functools
import inspect
import json

import numpy as np
import polars as pl
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

import riskset as rs
from tests.models.altered_files import objects, own_arrays
from tests.models.test_contract import MODELS, cohort, unfitted

N = 211  # No other size in a model is this prime.
IDS = [f"MRN{number}" for number in range(N)]
# A baseline hazard jumps at the event times, with nothing to say whose they are.
BASELINES = {"Baseline.times", "CoxHazard.times", "ForestHazard.times"}


@functools.cache
def untied():
    X, y = cohort(N)
    return X, rs.outcome(y["time"] - np.random.default_rng(0).random(N) / 100, y["event"])


def tabular(name):
    model = unfitted(name)
    groups = {"groups": IDS} if "groups" in inspect.signature(model.fit).parameters else {}
    return model.fit(*untied(), **groups)


def multistate():
    X, y = untied()
    to = np.array([None, "ill", "dead"])[y["event"]].tolist()
    stays = {"patient_id": IDS, "from": ["well"] * N, "to": to, "entry": [0] * N, "time": y["time"]}
    return rs.MultiStateCox().fit(X.select("age", patient_id=pl.Series(IDS)), pl.DataFrame(stays))


def lstm(head):
    pytest.importorskip("torch")
    X, y = untied()
    records = {"patient_id": IDS, "day": [0] * N, "code": ["lab"] * N, "value": X["lab"]}
    visits = rs.VisitSequences.from_frames({"patient_id": IDS, "age": X["age"]}, records)
    return rs.SurvivalLSTM(head=head, max_epochs=1, cause=1, device="cpu").fit(visits, y)


FITS = {name: functools.partial(tabular, name) for name in MODELS} | {
    "multistate": multistate,
    "imputer": lambda: rs.ChainedImputer(1, 1).fit(untied()[0]),
    "discretizer": lambda: rs.Discretizer().fit(untied()[0]),
    "lstm_calendar": lambda: lstm("calendar"),
    "lstm_cox": lambda: lstm("cox"),
}


def numbers_by_field(path):
    arrays = load_file(path)
    with safe_open(path, "numpy") as file:
        model = json.loads(file.metadata()["description"])["model"]
    for entry in objects(model):
        for field, value in (entry["arguments"] | entry["fitted"]).items():
            for key in own_arrays(value):
                yield f"{entry['class']}.{field}", arrays.pop(key)
            for items in lists(value):
                yield (
                    f"{entry['class']}.{field}",
                    np.array([x if type(x) is float else 0 for x in items]),
                )
    assert not arrays


def lists(entry):
    if isinstance(entry, list):
        yield entry
    if isinstance(entry, list) or (isinstance(entry, dict) and "class" not in entry):
        for item in entry.values() if isinstance(entry, dict) else entry:
            yield from lists(item)


@pytest.mark.parametrize("name", FITS)
def test_a_file_holds_no_id_and_no_row_and_event_times_only_in_a_baseline(name, tmp_path):
    X, y = untied()
    rs.save(FITS[name](), tmp_path / "model.riskset")
    assert b"MRN" not in (tmp_path / "model.riskset").read_bytes()
    censored, events = y["time"][y["event"] == 0], y["time"][y["event"] > 0]
    for field, values in numbers_by_field(tmp_path / "model.riskset"):
        assert N not in values.shape, field
        # Predictions stop at the longest follow-up, of all or in each stratum.
        assert field == "Cox.stratum_ends_" or np.isin(censored, values).sum() <= 1, field
        # Cuts and knots are quantiles, which are some patient's value.
        assert field in BASELINES or np.isin(events, values).sum() <= 10, field
        for column in "age", "lab":
            assert np.isin(X[column], values).sum() <= 41, field
