"""A corrected association as a report shows it: labelled, in round steps, with nothing small."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riskset.association import Association, corrected_association
from riskset.association.result import INTERVAL_NAMES
from riskset.core.arrays import Bools, Ints
from riskset.core.display import Printable
from riskset.core.errors import held_warnings
from riskset.core.progress import step
from riskset.prepare.design import Design, Term
from riskset.prepare.table import Table
from riskset.study.results import Document
from riskset.study.sharing.disclosure import Disclosure
from riskset.study.terms import RATIOS, commonest_first, round_step

if TYPE_CHECKING:  # A ready table has no window, and needs no database library.
    from riskset.study.association.window import Window

_METHODS = {
    "pie": "Sensitivity and specificity were integrated over their prior (PIE; Huang et al. 2018).",
    "fixed": "Sensitivity and specificity were taken as known, at their expected values.",
    "joint": "Sensitivity and specificity were estimated with the odds ratios, with no prior.",
    "bayes": "The posterior, with weak normal priors on the coefficients, was found by importance "
    "sampling.",
    "naive": "The recorded outcome was taken as true.",
}
# The exact messages of these quote shares from which small counts could follow, or rare levels.
_WITHOUT_DETAIL = {
    "flagged_share": "The stated accuracy does not fit the share of patients who are flagged, "
    "which must lie between 1 − specificity and sensitivity. Use values that hold here.",
    "runaway": "The fit ran away, and gives no finite estimate for some terms. Turn on the "
    "penalty, or merge sparse levels.",
    "prior_tail": "The fit pulls sensitivity or specificity far from what was expected. Either the "
    "expectation is wrong, or the logistic model is. Compare the fixed-accuracy fit.",
}


@dataclass(frozen=True)
class _Split:
    """A flag or category: its terms, and patients by level (reference first) and by outcome."""

    terms: list[str]
    counts: Ints

    def small_terms(self, disclosure: Disclosure) -> list[str]:
        """A naive ratio and its error give away the four counts behind them."""
        reference, *levels = (None in row for row in disclosure.table(self.counts)[:-1])
        return [term for term, hide in zip(self.terms, levels, strict=True) if hide or reference]


@dataclass(frozen=True, repr=False)
class OddsRatios(Printable):
    """The exact `association`, and what a report needs to present it.

    Attributes
    ----------
    terms
        Each slope's `label`, a `vague_label` that names no level, and the rise `per` which its
        ratio is shown.
    charts
        Reviewed charts by flag (rows) and by true status, each with 1 first.
    cells
        The counts behind the estimates of accuracy: patients by group, by flag, and by what their
        review showed or that there was none.
    window
        In a study, who was followed through the outcome's window.
    """

    association: Association
    terms: pl.DataFrame
    splits: list[_Split]
    charts: Ints | None = None
    cells: Sequence[int] = ()
    window: "Window | None" = None
    cautions: tuple[str, ...] = ()

    @classmethod
    def fit(
        cls,
        table: pl.DataFrame,
        outcome: str,
        predictors: Sequence[str],
        labels: Mapping[str, str],
        **options: Any,
    ) -> "OddsRatios":
        """`options` go to `corrected_association`. Its warnings become the report's cautions."""
        text = [name for name in predictors if table.schema.get(name) == pl.String]
        Table.learn(table.select(pl.selectors.by_name(text)))  # Refuse numbers stored as text.
        table = table.with_columns(commonest_first(table[name]) for name in text)
        with step("Correcting odds ratios"), held_warnings():
            fit = corrected_association(table, outcome=outcome, predictors=predictors, **options)
        unflagged = table[outcome].cast(pl.Int8).to_numpy() == 0
        charts = None
        if reviewed := options.get("reviewed"):
            truth = table[reviewed].cast(pl.Float64).to_numpy()
            charts = _by_outcome([truth == 1, truth == 0], unflagged).T
        keys = [name for name in (options.get("by"), outcome, reviewed) if name]
        cells = table.select(pl.selectors.by_name(keys)).to_struct().unique_counts().to_list()
        view = Table.learn(table.select(pl.selectors.by_name(predictors)))
        terms, splits = _describe(view, labels, unflagged)
        return cls(fit, terms.filter(pl.col("term").is_in(fit.slopes)), splits, charts, cells)

    def ratios(self) -> pl.DataFrame:
        """Each method's odds ratios, for the step in each `label`."""
        return self._per_step(self.association.comparison(), "method")

    def shareable(self, disclosure: Disclosure) -> Document:
        fit = self.association
        counts = {
            "patients": disclosure.count(fit.patients),
            "flagged": disclosure.count(fit.flagged, of=fit.patients),
            **(self.window.shareable(disclosure) if self.window else {}),
        }
        if disclosure.is_small(fit.flagged, fit.patients - fit.flagged):
            return counts | {"method": fit.method, "fits": {}}
        small = [term for split in self.splits for term in split.small_terms(disclosure)]
        hidden = pl.col("term").is_in(small)
        shown = self.ratios().filter(~hidden)
        # The expected accuracy is cut to fit each flagged share, and so can give that away.
        exact = counts["flagged"] is not None and not disclosure.is_small(*self.cells)
        doubts = [_WITHOUT_DETAIL.get(doubt.kind, doubt.message) for doubt in fit.diagnostics]
        return counts | {
            "method": fit.method,
            "fits": {
                method: rows.drop("method")
                for (method,), rows in shown.group_by("method", maintain_order=True)
            },
            "hidden_terms": self._hidden_labels(hidden, disclosure),
            "charts": self._shared_charts(disclosure),
            "accuracy": self._shared_accuracy(exact),
            "over_accuracy": self._over_accuracy(shown["term"][0], exact) if len(shown) else None,
            "cautions": list(dict.fromkeys([*self.cautions, *doubts])),
            "methods": self._methods(),
        }

    def _per_step(self, fits: pl.DataFrame, *keys: str) -> pl.DataFrame:
        labelled = fits.join(self.terms, "term", maintain_order="left")
        return labelled.select(*keys, "term", "label", "per", pl.col(RATIOS) ** pl.col("per"), "p")

    def _hidden_labels(self, hidden: pl.Expr, disclosure: Disclosure) -> pl.Series:
        """The name of a level that few patients have could identify them."""
        rare = [s for s in self.splits if disclosure.is_small(*s.counts.sum(axis=1))]
        unnamed = pl.col("term").is_in([term for split in rare for term in split.terms])
        label = pl.when(unnamed).then("vague_label").otherwise("label")
        return self.terms.filter(hidden).select(label).to_series().unique(maintain_order=True)

    def _shared_charts(self, disclosure: Disclosure) -> list[list[int | None]] | None:
        if self.charts is None:
            return None
        fit = self.association
        unreviewed = [fit.flagged, fit.patients - fit.flagged] - self.charts.sum(axis=1)
        return None if disclosure.is_small(*unreviewed) else disclosure.table(self.charts)

    def _shared_accuracy(self, exact: bool) -> list[Document]:
        if not exact or self.association.method == "naive":
            return []
        numbers = pl.col("expected", "expected_sd", "fitted").round(4)
        return self.association.accuracy.select(
            pl.col("group").cast(pl.String), "measure", numbers
        ).to_dicts()

    def _over_accuracy(self, term: str, exact: bool) -> Document | None:
        fit = self.association
        if not fit.priors or (len(fit.priors) > 1 and not exact):
            return None
        group, grid = fit.accuracy["group"][0], {}
        if not exact:  # The plausible range would tell the hidden counts.
            share = float(f"{fit.accuracy['flagged_share'][0]:.1g}")
            grid = {
                "sensitivity": [0.6, 0.8, 1],
                "specificity": 1 - min(share, 0.5) * np.linspace(0, 0.5, 6),
            }
        fits = fit.over_accuracy(**grid, group=group).filter(term=term)
        points = self._per_step(fits, "sensitivity", "specificity").drop_nulls("ratio")
        return {
            "term": term,
            "group": None if group is None else str(group),
            "points": points.select(pl.col("sensitivity", "specificity").round(4), "ratio"),
        }

    def _methods(self) -> str:
        fit = self.association
        sentences = ["Odds ratios come from one logistic model of the true outcome."]
        if self.window:
            sentences.append(
                "It covers the patients whose observation would have lasted through the window "
                "whatever happened to them; a death without the outcome counts as not having it."
            )
        sentences.append(_METHODS[fit.method])
        for group, prior in fit.priors.items():
            if not prior.startswith("validation"):  # Its counts may be small.
                where = "" if group is None else f" in {group}"
                sentences.append(f"Stated accuracy{where}: {prior}.")
        if fit.reviewed:
            sentences.append("Reviewed charts entered the likelihood, by their sampling design.")
        sentences.append(
            f"The model’s intervals are {INTERVAL_NAMES[fit.interval]} intervals, and those of "
            "any other fits beside it are Wald’s."
        )
        return " ".join(sentences)

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        heading, _ = self.association._display()
        lines = [heading, *(f"Warning: {caution}" for caution in self.cautions)]
        if self.window:
            left_out = self.window.left_out.items()
            lines[:0] = [f"Left out of the odds ratios: {n:,}. {why}." for why, n in left_out if n]
        ratios = self.ratios()
        table = ratios.filter(method=self.association.method).select("label", *RATIOS, "p")
        for (method,), rows in ratios.group_by("method", maintain_order=True):
            if method != self.association.method:
                table = table.with_columns(rows["ratio"].alias(str(method)))
        return "\n".join(lines), table


