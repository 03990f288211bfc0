"""Tuned NumPy and Numba baselines, with single precision, BLAS and cached fields."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.linalg import blas, cholesky, solve_triangular

Array = NDArray[Any]
F32 = np.float32
MAX_SWEEPS = 1000


@njit(fastmath=True, inline="always")
def add_scaled(field: Array, factor: float, row: Array) -> None:
    for j in range(len(field)):
        field[j] += factor * row[j]


@njit(fastmath=True, inline="always")
def compute_level(thresholds: Array, field: float) -> Any:
    """Return the number of sorted `thresholds` below `field`."""
    if len(thresholds) > 16:
        return F32(np.searchsorted(thresholds, field))
    count = 0
    for k in range(len(thresholds)):
        count += field > thresholds[k]
    return F32(count)


@njit(fastmath=True)
def _run_async(weights: Array, thresholds: Array, x: Array, field: Array) -> int:
    """Run asynchronously. Return the 1-based number of the last change's update, or -1 at the
    limit.
    """
    last_update = 0
    for sweep in range(MAX_SWEEPS):
        for i in range(len(x)):
            new = compute_level(thresholds[i], field[i])
            if new != x[i]:
                add_scaled(field, new - x[i], weights[i])
                x[i], last_update = new, sweep * len(x) + i + 1
        if last_update <= sweep * len(x):
            return last_update
    return -1


@njit(fastmath=True)
def _run_sync(weights: Array, thresholds_by_level: Array, x: Array, field: Array) -> bool:
    """Run synchronously. Return whether the run ends at a fixed point, rather than in a 2-cycle."""
    previous, new = np.full_like(x, -1), np.empty_like(x)
    for _ in range(MAX_SWEEPS):
        new[:] = 0
        for k in range(len(thresholds_by_level)):
            for i in range(len(x)):
                new[i] += F32(field[i] > thresholds_by_level[k, i])
        has_changed, is_cycle = False, True
        for i in range(len(x)):
            if new[i] != x[i]:
                add_scaled(field, new[i] - x[i], weights[i])
                has_changed = True
            is_cycle &= new[i] == previous[i]
        if not has_changed or is_cycle:
            return not has_changed
        previous, x, new = x, new, previous
    return False


@njit(fastmath=True)
def _run_figure5_trials(triangles: Array, thresholds: Array, initial_states: Array) -> Array:
    n = initial_states.shape[1]
    weights, counts = np.zeros((n, n), F32), np.zeros(3)
    for trial in range(len(initial_states)):
        offset = 0
        for i in range(n):
            for j in range(i):
                weights[i, j] = weights[j, i] = triangles[trial, offset + j] * F32(0.5**0.5)
            offset += i
        field = weights @ initial_states[trial]
        last_update = _run_async(
            weights, thresholds[trial], initial_states[trial].copy(), field.copy()
        )
        counts[0] += last_update >= 0
        counts[1] += 0 <= last_update <= MAX_SWEEPS
        counts[2] += _run_sync(weights, thresholds[trial].T.copy(), initial_states[trial], field)
    return counts


def run_figure5(trials: int, n: int = 100) -> Array:
    """Return the convergence rates async, async_single and sync, for K from 1 to 10.

    `trials` must be a multiple of 50.
    """
    rng, fractions = np.random.Generator(np.random.SFC64(0)), np.zeros((10, 3))
    for k in range(1, 11):
        for _ in range(trials // 50):
            triangles = rng.standard_normal((50, n * (n - 1) // 2), F32)
            thresholds = rng.random((50, n, k), F32) * 20 - 10
            initial_states = rng.integers(0, k + 1, (50, n), np.uint8).astype(F32)
            fractions[k - 1] += _run_figure5_trials(triangles, thresholds, initial_states) / trials
    return fractions


@njit(fastmath=True)
def _run_batch_async(weights: Array, thresholds: Array, states: Array, fields: Array) -> None:
    for run in range(len(states)):
        _run_async(weights, thresholds, states[run], fields[run])


@njit(fastmath=True)
def _run_batch_sync(weights: Array, thresholds: Array, states: Array, fields: Array) -> None:
    for run in range(len(states)):
        x, field = states[run], fields[run]
        previous, new = np.full_like(x, -1), np.empty_like(x)
        for _ in range(MAX_SWEEPS):
            for i in range(len(x)):
                new[i] = compute_level(thresholds[i], field[i])
            for i in range(len(x)):
                if new[i] != x[i]:
                    add_scaled(field, new[i] - x[i], weights[i])
            has_converged = (new == x).all() or (new == previous).all()
            previous[:] = x
            x[:] = new
            if has_converged:
                break


def run_dense(weights: Array, thresholds: Array, initial_states: Array, schedule: str) -> Array:
    """Run with symmetric `weights`, and N x K `thresholds` whose rows are sorted."""
    states = initial_states.astype(F32)
    run_batch = _run_batch_sync if schedule == "sync" else _run_batch_async
    run_batch(weights, thresholds, states, states @ weights)
    return states


def _iterate_until_convergence(
    states: Array, step: Callable[[Array], Array], tolerance: float = 0
) -> Array:
    """Apply `step` to a batch, removing each run at its fixed point or 2-cycle."""
    active, x, previous = np.arange(len(states)), states, states
    for _ in range(MAX_SWEEPS):
        new = step(x)
        if tolerance:
            is_active = np.abs(new - x).max(1) > tolerance
        else:
            is_active = (new != x).any(1) & (new != previous).any(1)
        previous, x = x, new
        if not is_active.all():
            states[active[~is_active]] = new[~is_active]
            active, previous, x = active[is_active], previous[is_active], x[is_active]
            if not len(active):
                break
    states[active] = x
    return states


def run_bsb(weights: Array, beta: float, initial_states: Array) -> Array:
    return _iterate_until_convergence(
        initial_states.astype(F32), lambda x: np.clip(x + F32(beta) * (x @ weights), -1, 1), 1e-6
    )


def train_hebbian(patterns: Array) -> Array:
    signs = patterns.astype(F32)
    weights: Array = signs.T @ signs
    np.fill_diagonal(weights, 0)
    return weights


def train_storkey(patterns: Array) -> Array:
    n = patterns.shape[1]
    weights, scale = np.zeros((n, n), F32, order="F"), 1.0
    for x in patterns.astype(F32):
        field = blas.ssymv(scale, weights, x)
        scale *= 1 + 2 / n
        blas.ssyr2(1 / (n * scale), x / 2 - field, x, a=weights, overwrite_a=True)
        np.fill_diagonal(weights, 0)
    result: Array = np.ascontiguousarray((weights + weights.T) * F32(scale))
    return result


@njit(fastmath=True)
def _run_bipolar_async(weights: Array, states: Array, fields: Array) -> None:
    for run in range(len(states)):
        x, field = states[run], fields[run]
        for _ in range(MAX_SWEEPS):
            has_changed = False
            for i in range(len(x)):
                if field[i] * x[i] < 0:
                    x[i], has_changed = -x[i], True
                    add_scaled(field, F32(2) * x[i], weights[i])
            if not has_changed:
                break


def recall_bipolar(weights: Array, cues: Array, schedule: str, signs: Array | None = None) -> Array:
    """Recall `cues`. With the Hebbian patterns as `signs`, fields use them instead of W."""

    def compute_fields(x: Array) -> Any:
        return x @ weights if signs is None else (x @ signs.T) @ signs - len(signs) * x

    states = cues.astype(F32)
    if schedule == "sync":
        return _iterate_until_convergence(
            states, lambda x: np.sign(compute_fields(x) + F32(1e-6) * x)
        )
    _run_bipolar_async(weights, states, compute_fields(states))
    return states


def run_capacity_study(
    n: int, loads: list[float], trials: int, trials_per_network: int = 10
) -> Array:
    rng, retrieved = np.random.Generator(np.random.SFC64(0)), np.zeros(len(loads))
    for cell, load in enumerate(loads):
        for _ in range(trials // trials_per_network):
            signs = (rng.integers(0, 2, (round(load * n), n), np.int8) * 2 - 1).astype(F32)
            final_states = recall_bipolar(
                train_hebbian(signs), signs[:trials_per_network], "async", signs
            )
            retrieved[cell] += (
                (final_states * signs[:trials_per_network]).mean(1) >= 0.9
            ).sum() / trials
    return retrieved


def run_basin_study(n: int, load: float, amounts: list[float], trials: int) -> Array:
    rng, retrieved = np.random.Generator(np.random.SFC64(0)), np.zeros(len(amounts))
    for _ in range(trials // 10):
        signs = (rng.integers(0, 2, (round(load * n), n), np.int8) * 2 - 1).astype(F32)
        flips = rng.random((len(amounts), 10, n), F32) < np.reshape(amounts, (-1, 1, 1))
        cues = np.where(flips, -signs[:10], signs[:10])
        final_states = recall_bipolar(
            train_hebbian(signs), cues.reshape(-1, n), "async", signs
        ).reshape(cues.shape)
        retrieved += ((final_states * signs[:10]).mean(2) >= 0.9).sum(1) / trials
    return retrieved


@njit(fastmath=True)
def run_temperature_study(
    n: int, count: int, temperatures: Array, sweeps: int, trials: int
) -> Array:
    """Return the mean overlap with the first pattern. Fields use the overlaps instead of W."""
    mean_overlaps = np.zeros(len(temperatures))
    for cell in range(len(temperatures)):
        for _ in range(trials):
            signs = (np.random.randint(0, 2, (n, count)) * 2 - 1).astype(F32)
            x, beta = signs[:, 0].copy(), F32(2 / (n * temperatures[cell]))
            overlaps = x @ signs
            for sweep in range(sweeps):
                for i in range(n):
                    field = -count * x[i]
                    for p in range(count):
                        field += signs[i, p] * overlaps[p]
                    is_up = F32(np.random.random()) * (1 + np.exp(F32(-beta * field))) < 1
                    if is_up != (x[i] > 0):
                        x[i] = -x[i]
                        add_scaled(overlaps, F32(2) * x[i], signs[i])
                mean_overlaps[cell] += (
                    (2 * sweep >= sweeps) * abs(overlaps[0]) / (n * trials * sweeps / 2)
                )
    return mean_overlaps


def train_bsb(patterns: Array) -> Array:
    """Compute 100 epochs of BSB's Hebbian training as one matrix product."""
    signs, rng = patterns.astype(F32), np.random.Generator(np.random.SFC64(0))
    initial_weights = rng.random((signs.shape[1],) * 2, F32) * F32(0.2) - F32(0.1)
    weights: Array = F32(50) * (signs.T @ signs) + initial_weights + initial_weights.T
    return weights


