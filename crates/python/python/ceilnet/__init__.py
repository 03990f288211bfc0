"""Attractor networks of ceiling neurons, with NumPy arrays as input and output.

`Network` simulates a network. The applications are associative memory (`Memory`), image restoration
(`denoise`, `inpaint`), integer optimization (`solve`), classification (`Classifier`) and
segmentation (`segment`). `study` has reproducible experiments.

Examples
--------
>>> import ceilnet
>>> ceilnet.Network([[0, 1], [1, 0]], [0.5, 0.5]).run([0, 1], schedule="sync").period
2
"""

from importlib import import_module
from types import ModuleType

from . import _native, study
from ._classifier import Classifier
from ._confusion import Confusion
from ._cues import alphabet, corrupt
from ._filters import NoiseEstimate, denoise, inpaint
from ._memory import Memory
from ._network import Network
from ._problem import Problem, read_problem
from ._recall import Recall, Trace
from ._run import Run
from ._segmenter import segment
from ._solver import Solution, Violation, least_squares, max_cut, solve
from ._state_graph import Attractor, StateGraph

__all__ = [
    "Attractor",
    "Classifier",
    "Confusion",
    "Memory",
    "Network",
    "NoiseEstimate",
    "Problem",
    "Recall",
    "Run",
    "Solution",
    "StateGraph",
    "Trace",
    "Violation",
    "alphabet",
    "corrupt",
    "denoise",
    "inpaint",
    "least_squares",
    "max_cut",
    "read_problem",
    "segment",
    "set_threads",
    "solve",
    "study",
    "threads",
]
__version__ = _native.VERSION


def __getattr__(name: str) -> ModuleType:
    """Import `ceilnet.dimod` on first use, since dimod is an optional dependency."""
    if name == "dimod":
        return import_module(".dimod", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def set_threads(count: int) -> None:
    """Set the maximum number of threads that a call uses. Results don't depend on it.

    Parameters
    ----------
    count : int
        The number of threads, or 0 for one per core.

    Examples
    --------
    >>> set_threads(1)
    >>> threads()
    1
    >>> set_threads(0)
    """
    if count < 0:
        raise ValueError(f"count must be positive, or 0 for one thread per core, got {count}")
    _native.set_threads(count)


def threads() -> int:
    """Return the maximum number of threads that a call uses.

    Returns
    -------
    int
        The count from `set_threads`, or else the number of cores.

    Examples
    --------
    >>> threads() >= 1
    True
    """
    return _native.get_thread_count()
