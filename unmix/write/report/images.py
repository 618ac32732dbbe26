"""A result's maps as (rows, cols, 4) bytes of colour, which are clear where there is no pixel."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from unmix.data.maps import Maps
from unmix.utils.arrays import Array
from unmix.write.colours import UNMODELLED, material_colours, spectrum_colours, to_rgb

MARKED_PIXELS = 12


def scene_image(result: Maps) -> Array | None:
    """The scene in colour, if the result has a picture."""
    picture = next((result.layers[output.name] for output in result.outputs if output.role == "picture"), None)
    if picture is None:
        return None
    valid = np.isfinite(picture).all(axis=2)
    known = picture[valid][:: 1 + valid.size // 50_000]
    low, high = np.quantile(known, [0.01, 0.99], axis=0) if len(known) else (0, 1)
    levels = np.clip(np.nan_to_num((picture - low) / np.maximum(high - low, 1e-30)), 0, 1) ** 0.7
    return (255 * np.dstack([levels, valid])).astype(np.uint8)


def source_pixels(result: Maps) -> list[tuple[str, Array]]:
    """For each endmember that was extracted from this scene, its colour and the pixels to mark."""
    origins = result.library.origins if result.has_source_pixels else ()
    colours = spectrum_colours(result)
    return [(colour, own.pixels[:MARKED_PIXELS]) for own, colour in zip(origins, colours, strict=False)]


def dominant_materials(result: Maps) -> Array:
    """Each pixel's largest material by its position, or -1 where it has no result."""
    fractions = result.abundances[..., : len(result.materials)]
    return np.where(np.isnan(fractions[..., 0]), -1, np.nan_to_num(fractions).argmax(axis=2))


def dominant_image(result: Maps) -> Array:
    colours = [*material_colours(result.names)[: len(result.materials)], UNMODELLED]
    image = np.array([(*to_rgb(own), 255) for own in colours], np.uint8)[dominant_materials(result)]
    image[~result.valid] = 0
    return np.asarray(image)


def ramp_image(values: Array, colours: Sequence[str], top: float = 1.0) -> Array:
    """Values from 0 to ``top``, through evenly spaced colours."""
    stops, levels = np.linspace(0, 255, len(colours)), np.arange(256)
    table = [np.interp(levels, stops, part) for part in np.transpose([(*to_rgb(own), 255) for own in colours])]
    image = np.array(table, np.uint8).T[np.clip(np.nan_to_num(values / top) * 255, 0, 255).astype(np.uint8)]
    image[np.isnan(values)] = 0
    return np.asarray(image)


def ramp_url(values: Array, colours: Sequence[str], top: float) -> str:
    """The same as a PNG in a page, with a palette of 255 levels and one more that is clear."""
    levels = np.where(np.isnan(values), 255, np.clip(np.nan_to_num(values) / top, 0, 1) * 254)
    image = Image.fromarray(levels.astype("u1"))
    image.putpalette(ramp_image(np.linspace(0, 255 / 254, 256), colours)[:, :3].tobytes())
    return as_data_url(image, format="png", transparency=255, compress_level=3)


def as_data_url(image: Image.Image, **options: Any) -> str:
    image.save(file := io.BytesIO(), **options)
    return f"data:image/{options['format']};base64,{base64.b64encode(file.getvalue()).decode()}"
