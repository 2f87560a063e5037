"""What the records say of each patient for a chart review: window, follow-up, screen and codes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.cohort import CodeSet, Cohort, summarize_codes, summarize_visits, whole_days
from riskset.cohort.lookup import require_match
from riskset.core.arrays import Bools, Floats
from riskset.core.errors import InputError, plural
from riskset.core.outcome import outcome
from riskset.curves import kaplan_meier
from riskset.prepare.design import Design
from riskset.prepare.table import Table
from riskset.study.data import StudyData
from riskset.study.incidence.settings import Clock, IncidenceSettings
from riskset.study.review.sheet import window

_INDEX = pl.col("index_date")


@dataclass(frozen=True)
class ReviewCohort:
    """The cohort as current-status data, with times in days on the chosen clock.

    Attributes
    ----------
    table
        In cohort order: the `window` that a reviewer reads; `follow_up`, which for the dead is
        what it would have been; `screen`; and the `surrogates` and `code_times`.
    drawn_follow_up
        How many of the dead have a follow-up that was drawn, because the records do not fix it.
    """

    table: pl.DataFrame
    surrogates: list[str]
    code_times: list[str]
    drawn_follow_up: int

    @classmethod
    def of(cls, data: StudyData, screen: CodeSet | None, clock: Clock) -> "ReviewCohort":
        """The screen is a code of the outcome, or of `screen`, within the window."""
        cohort, rules = data.cohort, data.outcome_rules
        if rules.event is None or rules.or_death:
            raise InputError(
                "Chart review is for a coded outcome, and this one includes death, which needs "
                "no review. Make [outcome] event the codes alone."
            )
        origin = cohort.table["index_date"] if clock == "index" else _birth_dates(data)
        after = 0 if clock == "index" else None

        def since_origin(dates: pl.Series) -> pl.Series:
            return (dates - origin).dt.total_days()

        last = _last_days(data)
        visits = summarize_visits(data.records, cohort, after=after, through="observation_end")
        surrogates, code_times = {"(visits)": visits["count"].log1p()}, {}
        if screen is not None:
            require_match(data.records, screen, "the screen")
        for name, codes in ("outcome", rules.event), ("screen", screen):
            if codes is not None:
                summary = _found(data, codes, after)
                in_window = (summary["first_date"] <= last).fill_null(False)
                surrogates[f"({name} codes)"] = summary["count"].log1p() * in_window
                first = since_origin(summary["first_date"]).clip(0)
                code_times[f"(first {name} code)"] = first.set(~in_window, None)

        days, drawn = potential_follow_up(cohort, np.random.default_rng(data.seed))
        first_day = pl.lit(origin) + pl.duration(days=int(clock == "index"))
        table = pl.DataFrame(surrogates | code_times).with_columns(
            window=window(first_day, pl.lit(last)),
            follow_up=since_origin(cohort.table["index_date"]) + pl.Series(days),
            screen=pl.any_horizontal(pl.col(list(code_times)).is_not_null()),
        )
        return cls(table, list(surrogates), list(code_times), drawn)


def check_entry(data: StudyData, settings: IncidenceSettings) -> None:
    """Refuse late entry: those who died or were coded before entering are missing from it."""
    if settings.clock == "index" and (late := int((data.cohort.table["entry"] > 0).sum())):
        raise InputError(
            f"Incidence from chart reviews needs observation from the index date, but "
            f'{plural(late, "patient")} entered later. Set a washout, such as "1d", under [cohort].'
        )


def baseline_terms(data: StudyData, settings: IncidenceSettings) -> dict[str, Floats]:
    """The baseline features as complete numbers, in cohort order."""
    columns = data.covariates(settings.baseline, "[incidence] baseline")
    if settings.clock == "age":  # Time 0 is then birth, which comes before all other features.
        if settings.baseline and any(column.kind != "static" for column in columns):
            raise InputError(
                '[incidence] baseline can hold only static columns, such as sex, if clock = "age".'
            )
        columns = [column for column in columns if column.kind == "static"]
    return completed(data.features.frame(columns), "baseline")


def completed(frame: pl.DataFrame, role: str) -> dict[str, Floats]:
    """The columns as numbers, named after their `role`. A gap takes the mean, and a flag."""
    if not frame.width:
        return {}
    table = Table.learn(frame)
    design = Design.learn(table, "indicator")
    names = (f"{role} {name}" for name in design.names)
    return dict(zip(names, design.columns(table), strict=True))


def fixed_windows(data: StudyData, horizon: float) -> pl.Series:
    """From the day after the index date to `horizon` days after it, unless closed before."""
    last = pl.min_horizontal(_INDEX + pl.duration(days=whole_days(horizon)), _last_days(data))
    return data.cohort.table.select(window(_INDEX + pl.duration(days=1), last)).to_series()


def _last_days(data: StudyData) -> pl.Series:
    """A competing event closes a window, as death does, and likewise leaves follow-up be."""
    rivals = [
        _found(data, codes, 0)["first_date"] for codes in data.outcome_rules.competing.values()
    ]
    ends = [data.cohort.table["observation_end"], *rivals]
    return pl.select(pl.min_horizontal(pl.lit(end) for end in ends)).to_series()


def _found(data: StudyData, codes: CodeSet, after: float | None) -> pl.DataFrame:
    return summarize_codes(data.records, data.cohort, codes, after=after, through="observation_end")


def potential_follow_up(cohort: Cohort, rng: np.random.Generator) -> tuple[Floats, int]:
    """Days from the index date to the end of observation, had no one died; and how many were drawn.

    Follow-up that stopped at death would depend on the disease, and inflate the early curve.
    """
    rules = cohort.follow_up
    limits = [pl.lit(np.inf), (pl.lit(rules.end, pl.Date) - _INDEX).dt.total_days()]
    limits.append(pl.lit(rules.max and whole_days(rules.max)))
    observed, known, limit, died = cohort.table.select(
        observed=(pl.col("observation_end") - _INDEX).dt.total_days().cast(pl.Float64),
        known=(pl.col("potential_end") - _INDEX).dt.total_days().cast(pl.Float64),
        limit=pl.min_horizontal(limits),
        died=pl.col("death_date").eq_missing(pl.col("observation_end")),
    )
    # The living can leave at a stop code too, so with one no date is certain for the dead.
    open_ended = (died & (known.is_null() | (rules.stop is not None))).to_numpy()
    days = known.fill_null(limit).to_numpy(writable=True)
    if open_ended.any():
        lost = (~died & (observed < limit)).to_numpy()
        leaving = _draw_losses(observed.to_numpy(), lost, open_ended, rng)
        days[open_ended] = np.minimum(days[open_ended], leaving)
    return days, int(open_ended.sum())


def _draw_losses(days: Floats, lost: Bools, wanted: Bools, rng: np.random.Generator) -> Floats:
    """When the `wanted` would have been lost, going by others who were still observed by then."""
    times = np.unique(days)
    staying = kaplan_meier(outcome(days, lost)).at(times)["estimate"].to_numpy()
    at_death = times.searchsorted(days[wanted])
    share = rng.random(len(at_death)) * np.append(1, staying)[at_death]
    return times[np.searchsorted(-staying, -share).clip(at_death, len(times) - 1)]


def _birth_dates(data: StudyData) -> pl.Series:
    if data.outcome_rules.prevalent == "exclude":
        raise InputError(
            '[incidence] clock = "age" counts onsets from birth, so earlier cases must stay in the '
            'cohort. Set prevalent = "keep" under [outcome].'
        )
    births = data.cohort.table["birth_date"]
    if unknown := int((births > data.cohort.table["index_date"]).fill_null(True).sum()):
        raise InputError(
            f'[incidence] clock = "age" needs birth dates, but {plural(unknown, "patient")} have '
            'none before the index date. Exclude them with min_age = 0, or use clock = "index".'
        )
    return births
