"""The models that studies and the command line know by name.

Estimators are reached through `rs`, which loads them on first use, so that checking the names in a
study file loads none.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import riskset as rs
from riskset.core.errors import check_choice

# Too weak to matter with many events; with few, it keeps a rare level from running away.
_RIDGE = 1.0
_EVENTS_PER_VARIABLE = 5


def _cox() -> "rs.Cox":
    return rs.Cox(missing="indicator", ridge=_RIDGE)


def _binned(model: Any) -> "rs.SurvivalPipeline":
    return rs.SurvivalPipeline([("bins", rs.Discretizer()), ("model", model)])


@dataclass(frozen=True)
class Entry:
    """A model in words, and how to make it.

    One with a `limit` is fitted on the named variables. If there are none, it takes up to that
    many by log-rank test.
    """

    description: str
    build: Callable[[], Any]
    limit: int | None = None


LINEUP = {
    "age": Entry("Observed risk by age band", lambda: rs.AgeCurves()),
    "cox": Entry("Cox, with flags for missing values", _cox, limit=1000),
    "cox_discrete": Entry(
        "Cox on quantile bins",
        lambda: rs.TunedModel(
            _binned(_cox()), {"bins__n_bins": [5, 10, 20], "model__ridge": [_RIDGE, 10]}
        ),
        limit=50,
    ),
    "cox_imputed": Entry("Cox on imputed values", lambda: rs.ImputedCox(ridge=_RIDGE), limit=50),
    "cox_imputed_discrete": Entry(
        "Cox on imputed values, in deciles",
        lambda: rs.ImputedCox(n_bins=10, ridge=_RIDGE),
        limit=50,
    ),
    "forest_named": Entry("Survival forest", lambda: rs.SurvivalForest(), limit=50),
    "forest_imputed": Entry(
        "Survival forest on imputed values",
        lambda: rs.SurvivalPipeline(
            [("impute", rs.ChainedImputer(1)), ("model", rs.SurvivalForest())]
        ),
        limit=50,
    ),
    "cox_selected": Entry(
        "Cox on deciles of the best variables by log-rank test",
        lambda: rs.SelectedModel(_binned(_cox()), events_per_variable=_EVENTS_PER_VARIABLE),
    ),
    "forest_selected": Entry(
        "Survival forest on the best variables by log-rank test",
        lambda: rs.SelectedModel(rs.SurvivalForest(100)),
    ),
    "coxnet_discrete": Entry(
        "Elastic-net Cox on deciles", lambda: _binned(rs.CoxNet(standardize="numbers"))
    ),
    "coxnet": Entry("Elastic-net Cox", lambda: rs.CoxNet()),
    "forest": Entry("Survival forest", lambda: rs.SurvivalForest()),
    "boost": Entry("Gradient-boosted trees", lambda: rs.SurvivalBoost()),
    "auto": Entry("A blend of models, weighted by cross-validation", lambda: rs.AutoSurvival()),
    "lstm": Entry("LSTM on visit sequences", lambda: rs.SurvivalLSTM()),
}
DEFAULT = ("age", "cox", "coxnet", "forest", "boost", "auto")
PAPER = tuple(name for name in LINEUP if name not in ("coxnet", "forest", "lstm"))
"""Every row of the comparison by Steele et al. 2018, with boosting and the blend."""


def expand_names(names: Sequence[str]) -> list[str]:
    """Checked model names, with "paper" spelt out."""
    for name in (names := [names] if isinstance(names, str) else list(names)):
        check_choice("A model", name, [*LINEUP, "paper"])
    return list(dict.fromkeys(n for name in names for n in (PAPER if name == "paper" else [name])))


def standard_models(
    names: Sequence[str] = DEFAULT,
    *,
    named: Sequence[str] = (),
    age: str = "age",
    random_state: int = 0,
) -> dict[str, Any]:
    """Unfitted models by name, for `compare`. They take an unseen category as missing.

    Parameters
    ----------
    named
        The variables that an expert would choose, for the models that use only those.
    age
        The column for the model "age".
    """
    from riskset.core.roles import as_names
    from riskset.evaluate.fitting import configured

    models = {}
    for name in expand_names(names):
        entry = LINEUP[name]
        model = entry.build()
        if entry.limit and named:
            model = rs.SelectedModel(model, as_names(named))
        elif entry.limit:
            model = rs.SelectedModel(
                model, n_variables=entry.limit, events_per_variable=_EVENTS_PER_VARIABLE
            )
        models[name] = configured(model, column=age, unknown="missing", random_state=random_state)
    return models
