"""Times a job in a peer library and in each of ceilnet's interfaces, and prints Markdown tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import ceilnet
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Call = Callable[[], Any]

# Each ratio is the median of this many rounds, in which the two sides take turns.
ROUND_COUNT = 5

_temporary_directory = tempfile.TemporaryDirectory()
_generators: list[tuple[np.random.Generator, int]] = []


@dataclass
class BenchmarkCase:
    """One job in each implementation. `results_agree` takes the outputs of `python` and `peer`."""

    label: str
    peer_name: str
    peer: Call
    python: Call
    results_agree: Callable[[Any, Any], Any]
    rust_job: dict[str, Any] | None = None
    command: Sequence[object] | None = None


@dataclass
class Comparison:
    """A peer's median seconds, and each round's speed-up from Rust, Python and the command line."""

    peer_name: str
    peer_time: float
    speedups: list[list[float]]

    def format_cells(self) -> list[str]:
        return [self.peer_name, format_duration(self.peer_time), *map(format_ratios, self.speedups)]


# By label, the comparison with the fastest peer.
COMPARISONS: dict[str, Comparison] = {}


def create_module_rng(seed: int) -> np.random.Generator:
    """Create a module-level generator, which `reset_module_rngs` reseeds."""
    _generators.append((np.random.default_rng(seed), seed))
    return _generators[-1][0]


def reset_module_rngs() -> None:
    """Reseed the generators, so that a part's inputs don't depend on the parts before it."""
    for generator, seed in _generators:
        generator.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def get_temporary_path(name: str) -> str:
    return str(Path(_temporary_directory.name) / name)


def save_array(name: str, array: Array) -> str:
    """Write `array` to a temporary `.npy` file, and return its path."""
    np.save(get_temporary_path(f"{name}.npy"), array)
    return get_temporary_path(f"{name}.npy")


def build_run_arguments(files: dict[str, str]) -> list[object]:
    """Return the arguments of `ceilnet run` for the `files` of a Rust job."""
    flags = {"weights": "--weights", "thresholds": "--thresholds", "states": "--state"}
    return ["run", *(argument for key, path in files.items() for argument in (flags[key], path))]


def measure_time(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure_min_time(call: Call, min_call_count: int = 2) -> float:
    """Return the minimum seconds of calls that repeat for 0.1 seconds. The first is a warm-up."""
    times: list[float] = []
    while sum(times) < 0.1 or len(times) < min_call_count:
        times.append(measure_time(call))
    return min(times)


def build_command(arguments: Sequence[object]) -> list[str]:
    return [os.environ["CEILNET"], *map(str, arguments), "--threads", "1"]


def run_command(arguments: Sequence[object]) -> None:
    process = subprocess.run(build_command(arguments), capture_output=True, text=True)
    if process.returncode not in (0, 1):
        raise RuntimeError(process.stderr)


def measure_time_and_peak_memory(arguments: Sequence[object]) -> tuple[float, float]:
    """Return a command's seconds and peak megabytes, measured from a small parent process."""
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "assert done.returncode in (0, 1);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, peak = subprocess.check_output(
        [sys.executable, "-S", "-c", script, *build_command(arguments)]
    ).split()
    return float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


def measure_rust_time(job: dict[str, Any]) -> float:
    """Return the seconds that `job` takes on one thread of the `twin` binary, in the Rust API."""
    return float(subprocess.check_output([os.environ["CEILNET_TWIN"], json.dumps(job)]))


def format_duration(seconds: float) -> str:
    unit, scale = next(
        (u, s) for u, s in [("s", 1), ("ms", 1e3), ("µs", 1e6)] if seconds * s >= 1 or u == "µs"
    )
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def format_ratios(ratios: Sequence[float]) -> str:
    """Return the median of `ratios` and their range, or an empty string if there are none."""
    if not ratios:
        return ""
    precision = 1 if median(ratios) < 10 else 0
    return (
        f"{median(ratios):.{precision}f}x ({min(ratios):.{precision}f}-{max(ratios):.{precision}f})"
    )


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def print_comparison(title: str, cases: Iterable[BenchmarkCase]) -> None:
    """Check that each case's results agree, then print each interface's speed-up."""
    ceilnet.set_threads(1)
    header = ["work", "peer", "peer's time", "Rust", "Python", "command"]
    print_table(title, header, map(_measure_case, cases))


def _measure_case(case: BenchmarkCase) -> list[str]:
    if not case.results_agree(case.python(), case.peer()):
        raise RuntimeError(f"{case.label}: ceilnet and {case.peer_name} disagree")
    peer_times: list[float] = []
    rust, python, command = speedups = [list[float]() for _ in range(3)]
    # The check has warmed both sides up.
    measure = partial(measure_min_time, min_call_count=1)
    for _ in range(ROUND_COUNT):
        peer_times.append(measure(case.peer))
        python.append(peer_times[-1] / measure(case.python))
        if case.rust_job:
            rust.append(peer_times[-1] / measure_rust_time(case.rust_job))
        if case.command:
            command.append(peer_times[-1] / measure(partial(run_command, case.command)))
    comparison = Comparison(case.peer_name, median(peer_times), speedups)
    if comparison.peer_time <= COMPARISONS.get(case.label, comparison).peer_time:
        COMPARISONS[case.label] = comparison
    return [case.label, *comparison.format_cells()]
