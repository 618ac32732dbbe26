"""Draw charts: the materials' spectra, a pixel's fit, the histogram of errors, and the evidence for a count."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from unmix.data.bands import Bands
from unmix.data.maps import Maps
from unmix.data.origins import Count
from unmix.utils.arrays import Floats
from unmix.write.report.figures.panels import BAR_GREY, GREY, INK, SMALL_FONT_SIZE, FigurePart, add_panels, label_axes
from unmix.write.report.lines import band_axis_label, rmse_histogram, spectrum_lines, with_gaps

# In inches, with the labels.
SPECTRA_HEIGHT = 3.4
HISTOGRAM_HEIGHT = 2.0
SMALL_CHART_HEIGHT = 2.7

FIT_COLOUR = "#D55E00"
CHOSEN_COUNT_COLOUR = "#56B4E9"
MOST_COUNT_TICKS = 13


def add_charts(figure: FigurePart, count: int) -> list[Axes]:
    """Fill a figure with one row of charts."""
    charts = add_panels(figure, count, per_row=count)
    for chart in charts:
        chart.locator_params(nbins=5 if count > 1 else 8)
    return charts


def draw_spectra(figure: FigurePart, result: Maps) -> None:
    """Fill a figure with a chart of the materials' spectra."""
    (chart,) = add_charts(figure, 1)
    for line in spectrum_lines(result):
        is_one_of_many = line.width == 1 and not line.is_dashed
        curve = LineCollection(
            [np.column_stack([line.x, line.y])],
            colors=line.colour,
            linewidths=0.75 * line.width,
            linestyles="--" if line.is_dashed else "-",
            alpha=0.6 if is_one_of_many else 1,
        )
        chart.add_collection(curve)
    chart.autoscale_view()
    label_axes(chart, band_axis_label(result.library.bands), "Value")


def draw_fit(chart: Axes, bands: Bands, measured: Floats, modelled: Floats) -> None:
    """Draw a measured spectrum and the model's spectrum in one chart."""
    chart.plot(*with_gaps(bands, measured), color=INK, linewidth=1, label="measured")
    chart.plot(*with_gaps(bands, modelled), color=FIT_COLOUR, linewidth=1, label="model")


def draw_rmse_histogram(figure: FigurePart, result: Maps) -> None:
    """Fill a figure with a histogram of the pixels' RMSE."""
    (chart,) = add_charts(figure, 1)
    percentages, edges = rmse_histogram(result, bins=80)
    chart.stairs(percentages, edges, fill=True, color=BAR_GREY)
    chart.set_xlim(0, edges[-1])
    chart.locator_params("y", nbins=4)
    label_axes(chart, "RMSE (the last bar also holds all larger errors)", "% of pixels")


def draw_count(figure: FigurePart, count: Count) -> None:
    """Fill a figure with two charts against the number of endmembers: the error, and the change between starts."""
    error_chart, variation_chart = add_charts(figure, 2)
    numbers = [trial.endmembers for trial in count.curve]

    error_chart.plot(numbers, [trial.rmse for trial in count.curve], "o-", color=INK, label="linear")
    error_chart.plot(numbers, [trial.scaled_rmse for trial in count.curve], "s--", color=GREY, label="scaled")
    error_chart.axhline(count.noise, color=GREY, linestyle=":", label="noise")
    error_chart.legend(frameon=False, fontsize=SMALL_FONT_SIZE, loc="upper right")
    label_axes(error_chart, "Endmembers", "Mean RMSE")

    variations = [trial.variation for trial in count.curve]
    variation_chart.bar(numbers, variations, color=GREY, width=0.5)
    variation_chart.set_ylim(0, max(10, 1.1 * max(variations)))
    label_axes(variation_chart, "Endmembers", "Change between starts (°)")

    for chart in (error_chart, variation_chart):
        chart.axvspan(
            count.endmembers - 0.4, count.endmembers + 0.4, color=CHOSEN_COUNT_COLOUR, alpha=0.25, linewidth=0
        )
        chart.set_xticks(numbers[:: 1 + len(numbers) // MOST_COUNT_TICKS])
        chart.set_ylim(bottom=0)
