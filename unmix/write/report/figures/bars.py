"""Draw the results for a table of spectra, which has a bar for each spectrum where an image has a map."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.utils.arrays import Floats
from unmix.write.colours import NO_DATA, material_colours
from unmix.write.report.figures import charts
from unmix.write.report.figures.panels import (
    BAR_GREY,
    INK,
    PADDING,
    TITLE_HEIGHT,
    WIDTH,
    X_AXIS_HEIGHT,
    FigurePart,
    add_panels,
    as_label,
    label_axes,
    new_figure,
    new_figure_in_two_parts,
    set_title,
)
from unmix.write.report.fonts import text_and_font
from unmix.write.report.phrases import shortened_distinctly
from unmix.write.scales import output_values

MOST_NAMED_SPECTRA = 60  # more than this are numbered, and their bars touch
MOST_NAME_LETTERS = 36
MOST_BARS = 1000
MOST_PANELS = 12
PANELS_PER_ROW = 4

# In inches.
NAMED_BAR_HEIGHT = 0.19
NUMBERED_PANEL_HEIGHT = 4.0
LETTER_WIDTH = 0.07
NUMBERS_WIDTH = 0.5


def fractions_figure(result: Maps) -> Figure:
    """Draw one stacked bar of fractions for each spectrum."""
    figure = new_figure(_height_of_panels(result, panel_count=1))
    _draw_fractions(figure, result)
    return figure


def quicklook_figure(result: Maps) -> Figure:
    """Draw the stacked bars of fractions above the materials' spectra."""
    figure, upper, lower = new_figure_in_two_parts(_height_of_panels(result, panel_count=1), charts.SPECTRA_HEIGHT)
    _draw_fractions(upper, result)
    charts.draw_spectra(lower, result)
    return figure


def deviations_figure(result: Maps, deviations: Floats) -> Figure:
    """Draw a panel of fractions for each of the most abundant materials, with whiskers of one standard deviation."""
    fractions = _shown_rows(result, result.abundances)
    deviations = _shown_rows(result, deviations)
    shown = np.sort(np.argsort(-np.nansum(fractions, axis=0))[:MOST_PANELS])
    colours = material_colours(result.names)
    whisker_width = 1 if _has_few_spectra(result) else 0.15

    figure = new_figure(_height_of_panels(result, len(shown)))
    panels = _add_bar_panels(figure, result, [result.names[index] for index in shown])
    for panel, index in zip(panels, shown, strict=True):
        fraction = fractions[:, index]
        deviation = deviations[:, index]
        _draw_bars(panel, result, np.zeros(len(fraction)), fraction, colours[index])
        panel.hlines(_shown_numbers(result), fraction - deviation, fraction + deviation, INK, linewidth=whisker_width)
        panel.set_xlim(0, 1)
    return figure


def output_figure(result: Maps, output: Output) -> Figure:
    """Draw a panel for each band of any output."""
    values = _shown_rows(result, output_values(result, output))
    titles = ["RMSE"] if output.role == "rmse" else output.band_names[:MOST_PANELS]

    figure = new_figure(_height_of_panels(result, len(titles)))
    for band, panel in enumerate(_add_bar_panels(figure, result, titles)):
        _draw_bars(panel, result, np.zeros(len(values)), values[:, band], BAR_GREY)
    return figure


def _draw_fractions(figure: FigurePart, result: Maps) -> None:
    """Fill a figure with the stacked bars of fractions. A negative fraction is drawn as zero."""
    (panel,) = _add_bar_panels(figure, result, titles=[""])
    fractions = np.maximum(_shown_rows(result, result.abundances), 0)
    ends = np.cumsum(fractions, axis=1)
    starts = ends - fractions
    for index, colour in enumerate(material_colours(result.names)):
        _draw_bars(panel, result, starts[:, index], ends[:, index], colour)
    panel.set_xlim(0, np.nanmax(ends, initial=1))
    label_axes(panel, x="Fraction", y=panel.get_ylabel())


