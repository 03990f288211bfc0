"""Seeded experiments with 95% confidence intervals, on local threads or on any executor.

- `convergence`: how often random networks reach a fixed point, as in the paper's Figure 5.
- `capacity`: retrieval against the number of stored patterns.
- `basin`: retrieval against the noise in the cue.
- `temperature`: overlap with a stored pattern against temperature.
- `compare`: several storage rules on the same patterns and cues.
- `run`: a study of your own trial function.

The first five take the flags of `ceilnet study` as keywords, with the same defaults and results.
Any parameter may be a list, and the study runs each combination. Each returns a `Table`: a dict of
columns, with `figures`, `plot` and `save`.

Examples
--------
>>> table = convergence(neurons=30, k=[1, 2], trials=100, seed=1)
>>> table["async"].tolist()
[1.0, 1.0]
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import SupportsFloat, SupportsIndex, TypeAlias

from numpy.typing import ArrayLike

from ._memory import Memory
from ._rules import Rule
from ._study_callbacks import TrialFunction, WeightFunction
from ._study_runner import run_builtin_study, run_function_study
from ._study_table import Table

__all__ = ["convergence", "capacity", "basin", "temperature", "compare", "run", "Table"]

# One value, or several to sweep over.
Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Numbers: TypeAlias = SupportsFloat | Iterable[SupportsFloat]
Names: TypeAlias = str | Iterable[str]
Rules: TypeAlias = Rule | Iterable[Rule]


def __dir__() -> list[str]:
    """Omit `Table`, which `help` would print before the studies, with every method of `dict`."""
    return [name for name in globals() if name != "Table"]


def convergence(
    *,
    neurons: Integers = 100,
    k: Integers = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10),
    threshold_range: Numbers | Iterable[Numbers] = (-10, 10),
    threshold_exponent: Numbers = 0,
    weights: str | WeightFunction | Iterable[str | WeightFunction] = "normal",
    density: Numbers = 1,
    diagonal: Numbers = 0,
    asymmetry: Numbers = 0,
    max_sweeps: Integers = 1000,
    trials: Integers = 1000,
    seed: Integers = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> Table:
    """Measure how often random networks reach a fixed point, as a function of K.

    Each trial draws weights, thresholds and an initial state, and runs the asynchronous and the
    synchronous schedule from them. The defaults reproduce the paper's Figure 5.

    Parameters
    ----------
    neurons : int or list of int, default 100
        The number of neurons in each network.
    k : int or list of int, default 1 to 10
        The numbers of thresholds per neuron.
    threshold_range : float, (low, high) or list of (low, high), default (-10, 10)
        The range of the uniformly distributed thresholds. A number R means (-R, R).
    threshold_exponent : float or list of float, default 0
        The growth of that range with K: both bounds are multiplied by K to this power.
    weights : str, callable or list of those, default "normal"
        The distribution of the weights: "normal", "uniform" or "sign", each with mean 0 and
        variance 1/2. A function `draw_weights(generator, neuron_count)` returns the whole matrix,
        which is neither symmetrized nor rescaled.
    density : float or list of float, default 1
        The probability that a pair of neurons is connected. The weights of other pairs are 0.
    diagonal : float or list of float, default 0
        The self-coupling of every neuron, which is added to the diagonal of the weight matrix.
    asymmetry : float or list of float, default 0
        The asymmetry of a named distribution: 0 is symmetric, 1 makes the two weights of each pair
        independent, and 2 is antisymmetric.
    max_sweeps : int or list of int, default 1000
        The maximum number of sweeps per run or, for `async_single`, of single-neuron updates.
    trials : int or list of int, default 1000
        The number of random networks for each row.
    seed : int or list of int, default 0
        The seed of the random number generators.
    executor : concurrent.futures.Executor, optional
        An executor that runs the trials instead of local threads, with an identical result.
    progress : bool, default True
        Whether to show the progress of a long run on standard error.

    Returns
    -------
    Table
        The fractions `async`, `async_single` and `sync` of runs that reach a fixed point, and each
        schedule's mean number of sweeps and histogram of periods.

    Examples
    --------
    >>> table = convergence(neurons=30, k=[1, 2], asymmetry=[0, 0.5], trials=100)
    >>> table["asymmetry"].tolist(), table["async"][:2].tolist()
    ([0.0, 0.0, 0.5, 0.5], [1.0, 1.0])
    >>> import numpy as np
    >>> def draw_weights(generator, neuron_count):
    ...     upper = np.triu(generator.standard_cauchy((neuron_count, neuron_count)), 1)
    ...     return upper + upper.T
    >>> convergence(neurons=30, k=2, weights=draw_weights, trials=100)["async"].tolist()
    [1.0]
    """
    return run_builtin_study("convergence", locals())


def capacity(
    *,
    rule: Rules = "hebb",
    neurons: Integers = 1000,
    k: Integers = 1,
    loads: Numbers | None = None,
    noise: Names | None = None,
    schedule: Names | None = None,
    recalls_per_network: Integers = 10,
    trials: Integers = 200,
    seed: Integers = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> Table:
    """Measure the fraction of random patterns retrieved, as a function of the load P/N.

    Parameters
    ----------
    rule : str, callable or list of those, default "hebb"
        The storage rules: names with any parameters, such as "softmax:beta=4", or functions, as for
        `Memory`.
    neurons : int or list of int, default 1000
        The number of neurons in each network.
    k : int or list of int, default 1
        The numbers of thresholds per neuron. Binary rules run only at 1.
    loads : float or list of float, optional
        The numbers of patterns per neuron. By default they are 0.08 to 0.24 if `k` is only 1, and
        otherwise a pilot run chooses them for each curve.
    noise : str or list of str, optional
        The noise that corrupts each cue, such as "flip:0.1". Without it, each run starts at the
        stored pattern.
    schedule : str or list of str, optional
        The update schedule: "async", "sync" or "random". By default, that of each rule.
    recalls_per_network : int or list of int, default 10
        The number of recalls that share one set of random patterns. The confidence intervals
        account for their correlation.
    trials : int or list of int, default 200
        The number of recalls for each row.
    seed : int or list of int, default 0
        The seed of the random number generators.
    executor : concurrent.futures.Executor, optional
        An executor that runs the trials instead of local threads, with an identical result.
    progress : bool, default True
        Whether to show the progress of a long run on standard error.

    Returns
    -------
    Table
        The fractions `retrieved` and `exact`, the mean `overlap`, and each curve's `half_load` and
        `bits_per_weight`.

    Examples
    --------
    >>> capacity(neurons=300, loads=[0.05, 0.4], trials=20)["retrieved"].tolist()
    [1.0, 0.0]
    """
    return run_builtin_study("capacity", locals())


def basin(
    patterns: ArrayLike | Memory | None = None,
    *,
    rule: Rules = "hebb",
    neurons: Integers | None = None,
    k: Integers | None = None,
    load: Numbers | None = None,
    noise: Names = "flip",
    amounts: Numbers = (0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5),
    schedule: Names | None = None,
    recalls_per_network: Integers = 10,
    trials: Integers = 200,
    seed: Integers = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> Table:
    """Measure the fraction of patterns retrieved, as a function of the noise in their cues.

    Parameters
    ----------
    patterns : array_like or Memory, optional
        Patterns to store instead of random ones.
    rule : str, callable or list of those, default "hebb"
        The storage rules: names with any parameters, such as "softmax:beta=4", or functions, as for
        `Memory`.
    neurons : int or list of int, default 500
        The number of neurons. Like `k` and `load`, it applies only to random patterns.
    k : int or list of int, default 1
        The numbers of thresholds per neuron. Binary rules run only at 1.
    load : float or list of float, default 0.05
        The number of random patterns per neuron, P/N.
    noise : str or list of str, default "flip"
        The noise model that corrupts each cue, as for `corrupt`.
    amounts : float or list of float, default 0 to 0.5
        The amounts of noise: fractions of the values or, for Gaussian noise, standard deviations in
        levels.
    schedule : str or list of str, optional
        The update schedule: "async", "sync" or "random". By default, that of each rule.
    recalls_per_network : int or list of int, default 10
        The number of recalls that share one set of random patterns. The confidence intervals
        account for their correlation.
    trials : int or list of int, default 200
        The number of recalls for each row.
    seed : int or list of int, default 0
        The seed of the random number generators.
    executor : concurrent.futures.Executor, optional
        An executor that runs the trials instead of local threads, with an identical result.
    progress : bool, default True
        Whether to show the progress of a long run on standard error.

    Returns
    -------
    Table
        The fractions `retrieved` and `exact`, the mean `overlap`, and each curve's basin `radius`:
        the amount of noise at which half of the patterns are retrieved.

    Examples
    --------
    >>> basin(neurons=200, amounts=[0, 0.8], trials=20)["retrieved"].tolist()
    [1.0, 0.0]
    """
    return run_builtin_study("basin", locals(), ("neurons", "k", "load"))


def temperature(
    *,
    neurons: Integers = 1000,
    k: Integers = 1,
    patterns: Integers = 1,
    temperatures: Numbers = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3, 1.4),
    sweeps: Integers = 60,
    trials: Integers = 20,
    seed: Integers = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> Table:
    """Measure a Hebbian network's overlap with a stored pattern under heat-bath updates.

    Parameters
    ----------
    neurons : int or list of int, default 1000
        The number of neurons in each network.
    k : int or list of int, default 1
        The numbers of thresholds per neuron.
    patterns : int or list of int, default 1
        The number of random patterns to store. Each run starts at the first.
    temperatures : float or list of float, default 0.1 to 1.4
        The temperatures. The critical temperature of a binary network is 1.
    sweeps : int or list of int, default 60
        The number of sweeps per run. The overlap is averaged over the second half of them.
    trials : int or list of int, default 20
        The number of random networks for each row.
    seed : int or list of int, default 0
        The seed of the random number generators.
    executor : concurrent.futures.Executor, optional
        An executor that runs the trials instead of local threads, with an identical result.
    progress : bool, default True
        Whether to show the progress of a long run on standard error.

    Returns
    -------
    Table
        The mean `overlap`, and the prediction of mean-field `theory`.

    Examples
    --------
    >>> table = temperature(neurons=300, temperatures=0.5, trials=5)
    >>> bool(abs(table["overlap"] - table["theory"])[0] < 0.02)
    True
    """
    return run_builtin_study("temperature", locals())


def compare(
    patterns: ArrayLike | Memory | None = None,
    *,
    rule: Rules = ("guided", "projection", "complex", "quaternion"),
    neurons: Integers | None = None,
    k: Integers | None = None,
    counts: Integers | None = None,
    noise: Names = "random",
    amounts: Numbers | None = None,
    trials: Integers = 30,
    seed: Integers = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> Table:
    """Compare storage rules on the same patterns and the same cues.

    For each count P, every rule stores the first P patterns, and a trial recalls one of them from a
    corrupted cue.

    Parameters
    ----------
    patterns : array_like or Memory, optional
        Patterns to store instead of random ones.
    rule : str, callable or list of those, default four multilevel rules
        The storage rules: names with any parameters, such as "softmax:beta=4", or functions, as for
        `Memory`.
    neurons : int or list of int, default 300
        The number of values in each pattern. Like `k`, it applies only to random patterns.
    k : int or list of int, optional
        The highest level of the patterns. By default it is 15, or 1 if any rule is binary.
    counts : int or list of int, optional
        The numbers of patterns to store. By default there are five, doubling up to all the
        patterns, or to N/2 random ones.
    noise : str or list of str, default "random"
        The noise model that corrupts each cue, as for `corrupt`.
    amounts : float or list of float, optional
        The amounts of noise: fractions of the values or, for Gaussian noise, standard deviations in
        levels. By default they are 0.1, 0.2 and 0.4, times K for Gaussian noise.
    trials : int or list of int, default 30
        The number of recalls for each row.
    seed : int or list of int, default 0
        The seed of the random number generators.
    executor : concurrent.futures.Executor, optional
        An executor that runs the trials instead of local threads, with an identical result.
    progress : bool, default True
        Whether to show the progress of a long run on standard error.

    Returns
    -------
    Table
        The fractions `retrieved` and `exact`, the mean `overlap`, and each memory's size and its
        training and recall times.

    Examples
    --------
    >>> table = compare(rule=["hebb", "projection"], neurons=100, counts=30, amounts=0.05)
    >>> bool(table["exact"][0] < table["exact"][1])
    True
    """
    return run_builtin_study("compare", locals(), ("neurons", "k"))


def run(
    run_trial: TrialFunction,
    grid: Mapping[str, object] | None = None,
    *,
    trials: Integers = 1000,
    seed: Integers = 0,
    name: str | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Table:
    """Run a study of your own trial function, for each combination of the values in a grid.

    Parameters
    ----------
    run_trial : callable
        `run_trial(generator, **cell)` runs one trial, and returns a dict of booleans and numbers.
        A measure that is None or absent is excluded from its mean. `generator` is a
        `numpy.random.Generator`, keyed by the seed, the cell and the trial, and must be the only
        source of randomness. Several threads call the function at once.
    grid : dict of str to list, optional
        The values of each parameter: numbers, strings, functions or tuples of those. The first
        numeric parameter that has several values is the horizontal axis of the figures.
    trials : int or list of int, default 1000
        The number of trials for each cell.
    seed : int or list of int, default 0
        The seed of the random number generators.
    name : str, optional
        The stem of the file names that `Table.save` writes. By default, the function's name.
    executor : concurrent.futures.Executor, optional
        An executor that runs the trials instead of local threads, with an identical result.
    progress : bool, default True
        Whether to show the progress of a long run on standard error.

    Returns
    -------
    Table
        A row for each cell. Each measure has a column with its proportion or mean, two with its
        95% confidence interval, and a figure.

    Examples
    --------
    >>> def run_trial(generator, sides):
    ...     value = generator.integers(1, sides + 1)
    ...     return {"is_one": value == 1, "value": value}
    >>> table = run(run_trial, grid={"sides": [1, 6]})
    >>> table["value"].round(1).tolist(), list(table.figures)
    ([1.0, 3.5], ['is_one', 'value'])
    """
    grid = {} if grid is None else grid
    return run_function_study(run_trial, grid, trials, seed, name, executor, progress)
