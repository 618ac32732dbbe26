"""The report's figures. Each function takes a `Result` and returns a matplotlib figure."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from unmix.core.arrays import Array, Floats
from unmix.core.bands import Bands
from unmix.core.errors import InputError
from unmix.core.result import Result
from unmix.report.canvas import BAR, MARGIN, TEXT, WIDTH, Canvas, Sheet, label
from unmix.report.colours import UNMODELLED, material_colours, to_rgb
from unmix.report.qgis import display_limit

__all__ = ["abundances", "count", "error", "fits", "quicklook", "scene", "spectra", "uncertainty"]

MOST_MAPS = 36
MARKED_PIXELS = 12
SPECTRA_PER_CLASS = 25


def scene(result: Result) -> Figure:
    """The scene in colour with the endmembers' source pixels, beside each pixel's dominant material."""
    canvas = Canvas()
    _draw_scene(canvas, result)
    _draw_legend(canvas, result)
    return canvas.finish()


def spectra(result: Result) -> Figure:
    """The endmembers against wavelength, with gaps at dropped bands. Library matches are dashed."""
    canvas = Canvas()
    _draw_spectra(canvas, result)
    _draw_legend(canvas, result, maps=False)
    return canvas.finish()


def abundances(result: Result) -> Figure:
    """A map of each material's fraction, from 0 to 1."""
    canvas = Canvas()
    _draw_materials(canvas, result, result.abundances, 1.0)
    return canvas.finish()


def uncertainty(result: Result) -> Figure:
    """A map of each fraction's standard deviation."""
    if result.uncertainty is None:
        raise InputError("This result has no uncertainty. Solve with error_bars=True, or with model='bundles'.")
    canvas = Canvas()
    _draw_materials(canvas, result, result.uncertainty, display_limit(result.uncertainty))
    return canvas.finish()


def error(result: Result) -> Figure:
    """The map of RMSE, and its histogram."""
    canvas, sheet, limit = Canvas(), Sheet.of(result), display_limit(result.rmse)
    maps = {"RMSE": (result.rmse, colormaps["magma"], limit)}
    if result.scale is not None:
        maps["Brightness"] = (result.scale, colormaps["cividis"], display_limit(result.scale))
    for axes, (values, colours, top) in zip(sheet.panels(canvas, list(maps), BAR), maps.values(), strict=True):
        _draw_map(axes, sheet.lay(values), colours, top)
    (chart,) = canvas.charts(1, 1.3)
    counts, edges = np.histogram(np.minimum(result.rmse[np.isfinite(result.rmse)], 1.5 * limit), 80, (0, 1.5 * limit))
    chart.stairs(100 * counts / max(counts.sum(), 1), edges, fill=True, color="#666666")
    chart.set_xlim(0, 1.5 * limit)
    chart.locator_params("y", nbins=4)
    _name_axes(chart, "RMSE (the last bar holds all beyond it)", "% of pixels")
    return canvas.finish()


def fits(result: Result) -> Figure:
    """The best, a typical and the worst pixel, each beside its modelled spectrum."""
    if not result.examples:
        raise InputError("This result has no example pixels. They come with results for a cube, not for an array.")
    canvas = Canvas()
    for chart, example in zip(canvas.charts(3, 1.9), result.examples, strict=True):
        for values, colour, name in [(example.observed, "#222222", "pixel"), (example.modelled, "#D55E00", "model")]:
            chart.plot(*_with_gaps(result.library.bands, values), color=colour, linewidth=1, label=name)
        title = f"{example.label}: row {example.row}, column {example.col}; RMSE {example.rmse:.2g}"
        chart.set_title(title, y=1, loc="right", fontsize=8.5)
        _name_axes(chart, _band_axis(result.library.bands), "Value" if example is result.examples[0] else "")
    canvas.figure.axes[0].legend(frameon=False, fontsize=8)
    return canvas.finish()


def count(result: Result) -> Figure:
    """What each further endmember explains, and how much it depends on the start."""
    counted = result.library.count
    if counted is None or not counted.curve:
        raise InputError("This result has no evidence for its count. It comes with endmembers='auto'.")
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
        _name_axes(chart, "Endmembers", name)
    return canvas.finish()


def quicklook(result: Result) -> Figure:
    """The scene, the abundance maps and the spectra on one sheet."""
    canvas = Canvas()
    _draw_scene(canvas, result)
    _draw_materials(canvas, result, result.abundances, 1.0)
    _draw_spectra(canvas, result)
    _draw_legend(canvas, result)
    return canvas.finish()


def _classes(result: Result) -> tuple[str, ...]:
    """The materials without MESMA's shade."""
    return result.names[: None if result.models is None else result.models.shape[-1]]


def _name_axes(chart: Axes, x: str, y: str) -> None:
    chart.set_xlabel(x, **TEXT)
    chart.set_ylabel(y, **TEXT)


def _show(axes: Axes, image: Array) -> None:
    """Show RGBA values from 0 to 1. Small maps keep their square pixels, and large ones are smoothed."""
    sharp = max(image.shape[:2]) < 260
    pixels = image if image.dtype == np.uint8 else (255 * np.nan_to_num(image)).astype(np.uint8)
    axes.imshow(pixels, aspect="auto", interpolation="nearest" if sharp else "auto")


