"""Studies of user-supplied functions: `study.run`, and weight distributions."""

import itertools
import os
import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ceilnet
import numpy as np
import pytest
from ceilnet import study


def run_trial(generator, p, scale=1):
    value = generator.random()
    return {"is_below": value < p, "value": scale * value, "small": value if value < p else None}


def draw_weights(generator, neuron_count):
    upper = np.triu(generator.normal(0, 0.5**0.5, (neuron_count, neuron_count)), 1)
    return upper + upper.T


def test_each_measure_has_an_estimate_an_interval_and_a_figure():
    table = study.run(run_trial, grid={"p": [0.25, 0.5], "scale": [1, 10]}, trials=400)
    assert table["p"].tolist() == [0.25, 0.25, 0.5, 0.5]
    expected = {"is_below": table["p"], "value": table["scale"] / 2, "small": table["p"] / 2}
    assert list(table.figures) == list(expected)
    for name, mean in expected.items():
        width = table[f"{name}_high"] - table[f"{name}_low"]
        assert (abs(table[name] - mean) < width).all()
        assert (width < 0.5 * mean).all()


def test_measure_without_values_is_nan():
    table = study.run(run_trial, grid={"p": [0, 1]}, trials=5)
    assert np.isnan(table["small"]).tolist() == [True, False]


def test_generator_differs_by_seed_cell_and_trial():
    draws = []

    def record_draw(generator, a):
        draws.append(generator.random())
        return {}

    study.run(record_draw, grid={"a": [1, 2]}, trials=3, seed=[0, 1])
    assert len(set(draws)) == 12


def test_result_is_independent_of_thread_count():
    tables = []
    for count in (1, 3, 0):
        ceilnet.set_threads(count)
        tables.append(study.run(run_trial, grid={"p": [0.3]}, trials=700).csv)
    assert len(set(tables)) == 1


def test_dask_gives_identical_results_for_closures(client):
    offset = 3

    def run_shifted_trial(generator, draw):
        return {"value": offset + draw(generator, 4).sum(), "sign": generator.random() < 0.5}

    grid = {"draw": [draw_weights, lambda generator, n: generator.random(n)]}
    for run_study in (
        lambda **keywords: study.run(run_shifted_trial, grid, trials=20, **keywords),
        lambda **keywords: study.convergence(weights=draw_weights, k=2, trials=30, **keywords),
    ):
        local, distributed = run_study(), run_study(executor=client.get_executor())
        assert (distributed.csv, distributed.figures) == (local.csv, local.figures)


def test_grid_values_reach_the_function_unchanged():
    values, received = [None, "a", (1, 2), np.inf, np.int8(3), len], []

    def record_value(generator, value):
        received.append(value)
        return {"x": True}

    table = study.run(record_value, grid={"value": values}, trials=1)
    assert set(map(id, received)) == set(map(id, values))
    assert table["value"].tolist() == ["", "a", "(1, 2)", "inf", "3", "len"]


@pytest.mark.parametrize("use_executor", [False, True])
def test_trial_exception_keeps_its_type_and_names_the_cell(use_executor):
    with ThreadPoolExecutor(2) as executor, pytest.raises(ZeroDivisionError) as raised:
        study.run(
            lambda generator, a: {"x": 1 / a},
            grid={"a": [1, 0]},
            trials=5,
            executor=executor if use_executor else None,
        )
    assert raised.value.__notes__ == ["in a trial of the cell {'a': 0}"]


def test_keyboard_interrupt_in_one_trial_stops_every_thread():
    call_indices = itertools.count()

    def interrupt_once(generator):
        time.sleep(0.001)
        if next(call_indices) == 20:
            raise KeyboardInterrupt
        return {}

    # Each task has about 2,000 trials.
    with pytest.raises(KeyboardInterrupt):
        study.run(interrupt_once, trials=10**6)
    assert next(call_indices) < 1000


@pytest.mark.parametrize(
    ("result", "grid", "message"),
    [
        (1.0, {}, "must return a dict"),
        ({"x": "1"}, {}, "'x' must be a boolean, a number or None, got str"),
        ({"x": np.zeros(2)}, {}, "got ndarray"),
        ({"x": np.nan}, {"a": 1}, 'must be finite.*got NaN in trial 0 of the cell {"a":1}'),
        ({}, {"a": []}, "`a` must not be an empty list"),
        ({}, {"a": [1, 1]}, "`a` lists 1 twice"),
        ({}, {"seed": [1]}, "`seed` conflicts"),
        ({}, {"a": [object()]}, "the values of a must be"),
        ({}, [1], "grid must be a dict"),
    ],
)
def test_invalid_input_is_named(result, grid, message):
    with pytest.raises((TypeError, ValueError), match=message):
        study.run(lambda generator, **cell: result, grid, trials=2)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_bar_is_drawn_unless_disabled():
    import pty

    script = """
import os, time, ceilnet
from concurrent.futures import ThreadPoolExecutor
ceilnet.set_threads(1)
run_trial = lambda generator: time.sleep(0.05) or {}
for keywords in [{}, {"executor": ThreadPoolExecutor(1)}, {"progress": False}]:
    ceilnet.study.run(run_trial, trials=12, **keywords)
    os.write(2, b"END")
"""
    controller, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run([sys.executable, "-c", script], stderr=terminal, env=environment, check=True)
    output = b""
    while output.count(b"END") < 3:
        output += os.read(controller, 65536)
    for descriptor in (controller, terminal):
        os.close(descriptor)
    assert [b"running" in part for part in output.split(b"END")[:3]] == [True, True, False]


def test_weight_function_agrees_with_the_named_distribution():
    table = study.convergence(neurons=30, k=1, weights=["normal", draw_weights], trials=1500)
    assert table["weights"].tolist() == ["normal", "draw_weights"]
    assert abs(table["sync"][0] - table["sync"][1]) < table["sync_high"][0] - table["sync_low"][0]


def test_weight_function_rows_are_the_inputs_of_each_neuron():
    # Neuron 1 copies neuron 0, which switches off, so a single sweep in index order suffices.
    keywords = {"neurons": 2, "k": 1, "threshold_range": (0.5, 0.5), "trials": 100}
    forward, backward = (
        study.convergence(weights=lambda generator, n, w=w: w, **keywords)["async_sweeps"][0]
        for w in ([[0, 0], [1, 0]], [[0, 1], [0, 0]])
    )
    assert forward < 1 < backward


def test_weight_function_exception_keeps_its_type():
    with pytest.raises(ZeroDivisionError):
        study.convergence(weights=lambda generator, neuron_count: 1 / 0)


def test_figure5_readings_example_saves_a_curve_for_each_reading(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/figure5_readings.py"))
    example["main"](tmp_path, "10")
    svg = (tmp_path / "readings.svg").read_text(encoding="utf-8")
    assert all(f"reading = {reading}" in svg for reading in example["READINGS"])
