import multiprocessing
import os
import pickle
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas
import pytest
from ceilnet import Memory, study

USER_PATTERNS = np.random.default_rng(0).integers(0, 256, (5, 64))
STUDIES = [
    (study.convergence, {"neurons": 30, "k": range(1, 4), "threshold_range": 3, "trials": 500}),
    (study.capacity, {"neurons": 100, "loads": np.linspace(0.1, 0.3, 3), "trials": 50}),
    (
        study.basin,
        {"patterns": USER_PATTERNS, "rule": "projection", "amounts": [0.1], "trials": 20},
    ),
    (study.temperature, {"neurons": 60, "k": 2, "temperatures": [0.3, 0.9], "trials": 9}),
]


def test_compared_rules_receive_identical_cues():
    def train_custom(levels, k):
        return Memory(levels, "hebb").network

    rules = ["hebb", "polynomial:degree=2", train_custom, "softmax:beta=2"]
    table = study.compare(rule=rules, k=1, neurons=101, counts=[9], amounts=[0.6], trials=60)
    # The first three rules define the same dynamics.
    assert len(set(table["overlap"][:3])) == 1
    assert table["exact_low"][0] < table["exact"][0] < table["exact"][3]
    assert table["network_neurons"].tolist() == [101] * 4


def test_compare_reports_network_size_and_recall_time():
    table = study.compare(
        patterns=USER_PATTERNS, rule=["guided", "quaternion"], counts=[5], amounts=[0.1]
    )
    assert table["network_neurons"].tolist() == [4 * 64, 22]
    assert (table["recall_seconds"] > 0).all()


def test_neuron_count_list_concatenates_rows():
    combined = study.capacity(neurons=[50, 80], loads=[0.2], trials=20)
    separate = [study.capacity(neurons=n, loads=[0.2], trials=20)["overlap"][0] for n in (50, 80)]
    assert combined["overlap"].tolist() == separate


def test_default_loads_bracket_capacity_for_each_k():
    table = study.capacity(neurons=400, k=[1, 3, 5], trials=30)
    assert np.isfinite(table["half_load"]).all()


def test_executor_run_trains_as_often_as_a_local_run():
    training_calls = []

    def train_counted(levels, k):
        training_calls.append(k)
        return Memory(levels, "hebb", levels=k + 1).network

    keywords = {"rule": train_counted, "neurons": [40, 60], "k": [1, 2], "trials": 10}
    expected = study.capacity(**keywords).csv
    local_count = len(training_calls)
    with ThreadPoolExecutor(2) as executor:
        assert study.capacity(**keywords, executor=executor).csv == expected
    assert len(training_calls) == 2 * local_count


def test_table_matches_cli_output(cli):
    table = pickle.loads(pickle.dumps(study.capacity(neurons=100, loads=[0.1, 0.3], seed=3)))
    cli("study capacity --neurons 100 --loads 0.1,0.3 --seed 3 -o .")
    assert table.csv == Path("capacity.csv").read_text()
    assert table._repr_svg_() == Path("capacity.svg").read_text()
    pandas.testing.assert_frame_equal(pandas.DataFrame(table), pandas.read_csv("capacity.csv"))


def test_unknown_rule_error_lists_builtin_rules():
    with pytest.raises(ValueError, match="hebb"):
        study.capacity(rule="heb")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_processes_give_identical_results():
    expected = [run_study(**keywords).csv for run_study, keywords in STUDIES]
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
        assert [
            run_study(**keywords, executor=executor).csv for run_study, keywords in STUDIES
        ] == expected


def test_dask_gives_identical_results(client):
    for run_study, keywords in STUDIES:
        assert (
            run_study(**keywords, executor=client.get_executor()).csv == run_study(**keywords).csv
        )


def test_dask_gives_identical_results_after_worker_failure(client):
    worker, process = next(iter(client.run(os.getpid).items()))
    with ThreadPoolExecutor(1) as background:
        future = background.submit(study.convergence, trials=6000, executor=client.get_executor())
        while not client.processing().get(worker):
            assert not future.done()
            time.sleep(0.01)
        os.kill(process, 9)
        assert not future.done()
        assert future.result().csv == study.convergence(trials=6000).csv
