"""Model formulas. Formulaic expands the operators; nothing in a formula is ever run as code."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, product

import numpy as np

from riskset.core.errors import InputError, check_choice, suggestion, warn
from riskset.core.frames import Frame, as_columns
from riskset.prepare.design import MISSING, check_cells
from riskset.prepare.formula_factors import Factor, FactorCoding, as_python, read_factor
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
        if not terms:
            raise InputError(f"The formula {text!r} has no terms. Name at least one column.")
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

    def learn_table(self, X: Frame) -> Table:
        """View the training rows. A level in a comparison may be absent, as from a fold."""
        table = Table.learn(as_columns(X, "X", self.columns), self.categories)
        named: dict[str, list[str]] = {}
        for column, level in (pair for factor in self.factors for pair in factor.levels):
            named.setdefault(column, []).append(level)
        for variable in table.variables:
            for level in named.get(variable.name, ()):
                if variable.levels and level not in variable.levels:
                    warn(
                        f"The formula names the level {level!r}, but no row of {variable.name!r} "
                        f"has it, so it is not estimable. {suggestion(level, variable.levels)}"
                    )
        return table.with_levels(named)


@dataclass(frozen=True)
class Expansion:
    """How a formula turns a table into numbers, as learned on training rows.

    Attributes
    ----------
    products
        Per output column, the (coding, column of that coding) pairs that multiply to make it.
    sources
        Per output column, the formula term that it belongs to.
    """

    codings: tuple[FactorCoding, ...]
    products: tuple[tuple[tuple[int, int], ...], ...]
    names: tuple[str, ...]
    sources: tuple[str, ...]
    missing: str

    @classmethod
    def learn(cls, formula: Formula, table: Table, missing: str = "error") -> "Expansion":
        check_choice("missing", missing, MISSING)
        codings = tuple(FactorCoding.learn(factor, table) for factor in formula.factors)
        present = {frozenset(term) for term in ((), *formula.terms)}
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
        sources = tuple(source for _, source in found.values())
        return cls(codings, products, tuple(found), sources, missing)

    def expand(self, table: Table) -> Table:
        """The formula's columns for these rows."""
        if self.missing == "error":
            for j in range(len(table.variables)):
                table.refuse_gaps(j)  # Here, while a gap still has its own column's name.
        check_cells(len(table), len(self.names))
        coded = [coding.columns(table) for coding in self.codings]
        columns = [reduce(np.multiply, (coded[k][j] for k, j in parts)) for parts in self.products]
        schema = Schema(tuple(Variable(name, "number") for name in self.names), named=True)
        return Table(schema, columns or np.empty((len(table), 0)))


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
        tokens = [token.token for token in parser.get_tokens(as_python(text))]
        _check_tokens(tokens)
        if _most_terms(tokens) > 10 * MAX_COLUMNS:
            raise InputError(f"The formula has over {MAX_COLUMNS:,} terms. Simplify it.")
        parsed = Parsed(as_python(text), _parser=parser)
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


def _check_tokens(tokens: list[str]) -> None:
    """Refuse operators that would not do what they seem to."""
    if "." in tokens:
        raise InputError("A formula cannot use '.'. Name the columns, or pass no formula.")
    for k, token in enumerate(tokens):
        if token == "**" and tokens[k - 1 : k + 2 : 2] not in ([")", "2"], [")", "3"]):
            raise InputError(
                "In a formula, ** and ^ cross terms 2 or 3 at a time, as in (a + b + c)^2. "
                "For the square of a column, write I(x ** 2)."
            )


def _most_terms(tokens: list[str]) -> float:
    """A bound on the number of terms, found without listing them, which could take hours."""
    sums, products, bracket = [0.0], [1.0], 1.0  # The first two have an entry per open bracket.
    for before, token in pairwise(["", *tokens]):
        if token == "(":
            sums.append(0.0)
            products.append(1.0)
        elif token == ")" and len(sums) > 1:
            bracket = sums.pop() + products.pop()
            products[-1] *= bracket
        elif token in ("+", "-"):
            sums[-1], products[-1] = sums[-1] + products[-1], 1.0
        elif token in ("*", "/"):
            products[-1] *= 2
        elif before == "**":
            products[-1] *= bracket if token == "2" else bracket * bracket
    return sum(sums) + sum(products)
