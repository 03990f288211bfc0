"""The estimator's parameters and label type, as a model file stores them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _labels, _native
from ._arrays import Array
from ._estimator import DEFAULT_PARAMETERS, Estimator


def build_metadata(estimator: Estimator, classes: Array) -> dict[str, str]:
    """Return the label type and the parameters that the model lacks, as JSON values."""
    stored: dict[str, Any] = {
        "label_type": _labels.describe_label_type(classes) or None,
        "class_weight": estimator.class_weight,
        "categorical": estimator.categorical,
        "numeric": estimator.numeric,
    }
    if isinstance(estimator.ordered, Sequence | np.ndarray):
        stored["ordered"] = _labels.format_labels(estimator.ordered)
    if isinstance(weights := estimator.class_weight, Mapping):
        pairs = zip(_labels.format_labels(classes), _labels.list_labels(classes), strict=True)
        stored["class_weight"] = {
            name: float(weights[label]) for name, label in pairs if label in weights
        }
    return {
        key: json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else [*x])
        for key, value in stored.items()
        if value is not None
    }


def restore_metadata(model: _native.Classifier) -> tuple[dict[str, Any], Array]:
    """Return the parameters and the classes of the estimator that fitted `model`."""
    rule, names, kind, order = model.describe_classes()
    seed, metadata, _ = model.describe_training()
    stored = {key: json.loads(value) for key, value in metadata.items()}
    classes = _labels.restore_classes(names, kind, stored.get("label_type", {}))
    parameters = {"rule": rule, "seed": seed, "ordered": order is not None}
    parameters |= {name: stored[name] for name in stored.keys() & DEFAULT_PARAMETERS.keys()}
    # Labels in parameters are stored as class names.
    label_by_name = dict(zip(names, _labels.list_labels(classes), strict=True))
    if isinstance(ordered := parameters["ordered"], list):
        parameters["ordered"] = [label_by_name.get(name, name) for name in ordered]
    if isinstance(weights := parameters.get("class_weight"), dict):
        parameters["class_weight"] = {label_by_name[name]: weights[name] for name in weights}
    return parameters, classes
