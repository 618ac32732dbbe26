"""Draw the figures of a result. These are the functions of ``unmix.figures``."""

from matplotlib.figure import Figure

from unmix.data.maps import Example, Maps
from unmix.data.outputs import Output
from unmix.utils.errors import InputError
from unmix.utils.names import quote_names
from unmix.write.colours import legend_entries
from unmix.write.report.figures import bars, charts, maps
from unmix.write.report.figures.panels import SMALL_FONT_SIZE, add_legend, as_label, label_axes, new_figure, with_fonts
from unmix.write.report.lines import band_axis_label
from unmix.write.report.quicklook import quicklook_picture
from unmix.write.scales import display_limit

QUICKLOOK_DPI = 300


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
    figure = maps.scene_figure(result)
    add_legend(figure, legend_entries(result, result.materials, with_unmodelled=True))
    return with_fonts(figure)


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
    figure = new_figure(charts.SPECTRA_HEIGHT)
    charts.draw_spectra(figure, result)
    add_legend(figure, legend_entries(result, result.materials, with_unmodelled=False))
    return with_fonts(figure)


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
    if _is_table(result):
        figure = bars.fractions_figure(result)
        add_legend(figure, legend_entries(result, result.names, with_unmodelled=False))
    else:
        figure = maps.materials_figure(result, result.abundances, top=1.0)
    return with_fonts(figure)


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
    deviations = result.uncertainty
    if deviations is None:
        raise InputError("This result has no uncertainty. Solve with `error_bars=True`, or with `model='bundles'`.")
    if _is_table(result):
        return with_fonts(bars.deviations_figure(result, deviations))
    return with_fonts(maps.materials_figure(result, deviations, top=display_limit(deviations)))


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
    rmse = _find_output(result, "rmse")
    if _is_table(result):
        return with_fonts(bars.output_figure(result, rmse))
    return with_fonts(maps.error_figure(result, rmse))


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
    declared = _find_output(result, name)
    if _is_table(result):
        return with_fonts(bars.output_figure(result, declared))
    return with_fonts(maps.output_figure(result, declared))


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
        raise InputError(
            "This result has no example pixels, since it was read from disk or made from a plain array. "
            "Draw the preview of a run, or the result of solving a cube."
        )
    bands = result.library.bands
    figure = new_figure(charts.SMALL_CHART_HEIGHT)
    panels = charts.add_charts(figure, len(result.examples))
    for panel, example in zip(panels, result.examples, strict=True):
        charts.draw_fit(panel, bands, example.observed, example.modelled)
        title = f"{example.label}: {_name_of(example, result)}; RMSE {example.rmse:.2g}"
        panel.set_title(title, y=1, loc="right", fontsize=8.5)
        label_axes(panel, band_axis_label(bands))

    label_axes(panels[0], band_axis_label(bands), "Value")
    panels[0].legend(frameon=False, fontsize=SMALL_FONT_SIZE)
    return with_fonts(figure)


def count(result: Maps) -> Figure:
    """Draw the error and the stability of the endmembers against their number, which is the evidence for a count.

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
        If the number of materials was given, and not estimated.
    """
    estimate = result.library.count
    if estimate is None or not estimate.curve:
        raise InputError("This result has no evidence for its number of materials. Solve with `endmembers='auto'`.")
    figure = new_figure(charts.SMALL_CHART_HEIGHT)
    charts.draw_count(figure, estimate)
    return with_fonts(figure)


def quicklook(result: Maps) -> Figure:
    """Show the picture in a run's ``quicklook.png``. For an image, save it with ``dpi=300`` to keep every pixel.

    Parameters
    ----------
    result : Result
        From `solve` or `read_result`, or a run's ``preview``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if _is_table(result):
        figure = bars.quicklook_figure(result)
        add_legend(figure, legend_entries(result, result.names, with_unmodelled=False))
        return with_fonts(figure)

    picture = quicklook_picture(result)
    figure = Figure(figsize=(picture.width / QUICKLOOK_DPI, picture.height / QUICKLOOK_DPI), dpi=QUICKLOOK_DPI)
    whole_figure = figure.add_axes((0, 0, 1, 1), frame_on=False, xticks=[], yticks=[])
    whole_figure.imshow(picture, aspect="auto")
    return figure


def _is_table(result: Maps) -> bool:
    """Tell whether a result is that of a table of spectra, and not of an image."""
    return result.rmse.ndim < 2


def _find_output(result: Maps, name: str) -> Output:
    """Return the declaration of one of a result's outputs."""
    outputs = {declared.name: declared for declared in result.outputs}
    if name not in outputs:
        raise InputError(
            f"This result has no output '{name}'. Choose one of its outputs: {quote_names(list(outputs), 20)}."
        )
    return outputs[name]


def _name_of(example: Example, result: Maps) -> str:
    """Name an example by its place in an image, or by its name or number in a table."""
    if not _is_table(result):
        return f"row {example.row}, column {example.col}"
    if result.labels:
        return as_label(result.labels[example.col], 20)
    return f"spectrum {example.col + 1}"
