"""Denoising and inpainting of generated stacks, compared with SciPy and scikit-image."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import ceilnet
import numpy as np
from harness import (
    Array,
    format_duration,
    get_temporary_path,
    measure_time_and_peak_memory,
    print_table,
    save_array,
)
from scipy import ndimage
from skimage import data, restoration

SHAPE = (24, 128, 128)
LARGE_SHAPE = (100, 1024, 1024)
OFFSET, GAIN, READ_NOISE = 100, 2, 3


def draw_field(rng: np.random.Generator, slice_distance: float, length: float) -> Array:
    """Return a Gaussian random field of unit variance, correlated over `length` pixels."""
    sigmas = (length / slice_distance, length, length)
    field: Array = ndimage.gaussian_filter(rng.normal(size=SHAPE), sigmas, mode="wrap")
    return field / float(field.std())


def draw_nuclei(rng: np.random.Generator, slice_distance: float) -> Array:
    positions = np.moveaxis(np.indices(SHAPE), 0, -1)
    volume = np.zeros(SHAPE)
    for _ in range(round(13 * slice_distance)):
        radii = rng.uniform(8, 14, 3) / (slice_distance, 1, 1)
        is_inside = np.linalg.norm((positions - rng.uniform(0, SHAPE)) / radii, axis=-1) < 1
        volume[is_inside] = rng.uniform(0.6, 1)
    volume *= 1 + 0.15 * draw_field(rng, slice_distance, 2)
    blurred: Array = ndimage.gaussian_filter(volume, (1 / slice_distance, 1, 1))
    return blurred


def draw_spots(rng: np.random.Generator, slice_distance: float) -> Array:
    centres = (rng.random(SHAPE) < slice_distance / 3000).astype(float)
    volume: Array = ndimage.gaussian_filter(centres, (2.5 / slice_distance, 1.3, 1.3))
    return volume / float(np.quantile(volume, 0.9999))


def draw_membranes(rng: np.random.Generator, slice_distance: float) -> Array:
    volume: Array = np.exp(-((draw_field(rng, slice_distance, 6) / 0.17) ** 2))
    return volume


def draw_foam(rng: np.random.Generator, slice_distance: float) -> Array:
    solid = (draw_field(rng, slice_distance, 4) > 0).astype(float)
    volume: Array = ndimage.gaussian_filter(solid, (0.5 / slice_distance, 0.5, 0.5))
    return volume


def draw_unrelated_photos(rng: np.random.Generator, slice_distance: float) -> Array:
    load_photo: Callable[[], Array] = data.camera
    photo, corners = load_photo() / 255, rng.integers(0, 384, (SHAPE[0], 2))
    return np.stack([photo[y : y + SHAPE[1], x : x + SHAPE[2]] for y, x in corners])


def generate_scenes() -> Iterator[tuple[str, Array, tuple[float, float, float]]]:
    """Yield each scene's label, its intensities from about 0 to 1, and its spacing."""
    scenes = [
        (draw_nuclei, 1),
        (draw_nuclei, 3),
        (draw_nuclei, 8),
        (draw_spots, 2),
        (draw_membranes, 2),
        (draw_foam, 1),
        (draw_unrelated_photos, 1),
    ]
    for draw, distance in scenes:
        name = draw.__name__.removeprefix("draw_").replace("_", " ")
        yield f"{name}, {distance}", draw(np.random.default_rng(0), distance), (distance, 1, 1)


def simulate_camera(scene: Array, seed: int = 1) -> tuple[Array, Array]:
    """Return the expected uint16 values of `scene`, and a sample with shot and read noise."""
    rng, photons = np.random.default_rng(seed), 5 + 50 * scene
    noisy = OFFSET + GAIN * rng.poisson(photons) + rng.normal(0, READ_NOISE, scene.shape)
    return OFFSET + GAIN * photons, noisy.round().astype(np.uint16)


def compute_rmse(result: Array, expected: Array) -> float:
    return float(np.sqrt(np.mean((result - expected) ** 2)))


