"""Speed of the studies, the pairwise rules and dense networks."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import baselines
import ceilnet
import numpy as np
from harness import Array, BenchmarkCase, build_run_arguments, get_temporary_path, save_array
from hopfieldkit.hebbian import HopfieldNetwork as Kit
from hopfieldnetwork import HopfieldNetwork

TUNED = "tuned baseline"


def are_within_sampling_error(actual: Array, expected: Array, trials: int) -> Any:
    return (np.abs(actual - expected) < 4 * np.sqrt(0.5 / trials)).all()


def generate_study_cases() -> Iterator[BenchmarkCase]:
    def stack_rates(table: Any) -> Array:
        return np.stack([table[column] for column in ("async", "async_single", "sync")], 1)

    for n, trials in [(100, 1000), (37, 1000), (333, 100)]:
        yield BenchmarkCase(
            f"Figure 5, N = {n}, {10 * trials:,} trials",
            TUNED,
            partial(baselines.run_figure5, trials, n),
            partial(ceilnet.study.convergence, neurons=n, trials=trials),
            lambda actual, expected, trials=trials: are_within_sampling_error(
                stack_rates(actual), expected, trials
            ),  # type: ignore[misc]
            {"convergence": {"neurons": n, "trials": trials}},
            [
                "study",
                "convergence",
                "--neurons",
                n,
                "--trials",
                trials,
                "--force",
                "-o",
                get_temporary_path("study"),
            ],
        )
    loads = [0.1, 0.14, 0.18, 0.22]
    for n, trials in [(1000, 100), (4000, 20)]:
        flags = ["--neurons", n, "--trials", trials, "--loads", ",".join(map(str, loads))]
        yield BenchmarkCase(
            f"Hebbian capacity scan, N = {n:,}, {4 * trials} recalls",
            TUNED,
            partial(baselines.run_capacity_study, n, loads, trials),
            partial(ceilnet.study.capacity, neurons=n, loads=loads, trials=trials),
            lambda actual, expected, trials=trials: are_within_sampling_error(
                actual["retrieved"], expected, trials
            ),  # type: ignore[misc]
            {"capacity": {"neurons": n, "loads": loads, "trials": trials}},
            ["study", "capacity", *flags, "--force", "-o", get_temporary_path("study")],
        )
    amounts, temperatures = [0.1, 0.2, 0.3, 0.45], [0.3, 0.6, 0.8, 1.3]
    for n, trials in [(301, 100), (2500, 20)]:
        flags = ["--neurons", n, "--trials", trials, "--force", "-o", get_temporary_path("study")]
        yield BenchmarkCase(
            f"basin study, N = {n:,}, {4 * trials} recalls",
            TUNED,
            partial(baselines.run_basin_study, n, 0.05, amounts, trials),
            partial(ceilnet.study.basin, neurons=n, amounts=amounts, trials=trials),
            lambda actual, expected, trials=trials: are_within_sampling_error(
                actual["retrieved"], expected, trials
            ),  # type: ignore[misc]
            {"basin": {"neurons": n, "amounts": amounts, "trials": trials}},
            ["study", "basin", "--amounts", ",".join(map(str, amounts)), *flags],
        )
        settings: Any = {
            "neurons": n,
            "patterns": 3,
            "temperatures": temperatures,
            "trials": trials,
        }
        yield BenchmarkCase(
            f"temperature study, N = {n:,}, {4 * trials} runs",
            TUNED,
            partial(baselines.run_temperature_study, n, 3, np.array(temperatures), 60, trials),
            partial(ceilnet.study.temperature, **settings),
            lambda actual, expected: np.abs(actual["overlap"] - expected).max() < 0.15,
            {"temperature": settings},
            [
                "study",
                "temperature",
                "--patterns",
                3,
                "--temperatures",
                ",".join(map(str, temperatures)),
                *flags,
            ],
        )


def create_store_case(
    label: str, peer_name: str, peer: Any, results_agree: Any, patterns: Array, rule: Any
) -> BenchmarkCase:
    path = save_array("patterns", patterns)
    return BenchmarkCase(
        label,
        peer_name,
        peer,
        partial(ceilnet.Memory, patterns, rule),
        results_agree,
        {"store": {"patterns": path, "rule": rule}},
        ["store", path, "--rule", rule, "--force", "-o", get_temporary_path("new.ceil")],
    )


def create_recall_case(
    label: str,
    peer_name: str,
    peer: Any,
    memory: ceilnet.Memory,
    cues: Array,
    schedule: Any = "async",
    results_agree: Any = None,
) -> BenchmarkCase:
    path, file = save_array("cues", cues), get_temporary_path("memory.ceil")
    memory.save(file)
    return BenchmarkCase(
        label,
        peer_name,
        peer,
        partial(memory.recall, cues, schedule=schedule),
        results_agree or (lambda actual, expected: (actual.states == expected).mean() > 0.99),
        {"recall": {"memory": file, "cues": path, "schedule": schedule}},
        ["recall", file, path, "--schedule", schedule, "-o", get_temporary_path("out.npy")],
    )


def generate_patterns_and_cues(n: int) -> tuple[Array, Array]:
    signs = np.random.default_rng(n).choice(np.array([-1, 1], np.int8), (n // 10, n))
    return signs, ceilnet.corrupt(signs[np.arange(100) % len(signs)], "flip", 0.1)


def are_weights_proportional(actual: ceilnet.Memory, expected: Array) -> Any:
    weights = actual.weights[:50]
    return np.allclose(weights / weights.max(), expected[:50] / expected[:50].max(), atol=1e-3)


def generate_hebbian_cases() -> Iterator[BenchmarkCase]:
    for n in (256, 777, 4096, 8192):
        signs, cues = generate_patterns_and_cues(n)
        size, weights, memory = (
            f"N = {n:,}",
            baselines.train_hebbian(signs),
            ceilnet.Memory(signs, "hebb"),
        )
        yield create_store_case(
            f"Hebbian training, {size}",
            TUNED,
            partial(baselines.train_hebbian, signs),
            are_weights_proportional,
            signs,
            "hebb",
        )
        for schedule in ("async", "sync"):
            for name, factors in [
                (f"{TUNED}, through W", None),
                (f"{TUNED}, through the patterns", signs.astype("f4")),
            ]:
                peer = partial(baselines.recall_bipolar, weights, cues, schedule, factors)
                yield create_recall_case(
                    f"Hebbian recall of 100, {schedule}, {size}", name, peer, memory, cues, schedule
                )


def generate_package_cases() -> Iterator[BenchmarkCase]:
    signs, cues = generate_patterns_and_cues(1021)
    memory = ceilnet.Memory(signs, "hebb")

    def train_hopfieldnetwork() -> Any:
        network = HopfieldNetwork(N=signs.shape[1])
        network.train_pattern(signs.T)
        return network

    def recall_each(network: Any, schedule: str) -> Array:
        final_states = []
        for cue in cues:
            network.set_initial_neurons_state(cue.copy())
            network.update_neurons(0, schedule, run_max=True)
            final_states.append(network.S)
        return np.array(final_states)

    def train_hopfieldkit() -> Any:
        return Kit(signs.shape[1]).fit(signs)

    kit = train_hopfieldkit()
    yield create_store_case(
        "training",
        "hopfieldnetwork",
        train_hopfieldnetwork,
        lambda a, b: are_weights_proportional(a, b.w),
        signs,
        "hebb",
    )
    yield create_store_case(
        "training",
        "hopfieldkit",
        train_hopfieldkit,
        lambda a, b: are_weights_proportional(a, b.weights),
        signs,
        "hebb",
    )
    for schedule in ("async", "sync"):
        yield create_recall_case(
            f"{schedule} recall",
            "hopfieldnetwork",
            partial(recall_each, train_hopfieldnetwork(), schedule),
            memory,
            cues,
            schedule,
        )
    yield create_recall_case(
        "async recall",
        "hopfieldkit",
        lambda: np.array([kit.recall(cue) for cue in cues]),
        memory,
        cues,
    )


def are_final_states_comparable(
    network: ceilnet.Network, actual: ceilnet.Run, expected: Array
) -> Any:
    """Accept equal states or similar energies, since single precision may change the trajectory."""
    energy_ratio = np.mean(network.energy(expected.astype(float))) / np.mean(actual.energy)
    return (actual.state == expected).mean() > 0.99 or abs(energy_ratio - 1) < 0.05


def generate_random_network(
    n: int, k: int, run_count: int
) -> tuple[ceilnet.Network, tuple[Array, Array, Array], dict[str, str]]:
    """Return a symmetric network, its (weights, N x K thresholds, states), and their files."""
    rng = np.random.default_rng(n + k)
    weights = np.triu(rng.standard_normal((n, n), "f4"), 1)
    weights += weights.T
    # Spread over the range of the fields, so that every level is in use.
    thresholds = np.sort(rng.uniform(-1, 1, (n, k)) * k * n**0.5, 1).astype("f4")
    initial_states = rng.integers(0, k + 1, (run_count, n))
    files = {
        "weights": save_array("w", weights),
        "thresholds": save_array("t", thresholds.T),
        "states": save_array("x", initial_states),
    }
    return ceilnet.Network(weights, thresholds.T), (weights, thresholds, initial_states), files


def generate_dense_cases() -> Iterator[BenchmarkCase]:
    for (n, run_count), k in product([(67, 1), (67, 100), (1500, 1), (1500, 32)], (1, 10, 255)):
        network, (weights, thresholds, initial_states), files = generate_random_network(
            n, k, run_count
        )
        schedule: Any
        for schedule in ("async", "sync"):
            yield BenchmarkCase(
                f"N = {n:,}, K = {k}, {schedule}, {run_count} at once",
                TUNED,
                partial(baselines.run_dense, weights, thresholds, initial_states, schedule),
                partial(network.run, initial_states, schedule),
                partial(are_final_states_comparable, network),
                {"run": {**files, "schedule": schedule}},
                [*build_run_arguments(files), "--schedule", schedule, "--json"],
            )


def generate_bsb_cases() -> Iterator[BenchmarkCase]:
    for n in (333, 3000):
        signs = generate_patterns_and_cues(n)[0]
        yield create_store_case(
            f"BSB training, N = {n:,}",
            TUNED,
            partial(baselines.train_bsb, signs),
            lambda actual, expected: np.allclose(actual.weights, expected, atol=0.41),
            signs,
            "bsb",
        )
    for n, run_count in [(67, 1), (67, 100), (1500, 1), (1500, 32)]:
        signs, cues = generate_patterns_and_cues(n)
        weights, initial_states = baselines.train_hebbian(signs) / n, 0.3 * cues[:run_count]
        network = ceilnet.Network(weights, neuron="bsb", gamma=1, beta=0.3)
        files = {"weights": save_array("w", weights), "states": save_array("x", initial_states)}
        yield BenchmarkCase(
            f"BSB, N = {n:,}, {run_count} at once",
            TUNED,
            partial(baselines.run_bsb, weights, 0.3, initial_states),
            partial(network.run, initial_states),
            partial(are_final_states_comparable, network),
            {"bsb": {**files, "beta": 0.3}},
            [*build_run_arguments(files), "--neuron", "bsb", "--gamma", 1, "--beta", 0.3, "--json"],
        )


def generate_other_rule_cases() -> Iterator[BenchmarkCase]:
    peer_name = "NumPy, SciPy, Numba"
    for n in (300, 2000):
        signs, cues = generate_patterns_and_cues(n)
        yield create_store_case(
            f"Storkey training, N = {n:,}",
            peer_name,
            partial(baselines.train_storkey, signs),
            are_weights_proportional,
            signs,
            "storkey",
        )
        peer = partial(baselines.recall_bipolar, baselines.train_storkey(signs), cues, "async")
        yield create_recall_case(
            f"Storkey recall, N = {n:,}", peer_name, peer, ceilnet.Memory(signs, "storkey"), cues
        )

    def spans_patterns(actual: ceilnet.Memory, expected: tuple[Array, Array]) -> Any:
        first = actual.patterns[0].ravel() - 127.5
        return not len(actual.unstable()[0]) and np.allclose(
            expected[0] @ (first @ expected[0]), first, atol=0.1
        )

    for count, n in [(50, 3072), (13, 150_001), (150, 20_000)]:
        patterns = np.random.default_rng(n).integers(0, 256, (count, n), np.uint8)
        size, cues = f"{count} x {n:,}", ceilnet.corrupt(patterns[:10], "gaussian", 10)
        # ceilnet's basis is in double precision.
        for dtype in ("float64", "float32"):
            yield create_store_case(
                f"projection training, {size}, {dtype}",
                peer_name,
                partial(baselines.train_projection, patterns, dtype),
                spans_patterns,
                patterns,
                "projection",
            )
        memory, trained = (
            ceilnet.Memory(patterns, "projection"),
            baselines.train_projection(patterns),
        )
        for batch in (cues[:1], cues):
            peer = partial(baselines.recall_projection, *trained, batch)
            yield create_recall_case(
                f"projection recall of {len(batch)}, {size}", peer_name, peer, memory, batch
            )
