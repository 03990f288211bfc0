"""Segmentation quality and speed, compared with scikit-image and OpenCV."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import ceilnet
import cv2
import numpy as np
from harness import (
    Array,
    BenchmarkCase,
    format_duration,
    get_temporary_path,
    measure_min_time,
    save_array,
)
from PIL import Image
from scipy import ndimage
from skimage import color, draw, feature, filters, future, restoration, segmentation
from sklearn.ensemble import RandomForestClassifier

STROKES_HEADER = ["method", "objects", "scenes", "with short lines", "time an object", "a scene"]
MOSAICS_HEADER = ["mosaic", "random forest", "its time", "ceilnet", "its time"]
LEVELS_HEADER = ["image", "σ = 0.3", "0.6", "1", "1.6"]
CORRECTION_COUNT = 5
CORRECTIONS_HEADER = ["method", "images", *map(str, range(CORRECTION_COUNT + 1)), "largest drop"]
NUCLEI_HEADER = ["image", "ceilnet", "watershed", "random walker"]
VOLUME_HEADER = ["method", "voxels", "IoU", "CPU time", "per voxel"]
Method = Callable[[Array, Array], Array]


def run_random_walker(photo: Array, seeds: Array) -> Array:
    labels: Array = segmentation.random_walker(photo, seeds, beta=2000, mode="bf", channel_axis=-1)
    return labels


def run_watershed(photo: Array, seeds: Array) -> Array:
    lab = color.rgb2lab(photo)
    gradient = np.sqrt(sum(filters.sobel(lab[..., k]) ** 2 for k in range(3)))
    labels: Array = segmentation.watershed(gradient, seeds)
    return labels


def run_grabcut(photo: Array, seeds: Array) -> Array:
    mask = np.where(seeds > 0, seeds - 1, run_watershed(photo, seeds) + 1).astype(np.uint8)
    cv2.setNumThreads(1)
    cv2.grabCut(photo, mask, None, np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK)
    labels: Array = mask % 2 + 1
    return labels


def compute_mean_iou(labels: Array, truth: Array) -> float:
    pairs = (
        (labels[truth > 0] == label, truth[truth > 0] == label)
        for label in np.unique(truth[truth > 0])
    )
    return float(np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs]))


def load_examples(data_directory: Path, kind: str) -> list[list[Array]]:
    """Return each example's photo, seeds and ground truth."""
    return [
        [np.array(Image.open(path).convert("RGB"))]
        + [np.array(Image.open(str(path)[:-4] + suffix)) for suffix in ("-seeds.png", "-truth.png")]
        for path in sorted((data_directory / "segments").glob(f"{kind}-*.jpg"))
    ]


def generate_line_seeds(truth: Array) -> Array:
    """Return sparse seeds: a few straight lines at random positions inside each region."""
    rng, seeds = np.random.default_rng(2), np.zeros_like(truth)
    for label in np.unique(truth[truth > 0]):
        depth = ndimage.distance_transform_edt(np.pad(truth == label, 1))[1:-1, 1:-1]
        inside, lines = depth > min(6, depth.max() / 2), np.zeros(truth.shape, bool)
        for start in rng.choice(np.argwhere(inside), 1 + int(inside.sum() ** 0.5 / 70)):
            angle = rng.uniform(0, np.pi)
            line = start + np.arange(-50, 50)[:, None] * [np.sin(angle), np.cos(angle)]
            lines[tuple(line.round().astype(int).clip(0, np.subtract(truth.shape, 1)).T)] = True
        seeds[ndimage.binary_dilation(lines) & inside] = label
    return seeds


def measure_seeded_quality(data_directory: Path) -> Iterator[list[str]]:
    ceilnet.set_threads(1)
    objects, scenes = (
        load_examples(data_directory, "object"),
        load_examples(data_directory, "scene"),
    )
    methods: dict[str, Method] = {
        "ceilnet": ceilnet.segment,
        "scikit-image's random walker": run_random_walker,
        "scikit-image's watershed": run_watershed,
        "OpenCV's GrabCut": run_grabcut,
    }
    for name, method in methods.items():
        groups = [objects] if method is run_grabcut else [objects, scenes]
        padding = [""] * (2 - len(groups))
        seed_scores = [
            np.mean([compute_mean_iou(method(p, s), t) for p, s, t in group]) for group in groups
        ]
        line_scores = [
            np.mean([compute_mean_iou(method(p, generate_line_seeds(t)), t) for p, _, t in g])
            for g in groups
        ]
        times = [
            np.mean([measure_min_time(partial(method, p, s)) for p, s, _ in g[::3]]) for g in groups
        ]
        yield [
            name,
            *(f"{score:.3f}" for score in seed_scores),
            *padding,
            "; ".join(f"{score:.3f}" for score in line_scores),
            *(format_duration(float(duration)) for duration in times),
            *padding,
        ]


