"""Speed of whole commands, against Python processes that read the same files."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import ceilnet
import numpy as np
from harness import (
    ROUND_COUNT,
    build_run_arguments,
    create_module_rng,
    format_duration,
    format_ratios,
    get_temporary_path,
    measure_time,
    run_command,
    save_array,
)
from PIL import Image
from scaling import generate_images

HEADER = ["command", "the Python process uses", "its time", "speed-up"]

# A label, the peer's libraries, the arguments of `processes.py`, and those of the command.
Case = tuple[str, str, Sequence[object], Sequence[object]]

rng = create_module_rng(33)


def generate_network_cases() -> Iterator[Case]:
    output = get_temporary_path("out.npy")
    yield (
        "`study convergence`",
        "the tuned baseline",
        ["run_figure5", get_temporary_path("figure5.csv")],
        ["study", "convergence", "--force", "-o", get_temporary_path("study")],
    )
    weights = np.triu(rng.standard_normal((1500, 1500), "f4"), 1)
    files = {
        "weights": save_array("w", weights + weights.T),
        "thresholds": save_array("t", rng.uniform(-400, 400, (10, 1500)).astype("f4")),
        "states": save_array("x", rng.integers(0, 11, (32, 1500))),
    }
    yield (
        "`run`, N = 1,500, 32 states",
        "the tuned baseline",
        ["run_network", *files.values(), output],
        [*build_run_arguments(files), "--json"],
    )
    signs = save_array("signs", rng.choice(np.array([-1, 1], np.int8), (300, 3000)))
    memory = get_temporary_path("memory.ceil")
    yield (
        "`store --rule hebb`, 300 x 3,000",
        "NumPy",
        ["store_hebbian", signs, output],
        ["store", signs, "--rule", "hebb", "--force", "-o", memory],
    )
    images = generate_images(5000, 32, 32)
    ceilnet.Memory(images).save(memory)
    cues = save_array("cues", ceilnet.corrupt(images[:1000], "gaussian", 25))
    yield (
        "`recall`, 1,000 among 5,000",
        "NumPy's nearest neighbour",
        ["recall_nearest", save_array("images", images), cues, output],
        ["recall", memory, cues, "-o", output],
    )


def generate_image_and_table_cases() -> Iterator[Case]:
    image, mask, output = map(get_temporary_path, ["image.png", "mask.png", "out.png"])
    labels = rng.integers(1, 4, (8, 12), np.uint8).repeat(64, 0).repeat(64, 1)
    colors = np.array([[0, 0, 0], [60, 90, 50], [200, 120, 90], [170, 200, 230]], np.uint8)
    Image.fromarray(ceilnet.corrupt(colors[labels], "gaussian", 20)).save(image)
    Image.fromarray(rng.random(labels.shape) < 0.3).save(mask)
    yield (
        "`denoise`, 512 x 768 PNG",
        "OpenCV's non-local means",
        ["denoise_image", image, output],
        ["denoise", image, "-o", output],
    )
    yield (
        "`inpaint`, the same",
        "scikit-image's biharmonic",
        ["inpaint_image", image, mask, output],
        ["inpaint", image, "--mask", mask, "-o", output],
    )
    seeds = np.zeros_like(labels)
    seeds[32::64, 32::64] = labels[32::64, 32::64]
    seed_path, output = save_array("seeds", seeds), get_temporary_path("out.npy")
    yield (
        "`segment`, the same",
        "scikit-image's watershed",
        ["segment_image", image, seed_path, output],
        ["segment", image, "--seeds", seed_path, "-o", output],
    )
    classes = rng.integers(0, 3, 10_000)
    samples = rng.standard_normal((10_000, 20)) + rng.standard_normal((3, 20))[classes] / 3
    table, model = get_temporary_path("table.csv"), get_temporary_path("table.model")
    header = ",".join([*(f"x{column}" for column in range(20)), "label"])
    np.savetxt(table, np.column_stack([samples, classes]), "%.5g", ",", header=header, comments="")
    yield (
        "`learn`, 10,000 x 20 CSV",
        "pandas, gradient boosting",
        ["learn_table", table, get_temporary_path("table.pickle")],
        ["learn", table, "--labels", "label", "--force", "-o", model],
    )


def run_peer(arguments: Sequence[object]) -> None:
    script = Path(__file__).with_name("processes.py")
    environment = os.environ | {"NUMBA_CACHE_DIR": get_temporary_path("numba")}
    subprocess.run([sys.executable, script, *map(str, arguments)], check=True, env=environment)


def compare_commands() -> Iterator[list[str]]:
    for cases in (generate_network_cases(), generate_image_and_table_cases()):
        for label, peer_name, peer_arguments, arguments in cases:
            calls = [partial(run_peer, peer_arguments), partial(run_command, arguments)]
            # The first round fills the file cache, and Numba's.
            rounds = [list(map(measure_time, calls)) for _ in range(ROUND_COUNT + 1)][1:]
            peer_time = median(peer for peer, _ in rounds)
            speedups = [peer / command for peer, command in rounds]
            yield [label, peer_name, format_duration(peer_time), format_ratios(speedups)]