def run_non_local_means(noisy: Array, sigma: float, size: int, distance: int, h: float) -> Array:
    result: Array = restoration.denoise_nl_means(
        noisy.astype(np.float32), size, distance, h * sigma, sigma=sigma, preserve_range=True
    )
    return result


def measure_denoising() -> Iterator[list[str]]:
    for label, scene, spacing in generate_scenes():
        clean, noisy = simulate_camera(scene)
        sigma, sigmas = compute_rmse(noisy, clean), [0, 0.4, 0.6, 0.8, 1, 1.3, 1.7, 2.2]
        blur = min(
            compute_rmse(ndimage.gaussian_filter(noisy.astype(float), (z, xy, xy)), clean)
            for z in sigmas
            for xy in sigmas
        )
        means = min(
            compute_rmse(run_non_local_means(noisy, sigma, 3, 3, h), clean) for h in (0.6, 0.9, 1.2)
        )
        slices = compute_rmse(np.stack([ceilnet.denoise(image) for image in noisy]), clean)
        stack = compute_rmse(ceilnet.denoise(noisy, spacing=spacing), clean)
        errors = [f"{error:.2f}" for error in (sigma, blur, means, slices, stack)]
        yield [label, *errors, f"{1 - stack / blur:.0%}"]


def measure_inpainting() -> Iterator[list[str]]:
    masks = {name: np.zeros(SHAPE, bool) for name in ("a hole", "a slice", "30% at random")}
    masks["a hole"][9:15, 50:70, 50:70] = masks["a slice"][12] = True
    masks["30% at random"] = np.random.default_rng(2).random(SHAPE) < 0.3
    for label, scene, _ in generate_scenes():
        clean, cells = (100 * scene).astype(np.float32), []
        for mask in masks.values():
            damaged = np.where(mask, 0, clean)
            if mask[12].all():
                baseline = (np.roll(damaged, 1, 0) + np.roll(damaged, -1, 0)) / 2
            else:
                pairs = zip(damaged, mask, strict=True)
                baseline = np.stack([ceilnet.inpaint(*p) if p[1].any() else p[0] for p in pairs])
            results = [ceilnet.inpaint(damaged, mask), baseline]
            errors = [compute_rmse(result[mask], clean[mask]) for result in results]
            cells.append("{:.1f} ({:.1f})".format(*errors))
        yield [label, *cells]


def measure_cpu_time(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def measure_speed() -> Iterator[list[str]]:
    """Time the large stack through the command, and extrapolate the peer from a part of it."""
    scene = draw_nuclei(np.random.default_rng(0), 3)
    tiled = np.tile(scene.astype(np.float32), (1, 8, 8))
    noisy = np.stack([simulate_camera(tiled[z % SHAPE[0]], z)[1] for z in range(LARGE_SHAPE[0])])
    arguments = ["denoise", save_array("stack", noisy), "-o", get_temporary_path("stack.tif")]
    seconds, megabytes = measure_time_and_peak_memory(arguments)
    yield ["ceilnet", format_duration(seconds), "", f"{megabytes:.0f} MB"]
    part = noisy[:48, :192, :192]
    for size, distance in [(3, 2), (3, 3), (5, 3)]:
        call = partial(run_non_local_means, part, 8, size, distance, 0.9)
        peer_seconds = measure_cpu_time(call) * noisy.size / part.size
        label = f"non-local means, patch size {size}, distance {distance}"
        yield [label, format_duration(peer_seconds), f"{peer_seconds / seconds:.1f}x", ""]


def print_quality() -> None:
    methods = ["noisy", "best 3-D blur", "non-local means", "slice by slice", "ceilnet"]
    header = ["scene, slice distance", *methods, "below the blur"]
    print_table("Denoising stacks: RMSE", header, measure_denoising())
    header = ["scene, slice distance", "a hole", "a slice", "30% at random"]
    print_table("Inpainting stacks: RMSE, and a 2-D baseline", header, measure_inpainting())


def print_speed() -> None:
    header = ["method", "time", "relative to ceilnet", "peak memory"]
    print_table("Denoising 100 x 1024 x 1024 voxels", header, measure_speed())
