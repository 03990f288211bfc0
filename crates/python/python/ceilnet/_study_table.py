"""The result of a study."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

import numpy as np

from . import _native
from ._arrays import Array
from ._study_plot import ChartData, draw_chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Table(dict[str, Array]):
    """A study's result columns by name, which `pandas.DataFrame` accepts.

    An estimate `x` has its 95% confidence interval in `x_low` and `x_high`. A notebook displays the
    table's figures.

    Attributes
    ----------
    csv : str
        The table as `ceilnet study` writes it.
    svg : str
        The main figure, as SVG.
    figures : dict of str to str
        Every figure that `ceilnet study` draws, as SVG, by name. The first is `svg`.

    Examples
    --------
    >>> import ceilnet
    >>> table = ceilnet.study.capacity(neurons=60, k=[1, 2], trials=20)
    >>> list(table.figures)
    ['capacity', 'patterns', 'bits']
    """

    csv: str
    svg: str
    figures: dict[str, str]
    _summary: str
    _notebook_svg: str
    _charts: dict[str, ChartData]
    _files: list[tuple[str, str]]

    def save(self, directory: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the files that `ceilnet study` writes: the table, the figures and the parameters.

        Parameters
        ----------
        directory : str or path
            The output directory, which is created if necessary.
        force : bool, default False
            Whether to replace existing files whose content differs.

        Raises
        ------
        FileExistsError
            If a file would be changed and `force` is false. Nothing is written then.

        Examples
        --------
        >>> import ceilnet, os, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     ceilnet.study.temperature(neurons=50, trials=2).save(directory)
        ...     sorted(os.listdir(directory))
        ['temperature.csv', 'temperature.json', 'temperature.svg']
        """
        _native.write_study_files(os.fspath(directory), self._files, force)

    def plot(self, ax: Axes | None = None, *, figure: str | None = None) -> Axes:
        """Draw a figure with matplotlib, in its current style.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The Axes to draw on. By default, those of a new pyplot figure.
        figure : str, optional
            A key of `figures`. By default, the main figure.

        Returns
        -------
        matplotlib.axes.Axes
            The Axes that were drawn on.

        Examples
        --------
        >>> import ceilnet
        >>> from matplotlib.figure import Figure
        >>> table = ceilnet.study.convergence(neurons=20, trials=20)
        >>> table.plot(Figure().add_subplot(), figure="sweeps").get_ylabel()
        'mean steps to an attractor'
        """
        name = next(iter(self._charts)) if figure is None else figure
        if name not in self._charts:
            raise ValueError(f"figure must be one of {list(self._charts)}, got {figure!r}")
        return draw_chart(self._charts[name], ax)

    def __repr__(self) -> str:
        return self._summary

    def _repr_svg_(self) -> str:
        return self._notebook_svg


def parse_report(report_json: str) -> Table:
    """Build the table of a report from the native module."""
    report = json.loads(report_json)
    rows = report["rows"]
    table = Table({name: _to_column([row[name] for row in rows]) for name in rows[0]})
    table._files = [(name, content) for name, content in report["files"]]
    _, table.csv, *svgs = (content for _, content in table._files)
    table._charts, table._summary = report["charts"], report["summary"]
    table.svg, table.figures = svgs[0], dict(zip(table._charts, svgs, strict=True))
    table._notebook_svg = report["stacked_svg"] or table.svg
    return table


def _to_column(values: list[object]) -> Array:
    """Return `values` as an array, with an empty string or NaN for each missing one."""
    missing = "" if any(isinstance(value, str) for value in values) else np.nan
    return np.array([missing if value is None else value for value in values])
