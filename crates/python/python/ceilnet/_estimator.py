"""The classifier's parameters, and the scikit-learn protocols that depend only on them."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, cast

if TYPE_CHECKING:
    from sklearn.utils.metadata_routing import MetadataRequest
    from typing_extensions import Self, Unpack

__all__ = ["Estimator"]

ClassifierRule = Literal["prototypes", "projection"]
ClassWeight: TypeAlias = Literal["balanced"] | Mapping[Any, float]

DEFAULT_PARAMETERS = {
    "rule": "prototypes",
    "ordered": False,
    "seed": 0,
    "class_weight": None,
    "categorical": None,
    "numeric": None,
}


class ClassifierParameters(TypedDict, total=False):
    """The arguments of `Classifier`."""

    rule: ClassifierRule
    ordered: bool | Sequence[Hashable]
    seed: int
    class_weight: ClassWeight | None
    categorical: Sequence[str | int] | None
    numeric: Sequence[str | int] | None


class Estimator:
    """The base of `Classifier`, in the role of scikit-learn's `BaseEstimator`."""

    rule: ClassifierRule
    """The storage rule."""
    ordered: bool | Sequence[Hashable]
    """Whether the classes are ordinal, or their order."""
    seed: int
    """The seed of the random choices in `fit`."""
    class_weight: ClassWeight | None
    """The weight of each class."""
    categorical: Sequence[str | int] | None
    """The columns that are categorical, whatever their inferred type."""
    numeric: Sequence[str | int] | None
    """The columns that are numeric, whatever their inferred type."""

    def get_params(self, deep: bool = True) -> ClassifierParameters:
        """Return the constructor's arguments.

        Parameters
        ----------
        deep : bool, default True
            Ignored, because there are no nested estimators.

        Returns
        -------
        dict
            The value of each argument, by name.

        Examples
        --------
        >>> from ceilnet import Classifier
        >>> Classifier(seed=3).get_params()["seed"]
        3
        """
        return cast(ClassifierParameters, {name: vars(self)[name] for name in DEFAULT_PARAMETERS})

    def set_params(self, **parameters: Unpack[ClassifierParameters]) -> Self:
        """Set constructor arguments, which apply from the next `fit`.

        Parameters
        ----------
        **parameters
            Any arguments of `Classifier`.

        Returns
        -------
        Classifier
            This estimator.

        Examples
        --------
        >>> from ceilnet import Classifier
        >>> Classifier().set_params(rule="projection")
        Classifier(rule='projection')
        """
        if unknown := parameters.keys() - DEFAULT_PARAMETERS.keys():
            raise ValueError(
                f"unknown parameters {sorted(unknown)}: use {list(DEFAULT_PARAMETERS)}"
            )
        vars(self).update(parameters)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Describe the metadata that scikit-learn's routing should pass to this estimator.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            The requests of `fit` and `score` for `sample_weight`.

        Examples
        --------
        >>> from ceilnet import Classifier
        >>> Classifier().get_metadata_routing().fit.requests
        {'sample_weight': None}
        """
        from sklearn.utils.metadata_routing import MetadataRequest

        if "_metadata_request" in vars(self):
            return copy.deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in (request.fit, request.score):
            method.add_request(param="sample_weight", alias=None)
        return request

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """Set whether scikit-learn's metadata routing passes `sample_weight` to `fit`.

        Parameters
        ----------
        sample_weight : bool, str or None
            Whether to pass it, or the name under which it is supplied. With None, supplying it is
            an error.

        Returns
        -------
        Classifier
            This estimator.

        Examples
        --------
        >>> from ceilnet import Classifier
        >>> classifier = Classifier().set_fit_request(sample_weight=True)
        >>> classifier.get_metadata_routing().fit.requests
        {'sample_weight': True}
        """
        return self._request_sample_weight("fit", sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Set whether scikit-learn's metadata routing passes `sample_weight` to `score`.

        Parameters
        ----------
        sample_weight : bool, str or None
            Whether to pass it, or the name under which it is supplied. With None, supplying it is
            an error.

        Returns
        -------
        Classifier
            This estimator.

        Examples
        --------
        >>> from ceilnet import Classifier
        >>> classifier = Classifier().set_score_request(sample_weight=True)
        >>> classifier.get_metadata_routing().score.requests
        {'sample_weight': True}
        """
        return self._request_sample_weight("score", sample_weight)

    def _request_sample_weight(self, method: str, alias: bool | str | None) -> Self:
        # `sklearn.clone` copies the attribute with this name.
        self._metadata_request: Any = self.get_metadata_routing()
        getattr(self._metadata_request, method).add_request(param="sample_weight", alias=alias)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(allow_nan=True, three_d_array=True),
        )

    def __repr__(self) -> str:
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(DEFAULT_PARAMETERS[name])
        )
        return f"Classifier({', '.join(changed)})"
