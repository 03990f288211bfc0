"""The result of `Classifier.confusion`."""

from dataclasses import dataclass, field

from ._arrays import Array


@dataclass(eq=False)
class Confusion:
    """The result of `Classifier.confusion`. A notebook displays it as a heat map."""

    classes: list[str]
    """The training classes, then any other true labels, as strings."""
    counts: Array
    """The confusion matrix: rows are true classes, and columns are predicted classes."""
    svg: str = field(repr=False)
    """The matrix as an SVG heat map."""

    def _repr_svg_(self) -> str:
        return self.svg
