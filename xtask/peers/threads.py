"""Scaling with the thread count, from Python.

Cores may share caches, memory bandwidth and execution units. So a job's efficiency on T threads is
its throughput relative to that of T independent processes, which each run it on one thread.

A job that keeps one thread busy for S seconds, and otherwise all T, leaves (T - 1) S seconds of
processor time unused. Its serial fraction is that S over the processor time that it does use.
"""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import baselines
import ceilnet
import cv2
import numpy as np
from harness import (
    ROUND_COUNT,
    Call,
    create_module_rng,
    format_duration,
    format_ratios,
    measure_time,
)
from scaling import generate_images
from scipy import sparse
from threadpoolctl import threadpool_limits

THREAD_COUNT = os.cpu_count() or 1
HEADER = [
    "work",
    "1 thread",
    f"speed-up on {THREAD_COUNT}",
    "efficiency",
    "serial fraction",
    "over the peer, on all cores",
]

rng = create_module_rng(32)


@dataclass
class Job:
    """A call of ceilnet, and the same job in a peer that can use every core."""

    call: Call
    peer: Call | None = None


def create_batch_job(schedule: Any) -> Job:
    weights = np.triu(rng.standard_normal((1000, 1000)), 1)
    network = ceilnet.Network(weights + weights.T, rng.uniform(-100, 100, (3, 1000)))
    return Job(partial(network.run, rng.integers(0, 4, (2000, 1000)), schedule))


def create_training_job(rule: Any, train_peer: Callable[..., object]) -> Job:
    patterns = rng.choice(np.array([-1, 1], np.int8), (500, 5000))
    return Job(partial(ceilnet.Memory, patterns, rule), partial(train_peer, patterns))


def create_projection_job() -> Job:
    patterns = rng.integers(0, 256, (400, 30_000), np.uint8)
    return Job(
        partial(ceilnet.Memory, patterns, "projection"),
        partial(baselines.train_projection, patterns),
    )


def create_recall_job() -> Job:
    images = generate_images(20_000, 32, 32)
    cues = ceilnet.corrupt(images[:10_000], "gaussian", 25)
    return Job(partial(ceilnet.Memory(images).recall, cues))


def create_denoise_job() -> Job:
    photo = generate_images(1, 1504, 2000)[0]
    return Job(partial(ceilnet.denoise, photo), partial(cv2.fastNlMeansDenoising, photo, None, 20))


def create_inpaint_job() -> Job:
    photo = generate_images(1, 1504, 2000)[0]
    return Job(partial(ceilnet.inpaint, photo, rng.random(photo.shape[:2]) < 0.3))


def create_segment_job(has_seeds: bool) -> Job:
    labels = rng.integers(1, 4, (12, 16), np.uint8).repeat(200, 0).repeat(200, 1)
    image = ceilnet.corrupt(60 * labels, "gaussian", 20)
    seeds = np.zeros_like(labels)
    seeds[100::200, 100::200] = labels[100::200, 100::200]
    if has_seeds:
        return Job(partial(ceilnet.segment, image, seeds))
    return Job(partial(ceilnet.segment, image, classes=3))


def create_learn_job(shape: tuple[int, ...]) -> Job:
    labels = rng.integers(0, 5, shape[0])
    samples = rng.normal(128, 30, shape) + rng.normal(0, 5, (5, *shape[1:]))[labels]
    return Job(partial(ceilnet.Classifier().fit, samples.clip(0, 255).astype(np.uint8), labels))


def create_max_cut_job(has_target: bool) -> Job:
    edges = sparse.triu(sparse.random_array((2000, 2000), density=0.01, rng=rng), 1).ceil()
    solve = partial(ceilnet.max_cut, edges + edges.T)
    if has_target:
        return Job(partial(solve, target=solve(sweeps=30_000).value))
    return Job(partial(solve, sweeps=30_000))


