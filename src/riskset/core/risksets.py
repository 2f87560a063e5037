"""Sums over risk sets: the partial likelihood behind plain, penalised, boosted and neural Cox.

Rows stay in the caller's order. The distinct event times of all strata are numbered in one
sequence, and each row is at risk for a run of those numbers, so every sum is one pass over
the rows and one over the times.

Under late entry that pass takes differences of running sums, which a single huge value can
wipe out. Where rounding would matter, the sum is taken again on a tree, by additions alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.errors import check_choice
from riskset.core.jit import kernel
from riskset.core.outcome import Outcome, entry_of

TIES = ("efron", "breslow")

_MAX_CANCELLATION = 1e5  # How many times its own size a difference may be taken from.


@dataclass(frozen=True)
class PartialLikelihood:
    """The partial likelihood at one linear predictor, and the sums that its derivatives need.

    At an event time with d tied events, the j-th sees the risk set with a share f = j / d of
    the tied rows removed (Efron), or f = 0 (Breslow). Call that total D.

    Attributes
    ----------
    sets
        The risk sets that it was evaluated on.
    loglik
        The log partial likelihood.
    risk
        Per row, weight x exp(eta - shift).
    expected
        Per row, weight x the number of events expected during its follow-up.
    gradient
        Per row, the derivative of `loglik` by eta: weight x the martingale residual.
    shift
        Per event time, what was taken from eta in that stratum to keep exp() finite.
    inverse
        Event times x 2: the weighted sums of 1 / D and f / D.
    inverse_square
        Event times x 3: the weighted sums of 1 / D², f / D² and f² / D².
    """

    sets: "RiskSets"
    loglik: float
    risk: Floats
    expected: Floats
    gradient: Floats
    shift: Floats
    inverse: Floats
    inverse_square: Floats

    @property
    def log_hazard(self) -> Floats:
        """The log of the baseline hazard's jump at each event time, where eta is 0."""
        return np.log(self.sets.jumps(self)) - self.shift


class Late(NamedTuple):
    """The `rows` that join a risk set after its start. The other fields cover every row."""

    rows: Ints
    first: Ints
    stop: Ints
    is_event: Bools


class Layout(NamedTuple):
    """A `RiskSets` in the form that a kernel can take.

    `late` is None if no row is, and the kernels for late rows are then never compiled.
    """

    weights: Floats
    observed: Floats
    counted: Bools
    strata: Ints
    bounds: Ints
    slots: Ints
    prompt_slots: Ints
    late: Late | None
    event_counts: Ints
    event_weights: Floats
    efron: bool


