import io
from pathlib import Path

import ceilnet
import numpy as np
import pytest
from PIL import Image, ImageDraw

IMAGE = np.random.default_rng(0).normal(0, 0.03, (60, 80)) + (np.arange(80) > 30)
SEEDS = np.zeros((60, 80), np.int32)
SEEDS[20:40, 5], SEEDS[20:40, 70] = 70_000, 4


def test_image_list_gives_labels_of_seed_dtype_for_each_image():
    expected = np.where(IMAGE > 0.5, 4, 70_000)
    first, second = ceilnet.segment([IMAGE, IMAGE.T], SEEDS)
    assert first.dtype == np.int32 and (first == expected).all()
    assert (second == expected.T).mean() > 0.98


def test_classes_split_image_by_intensity():
    assert (ceilnet.segment(IMAGE, classes=2) == (IMAGE > 0.5)).all()


def test_seeds_or_classes_are_required():
    with pytest.raises(ValueError, match="either seeds or classes"):
        ceilnet.segment(IMAGE)


def test_negative_seeds_exclude_their_pixels():
    image, seeds = IMAGE.copy(), SEEDS.copy()
    image[:10], seeds[:10] = 50, -1
    expected = np.where(seeds < 0, -1, np.where(IMAGE > 0.5, 4, 70_000))
    assert (ceilnet.segment(image, seeds) == expected).all()


def test_nan_pixels_have_no_label():
    image = IMAGE.copy()
    image[50:] = np.nan
    labels, classes = ceilnet.segment(image, SEEDS), ceilnet.segment(image, classes=2)
    assert (labels[50:] == 0).all() and (labels[:50] == ceilnet.segment(IMAGE, SEEDS)[:50]).all()
    assert (classes[50:] == 255).all() and (classes[:50] == (IMAGE[:50] > 0.5)).all()


def test_volume_takes_seeds_on_one_slice():
    volume = np.stack([IMAGE] * 70)
    seeds = np.zeros(volume.shape, np.int32)
    seeds[3] = SEEDS
    labels = ceilnet.segment(volume, seeds, spacing=(2, 1, 1))
    assert labels.dtype == np.int32 and (labels == np.where(volume > 0.5, 4, 70_000)).all()


def test_classes_ask_for_ambiguous_axes():
    volume = np.stack([IMAGE] * 60)
    with pytest.raises(ValueError, match="`axes`"):
        ceilnet.segment(volume, classes=2)
    assert (ceilnet.segment(volume[:8], classes=2, axes="ZYX") == (IMAGE > 0.5)).all()


def test_data_bands_are_segmented_together():
    bands = np.random.default_rng(1).normal(0, 0.03, (60, 80, 6))
    bands[..., 4] = IMAGE
    assert (ceilnet.segment(bands, SEEDS) == np.where(IMAGE > 0.5, 4, 70_000)).mean() > 0.99


@pytest.mark.parametrize("quality", [50, 75, 90])
@pytest.mark.parametrize("colors", [("blue", "lime"), ("white", "yellow")])
def test_jpeg_strokes_on_copy_of_photo_give_two_labels(quality, colors):
    photo = Image.open(Path(__file__).parents[2] / "cli/page/coffee.jpg").convert("RGB")
    painted, file = photo.copy(), io.BytesIO()
    width, height = photo.size
    ImageDraw.Draw(painted).line((10, 10, 20, height - 10), colors[0], 5)
    ImageDraw.Draw(painted).line((width // 2, height // 3, width // 2, height // 2), colors[1], 5)
    painted.save(file, "JPEG", quality=quality)
    labels = ceilnet.segment(np.array(photo), np.array(Image.open(file)))
    assert len(np.unique(labels.reshape(-1, 3), axis=0)) == 2


def test_command_reads_palette_indices_as_labels(cli):
    np.save("image.npy", IMAGE)
    seeds = Image.fromarray(np.sign(SEEDS).astype(np.uint8) + (SEEDS == 4))
    seeds.putpalette([255, 255, 255, 255, 0, 0, 0, 255, 0])
    seeds.save("seeds.png")
    cli("segment image.npy --seeds seeds.png -o labels.npy")
    assert (np.load("labels.npy") == 1 + (IMAGE > 0.5)).all()
