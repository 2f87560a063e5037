"""Model formulas. Formulaic expands the operators; nothing in a formula is ever run as code."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, product

import numpy as np
import polars as pl

from riskset.core.errors import InputError, check_choice, listing
from riskset.prepare.design import MISSING
from riskset.prepare.formula_factors import Coding, Factor, read_factor
from riskset.prepare.table import Schema, Table, Variable

MAX_CHARACTERS = 50_000
MAX_COLUMNS = 5_000


@dataclass(frozen=True)
class Formula:
    """The right-hand side of a model: each term multiplies some of the `factors`."""

    factors: tuple[Factor, ...]
    terms: tuple[tuple[int, ...], ...]

    @classmethod
    def parse(cls, text: str) -> "Formula":
        terms = _expand_operators(text)
        position = {part: k for k, part in enumerate(dict.fromkeys(sum(terms, ())))}
        return cls(
            tuple(read_factor(*part) for part in position),
            tuple(tuple(position[part] for part in term) for term in terms),
        )

    @property
    def columns(self) -> list[str]:
        """The columns that the formula reads."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @property
    def categories(self) -> list[str]:
        """The columns that it wraps in C()."""
        return [factor.columns[0] for factor in self.factors if factor.kind == "category"]


@dataclass(frozen=True)
class Recipe:
    """How a formula turns a table into numbers, as learned on training rows.

    Attributes
    ----------
    products
        Per output column, the (coding, column of that coding) pairs that multiply to make it.
    sources
        Per output column, the formula term that it belongs to.
    """

    codings: tuple[Coding, ...]
    products: tuple[tuple[tuple[int, int], ...], ...]
    names: tuple[str, ...]
    sources: tuple[str, ...]

    @classmethod
    def learn(cls, formula: Formula, table: Table, missing: str = "error") -> "Recipe":
        check_choice("missing", missing, MISSING)
        codings = tuple(Coding.learn(factor, table, missing) for factor in formula.factors)
        present = {frozenset(term) for term in formula.terms} | {frozenset()}
        found: dict[str, tuple[tuple[tuple[int, int], ...], str]] = {}
        for term in formula.terms:
            source = ":".join(codings[k].factor.name for k in term)
            # A reference level is left out only if the term without that factor stands in for it.
            skips = [codings[k].is_category and frozenset(term) - {k} in present for k in term]
            choices = [
                [(k, j) for j in range(skip, len(codings[k].names))]
                for k, skip in zip(term, skips, strict=True)
            ]
            if len(found) + np.prod([float(len(choice)) for choice in choices]) > MAX_COLUMNS:
                raise InputError(
                    f"With {source!r} the formula has over {MAX_COLUMNS:,} columns. Simplify it."
                )
            cells_only = all(codings[k].is_category for k in term) and not any(skips)
            for parts in list(product(*choices))[cells_only:]:
                # Factors of one column share their missing flag, and so its name.
                found.setdefault(":".join(codings[k].names[j] for k, j in parts), (parts, source))
        products = tuple(parts for parts, _ in found.values())
        return cls(codings, products, tuple(found), tuple(source for _, source in found.values()))

    def expand(self, table: Table) -> Table:
        """The formula's columns for these rows."""
        coded = [coding.columns(table) for coding in self.codings]
        columns = {
            name: reduce(np.multiply, (coded[k][j] for k, j in parts))
            for name, parts in zip(self.names, self.products, strict=True)
        }
        schema = Schema(tuple(Variable(name, "number") for name in self.names), named=True)
        return Table(schema, pl.DataFrame(columns) if columns else np.empty((len(table), 0)))


def _expand_operators(text: str) -> list[tuple[tuple[str, bool], ...]]:
    """Each term's factors, as their text and whether that is just a column's name."""
    from formulaic import Formula as Parsed
    from formulaic import SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if not isinstance(text, str) or not text.strip() or len(text) > MAX_CHARACTERS:
        raise InputError(
            f"formula must be text of up to {MAX_CHARACTERS:,} characters, "
            "such as 'age + C(smoking) * sex'."
        )
    parser = DefaultFormulaParser(include_intercept=False)
    try:
        _refuse_explosion([token.token for token in parser.get_tokens(text)])
        parsed = Parsed(text, _parser=parser)
    except (FormulaicError, SyntaxError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"The formula {text!r} could not be read: {reason}") from None
    if not isinstance(parsed, SimpleFormula):
        raise InputError(
            f"The formula {text!r} must list only the predictors, without '~' or '|'. "
            "The outcome is passed as y."
        )
    return [
        tuple((factor.expr, factor.eval_method.value == "lookup") for factor in term.factors)
        for term in parsed
        if term != "1"
    ]


def _refuse_explosion(tokens: list[str]) -> None:
    """Stop, before they are expanded, formulas whose terms would take minutes to list."""
    if "." in tokens:
        raise InputError("A formula cannot use '.'. Name the columns, or pass no formula.")
    orders = [after for token, after in pairwise(tokens) if token in ("**", "^")]
    if odd := [order for order in orders if order not in ("2", "3")]:
        raise InputError(
            f"A formula can cross terms 2 or 3 at a time, not {listing(odd)}. "
            "For a power of one column, write I(x ** 4)."
        )
    # Per open bracket: the terms summed so far, and the size of the product being read.
    sizes = [[0.0, 1.0]]
    last = 1.0
    for before, token in pairwise(["", *tokens]):
        if token == "(":
            sizes.append([0.0, 1.0])
        elif token == ")" and len(sizes) > 1:
            last = sum(sizes.pop())
            sizes[-1][1] *= last
        elif token in ("+", "-"):
            sizes[-1] = [sum(sizes[-1]), 1.0]
        elif token == "*":
            sizes[-1][1] *= 2
        elif before in ("**", "^"):
            sizes[-1][1] *= last ** (int(token) - 1)
        else:
            last = last if token in ("**", "^") else 1.0
        if sum(sizes[-1]) > 10 * MAX_COLUMNS:
            raise InputError(f"The formula has over {MAX_COLUMNS:,} terms. Simplify it.")
