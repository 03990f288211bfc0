"""The result of `Network.run`."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from ._arrays import Array

if TYPE_CHECKING:
    from ._network import Network

Outcome = Literal["fixed-point", "cycle", "limit"]


@dataclass(eq=False)
class Run:
    """The result of `Network.run`. For a batch, each field has one entry per run."""

    outcome: Outcome | list[Outcome]
    """One of "fixed-point", "cycle" and "limit"."""
    state: Array
    """The state in which the attractor was first reached."""
    period: int | Array | None
    """The attractor's period: 1 for a fixed point. At `max_sweeps` it is None, or 0 in a batch."""
    sweeps: int | Array
    """The number of sweeps taken to reach `state`."""
    trace: Array | None = field(repr=False)
    """The initial state and each later one, if `trace` was requested."""
    network: Network = field(repr=False)
    """The network that ran."""
    _best: Array | None = field(repr=False)
    _is_async_at_zero_temperature: bool = field(repr=False)
    _step: str = field(default="sweep", repr=False)

    def svg(self) -> str | None:
        """Draw the states, energy and overlaps of `trace`, and the weights.

        Returns
        -------
        str or None
            An SVG document, or None if the run recorded no trace.

        Examples
        --------
        >>> from ceilnet import Network
        >>> "Energy" in Network([[0, 1], [1, 0]]).run([0, 1], trace=True).svg()
        True
        """
        return (
            None if self.trace is None else self.network._native.draw_trace(self.trace, self._step)
        )

    _repr_svg_ = svg

    @cached_property
    def best_state(self) -> Array:
        """The minimum-energy state, among the initial state and the state after each sweep.

        Raises
        ------
        ValueError
            If the energy may have increased, and the run didn't track it. See `keep_best` of
            `Network.run`.
        """
        if self._best is not None:
            return self._best.reshape(self.state.shape)
        if self._is_async_at_zero_temperature and self.network._descends_energy():
            return self.state.copy()
        raise ValueError("this run didn't track its minimum-energy state: pass keep_best=True")

    @cached_property
    def best_energy(self) -> float | Array:
        """The energy of `best_state`."""
        return self.network.energy(self.best_state)

    @cached_property
    def energy(self) -> float | Array:
        """The energy of `state`."""
        return self.network.energy(self.state)

    @property
    def energies(self) -> Array | None:
        """The energy of each state in `trace`, or None without a trace."""
        return None if self.trace is None else np.asarray(self.network.energy(self.trace))
