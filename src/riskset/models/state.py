"""A fitted model as JSON and arrays, and back, without running any code from the data."""

import dataclasses
import functools
import json
import math
import pkgutil
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl
from narwhals.dependencies import is_into_dataframe
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError
from riskset.core.frames import as_frame
from riskset.models.pipeline import SurvivalPipeline

CLASSES = {
    "AgeCurves": "riskset.models.age:AgeCurves",
    "AutoBlend": "riskset.models.auto:Blend",
    "AutoSurvival": "riskset.models.auto:AutoSurvival",
    "Baseline": "riskset.models.baseline:Baseline",
    "CalendarHead": "riskset.models.lstm.heads:CalendarHead",
    "ChainedImputer": "riskset.prepare.impute:ChainedImputer",
    "Cox": "riskset.models.cox.model:Cox",
    "CoxHazard": "riskset.models.cox.strata:Hazard",
    "CoxHead": "riskset.models.lstm.heads:CoxHead",
    "CoxNet": "riskset.models.coxnet.estimator:CoxNet",
    "CoxStrata": "riskset.models.cox.strata:Strata",
    "Design": "riskset.prepare.design:Design",
    "Discretizer": "riskset.prepare.discretize:Discretizer",
    "FineGray": "riskset.models.cox.finegray:FineGray",
    "ForestHazard": "riskset.models.forest.hazards:Hazard",
    "FormulaCoding": "riskset.prepare.formula_factors:FactorCoding",
    "FormulaFactor": "riskset.prepare.formula_factors:Factor",
    "FormulaExpansion": "riskset.prepare.formula:Expansion",
    "ImputedCox": "riskset.models.cox.imputed:ImputedCox",
    "ImputerCoding": "riskset.prepare.impute_chain:ColumnCoding",
    "ImputerEquations": "riskset.prepare.impute_chain:Equations",
    "ImputerMatcher": "riskset.prepare.impute_matching:Matcher",
    "LSTMArchitecture": "riskset.models.lstm.architecture:Architecture",
    "LSTMEncoder": "riskset.models.lstm.inputs:Encoder",
    "LSTMLinearTerm": "riskset.models.lstm.linear:LinearTerm",
    "LSTMVocabulary": "riskset.models.lstm.vocabulary:Vocabulary",
    "MultiStateCox": "riskset.models.multistate:MultiStateCox",
    "NormalScore": "riskset.prepare.normal_scores:NormalScore",
    "NormalScores": "riskset.prepare.normal_scores:NormalScores",
    "Schema": "riskset.prepare.table:Schema",
    "SelectedModel": "riskset.evaluate.selection:SelectedModel",
    "Spline": "riskset.prepare.formula_splines:Spline",
    "SurvivalBoost": "riskset.models.boost:SurvivalBoost",
    "SurvivalForest": "riskset.models.forest.estimator:SurvivalForest",
    "SurvivalLSTM": "riskset.models.lstm.estimator:SurvivalLSTM",
    "SurvivalPipeline": "riskset.models.pipeline:SurvivalPipeline",
    "Term": "riskset.prepare.design:Term",
    "TreeBins": "riskset.models.forest.bins:Bins",
    "Trees": "riskset.models.forest.trees:Trees",
    "TunedModel": "riskset.evaluate.tuning:TunedModel",
    "Variable": "riskset.prepare.table:Variable",
    "VisitHead": "riskset.models.lstm.heads:VisitHead",
}
"""The only classes that a file can name, and where each lives. The keys are the format."""

_resolve = functools.cache(pkgutil.resolve_name)
_NAMES = {place: name for name, place in CLASSES.items()}
_COLUMN_TYPES = {str(dtype): dtype for dtype in (pl.Boolean, pl.Int64, pl.Float64, pl.String)}
_ARRAY_TYPES: dict[Any, Any] = {Floats: np.float64, Ints: np.integer}

Arrays = dict[str, NDArray[Any]]


