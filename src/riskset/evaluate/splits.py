"""Which patients a model learns from, and which it is judged on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Ints, Vector, as_groups, as_series, rows
from riskset.core.errors import InputError, check_choice, listing
from riskset.core.outcome import Outcome
from riskset.prepare.folds import assign_folds

TRAINING = -1
"""The fold of rows that are never tested."""
FEW_EVENTS = 500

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


def split_by_time(dates: Vector, first_test: Any = None) -> Split:
    """Test on the patients indexed from `first_test` on: by default, the latest third.

    `dates` may be dates or numbers. Training patients keep all their follow-up.
    """
    column = as_series(dates, "The split's dates")
    if not (column.dtype.is_temporal() or column.dtype.is_numeric()) or column.has_nulls():
        raise InputError("A split by time needs a date or a number in every row.")
    if first_test is None:
        first_test = column.sort()[2 * len(column) // 3]
    try:
        later = column >= pl.Series([first_test]).cast(column.dtype)[0]
    except pl.exceptions.PolarsError:
        raise InputError(
            f"first_test must be like the split's dates, not {first_test!r}."
        ) from None
    return _holdout(later.to_numpy(), "a split by calendar time, testing on the latest patients")


def split_by_site(sites: Vector, test: Any = None) -> Split:
    """Test on the sites listed in `test`, or else on each site in turn."""
    site, names = as_groups(sites, "The split's sites", len(sites))
    if test is not None:
        chosen = [str(name) for name in np.atleast_1d(test)]
        for name in chosen:
            check_choice("A test site", name, list(map(str, names)))
        is_test = np.isin(list(map(str, names)), chosen)[site]
        return _holdout(is_test, f"a split by site, testing on {', '.join(chosen)}")
    if not 2 <= len(names) <= _MOST_SITES:
        raise InputError(
            f"Holding out each site in turn takes 2 to {_MOST_SITES} sites, not {len(names):,}. "
            "Name the sites to test on."
        )
    return Split(site[None], f"cross-validation by site, holding out each of {len(names)} in turn")


def resolve_split(split: Any, y: Outcome, cause: int, patient: Ints, seed: int) -> Split:
    """The checked split that `compare`'s argument stands for."""
    rng = np.random.default_rng(seed)

    def draw(n_folds: int) -> Ints:
        return assign_folds(y, n_folds, cause=cause, groups=patient, random_state=rng)

    if isinstance(split, str):
        check_choice("split", split, ("auto", "random", "cv"))
        if split == "cv" or (split == "auto" and (y["event"] == cause).sum() < FEW_EVENTS):
            folds = np.array([draw(_FOLDS) for _ in range(_REPEATS)])
            split = Split(folds, f"{_FOLDS}-fold cross-validation, repeated {_REPEATS} times")
        else:
            split = _holdout(draw(3) == 0, "a random split, testing on a third of the patients")
    elif isinstance(split, float) and 0 < split < 1:
        share = _random_share(y, cause, patient, split, rng)
        split = _holdout(share, f"a random split, testing on {split:.0%} of the patients")
    elif not isinstance(split, Split):
        is_test = as_series(split, "split") if np.ndim(split) == 1 else None
        if is_test is None or is_test.dtype != pl.Boolean or is_test.has_nulls():
            raise InputError(
                "split must be 'auto', 'random', 'cv', the share of patients to test on, True or "
                "False for each row, or come from split_by_time or split_by_site."
            )
        split = _holdout(is_test.to_numpy(), "a split given by the analyst")
    _check(split, y["event"] == cause, patient)
    return split


def _holdout(is_test: Bools, description: str) -> Split:
    return Split(np.where(is_test, 0, TRAINING)[None], description)


def _random_share(
    y: Outcome, cause: int, patient: Ints, share: float, rng: np.random.Generator
) -> Bools:
    is_case = np.bincount(patient, y["event"] == cause) > 0
    chosen = [
        rng.choice(pool, round(share * len(pool)), replace=False)
        for pool in (np.flatnonzero(is_case), np.flatnonzero(~is_case))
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
