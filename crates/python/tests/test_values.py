"""Exactness of stored values, and atomicity of edits."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import ceilnet
import numpy as np
import pytest
from PIL import Image

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "patterns",
    [
        RNG.dirichlet(np.ones(5000), 50),
        RNG.uniform(-1, 1, (20, 64)).astype("f4"),
        RNG.normal(0, 1e6, (20, 3, 8, 8)),
        RNG.integers(-1000, 3000, (20, 64)),
    ],
)
def test_stored_recall_is_exact(patterns):
    result = ceilnet.Memory(patterns).recall(patterns)
    assert result.matches.tolist() == list(range(len(patterns)))
    assert result.states.tobytes() == patterns.tobytes()


def generate_bit_patterns(rng, dtype, shape):
    """Return finite values with random bits, which span the dtype's entire range."""
    values = np.frombuffer(rng.bytes(8 * int(np.prod(shape))), dtype)[: np.prod(shape)]
    return np.where(np.isfinite(values), values, 0).astype(dtype).reshape(shape)


@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
)
def test_patterns_keep_bits_and_dtype_through_edits(dtype, tmp_path):
    rng = np.random.default_rng(1)
    small = (100 * rng.random((3, 40))).astype(dtype)
    wide = generate_bit_patterns(rng, dtype, (3, 40))
    memory = ceilnet.Memory(small)
    memory.add(wide)
    memory.save(tmp_path / "m.ceil")
    memory = pickle.loads(pickle.dumps(ceilnet.Memory.load(tmp_path / "m.ceil")))
    memory.forget([0, 4])
    expected = np.concatenate([small[1:], wide[::2]])
    for actual in [memory.patterns, memory.recall(expected).states]:
        assert actual.dtype == dtype and actual.tobytes() == expected.tobytes()


def test_boolean_patterns_stay_boolean():
    assert ceilnet.Memory(np.eye(3, dtype=bool)).patterns.dtype == bool


def test_wide_integers_beside_floats_are_not_rounded():
    integers, floats = np.array([2**62 + 1, 5, -7]), np.array([0.1, 2.5, 3.5], "f4")
    memory = ceilnet.Memory([integers, floats])
    assert memory.patterns.tolist() == [integers.tolist(), floats.tolist()]
    assert memory.get_pattern(-1).dtype == "f4" and memory.get_pattern("0").dtype == "i8"


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="long double is float64")
def test_long_doubles_that_float64_would_round_are_rejected():
    with pytest.raises(ValueError, match="would be rounded"):
        ceilnet.Memory(np.ones((2, 3), np.longdouble) / 3)


def test_patterns_that_differ_by_less_than_a_level_stay_distinct():
    patterns = [[0.1, 1e9], [0.1 + 1e-15, 1e9], [0.2, 1e9]]
    assert ceilnet.Memory(patterns).recall(patterns).states.tolist() == patterns


@pytest.mark.parametrize(
    "call",
    [
        ceilnet.Memory,
        lambda values: ceilnet.Memory(list(values)),
        lambda values: ceilnet.Memory(np.eye(3)).add(values),
        lambda values: ceilnet.Memory(np.eye(3)).recall(values),
        lambda values: ceilnet.Memory(np.eye(3)).trace(values[0]),
        lambda values: ceilnet.Memory(np.eye(3)).as_levels(values),
        lambda values: ceilnet.corrupt(values, "flip", 0.5),
        lambda values: ceilnet.Network(values, np.zeros((1, 3))),
        ceilnet.solve,
    ],
)
def test_masked_values_are_not_read_as_data(call):
    with pytest.raises(TypeError, match="masked"):
        call(np.ma.masked_equal([[0, -999, 1], [-999, 0, 1], [1, 1, 0]], -999))


def test_palette_image_is_stored_as_colors():
    image = Image.fromarray(RNG.integers(0, 256, (8, 8, 3), dtype="u1")).quantize(16)
    memory = ceilnet.Memory([image])
    assert np.array_equal(memory.patterns[0], image.convert("RGB"))
    assert memory.recall(image).verdicts == ["stored"]


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "HSV"])
def test_other_color_space_is_read_as_rgb(mode):
    image = Image.fromarray(RNG.integers(0, 256, (8, 8, 3), dtype="u1")).convert(mode)
    assert np.array_equal(ceilnet.Memory([image]).patterns[0], image.convert("RGB"))


