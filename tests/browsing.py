"""Read a page as its reader would. Where a pixel lies on the screen is worked out from the GeoTIFF's transform."""

import io
import re

import numpy as np
import rasterio
from PIL import Image


def on_screen(page, maps, row, col):
    """The map opens whole and centred, with north up. Returns a place in it, and the screen's pixels for a metre."""
    box = page.locator("#map").bounding_box()
    with rasterio.open(maps) as dataset:
        corners = np.array(dataset.xy([0, 0, dataset.height, dataset.height], [0, dataset.width] * 2, offset="ul"))
        east, north = np.array(dataset.xy(row, col)) - (corners.min(axis=1) + corners.max(axis=1)) / 2
    scale = min(np.array([box["width"], box["height"]]) / np.ptp(corners, axis=1))
    return {"x": box["width"] / 2 + east * scale, "y": box["height"] / 2 - north * scale}, scale


def readout(page):
    """The row and column, the coordinates, and the numbers under each name."""
    text = page.locator("#readout").inner_text()
    place = re.search(r"x (\S+), y (\S+)", text)
    rows = [line.split("\t") for line in text.splitlines() if "\t" in line]
    values = {name: [float(cell.strip("±% ")) for cell in cells if cell] for name, *cells in rows}
    pixel = tuple(map(int, re.match(r"row (\d+), column (\d+)", text).groups()))
    return pixel, place and tuple(map(float, place.groups())), values


def colour_at(page, maps, row, col):
    """The red, green and blue that the map shows at a pixel."""
    position = on_screen(page, maps, row, col)[0]
    picture = Image.open(io.BytesIO(page.locator("#map").screenshot())).convert("RGB")
    return picture.getpixel((int(position["x"]), int(position["y"])))


def cells_of(page, table):
    """The texts of a table's cells, row by row."""
    return page.locator(f"{table} tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def is_in_view(page, selector):
    """Whether all of an element is on the screen."""
    box = page.locator(selector).bounding_box()
    return box["y"] >= -1 and box["y"] + box["height"] <= page.viewport_size["height"] + 1
