"""The signatures of `ceilnet.study`, and the figures and files of its tables."""

import inspect
import json
import pickle
import pydoc
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from ceilnet import _native, study
from matplotlib.figure import Figure
from mypy import api as mypy

DECLARATIONS = {entry["name"]: entry for entry in json.loads(_native.describe_studies())}
ANNOTATIONS = {"Integer": "Integers", "Number": "Numbers", "Interval": "Numbers"}


def test_every_declared_study_is_exported():
    assert study.__all__ == [*DECLARATIONS, "run", "Table"]


@pytest.mark.parametrize("name", DECLARATIONS)
def test_signature_matches_rust_declarations(name):
    function, declared = getattr(study, name), DECLARATIONS[name]["parameters"]
    replaced = DECLARATIONS[name]["replaced_by_patterns"]
    parameters = inspect.signature(function).parameters
    names = [entry["name"] for entry in declared]
    assert list(parameters) == ["patterns"] * bool(replaced) + names + ["executor", "progress"]
    for entry in declared:
        parameter, expected = parameters[entry["name"]], entry["default"]
        kind = entry["kind"].removeprefix("List(").removesuffix(")")
        assert parameter.annotation.startswith(ANNOTATIONS.get(kind, ("Names", "Rules", "str")))
        if expected in (None, []) or entry["name"] in (replaced or []):
            # None means the declared default, which the docstring gives.
            assert parameter.default is None
            if expected:
                assert f", default {np.ravel(expected)[0]}\n" in function.__doc__
        else:
            assert np.ravel(parameter.default).tolist() == np.ravel(expected).tolist()
    for replaced_name in replaced or []:
        with pytest.raises(ValueError, match="apply only to random patterns"):
            function(np.eye(4), **{replaced_name: 1})


def test_mypy_rejects_only_the_wrong_calls(tmp_path, monkeypatch):
    program = """
import numpy as np
from ceilnet import study
table: study.Table = study.convergence(k=np.arange(1, 3), asymmetry=[0, 0.2], neurons=np.int64(9))
study.convergence(weights=lambda generator, n: generator.random((n, n)), threshold_range=3)
study.run(lambda generator, k: {"a": True, "b": 0.5}, grid={"k": [1, 2]}).save("results")
study.convergence(trails=10)
study.capacity(trials="many")
study.covergence()
"""
    monkeypatch.chdir(tmp_path)
    output, _, _ = mypy.run(["--strict", "--follow-imports=silent", "-c", program])
    errors = [line for line in output.splitlines() if ": error:" in line]
    assert [int(line.split(":")[1]) for line in errors] == [7, 8, 9], output
    assert 'Unexpected keyword argument "trails"' in errors[0]


def test_help_shows_the_studies_and_no_dict_methods():
    text = pydoc.render_doc(study, renderer=pydoc.plaintext)
    assert all(f"\n    {name}(" in text for name in [*DECLARATIONS, "run"])
    assert "fromkeys" not in text


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("convergence", {"neurons": [10, 20], "k": [1, 2], "weights": "sign", "density": 0.5}),
        ("capacity", {"rule": ["hebb", "projection"], "neurons": 30, "k": [1, 2]}),
        ("basin", {"neurons": 40, "k": [1, 2], "load": [0.05, 0.1]}),
        ("temperature", {"neurons": 30}),
    ],
)
def test_save_writes_the_files_of_the_command(cli, name, keywords):
    table = pickle.loads(pickle.dumps(getattr(study, name)(**keywords, trials=10)))
    table.save("python")
    flags = [f"--{key} {','.join(map(str, np.ravel(value)))}" for key, value in keywords.items()]
    summary = cli(f"study {name} {' '.join(flags)} --trials 10 -o command")
    saved, expected = (
        {path.name: path.read_bytes() for path in Path(directory).iterdir()}
        for directory in ("python", "command")
    )
    assert saved == expected
    assert {svg.encode() for svg in table.figures.values()} == {
        content for file_name, content in expected.items() if file_name.endswith(".svg")
    }
    assert repr(table) == summary


def test_save_replaces_different_results_only_with_force(tmp_path):
    first, second = (study.temperature(neurons=30, trials=2, seed=seed) for seed in (0, 1))
    first.save(tmp_path)
    first.save(tmp_path)
    with pytest.raises(FileExistsError, match="force=True"):
        second.save(tmp_path)
    assert (tmp_path / "temperature.csv").read_text() == first.csv
    second.save(tmp_path, force=True)
    assert (tmp_path / "temperature.csv").read_text() == second.csv


def test_plot_draws_each_curve_with_its_interval_in_the_current_style():
    table = study.convergence(neurons=20, k=[1, 4, 16], asymmetry=[0, 0.5], trials=50)
    ax = Figure().add_subplot()
    with matplotlib.rc_context({"axes.prop_cycle": "cycler(color=['red', 'blue'])"}):
        assert table.plot(ax, figure="sync") is ax
    lines, labels = ax.get_legend_handles_labels()
    assert [line.get_color() for line in lines] == ["red", "blue"]
    assert labels == [text.get_text() for text in ax.get_legend().texts]
    assert labels == ["asymmetry = 0.0", "asymmetry = 0.5"]
    assert ax.get_xscale() == "log"
    assert np.array_equal(np.concatenate([line.get_ydata() for line in lines]), table["sync"])
    bounds = np.concatenate([bars.get_segments() for bars in ax.collections])[:, :, 1]
    assert np.allclose(bounds.T, [table["sync_low"], table["sync_high"]])


def test_plot_renders_user_text_literally(tmp_path):
    grid = {"_a": [1, 2], "_b": [r"$\frac$", "<b>"]}
    table = study.run(lambda generator, **cell: {r"$\frac$": True}, grid, trials=1)
    figure = Figure(layout="constrained")
    assert len(table.plot(figure.add_subplot()).get_legend().texts) == 2
    figure.savefig(tmp_path / "figure.pdf")
    assert "&lt;b&gt;" in table.svg


def test_plot_error_lists_the_figures():
    with pytest.raises(ValueError, match=r"\['temperature'\], got 'bits'"):
        study.temperature(neurons=30, trials=2).plot(figure="bits")