def test_pattern_index_error_names_the_index_and_the_count():
    memory = ceilnet.Memory([[1, -1], [1, 1]])
    for method in (memory.get_pattern, memory.forget):
        with pytest.raises(IndexError, match="index 9 is out of range for 2 patterns"):
            method(9)


def test_recall_resizes_cues_of_mixed_sizes():
    images = [RNG.integers(0, 256, (*size, 3), dtype="u1") for size in [(20, 30), (31, 17), (9, 9)]]
    memory = ceilnet.Memory(images, resize=(12, 10))
    result = memory.recall(images, top=2)
    assert result.matches.tolist() == result.top[:, 0].tolist() == [0, 1, 2]
    assert np.array_equal(result.states, memory.patterns)
    assert np.array_equal(memory.as_levels(images), memory.as_levels())


def test_corrupt_reads_the_first_axis_as_patterns():
    corrupted = ceilnet.corrupt(np.ones((5, 4, 3), "u1"), "occlusion", 0.5)
    assert not corrupted[:, :2].any() and corrupted[:, 2:].all()


def test_merging_at_explicit_levels_is_a_warning():
    with pytest.warns(UserWarning, match="differ, but are alike"):
        ceilnet.Memory([[0, 250], [1, 255]], levels=2)


def test_binary_recall_is_independent_of_value_scale():
    patterns = RNG.integers(0, 2, (30, 12, 12))
    cues = np.concatenate([patterns ^ (RNG.random(patterns.shape) < 0.3), 1 - patterns[:, ::-1]])
    ones, bytes_ = ceilnet.Memory(patterns), ceilnet.Memory(255 * patterns)
    assert bytes_.levels == 2
    assert bytes_.recall(255 * cues).matches.tolist() == ones.recall(cues).matches.tolist()


@pytest.mark.parametrize("noise", ["salt-pepper", "flip", "random", "gaussian"])
@pytest.mark.parametrize("dtype", ["i2", "f2"])
def test_corrupt_stays_within_dtype_range(noise, dtype):
    patterns = RNG.integers(0, 4096, (5, 100)).astype(dtype)
    corrupted = ceilnet.corrupt(patterns, noise, 1e5 if noise == "gaussian" else 0.5)
    assert corrupted.dtype == dtype and np.isfinite(corrupted).all() and corrupted.min() >= 0


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
@pytest.mark.parametrize("delay", [0.001, 0.02, 0.08])
def test_add_is_atomic_when_interrupted_by_reentrant_handler(delay):
    patterns = RNG.integers(0, 256, (40_000, 512), dtype="u1")
    memory, observed_lengths = ceilnet.Memory(patterns[:10]), []

    def handle_alarm(*_):
        observed_lengths.append(len(memory))
        raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGALRM, handle_alarm)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, delay)
        memory.add(patterns[10:])
        threading.Event().wait(5)
    signal.signal(signal.SIGALRM, previous_handler)
    assert observed_lengths == [len(memory)] and len(memory) in (10, 40_000)
    assert memory.recall(patterns[len(memory) - 1]).matches.tolist() == [len(memory) - 1]


def test_concurrent_adds_are_all_committed():
    patterns = RNG.integers(0, 256, (41, 4096))
    memory = ceilnet.Memory(patterns[:1])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: memory.add(patterns[i], f"p{i}"), range(1, 41)))
    assert memory.recall(patterns[1:]).names == [f"p{i}" for i in range(1, 41)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_child_forked_during_recall_can_add():
    patterns = RNG.integers(0, 256, (2000, 1024))
    memory = ceilnet.Memory(patterns[1:])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(memory.recall, 255 - patterns[:300])
        threading.Event().wait(0.02)
        if (child := os.fork()) == 0:
            signal.alarm(20)
            memory.add(patterns[0])
            os._exit(len(memory) - 2000)
        assert os.waitpid(child, 0)[1] == 0
