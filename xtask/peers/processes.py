"""Python programs that do the jobs of ceilnet's commands, from the same files to the same files.

Each imports only what it needs, and is run as ``python processes.py NAME ARGUMENT...``.
"""

import sys


def enable_numba_cache() -> None:
    """Make the baselines cache their machine code, so that only the first process compiles."""
    from functools import partial

    import numba

    numba.njit = partial(numba.njit, cache=True)


def run_figure5(output: str) -> None:
    enable_numba_cache()
    import baselines
    import numpy as np

    np.savetxt(output, baselines.run_figure5(1000), delimiter=",")


def run_network(weights: str, thresholds: str, states: str, output: str) -> None:
    enable_numba_cache()
    import baselines
    import numpy as np

    sorted_thresholds = np.sort(np.load(thresholds).T, 1).copy()
    np.save(
        output, baselines.run_dense(np.load(weights), sorted_thresholds, np.load(states), "async")
    )


def store_hebbian(patterns: str, output: str) -> None:
    import numpy as np

    signs = np.load(patterns).astype("f4")
    weights = signs.T @ signs
    np.fill_diagonal(weights, 0)
    np.save(output, weights)


def recall_nearest(patterns: str, cues: str, output: str) -> None:
    import numpy as np

    stored = np.load(patterns)
    rows, queries = (a.reshape(len(a), -1).astype("f4") for a in (stored, np.load(cues)))
    scores = queries @ rows.T - 0.5 * np.einsum("ij,ij->i", rows, rows)
    np.save(output, stored[scores.argmax(1)])


def denoise_image(image: str, output: str) -> None:
    import cv2

    cv2.setNumThreads(1)
    cv2.imwrite(output, cv2.fastNlMeansDenoising(cv2.imread(image), None, 20))


def inpaint_image(image: str, mask: str, output: str) -> None:
    import numpy as np
    from PIL import Image
    from skimage.restoration import inpaint_biharmonic

    pixels, is_missing = np.array(Image.open(image)), np.array(Image.open(mask)) > 0
    filled = inpaint_biharmonic(pixels, is_missing, channel_axis=-1)
    Image.fromarray((255 * filled).round().astype("u1")).save(output)


def segment_image(image: str, seeds: str, output: str) -> None:
    import numpy as np
    from PIL import Image
    from skimage.filters import sobel
    from skimage.segmentation import watershed

    gradient = sobel(np.array(Image.open(image).convert("L")))
    np.save(output, watershed(gradient, np.load(seeds)))


def learn_table(table: str, output: str) -> None:
    import pickle
    from pathlib import Path

    import pandas as pd
    from sklearn.ensemble import HistGradientBoostingClassifier

    frame = pd.read_csv(table)
    labels = frame.pop("label")
    Path(output).write_bytes(pickle.dumps(HistGradientBoostingClassifier().fit(frame, labels)))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
