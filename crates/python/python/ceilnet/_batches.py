"""Conversion of a memory's patterns and cues to batches, and of its states back to arrays."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, to_array, to_native_array


def split_by_shape(patterns: ArrayLike) -> list[Array]:
    """Return `patterns` as one batch, or as one batch each if their shapes or dtypes differ."""
    if not isinstance(patterns, list | tuple) or not patterns or np.isscalar(patterns[0]):
        return [to_array(patterns)]
    arrays = [to_array(pattern) for pattern in patterns]
    # The dtype of a list of numbers is only inferred, so such rows take a common one.
    dtypes = {
        a.dtype for a, p in zip(arrays, patterns, strict=True) if not isinstance(p, list | tuple)
    }
    if len({array.shape for array in arrays}) > 1 or len(dtypes) > 1:
        return [array[None] for array in arrays]
    return [np.asarray(arrays)]


def to_batches(patterns: ArrayLike) -> list[tuple[Array, str]]:
    return [to_native_batch(batch) for batch in split_by_shape(patterns)]


def to_native_batch(batch: Array) -> tuple[Array, str]:
    """Return `batch` as a native array, and the name of its dtype."""
    values = to_native_array(batch)
    if batch.dtype.itemsize <= values.dtype.itemsize:
        return values, batch.dtype.name
    if not np.array_equal(values, batch, equal_nan=True):
        raise ValueError(f"the {batch.dtype} patterns would be rounded: convert them to float64")
    return values, values.dtype.name


def unwrap_masked_cues(cues: ArrayLike, mask: ArrayLike | None) -> ArrayLike:
    """Return the data of a masked array, whose unknown values `mask` must mark."""
    if not isinstance(cues, np.ma.MaskedArray):
        return cues
    if mask is None:
        raise TypeError("cues is a masked array: pass its mask as `mask`")
    return np.asarray(cues)


def stack_images(images: list[Array]) -> Array:
    """Stack states of one size. If only some have alpha, the others become opaque."""
    shape = max((image.shape for image in images), key=math.prod)

    def add_alpha(image: Array) -> Array:
        opaque = np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1
        return np.dstack([image, np.full(shape[:2], opaque, image.dtype)])

    return np.stack([image if image.shape == shape else add_alpha(image) for image in images])


def is_single_image(cue_shape: tuple[int, ...], pattern_shape: tuple[int, ...]) -> bool:
    """Return whether cues to align, which may have any aspect ratio, are a single image."""
    return cue_shape[2:] == (3,) or (
        len(cue_shape) == 2 and cue_shape[1] != math.prod(pattern_shape)
    )


def to_name_list(names: Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else [str(name) for name in names]


def cast_if_lossless(states: Array, dtype: np.dtype[Any]) -> Array:
    """Return `states` cast to `dtype` if that loses nothing, or else unchanged."""
    if dtype == states.dtype or states.dtype == object:
        return states
    if states.dtype.itemsize < dtype.itemsize and np.can_cast(states.dtype, dtype):
        return states.astype(dtype)
    with np.errstate(all="ignore"):
        cast = states.astype(dtype)
        # The bytes reveal rounding and a lost -0, and the comparison reveals a wrapped sign.
        is_reversible = cast.astype(states.dtype).tobytes() == states.tobytes()
    return cast if is_reversible and not ((cast < 0) != (states < 0)).any() else states
