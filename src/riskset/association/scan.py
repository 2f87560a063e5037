"""A score test of each of many exposures, from one fit without them."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

import numpy as np
import polars as pl
from scipy.linalg import orth
from scipy.special import chdtrc, expit

from riskset.association import diagnostics
from riskset.association.model import Model
from riskset.association.priors import PriorLike
from riskset.association.saddlepoint import normal_score
from riskset.association.sample import Sample, read_sample
from riskset.core.arrays import Floats
from riskset.core.errors import InputError, listing, warn
from riskset.core.frames import Frame, as_frame
from riskset.core.progress import step
from riskset.core.roles import as_names, check_names
from riskset.prepare.design import Design
from riskset.prepare.table import Predictors, Table

_REDUNDANT = 1e-9
_NEARLY_NORMAL = 2.0  # Only beyond this does a score need its true tail.


def scan_exposures(
    data: Frame,
    *,
    outcome: str,
    exposures: Sequence[str] | Predictors,
    predictors: Sequence[str] = (),
    sensitivity: PriorLike = None,
    specificity: PriorLike = None,
    accuracy: PriorLike = None,
    categories: Collection[str] = (),
    missing: str = "error",
) -> pl.DataFrame:
    """Test exposures one at a time, each adjusted for `predictors`. Refit the hits for their size.

    `exposures` is a list of columns of `data`, or a frame, array or sparse matrix of its own.
    The other arguments are those of `corrected_association`.

    Returns
    -------
    A row per exposure, in order: `exposure`, the chi-squared `statistic`, `df`, a signed `z`
    where `df` is 1, `p`, and the Benjamini-Hochberg `q`. An exposure that is constant, or follows
    from the predictors, has 0 `df` and no test.
    """
    labels = as_names(categories)
    if isinstance(exposures, str | list | tuple) or getattr(exposures, "ndim", 2) == 1:
        names = as_names(exposures)
        check_names(*dict.fromkeys(names))
        if not names:
            raise InputError("exposures is empty. Name at least one column.")
        if outcome in names:
            raise InputError(f"The outcome {listing([outcome])} cannot be one of the exposures.")
        exposures = as_frame(data, "data", names)
    adjusted = [name for name in labels if name in as_names(predictors)]
    sample = read_sample(data, outcome, predictors, categories=adjusted, missing=missing)
    table = Table.learn(exposures, [name for name in labels if name not in adjusted])
    if len(table) != len(sample.flagged):
        raise InputError(
            f"exposures has {len(table):,} rows, but data has {len(sample.flagged):,}."
        )
    priors = {"sensitivity": sensitivity, "specificity": specificity, "accuracy": accuracy}
    null = _NullModel(sample, Model(sample, priors))

    tests = np.tile([np.nan, 0.0, np.nan], (len(table.variables), 1))
    with step("Scanning exposures", len(table.variables)) as advance:
        for j, columns in _by_variable(table, Design.learn(table, missing)):
            tests[j] = null.test(columns)
            advance()
    statistic, df, z = tests.T
    p = chdtrc(df, statistic)
    result = {"exposure": table.schema.names, "statistic": statistic, "df": df.astype(int), "z": z}
    return pl.DataFrame(result | {"p": p, "q": _false_discovery_rates(p)}, nan_to_null=True)


class _NullModel:
    """The fit without exposures, as a weighted least-squares problem."""

    def __init__(self, sample: Sample, model: Model) -> None:
        doubts = list(diagnostics.flagged_share(model))
        if diagnostics.contradicted(model):
            raise InputError(doubts[0].message)
        if not model.pie.found_maximum or model.pie.runaway.all():
            raise InputError(
                "The fit without exposures ran away. Check the priors with corrected_association, "
                "or adjust for fewer predictors."
            )
        accuracy = model.pie.accuracy()[0]
        for doubt in [*doubts, *diagnostics.prior_tail(model, accuracy)]:
            warn(doubt.message)
        a, b = accuracy
        eta = (model.pie.top.point @ sample.columns).clip(-35, 35)
        case, control = expit(eta), expit(-eta)
        flag, no_flag = a * case + (1 - b) * control, (1 - a) * case + b * control
        sd = np.sqrt(flag * no_flag)
        self._chance, self._sd = flag, sd
        self._root_weight = (a + b - 1) * case * control / sd
        # Accuracy was estimated too, so an exposure gets no credit for what that could explain.
        by_accuracy = np.array([case / sd, control / sd])[model.groups[0].stated.uncertain]
        nuisance = np.vstack([sample.columns * self._root_weight, by_accuracy]).T
        self._basis = orth(nuisance / np.linalg.norm(nuisance, axis=0), _REDUNDANT)
        pearson = (sample.flagged - flag) / sd
        self._residual = pearson - self._basis @ (pearson @ self._basis)

    def test(self, columns: Floats) -> tuple[float, float, float]:
        """For one exposure's columns: the statistic, its degrees of freedom and signed root."""
        weighted = (columns - columns.mean(axis=1, keepdims=True)) * self._root_weight
        whole = weighted @ weighted.T
        explained = weighted @ self._basis
        values, vectors = np.linalg.eigh(whole - explained @ explained.T)
        kept = (values > _REDUNDANT * whole.trace()) & (np.ptp(columns, axis=1).max() > 0)
        if not kept.any():
            return np.nan, 0, np.nan
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        scores = weighted @ self._residual @ whitening
        for k in np.flatnonzero(np.abs(scores) > _NEARLY_NORMAL):
            direction = whitening[:, k] @ weighted - self._basis @ (whitening[:, k] @ explained)
            scores[k] = normal_score(scores[k], direction / self._sd, self._chance)
        z = scores[0] * np.sign(whitening[0, 0]) if len(columns) == 1 else np.nan
        return scores @ scores, kept.sum(), z


def _by_variable(table: Table, design: Design) -> Iterator[tuple[int, Floats]]:
    pairs = zip(design.terms, design.columns(table), strict=True)
    for j, run in groupby(pairs, lambda pair: pair[0].variable):
        yield j, np.array([column for _, column in run])


def _false_discovery_rates(p: Floats) -> Floats:
    from scipy.stats import false_discovery_control

    rates, tested = p.copy(), ~np.isnan(p)
    rates[tested] = false_discovery_control(p[tested])
    return rates
