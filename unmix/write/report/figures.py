"""The report's figures. An image gets maps, and a table of spectra gets bars."""

from matplotlib.figure import Figure

from unmix.data.maps import Maps
from unmix.utils.errors import InputError
from unmix.utils.names import some_of
from unmix.write.colours import display_limit
from unmix.write.report import bars, maps
from unmix.write.report.canvas import Canvas, label
from unmix.write.report.charts import draw_fit, draw_legend, draw_spectra, name_axes
from unmix.write.report.lines import band_axis, rmse_histogram
from unmix.write.report.quicklook import quicklook_picture

__all__ = ["abundances", "count", "error", "fits", "output", "quicklook", "scene", "spectra", "uncertainty"]


def scene(result: Maps) -> Figure:
    """Draw an image in colour with the endmembers' source pixels, beside each pixel's dominant material.

    Parameters
    ----------
    result : Result
        From `solve` or `read_result`, or a run's ``preview``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    canvas = Canvas()
    maps.draw_scene(canvas, result)
    draw_legend(canvas, result, result.materials, with_unmodelled=True)
    return canvas.finish()


def spectra(result: Maps) -> Figure:
    """Draw the endmembers against wavelength, with gaps at dropped bands. Library matches are dashed.

    Parameters
    ----------
    result : Result
        From `solve` or `read_result`, or a run's ``preview``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    canvas = Canvas()
    draw_spectra(canvas, result)
    draw_legend(canvas, result, result.materials)
    return canvas.finish()


def abundances(result: Maps) -> Figure:
    """Draw each material's fraction, from 0 to 1.

    Parameters
    ----------
    result : Result
        From `solve` or `read_result`, or a run's ``preview``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    canvas = Canvas()
    if _is_list(result):
        bars.draw_fractions(canvas, result)
        draw_legend(canvas, result, result.names)
    else:
        maps.draw_materials(canvas, result, result.abundances, 1.0)
    return canvas.finish()


def uncertainty(result: Maps) -> Figure:
    """Draw each fraction's standard deviation.

    Parameters
    ----------
    result : Result
        From `solve` or `read_result`, or a run's ``preview``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    UnmixError
        If the result has no error bars.
    """
    if result.uncertainty is None:
        raise InputError("This result has no uncertainty. Solve with `error_bars=True`, or with `model='bundles'`.")
    canvas = Canvas()
    if _is_list(result):
        bars.draw_deviations(canvas, result, result.uncertainty)
    else:
        maps.draw_materials(canvas, result, result.uncertainty, display_limit(result.uncertainty))
    return canvas.finish()


def error(result: Maps) -> Figure:
    """Draw the RMSE and, for an image, its histogram.

    Parameters
    ----------
    result : Result
        From `solve` or `read_result`, or a run's ``preview``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    canvas = _with_output(result, "rmse")
    if not _is_list(result):
        (chart,) = canvas.charts(1, 1.3)
        shares, edges = rmse_histogram(result, 80)
        chart.stairs(shares, edges, fill=True, color="#666666")
        chart.set_xlim(0, edges[-1])
        chart.locator_params("y", nbins=4)
        name_axes(chart, "RMSE (the last bar holds all beyond it)", "% of pixels")
    return canvas.finish()


def output(result: Maps, name: str) -> Figure:
    """Draw any output of the model, with all its bands on one scale.

    Parameters
    ----------
    result : Result
        From `solve` or `read_result`, or a run's ``preview``.
    name : str
        A key of ``result.layers``, such as "scale".

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    UnmixError
        If the result has no such output.
    """
    return _with_output(result, name).finish()


def fits(result: Maps) -> Figure:
    """Draw the best, a typical and the worst pixel, each beside its modelled spectrum.

    Parameters
    ----------
    result : Result
        From `solve` or `read_result`, or a run's ``preview``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    UnmixError
        If the result has no example pixels.
    """
    if not result.examples:
        raise InputError("This result has no example pixels. Results from disk, or for a plain array, lack them.")
    canvas = Canvas()
    for chart, example in zip(canvas.charts(3, 1.9), result.examples, strict=True):
        draw_fit(chart, result.library.bands, example.observed, example.modelled)
        place = f"row {example.row}, column {example.col}"
        if _is_list(result):
            place = label(result.labels[example.col], 20) if result.labels else f"spectrum {example.col + 1}"
        title = f"{example.label}: {place}; RMSE {example.rmse:.2g}"
        chart.set_title(title, y=1, loc="right", fontsize=8.5)
        name_axes(chart, band_axis(result.library.bands), "Value" if example is result.examples[0] else "")
    canvas.figure.axes[0].legend(frameon=False, fontsize=8)
    return canvas.finish()


def count(result: Maps) -> Figure:
    """Draw what each further endmember explains, and how much it depends on the start.

    Parameters
    ----------
    result : Result
        From `solve` or `read_result`, or a run's ``preview``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.

    Raises
    ------
    UnmixError
        If the materials were not counted.
    """
    counted = result.library.count
    if counted is None or not counted.curve:
        raise InputError("This result has no evidence for its count. It comes with `endmembers='auto'`.")
    canvas, numbers = Canvas(), [step.endmembers for step in counted.curve]
    errors, stability = canvas.charts(2, 1.9)
    errors.plot(numbers, [step.rmse for step in counted.curve], "o-", color="#222222", label="linear")
    errors.plot(numbers, [step.scaled_rmse for step in counted.curve], "s--", color="#777777", label="scaled")
    errors.axhline(counted.noise, color="#777777", linestyle=":", label="noise")
    errors.legend(frameon=False, fontsize=8, loc="upper right")
    stability.bar(numbers, [step.variation for step in counted.curve], color="#777777", width=0.5)
    stability.set_ylim(0, max(10, *(1.1 * step.variation for step in counted.curve)))
    for chart, name in [(errors, "Mean RMSE"), (stability, "Change between starts (°)")]:
        chart.axvspan(counted.endmembers - 0.4, counted.endmembers + 0.4, color="#56B4E9", alpha=0.25, linewidth=0)
        chart.set(xticks=numbers[:: 1 + len(numbers) // 13], ylim=(0, None))
        name_axes(chart, "Endmembers", name)
    return canvas.finish()


def quicklook(result: Maps) -> Figure:
    """Show the picture in a run's ``quicklook.png``. That of an image has 300 pixels to the inch.

    Parameters
    ----------
    result : Result
        From `solve` or `read_result`, or a run's ``preview``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if not _is_list(result):
        picture = quicklook_picture(result)
        figure = Figure(figsize=(picture.width / 300, picture.height / 300), dpi=300)
        figure.add_axes((0, 0, 1, 1), frame_on=False, xticks=[], yticks=[]).imshow(picture, aspect="auto")
        return figure
    canvas = Canvas()
    bars.draw_fractions(canvas, result)
    draw_spectra(canvas, result)
    draw_legend(canvas, result, result.names)
    return canvas.finish()


def _is_list(result: Maps) -> bool:
    return result.rmse.ndim < 2


def _with_output(result: Maps, name: str) -> Canvas:
    declared = {output.name: output for output in result.outputs}
    if name not in declared:
        raise InputError(f"This result has no output '{name}'. It has {some_of(list(declared), 20)}.")
    canvas = Canvas()
    (bars if _is_list(result) else maps).draw_output(canvas, result, declared[name])
    return canvas
