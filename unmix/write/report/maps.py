"""Drawing a result's maps."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.utils.arrays import Array, Floats
from unmix.write.colours import MOST_SHOWN, display_range, material_colours, output_values, shown_materials
from unmix.write.report.canvas import BAR, MARGIN, Canvas
from unmix.write.report.images import dominant_image, scene_image, source_pixels
from unmix.write.report.layout import MapLayout


def _show(axes: Axes, image: Array) -> None:
    """Show RGBA bytes. Small maps keep their square pixels, and large ones are smoothed."""
    sharp = max(image.shape[:2]) < 260
    axes.imshow(image, aspect="auto", interpolation="nearest" if sharp else "antialiased")


def _draw_map(axes: Axes, values: Floats, colours: Colormap, top: float, least: float = 0.0) -> None:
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
    panels = canvas.maps(layout, [result.names[i] for i in shown], BAR)
    for axes, index in zip(panels, shown, strict=True):
        ramp = LinearSegmentedColormap.from_list("", ["white", colours[index]])
        _draw_map(axes, layout.arrange(values[..., index]), ramp, top)


def draw_scene(canvas: Canvas, result: Maps) -> None:
    layout, picture, sources = MapLayout.of(result), scene_image(result), source_pixels(result)
    titles = [] if picture is None else ["Scene, with source pixels" if sources else "Scene"]
    panels = canvas.maps(layout, [*titles, "Dominant material"], MARGIN)
    if picture is not None:
        _show(panels[0], layout.arrange(picture))
    for colour, pixels in sources:
        panels[0].scatter(*layout.locate(pixels), s=30, c=colour, edgecolors="white", linewidths=0.9, clip_on=False)
    panels[0].autoscale(tight=True)
    _show(panels[-1], layout.arrange(dominant_image(result)))


def draw_output(canvas: Canvas, result: Maps, output: Output) -> None:
    """A map of each band of any output, on one scale."""
    layout, values = MapLayout.of(result), output_values(result, output)
    least, most = display_range(output, values)
    titles, colours = (["RMSE"], "magma") if output.role == "rmse" else (list(output.band_names), "cividis")
    for band, axes in enumerate(canvas.maps(layout, titles[:MOST_SHOWN], BAR)):
        _draw_map(axes, layout.arrange(values[..., band]), colormaps[colours], most, least)
