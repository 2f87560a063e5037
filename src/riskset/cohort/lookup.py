"""Finding codes in the records, and explaining a code set that finds none."""

import difflib
from bisect import bisect_left
from collections.abc import Iterable, Sequence

import ibis
import polars as pl
from ibis import _

from riskset.cohort.codesets import CodeSet
from riskset.cohort.queries import (
    among,
    answers_to,
    events_in,
    events_without,
    fetch,
    is_listed,
    matches,
)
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


def find_misspelt(records: Records, sets: Iterable[CodeSet]) -> list[str]:
    """A message for each set that misses records because its codes differ in dots or case.

    The set's other codes may match, and then nothing else would show it.
    """
    if not (sets := [codes for codes in sets if len(codes.listed) > 1]):
        return []
    used = sorted(fetch(records.events.select("code").distinct())["code"].drop_nulls())
    spellings = {_bare(code): code for code in used}
    bare_codes, messages = sorted(spellings), []
    for codes in sets:
        absent = (code for code in codes.listed if not _first(used, code))
        near = {a: spellings[bare] for a in absent if (bare := _first(bare_codes, _bare(a)))}
        # With a dot in another place it is another code, as 41.01 and 410.1 are in ICD-9.
        near = {a: b for a, b in near.items() if len({a.find("."), b.find(".")} - {-1}) < 2}
        if not near:
            continue
        gained = events_without(records, codes).filter(matches(records, _respelt(codes, near)))
        uncounted = set(fetch(gained.select("code").distinct())["code"])
        if missed := {a: b for a, b in near.items() if b in uncounted}:
            messages.append(
                f"No record has the code {listing(missed)}, but some have "
                f"{listing(missed.values())}, which did not count. Dots and case matter: write "
                "codes as the records do."
            )
    return messages


def _respelt(codes: CodeSet, spellings: dict[str, str]) -> CodeSet:
    own = tuple(spellings.get(code, code) for code in codes.codes)
    parts = tuple(_respelt(part, spellings) for part in codes.any_of)
    return codes.model_copy(update={"codes": own, "any_of": parts})


def _bare(code: str) -> str:
    return code.replace(".", "").lower()


def _first(ordered: Sequence[str], entry: str) -> str | None:
    """The first of the sorted codes that a listed code or prefix matches."""
    stem = entry.removesuffix("*")
    for code in ordered[(position := bisect_left(ordered, stem)) : position + 1]:
        if code == stem or (stem != entry and code.startswith(stem)):
            return code
    return None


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
