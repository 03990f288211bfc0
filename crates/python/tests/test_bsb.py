"""Brain-State-in-a-Box memories, against the equations ΔW = αxxᵀ and x ← clip(Wx)."""

import json
import pickle

import ceilnet
import numpy as np
import pytest

REALS = np.random.default_rng(0).uniform(-0.6, 0.9, (3, 8))
CORNERS = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])
CUE = [0.7, 0.2, -0.1, -0.9]
PARAMETERS = {"learning_rate": 0.05, "epochs": 12, "initial_range": 0}


@pytest.mark.parametrize("patterns", [REALS, REALS.astype("f4"), REALS.reshape(3, 2, 4), CORNERS])
def test_weights_are_sum_of_outer_products(patterns):
    memory = ceilnet.Memory(patterns, rule="bsb", **PARAMETERS)
    rows = patterns.reshape(len(patterns), -1).astype(float)
    assert memory.weights == pytest.approx(0.05 * 12 * rows.T @ rows, abs=1e-13)
    assert memory.patterns.dtype == patterns.dtype and (memory.patterns == patterns).all()


@pytest.mark.parametrize("patterns", [REALS[:, :4], CORNERS])
def test_trace_recall_and_network_follow_update_equation(patterns):
    memory = ceilnet.Memory(patterns, rule="bsb", **PARAMETERS)
    states = memory.trace(CUE).states
    assert states[0].tolist() == CUE and len(states) > 2
    assert states[1:] == pytest.approx((states[:-1] @ memory.weights).clip(-1, 1), abs=1e-12)
    assert memory.recall(CUE).states == pytest.approx(states[-1], abs=1e-8)
    network = pickle.loads(pickle.dumps(memory.network))
    assert network.neuron == "bsb" and (network.run(CUE, trace=True).trace == states).all()


def test_trace_is_in_units_of_patterns():
    cue = np.array(CUE)
    expected = ceilnet.Memory(CORNERS, rule="bsb").trace(cue).states
    states = ceilnet.Memory(255 * (CORNERS > 0), rule="bsb").trace(127.5 * (cue + 1)).states
    assert states == pytest.approx(127.5 * (expected + 1))


def test_command_and_python_write_equal_files(cli):
    np.save("patterns.npy", REALS)
    cli("store patterns.npy -o cli.ceil --rule bsb --learning-rate 0.25 --epochs 7")
    names = [f"patterns:{index}" for index in range(3)]
    memory = ceilnet.Memory(REALS, rule="bsb", learning_rate=0.25, epochs=7, names=names)
    loaded = ceilnet.Memory.load("cli.ceil")
    assert pickle.dumps(loaded) == pickle.dumps(memory) and (loaded.weights == memory.weights).all()
    assert json.loads(cli("info cli.ceil --json"))["parameters"] == memory.parameters


@pytest.mark.parametrize(
    ("patterns", "parameters", "message"),
    [
        (2 * REALS, {}, "numbers from -1 to 1"),
        (REALS, {"learning_rate": -1}, "`learning_rate` must be finite and non-negative, got -1"),
        (REALS, {"epochs": 2.5}, "`epochs` must be a non-negative integer"),
        (REALS, {"beta": 2}, "no parameter `beta`"),
    ],
)
def test_invalid_arguments_are_rejected(patterns, parameters, message):
    with pytest.raises(ValueError, match=message):
        ceilnet.Memory(patterns, rule="bsb", **parameters)