def _draw_map(axes: Axes, values: Floats, colours: Colormap, top: float) -> None:
    """A map with a colour bar below it. The bar is plain artists, since axes are slow to make."""
    _show(axes, colours(values / top, bytes=True))
    # Across in shares of the map's width, and down in inches from its lower edge.
    inches = axes.figure.dpi_scale_trans + ScaledTranslation(0, 0, axes.transAxes)  # type: ignore[arg-type]
    below = blended_transform_factory(axes.transAxes, inches)
    edges = np.linspace(0.2, 0.8, 65)
    corners = np.stack(np.meshgrid(edges, [-0.14, -0.06]), axis=-1)
    bar = QuadMesh(
        corners, antialiased=False, facecolors=colours(np.linspace(0, 1, 64)), transform=below, clip_on=False
    )
    axes.add_collection(bar, autolim=False)
    axes.add_artist(
        Rectangle((0.2, -0.14), 0.6, 0.08, fill=False, color="#777777", linewidth=0.5, transform=below, clip_on=False)
    )
    for place, value in [(0.2, 0), (0.5, top / 2), (0.8, top)]:
        axes.text(place, -0.17, f"{value:.3g}", transform=below, ha="center", va="top", fontsize=8)


def _draw_materials(canvas: Canvas, result: Result, values: Floats, top: float) -> None:
    sheet, colours = Sheet.of(result), material_colours(result.names)
    cover = np.nansum(result.abundances[:: sheet.thinning, :: sheet.thinning], axis=(0, 1))
    shown = np.sort(np.argsort(-cover)[:MOST_MAPS])
    panels = sheet.panels(canvas, [result.names[i] for i in shown], BAR, 4 if len(shown) <= 12 else 6)
    for axes, index in zip(panels, shown, strict=True):
        ramp = LinearSegmentedColormap.from_list("", ["white", colours[index]])
        _draw_map(axes, sheet.lay(values[..., index]), ramp, top)


def _draw_scene(canvas: Canvas, result: Result) -> None:
    sheet, classes, colours = Sheet.of(result), _classes(result), material_colours(result.names)
    sources = [origin for origin in result.library.origins if origin.scenes is None]
    titles = ["Scene, with source pixels" if sources else "Scene"] * (result.colour is not None)
    panels = sheet.panels(canvas, [*titles, "Dominant material"])
    if result.colour is not None:
        colour = sheet.lay(result.colour)
        valid = np.isfinite(colour).all(axis=2)
        low, high = np.quantile(colour[valid], [0.01, 0.99], axis=0) if valid.any() else (0, 1)
        _show(panels[0], np.dstack([np.clip((colour - low) / np.maximum(high - low, 1e-30), 0, 1) ** 0.7, valid]))
    for origin, own in zip(sources, colours, strict=False):
        place = sheet.locate(origin.pixels[:MARKED_PIXELS])
        panels[0].scatter(*place, s=30, c=own, edgecolors="white", linewidths=0.9, clip_on=False)
    panels[0].autoscale(tight=True)

    fractions = sheet.lay(result.abundances[..., : len(classes)])
    palette = np.array([(*to_rgb(own), 255) for own in [*colours[: len(classes)], UNMODELLED]], np.uint8)
    image = palette[np.where(np.isnan(fractions[..., 0]), -1, np.nan_to_num(fractions).argmax(axis=2))]
    present = np.isfinite(fractions[..., 0]) if result.models is None else sheet.lay(result.models[..., 0]) >= -1
    image[~present] = 0
    _show(panels[-1], image)


def _draw_legend(canvas: Canvas, result: Result, maps: bool = True) -> None:
    entries = list(zip(_classes(result), material_colours(result.names), strict=False))[:MOST_MAPS]
    entries += [("unmodelled", UNMODELLED)] * (maps and result.models is not None)
    across = min(len(entries), int(np.clip(110 // (max(len(name) for name, _ in entries) + 8), 2, 6)))
    height = 0.2 * -(-len(entries) // across) + 0.08
    axes = canvas.axes(MARGIN, 0, WIDTH - 2 * MARGIN, height)
    axes.set_axis_off()
    marks = [Line2D([], [], color=colour, marker="s", markersize=8, linewidth=0) for _, colour in entries]
    names = [label(name, 48) for name, _ in entries]
    axes.legend(
        marks, names, ncols=across, loc="center", frameon=False, fontsize=9, handletextpad=0.1, columnspacing=1.2
    )
    canvas.bottom += height


def _band_axis(bands: Bands) -> str:
    return "Band" if bands.wavelengths is None else "Wavelength (nm)"


def _with_gaps(bands: Bands, values: Floats) -> tuple[Floats, Floats]:
    """A spectrum in the order of its wavelengths, broken where the file itself skips some."""
    x = np.arange(1.0, bands.count + 1) if bands.wavelengths is None else bands.wavelengths
    order = np.argsort(x, kind="stable")
    steps = np.diff(x[order])
    gaps = np.flatnonzero(steps > (3 * np.median(steps) if len(steps) > 20 else np.inf)) + 1
    return np.insert(x[order], gaps, np.nan), np.insert(values[order], gaps, np.nan)


def _draw_spectra(canvas: Canvas, result: Result) -> None:
    library, (chart,) = result.library, canvas.charts(1, 2.6)
    classes = np.array(library.attributes.get("class", library.names))
    for name, colour in zip(_classes(result), material_colours(result.names), strict=False):
        members = library.spectra[classes == name]
        lines = [
            np.column_stack(_with_gaps(library.bands, row)) for row in members[:: 1 + len(members) // SPECTRA_PER_CLASS]
        ]
        several = len(lines) > 1
        chart.add_collection(
            LineCollection(lines, colors=colour, linewidths=0.7 if several else 1.5, alpha=0.6 if several else 1)
        )
    for origin, colour in zip(library.origins, material_colours(result.names), strict=False):
        for match in origin.matches[:1]:
            chart.plot(*_with_gaps(library.bands, match.spectrum), color=colour, linewidth=1, linestyle="--")
    chart.autoscale_view()
    _name_axes(chart, _band_axis(library.bands), "Value")
