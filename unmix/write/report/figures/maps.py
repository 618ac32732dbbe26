"""Draw the results for an image, as maps."""

import math
from collections.abc import Sequence
from typing import Literal

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.utils.arrays import Array, Floats
from unmix.write.colours import MOST_SHOWN_MATERIALS, NO_DATA, material_colours, shown_materials
from unmix.write.report.figures import charts
from unmix.write.report.figures.panels import (
    GREY,
    PADDING,
    SMALL_FONT_SIZE,
    TITLE_HEIGHT,
    WIDTH,
    FigurePart,
    add_panels,
    new_figure,
    new_figure_in_two_parts,
    set_title,
)
from unmix.write.report.images import dominant_image, scene_image, source_pixels
from unmix.write.report.layout import MapLayout
from unmix.write.scales import display_range, output_values

# In inches.
TALLEST_MAP = 4.3
COLOUR_BAR_HEIGHT = 0.4  # with its numbers

SMOOTHED_FROM_PIXELS = 260  # along a side; a smaller map keeps its square pixels


def scene_figure(result: Maps) -> Figure:
    """Draw the scene in colour, if the result has a picture, beside a map of the dominant materials."""
    layout = MapLayout.of(result)
    picture = scene_image(result)
    sources = source_pixels(result)
    images = {}
    if picture is not None:
        title = "Scene, with source pixels" if sources else "Scene"
        images[title] = picture
    images["Dominant material"] = dominant_image(result)

    figure = new_figure(_height_of_maps(layout, len(images), space_below=PADDING))
    panels = _add_frames(figure, layout, list(images))
    for panel, image in zip(panels, images.values(), strict=True):
        arranged = layout.arrange(image)
        panel.imshow(arranged, interpolation=_interpolation(arranged))
    for colour, pixels in sources:
        x, y = layout.locate(pixels)
        panels[0].scatter(x, y, s=30, c=colour, edgecolors="white", linewidths=0.9, clip_on=False, in_layout=False)
    return figure


def materials_figure(result: Maps, values: Floats, top: float) -> Figure:
    """Draw (rows, cols, materials) values as a map for each material, from white at 0 to its colour at ``top``."""
    layout = MapLayout.of(result)
    colours = material_colours(result.names)
    shown = shown_materials(result)

    figure = new_figure(_height_of_maps(layout, len(shown)))
    panels = _add_frames(figure, layout, [result.names[index] for index in shown])
    for panel, index in zip(panels, shown, strict=True):
        ramp = LinearSegmentedColormap.from_list("", ["white", colours[index]])
        _draw_map(panel, layout.arrange(values[..., index]), ramp, least=0, most=top)
    return figure


def output_figure(result: Maps, output: Output) -> Figure:
    """Draw a map of each band of any output, all on one scale."""
    map_count = min(len(output.band_names), MOST_SHOWN_MATERIALS)
    figure = new_figure(_height_of_maps(MapLayout.of(result), map_count))
    _draw_output(figure, result, output)
    return figure


def error_figure(result: Maps, rmse: Output) -> Figure:
    """Draw the map of the RMSE above its histogram."""
    map_height = _height_of_maps(MapLayout.of(result), map_count=1)
    figure, upper, lower = new_figure_in_two_parts(map_height, charts.HISTOGRAM_HEIGHT)
    _draw_output(upper, result, rmse)
    charts.draw_rmse_histogram(lower, result)
    return figure


def _draw_output(figure: FigurePart, result: Maps, output: Output) -> None:
    """Fill a figure with the maps of an output's bands."""
    layout = MapLayout.of(result)
    values = output_values(result, output)
    least, most = display_range(output, values)
    if output.role == "rmse":
        titles = ["RMSE"]
        ramp = colormaps["magma"]
    else:
        titles = list(output.band_names[:MOST_SHOWN_MATERIALS])
        ramp = colormaps["cividis"]
    for band, panel in enumerate(_add_frames(figure, layout, titles)):
        _draw_map(panel, layout.arrange(values[..., band]), ramp, least, most)


def _height_of_maps(layout: MapLayout, map_count: int, space_below: float = COLOUR_BAR_HEIGHT) -> float:
    """Return the height in inches at which rows of maps fill a figure's width, unless that makes them too tall."""
    per_row = layout.maps_per_row(map_count)
    map_height = min(_column_width(per_row) / layout.aspect, TALLEST_MAP)
    return math.ceil(map_count / per_row) * (TITLE_HEIGHT + map_height + space_below)


def _column_width(per_row: int) -> float:
    """Return about how wide in inches each of so many maps in a row can be."""
    return WIDTH / per_row - 2 * PADDING


def _add_frames(figure: FigurePart, layout: MapLayout, titles: Sequence[str]) -> list[Axes]:
    """Fill a figure with a frame for a map under each title."""
    per_row = layout.maps_per_row(len(titles))
    panels = add_panels(figure, len(titles), per_row)
    for panel, title in zip(panels, titles, strict=True):
        set_title(panel, title, _column_width(per_row))
        panel.set_anchor("N")  # if spare height lay above a map, the layout would count it as space for the title
        panel.set(facecolor=NO_DATA, xticks=[], yticks=[])
        panel.spines[:].set(visible=True, linewidth=0.5, color=GREY)
    return panels


def _draw_map(panel: Axes, values: Floats, ramp: Colormap, least: float, most: float) -> None:
    """Draw (rows, cols) values through a ramp of colours, with a colour bar."""
    image = panel.imshow(
        values, cmap=ramp, vmin=least, vmax=most, interpolation=_interpolation(values), interpolation_stage="rgba"
    )
    _add_colour_bar(panel, image)


def _add_colour_bar(panel: Axes, image: AxesImage) -> None:
    """Put a colour bar below a map. The bar is part of the map's panel, so ``figure.axes`` holds only the maps."""
    # The bar's x is a share of the map's width. Its y is in inches from the lower edge, whatever the map's height.
    inches = panel.figure.dpi_scale_trans + ScaledTranslation(0, 0, panel.transAxes)  # type: ignore[arg-type]
    bar_panel = panel.inset_axes((0.2, -0.14, 0.6, 0.08), transform=blended_transform_factory(panel.transAxes, inches))

    least, most = image.get_clim()
    ticks = [least, (least + most) / 2, most]
    panel.figure.colorbar(image, cax=bar_panel, orientation="horizontal", ticks=ticks, format="%.3g")
    bar_panel.tick_params(labelsize=SMALL_FONT_SIZE, length=0, pad=2)
    bar_panel.spines["outline"].set(edgecolor=GREY, linewidth=0.5)


def _interpolation(values: Array) -> Literal["nearest", "antialiased"]:
    """Choose how Matplotlib resamples a map."""
    if max(values.shape[:2]) < SMOOTHED_FROM_PIXELS:
        return "nearest"
    return "antialiased"
