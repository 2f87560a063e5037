"""What scikit-learn expects of a step that turns one table into another."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from riskset.core.errors import InputError, check_choice, listing
from riskset.prepare.table import Columnar, Predictors


# scikit-learn's own conversion goes through an array, which would lose the columns' types.
class TableTransformer(Columnar, TransformerMixin, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer whose columns keep their names."""

    def transform(self, X: Predictors) -> Any:
        """The new table: a Polars frame, unless `set_output` asked for pandas."""
        table = self._transform(X)
        asked = getattr(self, "_sklearn_output_config", {"transform": None})["transform"]
        if (asked or get_config()["transform_output"]) != "pandas":
            return table
        frame = table.to_pandas()
        return frame.set_axis(X.index) if nw.dependencies.is_pandas_dataframe(X) else frame

    def set_output(self, *, transform: str | None = None) -> Self:
        """With "pandas", `transform` gives a pandas frame that keeps a pandas input's index."""
        if transform is not None:
            check_choice("transform", transform, ("default", "polars", "pandas"))
            self._sklearn_output_config = {"transform": transform}  # The name that `clone` copies.
        return self

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Any:
        """The new table's columns. `input_features` names those of a bare training array."""
        check_is_fitted(self, "schema_")
        own = self.schema_.names
        given = own if input_features is None else list(input_features)
        if len(given) != len(own) or (self.schema_.named and given != own):
            raise InputError(f"input_features must name the training columns: {listing(own)}.")
        kept = [new for old, new in zip(own, given, strict=True) if self._keeps(old)]
        return np.array(kept, dtype=object)

    def _keeps(self, name: str) -> bool:
        return True

    @abstractmethod
    def _transform(self, X: Predictors) -> pl.DataFrame: ...
