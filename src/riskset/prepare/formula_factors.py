"""The factors that a formula may hold, read from their syntax tree into plain data."""

import ast
import keyword
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Floats, level_names, rows
from riskset.core.errors import InputError, listing, suggestion
from riskset.prepare.formula_splines import Spline
from riskset.prepare.table import Table, Variable

Expression: TypeAlias = tuple[Any, ...]
"""("column", name), ("number", value), ("level", name, level), or an operation and operands."""

_FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
_OPERATIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in _FUNCTIONS},
    "USub": np.negative,
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
    "Eq": np.equal,
    "NotEq": np.not_equal,
    "BitAnd": np.logical_and,
    "BitOr": np.logical_or,
}
_SPLINE_OPTIONS = {"bs": ("df", "knots", "degree"), "ns": ("df", "knots")}
_ALLOWED = (
    "A formula may hold columns, C(x, ref='level'), bs(x, df=4), ns(x, df=4), arithmetic as in "
    f"I(x / 10) or I((x >= 65) & (z < 2)), and {', '.join(_FUNCTIONS)}. Put odd names in "
    "`backticks`. Strata and clusters are separate arguments."
)
_RESERVED = "|".join(word for word in keyword.kwlist if word.islower())
_MARK = "\N{LATIN LETTER ALVEOLAR CLICK}"  # A letter, to Python, that no column's name will have.
_NOT_PYTHON = re.compile(rf"""(`?)(?<![\w%])({_RESERVED})\b\1|\^|'[^']*'|"[^"]*"|`[^`]*`""")


@dataclass(frozen=True)
class Factor:
    """One part of a term. A "value" is a category too if it is just a column of text."""

    name: str
    kind: Literal["value", "category", "bs", "ns"]
    expression: Expression
    options: dict[str, Any]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(leaf[1] for leaf in _leaves(self.expression)))

    @property
    def levels(self) -> list[tuple[str, str]]:
        """The columns and levels that it names in comparisons."""
        return [leaf[1:] for leaf in _leaves(self.expression) if leaf[0] == "level"]


@dataclass(frozen=True)
class FactorCoding:
    """A factor's columns, as learned on training rows.

    Attributes
    ----------
    levels
        For a category, the position of each column's level, the reference first.
    fills
        What each column holds where the factor is missing.
    flagged
        Whether a last column marks the missing rows.
    """

    factor: Factor
    names: tuple[str, ...]
    levels: tuple[int, ...] = ()
    spline: Spline | None = None
    fills: tuple[float, ...] = ()
    flagged: bool = False

    @classmethod
    def learn(cls, factor: Factor, table: Table) -> "FactorCoding":
        coding = cls._shape(factor, table)
        values = coding._values(table)
        absent = np.isnan(values)
        seen = values[~absent]
        if coding.is_category:  # A gap is a level of its own, where training has any.
            shares = np.bincount(seen.astype(np.intp), minlength=len(coding.levels)) / len(values)
            fills = [0.0 if absent.any() else float(shares[level]) for level in coding.levels]
        else:
            fills = [float(own.sum() / max(len(seen), 1)) for own in coding._basis(seen)]
        flag = [f"{', '.join(factor.columns)}[missing]"] if absent.any() else []
        return replace(coding, names=(*coding.names, *flag), fills=tuple(fills), flagged=bool(flag))

    @property
    def is_category(self) -> bool:
        return bool(self.levels)

    def columns(self, table: Table) -> list[Floats | Bools]:
        values = self._values(table)
        absent = np.isnan(values)
        basis = zip(self._basis(values), self.fills, strict=True)
        filled = [_filled(column, absent, fill) for column, fill in basis]
        return [*filled, absent] if self.flagged else filled

    @classmethod
    def _shape(cls, factor: Factor, table: Table) -> "FactorCoding":
        if factor.kind in _SPLINE_OPTIONS:
            values = _evaluate(factor.expression, table, factor.name)
            spline = Spline.learn(values, factor.name, factor.kind == "ns", **factor.options)
            names = tuple(f"{factor.name}[{k + 1}]" for k in range(spline.width))
            return cls(factor, names, spline=spline)
        variable = _column(table, factor.columns[0])[0]
        if factor.expression[0] != "column" or not variable.levels:
            return cls(factor, (factor.name,))
        first = _position(variable, factor.options.get("ref", variable.levels[0]))
        levels = (first, *(k for k in range(len(variable.levels)) if k != first))
        return cls(factor, tuple(f"{variable.name}[{variable.levels[k]}]" for k in levels), levels)

    def _values(self, table: Table) -> Floats:
        if self.is_category:
            return _column(table, self.factor.columns[0])[1]
        return _evaluate(self.factor.expression, table, self.factor.name)

    def _basis(self, values: Floats) -> list[Floats | Bools]:
        if self.spline is not None:
            return list(self.spline.basis(values).T)
        return [values == level for level in self.levels] or [values]


def _filled(column: Floats | Bools, absent: Bools, fill: float) -> Floats | Bools:
    """A level's flags stay a byte each if they can, since there may be thousands of levels."""
    if column.dtype == bool and not (fill and absent.any()):
        return column
    return np.where(absent, fill, column)


def as_python(formula: str) -> str:
    """Write R's ^ as **, and mark a column such as lambda, whose name Python reserves."""

    def respelt(match: re.Match[str]) -> str:
        return match[2] + _MARK if match[2] else "**" if match[0] == "^" else match[0]

    return _NOT_PYTHON.sub(respelt, formula)