def encode(value: Any, arrays: Arrays) -> Any:
    """JSON for `value`. Its arrays are added to `arrays`, and referred to by key."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, Mapping):
        return {"dict": [encode(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        key = str(len(arrays))
        arrays[key] = np.require(value, requirements="C")
        return {"array": key}
    if is_into_dataframe(value):
        frame = value if isinstance(value, pl.DataFrame) else as_frame(value)
        return {"frame": [_encode_column(column, arrays) for column in frame]}
    if isinstance(value, Collection):  # A tuple, range or set; or names as a column or index.
        items = sorted(value) if isinstance(value, set | frozenset) else list(value)
        return {"tuple": encode(items, arrays)}
    return _encode_object(value, arrays)


def _encode_column(column: pl.Series, arrays: Arrays) -> Any:
    if column.dtype.is_numeric():
        column = column.cast(pl.Int64 if column.dtype.is_integer() else pl.Float64)
    elif column.dtype != pl.Boolean:
        column = column.cast(pl.String)
    # Pretrained embeddings have too many numbers to be written as text.
    plain = column.dtype.is_numeric() and not column.has_nulls()
    values = column.to_numpy() if plain else column.to_list()
    return [column.name, str(column.dtype), encode(values, arrays)]


def _encode_object(value: Any, arrays: Arrays) -> Any:
    if type(value) is Pipeline:
        value = SurvivalPipeline(value.steps)
    name = _NAMES.get(f"{type(value).__module__}:{type(value).__name__}")
    if name is None:
        raise InputError(
            f"A model file cannot hold a {type(value).__name__}. It keeps riskset's models and "
            "transformers, pipelines of them, and plain arguments such as an integer seed. Those "
            "models take text columns and gaps as they are, so most other steps can be left out."
        )
    if dataclasses.is_dataclass(value):
        fields = [field.name for field in dataclasses.fields(value) if field.init]
        arguments, fitted = {field: getattr(value, field) for field in fields}, {}
    else:
        arguments = value.get_params(deep=False)
        fitted = {key: item for key, item in vars(value).items() if _is_fitted_attribute(key)}
    return {
        "class": name,
        "arguments": {key: encode(item, arrays) for key, item in arguments.items()},
        "fitted": {key: encode(item, arrays) for key, item in fitted.items()},
    }


def decode(data: Any, arrays: Arrays) -> Any:
    """The value that `encode` described. It takes its arrays out of `arrays`: none serves twice."""
    match data:
        case list(items):
            return [decode(item, arrays) for item in items]
        case {"float": text}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(decode(items, arrays))
        case {"dict": list(pairs)}:
            return dict(decode(pairs, arrays))
        case {"array": key}:
            return np.require(arrays.pop(key), requirements="W")
        case {"frame": list(columns)}:
            return pl.DataFrame(
                {
                    name: pl.Series(name, decode(values, arrays), _COLUMN_TYPES[dtype])
                    for name, dtype, values in columns
                }
            )
        case {"class": name, "arguments": dict(arguments), "fitted": dict(fitted)}:
            built = _build(name, {key: decode(item, arrays) for key, item in arguments.items()})
            for key, item in fitted.items():
                if not _is_fitted_attribute(key):
                    raise ValueError(f"{key!r} is not a fitted attribute")
                setattr(built, key, decode(item, arrays))
            return built
        case dict():
            raise ValueError("an entry is of no known kind")
    return data


def _build(name: str, arguments: dict[str, Any]) -> Any:
    """An object of a listed class, whose arrays are of the types that it declares."""
    cls: Any = _resolve(CLASSES[name])
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        kind = _ARRAY_TYPES.get(field.type)
        array: Any = arguments.get(field.name)
        if kind and (not np.issubdtype(array.dtype, kind) or np.isnan(array).any()):
            raise ValueError(f"{name}.{field.name} holds NaN, or the wrong type of number")
    return cls(**arguments)


def with_argument(model: Any, name: str, value: str) -> Any:
    """A copy of a fitted model, with one argument changed in every part that takes it."""

    def change(entry: dict[str, Any]) -> dict[str, Any]:
        if name in entry.get("arguments", ()):
            entry["arguments"][name] = value
        return entry

    arrays: Arrays = {}
    return decode(json.loads(json.dumps(encode(model, arrays)), object_hook=change), arrays)


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
