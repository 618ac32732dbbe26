"""Drawing spectra and legends."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from unmix.core.arrays import Floats
from unmix.core.bands import Bands
from unmix.core.library import classes_of
from unmix.core.result import Result
from unmix.report.canvas import MARGIN, TEXT, WIDTH, Canvas, label
from unmix.report.colours import UNMODELLED, commonest, material_colours, spectrum_colours

SPECTRA_PER_CLASS = 25


def name_axes(chart: Axes, x: str, y: str) -> None:
    chart.set_xlabel(x, **TEXT)
    chart.set_ylabel(y, **TEXT)


def _commonest_of(names: Sequence[str], result: Result) -> list[tuple[str, str]]:
    colours = material_colours(result.names)
    return [(names[index], colours[index]) for index in commonest(result) if index < len(names)]


def draw_legend(canvas: Canvas, result: Result, names: Sequence[str], with_unmodelled: bool = False) -> None:
    entries = _commonest_of(names, result)
    if with_unmodelled and (result.valid & np.isnan(result.rmse)).any():
        entries.append(("unmodelled", UNMODELLED))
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


def band_axis(bands: Bands) -> str:
    return "Band" if bands.wavelengths is None else "Wavelength (nm)"


def with_gaps(bands: Bands, values: Floats) -> tuple[Floats, Floats]:
    """A spectrum in the order of its wavelengths, broken where the file itself skips some."""
    x = np.arange(1.0, bands.count + 1) if bands.wavelengths is None else bands.wavelengths
    order = np.argsort(x, kind="stable")
    order = order[x[order] > 0]  # a layer that is no reflectance has no wavelength
    steps = np.diff(x[order])
    gaps = np.flatnonzero(steps > (3 * np.median(steps) if len(steps) > 20 else np.inf)) + 1
    return np.insert(x[order], gaps, np.nan), np.insert(values[order], gaps, np.nan)


def draw_spectra(canvas: Canvas, result: Result) -> None:
    library, (chart,) = result.library, canvas.charts(1, 2.6)
    classes = np.array(classes_of(library))
    for name, colour in _commonest_of(result.materials, result):
        members = library.spectra[classes == name]
        lines = [
            np.column_stack(with_gaps(library.bands, row)) for row in members[:: 1 + len(members) // SPECTRA_PER_CLASS]
        ]
        several = len(lines) > 1
        chart.add_collection(
            LineCollection(lines, colors=colour, linewidths=0.7 if several else 1.5, alpha=0.6 if several else 1)
        )
    for origin, colour in zip(library.origins, spectrum_colours(result), strict=False):
        for match in origin.matches[:1]:
            chart.plot(*with_gaps(library.bands, match.spectrum), color=colour, linewidth=1, linestyle="--")
    chart.autoscale_view()
    name_axes(chart, band_axis(library.bands), "Value")
