"""Made-up rows, and a model's answers for them, by which a model file is tried as it is opened.

A checksum shows that the bytes are the saved ones. This shows that they make a model that runs,
and that it predicts here what it predicted where it was saved.
"""

import copy
import math
import warnings
from contextlib import suppress
from importlib.util import find_spec
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from riskset.core.arrays import Floats
from riskset.core.errors import InputError
from riskset.core.sequences import VisitSequences
from riskset.models.pipeline import first_reader, with_curves

Probe: TypeAlias = tuple[dict[str, list[Any]], list[Any]]
"""The rows by column, and the answers."""

_ROWS = 64
_MAX_COLUMNS = 2_000  # A wider table would add seconds to every load.
_VISITS = 3


def take_probe(model: Any) -> Probe | None:
    """The most awkward rows that the model accepts. A formula such as log(x - 900) takes none."""
    if not _reads_visits(model) and len(first_reader(model).schema_.names) > _MAX_COLUMNS:
        return None
    for gaps, negatives in product((True, False), repeat=2):
        rows = _visits(model) if _reads_visits(model) else _table(model, gaps, negatives)
        with suppress(InputError):
            return rows, _answers(model, rows)
    return None


def check_probe(model: Any, probe: Probe | None) -> None:
    """Raise an error if the model does not run, or has changed its answers."""
    if probe is None:
        take_probe(model)
    elif not _reads_visits(model) or find_spec("torch"):
        rows, expected = probe
        answers = _answers(model, rows)
        if len(answers) != len(expected) or not all(map(_agree, answers, expected)):
            raise ValueError("it does not predict what it did when it was saved")


def _agree(one: Any, other: Any) -> bool:
    """Another processor may round differently."""
    if isinstance(one, float) and isinstance(other, float):
        both_nan = math.isnan(one) and math.isnan(other)
        return both_nan or math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-9)
    return bool(one == other)


def _answers(model: Any, rows: dict[str, list[Any]]) -> list[Any]:
    model = with_curves(model)
    X: Any = pl.DataFrame(rows)
    if _reads_visits(model):
        model = copy.copy(model).set_params(device="cpu")  # The saved device may not be here.
        X = VisitSequences.from_frames(X[::_VISITS], X)
    with warnings.catch_warnings(action="ignore"):
        for table in "describe", "summary":
            if hasattr(model, table):
                getattr(model, table)()
        if hasattr(model, "transform"):
            return [value for column in pl.DataFrame(model.transform(X)) for value in column]
        times = model.max_time_ * np.array([0.1, 0.5, 1])
        if hasattr(model, "predict_states"):
            states = np.resize(model.states_, len(X))
            return model.predict_states(X, times, states).ravel().tolist()
        curves = model.predict_risk(X, times), model.predict_survival(X, times)
        return np.append(model.predict(X), curves).tolist()


def _reads_visits(model: Any) -> bool:
    return hasattr(model, "encoder_")


def _table(model: Any, gaps: bool, negatives: bool) -> dict[str, list[Any]]:
    model, rng = first_reader(model), np.random.default_rng(0)
    rows = {}
    for variable in model.schema_.variables:
        if variable.kind == "number":
            values = _numbers(_ROWS, rng) * rng.choice([1, 1, -1 if negatives else 1], _ROWS)
        else:
            choices: Any = (0, 1) if variable.kind == "flag" else variable.levels or (None,)
            values = rng.choice(choices, _ROWS)
        rows[variable.name] = values.tolist()
        for row in rng.choice(_ROWS, _ROWS // 4 if gaps else 0):
            rows[variable.name][row] = None
    if strata := getattr(model, "strata_", None):
        chosen = strata.levels[rng.integers(len(strata.levels), size=_ROWS)]
        rows |= dict(zip(strata.columns, map(list, chosen), strict=True))
    return rows


def _visits(model: Any) -> dict[str, list[Any]]:
    encoder, rng, size = model.encoder_, np.random.default_rng(0), _ROWS * _VISITS
    columns = {
        "patient_id": np.arange(size) // _VISITS,
        "age": rng.integers(20, 90, size),
        "sex": rng.choice(encoder.sexes or ("",), size),
        "day": -rng.integers(1_000, size=size),
        "code": rng.choice([*encoder.vocabulary.codes, "unknown"], size),
        "value": _numbers(size, rng),
    }
    return {name: values.tolist() for name, values in columns.items()}


def _numbers(n: int, rng: np.random.Generator) -> Floats:
    """Nothing says what size a column's values have. Half the rows mix sizes, and half do not."""
    sizes = np.geomspace(0.1, 300, n) * rng.uniform(0.8, 1.25, n)
    rng.shuffle(sizes[::2])
    return sizes.round(2)
