"""Raw records of a simulated population, with the gaps and errors of real ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Floats, Ints, Seed
from riskset.core.errors import InputError
from riskset.core.export import write_table
from riskset.simulate import vocabulary as codes
from riskset.simulate.population import (
    DATA_CUT,
    FIRST_DAY,
    YEAR,
    Population,
    chance,
    draw_population,
)

CODED_SHARE = 0.78
"""The share of true heart failure that is ever coded, if the patient is seen for long enough."""


@dataclass(frozen=True)
class SimulatedRecords:
    """Records in format `table`, and what they only hint at.

    Attributes
    ----------
    truth
        Per patient: `patient_id`, the true onset `heart_failure` (null if not by the data cut),
        its `log_hazard`, and each true trait at the diagnosis of hypertension.
    """

    patients: pl.DataFrame
    events: pl.DataFrame
    truth: pl.DataFrame

    def write(self, folder: str | Path) -> None:
        """Write `patients.parquet` and `events.parquet`."""
        for name, table in ("patients", self.patients), ("events", self.events):
            write_table(table, Path(folder) / f"{name}.parquet")


def records(patients: int = 10_000, seed: Seed = 0) -> SimulatedRecords:
    """Simulate 17 years of a primary-care system.

    Most patients develop hypertension and start lisinopril or amlodipine. Some go on to heart
    failure, whose code comes late, never, or to the wrong patient. Sicker patients attend and
    are tested more. Kidney disease, diabetes, anticoagulation and hospital stays run alongside.
    """
    if patients < 1:
        raise InputError(f"patients must be 1 or more, not {patients}.")
    rng = np.random.default_rng(seed)
    people = draw_population(patients, rng)
    chart = _Chart(people, rng)
    for write in _routine_care, _hypertension, _kidneys, _diabetes, _heart_failure, _emergencies:
        write(chart)
    ids = pl.Series("patient_id", [f"P{number:07d}" for number in range(1, patients + 1)])
    demographics = {
        "birth_date": _dates(people.birth),
        "death_date": _dates(people.death),
        "sex": np.where(people.traits["male"], "M", "F"),
        "site": rng.choice(["north", "south", "east", "west"], patients),
    }
    truth = {"heart_failure": _dates(people.heart_failure), "log_hazard": people.log_hazard}
    return SimulatedRecords(
        patients=pl.DataFrame({"patient_id": ids, **demographics}),
        events=chart.table(ids),
        truth=pl.DataFrame({"patient_id": ids, **truth, **people.traits}),
    )


def _dates(days: Floats) -> pl.Series:
    """Days from the start as dates; null after the data cut."""
    offset = pl.Series(np.where(days <= DATA_CUT, days, np.nan), nan_to_null=True).cast(pl.Int32)
    return (offset + pl.Series([FIRST_DAY]).to_physical()).cast(pl.Date)


class _Chart:
    """Collects records, keeping those made while the patient was registered and alive."""

    def __init__(self, people: Population, rng: np.random.Generator) -> None:
        self.people, self.rng = people, rng
        self.everyone = np.arange(len(people))
        self._parts: list[pl.DataFrame] = []
        self._codes: dict[codes.Code, int] = {}
        attendance = 1.6 * np.exp(0.3 * people.frailty)
        who, day = self.recurring(people.registration, attendance)
        self.visitor = np.concatenate([self.everyone, self.everyone, who])
        self.visit_day = np.concatenate([people.registration, people.baseline, day])
        self.years_on = (self.visit_day - people.baseline[self.visitor]) / YEAR

    def recurring(self, start: Floats, per_year: Floats | float) -> tuple[Ints, Floats]:
        """Who and when, for something that happens at random from `start` on."""
        span = np.maximum(self.people.last_seen - start, 0)
        who = np.repeat(self.everyone, self.rng.poisson(per_year * span / YEAR))
        return who, start[who] + np.ceil(self.rng.random(len(who)) * span[who])

    def wait(self, mean_days: Floats | float) -> Floats:
        """A delay for each patient."""
        return np.ceil(self.rng.exponential(mean_days, len(self.people)))

    def add(self, code: codes.Code, who: Ints, day: Floats, value: Floats | None = None) -> None:
        seen = (day >= self.people.registration[who]) & (day <= self.people.last_seen[who])
        part = pl.DataFrame({"who": who[seen], "day": day[seen]}).with_columns(
            entry=self._codes.setdefault(code, len(self._codes)),
            value=pl.lit(None, pl.Float64) if value is None else value[seen].round(1),
        )
        self._parts.append(part)

    def once(self, code: codes.Code, day: Floats, among: Bools | Floats) -> None:
        """Record a code on each patient's own day."""
        who = np.flatnonzero(among)
        self.add(code, who, day[who])

    def at_visits(self, code: codes.Code, taken: Bools, value: Floats | None = None) -> None:
        """Record a code at the flagged routine visits."""
        self.add(
            code,
            self.visitor[taken],
            self.visit_day[taken],
            None if value is None else value[taken],
        )

    def share_of_visits(self, share: Floats | float) -> Bools:
        return self.rng.random(len(self.visitor)) < share

    def reading(self, level: Floats, error: float) -> Floats:
        """Each patient's level as measured at every routine visit."""
        return self.rng.normal(level[self.visitor], error)

    def table(self, ids: pl.Series) -> pl.DataFrame:
        """Every record, with a clinic visit on each day that has one and no admission."""
        found = pl.concat(self._parts)
        admitted = found.filter(pl.col("entry") == self._codes[codes.ADMISSION])
        days = found.select("who", "day").unique().join(admitted, ["who", "day"], "anti")
        self.add(codes.CLINIC_VISIT, days["who"].to_numpy(), days["day"].to_numpy())
        self.at_visits(codes.CLINIC_VISIT, self.share_of_visits(1))
        # One number per patient, day and code sorts several times faster than three columns.
        key = (pl.col("who") * 2**20 + pl.col("day").cast(pl.Int64)) * 2**10 + pl.col("entry")
        found = (
            pl.concat(self._parts)
            .with_columns(key=key)
            .sort("key")
            .group_by("key", maintain_order=True)
            .min()
        )
        entries = pl.DataFrame(list(self._codes), schema=codes.Code._fields, orient="row")
        return entries[found["entry"]].select(
            ids.gather(found["who"]),
            _dates(found["day"].to_numpy()).alias("time"),
            pl.all(),
            found["value"],
            found.select(pl.struct("who", "day").rle_id().cast(pl.String))
            .to_series()
            .alias("visit_id"),
        )


