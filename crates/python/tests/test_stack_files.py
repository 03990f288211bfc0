"""Compares the reading and writing of TIFF stacks with tifffile."""

import os
import subprocess
from pathlib import Path

import ceilnet
import numpy as np
import pytest
import tifffile

GRAY = {"photometric": "minisblack"}
CALIBRATION = {"resolution": (4, 4), "metadata": {"axes": "ZYX", "spacing": 1.5, "unit": "um"}}


def draw_values(shape, dtype="u2"):
    return (np.random.default_rng(0).random(shape) * 250).astype(dtype)


def describe_axes(axes, **options):
    return {"metadata": {"axes": axes}, **options}


def read_error(arguments):
    process = subprocess.run(
        [os.environ["CEILNET"], *arguments.split()], capture_output=True, text=True
    )
    assert process.returncode == 2
    return process.stderr


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "order"),
    [
        ((5, 6, 7), "u2", {"metadata": None}, (0, 1, 2)),
        ((5, 6, 7), "i4", {"compression": "zlib", "bigtiff": True}, (0, 1, 2)),
        ((5, 20, 40), "f2", {"tile": (16, 16), "byteorder": ">"}, (0, 1, 2)),
        ((5, 6, 7), "f8", {"truncate": True}, (0, 1, 2)),
        ((5, 6, 7), "u1", {"metadata": None, "description": "free text"}, (0, 1, 2)),
        ((5, 6, 7, 3), "u1", {"photometric": "rgb"}, (0, 1, 2, 3)),
        ((5, 3, 6, 7), "u1", {"photometric": "rgb", "planarconfig": "separate"}, (0, 2, 3, 1)),
        ((2, 5, 6, 7), "u2", describe_axes("CZYX", **GRAY), (1, 2, 3, 0)),
        ((9, 6, 7), "u2", {"imagej": True}, (0, 1, 2)),
        ((2, 6, 7), "u2", describe_axes("CYX", imagej=True), (1, 2, 0)),
        ((5, 6, 7), "f4", describe_axes("TYX", imagej=True, byteorder=">"), (0, 1, 2)),
        ((5, 2, 6, 7), "u1", describe_axes("ZCYX", imagej=True, truncate=True), (0, 2, 3, 1)),
        ((3, 5, 2, 6, 7), "u2", describe_axes("TZCYX", imagej=True), (0, 1, 3, 4, 2)),
        ((5, 2, 3, 6, 7), "u2", describe_axes("ZCTYX", ome=True, **GRAY), (2, 0, 3, 4, 1)),
        ((5, 6, 7, 3), "u1", describe_axes("ZYXS", ome=True), (0, 1, 2, 3)),
    ],
)
def test_stack_keeps_values_and_structure(cli, shape, dtype, options, order):
    values = draw_values(shape, dtype)
    tifffile.imwrite("in.tif", values, **options)
    cli("denoise in.tif --sigma 0 -o out.tif")
    with tifffile.TiffFile("in.tif") as source, tifffile.TiffFile("out.tif") as output:
        assert output.asarray().dtype == values.dtype
        np.testing.assert_array_equal(output.asarray(), values, strict=True)
        if source.pages[0].description:
            assert output.pages[0].description == source.pages[0].description
    cli("denoise in.tif --sigma 0 -o out.npy")
    expected = values.transpose(order)
    # Frames are concatenated along Z.
    expected = expected.reshape(-1, *expected.shape[2:]) if len(shape) == 5 else expected
    np.testing.assert_array_equal(np.load("out.npy"), expected)


