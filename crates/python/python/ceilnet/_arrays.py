"""Conversion of array-likes to the dtypes and layouts that the native module accepts."""

from numbers import Number
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray


class SparseMatrix(Protocol):
    """A SciPy sparse array or matrix."""

    def tocoo(self) -> object: ...


Array: TypeAlias = NDArray[Any]
MatrixLike: TypeAlias = ArrayLike | SparseMatrix
NativeMatrix: TypeAlias = Array | tuple[tuple[int, int], Array, Array, Array]

_NATIVE_DTYPES = frozenset(
    map(np.dtype, ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
)


def is_pillow_image(value: object) -> bool:
    """Return whether `value` is a Pillow image, without importing Pillow."""
    return hasattr(value, "getpalette") and hasattr(value, "mode")


def to_array(values: ArrayLike) -> Array:
    """Return `np.asarray(values)`, except where that would change what the values mean.

    A palette image gives its colors instead of its indices, and another color space becomes RGB.
    A masked array with masked entries is a TypeError, because the values under its mask are not
    data.
    """
    return np.asarray(_resolve_items(values))


def _resolve_items(values: Any) -> Any:
    """Apply the rules of `to_array` to `values`, and to the arrays and images nested in it."""
    if isinstance(values, list | tuple):
        # The items have one shape, so if the first is a number then all are.
        is_nested = values and not isinstance(values[0], Number | str)
        return [_resolve_items(item) for item in values] if is_nested else values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise TypeError(
            f"got a masked array with {np.count_nonzero(values.mask)} masked values, which would "
            "be read as data: replace them with its `filled` method"
        )
    if is_pillow_image(values) and values.mode in ("P", "PA"):
        return values.convert("RGBA" if values.has_transparency_data else "RGB")
    if is_pillow_image(values) and values.mode in ("CMYK", "YCbCr", "HSV", "LAB"):
        return values.convert("RGB")
    return values


def to_native_array(values: ArrayLike) -> Array:
    """Return `values` as a C-contiguous array of a native dtype, copying only if necessary."""
    array = to_array(values)
    dtype = array.dtype
    if dtype in _NATIVE_DTYPES and array.flags.c_contiguous and array.flags.aligned:
        return array
    if dtype.kind not in "biuf":
        found = type(values).__name__ if array.ndim == 0 else f"dtype {dtype}"
        raise TypeError(f"expected an array of booleans, integers or floats, got {found}")
    if dtype.newbyteorder("=") in _NATIVE_DTYPES:
        return array.astype(dtype.newbyteorder("="), order="C")
    # Only bool, float16 and long double remain.
    return array.astype({1: "u1", 2: "f4"}.get(dtype.itemsize, "f8"), order="C")


class CooMatrix(NamedTuple):
    """A sparse matrix with the attributes of SciPy's COO format, for use without SciPy."""

    shape: tuple[int, int]
    row: Array
    col: Array
    data: Array


def to_native_matrix(matrix: Any) -> NativeMatrix:
    """Return a dense `matrix` as an array, and a sparse one as (shape, rows, columns, values)."""
    if hasattr(matrix, "tocoo"):
        matrix = matrix.tocoo(copy=False)
    elif not isinstance(matrix, CooMatrix):
        return to_native_array(matrix)
    if len(matrix.shape) != 2 or max(matrix.shape) >= 2**31:
        raise ValueError(f"a sparse matrix must be 2-D with sides below 2**31, got {matrix.shape}")
    rows, columns = (
        np.ascontiguousarray(index, np.int32).view(np.uint32) for index in (matrix.row, matrix.col)
    )
    return matrix.shape, rows, columns, to_native_array(matrix.data).astype(float, copy=False)


def to_optional_native_array(values: ArrayLike | None) -> Array | None:
    return None if values is None else to_native_array(values)


def to_native_mask(mask: Any) -> Array:
    """Return `mask` as a native array. A palette image marks the pixels that aren't black."""
    is_palette_image = is_pillow_image(mask) and mask.mode in ("P", "PA")
    return to_native_array(to_array(mask)[..., :3].any(axis=2) if is_palette_image else mask)


def cast_like(values: Array, template: Array) -> Array:
    """Return `values` with the shape and dtype of `template`."""
    return values.reshape(template.shape).astype(template.dtype, copy=False)
