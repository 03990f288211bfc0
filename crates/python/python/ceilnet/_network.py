"""Recurrent networks."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays, _native
from ._arrays import Array, MatrixLike, to_native_array, to_optional_native_array
from ._run import Run
from ._state_graph import Attractor, StateGraph

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from typing_extensions import Unpack

Neuron = Literal["ceiling", "bipolar", "bsb", "tanh"]
Schedule = Literal["async", "sync", "random"]
# The schedule, max_sweeps, the seed, and a constant or per-sweep temperature.
RunSettings: TypeAlias = tuple[Schedule | None, int, int, float | list[float]]

_OUTCOME_BY_PERIOD = np.array(["limit", "fixed-point", "cycle"], object)


class NeuronParameters(TypedDict, total=False):
    """The parameters of the neuron types, for type checkers. None selects the default."""

    gain: float | None
    gamma: float | None
    beta: float | None
    bias: ArrayLike | None


class Network:
    """A recurrent network of N neurons.

    Parameters
    ----------
    weights : array_like or SciPy sparse matrix of shape (N, N)
        The weights W. Row i holds the inputs of neuron i.
    thresholds : array_like, optional
        K x N for ceiling neurons, and one per neuron for bipolar and tanh neurons. The default is
        one zero per neuron.
    neuron : {"ceiling", "bipolar", "bsb", "tanh"}, default "ceiling"
        The neuron type.

        - "ceiling": the state, from 0 to K, counts the thresholds that the field exceeds.
        - "bipolar": the state is -1 or 1, as in a Hopfield network.
        - "bsb": Brain-State-in-a-Box, x <- clip(gamma x + beta W x + bias), from -1 to 1.
        - "tanh": x <- tanh(gain (W x - thresholds)). It also takes the parameters of "bsb".
    coupling : {"dense", "sparse", "factored"}, optional
        The representation of W, by default that of `weights`. With "factored", `weights` is a
        factor F, and W is F.T @ F with a zero diagonal.
    **parameters
        The parameters of graded neurons: `gamma`, by default 0; `beta` and `gain`, by default 1;
        and `bias`, with one value per neuron.

    Examples
    --------
    >>> network = Network([[0, 3, -2], [3, 0, -4], [-2, -4, 0]], [[0.5, 0.1, 0.1], [0.3, 0.2, 0.9]])
    >>> run = network.run([0, 1, 1])
    >>> run.outcome, run.state.tolist(), round(run.energy, 1)
    ('fixed-point', [2, 2, 0], -10.9)
    """

    neuron: Neuron
    """The neuron type."""

    def __init__(
        self,
        weights: MatrixLike,
        thresholds: ArrayLike | None = None,
        *,
        neuron: Neuron = "ceiling",
        coupling: Literal["dense", "sparse", "factored"] | None = None,
        **parameters: Unpack[NeuronParameters],
    ) -> None:
        arguments: dict[str, Any] = {"thresholds": thresholds, **parameters}
        arrays = {
            name: to_native_array(value) for name, value in arguments.items() if value is not None
        }
        self._native = _native.Network(_arrays.to_native_matrix(weights), neuron, coupling, arrays)
        self.neuron = neuron
        # The constructor arguments that pickling needs and the native network can't return.
        self._keywords: dict[str, Any] = {
            name: array.copy()
            for name, array in arrays.items()
            if (neuron, name) != ("ceiling", "thresholds")
        }
        if coupling not in (None, "dense", "sparse"):
            self._keywords |= {"coupling": coupling, "weights": copy(weights)}

    @property
    def neurons(self) -> int:
        """The number of neurons, N."""
        return self._native.get_size()[0]

    @property
    def k(self) -> int | None:
        """The number of thresholds per neuron, K, or None for graded neurons."""
        return self._native.get_size()[1]

    @property
    def weights(self) -> Array | csr_array:
        """A copy of the N x N weights, as a SciPy CSR array if they are sparse."""
        if entries := self._native.get_sparse_entries():
            from scipy.sparse import csr_array

            return csr_array((entries[0], tuple(entries[1:])), shape=(self.neurons,) * 2)
        return self._native.get_weights()

    @property
    def thresholds(self) -> Array:
        """A copy of the K x N thresholds, each column sorted."""
        if self.neuron in ("bipolar", "tanh") or "thresholds" in self._keywords:
            thresholds = self._keywords.get("thresholds", np.zeros(self.neurons))
            return np.array(thresholds, float).reshape(1, -1)
        return self._native.get_thresholds()

    @property
    def meets_theorem_1(self) -> bool:
        """Whether W is symmetric with a non-negative diagonal, so asynchronous runs converge."""
        return self._native.check_conditions()[0]

    def energy(self, state: ArrayLike) -> float | Array:
        """Compute the energy of states.

        Parameters
        ----------
        state : array_like of shape (..., N)
            One state or a batch.

        Returns
        -------
        float or ndarray
            A float for one state, or an array of the batch's shape.

        Examples
        --------
        >>> Network([[0, 2], [2, 0]], neuron="bipolar").energy([[1, 1], [1, -1]]).tolist()
        [-2.0, 2.0]
        """
        states = to_native_array(state)
        energies = self._native.compute_energies(states)
        return np.reshape(energies, states.shape[:-1]) if states.ndim > 1 else energies[0]

    def run(
        self,
        state: ArrayLike,
        schedule: Schedule | None = None,
        *,
        max_sweeps: int | None = None,
        clamp: ArrayLike | None = None,
        temperature: ArrayLike = 0.0,
        seed: int = 0,
        trace: bool | Literal["changes"] = False,
        keep_best: bool | None = None,
    ) -> Run:
        """Run the network until it reaches a fixed point, a cycle or `max_sweeps`.

        Parameters
        ----------
        state : array_like of shape (N,) or (runs, N)
            The initial state, or one row for each independent run.
        schedule : {"async", "sync", "random"}, optional
            The update order: sequential, simultaneous, or a random permutation in each sweep. The
            default is "async", or "sync" for BSB.
        max_sweeps : int, optional
            The maximum number of sweeps. The default is the length of `temperature` if that is a
            sequence, and otherwise 1,000.
        clamp : array_like of shape (N,), optional
            Non-zero at the neurons that keep their initial values.
        temperature : float or array_like, default 0
            Above zero, updates use heat-bath (Gibbs) sampling. To anneal, pass one value per sweep;
            the last applies to any further sweeps.
        seed : int, default 0
            The seed of the random number generator. Calls with equal seeds draw the same numbers.
        trace : bool or "changes", default False
            Whether to record the state after each sweep, or after each change of a neuron. It
            requires a single initial state.
        keep_best : bool, optional
            Whether to track `Run.best_state`, which makes a run slower. By default,
            it is tracked with a `temperature` or a `trace`. An asynchronous run that meets
            Theorem 1 needs no tracking, because its final state is its best.

        Returns
        -------
        Run
            The final state and the outcome, for each run.

        Examples
        --------
        >>> network = Network([[0, 1], [1, 0]], neuron="bipolar")
        >>> network.run([1, -1]).state.tolist()
        [-1, -1]
        >>> network.run([[1, -1], [1, 1]], schedule="sync").outcome
        ['cycle', 'fixed-point']
        """
        initial_states = to_native_array(state)
        if initial_states.ndim not in (1, 2) or (trace and initial_states.ndim == 2):
            expected_shape = "(N,), since trace records one run" if trace else "(N,) or (runs, N)"
            raise ValueError(f"state has shape {initial_states.shape}, expected {expected_shape}")
        settings, clamp = (
            make_run_settings(schedule, max_sweeps, seed, temperature),
            to_optional_native_array(clamp),
        )
        trace_changes = trace == "changes" if trace else None
        has_temperature = settings[3] != 0
        if keep_best is None:
            keep_best = has_temperature or bool(trace)
        final_states, periods_and_sweeps, states, best = self._native.run(
            initial_states, clamp, settings, trace_changes, keep_best
        )
        is_sync = schedule == "sync" or (schedule is None and self.neuron == "bsb")
        common_fields = self, best, not has_temperature and not is_sync
        if initial_states.ndim == 1:
            period, sweeps = periods_and_sweeps.tolist()
            states = None if states is None else states.reshape(-1, len(initial_states))
            outcome = _OUTCOME_BY_PERIOD[min(period, 2)]
            step = "change" if trace_changes and not is_sync else "sweep"
            return Run(outcome, final_states, period or None, sweeps, states, *common_fields, step)
        periods, sweep_counts = periods_and_sweeps.reshape(-1, 2).T.copy()
        outcomes = _OUTCOME_BY_PERIOD.take(periods, mode="clip").tolist()
        final_states = final_states.reshape(initial_states.shape)
        return Run(outcomes, final_states, periods, sweep_counts, None, *common_fields)

    def _descends_energy(self) -> bool:
        """Return whether no asynchronous update at zero temperature can raise the energy."""
        feedback = (self._keywords.get(name, 0) for name in ("gamma", "beta"))
        return self.meets_theorem_1 and all(np.all(value >= 0) for value in feedback)

    def graph(self, schedule: Literal["async", "sync"] = "async") -> StateGraph:
        """Enumerate every state, to find the attractors and their basins.

        Parameters
        ----------
        schedule : {"async", "sync"}, default "async"
            The update order.

        Returns
        -------
        StateGraph
            The successor of each state, and the attractors.

        Raises
        ------
        ValueError
            If the neurons are graded, or there are too many states.

        Examples
        --------
        >>> Network([[0, -3], [-3, 0]], [[-3.5, -2.5], [1.5, -0.5]]).graph().successor.tolist()
        [3, 3, 2, 3, 3, 2, 3, 3, 2]
        """
        successor, attractors = self._native.compute_graph(schedule)
        return StateGraph(
            successor, [Attractor(*attractor) for attractor in attractors], schedule, self
        )

    def __repr__(self) -> str:
        size = f"N={self.neurons}, K={self.k}" if self.neuron == "ceiling" else f"N={self.neurons}"
        theorem = f"; Theorem 1's conditions {self._native.check_conditions()[1]}" if self.k else ""
        return f"<Network of {self.neuron} neurons, {size}{theorem}>"

    def __reduce__(self) -> tuple[Any, ...]:
        keywords = {"neuron": self.neuron, **self._keywords}
        if "weights" not in keywords:
            keywords["weights"] = self.weights
        if self.neuron == "ceiling":
            keywords["thresholds"] = self.thresholds
        return partial(Network, **keywords), ()


def make_run_settings(
    schedule: Schedule | None, max_sweeps: int | None, seed: int, temperature: ArrayLike
) -> RunSettings:
    """Return a run's settings as the tuple that the native module takes."""
    if isinstance(temperature, float) or np.ndim(temperature) == 0:
        sweeps = 1000 if max_sweeps is None else max_sweeps
        return schedule, sweeps, seed, float(temperature)  # type: ignore[arg-type]
    temperatures = to_native_array(temperature).astype(float)
    if temperatures.ndim > 1:
        raise ValueError(f"temperature must be a scalar or 1-D, got shape {temperatures.shape}")
    return (
        schedule,
        len(temperatures) if max_sweeps is None else max_sweeps,
        seed,
        temperatures.tolist(),
    )
