"""The image files of `denoise`, `inpaint` and `segment`, compared with Pillow and tifffile."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

HEIGHT, WIDTH = 40, 50
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
ORIENTATION, MAKE, EXIF_IFD, GPS_IFD, DATE_TAKEN = 274, 271, 34665, 34853, 36867
GEOTIFF_TAGS = [(33550, "d", 3, (30.0, 30.0, 0.0)), (33922, "d", 6, (0, 0, 0, 4e5, 5e6, 0))]


def copy_image(cli, source, target, expected_status=0):
    """Pass an image through `denoise` with a noise level that changes no pixel."""
    return cli(f"denoise {source} -o {target} --sigma 0", expected_status, "stderr")


def decode_image(cli, source):
    copy_image(cli, source, "decoded.npy")
    return np.load("decoded.npy")


def draw_values(dtype, *channel_shape):
    rng, shape = np.random.default_rng(0), (HEIGHT, WIDTH, *channel_shape)
    if np.dtype(dtype).kind == "f":
        return rng.normal(290, 40, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def draw_photo():
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    return Image.fromarray(np.dstack([5 * y, 4 * x, 2 * (x + y)]).astype("u1"))


def assert_identical(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "bigtiff": True, "rowsperstrip": 7},
        {"tile": (16, 32), "compression": "zlib", "planarconfig": "separate"},
        {"tile": (32, 16), "compression": "lzma"},
    ],
)
def test_tiff_keeps_dtype_values_and_bands(cli, dtype, options):
    values = draw_values(dtype, 5)
    if options.get("planarconfig"):
        values = np.moveaxis(values, 2, 0)
    options = {"planarconfig": "contig", **options}
    tifffile.imwrite("in.tif", values, photometric="minisblack", **options)
    copy_image(cli, "in.tif", "out.tif")
    assert_identical(tifffile.imread("out.tif"), values)


@pytest.mark.parametrize(
    ("channel_count", "photometric", "extra_samples"),
    [
        (4, "rgb", ["unspecified"]),
        (4, "rgb", ["assocalpha"]),
        (5, "rgb", ["unspecified", "unassalpha"]),
        (2, "minisblack", ["unassalpha"]),
        (2, "miniswhite", ["unspecified"]),
        (4, "separated", []),
    ],
)
def test_tiff_keeps_channel_roles(cli, channel_count, photometric, extra_samples):
    values = draw_values("u2", channel_count)
    tifffile.imwrite("in.tif", values, photometric=photometric, extrasamples=extra_samples)
    copy_image(cli, "in.tif", "out.tif")
    with tifffile.TiffFile("in.tif") as source, tifffile.TiffFile("out.tif") as output:
        assert_identical(output.asarray(), values)
        assert output.pages[0].photometric == source.pages[0].photometric
        assert output.pages[0].extrasamples == source.pages[0].extrasamples


@pytest.mark.parametrize(
    ("mode", "compression", "tags"),
    [
        ("1", "tiff_ccitt", {}),
        ("1", "group3", {}),
        ("1", "group3", {292: 5}),  # Two-dimensional coding, with fill bits.
        ("1", "group4", {}),
        ("1", "group4", {266: 2}),  # FillOrder.
        ("1", "raw", {262: 0}),  # WhiteIsZero.
        ("L", "packbits", {}),
        ("P", "tiff_lzw", {}),
        ("LA", "tiff_adobe_deflate", {}),
        ("RGB", "tiff_lzw", {317: 2}),  # The horizontal predictor.
        ("F", "tiff_adobe_deflate", {317: 3}),  # The floating-point predictor.
        ("RGB", "zstd", {}),
        ("RGB", "jpeg", {}),
        ("YCbCr", "jpeg", {}),
        ("YCbCr", "tiff_lzw", {}),
    ],
)
def test_tiff_decodes_as_in_pillow(cli, mode, compression, tags):
    draw_photo().convert(mode).save("in.tif", compression=compression, tiffinfo=tags)
    reference_mode = {"1": "L", "P": "RGB", "YCbCr": "RGB"}.get(mode, mode)
    expected = np.asarray(Image.open("in.tif").convert(reference_mode), float)
    tolerance = 3 if compression == "jpeg" or mode == "YCbCr" else 0
    assert abs(decode_image(cli, "in.tif") - expected).max() <= tolerance


def test_unsupported_tiff_is_named_in_error(cli):
    draw_photo().convert("LAB").save("in.tif")
    assert "PhotometricInterpretation 8" in copy_image(cli, "in.tif", "out.tif", 2)


def test_truncated_tiff_is_rejected(cli):
    tifffile.imwrite("in.tif", draw_values("u2"), rowsperstrip=10)
    Path("in.tif").write_bytes(Path("in.tif").read_bytes()[:-100])
    assert "truncated" in copy_image(cli, "in.tif", "out.tif", 2)


def test_denoise_keeps_scale_of_float_tiff(cli):
    clean = 290 + np.asarray(draw_photo())[..., 2] / 50
    noisy = np.random.default_rng(0).normal(clean, 0.3).astype("f4")
    tifffile.imwrite("in.tif", noisy)
    cli("denoise in.tif -o out.tif")
    output = tifffile.imread("out.tif")
    assert output.dtype == "f4"
    assert np.sqrt(np.mean((output - clean) ** 2)) < 0.1


@pytest.mark.parametrize("dtype", DTYPES)
def test_inpaint_changes_only_masked_pixels(cli, dtype):
    values, mask = draw_values(dtype), np.zeros((HEIGHT, WIDTH), bool)
    mask[10:13, 5:30] = True
    tifffile.imwrite("in.tif", values)
    Image.fromarray(mask).save("mask.png")
    cli("inpaint in.tif --mask mask.png -o out.tif")
    output = tifffile.imread("out.tif")
    assert_identical(output[~mask], values[~mask])
    assert (output[mask] != values[mask]).mean() > 0.9


@pytest.mark.parametrize(
    ("values", "target", "expected_message"),
    [
        (draw_values("f4"), "out.png", "float32 values, only integers from 0 to 65535: use .tif"),
        (draw_values("i8"), "out.png", "int64 values from -"),
        (draw_values("u2"), "out.jpg", "only integers from 0 to 255: use .png"),
        (draw_values("u1", 4), "out.jpg", "JPEG cannot store transparency: use .png"),
        (draw_values("u1", 3), "out.gif", "more than 256 colours: use .png"),
        (draw_values("u1", 3), "out.pgm", "PGM cannot store colour: use .png"),
        (draw_values("u1", 5), "out.png", "5 bands of data: use .tif"),
    ],
)
def test_format_that_cannot_store_values_is_refused(cli, values, target, expected_message):
    np.save("in.npy", values)
    assert expected_message in copy_image(cli, "in.npy", target, 2)
    assert not Path(target).exists()


def test_rgb_image_with_equal_channels_stays_rgb_and_gray(cli):
    Image.fromarray(draw_values("u1") // 8 + 100).convert("RGB").save("in.png")
    cli("denoise in.png -o out.png --sigma 9")
    output = np.asarray(Image.open("out.png"))
    assert_identical(output, output[..., [0, 0, 0]])


@pytest.mark.parametrize("extension", ["png", "tif"])
def test_bilevel_image_stays_bilevel(cli, extension):
    source = draw_photo().convert("1")
    source.save(f"in.{extension}")
    copy_image(cli, f"in.{extension}", f"out.{extension}")
    assert_identical(np.asarray(Image.open(f"out.{extension}")), np.asarray(source))


@pytest.mark.parametrize("max_value", [100, 4095, 60_001])
def test_pgm_keeps_maxval(cli, max_value):
    samples = (draw_values("u2") % (max_value + 1)).astype(">u2" if max_value > 255 else "u1")
    content = f"P5\n{WIDTH} {HEIGHT}\n{max_value}\n".encode() + samples.tobytes()
    Path("in.pgm").write_bytes(content)
    copy_image(cli, "in.pgm", "out.pgm")
    assert Path("out.pgm").read_bytes() == content


@pytest.mark.parametrize("source", ["in.png", "in.jpg", "in.tif"])
@pytest.mark.parametrize("target", ["out.png", "out.jpg", "out.tif", "out.webp"])
def test_denoise_keeps_profile_resolution_and_exif(cli, source, target):
    exif, profile = Image.Exif(), SRGB_PROFILE + bytes(70_000)
    exif[MAKE] = "Camera Ltd"
    exif[EXIF_IFD], exif[GPS_IFD] = {DATE_TAKEN: "2020:01:02 03:04:05"}, {2: (48.0, 51.0, 29.5)}
    draw_photo().save(source, icc_profile=profile, dpi=(300, 150), exif=exif.tobytes())
    assert "warning" not in cli(f"denoise {source} -o {target} --sigma 9", stream="stderr")
    output = Image.open(target)
    exif = output.getexif()
    assert output.info["icc_profile"] == profile
    dpi = output.info.get("dpi") or (exif[282], exif[283])
    assert [float(value) for value in dpi] == pytest.approx([300, 150], abs=0.02)
    assert exif[MAKE] == "Camera Ltd"
    assert exif.get_ifd(EXIF_IFD)[DATE_TAKEN] == "2020:01:02 03:04:05"
    assert exif.get_ifd(GPS_IFD)[2] == (48.0, 51.0, 29.5)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_gray_image_with_rgb_profile_keeps_both(cli, name):
    draw_photo().convert("L").save(name, icc_profile=SRGB_PROFILE)
    copy_image(cli, name, f"out-{name}")
    output = Image.open(f"out-{name}")
    assert (output.mode, output.info["icc_profile"]) == ("L", SRGB_PROFILE)


def test_png_keeps_gamma_primaries_and_text(cli):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 55_556))
    chunks.add(b"cHRM", struct.pack(">8I", *range(10_000, 90_000, 10_000)))
    chunks.add_text("Author", "Åsa")
    draw_photo().save("in.png", pnginfo=chunks)
    copy_image(cli, "in.png", "out.png")
    assert Image.open("out.png").info == Image.open("in.png").info
    assert "cannot store the input's gamma, colour primaries" in copy_image(
        cli, "in.png", "out.jpg"
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("extension", ["png", "tif"])
def test_output_is_upright(cli, extension, orientation):
    photo = draw_photo()
    exif = photo.getexif()
    exif[ORIENTATION] = orientation
    photo.save(f"in.{extension}", exif=exif, dpi=(300, 150))
    copy_image(cli, f"in.{extension}", "out.tif")
    with tifffile.TiffFile("out.tif") as output:
        assert_identical(output.asarray(), np.asarray(ImageOps.exif_transpose(photo)))
        assert ORIENTATION not in output.pages[0].tags
        expected = (150, 300) if orientation >= 5 else (300, 150)
        assert output.pages[0].resolution == pytest.approx(expected, abs=0.02)


def test_exif_thumbnail_is_not_copied(cli):
    thumbnail = io.BytesIO()
    draw_photo().save(thumbnail, "jpeg")
    # The main directory has a Make, and points to a second one that locates the thumbnail.
    exif = struct.pack("<4sI HHHI4sI", b"II*\0", 8, 1, MAKE, 2, 4, b"Cam\0", 26)
    exif += struct.pack("<H HHII HHII I", 2, 513, 4, 1, 56, 514, 4, 1, thumbnail.tell(), 0)
    draw_photo().save("in.jpg", exif=b"Exif\0\0" + exif + thumbnail.getvalue())
    copy_image(cli, "in.jpg", "out.jpg")
    output = Image.open("out.jpg")
    assert output.getexif()[MAKE] == "Cam"
    assert b"\xff\xd8" not in output.info["exif"]


def test_imagej_calibration_reaches_result_and_labels(cli):
    options = {"imagej": True, "resolution": (1 / 0.65, 1 / 0.65), "metadata": {"unit": "um"}}
    tifffile.imwrite("in.tif", draw_values("u2"), **options)
    copy_image(cli, "in.tif", "out.tif")
    cli("segment in.tif --classes 2 -o labels.tif")
    for name in ["out.tif", "labels.tif"]:
        with tifffile.TiffFile(name) as output:
            assert output.imagej_metadata["unit"] == "um"
            assert output.pages[0].resolution == pytest.approx((1 / 0.65,) * 2)


def test_geotiff_tags_reach_result_and_labels(cli):
    tags = [*GEOTIFF_TAGS, (42113, "s", 0, "0")]
    tifffile.imwrite("in.tif", draw_values("u2"), extratags=tags)
    copy_image(cli, "in.tif", "out.tif")
    cli("segment in.tif --classes 2 -o labels.tif")
    for name, has_no_data_value in [("out.tif", True), ("labels.tif", False)]:
        with tifffile.TiffFile(name) as output:
            tags = output.pages[0].tags
            assert all(tags[code].value == value for code, _, _, value in GEOTIFF_TAGS)
            assert (42113 in tags) == has_no_data_value
    assert "GeoTIFF" in copy_image(cli, "in.tif", "out.png")


@pytest.mark.parametrize("command", ["denoise in.png --sigma 9", "segment in.png --classes 2"])
def test_existing_file_in_output_directory_needs_force(cli, command):
    draw_photo().save("in.png")
    Path("out").mkdir()
    Path("out/in.png").write_text("unrelated")
    assert "--force" in cli(f"{command} -o out", 2)
    assert Path("out/in.png").read_text() == "unrelated"
    cli(f"{command} -o out --force")
    assert Image.open("out/in.png").size == (WIDTH, HEIGHT)