def train_projection(patterns: Array, dtype: str = "float32") -> tuple[Array, Array]:
    """Return an N x P orthonormal basis, and each neuron's sorted levels, both centered."""
    centered = patterns.reshape(len(patterns), -1) - 127.5
    cholesky_factor = cholesky(centered @ centered.T, lower=True, check_finite=False)
    basis = centered.T.astype(dtype, copy=False) @ solve_triangular(
        cholesky_factor, np.eye(len(cholesky_factor)), lower=True
    ).T.astype(dtype)
    return basis, np.sort(np.ascontiguousarray(centered.T, F32), axis=1)


@njit(fastmath=True)
def _run_projection_async(basis: Array, levels: Array, states: Array, all_overlaps: Array) -> None:
    diagonal = (basis * basis).sum(1)
    for run in range(len(states)):
        x, overlaps = states[run], all_overlaps[run]
        lower_bounds, upper_bounds = np.zeros_like(x), np.zeros_like(x)
        for _ in range(MAX_SWEEPS):
            has_changed = False
            for i in range(len(x)):
                field = -diagonal[i] * x[i]
                for p in range(len(overlaps)):
                    field += basis[i, p] * overlaps[p]
                target, row = field / (1 - diagonal[i]) - F32(0.0123), levels[i]
                if lower_bounds[i] < target < upper_bounds[i]:
                    continue
                rank = 0
                for p in range(len(row)):
                    rank += row[p] < target
                low, high = row[max(rank - 1, 0)], row[min(rank, len(row) - 1)]
                new = low if target - low < high - target else high
                lower_bounds[i], upper_bounds[i] = (
                    min(new, target) - F32(0.01),
                    max(new, target) + F32(0.01),
                )
                if new != x[i]:
                    add_scaled(overlaps, new - x[i], basis[i])
                    x[i], has_changed = new, True
            if not has_changed:
                break


def recall_projection(basis: Array, levels: Array, cues: Array) -> Array:
    states = cues.reshape(len(cues), -1).astype(F32) - F32(127.5)
    _run_projection_async(basis, levels, states, states @ basis)
    return (states + 127.5).astype(np.uint8).reshape(cues.shape)
