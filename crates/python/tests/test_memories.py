import pickle

import ceilnet
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

SIGNS = np.random.default_rng(2).choice([-1, 1], (4, 120))


@pytest.mark.parametrize("rule", ["modern", "projection", "margin", "storkey", "hebb", "bsb"])
@pytest.mark.parametrize("patterns", [SIGNS, SIGNS > 0, SIGNS.astype("f4")])
def test_recall_preserves_cue_shape_and_dtype(rule, patterns):
    memory = pickle.loads(pickle.dumps(ceilnet.Memory(patterns, rule=rule)))
    cues = ceilnet.corrupt(patterns, "flip", 0.1, seed=1)
    original_cues = cues.copy()
    result = memory.recall(cues)
    assert result.states.dtype == patterns.dtype and (result.states == patterns).all()
    assert result.matches.tolist() == [0, 1, 2, 3] and (cues == original_cues).all()
    assert memory.recall(cues[2].tolist()).states.shape == (120,)


def test_cue_that_amplifies_the_noise_of_its_pattern_is_recalled():
    blocks = np.random.default_rng(0).integers(30, 226, (200, 4, 4, 3), np.uint8)
    patterns = ceilnet.corrupt(blocks.repeat(8, 1).repeat(8, 2), "gaussian", 20, seed=0)
    cues = ceilnet.corrupt(patterns[:50], "gaussian", 25, seed=0)
    assert ceilnet.Memory(patterns).recall(cues).matches.tolist() == list(range(50))


def test_exported_weights_and_thresholds_reproduce_trace(photos):
    memory = ceilnet.Memory(photos, rule="projection")
    cue = ceilnet.corrupt(photos, "gaussian", 30)[1]
    run = ceilnet.Network(memory.weights, memory.thresholds).run(cue.ravel(), trace=True)
    states, energies = memory.trace(cue)
    assert (run.trace == states.reshape(len(states), -1)).all() and (states[-1] == photos[1]).all()
    assert run.energies == pytest.approx(energies)


def test_dense_weights_above_size_limit_are_rejected():
    with pytest.raises(ValueError, match="16384"):
        _ = ceilnet.Memory(np.eye(2, 20_000), rule="projection").weights


@pytest.fixture
def edited_memory(photos):
    memory = ceilnet.Memory(photos[:3])
    memory.add(photos[3:5])
    memory.add(photos[5], "last")
    memory.forget(["1", 0])
    return memory


def test_add_and_forget_update_names(edited_memory):
    assert edited_memory.names == ["2", "3", "4", "last"]


def test_masked_values_are_ignored(edited_memory, photos):
    cue, mask = photos[5].astype(float), np.arange(120).reshape(12, 10) < 90
    cue[mask] = np.nan
    assert edited_memory.recall(cue, mask).names == ["last"]


def test_forgotten_pattern_does_not_match(edited_memory, photos):
    assert edited_memory.recall(photos[0]).matches.tolist() == [-1]


def test_resize_accepts_images_of_different_shapes(photos):
    assert ceilnet.Memory([photos[0], photos[1, :5, :, 0]], resize=(4, 6)).shape == (6, 4, 3)


def test_memory_files_interoperate_with_cli_and_safetensors(cli, photos):
    np.save("p.npy", photos)
    cli("store p.npy -o cli.ceil")
    ceilnet.Memory(photos, names=[f"p:{row}" for row in range(6)]).save("python.ceil")
    assert (ceilnet.Memory.load("cli.ceil").patterns == photos).all()
    assert (load_file("python.ceil")["patterns"] == photos).all()
    assert cli("info python.ceil --json") == cli("info cli.ceil --json")


def test_load_of_missing_file_raises_file_not_found(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing.ceil"):
        ceilnet.Memory.load(tmp_path / "missing.ceil")


def test_load_of_other_format_raises_value_error(photos, tmp_path):
    np.save(tmp_path / "p.npy", photos)
    with pytest.raises(ValueError, match="p.npy"):
        ceilnet.Memory.load(tmp_path / "p.npy")


@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", ">u2", "i2", "u4", ">i4", "u8", "i8", "f2", ">f4", "f8"]
)
def test_cli_reads_npy_of_every_numeric_dtype(cli, photos, dtype):
    patterns = (photos // 2).astype(dtype)
    np.save("p.npy", np.asfortranarray(patterns))
    cli("store p.npy -o m.ceil")
    assert (ceilnet.Memory.load("m.ceil").patterns == patterns).all()


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {"progressive": True}),
        ("a.jpg", "L", {}),
        ("a.jpg", "CMYK", {}),
        ("a.gif", "P", {}),
        ("a.png", "1", {}),
    ],
)
def test_cli_decodes_images_like_pillow(cli, photos, name, mode, options):
    Image.fromarray(photos[0]).resize((200, 240)).convert(mode).save(name, **options)
    cli(f"store {name} -o m.ceil")
    (actual,) = ceilnet.Memory.load("m.ceil").patterns
    expected = np.array(Image.open(name).convert("RGB" if actual.ndim == 3 else "L"), float)
    assert np.abs(actual - expected).mean() < 1


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("i4", 255), ("u2", 65535), ("f4", 1)])
def test_filters_preserve_shape_and_dtype(dtype, white):
    clean = np.add.outer(np.arange(40), np.arange(50)) / 150 + 0.2
    noisy = ((clean + np.random.default_rng(0).normal(0, 0.05, clean.shape)) * white).astype(dtype)
    denoised, filled = ceilnet.denoise(noisy.T).T, ceilnet.inpaint(noisy, np.eye(40, 50))
    assert denoised.dtype == filled.dtype == dtype
    assert np.std(denoised / white - clean) < 0.015
    assert ((filled != noisy) <= np.eye(40, 50)).all()


@pytest.mark.parametrize("rule", ["modern", "hebb"])
def test_candidates_and_confidence_reflect_state_at_recall(rule):
    signs = np.random.default_rng(0).choice([-1, 1], (6, 300))
    memory = ceilnet.Memory(signs[:5], rule)
    cues = ceilnet.corrupt(signs, "flip", 0.1)
    result, ranked = memory.recall(cues), memory.recall(cues, top=3)
    # The deferred ranking must not see later changes to the memory or the cues.
    memory.forget(0)
    cues[:] = 1
    assert result.nearest[:5].tolist() == [0, 1, 2, 3, 4]
    assert result.confidence[:5].min() > 0.99 > result.confidence[5]
    assert ranked.top.shape == ranked.top_confidence.shape == (6, 3)
    assert (ranked.nearest == pickle.loads(pickle.dumps(result)).nearest).all()


@pytest.fixture
def block_images():
    blocks = np.random.default_rng(0).normal(size=(4, 12, 18)).repeat(5, 1).repeat(5, 2)
    return (128 + 40 * blocks).clip(0, 255).astype(np.uint8)


def test_rotated_cue_matches_only_with_align(block_images):
    memory, cue = ceilnet.Memory(block_images), np.rot90(block_images[2])
    assert memory.recall(cue[None]).verdicts == ["no-match"]
    assert np.array_equal(memory.recall(cue, align=True).states, block_images[2:3])


def test_align_requires_modern_rule(block_images):
    with pytest.raises(ValueError, match="only the modern rule"):
        ceilnet.Memory(block_images, "projection").recall(np.rot90(block_images[2]), align=True)
