"""`denoise` on laboratory images: shot noise, defects and stripes, and on clean textures."""

from collections.abc import Callable, Iterator
from pathlib import Path

import ceilnet
import numpy as np
from filters import compute_psnr, load_images
from harness import Array, create_module_rng, print_table
from PIL import Image
from scipy.special import expit

rng = create_module_rng(17)

GAIN, OFFSET, READ_NOISE = 4, 100, 4
TRIAL_COUNT = 5


def compute_rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def draw_nuclei(count: int, radius: float, side: int = 256) -> Array:
    """Return discs with soft edges and a brightness from 0.7 to 1, on a background of 0."""
    y, x = np.mgrid[:side, :side]
    centers = rng.uniform(radius, side - radius, (count, 2))
    discs = [rng.uniform(0.7, 1) * expit(radius - np.hypot(y - a, x - b)) for a, b in centers]
    nuclei: Array = np.max(discs, axis=0)
    return nuclei


def measure_shot_noise() -> Iterator[list[str]]:
    """Yield the noise that remains in the objects, and the ranges of the camera's estimates."""
    for count, radius, peak in [(30, 12, 40), (5, 10, 40), (1, 8, 40), (1, 4, 40), (5, 4, 1000)]:
        errors, estimates, coverages = [], [], []
        for _ in range(TRIAL_COUNT):
            nuclei = draw_nuclei(count, radius)
            photons, mask = 3 + peak * nuclei, nuclei > 0.4
            noisy = rng.normal(GAIN * rng.poisson(photons) + OFFSET, READ_NOISE).round()
            result, noise = ceilnet.denoise(noisy, return_noise=True)
            clean = GAIN * photons + OFFSET
            errors.append([compute_rms((image - clean)[mask]) for image in (noisy, result)])
            estimates.append([noise.gain, noise.offset, noise.read_noise])
            coverages.append(mask.mean())
        before, after = np.mean(errors, axis=0)
        yield [
            f"{count} of radius {radius}, {peak} photons",
            f"{np.mean(coverages):.2%}",
            f"{1 - after / before:.0%}",
            *(f"{min(row):.1f} to {max(row):.1f}" for row in np.array(estimates, float).T),
        ]


def add_white_noise(image: Array, sigma: float = 8) -> Array:
    return rng.normal(image, sigma)


def replace_values(image: Array, fraction: float, value: float) -> Array:
    return np.where(rng.random(image.shape) < fraction, value, image)


def sample_offsets(image: Array, axis: int, sigma: float) -> Array:
    return np.expand_dims(rng.normal(0, sigma, image.shape[axis]), 1 - axis)


DEFECTS: dict[str, Callable[[Array], Array]] = {
    "σ = 8": add_white_noise,
    "σ = 8, and 0.05% hot pixels at 4,095": lambda image: replace_values(
        add_white_noise(image), 0.0005, 4095
    ),
    "σ = 8, and a margin of -9999": lambda image: np.where(
        np.arange(image.shape[1]) < 16, -9999, add_white_noise(image)
    ),
    "σ = 8, and 1% NaN": lambda image: replace_values(add_white_noise(image), 0.01, np.nan),
    "σ = 8, and row offsets of σ = 10": lambda image: add_white_noise(
        image + sample_offsets(image, 0, 10)
    ),
    "σ = 8, and column gains of σ = 8%": lambda image: add_white_noise(
        image * (1 + sample_offsets(image, 1, 0.08))
    ),
    "Poisson counts with a peak of 20": lambda image: rng.poisson(image / 12.75) * 12.75,
}


def measure_defects(data_directory: Path) -> Iterator[list[str]]:
    """Yield the mean RMSE of the valid pixels before and after denoising."""
    images = [image for image in load_images(data_directory / "set12") if len(image) == 256]
    for name, corrupt in DEFECTS.items():
        errors = []
        for clean in images:
            noisy = corrupt(clean.astype(float))
            is_valid = noisy > -9999
            errors.append(
                [compute_rms((x - clean)[is_valid]) for x in (noisy, ceilnet.denoise(noisy))]
            )
        yield [name, *(f"{error:.1f}" for error in np.mean(errors, axis=0))]


def measure_textures(data_directory: Path) -> Iterator[list[str]]:
    """Yield the lowest PSNR of clean textures that are resized by four methods, or cropped."""
    sides = (96, 112, 128, 160, 200, 256, 384)
    methods = [Image.Resampling[name] for name in ("LANCZOS", "BILINEAR", "BOX", "NEAREST")]
    for name in ("brick", "grass", "gravel"):
        source = Image.open(data_directory / f"samples/{name}.png")
        textures = [np.array(source.resize((side, side), m)) for side in sides for m in methods]
        textures += [np.array(source)[:side, :side] for side in sides]
        results = [ceilnet.denoise(texture, return_noise=True) for texture in textures]
        psnrs = np.array([compute_psnr(x, y) for x, (y, _) in zip(textures, results, strict=True)])
        yield [
            f"{len(textures)} of {name}",
            str(np.isinf(psnrs).sum()),
            str(sum(noise.is_ambiguous for _, noise in results)),
            "unchanged" if np.isinf(psnrs).all() else f"{psnrs.min():.1f} dB",
        ]


def print_quality(data_directory: Path) -> None:
    print_table(
        f"Shot noise with gain {GAIN}, offset {OFFSET} and read noise {READ_NOISE}",
        ["objects", "area", "noise removed", "gain", "offset", "read noise"],
        measure_shot_noise(),
    )
    print_table("Defects", ["noise", "RMSE before", "RMSE after"], measure_defects(data_directory))
    print_table(
        "Clean textures",
        ["images", "unchanged", "reported as ambiguous", "lowest PSNR"],
        measure_textures(data_directory),
    )