def create_dense_solve_job() -> Job:
    factor = rng.standard_normal((1000, 1000))
    costs = 100 * rng.standard_normal(1000)
    return Job(partial(ceilnet.solve, factor.T @ factor, costs, -3, 3, sweeps=30_000))


JOBS: dict[str, Callable[[], Job]] = {
    "Figure 5": lambda: Job(ceilnet.study.convergence),
    "capacity scan, N = 2,000": lambda: Job(partial(ceilnet.study.capacity, neurons=2000)),
    "2,000 runs, async, N = 1,000": partial(create_batch_job, "async"),
    "2,000 runs, sync, N = 1,000": partial(create_batch_job, "sync"),
    "BSB training, N = 5,000": partial(create_training_job, "bsb", baselines.train_bsb),
    "Storkey training, N = 5,000": partial(create_training_job, "storkey", baselines.train_storkey),
    "projection training, 400 x 30,000": create_projection_job,
    "store 50,000 images": lambda: Job(partial(ceilnet.Memory, generate_images(50_000, 32, 32))),
    "recall 10,000 among 20,000": create_recall_job,
    "denoise, 3 megapixels": create_denoise_job,
    "inpaint, 3 megapixels": create_inpaint_job,
    "segment, 8 megapixels": partial(create_segment_job, True),
    "segment into 3 levels, 8 megapixels": partial(create_segment_job, False),
    "learn, 20,000 x 30": partial(create_learn_job, (20_000, 30)),
    "learn, 10,000 images": partial(create_learn_job, (10_000, 28, 28)),
    "max-cut, 30,000 sweeps": partial(create_max_cut_job, False),
    "max-cut, to a target": partial(create_max_cut_job, True),
    "dense solve, 30,000 sweeps": create_dense_solve_job,
}


def measure_with_threads(call: Call, thread_count: int) -> float:
    ceilnet.set_threads(thread_count)
    cv2.setNumThreads(thread_count)
    with threadpool_limits(thread_count):
        return measure_time(call)


def measure_serial_fraction(call: Call) -> float:
    ceilnet.set_threads(THREAD_COUNT)
    start = time.process_time()
    elapsed, used = measure_time(call), time.process_time() - start
    return max(THREAD_COUNT * elapsed - used, 0) / max(THREAD_COUNT - 1, 1) / used


def measure_copies(call: Call) -> float:
    """Return the mean seconds of `call` on one thread, in `THREAD_COUNT` simultaneous processes."""
    ceilnet.set_threads(1)
    context = multiprocessing.get_context("fork")
    barrier, durations = context.Barrier(THREAD_COUNT), context.SimpleQueue()

    def run_copy() -> None:
        # The first call pays for the pages that the fork shares.
        call()
        barrier.wait()
        durations.put(measure_time(call))

    processes = [context.Process(target=run_copy) for _ in range(THREAD_COUNT)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        raise RuntimeError("a copy of the job failed")
    return float(np.mean([durations.get() for _ in processes]))


def measure_scaling(is_selected: Callable[[str], bool]) -> Iterator[list[str]]:
    for label in filter(is_selected, JOBS):
        job = JOBS[label]()
        measure_with_threads(job.call, THREAD_COUNT)
        singles, speedups, efficiencies, serial_fractions, peer_ratios = [], [], [], [], []
        for _ in range(ROUND_COUNT):
            singles.append(measure_with_threads(job.call, 1))
            threaded = measure_with_threads(job.call, THREAD_COUNT)
            speedups.append(singles[-1] / threaded)
            serial_fractions.append(measure_serial_fraction(job.call))
            efficiencies.append(measure_copies(job.call) / (THREAD_COUNT * threaded))
            if job.peer:
                peer_ratios.append(measure_with_threads(job.peer, THREAD_COUNT) / threaded)
        yield [
            label,
            format_duration(median(singles)),
            format_ratios(speedups),
            f"{median(efficiencies):.0%}",
            f"{median(serial_fractions):.1%}",
            format_ratios(peer_ratios),
        ]
