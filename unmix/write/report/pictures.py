"""Draw the maps that stand for the viewer in print and without scripts. They hold no text, which would shrink."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from unmix.data.maps import Maps
from unmix.utils.arrays import Array
from unmix.write.colours import WHITE
from unmix.write.report.images import as_data_url, dominant_image, ramp_image, scene_image
from unmix.write.report.layout import MapLayout
from unmix.write.report.quicklook import map_picture

PICTURE_SIDE = 560  # in pixels
MOST_PICTURED_MATERIALS = 3


class Picture(NamedTuple):
    """One map as a data URL, with its caption and the name of each of its colours."""

    caption: str
    url: str
    legend: Sequence[tuple[str, str]] = ()


def fraction_pictures(maps: Maps, legend: Sequence[tuple[str, str]] = ()) -> list[Picture]:
    """Draw the scene, if the result has a picture of it, and each pixel's largest material with any legend."""
    layout = MapLayout.of(maps)
    pictures = []
    scene = scene_image(maps)
    if scene is not None:
        pictures.append(Picture("The scene", as_data_url(_enlarged(layout, scene), format="jpeg", quality=75)))
    pictures.append(category_picture("Each pixel's largest material", layout, dominant_image(maps), legend))
    return pictures


def material_pictures(layout: MapLayout, fractions: Array, legend: Sequence[tuple[str, str]]) -> list[Picture]:
    """Draw the most abundant of some (rows, cols, materials) fractions, whose names and colours are in ``legend``."""
    most_abundant = np.argsort(-np.nansum(fractions, axis=(0, 1)), kind="stable")[:MOST_PICTURED_MATERIALS]
    pictures = []
    for index in sorted(most_abundant):
        name, colour = legend[index]
        picture = _enlarged(layout, ramp_image(fractions[..., index], (WHITE, colour)))
        url = as_data_url(picture, format="jpeg", quality=75)
        pictures.append(Picture(f"The fraction of {name}", url, [("0%", WHITE), ("100%", colour)]))
    return pictures


def category_picture(caption: str, layout: MapLayout, image: Array, legend: Sequence[tuple[str, str]]) -> Picture:
    """Draw an image that has few colours."""
    picture = _enlarged(layout, image).quantize(64, Image.Quantize.FASTOCTREE)
    return Picture(caption, as_data_url(picture, format="png", compress_level=3), legend)


def _enlarged(layout: MapLayout, image: Array) -> Image.Image:
    """Draw an image at the size of a picture. Pixels without a value are grey, even where no background is printed."""
    width = PICTURE_SIDE * min(layout.aspect, 1)
    if layout.aspect > 4:  # so long a map would otherwise be too low to read
        width = 2 * PICTURE_SIDE
    return map_picture(layout, image, max(int(width), 1), max(int(width / layout.aspect), 1))
