"""Checks the public API's docstrings and types."""

import dataclasses
import doctest
import inspect
import pkgutil
import re
import subprocess
import sys
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

import ceilnet
import ceilnet.dimod
import pytest
from ceilnet._estimator import ClassifierParameters
from ceilnet._network import Neuron, NeuronParameters
from ceilnet._rules import RuleParameters
from numpydoc.validate import validate

PUBLIC_MODULES = [ceilnet, ceilnet.study, ceilnet.dimod]
# numpydoc's checks for an extended summary and for See Also.
OPTIONAL_SECTIONS = {"ES01", "SA01"}
# Its checks for missing Parameters and Examples sections.
CALLABLE_SECTIONS = {"PR01", "EX01"}


def list_own_bases(cls):
    return [base for base in cls.__mro__ if base.__module__.startswith("ceilnet")]


def find_public_objects():
    """Return each public class, function, method and property, by its qualified name."""
    objects = {}
    for module in PUBLIC_MODULES:
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value):
                objects[f"{module.__name__}.{name}"] = value
            for base in list_own_bases(value) if inspect.isclass(value) else []:
                for member_name, member in vars(base).items():
                    member = getattr(member, "__func__", member)
                    is_documented = is_property(member) or inspect.isfunction(member)
                    if is_documented and not member_name.startswith("_"):
                        objects.setdefault(f"{module.__name__}.{name}.{member_name}", member)
    return objects


def is_property(value):
    return isinstance(value, property | cached_property)


def is_result_type(value):
    """Return whether `value` is a class that users receive, and don't construct."""
    return inspect.isclass(value) and (
        dataclasses.is_dataclass(value) or issubclass(value, tuple | dict)
    )


def get_annotations(value):
    if inspect.isclass(value):
        bases = list_own_bases(value)
        return {k: v for base in bases for k, v in inspect.get_annotations(base).items()}
    if is_property(value):
        value = value.fget if isinstance(value, property) else value.func
    return inspect.get_annotations(value)


def is_any(annotation):
    """Return whether `annotation`, which may be unevaluated, is `Any` or a union with it."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    text = "Any" if annotation is Any else str(annotation).replace("typing.", "")
    return "Any" in text.split(" | ")


PUBLIC_OBJECTS = find_public_objects()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_follows_numpy_style(name):
    value = PUBLIC_OBJECTS[name]
    ignored = OPTIONAL_SECTIONS
    if is_property(value) or is_result_type(value):
        ignored = ignored | CALLABLE_SECTIONS
    errors = [message for code, message in validate(name)["errors"] if code not in ignored]
    assert not errors, "\n".join(errors)


def test_public_annotations_are_not_any():
    untyped = [
        f"{name}: {field}"
        for name, value in PUBLIC_OBJECTS.items()
        for field, annotation in get_annotations(value).items()
        if is_any(annotation) and not field.startswith("_")
    ]
    assert not untyped, "\n".join(untyped)


def test_docstring_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [module.name for module in pkgutil.walk_packages(ceilnet.__path__, "ceilnet.")]
    results = [doctest.testmod(import_module(name)) for name in ["ceilnet", *names]]
    assert sum(result.attempted for result in results) > len(names)
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize(
    ("command", "declared"), [("store", RuleParameters), ("run", NeuronParameters)]
)
def test_typed_keywords_match_registry(cli, command, declared):
    # The help text of a generated flag names the rules or neuron types that own it.
    flags = re.findall(r"--([\w-]+) <\w+>[^<]*?\([a-z,\s]+\)\s+\[default", cli(f"{command} --help"))
    registered = {flag.replace("-", "_") for flag in flags} - {"thresholds"}
    assert registered == declared.__annotations__.keys()


def test_typed_neuron_names_match_registry():
    with pytest.raises(ValueError, match=", ".join(get_args(Neuron)) + "$"):
        ceilnet.Network([[0]], neuron="unknown")


def test_typed_classifier_keywords_match_constructor():
    expected = inspect.signature(ceilnet.Classifier).parameters.keys()
    assert ClassifierParameters.__annotations__.keys() == expected


# Each call, with a correct keyword and a misspelt one.
KEYWORD_CALLS = [
    ("ceilnet.Memory([[1, -1]], 'bsb', {}=0.5)", "learning_rate", "learnig_rate"),
    ("ceilnet.Memory([[1, -1]]).with_rule('softmax', {}=4)", "beta", "betta"),
    ("ceilnet.Memory([[1, -1]]).recall([1, 1], {}=5)", "max_sweeps", "max_sweep"),
    ("ceilnet.Network([[0]], neuron='bsb', {}=1)", "gamma", "gama"),
    ("ceilnet.Classifier().set_params({}=1)", "seed", "sead"),
    ("ceilnet.solve([[1]], {}=([1], 0, 1))", "constraints", "constraint"),
    ("ceilnet.study.convergence({}=10)", "trials", "trails"),
    ("ceilnet.dimod.Sampler().sample(dimod.BQM('SPIN'), {}=2)", "num_reads", "num_read"),
]


def test_mypy_rejects_only_misspelt_keywords():
    lines = ["import ceilnet, ceilnet.dimod, dimod"]
    lines += [call.format(keyword) for call, *keywords in KEYWORD_CALLS for keyword in keywords]
    # In the project's directory, mypy has the configuration and the cache of the package's check.
    process = subprocess.run(
        [sys.executable, "-m", "mypy", "-c", "\n".join(lines)],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    errors = re.findall(r"error: (.*)", process.stdout)
    assert len(errors) == len(KEYWORD_CALLS), process.stdout + process.stderr
    for error, (_, _, misspelt) in zip(errors, KEYWORD_CALLS, strict=True):
        assert error.startswith(f'Unexpected keyword argument "{misspelt}"')


def test_pdoc_lists_every_public_object(tmp_path):
    # The arguments of `cargo xtask docs`.
    modules = ["ceilnet", "ceilnet.dimod", "ceilnet._estimator"]
    arguments = ["--docformat", "numpy", *modules, "-o", tmp_path]
    subprocess.run([sys.executable, "-m", "pdoc", *arguments], check=True, capture_output=True)
    anchors = set()
    for module in (module.__name__ for module in PUBLIC_MODULES):
        page = (tmp_path / f"{module.replace('.', '/')}.html").read_text()
        anchors |= {f"{module}.{anchor}" for anchor in re.findall(r'id="([\w.]+)"', page)}
    assert PUBLIC_OBJECTS.keys() - anchors == set()
