"""A classifier with scikit-learn's estimator interface, without a dependency on scikit-learn."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _labels, _native, _samples
from ._arrays import Array
from ._columns import Column, ColumnType, fill_table, parse_input_columns
from ._confusion import Confusion
from ._estimator import DEFAULT_PARAMETERS, ClassifierRule, ClassWeight, Estimator
from ._model_metadata import build_metadata, restore_metadata
from ._sample_weights import apply_class_weight, select_weights
from ._sklearn import NotFittedError, get_sklearn_exception


class Classifier(Estimator):
    """An associative memory with label neurons, as a scikit-learn estimator.

    Parameters
    ----------
    rule : {"prototypes", "projection"}, default "prototypes"
        The storage rule. "prototypes" is a dense associative memory, equivalent to a radial basis
        function (RBF) network. "projection" fits a pairwise network, a PCA subspace, to each class.
    ordered : bool or sequence, default False
        Whether the classes are ordinal: the levels of one ceiling neuron. Numeric labels keep their
        order. The order of strings is inferred, unless `ordered` lists them.
    seed : int, default 0
        The seed of the random choices in `fit`.
    class_weight : "balanced" or dict, optional
        The weight of each class, which multiplies its samples' weights. "balanced" gives every
        class the same total weight. A class that a dict omits has weight 1.
    categorical, numeric : sequence of str or int, optional
        The names or indices of columns that have this type, instead of the inferred one.

    Examples
    --------
    >>> classifier = Classifier().fit([[1, 900], [1.2, 950], [3, 100], [3.1, 150]], list("aabb"))
    >>> classifier.predict([[2.9, np.nan]]).tolist()
    ['b']
    """

    classes_: Array
    """The class labels, after `fit`."""
    _model: _native.Classifier
    _columns: list[Column]

    def __init__(
        self,
        rule: ClassifierRule = "prototypes",
        *,
        ordered: bool | Sequence[Hashable] = False,
        seed: int = 0,
        class_weight: ClassWeight | None = None,
        categorical: Sequence[str | int] | None = None,
        numeric: Sequence[str | int] | None = None,
    ) -> None:
        self.rule, self.ordered, self.seed = rule, ordered, seed
        self.class_weight, self.categorical, self.numeric = class_weight, categorical, numeric

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Classifier:
        """Fit the classifier.

        Parameters
        ----------
        X : DataFrame, or array_like of shape (n_samples, n_features) or (n_samples, H, W[, C])
            The training samples. Features need no scaling, and NaN marks a missing value. The
            columns of a DataFrame, or of an array with text, are typed as `ceilnet learn` types
            them. Identifiers and free text are ignored, with a warning.
        y : array_like of shape (n_samples,)
            The class labels: strings, bytes, integers, booleans or dates. Samples whose label is
            None or NaN are left out, with a warning.
        sample_weight : array_like of shape (n_samples,), optional
            The non-negative weight of each sample.

        Returns
        -------
        Classifier
            This estimator.

        Examples
        --------
        >>> classifier = Classifier().fit([[1, 9], [2, 8], [8, 1], [9, 2]], list("aabb"))
        >>> classifier.classes_.tolist()
        ['a', 'b']
        """
        samples, schema = _samples.validate_samples(X), None
        labels, rows = _labels.validate_labels(y, samples.shape[0])
        classes, class_indices = np.unique(labels, return_inverse=True)
        indices = class_indices.astype(np.uintp)
        weights = select_weights(sample_weight, samples.shape[0], rows)
        weights = apply_class_weight(self.class_weight, classes, indices, weights)
        has_overrides = self.categorical is not None or self.numeric is not None
        if has_overrides or not _samples.is_numeric_array(samples):
            table = _samples.to_native_table(samples)
            categorical = _samples.find_columns(table, samples, self.categorical)
            numeric = _samples.find_columns(table, samples, self.numeric)
            schema, (samples, _, messages) = table.infer_schema(rows, categorical, numeric)
            for message in messages:
                warnings.warn(message, stacklevel=2)
        elif len(rows) < len(samples):
            samples = samples[rows]
        options = {
            "rule": self.rule,
            "order": self._resolve_order(y),
            "seed": self.seed,
            "metadata": build_metadata(self, classes),
        }
        native_labels = (_labels.format_labels(classes), _labels.get_label_kind(classes), indices)
        self._set_model(_native.Classifier.fit(samples, native_labels, weights, schema, options))
        self.classes_ = classes
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Predict class labels.

        Parameters
        ----------
        X : DataFrame, or array_like of shape (n_samples, ...)
            The samples, with the features used in `fit`. NaN marks a missing value.

        Returns
        -------
        ndarray of shape (n_samples,)
            The most probable label of each sample.

        Examples
        --------
        >>> classifier = Classifier().fit([[1, 9], [2, 8], [8, 1], [9, 2]], list("aabb"))
        >>> classifier.predict([[1, 8], [9, np.nan]]).tolist()
        ['a', 'b']
        """
        predictions = self._get_fitted_model().predict(self._encode_samples(X)[0])
        labels: Array = self.classes_[predictions]
        return labels

    def predict_proba(self, X: ArrayLike) -> Array:
        """Predict class probabilities.

        Parameters
        ----------
        X : DataFrame, or array_like of shape (n_samples, ...)
            The samples, with the features used in `fit`. NaN marks a missing value.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> classifier = Classifier().fit([[1, 9], [2, 8], [8, 1], [9, 2]], list("aabb"))
        >>> probabilities = classifier.predict_proba([[1, 8]])
        >>> probabilities.shape, probabilities.argmax().item()
        ((1, 2), 0)
        """
        scores = self._get_fitted_model().predict_probabilities(self._encode_samples(X)[0])
        scores = scores.astype(float).reshape(-1, len(self.classes_))
        probabilities: Array = scores / scores.sum(axis=1, keepdims=True)
        return probabilities

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy of the predictions.

        Parameters
        ----------
        X : DataFrame, or array_like of shape (n_samples, ...)
            The samples, with the features used in `fit`. NaN marks a missing value.
        y : array_like of shape (n_samples,)
            The true labels. Samples whose label is missing are left out.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each sample in the mean.

        Returns
        -------
        float
            The fraction of correct predictions.

        Examples
        --------
        >>> classifier = Classifier().fit([[1, 9], [2, 8], [8, 1], [9, 2]], list("aabb"))
        >>> classifier.score([[1, 8], [9, 1]], ["a", "a"])
        0.5
        """
        predictions = self.predict(X)
        labels, rows = _labels.validate_labels(y, len(predictions))
        _labels.check_comparable(labels, self.classes_)
        weights = select_weights(sample_weight, len(predictions), rows)
        return float(np.average(predictions[rows] == labels, weights=weights))

    def confusion(self, X: ArrayLike, y: ArrayLike) -> Confusion:
        """Compute the confusion matrix of the predictions.

        Parameters
        ----------
        X : DataFrame, or array_like of shape (n_samples, ...)
            The samples, with the features used in `fit`. NaN marks a missing value.
        y : array_like of shape (n_samples,)
            The true labels. Samples whose label is missing are left out.

        Returns
        -------
        Confusion
            The classes, the counts and a heat map.

        Examples
        --------
        >>> classifier = Classifier().fit([[1, 9], [2, 8], [8, 1], [9, 2]], list("aabb"))
        >>> classifier.confusion([[1, 8], [9, 1]], ["a", "a"]).counts.tolist()
        [[1, 1], [0, 0]]
        """
        predictions = self._get_fitted_model().predict(self._encode_samples(X)[0])
        labels, rows = _labels.validate_labels(y, len(predictions))
        classes, counts, svg = _native.compute_confusion(
            _labels.format_labels(self.classes_),
            predictions[rows].tolist(),
            _labels.format_labels(labels),
        )
        return Confusion(classes, np.array(counts), svg)

    def fill(self, X: ArrayLike) -> Array:
        """Impute missing values.

        Parameters
        ----------
        X : DataFrame, or array_like of shape (n_samples, ...)
            The samples, with the features used in `fit`. NaN marks a missing value.

        Returns
        -------
        ndarray
            A copy of `X` in which each missing value of a feature is replaced by the memory's
            estimate. If the model has columns that aren't numeric, the dtype is object.

        Examples
        --------
        >>> classifier = Classifier().fit([[1, 9], [2, 8], [8, 1], [9, 2]], list("aabb"))
        >>> np.isfinite(classifier.fill([[9, np.nan]])).tolist()
        [[True, True]]
        """
        encoded, feature_columns = self._encode_samples(X)
        imputed = self._model.impute(encoded).reshape(encoded.shape)
        columns = self._get_input_columns()
        if feature_columns is None or all(column["type"] == "numeric" for column in columns):
            return imputed
        return fill_table(X, columns, feature_columns, encoded, imputed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file.

        Parameters
        ----------
        path : str or path-like
            The destination. An existing file is replaced atomically.

        Raises
        ------
        ValueError
            If the labels are objects other than strings and dates.

        Examples
        --------
        >>> classifier = Classifier().fit([[1, 9], [2, 8], [8, 1], [9, 2]], list("aabb"))
        >>> classifier.save("letters.model")
        """
        model = self._get_fitted_model()
        _labels.check_storable(self.classes_)
        model.save(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Classifier:
        """Read a model file.

        Parameters
        ----------
        path : str or path-like
            A file written by `save` or by `ceilnet learn`.

        Returns
        -------
        Classifier
            A fitted estimator.

        Raises
        ------
        OSError
            If the file can't be read.
        ValueError
            If its content is invalid.

        Examples
        --------
        >>> classifier = Classifier().fit([[1, 9], [2, 8], [8, 1], [9, 2]], list("aabb"))
        >>> classifier.save("letters.model")
        >>> Classifier.load("letters.model").predict([[1, 8]]).tolist()
        ['a']
        """
        model = _native.Classifier.load(path)
        parameters, classes = restore_metadata(model)
        classifier = cls().set_params(**parameters)
        classifier._set_model(model)
        classifier.classes_ = classes
        return classifier

    @property
    def order_(self) -> Array | None:
        """The classes from lowest to highest, or None if they aren't ordinal."""
        order = self._get_fitted_model().describe_classes()[3]
        return None if order is None else self.classes_[order]

    @property
    def n_features_in_(self) -> int:
        """The number of values in one sample, including any that the model ignores."""
        return len(self._get_input_columns()) or math.prod(self._model.describe_features()[0])

    @property
    def feature_names_in_(self) -> Array:
        """The column names seen in `fit`. Defined only if `X` had string column names."""
        columns = self._get_input_columns()
        names = [column["name"] for column in columns] or self._model.describe_features()[1]
        if names and None not in names:
            return np.array(names, object)
        raise AttributeError("the training data had no feature names")

    @property
    def column_types_(self) -> dict[str | int, ColumnType]:
        """The type of each training column, by name or else by index. Empty for a numeric array.

        The features are "numeric", "date" and "categorical". Columns of the types "identifier",
        "text" and "empty" are ignored.
        """
        columns = enumerate(self._get_input_columns())
        return {column["name"] or index: column["type"] for index, column in columns}

    def _get_fitted_model(self) -> _native.Classifier:
        if not self.__sklearn_is_fitted__():
            raise get_sklearn_exception("NotFittedError", NotFittedError)(
                "call fit before using a Classifier"
            )
        return self._model

    def _resolve_order(self, y: Any) -> list[str] | None:
        """Return the class names in order, no names for the natural order, or None if unordered."""
        if isinstance(self.ordered, Sequence | np.ndarray):
            return _labels.format_labels(self.ordered)
        dtype: Any = getattr(y, "dtype", None)
        categories = dtype.categories if getattr(dtype, "ordered", False) else []
        return _labels.format_labels(categories) if self.ordered else None

    def _set_model(self, model: _native.Classifier) -> None:
        self._model, self._columns = model, parse_input_columns(model.describe_training()[2])

    def _get_input_columns(self) -> list[Column]:
        """Return the schema's entry for each training column, or none for a numeric array."""
        self._get_fitted_model()
        return self._columns

    def _encode_samples(self, X: Any) -> tuple[Array, list[int] | None]:
        """Return `X` as the model's input and, if `X` is a table, each feature's column index."""
        shape, feature_names = self._get_fitted_model().describe_features()
        samples = _samples.validate_samples(X)
        has_names = bool(_samples.get_column_names(samples))
        if not (has_names and feature_names):
            count = math.prod(samples.shape[1:])
            if count != math.prod(shape) and count != self.n_features_in_:
                raise ValueError(
                    f"X has {count} features, but Classifier is expecting "
                    f"{self.n_features_in_} features as input"
                )
            if has_names or feature_names:
                warnings.warn(
                    "X has feature names, but Classifier was fitted without feature names"
                    if has_names
                    else "X does not have valid feature names, but Classifier was fitted with "
                    "feature names",
                    stacklevel=3,
                )
        if (
            _samples.is_numeric_array(samples)
            and math.prod(samples.shape[1:]) == math.prod(shape)
            and all(column["type"] != "categorical" for column in self._columns)
        ):
            return samples, None
        encoded, feature_columns, messages = self._model.encode(_samples.to_native_table(samples))
        for message in messages:
            warnings.warn(message, stacklevel=3)
        return encoded, feature_columns

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        fitted = self.__sklearn_is_fitted__()
        return vars(self) | ({"_model": self._model.to_bytes()} if fitted else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(DEFAULT_PARAMETERS | state)
        if "_model" in state:
            self._set_model(_native.Classifier.from_bytes(state["_model"]))
