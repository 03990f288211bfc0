"""A sampler for D-Wave's dimod, which must be installed."""

from __future__ import annotations

from concurrent.futures import Executor
from inspect import signature
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, TypedDict

import dimod
import numpy as np

from . import _native
from ._arrays import Array, CooMatrix, NativeMatrix, to_native_matrix
from ._problem import ConstraintBlock, Problem, validate_bounds
from ._solver import SolverOptions, run_search, solve

if TYPE_CHECKING:
    from dimod.typing import SamplesLike
    from typing_extensions import Unpack

__all__ = ["Sampler"]


class _NoKeywords(TypedDict):
    """Makes type checkers reject the keywords that dimod requires a sampler to ignore."""


class Sampler(dimod.Sampler):  # type: ignore[misc]
    """A dimod sampler for binary quadratic models and constrained quadratic models.

    Examples
    --------
    >>> Sampler().sample_ising({"a": 1}, {("a", "b"): 2}).first.energy.item()
    -3.0
    """

    @property
    def parameters(self) -> dict[str, list[str]]:
        """The keywords that `sample` accepts."""
        return {name: [] for name in list(signature(self.sample).parameters)[1:-1]}

    @property
    def properties(self) -> dict[str, object]:
        """The sampler's properties, of which there are none."""
        return {}

    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        num_reads: int | None = None,
        time: float | None = None,
        sweeps: int | None = None,
        target: float | None = None,
        seed: int | None = None,
        executor: Executor | None = None,
        num_sweeps: int | None = None,
        initial_states: SamplesLike | None = None,
        **unknown: Unpack[_NoKeywords],
    ) -> dimod.SampleSet:
        """Find low-energy states of a binary quadratic model, by independent searches.

        Parameters
        ----------
        bqm : dimod.BinaryQuadraticModel
            The model, with spin or binary variables.
        num_reads : int, optional
            The number of searches, which run on threads. By default it is the number of
            `initial_states`, or 1.
        time : float, optional
            The time limit of each read, in seconds.
        sweeps : int, optional
            The maximum number of sweeps of each read. Without any limit, the reads share the sweeps
            of one default search, and each gets at least 1,000.
        target : float, optional
            The energy at which a read stops.
        seed : int, optional
            The seed from which those of the reads are derived. By default it is random.
        executor : concurrent.futures.Executor, optional
            Runs the restarts, as for `ceilnet.solve`.
        num_sweeps : int, optional
            The name that dwave-samplers uses for `sweeps`.
        initial_states : samples-like, optional
            Warm starts for the first reads, whose results are never worse. Other reads start at
            random.
        **unknown
            Ignored, with a warning.

        Returns
        -------
        dimod.SampleSet
            One sample for each read.

        Examples
        --------
        >>> bqm = dimod.BinaryQuadraticModel({"a": -1, "b": -2}, {("a", "b"): 4}, 0, "BINARY")
        >>> Sampler().sample(bqm, num_reads=2).record.energy.tolist()
        [-2.0, -2.0]
        """
        self.remove_unknown_kwargs(**unknown)
        if sweeps is not None and num_sweeps is not None:
            raise ValueError(f"pass sweeps or num_sweeps, not both: got {sweeps} and {num_sweeps}")
        labels = list(bqm.variables)
        starts = (_order_states(initial_states, labels) > 0).astype(int).tolist()
        read_count = max(len(starts), 1) if num_reads is None else num_reads
        if read_count < 1:
            raise ValueError(f"num_reads must be at least 1, got {num_reads}")
        reads = list(zip_longest(_derive_seeds(seed, read_count), starts[:read_count]))
        options = SolverOptions(time, num_sweeps if sweeps is None else sweeps, target)
        states = np.zeros((read_count, len(labels)), np.int8)
        if labels:
            states[:] = _run_reads(_convert_bqm(bqm, labels), options, reads, executor)
        values = 2 * states - 1 if bqm.vartype is dimod.SPIN else states
        return dimod.SampleSet.from_samples_bqm((values, labels), bqm)

    def sample_cqm(
        self,
        cqm: dimod.ConstrainedQuadraticModel,
        time: float | None = None,
        sweeps: int | None = None,
        target: float | None = None,
        seed: int | None = None,
        executor: Executor | None = None,
        initial_state: SamplesLike | None = None,
        solution_count: int = 1,
        **unknown: Unpack[_NoKeywords],
    ) -> dimod.SampleSet:
        """Minimize a constrained quadratic model whose constraints are linear and hard.

        Parameters
        ----------
        cqm : dimod.ConstrainedQuadraticModel
            The model, with binary, spin or integer variables. A real variable must be fixed.
        time : float, optional
            The time limit, in seconds.
        sweeps : int, optional
            The maximum number of sweeps, over all restarts.
        target : float, optional
            The energy at which to stop. Only feasible samples count.
        seed : int, optional
            The seed of the random number generator. By default it is random.
        executor : concurrent.futures.Executor, optional
            Runs the restarts, as for `ceilnet.solve`.
        initial_state : samples-like, optional
            A warm start: the first of these samples.
        solution_count : int, default 1
            The maximum number of distinct samples to return.
        **unknown
            Ignored, with a warning.

        Returns
        -------
        dimod.SampleSet
            The best distinct feasible samples or, if none was found, the one of least violation.
            It has the vectors `is_feasible` and `is_satisfied`.

        Examples
        --------
        >>> x, y = dimod.Integer("x", upper_bound=9), dimod.Binary("y")
        >>> cqm = dimod.ConstrainedQuadraticModel()
        >>> cqm.set_objective(-x * y - x)
        >>> label = cqm.add_constraint(x + 3 * y <= 8)
        >>> best = Sampler().sample_cqm(cqm).first
        >>> best.energy.item(), best.is_feasible.item()
        (-10.0, True)
        """
        self.remove_unknown_kwargs(**unknown)
        fixed = _find_fixed_reals(cqm)
        model = cqm.fix_variables(fixed, inplace=False) if fixed else cqm
        labels = list(model.variables)
        is_spin = np.array([model.vartype(label) is dimod.SPIN for label in labels], bool)
        states = np.zeros((1, 0))
        if labels:
            starts = _order_states(initial_state, labels)
            best = solve(
                _convert_cqm(model.spin_to_binary() if is_spin.any() else model, labels),
                time=time,
                sweeps=sweeps,
                target=target,
                seed=_derive_seeds(seed, 1)[0],
                executor=executor,
                initial_state=np.where(is_spin, starts[0] > 0, starts[0]) if len(starts) else None,
                solution_count=solution_count,
            )
            states = best.states if best.feasible else best.state[None]
            states = np.where(is_spin, 2 * states - 1, states)
        if fixed:
            states = np.hstack([states, np.tile(list(fixed.values()), (len(states), 1))])
        return dimod.SampleSet.from_samples_cqm((states, [*labels, *fixed]), cqm)


