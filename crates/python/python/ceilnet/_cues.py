"""Inputs for trying a memory: sample patterns, and corrupted copies to use as cues."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, cast_like, is_pillow_image, to_array
from ._batches import to_native_batch

Noise = Literal["gaussian", "salt-pepper", "flip", "random", "occlusion", "box"]


def alphabet() -> Array:
    """Load the letters A to Z as bipolar patterns.

    Returns
    -------
    ndarray of shape (26, 10, 10)
        1 for the foreground, and -1 for the background.

    Examples
    --------
    >>> alphabet().shape
    (26, 10, 10)
    """
    return _native.load_alphabet()


def corrupt(patterns: ArrayLike, noise: Noise, amount: float, seed: int = 0) -> Array:
    """Apply random corruption to a batch of patterns.

    Parameters
    ----------
    patterns : array_like of shape (P, ...)
        The patterns, along the first axis as for `Memory`. Pass one image as `image[None]`. A
        vector or a Pillow image is one pattern.
    noise : {"gaussian", "salt-pepper", "flip", "random", "occlusion", "box"}
        The corruption model. "occlusion" zeroes the top rows, and "box" a random rectangle.
    amount : float
        For "gaussian", the standard deviation in the units of `patterns`. Otherwise the fraction of
        values to corrupt, from 0 to 1.
    seed : int, default 0
        The seed of the random number generator.

    Returns
    -------
    ndarray
        A corrupted copy, with the shape and dtype of `patterns`.

    Examples
    --------
    >>> corrupt([1, 1, -1, -1], "flip", 1.0).tolist()
    [-1, -1, 1, 1]
    """
    array = to_array(patterns)
    batch = to_native_batch(array[None] if is_pillow_image(patterns) else array)
    corrupted = _native.corrupt(batch, noise, amount, seed)
    if array.dtype == np.float16:
        limit = np.finfo(np.float16).max
        corrupted = corrupted.clip(-limit, limit)
    return cast_like(corrupted, array)
