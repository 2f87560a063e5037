"""A trial of a model on made-up rows, as its file is opened.

A checksum shows that the bytes are the saved ones. This shows that they make a model that runs.
"""

import copy
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from riskset.core.arrays import Floats
from riskset.core.errors import InputError, held_warnings
from riskset.core.sequences import VisitSequences
from riskset.models.pipeline import first_reader, with_curves

_ROWS = 64
_MAX_COLUMNS = 2_000  # A wider table would add seconds to every load.
_VISITS = 3


def try_model(model: Any) -> None:
    """Use the model on the most awkward rows that it accepts. log(x - 900) would accept none."""
    model = with_curves(model)
    with held_warnings(), np.errstate(all="ignore"):
        if hasattr(model, "encoder_"):
            with suppress(InputError):  # PyTorch may not be here, nor the saved device.
                _use(copy.copy(model).set_params(device="cpu"), _visits(model))
        elif len(first_reader(model).schema_.names) <= _MAX_COLUMNS:
            for gaps, negatives in product((True, False), repeat=2):
                with suppress(InputError):
                    _use(model, _table(first_reader(model), gaps, negatives))
                    break


def _use(model: Any, X: Any) -> None:
    for table in "describe", "summary":
        if hasattr(model, table):
            getattr(model, table)()
    if hasattr(model, "transform"):
        model.transform(X)
        return
    times = model.max_time_ * np.array([0.1, 0.5, 1])
    if hasattr(model, "predict_states"):
        model.predict_states(X, times, np.resize(model.states_, len(X)))
    else:
        model.predict(X)
        model.predict_risk(X, times)


def _table(model: Any, gaps: bool, negatives: bool) -> pl.DataFrame:
    rng, rows = np.random.default_rng(0), {}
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
    return pl.DataFrame(rows)


def _visits(model: Any) -> VisitSequences:
    encoder, rng, size = model.encoder_, np.random.default_rng(0), _ROWS * _VISITS
    columns = {
        "patient_id": np.arange(size) // _VISITS,
        "age": rng.integers(20, 90, size),
        "sex": rng.choice(encoder.sexes or ("",), size),
        "day": -rng.integers(1_000, size=size),
        "code": rng.choice([*encoder.vocabulary.codes, "unknown"], size),
        "value": _numbers(size, rng),
    }
    records = pl.DataFrame(columns)
    return VisitSequences.from_frames(records[::_VISITS], records)


def _numbers(n: int, rng: np.random.Generator) -> Floats:
    """Nothing says what size a column's values have. Half the rows mix sizes, and half do not."""
    sizes = np.geomspace(0.1, 300, n) * rng.uniform(0.8, 1.25, n)
    rng.shuffle(sizes[::2])
    return sizes
