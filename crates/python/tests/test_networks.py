import _thread
import pickle
import signal
import threading
import time
import xml.dom.minidom
from unittest.mock import Mock

import ceilnet
import numpy as np
import pytest
from scipy import sparse

W = np.array([[0, 3, -2], [3, 0, -4], [-2, -4, 0]])
THETA = np.array([[0.5, 0.1, 0.1], [0.3, 0.2, 0.9]])


@pytest.mark.parametrize("dtype", ["i1", "i2", ">i4", "i8", "f2", "f4", ">f8", np.longdouble])
def test_run_is_independent_of_dtype_and_layout(dtype):
    weights = np.asfortranarray(np.repeat(W, 2, axis=1).astype(dtype))[:, ::2]
    state = np.array([False, True, True])
    run = ceilnet.Network(weights, THETA[::-1]).run(state, schedule="sync")
    assert (run.outcome, run.state.tolist(), run.period, run.sweeps) == ("cycle", [2, 0, 0], 2, 1)
    assert run.energy == pytest.approx(0.8)
    assert state.tolist() == [False, True, True]


def test_weight_row_holds_inputs_of_its_neuron():
    weights = np.triu(np.arange(1600.0).reshape(40, 40))
    assert (ceilnet.Network(weights).weights == weights).all()
    assert ceilnet.Network([[0, 1], [0, 0]], [0.5, -1]).run([0, 0]).state.tolist() == [1, 1]


def test_batch_run_reports_each_row():
    network = ceilnet.Network(W, THETA)
    runs = network.run([[0, 1, 1], [0, 0, 0]])
    assert runs.outcome == ["fixed-point"] * 2 and runs.sweeps.tolist() == [1, 0]
    assert runs.energy == pytest.approx([-10.9, 0])


def test_trace_records_each_change():
    network = ceilnet.Network(W, THETA)
    traced = network.run([0, 1, 1], trace="changes")
    assert traced.trace.tolist() == [[0, 1, 1], [2, 1, 1], [2, 2, 1], [2, 2, 0]]
    assert (np.diff(traced.energies) < 0).all()


def test_clamped_neuron_is_not_updated():
    network = ceilnet.Network(W, THETA)
    assert network.run([0, 1, 1], clamp=[0, 0, 1]).state[2] == 1


def test_period_is_none_at_max_sweeps():
    network = ceilnet.Network(W, THETA)
    assert network.run([0, 1, 1], temperature=1, max_sweeps=3).period is None


@pytest.mark.parametrize(
    ("keywords", "state"),
    [
        ({"thresholds": THETA}, [0, 1, 1]),
        ({"thresholds": [0, 1, 0], "neuron": "bipolar"}, [-1, 1, 1]),
        ({"neuron": "bsb", "gamma": 1, "beta": 0.1, "bias": [0, 0.1, 0]}, [0.1, 0, 0]),
        ({"thresholds": [0, 1, 0], "neuron": "tanh", "gain": 0.2}, [0.1, 0, 0]),
        ({"thresholds": THETA, "coupling": "sparse"}, [0, 1, 1]),
        ({"thresholds": THETA, "coupling": "factored"}, [0, 1, 1]),
    ],
)
def test_run_and_network_survive_pickling(keywords, state):
    run = ceilnet.Network(W, **keywords).run(state)
    copy = pickle.loads(pickle.dumps(run))
    assert repr(copy) == repr(run) and copy.network.run(state).energy == run.energy


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_sparse_weights_match_dense_runs(sparse_format):
    rng = np.random.default_rng(1)
    dense = rng.integers(-2, 3, (20, 20)) * (rng.random((20, 20)) < 0.2)
    thresholds, initial_states = rng.integers(-3, 4, (2, 20)), rng.integers(0, 3, (50, 20))
    network = ceilnet.Network(sparse.csr_matrix(dense).asformat(sparse_format), thresholds)
    actual, expected = (
        network.run(initial_states),
        ceilnet.Network(dense, thresholds).run(initial_states),
    )
    assert (actual.state == expected.state).all() and actual.outcome == expected.outcome
    assert (network.weights.toarray() == dense).all()


