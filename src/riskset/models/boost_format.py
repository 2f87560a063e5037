"""Our bins in LightGBM's form, and its trees in ours."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from riskset.core.arrays import Bools
from riskset.core.sequences import offsets_of, owners_of
from riskset.models.forest.bins import MISSING, Binned
from riskset.models.forest.trees import BinSets, Trees

_BY_LEVELS, _GAPS_GO_LEFT, _SAW_GAPS = 1, 2, 8  # Bits of a split's decision_type.


def as_dataset(binned: Binned, unordered: Bools, settings: dict[str, Any]) -> Any:
    """The bins as a LightGBM dataset; None if no column varies."""
    import lightgbm

    rows = [np.flatnonzero(column != 0).astype(np.int32) for column in binned]
    bins = np.concatenate([column[own] for column, own in zip(binned, rows, strict=True)])
    values = np.append(np.arange(MISSING), np.nan).astype(np.float32)[bins]
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csc_matrix((values, np.concatenate(rows), starts), binned.shape[::-1])
    categories = np.flatnonzero(unordered).tolist()
    data = lightgbm.Dataset(matrix, categorical_feature=categories, params=settings).construct()
    return data if any(data.feature_num_bin(k) for k in range(len(binned))) else None


def no_trees() -> Trees:
    """A single leaf of 0."""
    return as_trees("num_leaves=1\nleaf_value=0")


def as_trees(text: str) -> Trees:
    """The trees of a LightGBM model file. Its links are ours, but restart at each tree."""
    n_leaves = _field(text, "num_leaves")
    first_leaf, first_split = offsets_of(n_leaves), offsets_of(n_leaves - 1)
    tree = owners_of(first_split)[:, None]
    links = np.column_stack([_field(text, "left_child"), _field(text, "right_child")])
    children = np.where(links < 0, links - first_leaf[tree], links + first_split[tree])
    roots = np.where(n_leaves > 1, first_split[:-1], ~first_leaf[:-1])
    # A link to a leaf is negative, and so counts from the end.
    sizes = np.append(_field(text, "internal_count"), _field(text, "leaf_count")[::-1])[children]
    return Trees(
        roots.astype(np.int32),
        _field(text, "split_feature").astype(np.int32),
        ~_bins_to_the_left(text, left_is_larger=sizes[:, 0] >= sizes[:, 1]),
        children.astype(np.int32),
        _field(text, "leaf_value", float).astype(np.float32)[:, None],
    )


def _bins_to_the_left(text: str, left_is_larger: Bools) -> BinSets:
    kind = _field(text, "decision_type")
    n_bins = np.minimum(_field(text, "threshold", float) + 1, MISSING).astype(np.int64)
    # Where training had no gaps, they follow the larger side.
    gaps = np.where(kind & _SAW_GAPS, kind & _GAPS_GO_LEFT > 0, left_is_larger)
    bins = ~(-1 << n_bins) | gaps.astype(np.int64) << MISSING

    # A set of levels is one or two words of 32 bits. Their boundaries restart at each tree.
    steps, words = np.diff(_field(text, "cat_boundaries")), _field(text, "cat_threshold")
    starts = offsets_of(steps[steps > 0])
    high = np.where(np.diff(starts) > 1, words[starts[1:] - 1], 0)
    bins[kind & _BY_LEVELS > 0] = words[starts[:-1]] | high << 32
    return bins


def _field(text: str, name: str, dtype: type = np.int64) -> NDArray[Any]:
    """The numbers on the line of this name, of all the trees end to end."""
    return np.array(" ".join(re.findall(f"\n{name}=(.*)", "\n" + text)).split(), dtype)
