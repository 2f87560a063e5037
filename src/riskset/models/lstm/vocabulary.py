"""The tokens that a model knows: codes, and ranges of their values."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints
from riskset.core.sequences import VisitSequences, offsets_of, owners_of

UNKNOWN = 0


@dataclass(frozen=True)
class Vocabulary:
    """Token 0 is any unknown code. The codes follow in sorted order, then each lab's bins.

    Attributes
    ----------
    codes
        The codes that enough training patients had.
    labs
        The tokens of the codes whose values are binned.
    edges
        Labs x (bins - 1). A value's bin is the number of edges below it.
    """

    codes: tuple[str, ...]
    labs: Ints
    edges: Floats

    @classmethod
    def learn(cls, history: VisitSequences, min_patients: int, lab_bins: int) -> "Vocabulary":
        """Keep the common codes, and cut the values of each at their quantiles."""
        # A patient seen at several landmarks has several rows, but counts once.
        patient = history.patients["patient_id"].rank("dense").to_numpy()
        records = pl.LazyFrame(
            {
                "code": history.codes,
                "patient": patient[owners_of(history.record_offsets)],
                "value": pl.Series(history.values, nan_to_null=True),
            }
        )
        patients = pl.col("patient").n_unique()
        common = records.group_by("code").agg(patients).filter(pl.col("patient") >= min_patients)
        kept = np.sort(common.collect()["code"].to_numpy())
        names = tuple(history.code_names.gather(kept))
        if not lab_bins:
            return cls(names, np.empty(0, np.int64), np.empty((0, 0)))
        quantiles = [
            pl.col("value").quantile(k / lab_bins, "linear").alias(f"{k}")
            for k in range(1, lab_bins)
        ]
        labs = (
            records.drop_nulls("value")
            .group_by("code")
            .agg(patients, *quantiles, varies=pl.min("value") < pl.max("value"))
            .filter("varies", pl.col("patient") >= min_patients * lab_bins)
            .sort("code")
            .collect()
        )
        edges = labs.drop("code", "patient", "varies").to_numpy(order="c", writable=True)
        return cls(names, 1 + np.searchsorted(kept, labs["code"].to_numpy()), edges)

    def __len__(self) -> int:
        return 1 + len(self.codes) + len(self.labs) * (self.edges.shape[1] + 1)

    def lookup(self, names: pl.Series) -> Ints:
        """The token of each code."""
        position = names.cast(pl.Enum(self.codes), strict=False).to_physical().cast(pl.Int32)
        return (position + 1).fill_null(UNKNOWN).to_numpy()

    def unknown_codes(self, X: VisitSequences) -> pl.DataFrame:
        """Each `code` in the histories that has no token of its own, with its `records`."""
        records = np.bincount(X.codes[X.days <= 0], minlength=len(X.code_names))
        unknown = (self.lookup(X.code_names) == UNKNOWN) & (records > 0)
        table = pl.DataFrame({"code": X.code_names, "records": records})
        return table.filter(unknown).sort(-pl.col("records"), "code")

    def tokenize(self, X: VisitSequences) -> tuple[Ints, Ints]:
        """The tokens, and each visit's offset in them. A lab gives its code, then its bin."""
        tokens = self.lookup(X.code_names)[X.codes]
        lab_of_token = np.full(1 + len(self.codes), -1, np.int32)
        lab_of_token[self.labs] = np.arange(len(self.labs))
        measured = (lab_of_token[tokens] >= 0) & ~np.isnan(X.values)
        lab, value = lab_of_token[tokens[measured]], X.values[measured]
        bins = 1 + len(self.codes) + lab * (self.edges.shape[1] + 1)
        for edge in self.edges.T:
            bins += edge[lab] < value
        tokens = np.insert(tokens, np.flatnonzero(measured) + 1, bins)
        return tokens, X.visit_offsets + offsets_of(measured)[X.visit_offsets]
