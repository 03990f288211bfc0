"""Optimization problems as arrays: validation of arguments, and problem files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, CooMatrix, MatrixLike, NativeMatrix, to_native_array, to_native_matrix


class LinearConstraint(Protocol):
    """An object with the attributes of SciPy's `LinearConstraint`."""

    @property
    def A(self) -> object: ...
    @property
    def lb(self) -> object: ...
    @property
    def ub(self) -> object: ...


Constraint: TypeAlias = LinearConstraint | tuple[MatrixLike, ArrayLike | None, ArrayLike | None]
Constraints: TypeAlias = Constraint | Sequence[Constraint]


class ConstraintBlock(NamedTuple):
    """The constraints `lb <= A @ x <= ub`, with any names of the rows."""

    A: NativeMatrix
    lb: Array
    ub: Array
    names: list[str] | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """A problem for `solve`, as `read_problem` returns it. It can be pickled.

    A sparse matrix is a tuple (shape, rows, columns, values), whose repeated entries are summed.
    """

    kind: Literal["quadratic", "max-cut", "least-squares"]
    """The form of the objective."""
    matrix: NativeMatrix = field(repr=False)
    """Q of `x @ Q @ x + c @ x + constant`, the adjacency matrix, or the design matrix."""
    vector: Array = field(repr=False)
    """The linear coefficients c, or the observations."""
    bounds: Array = field(repr=False)
    """A row of (lower, upper) for each variable, or one row for all."""
    maximize: bool = False
    """Whether higher values are better."""
    constant: float = 0.0
    """The constant term of a quadratic objective."""
    constraints: tuple[ConstraintBlock, ...] = field(default=(), repr=False)
    """The linear constraints, in blocks with the attributes `A`, `lb`, `ub` and `names`."""
    names: list[str] | None = field(default=None, repr=False)
    """The variables' names, in the order of a state, if the file has any."""

    @property
    def variable_count(self) -> int:
        """The number of variables."""
        return _get_shape(self.matrix)[1]


def read_problem(
    path: str | os.PathLike[str], format: Literal["lp", "qbsolv", "maxcut", "qubo"] | None = None
) -> Problem:
    """Read a problem file, as `ceilnet solve` does.

    Parameters
    ----------
    path : str or path-like
        An LP file, a qbsolv file, or an edge list in Gset or Biq Mac format.
    format : {"lp", "qbsolv", "maxcut", "qubo"}, optional
        By default it follows from the extension and the header.

    Returns
    -------
    Problem
        The first argument of `solve`.

    Raises
    ------
    ValueError
        If the file is malformed, or has a quadratic constraint or a continuous variable that isn't
        fixed. The message names the line.

    Examples
    --------
    >>> from pathlib import Path
    >>> from ceilnet import solve
    >>> lines = ["Maximize", "2 x + 3 y", "Subject To", "x + y <= 1", "Binary", "x y", "End"]
    >>> _ = Path("model.lp").write_text("\\n".join(lines))
    >>> solution = solve(read_problem("model.lp"))
    >>> solution.names, solution.state.tolist()
    (['x', 'y'], [0, 1])
    """
    data = _native.read_problem(path, format)
    n, row_count = len(data["linear"]), len(data["row_names"])
    A = to_native_matrix(CooMatrix((row_count, n), *data["row_entries"]))
    block = ConstraintBlock(A, data["row_lower"], data["row_upper"], data["row_names"])
    return Problem(
        data["kind"],
        to_native_matrix(CooMatrix((n, n), *data["entries"])),
        data["linear"],
        data["bounds"].reshape(-1, 2),
        data["maximize"],
        data["constant"],
        (block,) if row_count else (),
        data["names"],
    )


def validate_matrix(name: str, values: Any, square: bool) -> tuple[NativeMatrix, tuple[int, ...]]:
    matrix = to_native_matrix(values)
    shape = _get_shape(matrix)
    if len(shape) != 2 or 0 in shape or (square and shape[0] != shape[1]):
        kind = "square matrix" if square else "matrix"
        raise ValueError(f"{name} has shape {shape}, expected a non-empty {kind}")
    return matrix, shape


def validate_vector(name: str, values: ArrayLike, length: int) -> Array:
    vector = to_native_array(values)
    if vector.size != length or vector.squeeze().ndim > 1:
        raise ValueError(f"{name} has shape {vector.shape}, expected ({length},)")
    return vector.astype(float).ravel()


def validate_bounds(lower: ArrayLike, upper: ArrayLike, n: int) -> Array:
    """Return rows of (lower, upper): one for all `n` variables, or one for each."""
    bounds = _validate_limits("lower", lower, n), _validate_limits("upper", upper, n)
    return np.stack(np.broadcast_arrays(*bounds), 1)


def validate_initial_state(state: ArrayLike | None, n: int) -> list[int] | None:
    if state is None:
        return None
    values = validate_vector("initial_state", state, n)
    if (invalid := values[(values != values.round()) | (abs(values) > 2**53)]).size:
        raise ValueError(f"initial_state must contain integers up to 2**53, got {invalid[0]}")
    return list(values.astype(np.int64).tolist())


def validate_constraints(constraints: Any, n: int) -> tuple[ConstraintBlock, ...]:
    """Convert SciPy's `LinearConstraint`, `(A, lb, ub)` or a list of them, over `n` variables."""
    if constraints is None:
        return ()
    # In a single `(A, lb, ub)`, the last item is a bound.
    is_list = isinstance(constraints, list | tuple) and (
        not _is_constraint(constraints) or _is_constraint(constraints[-1])
    )
    blocks = (_validate_block(item, n) for item in (constraints if is_list else [constraints]))
    return tuple(block for block in blocks if block.lb.size)


def _is_constraint(item: Any) -> bool:
    is_triple = isinstance(item, list | tuple) and len(item) == 3 and not np.isscalar(item[0])
    return is_triple or all(hasattr(item, name) for name in ("A", "lb", "ub"))


def _validate_block(item: Any, n: int) -> ConstraintBlock:
    if not _is_constraint(item):
        raise TypeError(
            "constraints must be a LinearConstraint, a tuple (A, lb, ub) or a list of them, "
            f"got {type(item).__name__}"
        )
    A, lb, ub = (item.A, item.lb, item.ub) if hasattr(item, "lb") else item
    if not isinstance(item, ConstraintBlock):
        A = A if hasattr(A, "shape") else np.asarray(A)
        A = to_native_matrix(A.reshape(1, -1) if len(A.shape) == 1 else A)
    shape = _get_shape(A)
    if shape[1:] != (n,):
        raise ValueError(f"a constraint's A has shape {shape}, expected {n} columns")
    lb = _validate_limits("a constraint's lb", -np.inf if lb is None else lb, shape[0])
    ub = _validate_limits("a constraint's ub", np.inf if ub is None else ub, shape[0])
    lb, ub = (np.broadcast_to(limits, shape[:1]).copy() for limits in (lb, ub))
    return ConstraintBlock(A, lb, ub, getattr(item, "names", None))


def _validate_limits(name: str, values: ArrayLike, length: int) -> Array:
    """Return one value, or `length` values."""
    return validate_vector(name, values, 1 if np.size(values) == 1 else length)


def _get_shape(matrix: NativeMatrix) -> tuple[int, ...]:
    return matrix[0] if isinstance(matrix, tuple) else matrix.shape
