"""Image restoration by networks of ceiling neurons."""

import warnings
from dataclasses import dataclass
from typing import Literal, TypeAlias, overload

from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, cast_like, to_array, to_native_array, to_native_mask

Axes: TypeAlias = Literal["YX", "YXC", "ZYX", "ZYXC"]


@dataclass(frozen=True)
class NoiseEstimate:
    """The noise that `denoise` found, in the units of the image's values.

    Attributes
    ----------
    sigma : float
        The standard deviation of the Gaussian or shot noise over the image, or 0.
    gain, offset, read_noise : float or None
        The parameters of shot noise, whose variance is ``gain * (value - offset) + read_noise**2``.
        None if the noise doesn't depend on the intensity.
    impulse_fraction : float
        The fraction of values that were replaced as impulses.
    stripe_sigmas : (float, float)
        The standard deviations of the row offsets and the column offsets that were removed, or 0.
    is_ambiguous : bool
        Whether texture could not be distinguished from noise, and so was not smoothed.
    no_data_fraction : float
        The fraction of pixels that have no data, such as NaN, and were preserved.
    description : str or None
        The summary that the command prints, or None if no noise was detected.
    """

    sigma: float
    gain: float | None
    offset: float | None
    read_noise: float | None
    impulse_fraction: float
    stripe_sigmas: tuple[float, float]
    is_ambiguous: bool
    no_data_fraction: float
    description: str | None


@overload
def denoise(
    image: ArrayLike,
    noise: Literal["gaussian", "impulse"] | None = None,
    sigma: float | None = None,
    *,
    levels: int | None = None,
    bands: bool = False,
    axes: Axes | None = None,
    spacing: tuple[float, float, float] | None = None,
    return_noise: Literal[False] = False,
) -> Array: ...
@overload
def denoise(
    image: ArrayLike,
    noise: Literal["gaussian", "impulse"] | None = None,
    sigma: float | None = None,
    *,
    levels: int | None = None,
    bands: bool = False,
    axes: Axes | None = None,
    spacing: tuple[float, float, float] | None = None,
    return_noise: Literal[True],
) -> tuple[Array, NoiseEstimate]: ...
def denoise(
    image: ArrayLike,
    noise: Literal["gaussian", "impulse"] | None = None,
    sigma: float | None = None,
    *,
    levels: int | None = None,
    bands: bool = False,
    axes: Axes | None = None,
    spacing: tuple[float, float, float] | None = None,
    return_noise: bool = False,
) -> Array | tuple[Array, NoiseEstimate]:
    """Remove Gaussian, shot and impulse noise, stripes and hot pixels from an image or a stack.

    Parameters
    ----------
    image : array_like of shape (H, W), (H, W, C), (D, H, W) or (D, H, W, C)
        The noisy image. An alpha channel is preserved, and so are pixels without data (NaN).
    noise : {"gaussian", "impulse"}, optional
        The noise type. By default it is detected.
    sigma : float, optional
        The standard deviation of Gaussian noise, in the units of `image`. By default it is
        estimated.
    levels : int, optional
        The number of levels per neuron, K + 1.
    bands : bool, default False
        Whether to filter each channel independently, which is always done above four channels.
    axes : {"YX", "YXC", "ZYX", "ZYXC"}, optional
        The axes of `image`: slices (Z), rows (Y), columns (X) and channels (C). By default, the
        shortest of three axes is C if it is last, and Z if it is first.
    spacing : (float, float, float), optional
        The distances between the voxels of a stack along Z, Y and X. By default they are equal.
    return_noise : bool, default False
        Whether to return the estimate of the noise too.

    Returns
    -------
    denoised : ndarray
        The denoised image, with the shape and dtype of `image`.
    estimate : NoiseEstimate
        The noise that was found. Only if `return_noise` is true.

    Warns
    -----
    UserWarning
        If texture cannot be distinguished from noise, and so is not smoothed.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.full((32, 32), 100, np.uint8)
    >>> image.flat[::13] = 255
    >>> int(denoise(image).max())
    100
    """
    image = to_array(image)
    array = to_native_array(image)
    values, fields = _native.denoise(array, noise, sigma, levels, bands, axes, spacing)
    denoised, estimate = cast_like(values, image), NoiseEstimate(**fields)
    if estimate.is_ambiguous:
        warnings.warn(f"{estimate.description}: pass `sigma` to set the noise level", stacklevel=2)
    return (denoised, estimate) if return_noise else denoised


def inpaint(
    image: ArrayLike,
    mask: ArrayLike,
    *,
    grow: int = 0,
    axes: Axes | None = None,
    spacing: tuple[float, float, float] | None = None,
) -> Array:
    """Reconstruct the masked pixels of an image or a stack from their surroundings.

    Parameters
    ----------
    image : array_like of shape (H, W), (H, W, C), (D, H, W) or (D, H, W, C)
        The input image. Pixels outside the mask are returned unchanged.
    mask : array_like of shape (H, W) or (D, H, W), or that of `image`
        Non-zero at the pixels to reconstruct. A 2-D mask applies to every slice of a stack.
    grow : int, default 0
        The radius in pixels by which to dilate `mask`, for example to cover JPEG artifacts.
    axes : {"YX", "YXC", "ZYX", "ZYXC"}, optional
        The axes of `image`: slices (Z), rows (Y), columns (X) and channels (C). By default, the
        shape of `mask` decides, and then the rule of `denoise`.
    spacing : (float, float, float), optional
        The distances between the voxels of a stack along Z, Y and X. By default, the distance
        between slices is estimated from the values.

    Returns
    -------
    ndarray
        The inpainted image, with the shape and dtype of `image`.

    Examples
    --------
    >>> inpaint([[10, 0, 30]], [[False, True, False]]).tolist()
    [[10, 20, 30]]
    """
    image = to_array(image)
    values = _native.inpaint(to_native_array(image), to_native_mask(mask), grow, axes, spacing)
    return cast_like(values, image)
