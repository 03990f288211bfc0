"""Tuned baselines for heat baths, random orders, state graphs, the margin rule and corruption."""

import numpy as np
from baselines import F32, MAX_SWEEPS, Array, add_scaled, compute_level
from numba import njit
from scipy.optimize import minimize


@njit(fastmath=True)
def run_heat_bath(
    weights: Array, thresholds: Array, initial_states: Array, temperature: float, sweeps: int
) -> Array:
    states, k = initial_states.astype(F32), thresholds.shape[1]
    fields, odds, beta = states @ weights, np.empty(k + 1, F32), F32(1 / temperature)
    for run in range(len(states)):
        x, field = states[run], fields[run]
        for _ in range(sweeps):
            for i in range(len(x)):
                uniform = F32(np.random.random())
                if k == 1:
                    new = F32(uniform * (1 + np.exp((thresholds[i, 0] - field[i]) * beta)) < 1)
                else:
                    odds[0] = 0
                    for j in range(k):
                        odds[j + 1] = odds[j] + (field[i] - thresholds[i, j]) * beta
                    max_log_odds, total = odds.max(), F32(0)
                    for j in range(k + 1):
                        total += np.exp(odds[j] - max_log_odds)
                        odds[j] = total
                    new = compute_level(odds[:k], uniform * total)
                if new != x[i]:
                    add_scaled(field, new - x[i], weights[i])
                    x[i] = new
    return states


@njit(fastmath=True)
def run_random_order(weights: Array, thresholds: Array, initial_states: Array) -> Array:
    states, order = initial_states.astype(F32), np.arange(initial_states.shape[1])
    fields = states @ weights
    for run in range(len(states)):
        x, field = states[run], fields[run]
        for _ in range(MAX_SWEEPS):
            has_changed = False
            for position in range(len(x)):
                swap_position = position + int(np.random.random() * (len(x) - position))
                order[position], order[swap_position] = order[swap_position], order[position]
                i = order[position]
                new = compute_level(thresholds[i], field[i])
                if new != x[i]:
                    add_scaled(field, new - x[i], weights[i])
                    x[i], has_changed = new, True
            if not has_changed:
                break
    return states


@njit(fastmath=True)
def compute_successors(weights: Array, thresholds: Array) -> Array:
    """Return each state's asynchronous successor. Unlike ceilnet, this finds no attractors."""
    n, base = len(weights), thresholds.shape[1] + 1
    successor, start = np.empty(base**n, np.int64), np.zeros(n, F32)
    x = start.copy()
    for state in range(len(successor)):
        x[:], next_index = start, 0
        for i in range(n):
            field = F32(0)
            for j in range(n):
                field += weights[i, j] * x[j]
            x[i] = compute_level(thresholds[i], field)
            next_index = next_index * base + int(x[i])
        successor[state], digit = next_index, n - 1
        while digit >= 0 and start[digit] == base - 1:
            start[digit], digit = 0, digit - 1
        start[digit] += 1
    return successor


def train_margin(patterns: Array) -> Array:
    """Run L-BFGS with ceilnet's loss and stopping rule. Return each margin's hinge loss."""
    signs, n = patterns.astype(F32), patterns.shape[1]
    hinge_losses = np.ones_like(signs)

    def compute_loss(parameters: Array) -> tuple[float, Array]:
        weights = parameters.reshape(n, n).astype(F32)
        bias = weights.diagonal().copy()
        np.fill_diagonal(weights, 0)
        np.maximum(1 - signs * (signs @ weights + bias), 0, out=hinge_losses)
        residuals = hinge_losses * signs
        gradient = -residuals.T @ signs
        gradient += gradient.T
        np.fill_diagonal(gradient, -2 * residuals.sum(0))
        return float((hinge_losses**2).sum()), gradient.ravel().astype(float)

    def stop_if_converged(_: Array) -> None:
        if hinge_losses.max() < 0.25:
            raise StopIteration

    options = {"maxcor": 6}
    minimize(
        compute_loss,
        np.zeros(n * n),
        jac=True,
        method="L-BFGS-B",
        callback=stop_if_converged,
        options=options,
    )
    return hinge_losses


def add_gaussian_noise(images: Array) -> Array:
    noisy = np.random.Generator(np.random.SFC64(0)).standard_normal(images.shape, F32)
    noisy *= 25
    noisy += images
    result: Array = np.rint(noisy, out=noisy).clip(0, 255, out=noisy).astype(np.uint8)
    return result


def add_impulse_noise(images: Array) -> Array:
    draws = np.random.Generator(np.random.SFC64(0)).integers(0, 1 << 16, images.shape, np.uint16)
    return np.where(draws < 0.3 * (1 << 16), (draws & 1).astype(np.uint8) * 255, images)


@njit
def run_sparse(row_offsets: Array, columns: Array, weights: Array, state: Array) -> Array:
    """Run ±1 neurons on a symmetric CSR matrix, with cached fields."""
    state, fields = state.copy(), np.zeros(len(state), np.float32)
    for i in range(len(state)):
        for entry in range(row_offsets[i], row_offsets[i + 1]):
            fields[i] += weights[entry] * state[columns[entry]]
    has_changed = True
    while has_changed:
        has_changed = False
        for i in range(len(state)):
            if fields[i] * state[i] < 0:
                state[i], has_changed = -state[i], True
                for entry in range(row_offsets[i], row_offsets[i + 1]):
                    fields[columns[entry]] += 2 * weights[entry] * state[i]
    return state


def run_tanh(weights: Array, initial_states: Array, tolerance: float, max_steps: int) -> Array:
    """Step synchronously in the precision of `weights`, removing each run once its largest change
    is below `tolerance`.
    """
    states, active = initial_states.astype(weights.dtype), np.arange(len(initial_states))
    for _ in range(max_steps):
        previous = states[active]
        states[active] = updated = np.tanh(previous @ weights)
        active = active[np.abs(updated - previous).max(1) >= tolerance]
        if not len(active):
            break
    return states
