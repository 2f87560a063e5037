"""Patients as sequences of visits, and visits as bags of codes, in flat arrays with offsets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from riskset.core.arrays import Bools, Floats, Ints, Vector, as_floats, level_names, rows
from riskset.core.display import Printable
from riskset.core.errors import InputError, listing, plural
from riskset.core.frames import Frame, as_frame, require_columns
from riskset.core.outcome import Outcome, as_outcome, entry_of, outcome
from riskset.core.settings import DAYS_PER_YEAR


@dataclass(frozen=True, repr=False, eq=False)
class VisitSequences(Printable):
    """One row per patient: their visits in time order, each with its codes and values.

    Day 0 is the prediction time, at which the outcome's clock starts. A prediction sees
    `history()` only. Later records are held for `at` and `landmark`, which move that time.
    Rows are selected as in an array, so scikit-learn can split them.

    Attributes
    ----------
    patients
        `patient_id`, `age` in years on day 0, and `sex`. The last two may be null.
    patient_offsets
        Patient i owns the visits from `patient_offsets[i]` up to `patient_offsets[i + 1]`.
    visit_days
        The day on which each visit began.
    visit_offsets
        Visit v owns the records from `visit_offsets[v]` up to `visit_offsets[v + 1]`.
    days, codes, values
        Per record: its own day, its position in `code_names`, and its value or NaN.
    code_names
        The distinct codes, sorted. This is not a vocabulary: a model learns its own.
    through
        The last day for which the records are complete.
    moved
        Whether `at` has moved day 0 past the start of the outcome's clock.
    absent
        The optional columns that `from_frames` was not given, as opposed to given with gaps.
    """

    patients: pl.DataFrame
    patient_offsets: Ints
    visit_days: Floats
    visit_offsets: Ints
    days: Floats
    codes: Ints
    values: Floats
    code_names: pl.Series
    through: float = 0.0
    moved: bool = False
    absent: tuple[str, ...] = ()

    @classmethod
    def from_frames(cls, patients: Frame, records: Frame, through: float = 0.0) -> "VisitSequences":
        """Build sequences from two tables.

        Parameters
        ----------
        patients
            `patient_id`, and optionally `age` and `sex`, in the order of the outcome's rows.
        records
            `patient_id`, `day` (counted from the prediction time, so 0 or negative), `code`, and
            optionally `value` and `visit_id`. Records without a visit id are grouped by day.
        through
            Admits records up to this many days after the prediction time, for landmarks.
        """
        people, unsaid = _columns(patients, "patients", ["patient_id"], ["age", "sex"])
        table, unrecorded = _columns(
            records, "records", ["patient_id", "day", "code"], ["value", "visit_id"]
        )
        ids, owners = level_names(people["patient_id"]), level_names(table["patient_id"])
        if (repeated := ids.is_duplicated()).any():
            raise InputError(f"patient_id repeats in {rows(repeated.to_numpy())} of patients.")
        row = owners.cast(pl.Enum(ids), strict=False).to_physical()
        if (stray := row.is_null().to_numpy()).any():
            raise InputError(
                f"records names {listing(owners.filter(stray).unique().sort())}, who are not in "
                f"patients, in {rows(stray)}. Add those patients or remove their records."
            )
        # Taken for an id, a blank would join years of records into one visit.
        visit_id = pl.col("visit_id").cast(pl.String).str.strip_chars().replace("", None)
        built = cls.from_rows(people, table.with_columns(visit_id, row=row), through)
        return replace(built, absent=(*unsaid, *unrecorded))

    @classmethod
    def from_rows(
        cls, patients: pl.DataFrame, records: pl.DataFrame, through: float = 0.0
    ) -> "VisitSequences":
        """As `from_frames`, with every column present and `row` in place of `patient_id`.

        A day's records keep their order, except that an optional `rank` orders those of a visit.
        """
        if not through >= 0:
            raise InputError(f"through must be 0 or more days, not {through!r}.")
        days = as_floats(records["day"], "day")
        if (late := days > through).any():
            raise InputError(
                f"day is later than {through:g} in {rows(late)}. Count days from the prediction "
                "time, so that history is negative. Pass through= to keep later records."
            )
        names = records["code"].cast(pl.String).unique().sort()
        ordered = (
            records.with_columns(
                code=pl.col("code").cast(pl.String).cast(pl.Enum(names)).to_physical(),
                day=days,
                value=as_floats(records["value"], "value", allow_missing=True),
            )
            .sort("row", "day", maintain_order=True)
            .with_row_index("position")
            .with_columns(lone_day=pl.when(pl.col("visit_id").is_null()).then("day"))
            .with_columns(visit=pl.col("position").min().over("row", "visit_id", "lone_day"))
            .sort("visit", *(["rank"] if "rank" in records.columns else []), "position")
        )
        visits = ordered.group_by("visit", maintain_order=True).agg(
            pl.first("row"), pl.min("day"), pl.len()
        )
        age = as_floats(patients["age"], "age", allow_missing=True)
        return cls(
            patients=patients.select(
                "patient_id", age=pl.Series(age, nan_to_null=True), sex=pl.col("sex").cast(str)
            ),
            patient_offsets=offsets_of(np.bincount(visits["row"], minlength=len(patients))),
            visit_days=visits["day"].to_numpy(),
            visit_offsets=offsets_of(visits["len"].to_numpy()),
            days=ordered["day"].to_numpy(),
            codes=ordered["code"].cast(pl.Int32).to_numpy(),
            values=ordered["value"].to_numpy(),
            code_names=names,
            through=float(through),
        )

    def __len__(self) -> int:
        return len(self.patient_offsets) - 1

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def visit_counts(self) -> Ints:
        """How many visits each patient has."""
        return np.diff(self.patient_offsets)

    @property
    def record_offsets(self) -> Ints:
        """Where each patient's records start, and where the last one's end."""
        return self.visit_offsets[self.patient_offsets]

    def __getitem__(self, key: Any) -> "VisitSequences":
        """The patients at a position, or at a slice, list or mask of positions."""
        chosen = np.atleast_1d(np.arange(len(self))[key])
        visits, patient_offsets = gather(self.patient_offsets, chosen)
        records, visit_offsets = gather(self.visit_offsets, visits)
        return replace(
            self._with_records(records),
            patients=self.patients[chosen],
            patient_offsets=patient_offsets,
            visit_days=self.visit_days[visits],
            visit_offsets=visit_offsets,
        )

    def filter(self, keep: Bools) -> "VisitSequences":
        """Only the records marked in `keep`. Visits left empty go; patients all stay."""
        if keep.all():
            return self
        sizes = np.diff(offsets_of(keep)[self.visit_offsets])
        return replace(
            self._with_records(keep),
            patient_offsets=offsets_of(sizes > 0)[self.patient_offsets],
            visit_days=self.visit_days[sizes > 0],
            visit_offsets=offsets_of(sizes[sizes > 0]),
        )

    def history(self) -> "VisitSequences":
        """The records up to and including day 0."""
        return replace(self.filter(self.days <= 0), through=0.0)

    def at(self, day: float | Vector) -> "VisitSequences":
        """The history as it stood on another day, or one day per patient, which becomes day 0.

        Records are cut by their own day, so a long stay keeps only what was known by then. This
        is for predicting. To train or evaluate, use `landmark`, which moves the outcome too.
        """
        shift = as_floats(np.full(len(self), day) if np.ndim(day) == 0 else day, "day", len(self))
        if (shift > self.through).any():
            raise InputError(
                f"The sequences stop at day {self.through:g}, so the history on day "
                f"{shift.max():g} is unknown. Build them through that day."
            )
        return replace(
            self,
            patients=self.patients.with_columns(pl.col("age") + shift / DAYS_PER_YEAR),
            visit_days=self.visit_days - np.repeat(shift, self.visit_counts),
            days=self.days - np.repeat(shift, np.diff(self.record_offsets)),
            moved=self.moved or bool((shift > 0).any()),
        ).history()

    def landmark(self, y: Outcome, days: float | Vector) -> tuple["VisitSequences", Outcome]:
        """The patients under observation and event-free on a later day, with the clock restarted.

        `y` is in days. Several landmarks give a row for each patient at each, to train one model
        for all of them.
        """
        y, marks = self.matched(y), as_floats(np.atleast_1d(days), "The landmark")
        if (marks < 0).any():
            raise InputError(f"A landmark cannot be negative, as {listing(marks[marks < 0])} is.")
        entry = entry_of(y)
        observed = (y["time"] > marks[:, None]) & (
            (0 if entry is None else entry) <= marks[:, None]
        )
        if (deserted := ~observed.any(axis=1)).any():
            raise InputError(
                f"Nobody is at risk after day {listing(marks[deserted])}. "
                f"Follow-up ends on day {y['time'].max():g}."
            )
        mark, row = np.nonzero(observed)
        at_risk = replace(self[row].at(marks[mark]), moved=False)
        return at_risk, _retimed(y[row], y["time"][row] - marks[mark])

    def in_visits(self, y: Outcome) -> Outcome:
        """An outcome in days, recounted in visits after day 0.

        Step t ends with the t-th visit. An event falls in the step after the last visit that
        preceded its day. Censoring follows the last completed step.
        """
        y = self.matched(y)
        if entry_of(y) is not None and y["entry"].any():
            raise InputError("Visits cannot be counted under late entry. Use landmark() first.")
        if (unseen := y["time"] > self.through).any():
            raise InputError(
                f"Follow-up outlasts the sequences, which stop at day {self.through:g}, in "
                f"{rows(unseen)}. Build them through day {y['time'].max():g}."
            )
        owner = owners_of(self.patient_offsets)
        end, had_event = y["time"][owner], y["event"][owner] > 0
        passed = (self.visit_days > 0) & np.where(
            had_event, self.visit_days < end, self.visit_days <= end
        )
        return _retimed(y, np.bincount(owner, passed, len(self)) + (y["event"] > 0))

    def matched(self, y: Outcome) -> Outcome:
        """The outcome, checked to have one row per patient and to start on day 0."""
        y = as_outcome(y)
        if self.moved:
            raise InputError(
                "These sequences were moved by at(), so they hold visits from after y's clock "
                "started. Use X.landmark(y, day), which keeps those at risk and restarts it."
            )
        if len(y) != len(self):
            raise InputError(f"There are {len(self):,} sequences but y has {len(y):,} rows.")
        return y

    def limited(self, max_visits: int | None, max_codes: int | None) -> "VisitSequences":
        """The latest visits up to day 0 and all later ones, with the first codes of each."""
        keep = np.ones(len(self.codes), bool)
        if max_visits is not None:
            first_later = self.patient_offsets[:-1] + self.history_counts()
            from_end = np.repeat(first_later, self.visit_counts) - np.arange(len(self.visit_days))
            keep &= np.repeat(from_end <= max_visits, np.diff(self.visit_offsets))
        if max_codes is not None:
            keep &= ranks_of(self.visit_offsets) < max_codes
        return self.filter(keep)

    def history_counts(self) -> Ints:
        """How many of each patient's visits began by day 0."""
        return np.diff(offsets_of(self.visit_days <= 0)[self.patient_offsets])

    def code_counts(self) -> sparse.csr_array:
        """Patients x `code_names`: how often each code was recorded up to day 0."""
        past = self.history()
        counts = sparse.csr_array(
            (np.ones(len(past.codes)), past.codes.copy(), past.record_offsets),
            shape=(len(self), len(self.code_names)),
        )
        counts.sum_duplicates()
        return counts

    def to_frame(self) -> pl.DataFrame:
        """A row per record: `patient_id`, `visit_id` (from 0), `day`, `code` and `value`."""
        return pl.DataFrame(
            {
                "patient_id": self.patients["patient_id"].gather(owners_of(self.record_offsets)),
                "visit_id": ranks_of(self.patient_offsets)[owners_of(self.visit_offsets)],
                "day": self.days,
                "code": self.code_names.gather(self.codes),
                "value": pl.Series(self.values, nan_to_null=True),
            }
        )

    def _with_records(self, index: Ints | Bools) -> "VisitSequences":
        return replace(
            self, days=self.days[index], codes=self.codes[index], values=self.values[index]
        )

    def _display(self) -> tuple[str, None]:
        past = self.history()
        lines = [
            f"Visit sequences of {plural(len(self), 'patient')}",
            f"Up to day 0: {plural(len(past.visit_days), 'visit')}, "
            f"{plural(len(past.codes), 'record')}, "
            f"{plural(len(np.unique(past.codes)), 'distinct code')}; "
            f"{plural(int((past.visit_counts == 0).sum()), 'patient')} without a visit",
        ]
        if self.through:
            later = plural(len(self.codes) - len(past.codes), "record")
            lines.append(f"After day 0: {later}, which a prediction from day 0 never sees")
        return "\n".join(lines), None