def _draw_bars(panel: Axes, result: Maps, starts: Floats, ends: Floats, colour: str) -> None:
    """Draw a horizontal bar for each shown spectrum. They are one artist, since an artist for each would be slow."""
    half_height = 0.4 if _has_few_spectra(result) else _step(result) / 2
    # Each bar has three points: its two edges, and then a NaN that separates it from the next bar.
    y = (_shown_numbers(result)[:, None] + [-half_height, half_height, half_height]).ravel()
    left = (starts[:, None] * [1, 1, np.nan]).ravel()
    right = (ends[:, None] * [1, 1, np.nan]).ravel()
    bars = panel.fill_betweenx(y, left, right, color=colour, linewidth=0, antialiased=False)
    bars.sticky_edges.x.append(0)  # so that the axis has no margin before zero
    bars.set_in_layout(False)  # bars lie within their panel, and measuring them is slow


def _add_bar_panels(figure: FigurePart, result: Maps, titles: Sequence[str]) -> list[Axes]:
    """Fill a figure with panels for bars. The table's first row is at the top, and is named at the left of each row."""
    names = _bar_names(result)
    names_width = LETTER_WIDTH * max(map(len, names)) if names else NUMBERS_WIDTH
    per_row = min(len(titles), PANELS_PER_ROW)
    has_no_result = np.isnan(_shown_rows(result, result.rmse)[:, 0])
    unsolved_numbers = _shown_numbers(result)[has_no_result]

    panels = add_panels(figure, len(titles), per_row)
    for index, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        set_title(panel, title, width=(WIDTH - names_width - 2 * PADDING) / per_row)
        panel.locator_params("x", nbins=10 // per_row + 1)
        panel.set_ylim(result.rmse.size + 0.6, 0.4)
        panel.hlines(unsolved_numbers, 0, 1, NO_DATA, "dotted", transform=panel.get_yaxis_transform())

        is_first_in_row = index % per_row == 0
        panel.tick_params(labelleft=is_first_in_row)
        if names:
            panel.set_yticks(_shown_numbers(result), names)
        else:
            panel.yaxis.set_major_locator(MaxNLocator(integer=True))
            if is_first_in_row:
                label_axes(panel, y="Spectrum")
    return panels


def _bar_names(result: Maps) -> list[str]:
    """Return a label for each spectrum's bar, or none if the bars are numbered."""
    if not result.labels or not _has_few_spectra(result):
        return []
    # Letters that no font has become long codes. They are replaced first, so that the labels leave space for the bars.
    printable = [text_and_font(name)[0] for name in result.labels]
    return [as_label(name) for name in shortened_distinctly(printable, MOST_NAME_LETTERS)]


def _height_of_panels(result: Maps, panel_count: int) -> float:
    """Return the height in inches that so many panels of bars need, with their labels."""
    panel_height = NUMBERED_PANEL_HEIGHT
    if _has_few_spectra(result):
        panel_height = NAMED_BAR_HEIGHT * (result.rmse.size + 0.5)
    return math.ceil(panel_count / PANELS_PER_ROW) * (TITLE_HEIGHT + panel_height + X_AXIS_HEIGHT)


def _has_few_spectra(result: Maps) -> bool:
    """Tell whether each spectrum can have a name and a bar that stands apart."""
    return result.rmse.size <= MOST_NAMED_SPECTRA


def _step(result: Maps) -> int:
    """Return the step between the spectra that get a bar."""
    return max(1, math.ceil(result.rmse.size / MOST_BARS))


def _shown_rows(result: Maps, values: Floats) -> Floats:
    """Return an output's values for the spectra that get a bar, as (spectra, bands)."""
    return values.reshape(result.rmse.size, -1)[:: _step(result)].astype(float)


def _shown_numbers(result: Maps) -> Floats:
    """Return the numbers, from 1, of the spectra that get a bar."""
    return np.arange(1.0, result.rmse.size + 1)[:: _step(result)]