def test_pages_written_one_at_a_time_form_stack(cli):
    values = draw_values((5, 6, 7))
    with tifffile.TiffWriter("in.tif") as writer:
        for page in values:
            writer.write(page)
    cli("denoise in.tif --sigma 0 -o out.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), values)


@pytest.mark.parametrize(("shape", "dtype"), [((5, 6, 7), "i8"), ((5, 6, 7, 3), "u1")])
def test_array_becomes_imagej_stack_with_spacing(cli, shape, dtype):
    np.save("in.npy", draw_values(shape, dtype))
    cli(f"denoise in.npy --sigma 0 --axes {'ZYXC'[: len(shape)]} --spacing 2,0.5,0.25 -o out.tif")
    with tifffile.TiffFile("out.tif") as output:
        np.testing.assert_array_equal(output.asarray(), np.load("in.npy"), strict=True)
        assert output.series[0].axes.startswith("ZYX")
        assert (output.imagej_metadata["spacing"], output.pages[0].resolution) == (2, (4, 2))


@pytest.mark.parametrize("command", ["denoise --sigma 9", "inpaint --mask mask.tif"])
def test_calibration_reaches_result(cli, command):
    values = draw_values((5, 16, 17))
    tifffile.imwrite("in.tif", values, imagej=True, **CALIBRATION)
    tifffile.imwrite("mask.tif", values > 200)
    cli(f"{command} in.tif -o out.tif")
    with tifffile.TiffFile("out.tif") as output:
        assert (output.imagej_metadata["spacing"], output.imagej_metadata["unit"]) == (1.5, "um")
        assert output.pages[0].resolution == (4, 4)
        assert (output.asarray() != values).any()


def test_labels_keep_calibration(cli):
    metadata = {"axes": "ZCYX", "spacing": 1.5, "unit": "um", "min": 3}
    values = draw_values((5, 2, 16, 17))
    tifffile.imwrite("in.tif", values, imagej=True, resolution=(4, 4), metadata=metadata)
    cli("segment in.tif --classes 2 -o labels.tif")
    with tifffile.TiffFile("labels.tif") as output:
        assert (output.series[0].axes, output.series[0].shape) == ("ZYX", (5, 16, 17))
        assert (output.imagej_metadata["spacing"], output.imagej_metadata["unit"]) == (1.5, "um")
        assert "min" not in output.imagej_metadata


def test_python_agrees_with_command(cli):
    values = np.random.default_rng(0).normal(100, 5, (4, 40, 41)).astype("f4")
    np.save("in.npy", values)
    cli("denoise in.npy -o out.npy")
    denoised, noise = ceilnet.denoise(values, return_noise=True)
    np.testing.assert_array_equal(denoised, np.load("out.npy"), strict=True)
    np.testing.assert_array_equal(denoised, ceilnet.denoise(values, axes="ZYX"))
    assert noise.sigma == pytest.approx(5, rel=0.1)
    assert noise.gain is None
    with pytest.raises(ValueError, match="set `axes`"):
        ceilnet.denoise(values.transpose(1, 0, 2))


def test_ome_and_imagej_spacing_equal_the_flag(cli):
    values = draw_values((5, 16, 17), "f4")
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 1500}
    metadata = {"axes": "ZYX", "PhysicalSizeZUnit": "nm", **sizes}
    tifffile.imwrite("ome.tif", values, ome=True, metadata=metadata)
    tifffile.imwrite("imagej.tif", values, imagej=True, **CALIBRATION)
    np.save("in.npy", values)
    results = []
    for source in ["in.npy --spacing 6,1,1", "ome.tif", "imagej.tif", "in.npy"]:
        cli(f"denoise {source} --sigma 70 -o out.npy")
        results.append(np.load("out.npy"))
    matches = [np.allclose(result, results[0], atol=0.01) for result in results]
    assert matches == [True, True, True, False]


def test_axes_flag_turns_color_planes_into_slices(cli):
    values = draw_values((3, 6, 7))
    tifffile.imwrite("in.tif", values, photometric="rgb", planarconfig="separate")
    cli("denoise in.tif --sigma 0 --axes ZYX -o out.npy")
    cli("denoise in.tif --sigma 0 --axes ZYX -o out.tif")
    np.testing.assert_array_equal(np.load("out.npy"), values)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), values)


@pytest.mark.usefixtures("cli")
def test_stack_is_refused_where_one_image_is_needed():
    tifffile.imwrite("in.tif", draw_values((5, 6, 7)), imagej=True, truncate=True, **CALIBRATION)
    for command in ["store in.tif -o m.ceil", "corrupt in.tif --noise gaussian:5 -o out.tif"]:
        assert "in.tif: it is a stack of 5 slices" in read_error(command)
    assert "use .tif or .npy" in read_error("denoise in.tif -o out.png")


@pytest.mark.usefixtures("cli")
def test_invalid_stacks_are_refused():
    tifffile.imwrite("in.tif", draw_values((5, 60, 70)), imagej=True, truncate=True, **CALIBRATION)
    Path("in.tif").write_bytes(Path("in.tif").read_bytes()[:-100])
    assert "truncated" in read_error("denoise in.tif -o out.tif")
    with tifffile.TiffWriter("in.tif") as writer:
        writer.write(draw_values((6, 7)))
        writer.write(draw_values((7, 6)))
    assert "page 2 differs from page 1" in read_error("denoise in.tif -o out.tif")
    np.save("in.npy", draw_values((8, 8, 8)))
    assert "use --axes" in read_error("denoise in.npy -o out.npy")
    assert "`spacing` must be" in read_error("denoise in.npy --axes zyx --spacing 0,1,1 -o o.npy")
