"""Scaling of time and memory with input size, and the overhead of a call."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ceilnet
import numpy as np
from harness import (
    Array,
    build_run_arguments,
    create_module_rng,
    format_duration,
    get_temporary_path,
    measure_min_time,
    measure_rust_time,
    measure_time_and_peak_memory,
    run_command,
    save_array,
)

rng = create_module_rng(9)


def generate_images(count: int, height: int, width: int) -> Array:
    """Return images of random 8 x 8 blocks with Gaussian noise."""
    blocks = rng.integers(30, 226, (count, height // 8, width // 8, 3), np.uint8)
    # Cues get noise of the default seed, which should be independent of this.
    return ceilnet.corrupt(blocks.repeat(8, 1).repeat(8, 2), "gaussian", 20, seed=1)


def save_random_network(n: int, k: int, run_count: int) -> dict[str, str]:
    weights = np.triu(rng.standard_normal((n, n)), 1)
    thresholds, states = (
        rng.uniform(-1, 1, (k, n)) * k * n**0.5,
        rng.integers(0, k + 1, (run_count, n)),
    )
    return {
        "weights": save_array("w", weights + weights.T),
        "thresholds": save_array("t", thresholds),
        "states": save_array("x", states),
    }


def prepare_run_command(n: int, k: int) -> list[object]:
    return build_run_arguments(save_random_network(n, k, 1))


def save_memory_and_cues(rule: Any, stored: Array, cue_count: int) -> dict[str, str]:
    ceilnet.Memory(stored, rule).save(get_temporary_path("memory.ceil"))
    corrupted = ceilnet.corrupt(stored[np.arange(cue_count) % len(stored)], "gaussian", 25)
    return {"memory": get_temporary_path("memory.ceil"), "cues": save_array("cues", corrupted)}


def prepare_recall_command(rule: str, stored: Array, cue_count: int) -> list[object]:
    return [
        "recall",
        *save_memory_and_cues(rule, stored, cue_count).values(),
        "-o",
        get_temporary_path("out.npy"),
    ]


def prepare_denoise_command(kind: Any, amount: float, megapixels: float) -> list[object]:
    photo = ceilnet.corrupt(generate_images(1, 3000, int(megapixels * 1e6 / 3000)), kind, amount)[0]
    return ["denoise", save_array("photo", photo), "-o", get_temporary_path("out.npy")]


def prepare_learn_command(count: int) -> list[object]:
    labels = rng.integers(0, 5, count)
    samples = (
        rng.standard_normal((count, 50), "f4") + rng.standard_normal((5, 50), "f4")[labels] / 3
    )
    files = [save_array("samples", samples), "--labels", save_array("labels", labels)]
    return ["learn", *files, "--force", "-o", get_temporary_path("growth.model")]


def prepare_segment_command(label_count: int, megapixels: float) -> list[object]:
    """The image has color blocks with one seed pixel each. `label_count` 0 means `--classes 3`."""
    side = int((megapixels * 1e6) ** 0.5) // 16
    blocks = rng.integers(30, 226, (16, 16, 3), np.uint8).repeat(side, 0).repeat(side, 1)
    photo, seeds = ceilnet.corrupt(blocks, "gaussian", 10), np.zeros(blocks.shape[:2], np.uint8)
    seeds[side // 2 :: side, side // 2 :: side] = (
        rng.permutation(256).reshape(16, 16) % max(label_count, 1) + 1
    )
    mode_flags = ["--seeds", save_array("seeds", seeds)] if label_count else ["--classes", 3]
    return ["segment", save_array("photo", photo), *mode_flags, "-o", get_temporary_path("out.npy")]


def prepare_solve_command(n: int) -> list[object]:
    endpoints = rng.integers(1, n + 1, (3 * n, 2))
    edges = np.column_stack([endpoints, rng.choice([-1, 1], 3 * n)])[
        endpoints[:, 0] != endpoints[:, 1]
    ]
    np.savetxt(get_temporary_path("graph"), edges, "%d", header=f"{n} {len(edges)}", comments="")
    return ["solve", get_temporary_path("graph"), "--sweeps", 1000]


def prepare_memory_command(name: str, pattern_count: int) -> list[object]:
    images, memory = generate_images(pattern_count, 32, 32), get_temporary_path("memory.ceil")
    ceilnet.Memory(images).save(memory)
    path, output = save_array("images", images), get_temporary_path("out.npy")
    arguments: dict[str, list[object]] = {
        "store": [path, "--force", "-o", memory],
        "corrupt": [path, "--noise", "gaussian:25", "-o", output],
        "info": [memory],
        "add": [memory, save_array("new", generate_images(1, 32, 32))],
    }
    return [name, *arguments[name]]


def prepare_classify_command(count: int) -> list[object]:
    run_command(prepare_learn_command(3000))
    samples = save_array("samples", rng.standard_normal((count, 50), "f4"))
    return ["classify", get_temporary_path("growth.model"), samples]


def prepare_inpaint_command(megapixels: float) -> list[object]:
    photo = generate_images(1, 3000, int(megapixels * 1e6 / 3000))[0]
    mask = save_array("mask", rng.random(photo.shape[:2]) < 0.3)
    output = get_temporary_path("out.npy")
    return ["inpaint", save_array("photo", photo), "--mask", mask, "-o", output]


def prepare_stack_command(name: str, slice_count: int) -> list[object]:
    levels = rng.integers(1, 4, (slice_count // 8, 8, 8), np.uint8)
    levels = levels.repeat(8, 0).repeat(32, 1).repeat(32, 2)
    stack = save_array("stack", ceilnet.corrupt(60 * levels, "gaussian", 20))
    flags: dict[str, list[object]] = {
        "denoise": [],
        "inpaint": ["--mask", save_array("mask", rng.random(levels.shape) < 0.3)],
        "segment": ["--seeds", save_array("seeds", levels * (rng.random(levels.shape) < 1e-3))],
    }
    return [name, stack, "--axes", "ZYX", *flags[name], "-o", get_temporary_path("out.npy")]


def prepare_study_command(trial_count: int) -> list[object]:
    output_directory = get_temporary_path("study")
    return ["study", "convergence", "--trials", trial_count, "--force", "-o", output_directory]


def prepare_graph_command(state_count: int) -> list[object]:
    files = save_random_network(round(np.log10(state_count)), 9, 1)
    return ["graph", "--weights", files["weights"], "--thresholds", files["thresholds"]]


def measure_size_scaling() -> Iterator[list[str]]:
    jobs: list[tuple[str, float, Callable[[Any], list[object]]]] = [
        ("run, N (W grows 100x)", 500, lambda n: prepare_run_command(n, 3)),
        ("run at N = 1,000, K", 100, lambda k: prepare_run_command(1000, k)),
        ("graph, states", 100_000, prepare_graph_command),
        ("study convergence, trials", 500, prepare_study_command),
        *(
            (f"{name}, 32 x 32 images", 5000, partial(prepare_memory_command, name))
            for name in ("store", "add", "info", "corrupt")
        ),
        (
            "modern recall of 100, P",
            5000,
            lambda p: prepare_recall_command("modern", generate_images(p, 32, 32), 100),
        ),
        (
            "modern recall among 5,000, cues",
            1000,
            lambda c: prepare_recall_command("modern", generate_images(5000, 32, 32), c),
        ),
        (
            "projection recall of 12, rows of 256 pixels",
            256,
            lambda h: prepare_recall_command("projection", generate_images(12, h, 256), 12),
        ),
        (
            "Gaussian denoise, colour megapixels",
            1.2,
            partial(prepare_denoise_command, "gaussian", 0),
        ),
        (
            "impulse denoise, colour megapixels",
            1.2,
            partial(prepare_denoise_command, "salt-pepper", 0.3),
        ),
        ("inpaint 30%, colour megapixels", 1.2, prepare_inpaint_command),
        ("solve for 1,000 sweeps, vertices", 10_000, prepare_solve_command),
        ("learn, samples", 30_000, prepare_learn_command),
        ("classify, samples", 30_000, prepare_classify_command),
        ("segment with 2 labels, megapixels", 1.2, partial(prepare_segment_command, 2)),
        ("segment with 255 labels, megapixels", 1.2, partial(prepare_segment_command, 255)),
        ("segment into 3 levels, megapixels", 1.2, partial(prepare_segment_command, 0)),
        *(
            (f"{name} a stack, slices of 256 x 256", 32, partial(prepare_stack_command, name))
            for name in ("denoise", "inpaint", "segment")
        ),
    ]
    for label, size, job in jobs:
        # Run twice: in a virtual machine, page faults can dominate the first run.
        measured = [
            min(measure_time_and_peak_memory(job(size * factor)) for _ in range(2))
            for factor in (1, 10)
        ]
        yield [
            f"{label}: {size:,g}",
            *(f"{format_duration(seconds)}, {peak:.0f} MB" for seconds, peak in measured),
        ]


def measure_call_overhead() -> Iterator[list[str]]:
    """Time calls on minimal inputs, where the bindings' overhead dominates."""
    files = save_random_network(3, 2, 1)
    weights, thresholds, (state,) = (np.load(path) for path in files.values())
    network, stored = ceilnet.Network(weights, thresholds), generate_images(2, 32, 32)
    memory, image, mask = ceilnet.Memory(stored), stored[0, :, :, 0].copy(), np.eye(32, dtype=bool)
    recall_files = save_memory_and_cues("modern", stored, 1)
    calls: list[tuple[str, Callable[[], Any], dict[str, Any]]] = [
        ("Network.run", partial(network.run, state), {"run": {**files, "schedule": "async"}}),
        (
            "Memory",
            partial(ceilnet.Memory, stored),
            {"store": {"patterns": save_array("p", stored), "rule": "modern"}},
        ),
        (
            "Memory.recall",
            partial(memory.recall, np.load(recall_files["cues"])),
            {"recall": {**recall_files, "schedule": "async"}},
        ),
        (
            "denoise",
            partial(ceilnet.denoise, image),
            {"denoise": {"image": save_array("image", image)}},
        ),
        (
            "inpaint",
            partial(ceilnet.inpaint, image, mask),
            {"inpaint": {"image": save_array("image", image), "mask": save_array("mask", mask)}},
        ),
    ]
    for name, call, job in calls:
        yield [
            name,
            format_duration(measure_rust_time(job)),
            format_duration(measure_min_time(call)),
        ]
    yield [
        "`ceilnet run`, the whole process",
        format_duration(measure_min_time(partial(run_command, prepare_run_command(3, 2)))),
        "",
    ]
