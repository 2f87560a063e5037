"""Simulated paths through four states, and a small fixed set whose answers R has given."""

import numpy as np
import polars as pl

STATES = ["mild", "moderate", "severe", "dead"]
RATES = np.array([[0, 0.1, 0.03, 0.03], [0.04, 0, 0.1, 0.05], [0, 0, 0, 0.15], [0, 0, 0, 0]])
EFFECT = np.array([[0, 0.7, 0.3, 0], [-0.5, 0, 0.4, 0], [0, 0, 0, -0.4], [0, 0, 0, 0]])


def paths(patients, seed=0, *, late=True, whole=True, mixed=True):
    """Stays with `x` and `arm`. Patients can recover, so they may repeat a transition."""
    rng = np.random.RandomState(seed)  # Its stream is frozen, which the stored answers need.
    x, arm = rng.normal(size=patients).round(2), rng.choice(["a", "b"], patients)
    state = rng.choice(3, patients, p=[0.6, 0.3, 0.1]) * mixed
    rounded = np.ceil if whole else np.asarray
    now = late * (rng.rand(patients) < 0.4) * rounded(rng.uniform(0, 6, patients))
    end = now + rounded(rng.uniform(0, 25, patients))
    who, parts = np.arange(patients), []
    while len(who):
        rates = RATES[state] * np.exp(EFFECT[state] * x[who, None])
        waits = rng.exponential(size=rates.shape) / np.maximum(rates, 1e-12)
        target, time = waits.argmin(axis=1), now + rounded(waits.min(axis=1))
        moved = time <= end[who]
        stay = {"patient_id": who, "from": state, "to": np.where(moved, target, -1), "entry": now}
        parts.append(pl.DataFrame(stay | {"time": np.minimum(time, end[who])}))
        going = (time < end[who]) & (target < 3)
        who, state, now = who[going], target[going], time[going]
    names = pl.col("from", "to").replace_strict(
        dict(enumerate(STATES)), default=None, return_dtype=pl.Enum(STATES)
    )
    table = pl.concat(parts).with_columns(names)
    return table.with_columns(x=x[table["patient_id"]], arm=arm[table["patient_id"]])


def stays(*rows):
    return pl.DataFrame(list(rows), ["patient_id", "from", "to", "entry", "time"], orient="row")
