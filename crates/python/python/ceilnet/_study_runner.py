"""Converts a study's arguments for the native module, and runs it locally or on an executor."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_EXCEPTION, Executor, wait
from contextlib import closing
from enum import Enum
from functools import partial
from itertools import count
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np

from . import _native
from ._executors import count_workers
from ._memory import Memory
from ._rules import Rule, to_uniquely_named_rules
from ._study_callbacks import (
    TrialFunction,
    WeightFunction,
    call_trial_function,
    call_weight_function,
)
from ._study_table import Table, parse_report

# Enough jobs to saturate a cluster, with little scheduling overhead.
_MAX_JOBS = 256
_PROGRESS_INTERVAL_SECONDS = 0.1
# A picklable constructor of a native study, which each job of an executor calls.
_StudyFactory: TypeAlias = Callable[[], _native.Study]


def run_builtin_study(
    name: str, arguments: dict[str, Any], replaced_by_patterns: tuple[str, ...] = ()
) -> Table:
    """Run the study `name` on the `arguments` of its function, in which None means the default.

    If there are `replaced_by_patterns`, the argument `patterns` holds the user's patterns, and
    those parameters must not be set with it.
    """
    values = {key: value for key, value in arguments.items() if value is not None}
    executor, progress = values.pop("executor", None), values.pop("progress", False)
    memory = values.pop("patterns", None) if replaced_by_patterns else None
    if memory is not None:
        if values.keys() & replaced_by_patterns:
            names = ", ".join(replaced_by_patterns)
            raise ValueError(f"{names} apply only to random patterns: omit them")
        memory = memory.with_rule("modern") if isinstance(memory, Memory) else Memory(memory)
    rules = _to_list(values.pop("rule")) if "rule" in values else None
    weight_functions = {}
    if "weights" in values:
        distributions = _to_list(values["weights"])
        values["weights"] = _label_values("weights", distributions)
        pairs = zip(values["weights"], distributions, strict=True)
        weight_functions = {label: function for label, function in pairs if callable(function)}
    parameters = json.dumps({key: _to_json_value(key, value) for key, value in values.items()})
    create_study = partial(_create_builtin_study, name, parameters, memory, rules, weight_functions)
    # Each job receives and trains on any user patterns, so those get one job per worker.
    max_job_count = count_workers(executor) if executor and memory is not None else _MAX_JOBS
    return _run_study(create_study, executor, progress, max_job_count)


def run_function_study(
    function: TrialFunction,
    grid: Mapping[str, object],
    trials: object,
    seed: object,
    name: str | None,
    executor: Executor | None,
    progress: bool,
) -> Table:
    """Implement `study.run`."""
    if not callable(function):
        raise TypeError(f"run_trial must be a function, got {type(function).__name__}")
    if not isinstance(grid, Mapping) or not all(isinstance(key, str) for key in grid):
        raise TypeError(f"grid must be a dict from parameter names to lists, got {grid!r}")
    value_lists = {key: _to_list(values) for key, values in grid.items()}
    create_study = partial(
        _create_function_study,
        _get_function_name(function) if name is None else name,
        json.dumps([(key, _label_values(key, values)) for key, values in value_lists.items()]),
        _to_integers("trials", trials),
        _to_integers("seed", seed),
        partial(call_trial_function, function, value_lists),
    )
    return _run_study(create_study, executor, progress, _MAX_JOBS)


def _create_builtin_study(
    name: str,
    parameters: str,
    memory: Memory | None,
    rules: list[Rule] | None,
    weight_functions: dict[str, WeightFunction],
) -> _native.Study:
    return _native.Study(
        name,
        parameters,
        None if memory is None else memory._native,
        None if rules is None else to_uniquely_named_rules(rules),
        {key: partial(call_weight_function, value) for key, value in weight_functions.items()},
    )


def _create_function_study(*arguments: Any) -> _native.Study:
    """Call the native constructor, which itself cannot be pickled."""
    return _native.Study.from_function(*arguments)


def _run_study(
    create_study: _StudyFactory, executor: Executor | None, progress: bool, max_job_count: int
) -> Table:
    study = create_study()
    if executor is None:
        return parse_report(study.run(progress))
    pilot, task_count = study.run_pilot()
    job_count = min(task_count, max_job_count)
    # A unique argument stops Dask from reusing the result of an equal, possibly cancelled, call.
    run_job = partial(_run_job, create_study, pilot, job_count, uuid4().hex)
    jobs = [executor.submit(run_job, job_index) for job_index in range(job_count)]
    try:
        with closing(_native.ProgressBar(progress)) as progress_bar:
            pending = set(jobs)
            while pending:
                finished, pending = wait(pending, _PROGRESS_INTERVAL_SECONDS, FIRST_EXCEPTION)
                for job in finished:
                    job.result()  # Raises the exception of a job that failed.
                progress_bar.update(job_count - len(pending), job_count)
        return parse_report(study.merge_results(pilot, [job.result() for job in jobs]))
    finally:
        for job in jobs:
            job.cancel()


def _run_job(
    create_study: _StudyFactory, pilot: str, job_count: int, _call_id: str, job_index: int
) -> str:
    return create_study().run_tasks(pilot, job_index, job_count)


def _is_collection(value: object) -> bool:
    is_iterable = isinstance(value, Iterable) and not isinstance(value, str)
    return is_iterable and getattr(value, "ndim", 1) > 0


def _to_list(value: Any) -> list[Any]:
    return list(value) if _is_collection(value) else [value]


def _to_integers(parameter: str, value: object) -> list[int]:
    try:
        return [operator.index(item) for item in _to_list(value)]
    except TypeError:
        raise TypeError(f"{parameter} must be an integer or a list, got {value!r}") from None


def _to_json_value(parameter: str, value: Any) -> object:
    """Convert collections to lists, and NumPy's scalars to Python's."""
    if _is_collection(value):
        return [_to_json_value(parameter, item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{parameter} must be finite, got {value}")
    if not isinstance(value, int | float | str | None):
        raise TypeError(f"{parameter} must hold numbers or strings, got {type(value).__name__}")
    return value


def _label_values(parameter: str, values: list[Any]) -> list[object]:
    """Return the scalar that represents each of `values` in the table and in the seeds.

    Functions with the same name are numbered.
    """
    labels: list[object] = []
    used_names = {value for value in values if isinstance(value, str)}
    for value in values:
        label = _label_value(parameter, value)
        if callable(value):
            names = (f"{label} {number}" if number > 1 else f"{label}" for number in count(1))
            label = next(name for name in names if name not in used_names)
            used_names.add(label)
        labels.append(label)
    return labels


def _label_value(parameter: str, value: Any) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, int | float | str | None):
        return value
    if callable(value):
        return _get_function_name(value)
    if isinstance(value, tuple | list):
        return f"({', '.join(str(_label_value(parameter, item)) for item in value)})"
    # The `repr` of another object may hold its address, which would change the seeds in each run.
    raise TypeError(
        f"the values of {parameter} must be numbers, strings, functions or tuples of those, got "
        f"{type(value).__name__}: list names instead, and look the objects up in the function"
    )


def _get_function_name(function: object) -> str:
    function = function.func if isinstance(function, partial) else function
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")