def add_corrective_stroke(seeds: Array, labels: Array, truth: Array) -> Array:
    """Return `seeds` with a dab of radius 4 at the deepest point of the largest error."""
    errors = [np.pad((truth == label) & (labels != label), 1) for label in range(truth.max() + 1)]
    depths = sum(ndimage.distance_transform_edt(error)[1:-1, 1:-1] for error in errors[1:])
    center = np.unravel_index(np.argmax(depths), truth.shape)
    dab = np.zeros(truth.shape, bool)
    dab[draw.disk(center, 4.1, shape=truth.shape)] = True
    return np.where(dab & (truth == truth[center]), truth, seeds)


def measure_corrections(data_directory: Path) -> Iterator[list[str]]:
    """Yield the mean IoU after each corrective stroke, and the largest drop on any one image."""
    runs: list[tuple[str, Method, str]] = [
        ("ceilnet", ceilnet.segment, "object"),
        ("ceilnet", ceilnet.segment, "scene"),
        ("OpenCV's GrabCut", run_grabcut, "object"),
    ]
    for name, method, kind in runs:
        examples = load_examples(data_directory, kind)
        scores = np.zeros((len(examples), CORRECTION_COUNT + 1))
        for row, (photo, seeds, truth) in zip(scores, examples, strict=True):
            for count in range(len(row)):
                labels = method(photo, seeds)
                row[count] = compute_mean_iou(labels, truth)
                seeds = add_corrective_stroke(seeds, labels, truth)
        means = (f"{score:.3f}" for score in scores.mean(0))
        yield [name, f"{kind}s", *means, f"{max(0, -np.diff(scores).min()):.3f}"]


