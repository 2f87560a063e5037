"""The Medical Event Data Standard, version 0.4."""

import ibis
from ibis import _

from riskset.records.column_names import identifies
from riskset.records.common import as_events, as_sex, assemble, described
from riskset.records.quality import count_rows
from riskset.records.records import Records
from riskset.records.settings import RecordsSettings
from riskset.records.store import Store, column, null

MAX_STATIC_COLUMNS = 100

_SEX = ("gender", "sex")
_RESERVED = ("patient_id", "birth_date", "death_date", "meds_birth", "meds_death", *_SEX)


def read(store: Store, settings: RecordsSettings) -> Records:
    """A code's source is its first part: `LAB//50912//mg/dL` is a "lab" record."""
    rows = store.table(
        "data",
        patient_id=column("integer", "subject_id"),
        time=column("time", "time"),
        code=column("code", "code"),
        value=column("number", "numeric_value").optional,
    )
    birth, death = _is(rows.code, "MEDS_BIRTH"), _is(rows.code, "MEDS_DEATH")
    lives = rows.group_by("patient_id").aggregate(
        birth_date=rows.time.min(where=birth), death_date=rows.time.min(where=death)
    )
    facts = store.settle(_static_facts(rows), keep=True)
    static, unread = _static_columns(facts)
    patients = lives.left_join(static, "patient_id").drop("patient_id_right")

    dated = rows.filter(rows.time.notnull(), ~birth.fill_null(False))
    first_part = dated.code.left(dated.code.find("//")).lower()
    source = dated.code.contains("//").ifelse(first_part, "event")
    descriptions, ancestors = _metadata(store, rows)

    def oddities() -> dict[str, int]:
        deaths = rows.filter(death).group_by("patient_id").aggregate(n=_.time.nunique())
        return {
            "kinds of static fact not read, as identifiers or too many": unread,
            "patients with several dates of death, where the first was used": count_rows(
                deaths.filter(_.n > 1)
            ),
            "deaths without a date, left out": count_rows(deaths.filter(_.n == 0)),
        }

    return assemble(
        store,
        patients,
        as_events(dated, source=source, system="", visit_id=null("text")),
        # A death is known from elsewhere, so it does not show that visits would have been seen.
        dated.filter(~_is(dated.code, "MEDS_DEATH")).select("patient_id", date=_.time),
        descriptions,
        oddities=oddities,
        ancestors=ancestors,
        default_until=None,
        shifted=True,
    )


def _is(code: ibis.Column, name: str) -> ibis.Column:
    return (code == name) | (code.left(len(name) + 2) == f"{name}//")


def _static_facts(rows: ibis.Table) -> ibis.Table:
    """The rows without a time, with `RACE//WHITE` split into a name and a level."""
    undated = rows.filter(rows.time.isnull(), rows.code.notnull())
    return undated.select(
        "patient_id",
        "value",
        name=_.code.re_replace("/.*", "").lower(),
        level=_.code.re_replace("^[^/]*/*", "").nullif(""),
    )


def _static_columns(facts: ibis.Table) -> tuple[ibis.Table, int]:
    """A row for each patient who has static facts, and the number of names left unread."""
    kinds = facts.group_by("name").aggregate(
        n=_.count(), levels=_.level.count(), values=_.value.count()
    )
    found = kinds.order_by(_.n.desc(), _.name).to_pyarrow().to_pylist()
    others = [kind for kind in found if kind["name"] not in _RESERVED]
    readable = [kind for kind in others if not identifies(kind["name"])][:MAX_STATIC_COLUMNS]
    columns = {"sex": as_sex(facts.level).min(where=facts.name.isin(_SEX))}
    for kind in readable:
        fact = facts.value if kind["values"] else facts.level.fill_null("yes")
        columns[kind["name"]] = fact.min(where=facts.name == kind["name"])
    return facts.group_by("patient_id").aggregate(**columns), len(others) - len(readable)


def _metadata(store: Store, rows: ibis.Table) -> tuple[ibis.Table, ibis.Table | None]:
    """The descriptions and the ancestors of the codes."""
    system = ibis.literal("")
    if not store.find("codes"):
        return rows.limit(0).select(system=system, code=_.code, description=null("text")), None
    codes = store.table(
        "codes",
        code=column("code", "code"),
        description=column("text", "description").optional,
        parents=column("static", "parent_codes").optional,
    )
    descriptions = described(codes.mutate(system=system))
    if not codes.parents.type().is_array():
        return descriptions, None
    links = codes.select(ancestor=codes.parents.unnest().cast("string"), code=codes.code)
    return descriptions, _all_levels(store, links.filter(links.ancestor.notnull()).distinct())


def _all_levels(store: Store, pairs: ibis.Table) -> ibis.Table | None:
    """Add the parents' parents until there are no more. Each round doubles the reach."""
    known = 0
    while (found := count_rows(pairs)) > known:
        above = pairs.select(top=pairs.ancestor, middle=pairs.code)
        further = above.join(pairs, above.middle == pairs.ancestor).select(
            ancestor="top", code="code"
        )
        pairs, known = store.settle(pairs.union(further, distinct=True), keep=True), found
    return pairs if known else None
