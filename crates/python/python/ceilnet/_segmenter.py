"""Image segmentation, from seeds or into intensity levels."""

from collections.abc import Sequence
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, to_native_array
from ._filters import Axes


@overload
def segment(
    image: list[Array] | tuple[Array, ...],
    seeds: ArrayLike | None = None,
    *,
    classes: int | None = None,
    axes: Axes | None = None,
    spacing: tuple[float, float, float] | None = None,
) -> list[Array]: ...
@overload
def segment(
    image: ArrayLike,
    seeds: ArrayLike | None = None,
    *,
    classes: int | None = None,
    axes: Axes | None = None,
    spacing: tuple[float, float, float] | None = None,
) -> Array: ...
def segment(
    image: ArrayLike | Sequence[ArrayLike],
    seeds: ArrayLike | None = None,
    *,
    classes: int | None = None,
    axes: Axes | None = None,
    spacing: tuple[float, float, float] | None = None,
) -> Array | list[Array]:
    """Label every pixel of an image or a volume. Pass either `seeds` or `classes`.

    Parameters
    ----------
    image : array_like of shape (H, W), (H, W, C), (D, H, W) or (D, H, W, C), or a list of ndarray
        The image or images. With a list, `seeds` belong to the first image, and the color and
        texture model fitted to it labels the others. NaN, or a marker such as -9999, is a pixel
        with no data.
    seeds : array_like, optional
        An (H, W) or (D, H, W) array of 2 to 255 distinct labels, with 0 for unlabeled pixels and a
        negative value for excluded ones. Alternatively, strokes in any colors on a transparent
        layer, on a plain background or on a copy of the image.
    classes : int, optional
        The number of intensity levels into which to split a noisy image.
    axes : {"YX", "YXC", "ZYX", "ZYXC"}, optional
        The axes of `image`. By default the shape of `seeds` decides. Without seeds, the shortest of
        three axes is the channels if it is last, and the slices if it is first.
    spacing : (float, float, float), optional
        The distances between voxels along Z, Y and X. By default they are equal.

    Returns
    -------
    ndarray or list of ndarray
        For each image, the labels or colors of `seeds`, with -1 for excluded pixels and 0 for those
        with no data. With `classes`, indices from 0 (darkest), and 255 for pixels with no data.

    Examples
    --------
    >>> segment([[10, 12, 11, 200, 205, 198]], [[3, 0, 0, 0, 0, 7]]).tolist()
    [[3, 3, 3, 7, 7, 7]]
    >>> segment([[10, 12, 90, 200, 95, 198]], classes=3).tolist()
    [[0, 0, 1, 2, 1, 2]]
    """
    if (seeds is None) == (classes is None):
        raise ValueError("pass either seeds or classes, but not both")
    items = list(image) if isinstance(image, list | tuple) else []
    is_batch = bool(items) and all(getattr(item, "ndim", 0) > 1 for item in items)
    images = [to_native_array(array) for array in items] if is_batch else [to_native_array(image)]  # type: ignore[arg-type]
    if classes is not None:
        results = [_native.split_levels(array, classes, axes, spacing) for array in images]
    else:
        seeds = np.asarray(seeds)
        native_seeds = to_native_array(seeds)
        results, is_color = _native.segment(images[0], images[1:], native_seeds, axes, spacing)
        if not is_color:
            results = [labels.astype(seeds.dtype, copy=False) for labels in results]
    return results if is_batch else results[0]
