"""Draws a study's chart on matplotlib Axes. The native module chooses the data and the styles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypedDict

import numpy as np

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# A legend with more entries is placed beside the Axes, where it hides no data.
_MAX_INSET_LEGEND_ENTRIES = 4
# The number of entries in one column of a legend.
_LEGEND_COLUMN_LENGTH = 20
# The line width of the SVG figures, in pixels. matplotlib measures dashes in line widths.
_SVG_LINE_WIDTH = 1.6


class SeriesData(TypedDict):
    label: str
    points: list[list[float]]  # x, y, and the bounds of y
    color: str
    color_index: int
    marker: str | None
    dashes: list[float]


class ChartData(TypedDict):
    title: str
    x_label: str
    y_label: str
    x_scale: Literal["Linear", "Logarithmic", "Categorical"]
    x_ticks: list[tuple[float, str]]
    series: list[SeriesData]
    note_lines: list[str]


def draw_chart(chart: ChartData, ax: Axes | None) -> Axes:
    """Draw `chart` on `ax`, or on the Axes of a new figure, and return those Axes."""
    import matplotlib

    entry_count = sum(bool(series["label"]) for series in chart["series"])
    is_legend_outside = entry_count > _MAX_INSET_LEGEND_ENTRIES
    column_count = -(-entry_count // _LEGEND_COLUMN_LENGTH)
    if ax is None:
        from matplotlib import pyplot

        width, height = matplotlib.rcParams["figure.figsize"]
        width *= 1 + 0.5 * column_count * is_legend_outside
        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()

    # The current style's colors are used if there are enough of them.
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    is_cycle_sufficient = all(series["color_index"] < len(cycle) for series in chart["series"])
    handles, labels = ax.get_legend_handles_labels()
    for series in chart["series"]:
        color = cycle[series["color_index"]] if is_cycle_sufficient else series["color"]
        handle = _draw_series(ax, series, color)
        if series["label"]:
            handles.append(handle)
            labels.append(_escape_text(series["label"]))

    _set_x_ticks(ax, chart)
    ax.set_xlabel(_escape_text(chart["x_label"]))
    ax.set_ylabel(_escape_text(chart["y_label"]))
    ax.set_title(_escape_text(chart["title"]), fontsize="medium", wrap=True)
    if handles:
        ax.legend(
            handles,
            labels,
            loc="upper left" if is_legend_outside else "best",
            bbox_to_anchor=(1, 1) if is_legend_outside else None,
            ncols=column_count,
            handlelength=3,
            fontsize="small" if is_legend_outside else None,
        )
    if chart["note_lines"]:
        text = _escape_text("\n".join(chart["note_lines"]))
        # The note starts at the left edge of the Axes, below the label of the horizontal axis.
        anchor = ("axes fraction", ax.xaxis.label)
        ax.annotate(text, (0, 0), (0, -6), anchor, "offset points", va="top", fontsize="small")
    return ax


def _set_x_ticks(ax: Axes, chart: ChartData) -> None:
    from matplotlib.ticker import MaxNLocator

    values = [value for value, _ in chart["x_ticks"]]
    if chart["x_scale"] == "Logarithmic":
        ax.set_xscale("log")
        ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    if chart["x_scale"] != "Linear":
        ax.set_xticks(values, [_escape_text(label) for _, label in chart["x_ticks"]])
    elif all(value.is_integer() for value in values):
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def _draw_series(ax: Axes, series: SeriesData, color: str) -> Artist:
    """Draw the line, the markers and the error bars of `series`, and return the line."""
    x, y, low, high = np.reshape(series["points"], (-1, 4)).T
    dashes = [length / _SVG_LINE_WIDTH for length in series["dashes"]]
    (line,) = ax.plot(
        x,
        y,
        color=color,
        marker=series["marker"] or "",
        linestyle=(0, dashes) if dashes else "-",
        label=_escape_text(series["label"]),
    )
    if series["marker"]:
        errors, width = np.maximum([y - low, high - y], 0), 0.6 * line.get_linewidth()
        ax.errorbar(x, y, errors, fmt="none", ecolor=color, elinewidth=width, capsize=2)
    return line


def _escape_text(text: str) -> str:
    """Stop matplotlib from parsing the text between dollar signs as mathematics."""
    return text.replace("$", r"\$")