def _routine_care(chart: _Chart) -> None:
    people, rng = chart.people, chart.rng
    weighed = chart.share_of_visits(np.where(people.traits["bmi"][chart.visitor] > 30, 0.5, 0.2))
    chart.at_visits(codes.BMI, weighed, chart.reading(people.traits["bmi"], 0.6))
    cholesterol = chart.reading(rng.normal(205, 35, len(people)), 10)
    chart.at_visits(codes.CHOLESTEROL, chart.share_of_visits(0.15), cholesterol)
    chart.once(codes.SMOKING, people.registration, people.traits["smoking"])
    for rank, code in enumerate(codes.UNRELATED):
        chart.at_visits(code, chart.share_of_visits(0.06 / (1 + rank)))


def _hypertension(chart: _Chart) -> None:
    people = chart.people
    lisinopril = people.traits["lisinopril"] == 1
    chart.once(codes.HYPERTENSION, people.baseline, people.hypertensive)
    treated = people.hypertensive[chart.visitor] & (chart.years_on > 0)
    for drug, takes in (codes.LISINOPRIL, lisinopril), (codes.AMLODIPINE, ~lisinopril):
        chart.once(drug, people.baseline, people.hypertensive & takes)
        chart.at_visits(drug, treated & takes[chart.visitor] & chart.share_of_visits(0.3))
    pressure = (
        chart.reading(people.traits["systolic"] - 25 * ~people.hypertensive, 4) - 14 * treated
    )
    chart.at_visits(codes.SYSTOLIC, (chart.years_on == 0) | chart.share_of_visits(0.4), pressure)


