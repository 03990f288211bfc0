import pickle
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import ceilnet
import numpy as np
import pytest

LETTERS = ceilnet.alphabet()[[0, 19, 23]]
CUES = ceilnet.corrupt(LETTERS, "flip", 0.15)


def extract_svg_texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter() if node.tag.endswith("text")]


@pytest.mark.parametrize("rule", ["hebb", "storkey", "projection", "margin", "sequence"])
def test_bipolar_trace_follows_hopfield_energy(rule):
    patterns = np.random.default_rng(0).choice([-1, 1], (4, 60))
    memory, cue = ceilnet.Memory(patterns, rule), ceilnet.corrupt(patterns, "flip", 0.2)[0]
    states, energies = memory.trace(cue, by="changes", max_sweeps=3)
    weights, theta = memory.bipolar.weights, memory.bipolar.thresholds[0]
    assert energies == pytest.approx([-s @ weights @ s / 2 + theta @ s for s in states])
    if rule != "sequence":
        assert (np.diff(energies) < 0).all() and len(states) > 10
        assert (memory.bipolar.run(cue, trace="changes").trace == states).all()


@pytest.fixture
def memory():
    return ceilnet.Memory(LETTERS, "projection", names=["<A&>", "T", "X"])


def test_memory_figure_shows_names_and_weights(memory):
    assert {"<A&>", "Weights of 100 neurons"} <= set(extract_svg_texts(memory._repr_svg_()))


def test_recall_figure_shows_cues_and_verdicts(memory):
    texts = extract_svg_texts(memory.recall(CUES)._repr_svg_())
    assert {"cue:2: stored as X", "cue", "sweep 1"} <= set(texts)


def test_trace_figure_shows_changes_and_final_energy(memory):
    trace = memory.trace(CUES[0], by="changes")
    assert {"change 15", f"E = {trace[1][-1]:.2f}"} <= set(extract_svg_texts(trace._repr_svg_()))


def test_trace_survives_pickling(memory):
    trace = memory.trace(CUES[0], by="changes")
    assert (pickle.loads(pickle.dumps(trace))[0] == trace[0]).all()


@pytest.mark.parametrize("method", ["recall", "trace"])
def test_figure_is_unchanged_by_edit_and_pickling(memory, method):
    expected = getattr(memory, method)(CUES[2]).svg()
    cue = CUES[2].copy()
    result = getattr(memory, method)(cue)
    cue[:] = 1
    memory.forget("X")
    assert result.svg() == pickle.loads(pickle.dumps(result)).svg() == expected


def test_recall_figure_shows_first_three_cues():
    cues = np.tile(CUES, (2, 1, 1))
    texts = extract_svg_texts(ceilnet.Memory(LETTERS).recall(cues).svg())
    assert texts.count("cue") == 3


def test_modern_trace_figure_has_no_energy():
    assert "Energy" not in extract_svg_texts(ceilnet.Memory(LETTERS).trace(CUES[0]).svg())


def test_run_without_trace_has_no_figure():
    network = ceilnet.Network(np.ones((12, 12)) / 12, neuron="bipolar")
    assert network.run(np.ones(12))._repr_svg_() is None


def test_long_run_figure_spans_all_sweeps_and_matches_cli(cli):
    weights = np.ones((12, 12)) / 12
    network = ceilnet.Network(weights, neuron="bipolar")
    svg = network.run(np.ones(12), temperature=2, max_sweeps=1501, trace=True)._repr_svg_()
    assert {"sweep 0", "sweep 1501", "with the end"} <= set(extract_svg_texts(svg))
    np.save("w.npy", weights)
    np.save("s.npy", np.ones(12))
    flags = "--neuron bipolar --temperature 2 --max-sweeps 1501"
    cli(f"run --weights w.npy --state s.npy {flags} --plot run.svg")
    assert Path("run.svg").read_text() == svg


def test_package_runs_cli_as_module(tmp_path):
    def run_module(*arguments):
        command = [sys.executable, "-m", "ceilnet", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run_module("demo").returncode == 0 and (tmp_path / "ceilnet-demo/letters/Q.png").exists()
    failed = run_module("info", "nothing.ceil")
    assert failed.returncode == 2 and "nothing.ceil" in failed.stderr