def as_sequences(X: object) -> VisitSequences:
    """Refuse anything but visit sequences."""
    if not isinstance(X, VisitSequences):
        raise InputError(
            f"X must be VisitSequences, not {type(X).__name__}. "
            "Build them with Study.sequences() or VisitSequences.from_frames()."
        )
    return X


def offsets_of(sizes: Ints | Bools) -> Ints:
    """Where each of several adjacent runs starts, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def owners_of(offsets: Ints) -> Ints:
    """For each item, the run that holds it."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def ranks_of(offsets: Ints) -> Ints:
    """For each item, its position in its run."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def gather(offsets: Ints, runs: Ints) -> tuple[Ints, Ints]:
    """The positions of the items in the given runs, and the offsets of those runs among them."""
    starts = offsets[runs]
    sizes = offsets[runs + 1] - starts
    gathered = offsets_of(sizes)
    return np.arange(gathered[-1]) + np.repeat(starts - gathered[:-1], sizes), gathered


def _retimed(y: Outcome, time: Vector) -> Outcome:
    return outcome(time, y["event"], codes={int(code): int(code) for code in np.unique(y["event"])})


def _columns(
    data: Frame, name: str, required: list[str], optional: list[str]
) -> tuple[pl.DataFrame, list[str]]:
    """The required columns, complete, and the optional ones; and which of those had to be null."""
    frame = as_frame(data, name)
    absent = [column for column in optional if column not in frame.columns]
    spellings = {column.strip().casefold() for column in frame.columns}
    require_columns(frame.columns, [*required, *spellings.intersection(absent)], name)
    for column in required:
        if frame[column].has_nulls():
            raise InputError(
                f"{column} is missing in {rows(frame[column].is_null().to_numpy())} of {name}. "
                "Fill in or remove those rows."
            )
    return frame.with_columns(**dict.fromkeys(absent)).select(*required, *optional), absent
