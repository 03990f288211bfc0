"""The command line's handling of files written by NumPy, SciPy, Pillow and tifffile."""

from pathlib import Path

import ceilnet
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from PIL import Image

RNG = np.random.default_rng(0)
RAMP = np.add.outer(np.arange(40), np.arange(50)) * 2 + RNG.integers(0, 30, (40, 50))
MAT_DTYPES = ["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]
SAVEMAT_OPTIONS = [{}, {"do_compression": True}, {"format": "4"}]
WEIGHTS = np.array([[0.0, 1, -2], [0.5, 0, 3], [-2, 4, 0]])


def store_and_load(cli, source):
    cli(f"store {source} -o m.ceil --force")
    return ceilnet.Memory.load("m.ceil")


def test_archive_arrays_are_selected_by_name(cli):
    a, b = RNG.integers(0, 9, (3, 4, 5)), RNG.integers(0, 9, (2, 7))
    np.savez_compressed("one.npz", a)
    np.savez("two.npz", a=a, b=b)
    scipy.io.savemat("two.mat", {"a": a.astype(float), "b": b}, do_compression=True)
    for source, expected in [("one.npz", a), ("two.npz:b", b), ("two.mat:a", a), ("two.mat:b", b)]:
        assert np.array_equal(store_and_load(cli, source).patterns, expected)
    assert "[a, b]" in cli("store two.npz -o n.ceil", 2)


def trace_network(cli, weights):
    cli(f"run --weights {weights} --thresholds 0,0,0 --state 1,1,1 --trace trace.csv")
    return Path("trace.csv").read_text()


@pytest.mark.parametrize("options", SAVEMAT_OPTIONS)
def test_every_numeric_class_is_read(cli, options):
    shape = (3, 7) if "format" in options else (3, 4, 5)
    values = np.random.default_rng(0).integers(0, 3, shape) * 50
    variables = {f"v{index}": values.astype(dtype) for index, dtype in enumerate(MAT_DTYPES)}
    scipy.io.savemat("a.mat", variables, **options)
    for name, expected in variables.items():
        assert np.array_equal(store_and_load(cli, f"a.mat:{name}").patterns, expected), (
            expected.dtype
        )


@pytest.mark.parametrize("options", SAVEMAT_OPTIONS)
def test_sparse_variable_gives_the_same_run_as_dense(cli, options):
    scipy.io.savemat("a.mat", {"W": scipy.sparse.csc_array(WEIGHTS), "dense": WEIGHTS}, **options)
    assert trace_network(cli, "a.mat:W") == trace_network(cli, "a.mat:dense")
    assert "[W, dense]" in cli("graph --weights a.mat --thresholds 0,0,0", 2)


def test_sparse_weights_are_not_made_dense(cli):
    scipy.io.savemat("a.mat", {"W": scipy.sparse.eye_array(100_000, k=1, format="csc")})
    np.save("state.npy", np.ones(100_000))
    cli("run --weights a.mat --neuron bipolar --state state.npy --trace trace.csv")
    assert Path("trace.csv").read_text().endswith(",1" * 100_000 + "\n")


def test_sparse_patterns_are_stored(cli):
    patterns = np.random.default_rng(0).random((4, 30)) < 0.3
    scipy.io.savemat("a.mat", {"patterns": scipy.sparse.csc_array(patterns)})
    scipy.io.mmwrite("a.mtx", scipy.sparse.coo_array(patterns.astype(int)))
    scipy.io.mmwrite("dense.mtx", patterns.astype(float))
    for source in ["a.mat", "a.mtx", "dense.mtx"]:
        assert np.array_equal(store_and_load(cli, source).patterns, patterns)


def test_struct_is_listed_and_rejected_by_name(cli):
    scipy.io.savemat("a.mat", {"net": {"W": WEIGHTS}, "x": WEIGHTS, "note": "text"})
    assert "[net, x]" in cli("store a.mat -o m.ceil", 2)
    assert '"net" is a struct' in cli("store a.mat:net -o m.ceil", 2)


def test_scipy_sparse_npz_is_rejected_by_name(cli):
    scipy.sparse.save_npz("a.npz", scipy.sparse.csr_array(WEIGHTS))
    assert "save_npz" in cli("store a.npz -o m.ceil", 2)


def test_oversized_array_is_rejected_from_header(cli):
    with open("big.npy", "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (2_000_000, 2000)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "the limits are" in cli("store big.npy -o m.ceil", 2)
    assert "the limit is" in cli("run --weights big.npy --state 0", 2)


def test_nonzero_boolean_bytes_are_true(cli):
    np.save("flags.npy", (255 * np.eye(4, dtype="u1")).view(bool))
    assert np.array_equal(store_and_load(cli, "flags.npy").patterns, np.eye(4))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u1"])
def test_bigtiff_values_are_read_exactly(cli, dtype):
    tifffile.imwrite("in.tif", RAMP.astype(dtype), bigtiff=True)
    assert np.array_equal(store_and_load(cli, "in.tif").patterns[0], RAMP)


def test_float_tiffs_use_common_scale(cli):
    a = RNG.normal(size=(16, 16)).astype("f4")
    tifffile.imwrite("a.tif", a)
    tifffile.imwrite("b.tif", 10 * a + 5)
    assert np.array_equal(store_and_load(cli, "a.tif b.tif").patterns, [a, 10 * a + 5])
    assert "tif" in cli("recall m.ceil b.tif -o out.png", 2).lower()


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.webp", "a.png"])
def test_multi_frame_image_is_rejected_with_frame_count(cli, name):
    first, *other_frames = [Image.fromarray((RAMP + 9 * n).astype("u1")) for n in range(3)]
    first.save(name, save_all=True, append_images=other_frames)
    expected = "3 slices" if name == "a.tif" else "3 frames"
    assert expected in cli(f"store {name} -o m.ceil", 2)


@pytest.mark.parametrize("name", ["a.bmp", "a.gif"])
def test_gray_palette_image_loads_as_grayscale(cli, name):
    Image.fromarray(RAMP.astype("u1")).save(name)
    assert store_and_load(cli, name).shape == RAMP.shape


def test_ambiguous_text_files_require_shape(cli):
    for name in "ab":
        np.savetxt(f"{name}.txt", RNG.integers(0, 2, (5, 4)), "%d")
    assert "--shape 5x4" in cli("store a.txt b.txt -o m.ceil", 2)
    assert store_and_load(cli, "a.txt b.txt --shape 5x4").patterns.shape == (2, 5, 4)
