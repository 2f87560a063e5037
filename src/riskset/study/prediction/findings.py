"""The outcome of a model comparison, and what of it may be shared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Ints
from riskset.core.display import Printable
from riskset.evaluate.comparison import Comparison
from riskset.evaluate.lineup import LINEUP
from riskset.evaluate.scoring import METRICS
from riskset.evaluate.selection import SelectedModel
from riskset.evaluate.splits import count_patients
from riskset.metrics.bands import quantile_groups
from riskset.study.prediction.explanation import Explanation, inside
from riskset.study.results import Document
from riskset.study.sharing.disclosure import Disclosure

_INTERVAL = ("estimate", "lower", "upper")
_PLOTTED_MODELS = 4
_RELIABLE_EVENTS = 100


@dataclass(frozen=True, repr=False)
class ModelComparison(Printable):
    """The `comparison`, with the horizon in words, and an `explanation` of one of its models."""

    comparison: Comparison
    horizon: str
    explanation: Explanation | None

    def shareable(self, disclosure: Disclosure) -> Document:
        comparison, test = self.comparison, self.comparison.held_out
        tested = cases_and_others(test.y["event"] == test.cause, test.patient)
        everyone = cases_and_others(comparison.outcome["event"] == test.cause, comparison.patients)
        (events, _, patients), *_ = disclosure.table([tested, everyone - tested])
        described = {
            "horizon": comparison.horizon,
            "horizon_words": self.horizon,
            "split": comparison.split.description,
            "test": {"patients": patients, "events": events},
        }
        if disclosure.is_small(tested[0]):
            return described | {"models": {}}
        # Concordance rests on all the events; the other measures, on those by the horizon.
        by_horizon = self._by_horizon()
        at_horizon = not disclosure.is_small(*by_horizon)
        leaders = comparison.names[:_PLOTTED_MODELS] if at_horizon else []
        # With nobody lost on the way, observed risks count the events by the horizon exactly,
        # and the rest of the test events follow by subtraction.
        lost = ((test.y["event"] == 0) & (test.y["time"] < comparison.horizon)).any()
        observed = at_horizon and (lost or not disclosure.is_small(tested[0] - by_horizon[0]))
        return described | {
            "models": self._leaderboard(METRICS if at_horizon else ["concordance"]),
            "best": comparison.best,
            "calibration": {
                name: self._calibration(name, disclosure, observed) for name in leaders
            },
            "decision_curve": self._decision_curve(disclosure) if observed else [],
            "explanation": self.explanation and self.explanation.shareable(disclosure),
            "cautions": self._cautions() if at_horizon else [],
            "methods": f"Prediction models were compared by {comparison.split.description}. "
            "Variables, bins, imputation and tuning were learned from training patients alone. "
            "The AUC, Brier score and calibration are weighted for censoring, and count a "
            "competing event as not having the outcome. Their intervals, and those of "
            "concordance, come from resampling the test patients.",
        }

    def _by_horizon(self) -> Ints:
        test = self.comparison.held_out
        return cases_and_others(self._is_case(), test.patient)

    def _is_case(self) -> Bools:
        test = self.comparison.held_out
        return (test.y["event"] == test.cause) & (test.y["time"] <= self.comparison.horizon)

    def _cautions(self) -> list[str]:
        caution = (
            f"Fewer than {_RELIABLE_EVENTS} test patients had the event by the horizon, so the "
            "measures are imprecise, and those of calibration most of all."
        )
        return [caution] if self._by_horizon()[0] < _RELIABLE_EVENTS else []

    def _leaderboard(self, metrics: Sequence[str]) -> Mapping[str, Document]:
        comparison = self.comparison
        behind = comparison.differences().filter(metric="concordance")
        board = {}
        for name, model in ((name, comparison.models[name]) for name in comparison.names):
            own = comparison.metrics.filter(pl.col("metric").is_in(metrics), model=name)
            board[name] = {
                "description": LINEUP[name].description,
                "variables": len(model.variables_) if isinstance(model, SelectedModel) else None,
                **dict(zip(own["metric"], own.select(_INTERVAL).to_dicts(), strict=True)),
                "difference_from_best": behind.filter(model=name)
                .select(_INTERVAL)
                .row(0, named=True),
            }
        return board

    def _calibration(self, name: str, disclosure: Disclosure, with_groups: bool) -> Document:
        """The smooth curve short of its ends, and as many groups as leave no small count."""
        risk, is_case = self.comparison.predictions(name)["risk"], self._is_case()
        patient = self.comparison.held_out.patient

        def is_safe(n_groups: int) -> bool:
            groups = quantile_groups(risk.to_numpy(), n_groups)
            counts = [cases_and_others(is_case[rows], patient[rows]) for rows in groups]
            return not disclosure.is_small(*np.ravel(counts))

        found = self.comparison.calibration(name, next(filter(is_safe, (10, 5, 3, 2)), 1))
        groups = found.table.select("predicted", "observed", "lower", "upper").drop_nulls()
        curve = found.curve.gather_every(4)
        return {
            "curve": curve.filter(inside(pl.col("predicted"), risk, disclosure.min_count)),
            "groups": groups if with_groups else [],
        }

    def _decision_curve(self, disclosure: Disclosure) -> pl.DataFrame | list[Document]:
        """At thresholds between which lie no patients, or enough with and without the event."""
        comparison, is_case = self.comparison, self._is_case()
        risk = comparison.predictions()["risk"].to_numpy()
        percent = np.arange(1, min(np.quantile(100 * risk, 0.99), 80))
        thresholds = disclosure.grid(
            [percent[4::5] / 100, percent / 100], [risk[is_case], risk[~is_case]]
        )
        patient, kept = comparison.held_out.patient, [0.0]
        for cut in thresholds:  # The grid counted rows, and a patient may have several.
            bands = (risk >= kept[-1]) & (risk < cut), risk >= cut
            counts = [cases_and_others(is_case[rows], patient[rows]) for rows in bands]
            if not disclosure.is_small(*np.ravel(counts)):
                kept.append(cut)
        if len(thresholds := np.array(kept[1:])) < 3:
            return []
        return comparison.decision_curve(thresholds=thresholds).table.drop("treated")

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        heading = f"Prediction at {self.horizon}, judged by {self.comparison.split.description}"
        return "\n".join([heading, *self._cautions()]), self.comparison._display()[1]


def cases_and_others(is_case: Bools, patient: Ints) -> Ints:
    """How many patients have a row that is a case, and how many have none."""
    cases = count_patients(patient[is_case])
    return np.array([cases, count_patients(patient) - cases])
