"""The typed columns of a classifier that was fitted on a table."""

import json
from typing import Any, Literal, TypedDict

import numpy as np

from ._arrays import Array

ColumnType = Literal["numeric", "date", "categorical", "identifier", "text", "empty"]
_FEATURE_TYPES = ("numeric", "date", "categorical")
_MICROSECONDS_PER_DAY = 86_400e6


class Column(TypedDict, total=False):
    """An entry of a model's schema. Only a categorical column has `categories`."""

    name: str | None
    type: ColumnType
    categories: list[str]


def parse_input_columns(schema: str | None) -> list[Column]:
    """Return the columns of `X` in the JSON `schema`, or none for a numeric array."""
    # The label column, excluded columns and an unnamed index occur only in the command's input.
    return [
        column
        for column in (json.loads(schema)["columns"] if schema else [])
        if column["type"] in _FEATURE_TYPES
        or (column["type"] not in ("label", "ignored") and column["name"] != "")
    ]


def fill_table(
    X: Any, columns: list[Column], feature_columns: list[int], encoded: Array, imputed: Array
) -> Array:
    """Return `X` as objects, with the `imputed` value wherever its `encoded` features are NaN."""
    filled = np.array(X, object)
    features = (column for column in columns if column["type"] in _FEATURE_TYPES)
    for feature, (column, index) in enumerate(zip(features, feature_columns, strict=True)):
        is_missing = np.isnan(encoded[:, feature])
        filled[is_missing, index] = _decode_values(imputed[is_missing, feature], column)
    return filled


def _decode_values(values: Array, column: Column) -> Array:
    """Convert the encoded `values` of `column` to its type."""
    if column["type"] == "categorical":
        return np.asarray(np.array(column["categories"], object)[values.astype(int)])
    if column["type"] == "date":
        return (values * _MICROSECONDS_PER_DAY).astype(np.int64).astype("datetime64[us]")
    return values
