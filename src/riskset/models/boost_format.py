"""Our bins in LightGBM's form, and its trees in ours."""

from typing import Any

import numpy as np
from scipy import sparse

from riskset.core.arrays import Bools
from riskset.models.forest.bins import MISSING, Binned
from riskset.models.forest.trees import Trees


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


def as_trees(structures: list[dict[str, Any]]) -> Trees:
    """LightGBM's nested description of trees, as arrays; a single leaf if there are none."""
    columns, goes_left, children, values = [], [], [], []

    def link(node: dict[str, Any]) -> int:
        if "leaf_value" in node:
            values.append(node["leaf_value"])
            return -len(values)
        children.append((link(node["left_child"]), link(node["right_child"])))
        columns.append(node["split_feature"])
        goes_left.append(_bins_to_the_left(node))
        return len(columns) - 1

    roots = [link(structure) for structure in structures or [{"leaf_value": 0.0}]]
    return Trees(
        np.array(roots, np.int32),
        np.array(columns, np.int32),
        ~np.array(goes_left, np.uint64).view(np.int64),
        np.array(children, np.int32).reshape(-1, 2),
        np.array(values, np.float32)[:, None],
    )


def _bins_to_the_left(node: dict[str, Any]) -> int:
    if node["decision_type"] == "==":
        return sum(1 << int(level) for level in str(node["threshold"]).split("||"))
    missing_left = node["default_left"]
    if node["missing_type"] != "NaN":  # Training had no gaps here, so follow the larger side.
        left, right = (
            child.get("leaf_count", child.get("internal_count"))
            for child in (node["left_child"], node["right_child"])
        )
        missing_left = left >= right
    return (1 << int(min(node["threshold"] + 1, MISSING))) - 1 | missing_left << MISSING
