"""Tables that stay where they are, on a server or a cluster. Nothing is written there."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import ibis

from riskset.core.cells import EXACT_DIGITS
from riskset.core.errors import InputError, plural
from riskset.records.quality import counts_of
from riskset.records.store import NUMBER, WORDS_FOR_NUMBERS, Kind, Store

_ISO_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}($|[T ][0-9]{2}:[0-9]{2}:[0-9]{2})"
_REMEDIES = {
    "time": "is not a date. Store it as a date, or as text such as 2020-04-03",
    "integer": "is not a whole number, as the format requires",
    "id": "cannot be an exact id. Store it as an integer or as text",
    "code": "cannot be an exact code. Store it as an integer or as text",
}


class RemoteStore(Store):
    """Columns stored in a doubtful type are checked once, and cast in every query."""

    def __init__(self, place: str) -> None:
        super().__init__(place)
        self._opened: dict[str, ibis.Table] = {}

    @abstractmethod
    def _open(self, name: str) -> ibis.Table: ...

    def _table(self, name: str) -> ibis.Table:
        if name not in self._opened:
            self._opened[name] = self._open(name)
        return self._opened[name]

    def columns(self, name: str) -> Sequence[str]:
        return self._table(name).columns

    def _load(self, name: str, wanted: Mapping[str, tuple[str, Kind]]) -> ibis.Table:
        table = self._table(name)
        checked = {key: _checked(table[stored], kind) for key, (stored, kind) in wanted.items()}
        doubts = {key: bad for key, (_, bad) in checked.items() if bad is not None}
        for key, count in (counts_of(table, doubts) if doubts else {}).items():
            stored, kind = wanted[key]
            if kind == "number":
                self.counts[WORDS_FOR_NUMBERS] += count
            elif count:
                raise InputError(
                    f"In {plural(count, 'row')} of table {name!r} in {self.place}, column "
                    f"{stored!r} {_REMEDIES[kind]}. A view can convert it."
                )
        return table.select(**{key: values for key, (values, _) in checked.items()})


def _checked(values: ibis.Column, kind: Kind) -> tuple[ibis.Column, ibis.Column | None]:
    """A column that can be cast to its kind, and the rows for which that would go wrong."""
    stored = values.type()
    if stored.is_string() and kind in ("time", "integer", "number"):
        text = values.strip().nullif("")
        pattern = {"time": _ISO_DATE, "integer": "^-?[0-9]{1,18}$", "number": NUMBER}[kind]
        plain = text.re_search(pattern)
        return plain.ifelse(text.left(19) if kind == "time" else text, None), ~plain
    if kind == "time" and not stored.is_temporal():
        return values, values.notnull()
    if kind in _REMEDIES and (stored.is_floating() or stored.is_decimal()):
        limit = (
            2**24 if stored.is_float32() else 10 ** (18 if stored.is_decimal() else EXACT_DIGITS)
        )
        return values, (values.abs() >= limit) | (values != values.floor())
    return values, None
