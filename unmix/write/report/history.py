"""Fractions against the date."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
from matplotlib.figure import Figure

from unmix.utils.arrays import Floats
from unmix.write.colours import material_colours
from unmix.write.report.canvas import label, with_fonts

MOST_LINES = 8


def draw_history(title: str, days: Sequence[date], fractions: Mapping[str, Floats]) -> Figure:
    """Each material has a value for every day, which is NaN where that was not clear."""
    figure = Figure(figsize=(10, 3.8), layout="constrained", facecolor="white")
    axes, colours = figure.subplots(), dict(zip(fractions, material_colours(list(fractions)), strict=True))
    largest, lines = sorted(fractions, key=lambda name: -np.nansum(fractions[name]))[:MOST_LINES], []
    for name in largest:
        is_clear = ~np.isnan(fractions[name])
        points = np.array(days, "datetime64[D]")[is_clear], fractions[name][is_clear]
        lines += axes.plot(*points, "o-", color=colours[name], markersize=3.5, linewidth=0.5)
    axes.set(ylim=(-0.02, 1.02), ylabel="Fraction")
    axes.set_title(label(title), loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(lines, [label(name, 28) for name in largest], loc="outside right upper", frameon=False)
    return with_fonts(figure)
