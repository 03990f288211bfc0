"""The headline results, as a table and a bar chart."""

from html import escape
from math import log10
from pathlib import Path
from statistics import median

from harness import COMPARISONS, print_table

HEADLINES = [
    "Figure 5, N = 37, 10,000 trials",
    "Figure 5, N = 100, 10,000 trials",
    "Figure 5, N = 333, 1,000 trials",
    "Hebbian capacity scan, N = 1,000, 400 recalls",
    "basin study, N = 2,500, 80 recalls",
    "temperature study, N = 2,500, 80 runs",
    "Hebbian training, N = 777",
    "Hebbian recall of 100, async, N = 777",
    "Hebbian recall of 100, async, N = 4,096",
    "N = 1,500, K = 10, async, 32 at once",
    "N = 1,500, K = 10, sync, 32 at once",
    "BSB, N = 1,500, 32 at once",
    "BSB training, N = 3,000",
    "tanh, N = 1,300, 1 at once, 20 steps, float64",
    "tanh, N = 1,300, 48 at once, 20 steps, float64",
    "tanh, N = 1,300, 48 at once, to convergence, float64",
    "tanh, N = 1,300, 48 at once, to convergence, float32",
    "sparse, N = 1,000,000, mean degree 4",
    "Storkey training, N = 2,000",
    "projection training, 150 x 20,000, float64",
    "projection training, 150 x 20,000, float32",
    "guided recall of 12, async, 12 Kodak photos",
    "guided recall of 12, async, 1,000 CIFAR-10",
    "guided training, 1,000 CIFAR-10",
    "1,000 among 50,000, σ = 25",
    "open, and recall 1 among 50,000",
    "denoise, 512 x 768 x 3",
    "inpaint 30% scattered, 512 x 768 x 3",
    "learn, 400 x 30",
    "learn, 10,000 digits",
    "classify 2,000 after 10,000 digits",
    "segment, 371 x 513",
    "segment into 3 levels, 371 x 513",
]


def print_headlines(chart: Path | None) -> None:
    comparisons = {label: COMPARISONS[label] for label in HEADLINES if label in COMPARISONS}
    rows = [[label, *comparison.format_cells()] for label, comparison in comparisons.items()]
    speedups = {label: comparison.speedups[1] for label, comparison in comparisons.items()}
    if rows:
        print_table("Headlines", ["work", "peer", "its time", "Rust", "Python", "command"], rows)
    if chart:
        chart.write_text(_render_bar_chart(speedups), encoding="utf-8")


def _render_bar_chart(speedups: dict[str, list[float]]) -> str:
    """Return an SVG bar chart of the medians and ranges of `speedups`, on a logarithmic axis."""

    def to_x(speedup: float) -> float:
        return round(530 + 120 * log10(speedup), 1)

    bottom = 44 + 20 * len(speedups)
    elements = [
        '<text x="16" y="24" font-size="15">Speed from Python, over the fastest peer\'s</text>'
    ]
    for tick in (0.3, 1, 2, 10, 100):
        elements.append(
            f'<path d="M{to_x(tick)} 38V{bottom}" stroke="#{"000" if tick == 1 else "ddd"}"/>'
        )
        elements.append(
            f'<text x="{to_x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick}x</text>'
        )
    for row, (label, ratios) in enumerate(
        sorted(speedups.items(), key=lambda item: -median(item[1]))
    ):
        speedup, left, right = median(ratios), to_x(min(ratios)), to_x(max(ratios))
        y, color = 52 + 20 * row, "#0072b2" if speedup >= 2 else "#d55e00"
        elements.append(f'<text x="370" y="{y + 4}" text-anchor="end">{escape(label)}</text>')
        elements.append(
            f'<path d="M{to_x(1)} {y}H{to_x(speedup)}" stroke="{color}" stroke-width="13"/>'
        )
        elements.append(f'<path d="M{left} {y}H{right}" stroke="#000"/>')
        elements.append(f'<text x="{max(right, to_x(1)) + 6}" y="{y + 4}">{speedup:.1f}x</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="900" height="{bottom + 30}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(elements) + "\n</svg>\n"
    )
