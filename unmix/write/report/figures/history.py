"""Draw fractions against the date, for one pixel or for a whole series."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
from matplotlib.figure import Figure

from unmix.utils.arrays import Floats
from unmix.write.colours import colours_by_name
from unmix.write.report.figures.panels import as_label, with_fonts

MOST_LINES = 8


def draw_history(title: str, days: Sequence[date], fractions: Mapping[str, Floats]) -> Figure:
    """Draw a line for each of the most abundant materials. A material's fraction is NaN on a day that was not clear."""
    figure = Figure(figsize=(10, 3.8), layout="constrained", facecolor="white")
    panel = figure.subplots()
    colours = colours_by_name(list(fractions))
    names = sorted(fractions, key=lambda name: -np.nansum(fractions[name]))[:MOST_LINES]
    dates = np.array(days, "datetime64[D]")

    lines = []
    for name in names:
        values = fractions[name]
        is_clear = ~np.isnan(values)
        (line,) = panel.plot(
            dates[is_clear], values[is_clear], "o-", color=colours[name], markersize=3.5, linewidth=0.5
        )
        lines.append(line)

    panel.set(ylim=(-0.02, 1.02), ylabel="Fraction")
    panel.set_title(as_label(title), loc="left")
    panel.spines[["top", "right"]].set_visible(False)
    figure.legend(lines, [as_label(name, 28) for name in names], loc="outside right upper", frameon=False)
    return with_fonts(figure)