def generate_nuclei(
    shape: tuple[int, int, int],
    count: int,
    *,
    contrast: float = 80,
    background: float = 10,
    fading: float = 1,
    vignetting: float = 0,
) -> tuple[Array, Array, Array]:
    """Return a uint16 stack of nuclei with shot noise, its seeds and its ground truth.

    Slices are 2 pixels apart. The seeds are three dabs and one background line, on one slice.
    `fading` is the brightness of the last slice relative to the first.
    """
    rng, (depth, height, width) = np.random.default_rng(3), shape
    centers = rng.integers(0, shape, (count, 3))
    centers[:3, 0] = seeded_slice = depth // 8
    radii, amplitudes = rng.uniform(7, 13, count), rng.uniform(0.8, 1.2, count)
    y, x = np.ogrid[: 1 : height * 1j, : 1 : width * 1j]
    illumination = np.exp(-vignetting * ((y - 0.4) ** 2 + (x - 0.6) ** 2))
    image, seeds, truth = np.zeros(shape, "u2"), np.zeros(shape, "u1"), np.zeros(shape, "u1")
    for z in range(depth):
        clean = np.zeros((height, width), "f4")
        squared_radii = radii**2 - (2 * (z - centers[:, 0])) ** 2
        for i in np.flatnonzero(squared_radii > 0):
            disk = draw.disk(centers[i, 1:], squared_radii[i] ** 0.5, shape=clean.shape)
            clean[disk] = amplitudes[i]
        truth[z] = 1 + (clean > 0)
        gain = illumination * fading ** (z / max(depth - 1, 1))
        photons = gain * (background + contrast * cv2.GaussianBlur(clean, (0, 0), 1))
        image[z] = 100 + photons + np.sqrt(photons + 4) * rng.standard_normal(clean.shape, "f4")
    is_clear = ndimage.distance_transform_edt(truth[seeded_slice] == 1) > 4
    seeds[seeded_slice, height // 2] = is_clear[height // 2]
    for center in centers[:3, 1:]:
        seeds[seeded_slice][draw.disk(center, 4, shape=(height, width))] = 2
    return image, seeds, truth


def compute_object_iou(labels: Array, truth: Array) -> float:
    return float(((labels == 2) & (truth == 2)).sum() / ((labels == 2) | (truth == 2)).sum())


def run_gray_watershed(image: Array, seeds: Array) -> Array:
    labels: Array = segmentation.watershed(filters.sobel(filters.gaussian(image, 1)), seeds)
    return labels


def run_gray_random_walker(image: Array, seeds: Array) -> Array:
    spacing = (2, 1, 1) if image.ndim == 3 else None
    labels: Array = segmentation.random_walker(image, seeds, spacing=spacing)
    return labels


def run_ceilnet_with_spacing(image: Array, seeds: Array) -> Array:
    return ceilnet.segment(image, seeds, spacing=(2, 1, 1))


def measure_nuclei_quality() -> Iterator[list[str]]:
    """Yield the IoU of all nuclei, of which three are marked."""
    image_shape, stack_shape = (1, 256, 256), (24, 96, 96)
    for name, example in [
        ("even lighting", generate_nuclei(image_shape, 25)),
        ("contrast of twice the noise", generate_nuclei(image_shape, 25, contrast=8)),
        ("vignetting", generate_nuclei(image_shape, 25, background=200, vignetting=2)),
        ("stack that fades to 25%", generate_nuclei(stack_shape, 20, fading=0.25)),
    ]:
        image, seeds, truth = (array.squeeze() for array in example)
        methods = (run_ceilnet_with_spacing, run_gray_watershed, run_gray_random_walker)
        yield [name, *(f"{compute_object_iou(run(image, seeds), truth):.2f}" for run in methods)]


def measure_volume_speed() -> Iterator[list[str]]:
    """Yield times on one thread. The random walker gets a smaller stack of the same density."""
    ceilnet.set_threads(1)
    runs: list[tuple[str, Method, tuple[int, int, int]]] = [
        ("ceilnet", run_ceilnet_with_spacing, (100, 1024, 1024)),
        ("scikit-image's random walker", run_gray_random_walker, (24, 128, 128)),
    ]
    for name, method, shape in runs:
        voxel_count = int(np.prod(shape))
        image, seeds, truth = generate_nuclei(shape, voxel_count // 30_000, fading=0.3)
        start_time = time.process_time()
        labels = method(image, seeds)
        duration = time.process_time() - start_time
        yield [
            name,
            " x ".join(map(str, shape)),
            f"{compute_object_iou(labels, truth):.2f}",
            format_duration(duration),
            f"{duration / voxel_count * 1e9:,.0f} ns",
        ]


def run_random_forest(photos: list[Array], seeds: Array) -> list[Array]:
    extract_features = partial(
        feature.multiscale_basic_features, sigma_min=1, sigma_max=16, workers=1
    )
    forest = RandomForestClassifier(50, max_depth=10, random_state=0)
    fitted = future.fit_segmenter(seeds, extract_features(photos[0]), forest)
    return [future.predict_segmenter(extract_features(photo), fitted) for photo in photos]


def measure_mosaic_accuracy(data_directory: Path) -> Iterator[list[str]]:
    """Yield the pixel accuracy on four unseeded mosaics, cropped elsewhere from the textures."""
    ceilnet.set_threads(1)
    rng, names = np.random.default_rng(0), ("brick", "grass", "gravel")
    originals = np.array(
        [Image.open(data_directory / f"samples/{name}.png") for name in names], float
    )
    standardized = (originals - originals.mean((1, 2), keepdims=True)) / originals.std(
        (1, 2), keepdims=True
    )
    for name, textures, cell_count in [
        ("as they are, 6 cells", originals, 6),
        ("equal brightness and contrast, 6 cells", 128 + 30 * standardized, 6),
        ("equal brightness and contrast, 24 cells", 128 + 30 * standardized, 24),
    ]:
        draws, row = [generate_mosaics(textures, cell_count, rng) for _ in range(10)], [name]
        for method in (run_random_forest, ceilnet.segment):
            accuracies = [
                np.mean(np.equal(method(photos, seeds)[1:], truths[1:]))
                for photos, seeds, truths in draws
            ]
            duration = format_duration(measure_min_time(partial(method, *draws[0][:2])))
            row += [f"{np.mean(accuracies):.1%} (worst {min(accuracies):.0%})", duration]
        yield row


def generate_mosaics(
    textures: Array, cell_count: int, rng: np.random.Generator
) -> tuple[list[Array], Array, list[Array]]:
    """Return five Voronoi mosaics, seeds for the first, and the ground truth of each."""
    photos, truths, coordinates = [], [], np.indices((256, 256))
    for top, left in [(0, 0), (256, 0), (0, 256), (256, 256), (256, 128)]:
        centers = rng.integers(0, 256, (cell_count, 2, 1, 1))
        truths.append(((coordinates - centers) ** 2).sum(1).argmin(0) % 3 + 1)
        crops = textures[:, top : top + 256, left : left + 256]
        photos.append(np.choose(truths[-1] - 1, crops).clip(0, 255).astype(np.uint8))
    return photos, generate_line_seeds(truths[0]), truths


def run_multi_otsu(image: Array, classes: int, weight: float) -> Array:
    smooth = restoration.denoise_tv_chambolle(image, weight) if weight else image
    counts, edges = np.histogram(smooth, 64 if classes > 3 else 256)
    labels: Array = np.digitize(
        smooth, filters.threshold_multiotsu(hist=(counts, edges[1:]), classes=classes)
    )
    return labels


def measure_level_errors(data_directory: Path) -> Iterator[list[str]]:
    """Yield the pixel error rates of ceilnet and of the peer at the best of six weights.

    The unit of σ is the spacing between levels.
    """
    rng = np.random.default_rng(7)

    def generate_blobs(classes: int, size: float) -> Array:
        field = ndimage.gaussian_filter(rng.normal(size=(256, 256)), size)
        return np.asarray(np.digitize(field, np.quantile(field, np.arange(1, classes) / classes)))

    coarse, fine, five_level = generate_blobs(3, 8), generate_blobs(3, 3), generate_blobs(5, 14)
    shapes = np.zeros((256, 256), int)
    for index in range(21):
        corner, sides = rng.integers(0, 256, 2), rng.integers(8, 60, 2)
        area = draw.disk(corner, sides[0] / 2, shape=shapes.shape)
        box = tuple(slice(start, start + side) for start, side in zip(corner, sides, strict=True))
        shapes[area if index % 2 else box] = 1 + index % 3
    coffee = np.array(Image.open(data_directory / "samples/coffee.png").convert("L")) / 60
    images: list[tuple[str, Array, Array]] = [
        ("blobs, 3 levels", coarse, coarse),
        ("fine blobs, 3 levels", fine, fine),
        ("blobs, 5 levels", five_level, five_level),
        ("shapes, 4 levels", shapes, shapes),
        ("a photo, 3 levels", coffee, run_multi_otsu(coffee, 3, 0)),
    ]
    for name, clean, truth in images:
        row, classes = [name], int(truth.max()) + 1
        for sigma in (0.3, 0.6, 1, 1.6):
            noisy = clean + rng.normal(0, sigma, clean.shape)
            peers = (
                run_multi_otsu(noisy, classes, sigma * w) for w in (0.4, 0.7, 1, 1.5, 2.2, 3.3)
            )
            peer_error = min(np.mean(labels != truth) for labels in peers)
            row.append(
                f"{np.mean(ceilnet.segment(noisy, classes=classes) != truth):.2%}; {peer_error:.2%}"
            )
        yield row


def generate_speed_cases(data_directory: Path) -> Iterator[BenchmarkCase]:
    photo, seeds, _ = load_examples(data_directory, "object")[4]
    large = [
        np.array(Image.fromarray(a).resize((2052, 1484), resampling))
        for a, resampling in [(photo, 3), (seeds, 0)]
    ]
    for image, image_seeds in [(photo, seeds), (large[0], large[1])]:
        files = {"image": save_array("image", image), "seeds": save_array("seeds", image_seeds)}
        for name, peer in [
            ("OpenCV's GrabCut", run_grabcut),
            ("scikit-image's watershed", run_watershed),
        ]:
            yield BenchmarkCase(
                f"segment, {image.shape[0]:,} x {image.shape[1]:,}",
                name,
                partial(peer, image, image_seeds),
                partial(ceilnet.segment, image, image_seeds),
                lambda actual, expected: (actual == expected).mean() > 0.85,
                {"segment": files},
                [
                    "segment",
                    files["image"],
                    "--seeds",
                    files["seeds"],
                    "-o",
                    get_temporary_path("out.npy"),
                ],
            )
    noisy = photo.mean(2) + np.random.default_rng(0).normal(0, 25, seeds.shape)
    yield BenchmarkCase(
        "segment into 3 levels, 371 x 513",
        "total variation, then multi-Otsu",
        partial(run_multi_otsu, noisy.astype(np.float32), 3, 25),
        partial(ceilnet.segment, noisy, classes=3),
        lambda actual, expected: (actual == expected).mean() > 0.8,
        {"levels": {"image": save_array("image", noisy), "classes": 3}},
        [
            "segment",
            get_temporary_path("image.npy"),
            "--classes",
            3,
            "-o",
            get_temporary_path("out.npy"),
        ],
    )
