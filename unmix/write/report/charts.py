"""Drawing spectra, fits and legends."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from unmix.data.bands import Bands
from unmix.data.maps import Maps
from unmix.utils.arrays import Floats
from unmix.write.colours import legend_entries
from unmix.write.report.canvas import MARGIN, TEXT, WIDTH, Canvas, label
from unmix.write.report.lines import band_axis, spectrum_lines, with_gaps


def name_axes(chart: Axes, x: str, y: str) -> None:
    chart.set_xlabel(x, **TEXT)
    chart.set_ylabel(y, **TEXT)


def draw_legend(canvas: Canvas, result: Maps, names: Sequence[str], with_unmodelled: bool = False) -> None:
    entries = legend_entries(result, names, with_unmodelled)
    across = min(len(entries), int(np.clip(110 // (max(len(name) for name, _ in entries) + 8), 2, 6)))
    height = 0.2 * -(-len(entries) // across) + 0.08
    (axes,) = canvas.grid(1, 1, (WIDTH - 2 * MARGIN, height), left=MARGIN, gap=0, above=0, below=0)
    axes.set_axis_off()
    marks = [Line2D([], [], color=colour, marker="s", markersize=8, linewidth=0) for _, colour in entries]
    labels = [" " + label(name, 48) for name, _ in entries]  # matplotlib 3.9 hides one that begins with "_"
    axes.legend(
        marks, labels, ncols=across, loc="center", frameon=False, fontsize=9, handletextpad=0.1, columnspacing=1.2
    )


def draw_spectra(canvas: Canvas, result: Maps) -> None:
    (chart,) = canvas.charts(1, 2.6)
    for line in spectrum_lines(result):
        curve = LineCollection([np.column_stack([line.x, line.y])], colors=line.colour, linewidths=0.75 * line.width)
        curve.set(linestyle="--" if line.is_dashed else "-", alpha=1 if line.is_dashed or line.width > 1 else 0.6)
        chart.add_collection(curve)
    chart.autoscale_view()
    name_axes(chart, band_axis(result.library.bands), "Value")


def draw_fit(chart: Axes, bands: Bands, measured: Floats, modelled: Floats) -> None:
    chart.plot(*with_gaps(bands, measured), color="#222222", linewidth=1, label="measured")
    chart.plot(*with_gaps(bands, modelled), color="#D55E00", linewidth=1, label="model")
