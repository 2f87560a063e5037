"""The package's error and warning, and the wording that their messages share."""

import difflib
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from sys import _getframe
from types import FrameType

_PACKAGE = str(Path(__file__).parents[1])

HELD: ContextVar[list[str] | None] = ContextVar("riskset_warnings", default=None)
"""Where this thread's warnings go, if they are being held."""


class InputError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do about it."""


class RisksetWarning(UserWarning):
    """A result that is correct but needs care in reading."""


def warn(message: str) -> None:
    """Issue a `RisksetWarning` that points at the caller's own line, unless they are held."""
    if (held := HELD.get()) is not None:
        held.append(message)
        return
    frame: FrameType | None = _getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RisksetWarning, stacklevel=level)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect the block's warnings in place of issuing them. Other threads are not affected."""
    messages: list[str] = []
    token = HELD.set(messages)
    try:
        yield messages
    finally:
        HELD.reset(token)


def listing(items: Iterable[object], limit: int = 5) -> str:
    """Name the first few items: `'a', 'b' and 3 more`."""
    names = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    if len(names) > limit:
        return f"{', '.join(names[:limit])} and {len(names) - limit:,} more"
    return ", ".join(names)


def plural(count: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_folded = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), limit=15)}."


def check_choice(name: str, value: object, options: Collection[str]) -> None:
    """Refuse an argument that is not one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} cannot be {value!r}. {suggestion(str(value), options)}")
