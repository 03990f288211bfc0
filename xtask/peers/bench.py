"""Benchmarks ceilnet's speed, on one thread, and quality against its peers. Prints Markdown."""

import argparse
import os
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path


def load_faiss() -> None:
    """Import faiss with a core type: its OpenBLAS misdetects new CPUs and runs 4x slower."""
    import numpy as np

    extensions = np.show_config("dicts")["SIMD Extensions"]["found"]
    if {"AVX512_SKX", "X86_V4"} & set(extensions):
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    import_module("faiss")
    os.environ.pop("OPENBLAS_CORETYPE", None)


def main() -> None:
    # The peers read these when they are imported. The first two would select old BLAS kernels.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    for name in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{name}_NUM_THREADS"] = "1"
    load_faiss()
    import alignment
    import classification
    import commands
    import constraints
    import denoising
    import explore_server
    import features
    import filters
    import guided_rule
    import harness
    import headlines
    import laboratory
    import memories
    import near_duplicates
    import networks
    import optimisation
    import scaling
    import segmentation
    import tables
    import threads
    import volumes
    from harness import BenchmarkCase, print_table, reset_module_rngs

    def is_selected(name: str) -> bool:
        return not args.instance or any(text in name for text in args.instance)

    def print_comparison(title: str, cases: Iterable[BenchmarkCase]) -> None:
        selected = (
            case for case in cases if not args.headlines or case.label in headlines.HEADLINES
        )
        harness.print_comparison(title, selected)

    synthetic_parts: dict[str, Callable[[], None]] = {
        "studies": lambda: print_comparison("Studies", networks.generate_study_cases()),
        "hebb": lambda: print_comparison(
            "Hebbian rule: P = N/10, 100 cues with 10% flips", networks.generate_hebbian_cases()
        ),
        "packages": lambda: print_comparison(
            "The same at N = 1,021, against Hopfield packages", networks.generate_package_cases()
        ),
        "dense": lambda: print_comparison("Real dense networks", networks.generate_dense_cases()),
        "bsb": lambda: print_comparison("Brain-State-in-a-Box", networks.generate_bsb_cases()),
        "sparse": lambda: print_comparison(
            "Sparse weights and tanh neurons", features.generate_sparse_and_tanh_cases()
        ),
        "rules": lambda: print_comparison(
            "Storkey (100 cues) and projection", networks.generate_other_rule_cases()
        ),
        "others": lambda: print_comparison("Other features", features.generate_other_cases()),
        "integers": lambda: print_table(
            "Integer problems",
            ["problem", "peer's updater", "its time", "to its value"],
            optimisation.compare_with_openjij(),
        ),
        "penalties": lambda: print_table(
            "Penalty models",
            constraints.PENALTIES_HEADER,
            constraints.compare_on_penalties(is_selected),
        ),
        "tours": lambda: print_table(
            "Tours", constraints.TOURS_HEADER, constraints.compare_on_tours(is_selected)
        ),
        "knapsacks": lambda: print_table(
            "Knapsacks", constraints.KNAPSACKS_HEADER, constraints.compare_on_knapsacks(is_selected)
        ),
        "linear": lambda: print_table(
            "Linear problems",
            constraints.LINEAR_HEADER,
            constraints.compare_on_linear_problems(is_selected),
        ),
        "qam": lambda: print_table(
            "16-QAM",
            ["signal to noise", "rounding", "ceilnet", "exact search"],
            optimisation.measure_symbol_errors(),
        ),
        "rules-on-tables": lambda: print_table(
            "Both rules on numeric tables",
            classification.TABLES_HEADER,
            classification.measure_tabular_accuracy(),
        ),
        "stacks": volumes.print_quality,
        "stack-speed": volumes.print_speed,
        "explore": lambda: print_table(
            "The explore server", ["action", "time"], explore_server.measure_latencies()
        ),
        "overhead": lambda: print_table(
            "Call overhead", ["call", "Rust", "Python"], scaling.measure_call_overhead()
        ),
        "growth": lambda: print_table(
            "Scaling with input size, through the command line",
            ["work and size", "at that size", "at ten times"],
            scaling.measure_size_scaling(),
        ),
        "commands": lambda: print_table(
            "Commands, against Python processes", commands.HEADER, commands.compare_commands()
        ),
        "threads": lambda: print_table(
            "Threads", threads.HEADER, threads.measure_scaling(is_selected)
        ),
        "nuclei": lambda: print_table(
            "Three marked nuclei", segmentation.NUCLEI_HEADER, segmentation.measure_nuclei_quality()
        ),
        "segment-volume": lambda: print_table(
            "Segmenting a stack", segmentation.VOLUME_HEADER, segmentation.measure_volume_speed()
        ),
    }
    dataset_parts: dict[str, Callable[[Path], None]] = {
        "recall": lambda data_directory: print_table(
            "Exact recall",
            ["rule", "work", "target", "ceilnet", "nearest neighbour"],
            memories.measure_quality(data_directory),
        ),
        "look-alikes": lambda data_directory: print_table(
            "Near-duplicates",
            near_duplicates.HEADER,
            near_duplicates.measure_quality(data_directory),
        ),
        "copies": lambda data_directory: print_table(
            "Compressed copies",
            ["stored", "copy", "recalled", "wrong"],
            near_duplicates.measure_compressed_copies(data_directory),
        ),
        "guided": lambda data_directory: print_table(
            "The guided rule", guided_rule.HEADER, guided_rule.measure_quality(data_directory)
        ),
        "guided-speed": lambda data_directory: print_comparison(
            "The guided rule's speed", guided_rule.generate_speed_cases(data_directory)
        ),
        "align": lambda data_directory: print_table(
            "Geometrically transformed photos",
            alignment.HEADER,
            alignment.measure_quality(data_directory),
        ),
        "search": lambda data_directory: print_comparison(
            "Default recall of CIFAR-10 images", memories.generate_speed_cases(data_directory)
        ),
        "editing": lambda data_directory: print_comparison(
            "Editing and opening a memory", memories.generate_edit_cases(data_directory)
        ),
        "restoration": lambda data_directory: print_table(
            "Filter quality",
            ["work", "ceilnet", "scikit-image", "gain", "speed"],
            filters.measure_quality(data_directory),
        ),
        "bm3d": lambda data_directory: print_table(
            "Compared with BM3D",
            ["work", "ceilnet", "BM3D", "gain"],
            denoising.compare_with_bm3d(data_directory),
        ),
        "camera": lambda data_directory: print_table(
            "Camera noise",
            ["noise", "Kodak", "other photos"],
            denoising.measure_camera_noise(data_directory),
        ),
        "harm": lambda data_directory: print_table(
            "Worst-case denoising",
            ["images", "clean", "σ = 3", "σ = 10", "σ = 25"],
            denoising.measure_worst_case(data_directory),
        ),
        "laboratory": laboratory.print_quality,
        "levels": lambda data_directory: print_table(
            "Filter quality against K",
            ["K", "Gaussian σ = 25", "50% salt and pepper"],
            filters.measure_quality_by_k(data_directory),
        ),
        "gset": lambda data_directory: print_table(
            "Gset", optimisation.GSET_HEADER, optimisation.compare_on_gset(data_directory)
        ),
        "qplib": lambda data_directory: print_table(
            "QPLIB",
            constraints.QPLIB_HEADER,
            constraints.compare_on_qplib(data_directory, is_selected),
        ),
        "best-known": lambda data_directory: print_table(
            "Best known values",
            ["instance", "best known", "found", "time"],
            optimisation.compare_with_best_known(data_directory),
        ),
        "images": lambda data_directory: print_table(
            "Classifying images",
            classification.IMAGES_HEADER,
            classification.measure_image_accuracy(data_directory),
        ),
        "classifier": lambda data_directory: print_comparison(
            "The classifier's speed", classification.generate_speed_cases(data_directory)
        ),
        "strokes": lambda data_directory: print_table(
            "Segmenting from strokes",
            segmentation.STROKES_HEADER,
            segmentation.measure_seeded_quality(data_directory),
        ),
        "corrections": lambda data_directory: print_table(
            "IoU by the number of corrective strokes",
            segmentation.CORRECTIONS_HEADER,
            segmentation.measure_corrections(data_directory),
        ),
        "tables": lambda data_directory: print_table(
            "Public tables, with gradient boosting in parentheses",
            tables.HEADER,
            tables.compare_with_boosting(data_directory),
        ),
        "mosaics": lambda data_directory: print_table(
            "Transfer to other images",
            segmentation.MOSAICS_HEADER,
            segmentation.measure_mosaic_accuracy(data_directory),
        ),
        "classes": lambda data_directory: print_table(
            "Ordered levels",
            segmentation.LEVELS_HEADER,
            segmentation.measure_level_errors(data_directory),
        ),
        "segmenter": lambda data_directory: print_comparison(
            "The segmenter's speed", segmentation.generate_speed_cases(data_directory)
        ),
        "filters": lambda data_directory: print_comparison(
            "Filter speed", filters.generate_speed_cases(data_directory)
        ),
    }
    names = [*synthetic_parts, *dataset_parts]
    parser = argparse.ArgumentParser(
        "cargo xtask bench",
        description=__doc__,
        epilog="Example: cargo xtask bench studies recall --data ~/images",
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DIR",
        help="a directory with cifar10.npy, fashion.npy, faces.npy, mnist.npz, qplib.tar.xz, "
        "set12/, kodak/, samples/, segments/, tables/ and problems/",
    )
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the headline rows")
    parser.add_argument(
        "--headlines", action="store_true", help="of the speed comparisons, time only those rows"
    )
    parser.add_argument(
        "--instance",
        action="append",
        metavar="TEXT",
        help="in qplib, penalties, tours, knapsacks, linear and threads, measure only the "
        "instances whose names contain TEXT; may be repeated",
    )
    args = parser.parse_args()
    if unknown := set(args.parts) - set(names):
        parser.error(f"unknown part {unknown.pop()!r}")
    for name in args.parts or names:
        reset_module_rngs()
        if name in synthetic_parts:
            synthetic_parts[name]()
        elif args.data:
            dataset_parts[name](args.data)
        else:
            print(f"\nSkipped {name}, which needs --data DIR.")
    headlines.print_headlines(args.chart)


if __name__ == "__main__":
    main()
