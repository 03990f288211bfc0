"""Validation of class labels, and their conversion to and from the text that a model stores."""

import datetime
import warnings
from typing import Any

import numpy as np

from ._arrays import Array
from ._sklearn import get_sklearn_exception

_KIND_BY_DTYPE = {"b": "boolean", "i": "number", "u": "number", "f": "number"}
_OBJECT_PARSERS: dict[str, Any] = {
    "str": str,
    "str_": np.str_,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
}


# scikit-learn's estimator checks match the wording of some messages below.
def validate_labels(y: Any, sample_count: int) -> tuple[Array, Array]:
    """Return the labels that are not missing, and their indices in `y`."""
    if y is None:
        raise ValueError("Classifier requires y to be passed, but the target y is None")
    labels = np.asarray(y)
    if labels.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected"
        category = get_sklearn_exception("DataConversionWarning", UserWarning)
        warnings.warn(message, category, stacklevel=3)
        y = labels = labels.ravel()
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array with a label for each sample: {labels.shape}")
    if len(labels) != sample_count:
        raise ValueError(f"y has {len(labels)} labels, but X has {sample_count} samples")
    rows = np.flatnonzero(~_find_missing_labels(y, labels))
    if len(rows) < sample_count:
        if not len(rows):
            raise ValueError("y contains NaN or None in every row: no sample has a label")
        message = f"left out {sample_count - len(rows)} of {sample_count} rows with a missing label"
        warnings.warn(message, stacklevel=3)
        # NumPy converts nullable integers to floats only while some are missing.
        labels = np.asarray(y.iloc[rows]) if hasattr(y, "iloc") else labels[rows]
    if labels.dtype.kind == "O" and not all(isinstance(label, str) for label in labels):
        if any(isinstance(label, str) for label in labels):
            raise ValueError("y mixes strings with labels of other types")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f":
        if not np.isfinite(labels).all():
            raise ValueError("y contains infinity: each label must be finite or missing")
        if (labels % 1).any() and len(np.unique(labels)) > len(labels) / 2:
            raise ValueError("Unknown label type: continuous. Most values of y are distinct")
    return labels, rows.astype(np.uintp)


def _find_missing_labels(y: Any, labels: Array) -> Array:
    if hasattr(y, "isna"):
        return np.asarray(y.isna())
    if labels.dtype.kind not in "OU" or isinstance(y, np.ndarray) and y.dtype.kind == "U":
        return np.asarray((labels != labels) | np.ma.getmask(y))
    # `labels` has the string "nan" for a NaN in a list of strings.
    return np.array(
        [
            not isinstance(label, str) and str(label) in ("None", "nan", "NaT", "<NA>")
            for label in np.asarray(y, object)
        ],
        bool,
    )


def check_comparable(labels: Array, classes: Array) -> None:
    """Raise a `ValueError` if no label can equal a class, because their types differ."""
    types = [_describe_label_type(values) for values in (labels, classes)]
    if types[0] != types[1]:
        raise ValueError(f"y contains {types[0]}, but the classes are {types[1]}")


def _describe_label_type(labels: Array) -> str:
    if labels.dtype.kind in _KIND_BY_DTYPE:
        return "numbers"
    if isinstance(labels[0], str):
        return "strings"
    return "bytes" if isinstance(labels[0], bytes) else "dates or other objects"


def format_labels(labels: Any) -> list[str]:
    """Return `labels` as strings, with integral floats formatted as integers."""
    labels = np.asarray(labels)
    if labels.dtype.kind in "Mm":
        labels = labels.astype(str)
    return [_format_label(label) for label in labels.tolist()]


def _format_label(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return str(int(label) if isinstance(label, float) and label % 1 == 0 else label)


def get_label_kind(classes: Array) -> str:
    """Return the kind of `classes`: "boolean", "number" or "text"."""
    return _KIND_BY_DTYPE.get(classes.dtype.kind, "text")


def describe_label_type(classes: Array) -> dict[str, str]:
    """Return what `restore_classes` needs besides the names and the kind of `classes`."""
    if classes.dtype.kind in "OT":
        return {"object": type(classes[0]).__name__}
    default = restore_classes(format_labels(classes), get_label_kind(classes), {})
    if default.dtype == classes.dtype and np.array_equal(default, classes):
        return {}
    return {"dtype": classes.dtype.str, "data": classes.tobytes().hex()}


def restore_classes(names: list[str], kind: str, label_type: dict[str, str]) -> Array:
    """Return the classes that have `names`, in the type that `describe_label_type` described."""
    if "dtype" in label_type:
        data = bytearray.fromhex(label_type["data"])
        return np.frombuffer(data, label_type["dtype"], count=len(names))
    if "object" in label_type:
        return np.array(list(map(_OBJECT_PARSERS.get(label_type["object"], str), names)), object)
    if kind == "number":
        are_integers = all(name.lstrip("-").isdigit() for name in names)
        return np.array([int(name) if are_integers else float(name) for name in names])
    return np.array([name == "True" for name in names] if kind == "boolean" else names)


def check_storable(classes: Array) -> None:
    """Raise a `ValueError` if a model file can't represent the type of `classes`."""
    type_name = describe_label_type(classes).get("object", "str")
    if type_name not in _OBJECT_PARSERS:
        raise ValueError(
            f"a model file can't store labels of type {type_name}: use strings, bytes, numbers, "
            "booleans or dates, or pickle the classifier"
        )


def list_labels(classes: Array) -> list[Any]:
    """Return `classes` as Python objects. NumPy's dates stay, as `tolist` may give integers."""
    return list(classes if classes.dtype.kind in "Mm" else classes.tolist())