def _derive_seeds(seed: int | None, count: int) -> list[int]:
    """Return `count` seeds that are unrelated to those of any other `seed`."""
    if seed is not None and seed < 0:
        raise ValueError(f"seed must be None or at least 0, got {seed}")
    return list(np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist())


def _order_states(samples: Any, labels: list[Any]) -> Array:
    """Return a row for each of `samples`, with columns in the order of `labels`."""
    if samples is None:
        return np.zeros((0, len(labels)))
    states, sample_labels = dimod.as_samples(samples)
    columns = {label: index for index, label in enumerate(sample_labels)}
    if missing := [label for label in labels if label not in columns]:
        raise ValueError(f"the initial states have no value for the variable {missing[0]!r}")
    return np.asarray(states)[:, [columns[label] for label in labels]]


def _run_reads(
    problem: Problem,
    options: SolverOptions,
    reads: list[tuple[int, list[int] | None]],
    executor: Executor | None,
) -> Array:
    """Return the best state of each read, which is a seed and any initial state."""
    sweeps, target = _native.plan_read_limits(problem, options, len(reads))
    options = options._replace(sweeps=sweeps, target=target)
    if executor is None:
        return _native.run_reads(problem, options, reads).reshape(len(reads), -1)
    solutions = (
        run_search(problem, options._replace(seed=seed), executor, initial_state=start)
        for seed, start in reads
    )
    return np.array([solution.state for solution in solutions])


def _convert_bqm(bqm: Any, labels: list[Any]) -> Problem:
    # Convert in double precision, whatever the model's dtype.
    model = dimod.BinaryQuadraticModel(bqm, dtype=float).change_vartype("BINARY")
    linear, quadratic, offset = model.to_numpy_vectors(labels)
    Q = to_native_matrix(CooMatrix((len(labels), len(labels)), *quadratic))
    return Problem("quadratic", Q, linear, validate_bounds(0, 1, 1), constant=offset)


def _find_fixed_reals(cqm: Any) -> dict[Any, float]:
    """Return the value of each real variable, all of which must be fixed."""
    reals = [label for label in cqm.variables if cqm.vartype(label) is dimod.REAL]
    for label in reals:
        if cqm.lower_bound(label) != cqm.upper_bound(label):
            raise ValueError(f"variable {label!r} is continuous: make it an integer, or fix it")
    return {label: cqm.lower_bound(label) for label in reals}


def _convert_cqm(cqm: Any, labels: list[Any]) -> Problem:
    """Convert a model whose variables are binary or integer."""
    n, indices = len(labels), {label: index for index, label in enumerate(labels)}
    terms: list[tuple[int, int, float]] = []
    lb, ub = np.full((2, len(cqm.constraints)), [[-np.inf], [np.inf]])
    for row, (name, constraint) in enumerate(cqm.constraints.items()):
        lhs, sense = constraint.lhs, constraint.sense.value
        if lhs.is_soft() or any(bias for _, _, bias in lhs.iter_quadratic()):
            kind = "soft" if lhs.is_soft() else "quadratic"
            raise ValueError(f"constraint {name!r} is {kind}: only hard linear ones are supported")
        terms += ((row, indices[label], bias) for label, bias in lhs.iter_linear())
        if sense != "<=":
            lb[row] = constraint.rhs - lhs.offset
        if sense != ">=":
            ub[row] = constraint.rhs - lhs.offset
    linear = np.zeros(n)
    for label, bias in cqm.objective.iter_linear():
        linear[indices[label]] = bias
    products = [(indices[u], indices[v], bias) for u, v, bias in cqm.objective.iter_quadratic()]
    A = _build_sparse_matrix((len(lb), n), terms)
    return Problem(
        "quadratic",
        _build_sparse_matrix((n, n), products),
        linear,
        np.array([(cqm.lower_bound(label), cqm.upper_bound(label)) for label in labels], float),
        constant=cqm.objective.offset,
        constraints=(ConstraintBlock(A, lb, ub, list(map(repr, cqm.constraints))),),
        names=list(map(repr, labels)),
    )


def _build_sparse_matrix(
    shape: tuple[int, int], entries: list[tuple[int, int, float]]
) -> NativeMatrix:
    return to_native_matrix(CooMatrix(shape, *np.array(entries, float).reshape(-1, 3).T))