def test_best_energy_is_minimum_of_trace():
    network = ceilnet.Network(W, THETA)
    for temperature in (np.geomspace(9, 5, 40), 7):
        run = network.run([0, 0, 0], temperature=temperature, max_sweeps=40, trace=True)
        assert run.best_energy == run.energies.min() < run.energies.mean()


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 7}, {"schedule": "sync", "keep_best": True}]
)
def test_best_state_needs_no_further_run(options, monkeypatch):
    network = ceilnet.Network(W, THETA)
    expected = network.run([0, 1, 1], max_sweeps=40, trace=True, **options).energies.min()
    run = network.run([0, 1, 1], max_sweeps=40, **options)
    native = Mock(wraps=network._native)
    monkeypatch.setattr(network, "_native", native)
    assert run.best_energy == expected and not native.run.called


@pytest.mark.parametrize("neuron", ["tanh", "bsb"])
def test_best_state_of_graded_descent_is_final_state(neuron):
    network = ceilnet.Network(W, neuron=neuron, gamma=0.5, beta=0.2)
    expected = network.run([0.1, 0.2, 0], "async", trace=True).energies.min()
    assert network.run([0.1, 0.2, 0], "async").best_energy == pytest.approx(expected)


@pytest.mark.parametrize(
    ("parameters", "options"),
    [
        ({}, {"schedule": "sync"}),
        ({}, {"temperature": 7, "keep_best": False}),
        ({"neuron": "bsb"}, {}),
        ({"neuron": "tanh", "gamma": -1}, {}),
    ],
)
def test_untracked_best_state_is_an_error(parameters, options):
    with pytest.raises(ValueError, match="keep_best=True"):
        _ = ceilnet.Network(W, **parameters).run([0, 1, 1], **options).best_state


def test_max_sweeps_defaults_to_temperature_count():
    network = ceilnet.Network(W, THETA)
    assert network.run([0, 0, 0], temperature=[5] * 2000).sweeps == 2000


def test_last_temperature_applies_to_further_sweeps():
    network = ceilnet.Network(W, THETA)
    runs = network.run(np.zeros((3, 3)), temperature=[5, 5, 0], max_sweeps=99)
    assert runs.outcome == ["fixed-point"] * 3 and runs.best_state.shape == (3, 3)


def test_state_graph_lists_and_draws_attractors():
    graph = ceilnet.Network([[0, -3], [-3, 0]], [[-3.5, -2.5], [1.5, -0.5]]).graph("sync")
    assert graph.attractors == [([0, 5], 4), ([2], 1), ([3], 4)]
    assert len(xml.dom.minidom.parseString(graph._repr_svg_()).getElementsByTagName("circle")) == 9


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: ceilnet.Network(W[:2]), "square"),
        (lambda: ceilnet.Network(np.zeros((0, 0))), "at least one|divide"),
        (lambda: ceilnet.Network(W, THETA.T), "transposed"),
        (lambda: ceilnet.Network(W * np.nan), "NaN"),
        (lambda: ceilnet.Network(W).run([0, 2, 0]), "K = 1"),
        (lambda: ceilnet.Network(W).run([]), "0 values"),
        (lambda: ceilnet.Network(W, gain=2), "no gain"),
        (lambda: ceilnet.Network(W, neuron="tan"), "bsb, tanh"),
        (lambda: ceilnet.Network(sparse.csr_array(W[:2])), "square"),
        (lambda: ceilnet.Network(sparse.csr_array(W * np.nan)), "NaN"),
        (lambda: ceilnet.Network(W).run([0, 0, 0], temperature=[]), "empty"),
        (lambda: ceilnet.Network(W).run([0, 0, 0], "asink"), "async, sync, random"),
        (lambda: ceilnet.Network(W).run([0, 0, 0], max_sweeps=-1), "max_sweeps must be .* got -1"),
    ],
)
def test_invalid_input_raises_value_error(call, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        call()


@pytest.mark.parametrize(
    "long_call",
    [
        lambda: ceilnet.Network(W).run([[0, 0, 0]] * 500, temperature=1, max_sweeps=10**15),
        lambda: ceilnet.study.convergence(trials=10**9),
        lambda: ceilnet.max_cut(np.ones((99, 99)), time=1e6),
    ],
)
def test_ctrl_c_from_another_thread_cancels_long_call(long_call):
    # Restore the handler, since a background process inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=lambda: (time.sleep(0.2), _thread.interrupt_main())).start()
    with pytest.raises(KeyboardInterrupt):
        long_call()
    assert ceilnet.study.convergence(trials=10)["async"].tolist() == [1] * 10