def read_factor(source: str, is_column: bool) -> Factor:
    """Match a factor, as `as_python` spells it, against the allowed forms."""
    text = source.replace(_MARK, "")
    if is_column:
        return Factor(text, "value", ("column", text), {})
    from formulaic.utils.code import sanitize_variable_names

    aliases = {word + _MARK: word for word in keyword.kwlist}
    try:
        source = sanitize_variable_names(source, {}, aliases, template="_quoted_{}")
        factor = _factor(text, ast.parse(source, mode="eval").body, aliases)
        if factor.columns:
            return factor
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError):
        pass
    raise InputError(f"The formula cannot use {text!r}. {_ALLOWED}")


def _factor(text: str, node: ast.expr, aliases: Mapping[str, str]) -> Factor:
    match node:
        case ast.Call(ast.Name("C"), [column, *contrasts], keywords):
            expression = _expression(column, aliases)
            references = [_reference(contrast) for contrast in contrasts]
            references += _options(keywords, ("ref",)).values()
            if expression[0] != "column" or len(references) > 1:
                raise ValueError
            options = {"ref": _level(references[0])} if references else {}
            return Factor(expression[1], "category", expression, options)
        case ast.Call(ast.Name("bs" | "ns" as kind), [values, *df], keywords) if len(df) < 2:
            keywords = [*(ast.keyword("df", value) for value in df), *keywords]
            options = _options(keywords, _SPLINE_OPTIONS[kind])
            return Factor(text, kind, _expression(values, aliases), options)
    return Factor(text, "value", _expression(node, aliases), {})


def _options(keywords: list[ast.keyword], allowed: tuple[str, ...]) -> dict[str, Any]:
    options = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
    if len(options) < len(keywords) or not set(options) <= set(allowed):
        raise ValueError
    return options


def _reference(node: ast.expr) -> Any:
    """The level in formulaic's `contr.treatment(base)` or patsy's `Treatment(reference)`."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("contr.treatment", "Treatment"):
        named = _options(node.keywords, ("base", "reference")).values()
        (level,) = [*map(ast.literal_eval, node.args), *named]
        return level
    raise ValueError


def _level(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError
    return str(level_names(pl.Series([value]))[0])


def _expression(node: ast.expr, aliases: Mapping[str, str]) -> Expression:
    operands: list[ast.expr]
    match node:
        case ast.Name(name):
            return "column", aliases.get(name, name)
        case ast.Attribute(inner, part):  # A dotted name, as R's tables have.
            kind, name = _expression(inner, aliases)
            if kind == "column":
                return kind, f"{name}.{aliases.get(part, part)}"
            raise ValueError
        case ast.Constant(int() | float() as number):
            return "number", float(number)
        case ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(str() as level)]):
            return "level", aliases.get(name, name), level
        case ast.Call(ast.Name("I"), [inner], []):
            return _expression(inner, aliases)
        case ast.Call(function, [inner], []):
            name, operands = ast.unparse(function).removeprefix("np."), [inner]
            if name not in _FUNCTIONS:
                raise ValueError
        # Python reads a > 0 & b as a > (0 & b), and R as (a > 0) & b.
        case ast.Compare(left, _, [right]) if _is_logic(left) or _is_logic(right):
            raise ValueError
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right) if not all(
            isinstance(side, ast.Compare) or _is_logic(side) for side in (left, right)
        ):
            raise ValueError
        case ast.UnaryOp(operator, inner):
            name, operands = type(operator).__name__, [inner]
        case ast.BinOp(left, binary, right) | ast.Compare(left, [binary], [right]):
            name, operands = type(binary).__name__, [left, right]
        case _:
            raise ValueError
    if name not in _OPERATIONS:
        raise ValueError
    return name, *(_expression(operand, aliases) for operand in operands)


def _is_logic(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def _leaves(expression: Expression) -> Iterator[Expression]:
    """The parts that read a column."""
    operation, *operands = expression
    if operation in ("column", "level"):
        yield expression
    elif operation != "number":
        for operand in operands:
            yield from _leaves(operand)


def _evaluate(expression: Expression, table: Table, name: str) -> Floats:
    """The expression per row: NaN where a column in it is missing, otherwise finite."""
    operation, *operands = expression
    if operation == "number":
        return np.full(len(table), operands[0])
    if operation in ("column", "level"):
        variable, values = _column(table, operands[0])
        if operation == "level":
            return np.where(np.isnan(values), np.nan, values == _position(variable, operands[1]))
        if variable.levels:
            raise InputError(f"{name} needs numbers, but {variable.name!r} is a category.")
        return values
    inputs = [_evaluate(operand, table, name) for operand in operands]
    absent = np.isnan(inputs).any(axis=0)
    with np.errstate(all="ignore"):
        values = _OPERATIONS[operation](*inputs)
    if (undefined := ~np.isfinite(values) & ~absent).any():
        raise InputError(
            f"{name} is undefined in {rows(undefined)}. "
            "Correct those values, or choose another transform, such as log1p for zeros."
        )
    return np.where(absent, np.nan, values)


def _column(table: Table, name: str) -> tuple[Variable, Floats]:
    j = table.schema.names.index(name)
    return table.variables[j], table.column(j)


def _position(variable: Variable, level: str) -> int:
    if level not in variable.levels:
        hint = suggestion(level, variable.levels) if variable.levels else "It holds numbers."
        raise InputError(f"Column {variable.name!r} has no level {listing([level])}. {hint}")
    return variable.levels.index(level)
