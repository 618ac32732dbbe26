"""Drawing a result's maps."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from unmix.core.arrays import Array, Floats
from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.report.canvas import BAR, Canvas
from unmix.report.colours import (
    MOST_SHOWN,
    display_range,
    material_colours,
    shown_materials,
    spectrum_colours,
)
from unmix.report.images import dominant_image, scene_image
from unmix.report.layout import MapLayout

MARKED_PIXELS = 12


def _show(axes: Axes, image: Array) -> None:
    """Show RGBA values from 0 to 1. Small maps keep their square pixels, and large ones are smoothed."""
    sharp = max(image.shape[:2]) < 260
    pixels = image if image.dtype == np.uint8 else (255 * np.nan_to_num(image)).astype(np.uint8)
    axes.imshow(pixels, aspect="auto", interpolation="nearest" if sharp else "antialiased")


def draw_map(axes: Axes, values: Floats, colours: Colormap, top: float, least: float = 0.0) -> None:
    """A map with a colour bar below it. The bar is plain artists, since axes are slow to make."""
    _show(axes, colours((values - least) / (top - least), bytes=True))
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
    for place, value in [(0.2, least), (0.5, (least + top) / 2), (0.8, top)]:
        axes.text(place, -0.17, f"{value:.3g}", transform=below, ha="center", va="top", fontsize=8)


def draw_materials(canvas: Canvas, result: Maps, values: Floats, top: float) -> None:
    layout, colours = MapLayout.of(result), material_colours(result.names)
    shown = shown_materials(result)
    panels = canvas.panels(layout, [result.names[i] for i in shown], BAR, 4 if len(shown) <= 12 else 6)
    for axes, index in zip(panels, shown, strict=True):
        ramp = LinearSegmentedColormap.from_list("", ["white", colours[index]])
        draw_map(axes, layout.arrange(values[..., index]), ramp, top)


def draw_scene(canvas: Canvas, result: Maps) -> None:
    layout, picture = MapLayout.of(result), scene_image(result)
    sources = result.library.origins if result.has_source_pixels else ()
    titles = [] if picture is None else ["Scene, with source pixels" if sources else "Scene"]
    panels = canvas.panels(layout, [*titles, "Dominant material"])
    if picture is not None:
        _show(panels[0], np.nan_to_num(layout.arrange(picture)).astype(np.uint8))
    for origin, own in zip(sources, spectrum_colours(result), strict=False):
        place = layout.locate(origin.pixels[:MARKED_PIXELS])
        panels[0].scatter(*place, s=30, c=own, edgecolors="white", linewidths=0.9, clip_on=False)
    panels[0].autoscale(tight=True)
    _show(panels[-1], np.nan_to_num(layout.arrange(dominant_image(result))).astype(np.uint8))


def draw_output(canvas: Canvas, result: Maps, output: Output) -> None:
    """A map of each band of any output, on one scale."""
    layout, values = MapLayout.of(result), np.atleast_3d(result.layers[output.name])
    least, most = display_range(output, values)
    titles = list(output.band_names[:MOST_SHOWN])
    colours = colormaps["magma" if output.role == "rmse" else "cividis"]
    for band, axes in enumerate(canvas.panels(layout, ["RMSE"] if output.role == "rmse" else titles, BAR)):
        arranged = layout.arrange(values[..., band])
        draw_map(axes, np.where(arranged == output.nodata, np.nan, arranged), colours, most, least)
