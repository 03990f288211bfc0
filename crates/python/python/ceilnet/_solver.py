"""Quadratic optimization over bounded integers with linear constraints, by simulated annealing."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Executor, Future
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic
from typing import NamedTuple, TypeAlias
from uuid import uuid4

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, CooMatrix, MatrixLike
from ._executors import count_workers
from ._problem import (
    Constraints,
    Problem,
    validate_bounds,
    validate_constraints,
    validate_initial_state,
    validate_matrix,
    validate_vector,
)

# The sweeps that a restart completed, and its best states.
RestartResult: TypeAlias = tuple[int, list[list[int]]]


class SolverOptions(NamedTuple):
    """The arguments of `solve` that control the search."""

    time: float | None
    sweeps: int | None
    target: float | None
    seed: int = 0
    solution_count: int = 1


class Violation(NamedTuple):
    """A constraint that a state doesn't satisfy."""

    name: str
    """Its name in the file or, if it has none, "c" and its index among all rows, from 0."""
    amount: float
    """The distance of its left-hand side from the nearest bound."""


@dataclass(eq=False)
class Solution:
    """The best solution that a search found."""

    state: Array
    """The variables' values. If `feasible`, no feasible change of one variable improves them.
    Otherwise they have the least total violation that was found."""
    value: float
    """The objective at `state`, computed from the original input."""
    sweeps: int
    """The sweeps used. Passing them instead of `time`, with the same seed, gives this result."""
    seconds: float
    """The elapsed time."""
    optimal: bool
    """Whether exhaustive search, which counts no sweeps, has proved `state` optimal."""
    history: Array = field(repr=False)
    """A row of (seconds, value) for each improvement of the best feasible value."""
    feasible: bool
    """Whether `state` satisfies every constraint."""
    violations: list[Violation]
    """The name and the amount of each constraint that `state` violates."""
    proven_infeasible: bool = field(repr=False)
    """Whether bound propagation or exhaustive search has proved that no state is feasible."""
    states: Array = field(repr=False)
    """A row for each of up to `solution_count` distinct feasible states, best first."""
    values: Array = field(repr=False)
    """The objective at each of `states`."""
    names: list[str] | None = field(repr=False)
    """The variables' names, if the problem has any."""


def solve(
    Q: MatrixLike | Problem | None,
    c: ArrayLike | None = None,
    lower: ArrayLike = 0,
    upper: ArrayLike = 1,
    maximize: bool = False,
    time: float | None = None,
    sweeps: int | None = None,
    target: float | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    *,
    constraints: Constraints | None = None,
    initial_state: ArrayLike | None = None,
    solution_count: int = 1,
) -> Solution:
    """Minimize `x @ Q @ x + c @ x` over integer vectors x from `lower` to `upper`.

    The search stops at the first of `time`, `sweeps` and `target`. Without any of them, the amount
    of work depends on the problem's size.

    Parameters
    ----------
    Q : array_like or SciPy sparse matrix of shape (N, N), None or Problem
        The quadratic coefficients. Q needn't be symmetric or positive semidefinite. None makes the
        objective linear. The result of `read_problem` also supplies `c`, the bounds and the sense.
    c : array_like of shape (N,), optional
        The linear coefficients, zero by default.
    lower, upper : float or array_like of shape (N,), default 0 and 1
        The inclusive bounds. One may be infinite if the constraints imply a finite one.
    maximize : bool, default False
        Whether to maximize instead.
    time : float, optional
        The time limit, in seconds.
    sweeps : int, optional
        The maximum number of sweeps, over all restarts.
    target : float, optional
        The objective value at which to stop. Only feasible states count.
    seed : int, default 0
        The seed of the random number generator.
    executor : concurrent.futures.Executor, optional
        Runs the restarts. Like the thread count, it affects the result only with a time limit.
    constraints : LinearConstraint, tuple or list, optional
        The constraints `lb <= A @ x <= ub`, as SciPy's `LinearConstraint`, a tuple `(A, lb, ub)` or
        a list of those. A is dense or sparse, and a bound may be infinite.
    initial_state : array_like of shape (N,), optional
        A warm start within the bounds. It needn't be feasible, and the result is never worse.
    solution_count : int, default 1
        The maximum number of distinct states to return in `states`.

    Returns
    -------
    Solution
        Finding no feasible state isn't an error: check `feasible`.

    Examples
    --------
    >>> best = solve([[2, -3], [0, 2]], [-4, 0], lower=-10, upper=10)
    >>> best.value, best.optimal
    (-4.0, True)
    >>> solve(None, [5, 4, 3], maximize=True, constraints=([4, 3, 2], 0, 5)).state.tolist()
    [0, 1, 1]
    """
    if isinstance(Q, Problem):
        if c is not None or np.any(np.not_equal(lower, 0)) or np.any(np.not_equal(upper, 1)):
            raise ValueError("c, lower and upper can't be passed with a Problem, which has its own")
        problem = replace(Q, maximize=bool(maximize or Q.maximize))
    else:
        quadratic: MatrixLike | CooMatrix | None = Q
        if Q is None and c is not None:
            quadratic = CooMatrix((np.size(c), np.size(c)), *np.zeros((3, 0)))
        matrix, (_, n) = validate_matrix("Q", quadratic, square=True)
        linear = np.zeros(n) if c is None else validate_vector("c", c, n)
        bounds = validate_bounds(lower, upper, n)
        problem = Problem("quadratic", matrix, linear, bounds, bool(maximize))
    options = SolverOptions(time, sweeps, target, seed, solution_count)
    return run_search(problem, options, executor, constraints, initial_state)


