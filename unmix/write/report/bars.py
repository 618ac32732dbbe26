"""Drawing the results for a table of spectra, which has bars where an image has maps."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.utils.arrays import Floats
from unmix.write.colours import NO_DATA, material_colours, output_values
from unmix.write.report.canvas import GAP, MARGIN, TEXT, TITLE, WIDTH, Canvas, label
from unmix.write.report.phrases import told_apart

MOST_NAMED = 60
"""More spectra than this are numbered, and their bars touch."""
MOST_BARS, MOST_PANELS, PANELS_ACROSS = 1000, 12, 4
BAR_INCHES, CHARACTER_INCHES = 0.19, 0.07


def _shown_step(result: Maps) -> int:
    """One spectrum in so many gets a bar."""
    return max(1, -(-result.rmse.size // MOST_BARS))


def draw_fractions(canvas: Canvas, result: Maps) -> None:
    """One stacked bar for each spectrum."""
    (axes,) = _panels(canvas, result, [""])
    fractions = np.maximum(_rows(result, result.abundances), 0)
    ends = np.cumsum(fractions, axis=1)
    for index, colour in enumerate(material_colours(result.names)):
        _bars(axes, result, ends[:, index] - fractions[:, index], ends[:, index], colour)
    axes.set_xlim(0, np.nanmax(ends, initial=1))
    axes.set_xlabel("Fraction", **TEXT)


def draw_deviations(canvas: Canvas, result: Maps, deviations: Floats) -> None:
    """A panel for each of the commonest materials, with whiskers of one standard deviation."""
    fractions, deviations = _rows(result, result.abundances), _rows(result, deviations)
    shown = np.sort(np.argsort(-np.nansum(fractions, axis=0))[:MOST_PANELS])
    colours, named = material_colours(result.names), result.rmse.size <= MOST_NAMED
    for axes, index in zip(_panels(canvas, result, [result.names[i] for i in shown]), shown, strict=True):
        own, spread = fractions[:, index], deviations[:, index]
        _bars(axes, result, np.zeros(len(own)), own, colours[index])
        axes.hlines(_numbers(result), own - spread, own + spread, "#222222", linewidth=1 if named else 0.15)
        axes.set_xlim(0, 1)


def draw_output(canvas: Canvas, result: Maps, output: Output) -> None:
    """A panel for each band of any output."""
    values = _rows(result, output_values(result, output))
    titles = ["RMSE"] if output.role == "rmse" else list(output.band_names[:MOST_PANELS])
    for axes, own in zip(_panels(canvas, result, titles), values.T, strict=False):
        _bars(axes, result, np.zeros(len(own)), own, "#666666")


def _rows(result: Maps, values: Floats) -> Floats:
    return values.reshape(result.rmse.size, -1)[:: _shown_step(result)].astype(float)


def _numbers(result: Maps) -> Floats:
    return np.arange(1.0, result.rmse.size + 1)[:: _shown_step(result)]


def _bars(axes: Axes, result: Maps, starts: Floats, ends: Floats, colour: str) -> None:
    """One polygon for all the bars, since an artist for each would be slow."""
    half = 0.4 if result.rmse.size <= MOST_NAMED else _shown_step(result) / 2
    heights = (_numbers(result)[:, None] + [-half, half, half]).ravel()
    left, right = ((values[:, None] * [1, 1, np.nan]).ravel() for values in (starts, ends))
    axes.fill_betweenx(heights, left, right, color=colour, linewidth=0, antialiased=False)
    axes.collections[-1].sticky_edges.x.append(0)


def _panels(canvas: Canvas, result: Maps, titles: list[str]) -> list[Axes]:
    """Rows of panels that share the spectra's names, from the table's first row at the top."""
    count, unsolved = result.rmse.size, _numbers(result)[np.isnan(_rows(result, result.rmse)[:, 0])]
    names = list(map(label, told_apart(result.labels, 36))) if result.labels and count <= MOST_NAMED else None
    left = MARGIN + 0.15 + CHARACTER_INCHES * (max(map(len, names)) if names else 7)
    height = BAR_INCHES * count + 0.1 if count <= MOST_NAMED else 4.0
    across = min(len(titles), PANELS_ACROSS)
    pitch = (WIDTH - left - MARGIN + GAP) / across
    panels = canvas.grid(len(titles), across, (pitch - GAP - 0.1, height), left, GAP + 0.1, TITLE, 0.48)
    for index, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        axes.tick_params(labelleft=index % across == 0)
        axes.locator_params("x", nbins=10 // across + 1)
        axes.set_title(label(title, int(12.5 * pitch)), y=1, pad=4, **TEXT)
        axes.set_ylim(count + 0.6, 0.4)
        axes.hlines(unsolved, 0, 1, NO_DATA, "dotted", transform=axes.get_yaxis_transform())
        if names:
            axes.set_yticks(_numbers(result), names)
        else:
            axes.yaxis.set_major_locator(MaxNLocator(integer=True))
            axes.set_ylabel("" if index % across else "Spectrum", **TEXT)
    return panels
