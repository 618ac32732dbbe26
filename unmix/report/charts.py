"""Drawing spectra and legends."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from unmix.data.maps import Maps
from unmix.report.canvas import MARGIN, TEXT, WIDTH, Canvas, label
from unmix.report.colours import legend_entries, spectrum_colours
from unmix.report.lines import band_axis, spectra_by_material, with_gaps


def name_axes(chart: Axes, x: str, y: str) -> None:
    chart.set_xlabel(x, **TEXT)
    chart.set_ylabel(y, **TEXT)


def draw_legend(canvas: Canvas, result: Maps, names: Sequence[str], with_unmodelled: bool = False) -> None:
    entries = legend_entries(result, names, with_unmodelled)
    across = min(len(entries), int(np.clip(110 // (max(len(name) for name, _ in entries) + 8), 2, 6)))
    height = 0.2 * -(-len(entries) // across) + 0.08
    axes = canvas.axes(MARGIN, 0, WIDTH - 2 * MARGIN, height)
    axes.set_axis_off()
    marks = [Line2D([], [], color=colour, marker="s", markersize=8, linewidth=0) for _, colour in entries]
    labels = [" " + label(name, 48) for name, _ in entries]  # matplotlib 3.9 hides one that begins with "_"
    axes.legend(
        marks, labels, ncols=across, loc="center", frameon=False, fontsize=9, handletextpad=0.1, columnspacing=1.2
    )
    canvas.bottom += height


def draw_spectra(canvas: Canvas, result: Maps) -> None:
    library, (chart,) = result.library, canvas.charts(1, 2.6)
    for colour, members in spectra_by_material(result):
        lines = [np.column_stack(with_gaps(library.bands, row)) for row in members]
        several = len(lines) > 1
        chart.add_collection(
            LineCollection(lines, colors=colour, linewidths=0.7 if several else 1.5, alpha=0.6 if several else 1)
        )
    for origin, colour in zip(library.origins, spectrum_colours(result), strict=False):
        for match in origin.matches[:1]:
            chart.plot(*with_gaps(library.bands, match.spectrum), color=colour, linewidth=1, linestyle="--")
    chart.autoscale_view()
    name_axes(chart, band_axis(library.bands), "Value")
