"""Speed of the remaining features, each compared with a tuned baseline."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import baselines
import ceilnet
import feature_baselines
import numpy as np
from harness import Array, BenchmarkCase, build_run_arguments, get_temporary_path, save_array
from networks import (
    TUNED,
    are_final_states_comparable,
    are_weights_proportional,
    create_store_case,
    generate_patterns_and_cues,
    generate_random_network,
)
from scipy import io, sparse


def _have_similar_energies(
    network: ceilnet.Network, temperature: float, actual: ceilnet.Run, expected: Array
) -> Any:
    """Compare mean energies, whose thermal fluctuation is below `temperature` * sqrt(N)."""
    difference = np.mean(network.energy(expected.astype(float))) - np.mean(actual.energy)
    return abs(difference) < 4 * temperature * (network.neurons / len(expected)) ** 0.5


def _generate_run_cases() -> Iterator[BenchmarkCase]:
    for n, k, run_count, sweeps in [(101, 1, 20, 100), (101, 10, 20, 100), (1500, 1, 2, 20)]:
        network, arrays, files = generate_random_network(n, k, run_count)
        temperature = 0.5 * n**0.5
        yield BenchmarkCase(
            f"heat bath, N = {n:,}, K = {k}, {run_count * sweeps:,} sweeps",
            TUNED,
            partial(feature_baselines.run_heat_bath, *arrays, temperature, sweeps),
            partial(network.run, arrays[2], temperature=temperature, max_sweeps=sweeps),
            partial(_have_similar_energies, network, temperature),
            {"run": {**files, "schedule": "async", "heat": [temperature, sweeps]}},
            [
                *build_run_arguments(files),
                "--temperature",
                temperature,
                "--max-sweeps",
                sweeps,
                "--json",
            ],
        )
    for n, run_count in [(101, 100), (1500, 4)]:
        network, arrays, files = generate_random_network(n, 3, run_count)
        yield BenchmarkCase(
            f"random order, N = {n:,}, K = 3, {run_count} at once",
            TUNED,
            partial(feature_baselines.run_random_order, *arrays),
            partial(network.run, arrays[2], "random"),
            partial(are_final_states_comparable, network),
            {"run": {**files, "schedule": "random"}},
            [*build_run_arguments(files), "--schedule", "random", "--json"],
        )
    for n, k in [(7, 2), (19, 1)]:
        network, arrays, files = generate_random_network(n, k, 1)
        del files["states"]
        yield BenchmarkCase(
            f"state graph, {(k + 1) ** n:,} states",
            TUNED,
            partial(feature_baselines.compute_successors, *arrays[:2]),
            network.graph,
            lambda actual, expected: (actual.successor == expected).mean() > 0.999,
            {"graph": files},
            ["graph", *build_run_arguments(files)[1:]],
        )


def _generate_training_cases() -> Iterator[BenchmarkCase]:
    def are_all_stable(actual: ceilnet.Memory, hinge_losses: Array) -> Any:
        return not len(actual.unstable()[0]) and hinge_losses.max() < 1

    for count, n in [(50, 101), (384, 256)]:
        signs = np.random.default_rng(n).choice(np.array([-1, 1], np.int8), (count, n))
        label, peer = (
            f"margin training, {count} x {n}",
            partial(feature_baselines.train_margin, signs),
        )
        yield create_store_case(label, "SciPy's L-BFGS", peer, are_all_stable, signs, "margin")
    for count, n in [(7, 301), (40, 3000)]:
        levels = np.random.default_rng(n).integers(0, 256, (count, n), np.uint8)
        label = f"Hebbian training, K = 255, {count} x {n:,}"
        peer = partial(baselines.train_hebbian, levels - np.float32(127.5))
        yield create_store_case(label, TUNED, peer, are_weights_proportional, levels, "hebb")


def _generate_corruption_cases() -> Iterator[BenchmarkCase]:
    def have_similar_errors(images: Array, actual: Array, expected: Array) -> Any:
        error, peer_error = (
            np.abs(noisy.astype(float) - images).mean() for noisy in (actual, expected)
        )
        return abs(error / peer_error - 1) < 0.05

    for count in (3, 1000):
        images = np.random.default_rng(count).integers(0, 256, (count, 32, 32, 3), np.uint8)
        path = save_array("images", images)
        kind: Any
        for kind, amount, peer in [
            ("gaussian", 25, feature_baselines.add_gaussian_noise),
            ("salt-pepper", 0.3, feature_baselines.add_impulse_noise),
        ]:
            yield BenchmarkCase(
                f"corrupt, {kind}, {count:,} x 3,072",
                "NumPy",
                partial(peer, images),
                partial(ceilnet.corrupt, images, kind, amount),
                partial(have_similar_errors, images),
                {"corrupt": {"patterns": path, "damage": f"{kind}:{amount}"}},
                [
                    "corrupt",
                    path,
                    "--noise",
                    f"{kind}:{amount}",
                    "-o",
                    get_temporary_path("out.npy"),
                ],
            )


def generate_other_cases() -> Iterator[BenchmarkCase]:
    yield from _generate_run_cases()
    yield from _generate_training_cases()
    yield from _generate_corruption_cases()


def generate_sparse_and_tanh_cases() -> Iterator[BenchmarkCase]:
    for n in (10_001, 1_000_000):
        rng = np.random.default_rng(n)
        endpoints = rng.integers(0, n, (2, 2 * n))
        upper_triangle = sparse.triu(
            sparse.coo_array((rng.standard_normal(2 * n, "f4"), tuple(endpoints)), (n, n)), 1
        )
        matrix, start = (
            (upper_triangle + upper_triangle.T).tocsr(),
            rng.choice(np.array([-1, 1], np.int8), n),
        )
        io.mmwrite(get_temporary_path("w.mtx"), matrix)
        network = ceilnet.Network(matrix, neuron="bipolar")
        files = {"weights": get_temporary_path("w.mtx"), "states": save_array("x", start)}
        yield BenchmarkCase(
            f"sparse, N = {n:,}, mean degree 4",
            TUNED,
            partial(
                feature_baselines.run_sparse, matrix.indptr, matrix.indices, matrix.data, start
            ),
            partial(network.run, start),
            partial(are_final_states_comparable, network),
            {"named": {**files, "neuron": "bipolar", "schedule": "async", "max_sweeps": 1000}},
            [*build_run_arguments(files), "--neuron", "bipolar", "--json"],
        )
    # The float64 baseline has ceilnet's precision and tolerance. The float32 one does less work.
    sizes = [(67, 100), (1300, 1), (1300, 48)]
    variants = [("float64", 1e-9, 20), ("float64", 1e-9, 1000), ("float32", 1e-6, 1000)]
    for (n, run_count), (dtype, tolerance, max_steps) in product(sizes, variants):
        signs, cues = generate_patterns_and_cues(n)
        weights = baselines.train_hebbian(signs).astype(dtype) * (4 / n)
        initial_states = 0.3 * cues[:run_count]
        network = ceilnet.Network(weights, neuron="tanh")
        files = {"weights": save_array("w", weights), "states": save_array("x", initial_states)}
        flags = ["--neuron", "tanh", "--schedule", "sync", "--max-sweeps", max_steps, "--json"]
        steps = "to convergence" if max_steps == 1000 else f"{max_steps} steps"
        yield BenchmarkCase(
            f"tanh, N = {n:,}, {run_count} at once, {steps}, {dtype}",
            TUNED,
            partial(feature_baselines.run_tanh, weights, initial_states, tolerance, max_steps),
            partial(network.run, initial_states, "sync", max_sweeps=max_steps),
            partial(are_final_states_comparable, network),
            {"named": {**files, "neuron": "tanh", "schedule": "sync", "max_sweeps": max_steps}},
            [*build_run_arguments(files), *flags],
        )
