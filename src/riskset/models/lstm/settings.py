"""What the estimator's arguments may be."""

import re
from collections.abc import Mapping
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from riskset.core.errors import InputError, check_choice
from riskset.models.lstm.architecture import MAX_LAYERS, POOLINGS
from riskset.models.lstm.heads import HEADS, MAX_INTERVALS
from riskset.prepare.table import UNKNOWN

REFERENCE: dict[str, Any] = {
    "head": "visit",
    "embedding_size": 128,
    "hidden_size": 256,
    "layers": 2,
    "dropout": 0.3,
    "pooling": "mean",
    "time_inputs": False,
    "demographics": False,
    "linear_term": False,
    "min_patients": 1,
    "lab_bins": 0,
    "batch_size": 32,
    "learning_rate": 1e-3,
    "weight_decay": 1e-4,
    "shrinkage": 0.0,
}
"""The published architecture and training settings, where they differ from the defaults."""

_RANGES: dict[str, tuple[Any, float, float]] = {
    "intervals": (Integral, 1, MAX_INTERVALS),
    "embedding_size": (Integral, 1, 4096),
    "hidden_size": (Integral, 1, 4096),
    "layers": (Integral, 1, MAX_LAYERS),
    "dropout": (Real, 0, 0.95),
    "max_visits": (Integral, 1, inf),
    "max_codes": (Integral, 1, inf),
    "min_patients": (Integral, 1, inf),
    "lab_bins": (Integral, 0, 100),
    "validation_fraction": (Real, 0, 0.5),
    "patience": (Integral, 1, inf),
    "max_epochs": (Integral, 1, inf),
    "batch_size": (Integral, 1, inf),
    "accumulation": (Integral, 1, inf),
    "learning_rate": (Real, 1e-12, 10),
    "weight_decay": (Real, 0, 100),
    "shrinkage": (Real, 0, 1e9),
    "clip_norm": (Real, 1e-12, inf),
    "threads": (Integral, 1, 1024),
    "random_state": (Integral, 0, inf),
}
_OPTIONAL = ("intervals", "max_visits", "max_codes", "batch_size", "clip_norm")
_SWITCHES = ("time_inputs", "demographics", "linear_term", "freeze_embeddings", "mixed_precision")


def check_settings(given: Mapping[str, Any]) -> None:
    """Refuse an argument that is out of range, or that the others leave without effect."""
    for name, options in ("head", HEADS), ("pooling", POOLINGS), ("unknown", UNKNOWN):
        check_choice(name, given[name], options)
    if not re.fullmatch(r"cuda:\d+", str(given["device"])):
        check_choice("device", given["device"], ("auto", "cpu", "cuda", "mps"))
    for name, (kind, low, high) in _RANGES.items():
        value = given[name]
        if not (
            low <= value <= high if isinstance(value, kind) else value is None and name in _OPTIONAL
        ):
            noun = "a whole number" if kind is Integral else "a number"
            limit = f" to {high:g}" if high < inf else ""
            raise InputError(f"{name} must be {noun} from {low:g}{limit}, not {value!r}.")
    for name in _SWITCHES:
        if not isinstance(given[name], bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {given[name]!r}.")
    if given["head"] == "cox" and given["intervals"] is not None:
        raise InputError("head='cox' has no intervals. Leave intervals as None.")
    if given["head"] == "cox" and given["batch_size"] == 1:
        raise InputError("head='cox' compares the patients of a batch. Raise batch_size.")
    if given["lab_bins"] == 1:
        raise InputError("lab_bins must be 2 or more, or 0 to ignore values.")
    if given["freeze_embeddings"] and given["embeddings"] is None:
        raise InputError("freeze_embeddings needs pretrained embeddings to freeze.")
