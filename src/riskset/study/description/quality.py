"""What was odd in the records."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from riskset.core.display import Printable
from riskset.study.data import StudyData
from riskset.study.results import Document
from riskset.study.sharing.disclosure import Disclosure


@dataclass(frozen=True, repr=False)
class DataQuality(Printable):
    """Counts of what was odd in the whole of the `records`, and among the cohort's `patients`."""

    records: Mapping[str, int]
    patients: Mapping[str, int]
    cohort_size: int

    @classmethod
    def of(cls, data: StudyData) -> "DataQuality":
        return cls(data.records.quality(), data.cohort.counts, len(data.cohort))

    def shareable(self, disclosure: Disclosure) -> Document:
        size = self.cohort_size
        # A count in the records may be of all their patients, and so give away a small exclusion.
        records = {
            check: None if disclosure.is_small(n - size) else disclosure.count(n)
            for check, n in self.records.items()
        }
        patients = {check: disclosure.count(n, size) for check, n in self.patients.items()}
        return {
            part: [{"check": check, "count": n} for check, n in counts.items()]
            for part, counts in {"records": records, "patients": patients}.items()
        }

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        found = [row for row in (*self.records.items(), *self.patients.items()) if row[1]]
        if not found:
            return "Data quality: nothing odd was found", None
        return "Data quality", pl.DataFrame(found, ["finding", "count"], orient="row")
