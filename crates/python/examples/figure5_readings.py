"""The synchronous curve of the paper's Figure 5, under other readings of its protocol.

Usage: python figure5_readings.py OUTPUT_DIRECTORY [TRIALS]
"""

import sys

import ceilnet
import numpy as np

N = 100
READINGS = [
    "as stated",
    "integer thresholds",
    "binary initial state",
    "diagonal kept",
    "centred levels",
    "10 steps",
    "W divided by √N",
]


def draw_weights(generator):
    matrix = generator.standard_normal((N, N))
    return (matrix + matrix.T) / 2


def run_reading(generator, k, reading):
    weights = draw_weights(generator)
    if reading != "diagonal kept":
        np.fill_diagonal(weights, 0)
    if reading == "W divided by √N":
        weights /= np.sqrt(N)
    thresholds = generator.uniform(-10, 10, (k, N))
    if reading == "integer thresholds":
        thresholds = generator.permuted(np.tile(np.arange(-10, 11), (N, 1)), axis=1).T[:k]
    if reading == "centred levels":
        # The field of the levels x - K/2 is Wx minus a constant, which the thresholds absorb.
        thresholds += weights.sum(axis=1) * k / 2
    state = generator.integers(0, 2 if reading == "binary initial state" else k + 1, N)
    max_sweeps = 10 if reading == "10 steps" else 1000
    run = ceilnet.Network(weights, thresholds).run(state, "sync", max_sweeps=max_sweeps)
    return {"convergence": run.period == 1}


def run_shared_network(generator, k, network):
    """Draw only the thresholds. `network` is the seed of W and of the initial state."""
    network_generator = np.random.default_rng(network)
    weights = draw_weights(network_generator)
    np.fill_diagonal(weights, 0)
    state = network_generator.integers(0, k + 1, N)
    thresholds = generator.uniform(-10, 10, (k, N))
    return {"convergence": ceilnet.Network(weights, thresholds).run(state, "sync").period == 1}


def main(output_directory, trials="2000"):
    k_values, trial_count = [1, 2, 3, 5, 7, 10], int(trials)
    grid = {"k": k_values, "reading": READINGS}
    table = ceilnet.study.run(run_reading, grid, trials=trial_count, name="readings")
    table.save(output_directory)
    print(table)

    grid = {"k": k_values, "network": range(7)}
    table = ceilnet.study.run(run_shared_network, grid, trials=trial_count // 4, name="shared")
    table.save(output_directory)

    grid = {"k": [1, 2, 10], "network": range(40)}
    table = ceilnet.study.run(run_shared_network, grid, trials=trial_count // 10)
    fractions = table["convergence"].reshape(3, -1)
    for k, values in zip(grid["k"], fractions, strict=True):
        low, median, high = np.quantile(values, [0, 0.5, 1])
        print(f"K = {k}: mean {values.mean():.3f}, median {median:.3f}, {low:.3f} to {high:.3f}")
    at_1, at_2, at_10 = fractions
    falling_count = np.count_nonzero((at_2 < at_1) & (at_10 < at_2 / 2))
    print(f"{falling_count} of 40 networks fall from K = 1 to 2, and halve again by K = 10")


if __name__ == "__main__":
    main(*sys.argv[1:])
