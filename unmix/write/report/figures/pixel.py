"""Draw one pixel: its spectrum with the fit, the residual, and its fractions."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unmix.data.bands import Bands
from unmix.utils.arrays import Floats
from unmix.write.colours import colours_by_name
from unmix.write.report.figures.charts import draw_fit
from unmix.write.report.figures.panels import INK, as_label, with_fonts
from unmix.write.report.lines import band_axis_label, with_gaps

MOST_BARS = 12
FEWEST_BAR_PLACES = 6  # so that two or three bars are not very thick


def draw_pixel(
    title: str,
    fractions: Mapping[str, float],
    deviations: Mapping[str, float] | None,
    bands: Bands,
    spectrum: Floats,
    fit: Floats,
) -> Figure:
    """Draw a pixel's spectrum and fit above the residual, with bars of its fractions beside them."""
    figure = Figure(figsize=(9, 4.2), layout="constrained", facecolor="white")
    panels = figure.subplot_mosaic(
        [["fit", "fractions"], ["residual", "fractions"]], width_ratios=[2.6, 1], height_ratios=[2.4, 1]
    )
    for panel in panels.values():
        panel.spines[["top", "right"]].set_visible(False)

    fit_panel = panels["fit"]
    draw_fit(fit_panel, bands, spectrum, fit)
    fit_panel.legend(frameon=False)
    fit_panel.set_title(as_label(title[0].upper() + title[1:]), loc="left")
    fit_panel.set_ylabel("Value")
    fit_panel.tick_params(labelbottom=False)

    residual_panel = panels["residual"]
    residual_panel.sharex(fit_panel)
    residual_panel.axhline(0, color="#999999", linewidth=0.6)
    residual_panel.plot(*with_gaps(bands, spectrum - fit), color=INK, linewidth=1)
    residual_panel.set(xlabel=band_axis_label(bands), ylabel="Residual")

    _draw_fractions(panels["fractions"], fractions, deviations)
    return with_fonts(figure)


def _draw_fractions(panel: Axes, fractions: Mapping[str, float], deviations: Mapping[str, float] | None) -> None:
    """Draw the largest fractions as bars, from the top down, with whiskers if there are standard deviations."""
    colours = colours_by_name(list(fractions))
    names = sorted(fractions, key=lambda name: -np.nan_to_num(fractions[name]))[:MOST_BARS]
    whiskers = None
    if deviations:
        whiskers = [deviations[name] for name in names]

    places = range(len(names))
    panel.barh(places, [fractions[name] for name in names], xerr=whiskers, color=[colours[name] for name in names])
    panel.set_yticks(places, [as_label(name, 28) for name in names])
    panel.set_ylim(max(len(names), FEWEST_BAR_PLACES) - 0.5, -0.5)
    panel.set(xlim=(0, 1), xlabel="Fraction")