def max_cut(
    adjacency: MatrixLike,
    time: float | None = None,
    sweeps: int | None = None,
    target: float | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    *,
    constraints: Constraints | None = None,
    initial_state: ArrayLike | None = None,
    solution_count: int = 1,
) -> Solution:
    """Partition a graph's vertices in two, maximizing the weight of the edges between the parts.

    Parameters
    ----------
    adjacency : array_like or SciPy sparse matrix of shape (N, N)
        The edge weights. It may hold each edge in both directions, or once.
    time : float, optional
        The time limit, in seconds.
    sweeps : int, optional
        The maximum number of sweeps, over all restarts.
    target : float, optional
        The objective value at which to stop.
    seed : int, default 0
        The seed of the random number generator.
    executor : concurrent.futures.Executor, optional
        Runs the restarts.
    constraints : LinearConstraint, tuple or list, optional
        Linear constraints, as for `solve`.
    initial_state : array_like of shape (N,), optional
        A warm start.
    solution_count : int, default 1
        The maximum number of distinct states to return in `states`.

    Returns
    -------
    Solution
        Its `state` is each vertex's part, 0 or 1, and its `value` is the weight of the cut.

    Examples
    --------
    >>> max_cut([[0, 1, 5], [1, 0, 1], [5, 1, 0]]).value
    6.0
    """
    matrix, _ = validate_matrix("adjacency", adjacency, square=True)
    problem = Problem("max-cut", matrix, np.zeros(0), np.array([[0.0, 1.0]]), maximize=True)
    options = SolverOptions(time, sweeps, target, seed, solution_count)
    return run_search(problem, options, executor, constraints, initial_state)


def least_squares(
    A: MatrixLike,
    b: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    time: float | None = None,
    sweeps: int | None = None,
    target: float | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    *,
    constraints: Constraints | None = None,
    initial_state: ArrayLike | None = None,
    solution_count: int = 1,
) -> Solution:
    """Minimize `sum((A @ x - b) ** 2)` over integer vectors x from `lower` to `upper`.

    Parameters
    ----------
    A : array_like or SciPy sparse matrix of shape (M, N)
        The design matrix.
    b : array_like of shape (M,)
        The observations.
    lower, upper : float or array_like of shape (N,)
        The inclusive bounds.
    time : float, optional
        The time limit, in seconds.
    sweeps : int, optional
        The maximum number of sweeps, over all restarts.
    target : float, optional
        The objective value at which to stop.
    seed : int, default 0
        The seed of the random number generator.
    executor : concurrent.futures.Executor, optional
        Runs the restarts.
    constraints : LinearConstraint, tuple or list, optional
        Linear constraints, as for `solve`.
    initial_state : array_like of shape (N,), optional
        A warm start.
    solution_count : int, default 1
        The maximum number of distinct states to return in `states`.

    Returns
    -------
    Solution
        The best x is its `state`, and the sum of squares is its `value`.

    Examples
    --------
    >>> least_squares([[1, 1], [1, -1], [2, 0]], [5.2, 0.9, 6.1], 0, 9).state.tolist()
    [3, 2]
    """
    matrix, (rows, n) = validate_matrix("A", A, square=False)
    observations, bounds = validate_vector("b", b, rows), validate_bounds(lower, upper, n)
    problem = Problem("least-squares", matrix, observations, bounds)
    options = SolverOptions(time, sweeps, target, seed, solution_count)
    return run_search(problem, options, executor, constraints, initial_state)


def run_search(
    problem: Problem,
    options: SolverOptions,
    executor: Executor | None,
    constraints: Constraints | None = None,
    initial_state: ArrayLike | None = None,
) -> Solution:
    """Solve `problem` with any further `constraints`."""
    n = problem.variable_count
    blocks = problem.constraints + validate_constraints(constraints, n)
    problem, start = replace(problem, constraints=blocks), validate_initial_state(initial_state, n)
    start_time, search = monotonic(), _native.Search(problem, options, start)
    if executor is None:
        search.run()
    else:
        _distribute_restarts(search, problem, options, start, start_time, executor)
    fields = search.get_solution()
    fields["history"] = fields["history"].reshape(-1, 2)
    fields["states"] = fields["states"].reshape(-1, n)
    fields["violations"] = list(map(Violation._make, fields["violations"]))
    return Solution(**fields, names=problem.names)


def _distribute_restarts(
    search: _native.Search,
    problem: Problem,
    options: SolverOptions,
    initial_state: list[int] | None,
    start_time: float,
    executor: Executor,
) -> None:
    """Run the restarts on `executor`, and pass their results to `search` in index order."""
    jobs: deque[Future[RestartResult | None]] = deque()
    # A unique argument stops Dask from reusing the result of an equal, possibly cancelled, call.
    call_id, restart_count = uuid4().hex, search.count_restarts()
    # A restart that waited in a queue would exceed the time limit.
    max_pending = count_workers(executor) * (2 if options.time is None else 1)
    try:
        for index in range(restart_count):
            for next_index in range(index + len(jobs), min(index + max_pending, restart_count)):
                remaining_time = options.time and max(options.time + start_time - monotonic(), 1e-3)
                job = partial(
                    _run_restart, problem, options._replace(time=remaining_time), initial_state
                )
                jobs.append(executor.submit(job, next_index, call_id))
            result = jobs[0].result()
            jobs.popleft()
            if result is None or search.accept_result(index, result):
                return
    finally:
        for future in jobs:
            future.cancel()


def _run_restart(
    problem: Problem,
    options: SolverOptions,
    initial_state: list[int] | None,
    index: int,
    _call_id: str,
) -> RestartResult | None:
    # Deserialized arrays may be misaligned; copying aligns them.
    return _native.Search(deepcopy(problem), options, initial_state).run_restart(index)
