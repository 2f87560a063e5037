"""Records that a code set probably means, but does not match.

Its other codes may match, and then nothing else would show the loss.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from riskset.cohort.codesets import CodeSet
from riskset.cohort.queries import among, events_without, fetch, matches
from riskset.core.errors import listing
from riskset.records.records import Records

# In ICD and ATC a longer code lies below a shorter one. In SNOMED or RxNorm that is chance.
_NESTED_SYSTEM = re.compile("icd|atc")
_NESTED_CODE = re.compile(r"[A-Za-z]\d\d[\w.]*|\d{3}\.\d+")
_PROCEDURES = re.compile("icd.*(proc|pcs)")
_READ_CODE = re.compile(r"[A-Za-z][\w.]{3}\.(\d\d)?")  # G30.., or G30..00.
_DRUG_PRODUCT = re.compile(r"(\d\d)\d{2,3}-(?!\1)")  # The NDC 0002-8215 is no range.
_LONGEST_ICD9 = 5
# A code or a range of them, as papers and SQL write it: I50, I50.x, I50%, I60-I69.
_STEM = r"([a-z]\d[\da-w]*|\d{3,})[x%_?*]*"
_SPAN = re.compile(rf"{_STEM}(?:\s*[-\N{{EN DASH}}]\s*(?:{_STEM})?)?")


class _Used(NamedTuple):
    """A code of the records. They sort by `bare`: without dots or capitals.

    Among Read codes, b312. is a drug and B312. a tumour, and a list names every code it means.
    """

    bare: str
    code: str
    system: str
    is_read: bool

    @property
    def is_nested(self) -> bool:
        nested = _NESTED_SYSTEM.match(self.system) or _NESTED_CODE.fullmatch(self.code)
        return bool(nested) and not self.is_read


def find_near_misses(records: Records, sets: Iterable[CodeSet]) -> dict[str, str]:
    """A message for each list of codes whose spelling, or whose system's, loses records.

    Each maps to its wording for a report, which names no code that a lone patient may have.
    """
    messages: dict[str, str] = {}
    used = _used_codes(records)
    systems = {each.system for each in used}
    for whole in sets:
        for part in _lists(whole):
            system = (part.system or "").lower()
            if system and system not in systems:
                messages |= {own: own for own in _other_system(records, whole, part, systems)}
            else:
                own = [each for each in used if each.system == system] if system else used
                messages |= _other_codes(records, whole, part, own)
    return messages


def _used_codes(records: Records) -> list[_Used]:
    aliases, names = records.aliases, ["code", "system"]
    seen = fetch(
        records.events.select(*names, *([] if aliases is None else ["alias_key"])).distinct()
    )
    known = set(seen[names].drop_nulls().iter_rows())
    if aliases is not None:
        # Given two subqueries joined by OR, PostgreSQL compares every concept with every code.
        keys = pl.concat([seen["code"], seen["alias_key"]]).drop_nulls().unique().to_list()
        answering = aliases.filter(among(aliases.key, keys)).select(names)
        known |= set(fetch(answering).drop_nulls().iter_rows())
    read = {system for code, system in known if _READ_CODE.fullmatch(code)}
    return sorted(
        _Used(_bare(code), code, system.lower(), system in read) for code, system in known
    )


def _lists(codes: CodeSet) -> Iterator[CodeSet]:
    """Each plain list in the set, with the limits of the sets that enclose it."""
    if codes.codes:
        yield codes
    outer = codes.model_dump(exclude={"codes", "any_of"}, exclude_defaults=True)
    for part in codes.any_of:
        yield from _lists(CodeSet(**outer | part.model_dump(exclude_defaults=True)))


def _other_system(records: Records, whole: CodeSet, part: CodeSet, systems: set[str]) -> list[str]:
    """ICD-10 for ICD10. A list may rightly name a system that these records do not use at all."""
    named = _plain_system(part.system or "")
    return [
        f"No record has the system {part.system!r}, so records of {listing(part.codes)} did not "
        f"count. Write it as the records do: {system.upper()!r}."
        for system in sorted(systems)
        if _plain_system(system) == named
        and len(_lost(records, whole, part.model_copy(update={"system": system})))
    ]


def _plain_system(system: str) -> str:
    return re.sub(r"\W|_", "", system.lower()).removesuffix("cm")


def _other_codes(
    records: Records, whole: CodeSet, part: CodeSet, used: list[_Used]
) -> dict[str, str]:
    listed = set(whole.listed)
    prefixes = tuple(entry[:-1] for entry in listed if entry.endswith("*"))
    # Whoever lists I50.1 beside I50 has chosen among the codes below it.
    parents = {bare[:n] for bare in map(_bare, listed) for n in range(len(bare.removesuffix("*")))}
    meant = {
        each.code: entry
        for entry in part.codes
        for each in (*_respelt(entry, used), *_spanned(entry, used, parents, part.system))
        if each.code not in listed and not each.code.startswith(prefixes)
    }
    if not meant:
        return {}
    lost = _lost(records, whole, part.model_copy(update={"codes": tuple(meant)}))
    if not len(lost):
        return {}
    # A record that is found by an alias has another code of its own.
    missed = sorted(meant.keys() & set(lost)) or sorted(meant)
    fault = (
        f"did not count as {listing(dict.fromkeys(meant[code] for code in missed))}. If they "
        "should, list them too: codes match as written, dots and case included, and only a "
        "trailing * makes a prefix."
    )
    return {f"Records of {listing(missed)} {fault}": f"Records of similar codes {fault}"}


def _lost(records: Records, whole: CodeSet, wider: CodeSet) -> pl.Series:
    gained = events_without(records, whole).filter(matches(records, wider))
    return fetch(gained.select("code").distinct())["code"]


def _respelt(entry: str, used: list[_Used]) -> list[_Used]:
    """The codes that the entry would match but for dots and case."""
    stem = entry.removesuffix("*")
    bare = _bare(stem)
    near = [each for each in _between(used, bare, bare) if _dots_agree(stem, each.code)]
    cased = stem.replace(".", "")
    near = [each for each in near if not each.is_read or each.code.startswith(cased)]
    if stem == entry:
        near = [each for each in near if each.bare == bare]
    elif "." in stem:  # 250.* may mean 25000, but not the SNOMED code 250123009.
        near = [each for each in near if each.is_nested or len(each.bare) <= _LONGEST_ICD9]
    end = None if stem == entry else len(stem)
    systems = {each.system for each in near if each.code[:end] == stem}
    others = (each for each in near if each.code[:end] != stem)
    return [each for each in others if each.system in systems or not systems]


def _spanned(entry: str, used: list[_Used], parents: set[str], system: str | None) -> list[_Used]:
    """The codes below the entry, or in the ranges that it seems to list."""
    spans = [_SPAN.fullmatch(piece.strip()) for piece in re.split("[,;]", _bare(entry))]
    is_prefix = len(spans) == 1 and entry.endswith("*") and "-" not in entry
    if is_prefix or _bare(entry) in parents or _DRUG_PRODUCT.match(entry):
        return []
    near = [
        each
        for span in filter(None, spans)
        for each in _between(used, span[1], span[2] or span[1])
        if each.is_nested and _dots_agree(entry, each.code)
        # The diagnoses 431 and B20 have nothing to do with the procedures 4311 and B2011ZZ.
        if system or not _PROCEDURES.match(each.system)
    ]
    systems = {each.system for each in near if each.code == entry}
    return [each for each in near if each.system in systems or not systems]


def _between(used: list[_Used], low: str, high: str) -> list[_Used]:
    """From `low` to the last code that starts with `high`."""
    later = (used[k] for k in range(bisect_left(used, (low,)), len(used)))
    return list(takewhile(lambda each: each.bare[: len(high)] <= high, later))


def _dots_agree(one: str, other: str) -> bool:
    """With a dot in another place it is another code, as 41.01 and 410.1 are in ICD-9."""
    return len({one.find("."), other.find(".")} - {-1}) < 2


def _bare(code: str) -> str:
    return code.replace(".", "").lower()