def _kidneys(chart: _Chart) -> None:
    people = chart.people
    yearly_fall = chart.rng.gamma(2, 0.8 + 0.9 * people.traits["diabetes"])
    egfr = chart.reading(people.traits["egfr"], 3) - yearly_fall[chart.visitor] * chart.years_on
    tested = chart.share_of_visits(np.where(egfr < 65, 0.7, 0.2))
    chart.at_visits(codes.EGFR, tested, egfr.clip(4, 130))

    def reaches(level: float) -> Floats:
        day = people.baseline + np.ceil((people.traits["egfr"] - level) / yearly_fall * YEAR)
        return np.maximum(day, people.registration)

    noticed = chart.wait(120)
    for level, stage in codes.KIDNEY_STAGES.items():
        chart.add(stage, chart.everyone, reaches(level) + noticed)
    chart.add(codes.DIALYSIS, chart.everyone, reaches(8) + noticed)


def _diabetes(chart: _Chart) -> None:
    people, diabetic = chart.people, chart.people.traits["diabetes"]
    diagnosed = np.maximum(people.baseline - chart.wait(500), people.registration)
    started = diagnosed + chart.wait(90)
    stopped = started + chart.wait(6 * YEAR)
    chart.once(codes.DIABETES, diagnosed, diabetic)
    chart.once(codes.METFORMIN, started, diabetic)
    chart.once(codes.METFORMIN_STOPPED, stopped, diabetic)
    who, day = chart.visitor, chart.visit_day
    years_treated = np.where(day < stopped[who], (day - started[who]).clip(0) / YEAR, 0)
    untreated = np.where(diabetic, chart.rng.normal(8.4, 0.7, len(people)), 5.5)
    hba1c = chart.reading(untreated, 0.3) - 1.4 * diabetic[who] * -np.expm1(-years_treated)
    chart.at_visits(codes.HBA1C, chart.share_of_visits(0.08 + 0.6 * diabetic[who]), hba1c)


def _heart_failure(chart: _Chart) -> None:
    """Every case is breathless at onset, but so are others; the code itself is late or wrong."""
    people, rng, size = chart.people, chart.rng, len(chart.people)
    onset = people.heart_failure
    chart.add(codes.BREATHLESSNESS, chart.everyone, onset)
    chart.once(codes.ECHOCARDIOGRAM, onset + chart.wait(60), rng.random(size) < 0.7)
    chart.once(codes.FUROSEMIDE, onset + chart.wait(90), rng.random(size) < 0.6)
    coded = np.where(rng.random(size) < CODED_SHARE, onset + chart.wait(150), np.inf)
    chart.add(codes.HEART_FAILURE, chart.everyone, coded)
    chart.add(codes.HEART_FAILURE, *chart.recurring(coded, 1.0))

    chart.add(codes.BREATHLESSNESS, *chart.recurring(people.baseline, 0.012))
    who, day = chart.recurring(people.registration, 0.005)  # Coded only to rule it out.
    chart.add(codes.HEART_FAILURE, who, day)
    chart.add(codes.ECHOCARDIOGRAM, who, day)


def _emergencies(chart: _Chart) -> None:
    people, rng = chart.people, chart.rng
    fibrillation = people.traits["atrial_fibrillation"]
    diagnosed = np.maximum(people.baseline - chart.wait(400), people.registration)
    anticoagulated = np.where(fibrillation, diagnosed + chart.wait(20), np.inf)
    chart.once(codes.ATRIAL_FIBRILLATION, diagnosed, fibrillation)
    chart.add(codes.WARFARIN, chart.everyone, anticoagulated)
    early_bleed = np.flatnonzero(chance(-2.8 + 0.4 * people.frailty, rng))
    vascular = np.exp(0.5 * people.frailty + 0.5 * people.traits["smoking"])
    admissions = [
        (codes.BLEED, early_bleed, (anticoagulated + chart.wait(25))[early_bleed]),
        (codes.BLEED, *chart.recurring(people.registration, 0.002 + 0.01 * fibrillation)),
        (codes.INFARCTION, *chart.recurring(people.registration, 0.006 * vascular)),
        (
            codes.STROKE,
            *chart.recurring(people.registration, 0.004 * vascular * (1 + fibrillation)),
        ),
    ]
    for reason, who, day in admissions:
        chart.add(codes.ADMISSION, who, day)
        chart.add(reason, who, day)
        severity = rng.random(len(who))
        for care, share in (codes.INTENSIVE_CARE, 0.25), (codes.VENTILATION, 0.1):
            chart.add(care, who[severity < share], day[severity < share] + 1)
