"""Draw the areas that plots estimate for a change, beside those on its map."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from unmix.write.report.figures.panels import (
    FONT_SIZE,
    INK,
    TITLE_HEIGHT,
    X_AXIS_HEIGHT,
    add_panels,
    as_label,
    label_axes,
    new_figure,
    with_fonts,
)
from unmix.write.report.phrases import SQUARE_METRES_IN_HECTARE

MOST_ROWS = 60
ROW_HEIGHT = 0.36  # in inches
MAP_COLOUR = "#c9d3dc"


class EstimatedShare(NamedTuple):
    """A share of a map: as the map shows it, as plots estimate it, and the ends of any interval."""

    mapped: float
    estimate: float
    low: float | None
    high: float | None


def draw_change_areas(shares: Mapping[str, EstimatedShare], whole_area: float | None) -> Figure:
    """Draw a row for each share: in hectares if the whole is given in m², and otherwise in percent."""
    names = list(shares)[:MOST_ROWS]
    values = np.array([shares[name] for name in names], float)
    scale = 100.0
    axis_label = "Share of the compared pixels (%)"
    if whole_area is not None:
        scale = whole_area / SQUARE_METRES_IN_HECTARE
        axis_label = "Area (ha)"
    mapped, estimates, lows, highs = scale * values.T

    figure = new_figure(2 * TITLE_HEIGHT + len(names) * ROW_HEIGHT + X_AXIS_HEIGHT)
    (panel,) = add_panels(figure, 1, 1)
    rows = np.arange(len(names))
    panel.barh(rows, mapped, height=0.6, color=MAP_COLOUR, label="On the map")
    panel.plot(estimates, rows, "o", color=INK, markersize=5, clip_on=False, label="Estimate from the plots")
    if not np.isnan(lows).all():
        panel.hlines(rows, lows, highs, color=INK, linewidth=1.4, label="95% interval")
    panel.set_yticks(rows, [as_label(name, 40) for name in names], fontsize=FONT_SIZE)
    panel.set(xlim=(0, None), ylim=(len(names) - 0.5, -0.5))
    label_axes(panel, axis_label)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=FONT_SIZE)
    return with_fonts(figure)
