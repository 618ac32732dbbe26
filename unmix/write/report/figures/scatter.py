"""Draw estimated fractions against reference fractions, for a validation or a calibration."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unmix.utils.arrays import Floats
from unmix.write.colours import material_colours
from unmix.write.report.figures.panels import (
    FONT_SIZE,
    INK,
    WIDTH,
    X_AXIS_HEIGHT,
    add_panels,
    as_label,
    label_axes,
    new_figure,
    with_fonts,
)

MOST_PANELS = 60

# In inches.
LARGEST_SIDE = 3.2
Y_AXIS_WIDTH = 0.55
HEADING_HEIGHT = 0.7  # for the class's name, and a caption of two lines

NOTE_FONT_SIZE = 7.5
BOLD_LETTERS_PER_INCH = 12


def draw_scatter(points: Mapping[str, Floats], captions: Mapping[str, str]) -> Figure:
    """Draw a square panel for each class. A class's points are (samples, 2): the reference, and then the estimate."""
    names = list(points)[:MOST_PANELS]
    colours = material_colours(names)
    per_row = _panels_per_row(len(names))
    side = min(WIDTH / per_row - Y_AXIS_WIDTH, LARGEST_SIDE)

    figure = new_figure(math.ceil(len(names) / per_row) * (HEADING_HEIGHT + side + X_AXIS_HEIGHT))
    for index, panel in enumerate(add_panels(figure, len(names), per_row)):
        name = names[index]
        _draw_points(panel, points[name], colours[index])
        title = as_label(name, int(BOLD_LETTERS_PER_INCH * side))
        panel.set_title(title, y=1, pad=28, fontweight="bold", fontsize=FONT_SIZE, color=INK)
        caption = captions[name]
        panel.text(0.5, 1.02, caption, transform=panel.transAxes, ha="center", va="bottom", fontsize=NOTE_FONT_SIZE)
        is_first_in_row = index % per_row == 0
        label_axes(panel, "Reference", "Estimate" if is_first_in_row else "")
    return with_fonts(figure)


def _panels_per_row(panel_count: int) -> int:
    """Return how many panels stand side by side."""
    if panel_count in (5, 6, 9):  # rows of four would leave the last one half empty
        return 3
    return min(panel_count, 4)


def _draw_points(panel: Axes, points: Floats, colour: str) -> None:
    """Draw one class's points and the 1:1 line. The more points there are, the smaller and paler they are."""
    crowding = np.sqrt(max(len(points), 1))
    size = np.clip(200 / crowding, 4, 22)
    opacity = np.clip(12 / crowding, 0.2, 0.85)
    panel.scatter(points[:, 0], points[:, 1], s=size, alpha=opacity, color=colour, linewidths=0)

    limits = (points.min(initial=0) - 0.03, points.max(initial=1) + 0.03)
    panel.plot(limits, limits, color="#555555", linewidth=0.8)
    panel.set(xlim=limits, ylim=limits, xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], aspect="equal")
    if np.isin(points[:, 0], (0, 1)).all():
        _mark_means(panel, points)


def _mark_means(panel: Axes, points: Floats) -> None:
    """Mark the mean estimate at a reference of 0 and of 1. With labels, the points lie there and hide each other."""
    for reference in np.unique(points[:, 0]):
        mean = points[points[:, 0] == reference, 1].mean()
        panel.plot(reference, mean, marker="D", markersize=4, color=INK)
        is_at_right = reference == 1
        panel.annotate(
            f"mean {mean:z.2f}",
            xy=(reference, mean),
            xytext=(-7 if is_at_right else 7, 0),
            textcoords="offset points",
            ha="right" if is_at_right else "left",
            va="center",
            fontsize=NOTE_FONT_SIZE,
            bbox={"facecolor": "white", "linewidth": 0, "pad": 1},
        )
