"""Numbers as the report words them. None is a value that is hidden or cannot be estimated."""

from collections.abc import Callable, Mapping
from typing import Any

ABSENT = "–"


def count(value: int | None) -> str:
    return "hidden" if value is None else f"{value:,}"


def number(value: float | None, digits: int | None = None) -> str:
    """With `digits` decimals, or by default as many as its size deserves."""
    if value is None:
        return ABSENT
    size = abs(value)
    if digits is None and (0 < size < 0.01 or size >= 1e7):
        return f"{value:.2g}".replace("-", "−")
    if digits is None:
        digits = 0 if size >= 100 else 1 if size >= 10 else 2
    return f"{round(value, digits) + 0.0:,.{digits}f}".replace("-", "−")


def percent(value: float | None, digits: int | None = 1) -> str:
    return ABSENT if value is None else f"{number(100 * value, digits)}%"


def p_value(value: float | None) -> str:
    if value is None:
        return ABSENT
    return "<0.001" if value < 0.001 else number(value, 3 if value < 0.1 else 2)


def p_phrase(value: float | None) -> str:
    """`p = 0.23` or `p < 0.001`."""
    text = p_value(value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def sentence(text: str) -> str:
    """Our own words with a capital. Users' names are shown as they wrote them."""
    return text[:1].upper() + text[1:]


def interval(
    row: Mapping[str, Any] | None, digits: int | None = None, style: str = "number"
) -> str:
    """`estimate (lower to upper)` from a row with those keys, as a "number" or a "percent"."""
    if row is None or row["estimate"] is None:
        return ABSENT
    estimate, lower, upper = (
        FILTERS[style](row[key], digits) for key in ("estimate", "lower", "upper")
    )
    # Before the first event the limits coincide, which is no proof that the risk is 0.
    return estimate if row["lower"] == row["upper"] else f"{estimate} ({lower} to {upper})"


def ratio(row: Mapping[str, Any]) -> str:
    """The ratio and its interval, from a row of a model's summary."""
    values = {"estimate": row["ratio"], "lower": row["ratio_lower"], "upper": row["ratio_upper"]}
    near_one = all(value is not None and abs(value - 1) < 0.05 for value in values.values())
    return interval(values, 3 if near_one else None)


FILTERS: dict[str, Callable[..., str]] = {
    "count": count,
    "interval": interval,
    "number": number,
    "p_phrase": p_phrase,
    "p_value": p_value,
    "percent": percent,
    "ratio": ratio,
    "sentence": sentence,
}
