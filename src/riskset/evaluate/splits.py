"""Which patients a model learns from, and which it is judged on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Ints, Vector, as_groups, as_series, level_names, rows
from riskset.core.errors import InputError, check_choice, listing, plural
from riskset.core.outcome import Outcome
from riskset.prepare.folds import assign_folds

TRAINING = -1
"""The fold of rows that are never tested."""

_FEW_EVENTS = 500
_FOLDS, _REPEATS = 5, 3
_MOST_SITES = 50


@dataclass(frozen=True)
class Split:
    """Each row's fold in each repeat (repeats x rows), and the scheme in words.

    Every fold is predicted by a model fitted on all the other rows.
    """

    folds: Ints
    description: str

    @property
    def is_holdout(self) -> bool:
        """Whether there is just one training set."""
        return len(self.folds) == 1 and self.folds.max() == 0

    @property
    def tested(self) -> Bools:
        """Whether each row is ever tested."""
        return self.folds[0] != TRAINING

    def parts(self) -> Iterator[tuple[int, Ints, Ints]]:
        """For each fold of each repeat: the repeat, the training rows and the test rows."""
        for repeat, fold in enumerate(self.folds):
            for k in range(fold.max() + 1):
                yield repeat, np.flatnonzero(fold != k), np.flatnonzero(fold == k)


def split_by_time(dates: Vector, first_test: Any = None) -> Split:
    """Test on the patients indexed from `first_test` on: by default, the latest third.

    `dates` may be dates or numbers. Training patients keep all their follow-up.
    """
    column = as_series(dates, "The split's dates")
    is_ordered = column.dtype.is_temporal() or column.dtype.is_numeric()
    if not is_ordered or column.has_nulls() or column.is_empty():
        raise InputError("A split by time needs a date or a number in every row.")
    if first_test is None:
        first_test = column.sort()[2 * len(column) // 3]
    with suppress(ValueError, pl.exceptions.PolarsError):
        moment: Any = datetime.fromisoformat(first_test) if type(first_test) is str else first_test
        first = as_series(np.atleast_1d(moment), "first_test", 1)
        if first.dtype.is_numeric() == column.dtype.is_numeric():  # Or 2020 is a day in 1975.
            later = (column >= first).to_numpy()
            return _holdout(later, "a split by calendar time, testing on the latest patients")
    raise InputError(
        f"first_test must be like the split's dates, such as {column[0]}, not {first_test!r}."
    )


def split_by_site(sites: Vector, test: Any = None) -> Split:
    """Test on the sites listed in `test`, or else on each site in turn."""
    site, labels = as_groups(sites, "The split's sites", len(sites))
    names = level_names(pl.Series(labels)).to_list()
    if test is not None:
        chosen = level_names(as_series(np.atleast_1d(test), "test")).to_list()
        for name in chosen:
            check_choice("A test site", name, names)
        is_test = np.isin(names, chosen)[site]
        return _holdout(is_test, f"a split by site, testing on {', '.join(chosen)}")
    if not 2 <= len(names) <= _MOST_SITES:
        raise InputError(
            f"Holding out each site in turn takes 2 to {_MOST_SITES} sites, not {len(names):,}. "
            "Name the sites to test on."
        )
    return Split(site[None], f"cross-validation by site, holding out each of {len(names)} in turn")


def resolve_split(split: Any, y: Outcome, cause: int, patient: Ints, seed: int) -> Split:
    """The checked split that `compare`'s argument stands for."""
    rng, is_case = np.random.default_rng(seed), y["event"] == cause
    if isinstance(split, str):
        split = _drawn(split, y, cause, patient, rng)
    elif isinstance(split, float | np.floating) and 0 < split < 1:
        share = _random_share(is_case, patient, float(split), rng)
        split = _holdout(share, f"a random split, testing on {split:.0%} of the patients")
    elif not isinstance(split, Split):
        is_test = as_series(split, "split") if np.ndim(split) == 1 else None
        if is_test is None or is_test.dtype != pl.Boolean or is_test.has_nulls():
            raise InputError(
                "split must be 'auto', 'random', 'cv', the share of patients to test on, True or "
                "False for each row, or come from split_by_time or split_by_site."
            )
        split = _holdout(is_test.to_numpy(), "a split given by the analyst")
    _check(split, is_case, patient)
    return split


def count_patients(patient: Ints) -> int:
    """How many different ones there are among these numbers."""
    return int(np.count_nonzero(np.bincount(patient)))


def _drawn(scheme: str, y: Outcome, cause: int, patient: Ints, rng: np.random.Generator) -> Split:
    if scheme in ("time", "site"):
        raise InputError(f"For a split by {scheme}, pass split=split_by_{scheme}(...).")
    check_choice("split", scheme, ("auto", "random", "cv"))
    cases = patient[y["event"] == cause]
    once = scheme == "random" or (scheme == "auto" and len(cases) >= _FEW_EVENTS)
    n_folds = 3 if once else _FOLDS
    if (count := count_patients(cases)) < n_folds:
        raise InputError(
            f"Only {plural(count, 'patient')} had the event, too few for {n_folds} folds that "
            "each need one. Follow more patients, or for longer."
        )
    draw = partial(assign_folds, y, n_folds, cause=cause, groups=patient, random_state=rng)
    if once:
        return _holdout(draw() == 0, "a random split, testing on a third of the patients")
    folds = np.array([draw() for _ in range(_REPEATS)])
    return Split(folds, f"{_FOLDS}-fold cross-validation, repeated {_REPEATS} times")


def _holdout(is_test: Bools, description: str) -> Split:
    return Split(np.where(is_test, 0, TRAINING)[None], description)


def _random_share(is_case: Bools, patient: Ints, share: float, rng: np.random.Generator) -> Bools:
    had_event = np.bincount(patient, is_case) > 0
    chosen = [
        rng.choice(pool, round(share * len(pool)), replace=False)
        for pool in (np.flatnonzero(had_event), np.flatnonzero(~had_event))
    ]
    return np.isin(patient, np.concatenate(chosen))


def _check(split: Split, is_case: Bools, patient: Ints) -> None:
    if split.folds.shape[1] != len(patient):
        raise InputError(f"split has {split.folds.shape[1]:,} rows, but y has {len(patient):,}.")
    for fold in split.folds:
        own = np.empty(patient.max() + 1, fold.dtype)
        own[patient] = fold
        if (astray := own[patient] != fold).any():
            raise InputError(
                f"The split parts a patient's rows, in {rows(astray)}. "
                "Give all rows of a patient the same date, site or side."
            )
        tested = np.bincount(fold[is_case & (fold != TRAINING)], minlength=1)
        if not tested.any() or tested.max() == is_case.sum():
            raise InputError(
                f"Training and test patients both need events, but of {is_case.sum():,} "
                f"the split tests on {listing(tested)}. Choose another split."
            )
