"""The arguments that estimators share: counts, shares, seeds and threads."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from joblib import effective_n_jobs

from riskset.core.arrays import Seed
from riskset.core.errors import HELD, InputError

Map: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_MIN_THREADED_ROWS = 2_000


def as_count(
    name: str, value: object, default: int | None = None, *, least: int = 1, most: float = math.inf
) -> int:
    """A whole number from `least` to `most`. None stands for `default`, if there is one."""
    if value is None and default is not None:
        return default
    if isinstance(value, int | np.integer) and value is not True and least <= int(value) <= most:
        return int(value)
    span = f"{least}" if most == math.inf else f"{least} to {most:,}"
    raise InputError(f"{name} must be a whole number from {span}, not {value!r}.")


def as_share(name: str, value: object) -> float:
    """A number above 0 and at most 1."""
    if not isinstance(value, int | float | np.number) or not 0 < float(value) <= 1:
        raise InputError(f"{name} must be above 0 and at most 1, not {value!r}.")
    return float(value)


def as_portion(name: str, value: object, total: int, default: int) -> int:
    """How many of `total`, from a count or a share."""
    if isinstance(value, float | np.floating):
        return max(round(as_share(name, value) * total), 1)
    return min(as_count(name, value, default), total)


def as_generator(random_state: Seed) -> np.random.Generator:
    """The random numbers of a seed."""
    if not isinstance(random_state, np.random.Generator | None):
        as_count("random_state", random_state, least=0)
    return np.random.default_rng(random_state)


def count_threads(n_jobs: int | None, large: bool) -> int:
    """The threads asked for; one if the job is not `large` enough to gain from more."""
    if not (n_jobs is None or (isinstance(n_jobs, int | np.integer) and n_jobs)):
        raise InputError(f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}.")
    return int(effective_n_jobs(n_jobs)) if large else 1


@contextmanager
def threads(n_jobs: int | None, n_rows: int) -> Iterator[Map]:
    """A `map` over threads, whose results keep their order."""
    if (count := count_threads(n_jobs, n_rows >= _MIN_THREADED_ROWS)) == 1:
        yield map
        return
    pool = ThreadPoolExecutor(count, initializer=HELD.set, initargs=(HELD.get(),))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
