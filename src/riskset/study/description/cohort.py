"""The design in words, who was left out, and how follow-up ended."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from riskset.cohort import Cohort, OutcomeRules, count_codes
from riskset.core.display import Printable
from riskset.core.settings import DAYS_PER_YEAR
from riskset.study.data import StudyData
from riskset.study.results import Document
from riskset.study.sharing.curves import shared_endings
from riskset.study.sharing.disclosure import Disclosure

_CODE = ("system", "code", "description")


@dataclass(frozen=True, repr=False)
class CohortSummary(Printable):
    """The cohort, its `design` as sentences by topic, and the `codes` that each rule matched."""

    cohort: Cohort
    design: Mapping[str, str]
    codes: Mapping[str, pl.DataFrame]
    title: str

    @classmethod
    def of(cls, data: StudyData) -> "CohortSummary":
        design = {
            "Population": data.cohort_rules.describe(),
            "Outcome": data.outcome_rules.describe(),
            "Follow-up": data.cohort.follow_up.describe(),
            "Features": data.features.rules.describe(),
        }
        sets = {"Index": data.cohort_rules.index, "Outcome": data.outcome_rules.event}
        codes = {role: count_codes(data.records, own) for role, own in sets.items() if own}
        title = _title(data.outcome_rules, codes)
        return cls(data.cohort, design, codes, title)

    def shareable(self, disclosure: Disclosure) -> Document:
        table = self.cohort.table
        patients = disclosure.count(len(table))
        endings = self._endings(disclosure)
        years = (table["time"] - table["entry"]).to_numpy() / DAYS_PER_YEAR
        return {
            "patients": patients,
            "events": next((row["patients"] for row in endings if row["event"] == 1), 0),
            "outcome": self.cohort.causes[1],
            "person_years": patients and round(years.sum()),
            "mean_years": patients and round(years.mean(), 1),
            "design": self.design,
            "codes": [
                {"role": role, "count": len(found), "commonest": found.select(_CODE).head(10)}
                for role, found in self.codes.items()
            ],
            "attrition": _attrition(self.cohort.attrition, disclosure),
            "endings": endings,
            "cautions": [*self.cohort.follow_up.biases, *self.cohort.cautions],
        }

    def _endings(self, disclosure: Disclosure) -> list[Document]:
        """A row for each cause, and one for each reason for censoring."""
        censored, *counts = shared_endings(self.cohort.outcome, disclosure)
        rows: list[Document] = [
            {"event": event, "reason": self.cohort.causes[event], "patients": count}
            for event, count in enumerate(counts, 1)
            if count != 0
        ]
        reasons = self.cohort.table.filter(event=0)["reason"].value_counts().sort("reason")
        shown = disclosure.parts(reasons["count"].to_list())
        return rows + [
            {"event": 0, "reason": reason, "patients": censored and count}
            for reason, count in zip(reasons["reason"], shown, strict=True)
        ]

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        return self.cohort._display()


def _title(rules: OutcomeRules, codes: Mapping[str, pl.DataFrame]) -> str:
    """Such as "Stroke after hypertension", as far as the records describe their codes."""
    outcome = rules.causes[1]
    if rules.event and not rules.name:
        outcome = _in_words(codes["Outcome"]) or "time to the outcome"
        outcome += " or death" if rules.or_death else ""
    if not rules.name:
        outcome = outcome[0].upper() + outcome[1:]
    origin = _in_words(codes["Index"])
    return f"{outcome}{origin and f' after {origin}'}"


def _in_words(codes: pl.DataFrame) -> str:
    """What a few codes mean, or nothing if that would be long or incomplete."""
    words = codes["description"].str.replace(r" \((disorder|finding|procedure)\)$", "")
    names = words.unique(maintain_order=True).to_list()
    if not 0 < len(names) <= 3 or None in names or sum(map(len, names)) > 70:
        return ""
    *others, last = (
        name.lower() if name[1:].islower() or name.istitle() else name for name in names
    )
    return f"{', '.join(others)} or {last}" if others else last


def _attrition(attrition: pl.DataFrame, disclosure: Disclosure) -> list[Document]:
    """Hide small exclusions, and the running totals that lie between hidden ones."""
    steps, removed, remaining = attrition.to_dict(as_series=False).values()
    *excluded, final = disclosure.parts([*removed, remaining[-1]], spare=len(removed))
    hidden = [k for k, count in enumerate([*excluded, final]) if count is None]
    if final is None and not disclosure.is_small(remaining[-1]):
        hidden = [0, *hidden[:-1]]  # The cohort's size is shown, so the first total must go.
    masked = range(hidden[0], hidden[-1]) if hidden else range(0)
    return [
        {
            "step": step,
            "excluded": count,
            "remaining": None if k in masked else disclosure.count(left),
        }
        for k, (step, count, left) in enumerate(zip(steps, excluded, remaining, strict=True))
    ]
