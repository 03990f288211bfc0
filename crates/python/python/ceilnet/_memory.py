"""Associative memories."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from . import _batches, _native
from ._arrays import Array, to_native_array, to_native_mask
from ._network import Network, RunSettings, Schedule, make_run_settings
from ._recall import Recall, Trace, concatenate_recalls
from ._rules import Rule, RuleParameters, to_configured_rule

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Memory:
    """An associative memory, which stores patterns and recalls them from corrupted cues.

    Parameters
    ----------
    patterns : array_like of shape (P, ...)
        P patterns of finite numbers, such as (P, N) or (P, H, W, 3). A list of images of different
        sizes requires `resize`. The memory keeps each pattern's exact values and dtype, unless
        `levels`, `resize` or `gray` reduces them. The "bsb" rule takes two-level patterns, or
        numbers from -1 to 1.
    rule : str or callable, default "modern"
        The storage rule; `ceilnet store --help` lists the names. "modern" is a statistical matcher,
        not the modern Hopfield network, which is "softmax". A custom rule is a function
        `rule(levels, k)` that takes the patterns as P x N levels from 0 to K, and returns a
        `Network`.
    levels : int, optional
        The number of levels per neuron, K + 1. By default it is inferred from the values.
    names : iterable of str, optional
        The patterns' names, by default "0", "1" and so on.
    resize : (int, int), optional
        The (width, height) to which images are resized.
    gray : bool, default False
        Whether to convert images to grayscale.
    **parameters
        The rule's parameters:

        - "softmax": `beta`, the inverse temperature, by default 1.
        - "polynomial": `degree`, by default 3.
        - "bsb": `learning_rate` and `epochs`, by default 0.5 and 100. The initial weights are
          U + U.T, with U uniform within ±`initial_range`, by default 0.1, and drawn from `seed`.

    Examples
    --------
    >>> from ceilnet import corrupt
    >>> photos = np.random.default_rng(0).integers(0, 256, (20, 16, 16))
    >>> memory = Memory(photos)
    >>> result = memory.recall(corrupt(photos, "gaussian", 60, seed=1)[:3])
    >>> result.matches.tolist(), result.verdicts
    ([0, 1, 2], ['stored', 'stored', 'stored'])
    """

    _custom_rule: Rule | None = None

    def __init__(
        self,
        patterns: ArrayLike,
        rule: Rule = "modern",
        *,
        levels: int | None = None,
        names: Iterable[str] | None = None,
        resize: tuple[int, int] | None = None,
        gray: bool = False,
        **parameters: Unpack[RuleParameters],
    ) -> None:
        if resize is not None and (np.shape(resize) != (2,) or min(resize) < 1):
            raise ValueError(f"resize must have a width and height of at least 1, got {resize}")
        self._native = _native.Memory.store(
            _batches.to_batches(patterns),
            _batches.to_name_list(names),
            to_configured_rule(rule, parameters),
            levels,
            resize,
            gray,
        )
        self._custom_rule = None if isinstance(rule, str) else rule
        self._warn_if_patterns_merged()

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Memory:
        """Read a memory file.

        Parameters
        ----------
        path : str or path-like
            A file written by `save` or by `ceilnet store`.

        Returns
        -------
        Memory
            The memory, with its rule and the rule's parameters.

        Raises
        ------
        OSError
            If the file can't be read.
        ValueError
            If its content is invalid.

        Examples
        --------
        >>> Memory([[1, -1]], rule="bsb", epochs=5).save("memory.ceil")
        >>> Memory.load("memory.ceil").parameters["epochs"]
        5
        """
        memory = cls.__new__(cls)
        memory._native = _native.Memory.load(path)
        return memory

    def save(self, path: str | PathLike[str]) -> None:
        """Write a memory file.

        Parameters
        ----------
        path : str or path-like
            The destination. An existing file is replaced atomically.

        Raises
        ------
        ValueError
            If the rule is custom, since files contain no code. Convert with `with_rule` first.

        Examples
        --------
        >>> Memory([[1, -1], [1, 1]]).save("memory.ceil")
        >>> len(Memory.load("memory.ceil"))
        2
        """
        self._native.save(path)

    def with_rule(self, rule: Rule, **parameters: Unpack[RuleParameters]) -> Memory:
        """Store the same patterns with another rule.

        Parameters
        ----------
        rule : str or callable
            As for `Memory`.
        **parameters
            The rule's parameters, as for `Memory`. Those omitted have their defaults.

        Returns
        -------
        Memory
            A new memory.

        Examples
        --------
        >>> Memory([[1, -1], [1, 1]]).with_rule("softmax", beta=4).parameters
        {'beta': 4.0}
        """
        memory = Memory.__new__(Memory)
        memory._native = self._native.with_rule(to_configured_rule(rule, parameters))
        memory._custom_rule = None if isinstance(rule, str) else rule
        return memory

    def as_levels(self, cues: ArrayLike | None = None) -> Array:
        """Convert patterns or cues to levels, which are the states of a ceiling `network`.

        Parameters
        ----------
        cues : array_like, optional
            One cue or a batch. By default the stored patterns are converted.

        Returns
        -------
        ndarray of int
            One row of levels from 0 to K for each input. With the "guided" rule, a row starts with
            the guide neurons.

        Examples
        --------
        >>> memory = Memory([[1, -1, 1, -1], [1, 1, -1, -1]], rule="hebb")
        >>> memory.as_levels().tolist()
        [[1, 0, 1, 0], [1, 1, 0, 0]]
        >>> Network(memory.weights, memory.thresholds).run(memory.as_levels()).sweeps.tolist()
        [0, 0]
        """
        if cues is None:
            return self._native.to_levels(None).astype(np.int64)
        batches = _batches.split_by_shape(cues)
        levels = [self._native.to_levels(to_native_array(batch)) for batch in batches]
        return np.concatenate(levels, dtype=np.int64)

    def _resolve_index(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} patterns")
        return range(len(self))[index]

    def get_pattern(self, name: str | int) -> Array:
        """Return one pattern exactly as it was given, with its own dtype and channels.

        Parameters
        ----------
        name : str or int
            The pattern's name, or its current index.

        Returns
        -------
        ndarray
            A copy of the pattern.

        Examples
        --------
        >>> memory = Memory([[10, 20, 30, 40]], names=["counts"])
        >>> memory.add([0.1, 0.2, 0.3, 999999.0])
        >>> memory.get_pattern("counts").tolist()
        [10, 20, 30, 40]
        """
        if not isinstance(name, str):
            index = self._resolve_index(name)
        elif name in (names := self.names):
            index = names.index(name)
        else:
            raise ValueError(f"no pattern is named {name!r}")
        pattern, dtype = self._native.get_pattern(index)
        return pattern.astype(dtype, copy=False)

    def add(self, patterns: ArrayLike, names: Iterable[str] | None = None) -> None:
        """Add patterns atomically. The result equals that of storing all the patterns at once.

        Parameters
        ----------
        patterns : array_like
            One pattern or a batch.
        names : iterable of str, optional
            Their names, by default the next unused numbers.

        Examples
        --------
        >>> memory = Memory([[1, -1, 1]])
        >>> memory.add([1, 1, -1], names=["second"])
        >>> memory.names
        ['0', 'second']
        """
        self._native.add(_batches.to_batches(patterns), _batches.to_name_list(names))
        self._warn_if_patterns_merged()

    def forget(self, names: str | int | Iterable[str | int]) -> None:
        """Remove patterns atomically.

        Parameters
        ----------
        names : str, int or an iterable of them
            The patterns' names, or their current indices.

        Examples
        --------
        >>> memory = Memory([[1, -1], [1, 1]], names=["first", "second"])
        >>> memory.forget("first")
        >>> memory.names
        ['second']
        """
        keys = (
            list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        )
        stored_names = [] if all(isinstance(name, str) for name in keys) else self.names
        self._native.remove(
            [
                name if isinstance(name, str) else stored_names[self._resolve_index(name)]
                for name in keys
            ]
        )

    def recall(
        self,
        cues: ArrayLike,
        mask: ArrayLike | None = None,
        schedule: Schedule | None = None,
        *,
        max_sweeps: int | None = None,
        temperature: ArrayLike = 0.0,
        seed: int = 0,
        align: bool = False,
        top: int = 1,
    ) -> Recall:
        """Recall the stored pattern for each cue.

        Parameters
        ----------
        cues : array_like
            One cue or a batch. Images of another size are resized, and a list may mix sizes.
        mask : array_like, optional
            Non-zero at the values that are unknown. It applies to every cue.
        schedule : {"async", "sync", "random"}, optional
            The update order. The default depends on the rule.
        max_sweeps : int, optional
            The maximum number of sweeps, by default as for `Network.run`.
        temperature : float or array_like, default 0
            As for `Network.run`. The critical temperature of a Hebbian memory is 1.
        seed : int, default 0
            The seed of the random number generator.
        align : bool, default False
            Whether to also match images that are cropped, padded, rotated or mirrored. Only the
            "modern" rule supports it.
        top : int, default 1
            The number of candidates to rank for each cue.

        Returns
        -------
        Recall
            The final states and their verdicts. `trace` gives the states in between.

        Examples
        --------
        >>> result = Memory([[1, -1, 1, -1, 1]], rule="hebb").recall([1, 1, 1, -1, 1])
        >>> result.verdicts, result.states.tolist()
        (['stored'], [1, -1, 1, -1, 1])
        """
        batches = _batches.split_by_shape(_batches.unwrap_masked_cues(cues, mask))
        native_mask = None if mask is None else to_native_mask(mask)
        settings = make_run_settings(schedule, max_sweeps, seed, temperature)
        if len(batches) == 1:
            is_single_image = align and _batches.is_single_image(batches[0].shape, self.shape)
            return self._recall_batch(
                batches[0], is_single_image, native_mask, settings, align, top
            )
        results = [self._recall_batch(b, False, native_mask, settings, align, top) for b in batches]
        return concatenate_recalls(results, _batches.stack_images([r.states[0] for r in results]))

    def _recall_batch(
        self,
        cues: Array,
        is_single_image: bool,
        native_mask: Array | None,
        settings: RunSettings,
        align: bool,
        top: int,
    ) -> Recall:
        """Recall cues of one shape."""
        values = to_native_array(cues[None] if is_single_image else cues)
        ranking = (top, align) if top != 1 or align else None
        states, has_cue_layout, results, ranked, figure = self._native.recall(
            values, native_mask, settings, ranking
        )
        # Ranking costs far more than running a network, so it is deferred until first use.
        candidates = (
            ranked
            if ranked[0]
            else partial(
                self._native.take_snapshot().rank_candidates, values.copy(), copy(native_mask)
            )
        )
        matches, names, verdicts, outcomes, sweeps = zip(*results, strict=True)
        states = _batches.cast_if_lossless(self._restore_wide_integers(states, matches), cues.dtype)
        if has_cue_layout and states.size == cues.size:
            states = states.reshape(cues.shape)
        elif has_cue_layout and cues.ndim < states.ndim and len(states) == 1:
            # Only the cue or only the state has alpha.
            states = states[0]
        return Recall(
            states,
            np.array(matches),
            list(verdicts),
            list(names),
            list(outcomes),
            list(sweeps),
            candidates,
            figure,
        )

    def trace(
        self,
        cue: ArrayLike,
        mask: ArrayLike | None = None,
        schedule: Schedule | None = None,
        *,
        max_sweeps: int | None = None,
        temperature: ArrayLike = 0.0,
        seed: int = 0,
        by: Literal["sweeps", "changes"] = "sweeps",
    ) -> Trace:
        """Record the states and energies of one cue's recall.

        Parameters
        ----------
        cue : array_like
            One cue.
        mask : array_like, optional
            Non-zero at the values that are unknown.
        schedule : {"async", "sync", "random"}, optional
            The update order. The default depends on the rule.
        max_sweeps : int, optional
            The maximum number of sweeps, by default as for `Network.run`.
        temperature : float or array_like, default 0
            As for `Network.run`. The critical temperature of a Hebbian memory is 1.
        seed : int, default 0
            The seed of the random number generator.
        by : {"sweeps", "changes"}, default "sweeps"
            Whether to record the state after each sweep, or after each change of a neuron. Changes
            are subsampled evenly if their states would exceed 2**25 values.

        Returns
        -------
        Trace
            The states and their energies, which are NaN if the rule has no energy function. For ±1
            patterns the energies are those of `bipolar`. Under "bsb" the states are unquantised
            floats, in the units of the patterns.

        Examples
        --------
        >>> memory = Memory([[1, -1]], rule="bsb", learning_rate=1, epochs=1, initial_range=0)
        >>> memory.trace([0.25, 0]).states.tolist()
        [[0.25, 0.0], [0.25, -0.25], [0.5, -0.5], [1.0, -1.0]]
        """
        if by not in ("sweeps", "changes"):
            raise ValueError(f'by must be "sweeps" or "changes", got {by!r}')
        states, energies, figure = self._native.trace_recall(
            to_native_array(_batches.unwrap_masked_cues(cue, mask)),
            None if mask is None else to_native_mask(mask),
            make_run_settings(schedule, max_sweeps, seed, temperature),
            by == "changes",
        )
        return Trace((states.reshape(-1, *self.shape), np.array(energies)), figure)

    def svg(self) -> str:
        """Draw the first 32 patterns, and the weights if the rule has any.

        Returns
        -------
        str
            An SVG document, which a notebook displays for the memory itself.

        Examples
        --------
        >>> Memory([[1, -1, 1, -1]], rule="hebb").svg().startswith("<svg")
        True
        """
        return self._native.draw_patterns()

    _repr_svg_ = svg

    def unstable(self) -> tuple[Array, str]:
        """Find the stored patterns that aren't fixed points.

        Returns
        -------
        indices : ndarray of int
            The indices of those patterns.
        explanation : str
            A description of the likely cause.

        Examples
        --------
        >>> indices, explanation = Memory([[1, -1, 1, -1], [1, 1, -1, -1]], rule="hebb").unstable()
        >>> indices.tolist(), explanation
        ([], 'all 2 patterns are fixed points')
        """
        indices, explanation = self._native.check_stability()
        return np.array(indices, np.int64), explanation

    @property
    def rule(self) -> str:
        """The name of the storage rule."""
        return self._native.get_summary()[0]

    @property
    def parameters(self) -> dict[str, float]:
        """The values of the rule's parameters, by name."""
        return dict(json.loads(self._native.get_parameters()))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one pattern."""
        return tuple(self._native.get_summary()[2])

    @property
    def levels(self) -> int:
        """The number of levels per neuron, K + 1."""
        return self._native.get_summary()[3] + 1

    @property
    def names(self) -> list[str]:
        """The patterns' names, in stored order."""
        return self._native.get_names()

    @property
    def patterns(self) -> Array:
        """A copy of the stored patterns, with exactly the values that were given.

        Different dtypes are promoted to one that changes no value: `object` if integers from 2**53
        up are mixed with floats. Images have an alpha channel if any of them was stored with one.
        """
        patterns, dtype = self._native.get_patterns()
        return self._restore_wide_integers(patterns.astype(dtype, copy=False), range(len(patterns)))

    @property
    def weights(self) -> Array:
        """The N x N weights of a pairwise rule, computed on each access."""
        return self._native.get_weights()

    @property
    def thresholds(self) -> Array:
        """The K x N thresholds of a pairwise rule, for states from `as_levels`."""
        return self._native.get_network()[0].get_thresholds()

    @property
    def network(self) -> Network:
        """The trained network of a pairwise rule.

        A ceiling network takes states from `as_levels`. Under "bsb" it is the Brain-State-in-a-Box
        network, whose states are from -1 to 1.

        Examples
        --------
        >>> network = Memory([[1, -1]], rule="bsb").network
        >>> network.neuron, network.run([0.2, 0.1]).state.tolist()
        ('bsb', [1.0, -1.0])
        """
        network = Network.__new__(Network)
        network._native, network.neuron = self._native.get_network()
        network._keywords = {}
        return network

    @property
    def bipolar(self) -> Network:
        """For ±1 patterns, the equivalent of `network` on ±1 states s.

        Its energy is -½ sᵀWs + θᵀs.

        Examples
        --------
        >>> network = Memory([[1, -1, 1, -1]], rule="hebb").bipolar
        >>> network.thresholds.tolist(), network.energy([1, -1, 1, -1])
        ([[0.0, 0.0, 0.0, 0.0]], -1.5)
        """
        if (thresholds := self._native.get_bipolar_thresholds()) is None:
            raise ValueError("a bipolar network requires ±1 patterns and a pairwise rule")
        return Network(self.weights, thresholds, neuron="bipolar")

    def _restore_wide_integers(self, rows: Array, indices: Sequence[int]) -> Array:
        """Return `rows`, as objects if float64 has rounded any of the patterns at `indices`."""
        if rows.dtype != np.float64:
            return rows
        if rounded_rows := self._native.find_wide_integers(list(indices)):
            rows = rows.astype(object)
            for row in rounded_rows:
                pattern = self.get_pattern(indices[row])
                # A gray pattern fills every channel of an RGB row.
                rows[row] = pattern[..., None] if pattern.ndim < rows[row].ndim else pattern
        return rows

    def _warn_if_patterns_merged(self) -> None:
        if warning := self._native.get_merge_warning():
            warnings.warn(warning, stacklevel=3)

    def __len__(self) -> int:
        return self._native.get_summary()[1]

    def __repr__(self) -> str:
        return (
            f"<Memory of {len(self)} x {self.shape}: {math.prod(self.shape)} neurons, "
            f"{self.levels} levels, {self.rule} rule>"
        )

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self._custom_rule is None:
            return super().__reduce_ex__(protocol)
        return Memory.with_rule, (self.with_rule("modern"), self._custom_rule)

    def __getstate__(self) -> bytes:
        return self._native.to_bytes()

    def __setstate__(self, content: bytes) -> None:
        self._native = _native.Memory.from_bytes(content)
