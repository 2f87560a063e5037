"""The OMOP Common Data Model, versions 5.3 and 5.4."""

from datetime import date

import ibis
from ibis import _

from riskset.records.common import SYSTEMS, as_events, assemble, short_system
from riskset.records.quality import LIMITS, count_other_units, count_rows, counts_of
from riskset.records.records import Records
from riskset.records.settings import RecordsSettings
from riskset.records.store import Store, column, null

# Each table's source, the prefix of its concept columns, and that of its date columns.
_TABLES = {
    "visit_occurrence": ("visit", "visit", "visit_start"),
    "condition_occurrence": ("condition", "condition", "condition_start"),
    "drug_exposure": ("medication", "drug", "drug_exposure_start"),
    "procedure_occurrence": ("procedure", "procedure", "procedure"),
    "measurement": ("measurement", "measurement", "measurement"),
    "observation": ("observation", "observation", "observation"),
    "device_exposure": ("device", "device", "device_exposure_start"),
}
_SEXES = {8532: "F", 8507: "M"}
_RACES = {
    8527: "White",
    8516: "Black or African American",
    8515: "Asian",
    8657: "American Indian or Alaska Native",
    8557: "Native Hawaiian or Other Pacific Islander",
}
_ETHNICITIES = {38003563: "Hispanic or Latino", 38003564: "Not Hispanic or Latino"}
_EQUALS = 4172703


def read(store: Store, settings: RecordsSettings) -> Records:
    """A record's code is its standard concept id, or `unmapped:` and its source value."""
    people = _people(store)
    if not (present := [name for name in _TABLES if store.find(name)]):
        store.require("condition_occurrence")
    rows = store.settle(ibis.union(*(_records(store, name) for name in present)))
    events = as_events(rows, "alias_key", "source_value")
    deaths = _deaths(store, people)
    first_deaths = deaths.group_by("patient_id").aggregate(death_date=_.death_date.min())
    patients = people.left_join(first_deaths, "patient_id").select(
        "patient_id", "birth_date", "death_date", "sex", "race", "ethnicity"
    )
    stated = _periods(store)
    # Some conversions end a current period in 2099, or never. The data cut ends those.
    any_open = not settings.shifted_dates and count_rows(stated.filter(_still_open(stated))) > 0
    end = _still_open(stated).ifelse(date.today(), stated.end) if any_open else stated.end
    periods = stated.mutate(end=end)
    concepts = _concepts(store, events)
    absent = [name for name in (*_TABLES, "death", "concept") if not store.find(name)]

    def oddities() -> dict[str, int]:
        return {
            f"absent tables ({', '.join(absent)})": len(absent),
            "further deaths of one patient, where the first was used": count_rows(deaths)
            - count_rows(first_deaths),
            **counts_of(deaths, {"deaths without a date, left out": deaths.death_date.isnull()}),
            **_odd_records(rows, periods),
            **_odd_periods(stated, people),
        }

    return assemble(
        store,
        patients,
        events,
        rows.filter(rows.source == "visit"),
        concepts.select(system=ibis.literal("OMOP"), code=_.key, description=_.description),
        oddities=oddities,
        periods=periods.filter(periods.end >= periods.start),
        ancestors=_ancestors(store),
        aliases=_aliases(concepts),
        cut_from=events if any_open else periods.select(date=periods.end),
        open_periods=any_open,
        default_until="observation_end",
    )


def _people(store: Store) -> ibis.Table:
    person = store.table(
        "person",
        patient_id=column("integer", "person_id"),
        sex=column("integer", "gender_concept_id"),
        year=column("integer", "year_of_birth"),
        month=column("integer", "month_of_birth").optional,
        day=column("integer", "day_of_birth").optional,
        race=column("integer", "race_concept_id").optional,
        ethnicity=column("integer", "ethnicity_concept_id").optional,
    )

    def named(concept: ibis.Column, names: dict[int, str]) -> ibis.Column:
        return concept.cases(*names.items(), else_=concept.nullif(0).cast("string"))

    # An unknown birthday is put in the middle of its month, or of its year.
    month, day = person.month.nullif(0), person.day.nullif(0)
    parts = person.year.nullif(0), month.fill_null(7), month.isnull().ifelse(1, day.fill_null(15))
    return person.select(
        "patient_id",
        birth_date=ibis.date(*(part.cast("int32") for part in parts)),
        sex=person.sex.cases(*_SEXES.items()),
        race=named(person.race, _RACES),
        ethnicity=named(person.ethnicity, _ETHNICITIES),
    )


def _deaths(store: Store, people: ibis.Table) -> ibis.Table:
    if not store.find("death"):
        return people.select("patient_id", death_date=null("time")).limit(0)
    deaths = store.table(
        "death",
        patient_id=column("integer", "person_id"),
        day=column("time", "death_date"),
        moment=column("time", "death_datetime").optional,
    )
    return deaths.select("patient_id", death_date=deaths.day.coalesce(deaths.moment))


