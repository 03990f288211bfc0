"""The result of `Network.graph`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from ._arrays import Array

if TYPE_CHECKING:
    from ._network import Network


class Attractor(NamedTuple):
    """A fixed point or a cycle of a `StateGraph`."""

    states: list[int]
    """The indices of its states."""
    basin: int
    """The number of states that converge to it."""


@dataclass(eq=False)
class StateGraph:
    """The state transition graph of a network.

    A state's index is its levels read as a number in base K + 1, with the first neuron most
    significant.
    """

    successor: Array
    """For each state index, the index of the state after one sweep."""
    attractors: list[Attractor]
    """Every fixed point and cycle."""
    schedule: Literal["async", "sync"]
    """The update order."""
    network: Network = field(repr=False)
    """The network whose states these are."""

    def svg(self) -> str | None:
        """Draw the graph, with its attractors filled.

        Returns
        -------
        str or None
            An SVG document, or None if there are too many states to draw.

        Examples
        --------
        >>> from ceilnet import Network
        >>> Network([[0, 1], [1, 0]]).graph().svg().startswith("<svg")
        True
        """
        return self.network._native.draw_graph(self.schedule, False)

    def dot(self) -> str:
        """Format the graph for Graphviz.

        Returns
        -------
        str
            The graph in the DOT language.

        Examples
        --------
        >>> from ceilnet import Network
        >>> Network([[0, 1], [1, 0]]).graph().dot().startswith("digraph")
        True
        """
        return self.network._native.draw_graph(self.schedule, True) or ""

    _repr_svg_ = svg
