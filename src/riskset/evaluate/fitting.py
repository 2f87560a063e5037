"""Fitting any model on some of the rows, and doing many such fits at once."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import joblib
import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from riskset.core.arrays import Ints
from riskset.core.errors import InputError, held_warnings
from riskset.core.frames import as_frame, require_columns
from riskset.core.options import count_threads
from riskset.core.outcome import Outcome
from riskset.core.progress import listening, step
from riskset.models.pipeline import with_curves
from riskset.prepare.table import Predictors, is_matrix

Result = TypeVar("Result")


def indexable(X: Predictors, y: Outcome | None = None) -> Any:
    """X in a form from which `X[rows]` takes rows. It must have one for each of `y`."""
    if sparse.issparse(X):
        X = sparse.csr_array(X)
    else:
        X = np.asanyarray(X) if is_matrix(X) else as_frame(X, "X")
    if len(X.shape) != 2:
        raise InputError(f"X must have rows and columns, but has shape {X.shape}.")
    if y is not None and X.shape[0] != len(y):
        raise InputError(f"X has {X.shape[0]:,} rows but y has {len(y):,}. They must match.")
    return X


def column_names(X: Any) -> list[str]:
    """Those of an `indexable` X. A bare matrix has the names that models give its columns."""
    return [f"x{j}" for j in range(X.shape[1])] if is_matrix(X) else list(X.columns)


def as_named(X: Predictors, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """X as a frame, or just the given columns of it."""
    if not is_matrix(X):
        return as_frame(X, "X", columns)
    X = indexable(X)
    position = {name: j for j, name in enumerate(column_names(X))}
    require_columns(position, columns := list(position if columns is None else columns), "X")
    X = X[:, [position[name] for name in columns]]
    dense = X.toarray() if sparse.issparse(X) else X
    if np.ma.is_masked(dense):
        dense = dense.astype(float).filled(np.nan)
    return pl.DataFrame(dict(zip(columns, dense.T, strict=True)), nan_to_null=True)


def configured(model: Any, **settings: Any) -> Any:
    """An unfitted copy, with each setting applied wherever it or a nested step has it."""
    copy = clone(with_curves(model))
    named = {key: key.rpartition("__")[2] for key in copy.get_params()}
    return copy.set_params(
        **{key: settings[name] for key, name in named.items() if name in settings}
    )


def stated_cause(models: Iterable[Any], cause: int | None = None) -> int | None:
    """The one cause that `cause` or any part of the models names."""
    stated = {cause}
    for model in models:
        stated |= {own for key, own in model.get_params().items() if key.split("__")[-1] == "cause"}
    stated.discard(None)
    if len(stated) > 1:
        raise InputError("The models and cause= name different causes. Take one at a time.")
    return stated.pop() if stated else None


def require_model(model: Any, name: str) -> None:
    """Refuse what is not an estimator of risk, or a pipeline that ends in one."""
    if isinstance(model, type) or not hasattr(_last_step(model)[1], "predict_risk"):
        raise InputError(
            f"{name} must be an estimator with predict_risk, such as riskset.Cox(), not {model!r}. "
            "To search for its settings, use TunedModel."
        )


def fit_rows(model: Any, X: Any, y: Outcome, rows: Ints | slice, **per_row: Any) -> Any:
    """Fit on the given rows. `groups` goes only to a model that takes it."""
    prefix, final = _last_step(model)
    given = {
        prefix + name: values[rows]
        for name, values in per_row.items()
        if values is not None and (name != "groups" or has_fit_parameter(final, name))
    }
    return model.fit(X[rows], y[rows], **given)


def _last_step(model: Any) -> tuple[str, Any]:
    """The prefix by which a pipeline passes arguments to its model, and that model."""
    prefix = ""
    while isinstance(model, Pipeline):
        prefix, model = f"{prefix}{model.steps[-1][0]}__", model[-1]
    return prefix, model


def run_jobs(
    description: str,
    work: Callable[..., Result],
    jobs: Iterable[tuple[Any, ...]],
    total: int,
    n_jobs: int | None,
) -> list[Result]:
    """Call `work` on each job: on threads, unless `joblib.parallel_config` names a back end.

    The jobs are silent. One that has something to say must hold its warnings and return them.
    """
    count_threads(n_jobs, large=False)  # Refuses what is no number of threads.
    with step(description, total) as advance, threadpool_limits(1):
        results = []
        parallel = joblib.Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)
        for result in parallel(joblib.delayed(_silently)(work, *job) for job in jobs):
            results.append(result)
            advance()
    return results


def _silently(work: Callable[..., Result], *job: Any) -> Result:
    with held_warnings(), listening(None):
        return work(*job)