def _records(store: Store, name: str) -> ibis.Table:
    source, prefix, dated = _TABLES[name]
    table = store.table(
        name,
        patient_id=column("integer", "person_id"),
        date=column("time", f"{dated}_date"),
        time=column("time", f"{dated}_datetime").optional,
        concept=column("integer", f"{prefix}_concept_id"),
        source_concept=column("integer", f"{prefix}_source_concept_id").optional,
        # A visit's source value is often the hospital's own identifier for it.
        source_value=column(
            "text", *([] if source == "visit" else [f"{prefix}_source_value"])
        ).optional,
        value=column("number", "value_as_number").optional,
        unit=column("integer", "unit_concept_id").optional,
        operator=column("integer", "operator_concept_id").optional,
        visit_id=column("integer", "visit_occurrence_id").optional,
    )
    unmapped = table.concept.fill_null(0) == 0
    return table.mutate(
        date=table.date.coalesce(table.time),
        time=table.time.coalesce(table.date),
        source=ibis.literal(source),
        system=ibis.literal("OMOP"),
        code=unmapped.ifelse("unmapped:" + table.source_value, table.concept.cast("string")),
        alias_key=table.source_concept.nullif(0).cast("string"),
        unit=table.unit.nullif(0),
        unmapped=unmapped,
    )


def _periods(store: Store) -> ibis.Table:
    periods = store.table(
        "observation_period",
        patient_id=column("integer", "person_id"),
        start=column("time", "observation_period_start_date"),
        end=column("time", "observation_period_end_date"),
    )
    return store.settle(periods.cast({"start": "date", "end": "date"}))


def _still_open(periods: ibis.Table) -> ibis.Column:
    return periods.end.isnull() | (periods.end > date.today())


def _concepts(store: Store, events: ibis.Table) -> ibis.Table:
    if not store.find("concept"):
        names = ("key", "description", "system", "code")
        return events.limit(0).select(**dict.fromkeys(names, null("text")))
    concepts = store.table(
        "concept",
        key=column("integer", "concept_id"),
        description=column("text", "concept_name"),
        system=column("text", "vocabulary_id"),
        code=column("text", "concept_code"),
    )
    return store.settle(concepts.filter(concepts.key != 0).cast({"key": "string"}))


def _aliases(concepts: ibis.Table) -> ibis.Table:
    """Each concept under its vocabulary's name, and under the name that other formats use."""
    renamed = concepts.filter(concepts.system.isin(list(SYSTEMS)))
    both = concepts.union(renamed.mutate(system=short_system(renamed.system)))
    return both.mutate(needs_system=True)


def _ancestors(store: Store) -> ibis.Table | None:
    if not store.find("concept_ancestor"):
        return None
    pairs = store.table(
        "concept_ancestor",
        ancestor=column("integer", "ancestor_concept_id"),
        code=column("integer", "descendant_concept_id"),
    )
    if not count_rows(pairs.limit(1)):
        return None
    return store.settle(pairs.cast({"ancestor": "string", "code": "string"}))


def _odd_records(rows: ibis.Table, periods: ibis.Table) -> dict[str, int]:
    dated = rows.filter(rows.date.notnull()).select("patient_id", day=rows.date.date())
    inside = [dated.patient_id == periods.patient_id, dated.day.between(periods.start, periods.end)]
    flags = {
        "records with concept 0, known by their source value": rows.unmapped & rows.code.notnull(),
        "records with a source value but no source concept": rows.source_value.notnull()
        & rows.alias_key.isnull(),
        LIMITS: rows.value.notnull() & rows.operator.notin([0, _EQUALS]),
    }
    return {
        **counts_of(rows, flags),
        **count_other_units(rows),
        "records outside every observation period": count_rows(dated.anti_join(periods, inside)),
    }


def _odd_periods(periods: ibis.Table, people: ibis.Table) -> dict[str, int]:
    earlier = _.end.max().over(group_by="patient_id", order_by="start", rows=(None, -1))
    ordered = periods.mutate(reach=earlier)
    flags = {
        "observation periods that overlap another, and were merged": ordered.start <= ordered.reach,
        "observation periods without a start, or ending before it, left out": ordered.start.isnull()
        | (ordered.end < ordered.start),
        "observation periods with no end, or one in the future": _still_open(ordered),
    }
    return counts_of(ordered, flags) | {
        "observation periods of no known patient": count_rows(
            periods.anti_join(people, "patient_id")
        ),
        "patients without an observation period": count_rows(
            people.anti_join(periods, "patient_id")
        ),
    }
