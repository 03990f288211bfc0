"""Adapters between the native module and a user's weight and trial functions."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import SupportsFloat, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, to_native_array

WeightFunction: TypeAlias = Callable[[np.random.Generator, int], ArrayLike]
TrialFunction: TypeAlias = Callable[..., Mapping[str, SupportsFloat | None]]


def call_weight_function(function: WeightFunction, key: list[int], neuron_count: int) -> Array:
    """Return the matrix that `function` draws from the generator with `key`."""
    matrix = function(_create_generator(key), neuron_count)
    return to_native_array(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def call_trial_function(
    function: TrialFunction, grid: dict[str, list[object]], key: list[int], value_indices: list[int]
) -> list[tuple[str, bool | float | None]]:
    """Run one trial of the cell at `value_indices` of `grid`, and return its measurements."""
    cell = {name: grid[name][index] for name, index in zip(grid, value_indices, strict=True)}
    try:
        result = function(_create_generator(key), **cell)
    except Exception as error:
        notes = [*getattr(error, "__notes__", []), f"in a trial of the cell {cell}"]
        vars(error)["__notes__"] = notes
        raise
    if not isinstance(result, Mapping):
        raise TypeError(
            f"a trial must return a dict of booleans and numbers, got {type(result).__name__}"
        )
    return [(name, _to_measurement(name, value)) for name, value in result.items()]


def _create_generator(key: list[int]) -> np.random.Generator:
    # The bit generator is named, because that of `default_rng` may change between NumPy versions.
    return np.random.Generator(np.random.PCG64(key))


def _to_measurement(name: object, value: object) -> bool | float | None:
    if not isinstance(name, str):
        raise TypeError(f"the name of a measure must be a string, got {name!r}")
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Real):
        return float(value)
    raise TypeError(
        f"the measure {name!r} must be a boolean, a number or None, got {type(value).__name__}"
    )
