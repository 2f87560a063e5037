"""Finding codes in the records, and explaining a code set that finds none."""

import difflib
from collections.abc import Sequence

import ibis
import polars as pl
from ibis import _

from riskset.cohort.codesets import CodeSet
from riskset.cohort.queries import among, answers_to, events_in, fetch, is_listed
from riskset.core.errors import InputError, listing
from riskset.records.records import Records

CODE_KEYS = ("source", "system", "code")

_SUGGESTIONS = 5


def find_codes(records: Records, text: str) -> pl.DataFrame:
    """The codes that start with `text`, also after a slash, or whose description has all its words.

    Case and the dots in codes are ignored. The columns are `source`, `system`, `code`,
    `description`, `patients` and `records`, with the most widely used code first.
    """
    events, descriptions = records.events, records.descriptions
    prefix = text.strip().removesuffix("*").lower()
    # MEDS puts the vocabulary first, as in DIAGNOSIS//ICD//10//I509.
    starts = ("/" + _.code.lower().replace(".", "")).contains("/" + prefix.replace(".", ""))
    found = starts.resolve(events)
    if records.aliases is not None:
        found |= answers_to(records, records.aliases.filter(starts))
    if words := prefix.split():
        # Where no description is kept, as in MEDS, the words are part of the code.
        wording = (descriptions.description.lower().contains(word) for word in words)
        found |= events.code.isin(descriptions.filter(*wording).code)
        if not any(character.isdigit() for character in prefix):
            found |= ibis.and_(*(events.code.lower().contains(word) for word in words))
    return _counted(records, events.filter(found))


def count_codes(records: Records, codes: CodeSet | Sequence[str]) -> pl.DataFrame:
    """What a code set matches in the whole of the records, in the form of `find_codes`."""
    return _counted(records, events_in(records, codes))


def describe_codes(records: Records, codes: Sequence[str]) -> pl.DataFrame:
    """`system`, `code` and `description` of those of the codes that have one."""
    known = records.descriptions.select("system", "code", "description")
    return fetch(known.filter(among(known.code, codes)))


def explain_no_match(records: Records, codes: CodeSet, role: str) -> str | None:
    """A message with near matches if no record at all is in the set, otherwise None."""
    if len(fetch(events_in(records, codes).select("code").limit(1))):
        return None
    message = f"No record matches {role} ({codes.describe()})."
    if systems := _systems_to_name(records, codes):
        return f"{message} If the codes are from {listing(systems)}, give that as the set's system."
    used = _described(records, records.events.group_by(CODE_KEYS).agg(records=_.count()))
    near = _near_matches(used.sort(-pl.col("records"), *CODE_KEYS), codes.listed)
    if near.is_empty():
        return f"{message} Look for the right codes with `riskset codes`."
    lines = (
        f"\n  {row['system']} {row['code']}  {row['description'] or ''} ({row['source']})"
        for row in near.iter_rows(named=True)
    )
    listed = near["code"].is_in(codes.listed).any()
    hint = "Check its system, source and limits" if listed else "A trailing * makes a prefix"
    return f"{message} {hint}. The nearest codes in the records are:{''.join(lines)}"


def require_match(records: Records, codes: CodeSet, role: str) -> None:
    """Refuse a code set that no record is in."""
    if message := explain_no_match(records, codes, role):
        raise InputError(message)


def _systems_to_name(records: Records, codes: CodeSet) -> list[str]:
    """The vocabularies that hold the set's codes, but are searched only when they are named."""
    aliases = records.aliases
    if aliases is None or codes.system or any(part.system for part in codes.any_of):
        return []
    holders = aliases.filter(aliases.needs_system, is_listed(aliases.code, codes.listed))
    return sorted(fetch(holders.select("system").distinct())["system"])


def _counted(records: Records, events: ibis.Table) -> pl.DataFrame:
    counts = events.group_by(CODE_KEYS).agg(patients=_.patient_id.nunique(), records=_.count())
    return _described(records, counts).sort(-pl.col("patients"), *CODE_KEYS)


def _described(records: Records, counts: ibis.Table) -> pl.DataFrame:
    table = counts.left_join(records.descriptions, ["system", "code"])
    return fetch(table.select(*CODE_KEYS, "description", *counts.columns[len(CODE_KEYS) :]))


def _near_matches(used: pl.DataFrame, listed: list[str]) -> pl.DataFrame:
    """Codes that differ in case, dots or leading zeros; then longer ones; then similar ones."""

    def bare(codes: pl.Series) -> pl.Series:
        return codes.str.to_lowercase().str.replace_all(r"^0+|[.*\s]", "")

    known = bare(used["code"])
    wanted = [code for code in bare(pl.Series(listed[:_SUGGESTIONS])) if code]
    descriptions = used["description"].fill_null("").str.to_lowercase()
    similar = [near for code in wanted for near in difflib.get_close_matches(code, set(known))]
    tiers = [
        known.is_in(wanted),
        *(known.str.starts_with(code) for code in wanted),
        *(descriptions.str.contains(code.lower(), literal=True) for code in listed[:_SUGGESTIONS]),
        *(known == code for code in similar),
    ]
    near = pl.concat(used.filter(tier) for tier in tiers)
    return near.unique(maintain_order=True).head(_SUGGESTIONS)
