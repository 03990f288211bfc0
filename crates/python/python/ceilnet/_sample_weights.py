"""The weights of a classifier's samples and classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _labels, _native
from ._arrays import Array
from ._estimator import ClassWeight


def select_weights(sample_weight: Any, sample_count: int, rows: Array) -> Array | None:
    """Return the weights of `rows`, from a scalar or one weight per sample."""
    if sample_weight is None:
        return None
    weights: Array = np.ma.filled(np.ma.asarray(sample_weight, float), np.nan)
    if weights.shape not in ((), (sample_count,)):
        raise ValueError(f"sample_weight must have shape ({sample_count},), got {weights.shape}")
    return np.broadcast_to(weights, sample_count)[rows]


def apply_class_weight(
    class_weight: ClassWeight | None, classes: Array, indices: Array, weights: Array | None
) -> Array | None:
    """Multiply each sample's weight by that of its class, whose index is in `indices`."""
    if class_weight is None:
        return weights
    weights = np.ones(len(indices)) if weights is None else weights
    if class_weight == "balanced":
        return _native.balance_class_weights(indices, weights)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}")
    labels = _labels.list_labels(classes)
    # A fold of cross-validation may lack a class, so an unknown key alone is no error.
    unknown = [label for label in class_weight if label not in labels]
    if unknown and (omitted := [label for label in labels if label not in class_weight]):
        raise ValueError(f"class_weight has the unknown labels {unknown}, and lacks {omitted}")
    class_weights = np.array([class_weight.get(label, 1) for label in labels], float)
    return np.asarray(weights * class_weights[indices])
