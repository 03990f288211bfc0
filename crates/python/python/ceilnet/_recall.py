"""The results of `Memory.recall` and `Memory.trace`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np

from . import _native
from ._arrays import Array
from ._run import Outcome

_Candidates = tuple[list[int], list[float]]
Verdict = Literal["stored", "inverse", "spurious", "no-match"]


@dataclass(eq=False)
class Recall:
    """The result of `Memory.recall`.

    Every attribute but `states` has one entry per cue, even for a single cue.
    """

    states: Array
    """The outputs, in the cues' shape: the exact pattern if "stored", the cue if "no-match"."""
    matches: Array
    """The index of the stored pattern that the output equals, or -1."""
    verdicts: list[Verdict]
    """The match status: "stored", "inverse", "spurious" or "no-match"."""
    names: list[str | None]
    """The name of the matched pattern, or None."""
    outcomes: list[Outcome]
    """How the run ended: "fixed-point", "cycle" or "limit"."""
    sweeps: list[int]
    """The number of sweeps that the run took."""
    _ranks: _Candidates | Callable[[], _Candidates] = field(repr=False)
    _figure: _native.Figure | str = field(repr=False)

    @property
    def nearest(self) -> Array:
        """The index of each cue's most probable source pattern, whatever the verdict."""
        return self.top[:, 0]

    @property
    def confidence(self) -> Array:
        """The confidence in `nearest`, from 0 to 1. The "modern" rule accepts 0.99 or more."""
        return self.top_confidence[:, 0]

    @property
    def top(self) -> Array:
        """For each cue, a row with the indices of the `top` most probable patterns."""
        return np.reshape(self._get_candidates()[0], (len(self.verdicts), -1))

    @property
    def top_confidence(self) -> Array:
        """The confidence in each entry of `top`, from 0 to 1."""
        return np.reshape(self._get_candidates()[1], (len(self.verdicts), -1))

    def svg(self) -> str:
        """Draw the first three cues beside their outputs.

        Returns
        -------
        str
            An SVG document, which a notebook displays for the result itself.

        Examples
        --------
        >>> from ceilnet import Memory
        >>> memory = Memory([[1, -1, 1, -1]], rule="hebb", names=["stripes"])
        >>> "stored as stripes" in memory.recall([1, -1, 1, 0]).svg()
        True
        """
        return _draw_figure(self._figure)

    _repr_svg_ = svg

    def _get_candidates(self) -> _Candidates:
        if callable(self._ranks):
            self._ranks = self._ranks()
        return self._ranks

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ranks": self._get_candidates(), "_figure": self.svg()}

    def __repr__(self) -> str:
        counts = ", ".join(f"{self.verdicts.count(v)} {v}" for v in sorted(set(self.verdicts)))
        return f"<Recall with states of shape {self.states.shape}: {counts}>"


def concatenate_recalls(recalls: list[Recall], states: Array) -> Recall:
    """Combine the results of separate cues. `states` holds all their states."""

    def get_candidates() -> _Candidates:
        indices, confidences = zip(*(recall._get_candidates() for recall in recalls), strict=True)
        return list(chain(*indices)), list(chain(*confidences))

    return Recall(
        states,
        np.concatenate([recall.matches for recall in recalls]),
        [verdict for recall in recalls for verdict in recall.verdicts],
        [name for recall in recalls for name in recall.names],
        [outcome for recall in recalls for outcome in recall.outcomes],
        [count for recall in recalls for count in recall.sweeps],
        get_candidates,
        recalls[0]._figure,
    )


class Trace(tuple[Array, Array]):
    """The result of `Memory.trace`: a tuple of the states and their energies."""

    _figure: _native.Figure | str

    def __new__(cls, arrays: tuple[Array, Array], figure: _native.Figure | str) -> Trace:
        trace = super().__new__(cls, arrays)
        trace._figure = figure
        return trace

    @property
    def states(self) -> Array:
        """The cue and each later state, along the first axis."""
        return self[0]

    @property
    def energies(self) -> Array:
        """The energy of each state, or NaN if the rule has no energy function."""
        return self[1]

    def svg(self) -> str:
        """Draw the states, energies and overlaps over time, above the memory's figure.

        Returns
        -------
        str
            An SVG document, which a notebook displays for the trace itself.

        Examples
        --------
        >>> from ceilnet import Memory
        >>> "Energy" in Memory([[1, -1, 1, -1]], rule="hebb").trace([1, 1, 1, -1]).svg()
        True
        """
        return _draw_figure(self._figure)

    _repr_svg_ = svg

    def __reduce__(self) -> tuple[Any, ...]:
        return Trace, (tuple(self), self.svg())


def _draw_figure(figure: _native.Figure | str) -> str:
    """Return `figure` as SVG, which it already is after unpickling."""
    return figure if isinstance(figure, str) else figure.draw_svg()
