"""The patients who share one sensitivity and specificity, and what is believed of those."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from riskset.association.accuracy import MEASURES, JointPrior, Prior
from riskset.association.charts import Tally
from riskset.association.compress import Rows
from riskset.association.discrete import kinds_of
from riskset.association.priors import PriorLike, as_joint_prior, as_prior
from riskset.association.quadrature import Nodes, integrate
from riskset.association.sample import Sample
from riskset.core.arrays import Floats
from riskset.core.errors import InputError, listing

_FROM_CHARTS = Prior("from the reviewed charts", (0.0, 1.0))
_IMPOSSIBLE = 1e-9
_LEAST_INFORMATIVE = 0.45  # A prior that is flat over the whole square gives a half.


@dataclass(frozen=True)
class Group:
    """One accuracy group.

    Attributes
    ----------
    everyone, unreviewed
        Its rows. In the second, each counts for what its review left of it.
    share
        The share of patients who are flagged; in discrete time, of periods.
    stated
        The user's prior, flat where the charts are to speak alone.
    """

    label: Any
    everyone: Rows
    unreviewed: Rows
    share: float
    stated: JointPrior
    tally: Tally | None

    @property
    def where(self) -> str:
        """Words that place a message in this group."""
        return "" if self.label is None else f" in group {self.label!r}"

    @cached_property
    def prior(self) -> JointPrior:
        """What the likelihood of the unreviewed rows is integrated against."""
        if self.tally is None or not self.stated.uncertain:
            return self.stated
        return self.stated.times(self.tally.loglik)

    @cached_property
    def belief(self) -> JointPrior:
        """What the prior and the charts say of accuracy, before the logistic model is used."""
        if self.tally is None or not self.stated.uncertain:
            return self.stated
        return self._possible(self.stated).times(partial(self.tally.predictive_loglik, self.share))

    @cached_property
    def plausible(self) -> Nodes:
        """The belief, less what the flagged share rules out."""
        nodes = self._possible(self.belief).nodes or self.belief.nodes
        assert nodes is not None, "a prior without mass is refused before fitting"
        return nodes

    @cached_property
    def agreement(self) -> float:
        """The prior probability that 1 - specificity < flagged share < sensitivity."""
        if not self.stated.uncertain:
            (a, _), (b, _) = self.stated.bounds
            return float(1 - b <= self.share <= a)
        return self.stated.share(self._possible(self.stated).nodes)

    def _possible(self, prior: JointPrior) -> JointPrior:
        return prior.above(self.share, 1 - self.share)


def make_groups(
    sample: Sample, reviews: Floats | None, priors: Mapping[str, PriorLike] | None
) -> list[Group]:
    """Split the sample. `priors` holds the three arguments; None where a method takes none."""
    stated = {name: _by_group(name, value, sample.labels) for name, value in (priors or {}).items()}
    kinds = sample.flagged if sample.periods is None else kinds_of(sample.periods, sample.flagged)
    groups = []
    for k, label in enumerate(sample.labels):
        inside: Any = slice(None) if label is None else sample.groups == k
        columns, flagged = sample.columns[:, inside], sample.flagged[inside]
        everyone = unreviewed = Rows.merged(columns, kinds[inside], np.ones(len(flagged)))
        tally = None
        if reviews is not None and sample.truth is not None and reviews[inside].any():
            unreviewed = Rows.merged(columns, kinds[inside], 1 - reviews[inside])
            tally = Tally.count(flagged, sample.truth[inside], reviews[inside])
        exposure = len(flagged) if sample.periods is None else sample.periods[inside].sum()
        share = float(flagged.sum() / exposure)
        with nullcontext() if label is None else _prefixed(f"In group {label!r}"):
            prior = JointPrior.known(1.0, 1.0)
            if priors is not None:
                prior = _combine(tally, **{name: values[k] for name, values in stated.items()})
            groups.append(Group(label, everyone, unreviewed, share, prior, tally))
            _refuse_impossible(groups[-1])
    return groups


@contextmanager
def _prefixed(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def _by_group(name: str, value: PriorLike, labels: list[Any]) -> list[PriorLike]:
    if not isinstance(value, Mapping):
        return [value] * len(labels)
    if labels == [None]:
        raise InputError(f"{name} is given by group, so name the groups' column with by.")
    given = {_as_key(key): prior for key, prior in value.items()}
    keys = [_as_key(label) for label in labels]
    if unknown := [key for key in given if key not in keys]:
        raise InputError(f"{name} names {listing(unknown)}, but the groups are {listing(labels)}.")
    return [given.get(key) for key in keys]


def _as_key(label: Any) -> str:
    """A label as text, which is all that a study file or a command line can give."""
    if isinstance(label, bool | np.bool_) or label in ("true", "false"):
        return str(int(label in (True, "true")))
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _combine(
    tally: Tally | None, sensitivity: PriorLike, specificity: PriorLike, accuracy: PriorLike
) -> JointPrior:
    if accuracy is not None:
        if sensitivity is not None or specificity is not None:
            raise InputError("Give either accuracy, or sensitivity and specificity, not both.")
        return as_joint_prior(accuracy)
    # Missed cases are found among the unflagged, and false alarms among the flagged.
    charts = (0, 0) if tally is None else (tally.fn + tally.tn, tally.tp + tally.fp)
    priors = []
    for name, value, seen, kind in zip(
        MEASURES, (sensitivity, specificity), charts, ("unflagged", "flagged"), strict=True
    ):
        if value is None and not seen:
            reason = "There is no default" if tally is None else f"No {kind} chart was reviewed"
            raise InputError(
                f"{reason}, so {name} needs a prior. Give a number, or a range such as "
                f"beta(80, 20) or uniform(0.7, 0.9), or review some {kind} charts."
            )
        with _prefixed(name):
            priors.append(_FROM_CHARTS if value is None else as_prior(value))
    return JointPrior.independent(*priors)


def _refuse_impossible(group: Group) -> None:
    prior, tally = group.stated, group.tally
    whole = integrate(prior.log_density, *prior.bounds, floor=0) if prior.uncertain else None
    if prior.nodes is None or (
        whole and np.exp(prior.nodes.log_mass - whole.log_mass) < _LEAST_INFORMATIVE
    ):
        raise InputError(
            f"Sensitivity + specificity must exceed 1, but the prior says otherwise ({prior}). "
            "At 1 a flag carries no information, and below 1 it is reversed."
        )
    if tally is not None:
        tally.check_informative()
        for name, (lowest, _), wrong in zip(
            MEASURES, prior.bounds, (tally.fn, tally.fp), strict=True
        ):
            if lowest == 1 and wrong:
                raise InputError(f"The reviewed charts show that {name} is not 1. Leave it out.")
        if not 0 < group.share < 1:
            raise InputError("Charts need both flagged and unflagged patients. Combine groups.")
    if prior.uncertain and 0 < group.share < 1 and group.agreement < _IMPOSSIBLE:
        raise InputError(f"The data rule out the prior ({prior}). {flagged_share_advice(group)}")


def flagged_share_advice(group: Group) -> str:
    """What the flagged share demands of accuracy."""
    return (
        f"{group.share:.2%} are flagged, which needs a specificity above {1 - group.share:.4f} "
        f"and a sensitivity above {group.share:.4f}. Use values that hold in this population."
    )