def _describe(
    view: Table, labels: Mapping[str, str], unflagged: Bools
) -> tuple[pl.DataFrame, list[_Split]]:
    design = Design.learn(view, "indicator")
    rows, splits = [], []

    def same_split(pair: tuple[Term, Any]) -> tuple[int, bool]:
        return pair[0].variable, pair[0].kind == "missing"

    for (j, _), run in groupby(zip(design.terms, design.columns(view), strict=True), same_split):
        terms, columns = zip(*run, strict=True)
        variable = view.variables[j]
        measured = (
            terms[0].kind == "value"
            and len(np.unique(columns[0])) > 2
            and variable.kind == "number"
        )
        per = round_step(columns[0]) if measured else 1.0
        for term in terms:
            name = vague = labels.get(variable.name, variable.name)
            if term.kind == "level":
                name += f": {variable.levels[term.level]} against {variable.levels[0]}"
                vague += ": some levels"
            elif term.kind == "missing":
                name = vague = f"{name}: missing"
            elif variable.kind == "number":
                name = vague = f"{name}, per {per:g}"
            rows.append((term.name, name, vague, per))
        if not measured:
            levels = [column == column.max() for column in columns]
            counts = _by_outcome([~np.any(levels, axis=0), *levels], unflagged)
            splits.append(_Split([term.name for term in terms], counts))
    schema = {"term": pl.String, "label": pl.String, "vague_label": pl.String, "per": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row"), splits


def _by_outcome(members: Sequence[Bools], unflagged: Bools) -> Ints:
    """For each set of patients, how many are flagged and how many are not."""
    return np.array([np.bincount(unflagged[inside], minlength=2) for inside in members])
