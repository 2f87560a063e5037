"""Fitting any model on some of the rows, and doing many such fits at once."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import joblib
import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import RisksetWarning
from riskset.core.frames import as_frame
from riskset.core.outcome import Outcome, causes_of
from riskset.core.progress import listening, step
from riskset.models.pipeline import with_curves
from riskset.prepare.table import Predictors, is_matrix

Result = TypeVar("Result")


def indexable(X: Predictors) -> Any:
    """X in a form from which `X[rows]` takes rows."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    return np.asarray(X) if is_matrix(X) else as_frame(X, "X")


def as_named(X: Predictors) -> pl.DataFrame:
    """X as a frame. A bare matrix gets the names that models give its columns."""
    if not is_matrix(X):
        return as_frame(X, "X")
    dense = X.toarray() if sparse.issparse(X) else np.asarray(X)
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(dense.T)}, nan_to_null=True)


def configured(model: Any, **settings: Any) -> Any:
    """An unfitted copy, with each setting applied wherever it or a nested step has it."""
    copy = clone(with_curves(model))
    named = {key: key.rpartition("__")[2] for key in copy.get_params()}
    return copy.set_params(
        **{key: settings[name] for key, name in named.items() if name in settings}
    )


def fit_rows(model: Any, X: Any, y: Outcome, rows: Ints | slice, **per_row: Any) -> Any:
    """Fit on the given rows. `groups` goes only to a model that takes it."""
    final, prefix = model, ""
    while isinstance(final, Pipeline):
        prefix, final = f"{prefix}{final.steps[-1][0]}__", final[-1]
    given = {
        prefix + name: values[rows]
        for name, values in per_row.items()
        if values is not None and (name != "groups" or has_fit_parameter(final, name))
    }
    return model.fit(X[rows], y[rows], **given)


def ranking(model: Any, X: Any, y: Outcome, horizon: float | None) -> Floats:
    """What to rank patients by. Where causes compete, a high hazard need not mean a high risk."""
    if horizon is None or len(causes_of(y)) < 2:
        return model.predict(X)
    return model.predict_risk(X, horizon)[:, 0]


@contextmanager
def quietly() -> Iterator[None]:
    """Silence what each of many trial fits would say, such as that a column is constant in it."""
    with warnings.catch_warnings(), listening(None):
        warnings.simplefilter("ignore", RisksetWarning)
        yield


def run_jobs(
    description: str,
    work: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
) -> list[Result]:
    """Call `work` on each job: on threads, unless `joblib.parallel_config` names a back end."""
    with step(description, len(jobs)) as advance, quietly(), threadpool_limits(1):
        results = []
        parallel = joblib.Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)
        for result in parallel(joblib.delayed(work)(*job) for job in jobs):
            results.append(result)
            advance()
    return results