class RiskSets:
    """Who is at risk at each event time of one cause. Other causes count as censoring.

    Attributes
    ----------
    times
        The distinct event times, ascending within each stratum.
    bounds
        Stratum s owns `times[bounds[s]:bounds[s + 1]]`.
    first, stop
        Row i is at risk at `times[first[i]:stop[i]]`; its event, if any, is the last of these.
    """

    def __init__(
        self,
        y: Outcome,
        cause: int = 1,
        weights: Floats | None = None,
        strata: Ints | None = None,
        ties: str = "efron",
    ) -> None:
        check_choice("ties", ties, TIES)
        self.efron = ties == "efron"
        self.weights = np.ones(len(y)) if weights is None else weights
        self.strata = np.zeros(len(y), np.int64) if strata is None else strata.astype(np.int64)
        self.is_event: Bools = (y["event"] == cause) & (self.weights > 0)

        # A stratum and a rank among all event times make one sortable key.
        clock = np.unique(y["time"][self.is_event])
        origin = self.strata * (len(clock) + 1)
        exit_key = origin + count_up_to(clock, y["time"].copy())
        entry = entry_of(y)
        entry_key = origin if entry is None else origin + count_up_to(clock, entry.copy())
        keys, self.event_counts = np.unique(exit_key[self.is_event], return_counts=True)
        stratum, rank = np.divmod(keys, len(clock) + 1)

        self.times: Floats = clock[rank - 1]
        self.bounds = np.searchsorted(stratum, np.arange(self.strata.max() + 2))
        self.first = entry_key if strata is None else np.searchsorted(keys, entry_key, "right")
        self.stop = exit_key if strata is None else np.searchsorted(keys, exit_key, "right")
        event_at = self.stop[self.is_event] - 1
        totals = np.bincount(event_at, self.weights[self.is_event], len(keys))
        self.event_weights: Floats = totals.astype(np.float64)
        self._stratum_of_time = stratum
        self._observed = self.weights * self.is_event

        # A row is added at its last time: events in odd slots, and the never at risk in a spare.
        exposed = self.stop > self.first
        self._counted = exposed & (self.weights > 0)
        slots = np.where(exposed, 2 * self.stop - 2 + self.is_event, 2 * len(keys))
        self._slots = slots.astype(np.uint32)
        is_late = exposed & (self.first > self.bounds[self.strata])
        self._only_leave = not is_late.any()  # No one joins a risk set after its start.
        late = Late(np.flatnonzero(is_late), self.first, self.stop, self.is_event)
        self._late = None if self._only_leave else late
        self._prompt_slots = np.where(is_late, np.uint32(2 * len(keys)), self._slots)

        others = np.flatnonzero(self._counted & ~self.is_event & (y["event"] > 0))
        self._rivals = others[self.times[self.stop[others] - 1] == y["time"][others]]

    def evaluate(self, eta: Floats) -> PartialLikelihood:
        """The partial likelihood at the linear predictor `eta`."""
        shift, risk = _centre(eta, self._counted, self.strata, len(self.bounds) - 1)
        loglik = float(self._observed @ risk)
        np.exp(risk, out=risk)
        risk *= self.weights
        at_risk, tied = self.totals(risk)
        log_totals, inverse, inverse_square = _tie_sums(
            at_risk, tied, self.event_counts, self.event_weights, self.efron
        )
        expected = risk * self.accumulate(*inverse)
        return PartialLikelihood(
            sets=self,
            loglik=loglik - log_totals,
            risk=risk,
            expected=expected,
            gradient=self._observed - expected,
            shift=shift[self._stratum_of_time],
            inverse=inverse.T,
            inverse_square=inverse_square.T,
        )

    def layout(self) -> Layout:
        rows = self.weights, self._observed, self._counted, self.strata
        runs = self.bounds, self._slots, self._prompt_slots, self._late
        return Layout(*rows, *runs, self.event_counts, self.event_weights, self.efron)

    def jumps(self, fit: PartialLikelihood) -> Floats:
        """The baseline hazard's jump at each event time, on the scale of `fit.risk`.

        Under Efron's rule, rivals (those who fail of another cause at that time) leave in turn
        with the events. Keeping them to the end would understate every risk when times are coarse.
        """
        if not self.efron or not len(self._rivals):
            return fit.inverse[:, 0]
        at_risk, tied = self.totals(fit.risk)
        at = self.stop[self._rivals] - 1
        tied += np.bincount(at, fit.risk[self._rivals], len(tied))
        turns = self.event_counts + np.bincount(at, minlength=len(tied))
        return self._efron_jumps(at_risk, tied, turns)

    def curvature(self, fit: PartialLikelihood) -> Floats:
        """Per row, minus the second derivative of the log likelihood by its own eta."""
        whole, share, share_square = fit.inverse_square.T
        return fit.expected - fit.risk**2 * self.accumulate(whole, 2 * share - share_square)

    def totals(self, values: Floats) -> tuple[Floats, Floats]:
        """Per event time, the sum of `values` over the rows at risk and over the events."""
        return _totals(values, self._prompt_slots, self.bounds, self._late)

    def totals_within(self, values: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """`totals` of the values in `rows` alone, at a cost that follows their number."""
        if not self._only_leave:
            chosen = np.zeros(len(values))
            chosen[rows] = values[rows]
            return self.totals(chosen)
        return _totals(values.take(rows), self._slots.take(rows), self.bounds, None)

    def accumulate(self, steps: Floats, own_discount: Floats) -> Floats:
        """Per row, the sum of `steps` while at risk, less `own_discount` at its own event."""
        steps, own_discount = np.ascontiguousarray(steps), np.ascontiguousarray(own_discount)
        return _accumulate(steps, own_discount, self._slots, self.bounds, self._late)

    def _efron_jumps(self, at_risk: Floats, tied: Floats, turns: Ints) -> Floats:
        return _tie_sums(at_risk, tied, turns, self.event_weights, True)[1][0]


@kernel
def count_up_to(ordered: Floats, values: Floats) -> Ints:
    """How many of `ordered` are at or below each value, as `searchsorted` would say, but faster.

    All the searches halve in step, so none branches or waits on another's memory.
    """
    counts = np.zeros(len(values), np.int64)
    width = len(ordered)
    while width > 0:
        half = (width + 1) // 2
        for i in range(len(values)):
            counts[i] += half * (ordered[np.uint64(counts[i] + half - 1)] <= values[i])
        width //= 2
    return counts


@kernel
def _centre(eta: Floats, counted: Bools, strata: Ints, n_strata: int) -> tuple[Floats, Floats]:
    """Each stratum's largest eta among the rows that count, and eta less that."""
    largest = np.full(n_strata, -np.inf)
    for i in range(len(eta)):
        if eta[i] > largest[strata[i]] and counted[i]:
            largest[strata[i]] = eta[i]
    centred = np.empty(len(eta))
    for i in range(len(eta)):
        centred[i] = min(eta[i] - largest[strata[i]], 0.0)
    return largest, centred


@kernel
def _totals(values: Floats, slots: Ints, bounds: Ints, late: Late | None) -> tuple[Floats, Floats]:
    leaving = np.zeros(2 * bounds[-1] + 1)
    for i in range(len(slots)):
        leaving[slots[i]] += values[i]
    at_risk, tied = np.empty(bounds[-1]), np.empty(bounds[-1])
    for s in range(len(bounds) - 1):
        total = 0.0
        for k in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
            tied[k] = leaving[2 * k + 1]
            total += leaving[2 * k] + tied[k]
            at_risk[k] = total
    if late is not None:
        _add_late(values, late, bounds, at_risk, tied)
    return at_risk, tied


@kernel
def _add_late(values: Floats, late: Late, bounds: Ints, at_risk: Floats, tied: Floats) -> None:
    """Add the late rows to the others' totals."""
    rows, first, stop, is_event = late
    joined, size = np.zeros(len(tied)), np.zeros(len(tied))
    waiting = np.zeros(len(tied))
    for i in rows:
        joined[stop[i] - 1] += values[i]
        joined[first[i] - 1] -= values[i]
        size[stop[i] - 1] += abs(values[i])
        waiting[first[i] - 1] += abs(values[i])
        tied[stop[i] - 1] += values[i] * is_event[i]
    sound = True
    for s in range(len(bounds) - 1):
        total = gross = absent = 0.0
        for k in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
            total, gross, absent = total + joined[k], gross + size[k], absent + waiting[k]
            joined[k] = total
            sound &= absent <= _MAX_CANCELLATION * (gross - absent + abs(at_risk[k]))
    if not sound:
        joined = _tree_totals(values, rows, first, stop, len(tied))
    for k in range(len(tied)):
        at_risk[k] += joined[k]


@kernel
def _tree_totals(values: Floats, rows: Ints, first: Ints, stop: Ints, n_times: int) -> Floats:
    """Add each row to the few nodes that cover its run, then hand the nodes down to the times."""
    tree = np.zeros(2 * n_times + 1)
    for i in rows:
        low, high = first[i] + n_times, stop[i] + n_times
        while low < high:
            tree[low] += values[i] * (low & 1)
            tree[high - 1] += values[i] * (high & 1)
            low, high = (low + 1) >> 1, high >> 1
    for node in range(2, 2 * n_times):
        tree[node] += tree[node >> 1]
    return tree[n_times : 2 * n_times]


@kernel
def _tie_sums(
    at_risk: Floats, tied: Floats, counts: Ints, weights: Floats, efron: bool
) -> tuple[float, Floats, Floats]:
    log_totals = 0.0
    inverse, inverse_square = np.zeros((2, len(counts))), np.zeros((3, len(counts)))
    for k in range(len(counts)):
        turns = counts[k] if efron else 1
        weight = weights[k] / turns
        for j in range(turns):
            share = j / turns
            total = at_risk[k] - share * tied[k]
            log_totals += weight * np.log(total)
            once = weight / total
            twice = once / total
            inverse[0, k] += once
            inverse[1, k] += once * share
            inverse_square[0, k] += twice
            inverse_square[1, k] += twice * share
            inverse_square[2, k] += twice * share * share
    return log_totals, inverse, inverse_square


@kernel
def _accumulate(
    steps: Floats, own_discount: Floats, slots: Ints, bounds: Ints, late: Late | None
) -> Floats:
    running = np.zeros(2 * len(steps) + 1)
    for s in range(len(bounds) - 1):
        total = 0.0
        for k in range(bounds[s], bounds[s + 1]):
            total += steps[k]
            running[2 * k] = total
            running[2 * k + 1] = total - own_discount[k]
    sums = np.empty(len(slots))
    for i in range(len(slots)):
        sums[i] = running[slots[i]]
    if late is not None:
        _discount_waiting(sums, running, steps, own_discount, late)
    return sums


@kernel
def _discount_waiting(
    sums: Floats, running: Floats, steps: Floats, own_discount: Floats, late: Late
) -> None:
    """Take from each late row's sum the steps before it entered."""
    rows, first, stop, is_event = late
    n_times = len(steps)
    tree = np.zeros(2 * n_times + 1)
    for k in range(n_times):
        tree[n_times + k] = steps[k]
    for node in range(n_times - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]
    for i in rows:
        before = running[2 * first[i] - 2]
        sums[i] -= before
        if abs(before) > _MAX_CANCELLATION * abs(sums[i]):
            sums[i] = -own_discount[stop[i] - 1] * is_event[i]
            low, high = first[i] + n_times, stop[i] + n_times
            while low < high:
                sums[i] += tree[low] * (low & 1) + tree[high - 1] * (high & 1)
                low, high = (low + 1) >> 1, high >> 1


@kernel
def loglik_and_gradient(sets: Layout, eta: Floats) -> tuple[float, Floats]:
    """Those two parts of `RiskSets.evaluate`, by the same kernels, for a caller that is one."""
    risk, loglik = _centre(eta, sets.counted, sets.strata, len(sets.bounds) - 1)[1], 0.0
    for i in range(len(risk)):
        loglik += sets.observed[i] * risk[i]
        risk[i] = sets.weights[i] * np.exp(risk[i])
    at_risk, tied = _totals(risk, sets.prompt_slots, sets.bounds, sets.late)
    logs, inverse, _ = _tie_sums(at_risk, tied, sets.event_counts, sets.event_weights, sets.efron)
    sums = _accumulate(inverse[0], inverse[1], sets.slots, sets.bounds, sets.late)
    for i in range(len(sums)):
        sums[i] = sets.observed[i] - risk[i] * sums[i]
    return loglik - logs, sums
