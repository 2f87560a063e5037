"""Cross-validation folds that share out the events and keep each patient's rows together."""

import numpy as np

from riskset.core.arrays import Floats, Ints, Seed, Vector, as_groups
from riskset.core.errors import InputError, plural
from riskset.core.options import as_count, as_generator
from riskset.core.outcome import Outcome


def assign_folds(
    y: Outcome,
    n_folds: int,
    *,
    cause: int = 1,
    groups: Vector | None = None,
    weights: Floats | None = None,
    random_state: Seed = 0,
) -> Ints:
    """Each row's fold, from 0. Every fold has an event of `cause`.

    Patients (`groups`; by default each row) are shuffled, sorted by cause and dealt out in turn,
    so no fold has two more of any cause than another. An event of weight 0 does not count.
    """
    as_count("The number of folds", n_folds, least=2)
    patient = patient_numbers(groups, len(y))
    event = y["event"] if weights is None else y["event"] * (weights > 0)
    kind = np.zeros(patient.max() + 1, np.int64)
    np.maximum.at(kind, patient, event)
    kind[patient[event == cause]] = -1
    if (cases := int(np.count_nonzero(kind < 0))) < n_folds:
        raise InputError(
            f"Only {plural(cases, 'patient')} had an event of cause {cause}, too few for "
            f"{n_folds} folds that each need one. Use fewer folds, or follow more patients."
        )
    shuffled = as_generator(random_state).permutation(len(kind))
    fold = np.empty(len(kind), np.int64)
    fold[shuffled[np.argsort(kind[shuffled], kind="stable")]] = np.arange(len(kind)) % n_folds
    return fold[patient]


def count_cases(y: Outcome, cause: int, patient: Ints, weights: Floats) -> int:
    """The patients with an event of `cause`: the most folds that there can be."""
    return len(np.unique(patient[(y["event"] == cause) & (weights > 0)]))


def patient_numbers(groups: Vector | None, n_rows: int) -> Ints:
    """Each row's patient as a number from 0. Without `groups`, each row is a patient."""
    return np.arange(n_rows) if groups is None else as_groups(groups, "groups", n_rows)[0]
