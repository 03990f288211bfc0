"""Writes the fixture with which the Rust denoiser is compared to the model in `denoiser.py`.

    pip install numba pillow scipy torch
    python xtask/fit/write_fixture.py

Run it after changing the model or its weights. The fixture is a sequence of little-endian float32
values. For a colour and then a grayscale image, it contains:

- the noise spectrum (2, 3);
- the noisy image (H, W, C);
- the CNN's input (24, H / 2, W / 2);
- the CNN's output (7, H, W);
- the denoised image (C, H, W).
"""

from pathlib import Path

import numpy as np
import torch
from dataset import OPPONENT, Array, Noise
from denoiser import (
    Layers,
    compute_features,
    initialize_layers,
    load_weights,
    run_cnn,
    solve_networks,
)
from torch.nn import functional as F

DIRECTORY = Path(__file__).resolve().parents[2] / "crates/filters/src/gaussian"
HEIGHT, WIDTH = 16, 24


def draw_scene() -> Array:
    """Returns a square RGB image with a gradient, a disc, and a black and a white region."""
    y, x = np.mgrid[:WIDTH, :WIDTH]
    scene: Array = np.stack([60 + 5 * x, 120 + 30 * np.sin(y / 2), 200 - 6 * y], 2)
    scene[np.hypot(y - 8, x - 12) < 5] = (220, 60, 90)
    scene[:6, :6], scene[10:, 18:] = 0, 255
    return scene


def compute_case(layers: Layers, noise: Noise) -> list[Array]:
    """Returns the fixture's arrays for one noise model."""
    channel_count = 1 if noise.is_gray else 3
    clean = draw_scene()[..., :channel_count].repeat(3 // channel_count, 2)
    noisy = noise.add_to(clean)[:HEIGHT]
    spectrum = np.ascontiguousarray(noise.measure_spectrum())
    if noise.is_gray:
        # Rust estimates exactly zero chroma noise, where this measurement has rounding error.
        spectrum[1] = 0
    gains = noise.compute_gain(noisy.reshape(HEIGHT // 2, 2, -1, 2, 3).mean((1, 3, 4)))
    inputs = [torch.tensor(x, dtype=torch.float32)[None] for x in (noisy, spectrum, gains, 1)]
    features = compute_features(*inputs)
    outputs = run_cnn(layers, features)
    denoised = (solve_networks(outputs, *inputs[:2])[0].numpy() @ OPPONENT).clip(0, 255)
    return [
        # Rust's opponent transform is the orthonormal one divided by √3.
        spectrum / np.sqrt(3),
        noisy[..., :channel_count],
        features.numpy(),
        F.pixel_shuffle(outputs, 2).numpy(),
        denoised.transpose(2, 0, 1)[:channel_count],
    ]


def main() -> None:
    layers = initialize_layers()
    load_weights(layers, DIRECTORY / "weights.bin")
    camera_noise = Noise(
        sigma=18,
        is_gray=False,
        chroma_ratio=0.7,
        blur_sigmas=(0.5, 0.8),
        black_variance_ratio=1,
        jpeg_quality=None,
    )
    white_noise = Noise(
        sigma=25,
        is_gray=True,
        chroma_ratio=0,
        blur_sigmas=(0, 0),
        black_variance_ratio=1,
        jpeg_quality=None,
    )
    arrays = [*compute_case(layers, camera_noise), *compute_case(layers, white_noise)]
    np.concatenate(arrays, axis=None).astype("<f4").tofile(DIRECTORY / "fixture.bin")


if __name__ == "__main__":
    main()
