"""The figure of one pixel."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from unmix.data.bands import Bands
from unmix.utils.arrays import Floats
from unmix.write.colours import material_colours
from unmix.write.report.canvas import label, with_fonts
from unmix.write.report.charts import draw_fit
from unmix.write.report.lines import band_axis, with_gaps

MOST_BARS = 12


def draw_pixel(
    title: str,
    fractions: Mapping[str, float],
    deviations: Mapping[str, float] | None,
    bands: Bands,
    spectrum: Floats,
    fit: Floats,
) -> Figure:
    figure = Figure(figsize=(9, 4.2), layout="constrained", facecolor="white")
    panels = figure.subplot_mosaic(
        [["fit", "bars"], ["residual", "bars"]], width_ratios=[2.6, 1], height_ratios=[2.4, 1]
    )
    top, bottom, bars = panels["fit"], panels["residual"], panels["bars"]
    draw_fit(top, bands, spectrum, fit)
    top.legend(frameon=False)
    top.set_title(label(title[0].upper() + title[1:]), loc="left")
    top.set_ylabel("Value")
    top.tick_params(labelbottom=False)
    bottom.sharex(top)
    bottom.axhline(0, color="#999999", linewidth=0.6)
    bottom.plot(*with_gaps(bands, spectrum - fit), color="#222222", linewidth=1)
    bottom.set(xlabel=band_axis(bands), ylabel="Residual")

    colours = dict(zip(fractions, material_colours(list(fractions)), strict=True))
    names = sorted(fractions, key=lambda name: -np.nan_to_num(fractions[name]))[:MOST_BARS]
    whiskers = deviations and [deviations[name] for name in names]
    bars.barh(range(len(names)), [fractions[name] for name in names], xerr=whiskers, color=[*map(colours.get, names)])
    bars.set_yticks(range(len(names)), [label(name, 28) for name in names])
    bars.set(xlim=(0, 1), ylim=(max(len(names), 6) - 0.5, -0.5), xlabel="Fraction")
    for panel in panels.values():
        panel.spines[["top", "right"]].set_visible(False)
    return with_fonts(figure)
