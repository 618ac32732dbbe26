"""List the satellite products that come as several files, and recognise them by the names of those files.

A new product is a row in `PRODUCTS`, with its sensor in data/sensor_table.py and its quality layer in data/quality.py.
"""

import re
from typing import NamedTuple


class Product(NamedTuple):
    """How a satellite product names its files, and how it stores reflectance."""

    title: str
    scene: str
    """A pattern for the name of a scene, with which its files' names begin."""
    bands: str
    """A pattern for what follows the scene in the name of a file of reflectance."""
    sensor: str | None = None
    """By default, the Landsat that the scene's name gives."""
    scale: tuple[float, float] | None = None
    """The gain and the offset, where no metadata gives them."""
    nodata: float = 0
    metadata: str | None = None
    """A wildcard for the file that states the gain and the offset."""
    is_corrected: bool = True
    """Whether the effect of the atmosphere has been taken out."""
    is_stack: bool = False
    """Whether one file holds all the bands."""


LANDSAT_SCENE = (
    r"L[COTEM]0\d_(?:L[12]\w\w|CU|AK|HI)_\d{6}_\d{8}_\d{8}_0\d(?:_(?:T[12]|RT))?"  # in a collection
    r"|L[COTEM]\d{14}[A-Z]{3}\d\d"  # from before the collections
)
SENTINEL2_SCENE = r"T\d\d[A-Z]{3}_\d{8}T\d{6}"
HLS_TILE_AND_DATE = r"T\w{5}\.\d{7}(?:T\d{6})?\.v\d\.\d"
PLANET_REFLECTANCE = r"(3B_)?Analytic(MS)?_SR"

LANDSAT_METADATA = "{scene}_MTL.*"
SENTINEL2_METADATA = "MTD_MSIL*.xml"
METADATA_NAME = re.compile(r"(.*_)?MTL\.(txt|xml|json)|MTD_MSIL(1C|2A)\.xml", re.IGNORECASE)

# Where a scene has the files of several rows, the first row counts.
PRODUCTS = (
    Product("Landsat Level-2", LANDSAT_SCENE, r"SR_B\d", scale=(2.75e-5, -0.2), metadata=LANDSAT_METADATA),
    Product("Landsat Collection 1 Level-2", LANDSAT_SCENE, r"sr_band\d", scale=(1e-4, 0), nodata=-9999),
    Product("Landsat Level-1", LANDSAT_SCENE, r"B\d\d?", metadata=LANDSAT_METADATA, is_corrected=False),
    Product("Sentinel-2 L2A", SENTINEL2_SCENE, r"B\d[\dA]_\d\dm", sensor="sentinel2", metadata=SENTINEL2_METADATA),
    Product("Sentinel-2", SENTINEL2_SCENE, r"B\d[\dA]", sensor="sentinel2", metadata=SENTINEL2_METADATA),
    Product("HLS L30", rf"HLS\.L30\.{HLS_TILE_AND_DATE}", r"B\d\d", sensor="hls-l30", scale=(1e-4, 0), nodata=-9999),
    Product("HLS S30", rf"HLS\.S30\.{HLS_TILE_AND_DATE}", r"B\d[\dA]", sensor="hls-s30", scale=(1e-4, 0), nodata=-9999),
    Product(
        "PlanetScope",
        r"\d{8}_\d{6}_\d\d_[0-9a-f]{4}",
        PLANET_REFLECTANCE,
        sensor="planetscope",
        scale=(1e-4, 0),
        is_stack=True,
    ),
    Product(
        "PlanetScope",
        r"\d{8}_\d{6}(?:_\d)?_[0-9a-f]{4}",
        PLANET_REFLECTANCE,
        sensor="dove",
        scale=(1e-4, 0),
        is_stack=True,
    ),
)


def product_of(name: str) -> tuple[Product, str] | None:
    """Return the product and the scene's name, if a name is that of a product's file of reflectance."""
    for product in PRODUCTS:
        pattern = rf"({product.scene})[._](?:{product.bands})(?![A-Z0-9]|_VCID)"  # VCID marks a thermal band
        match = re.search(pattern, name, re.IGNORECASE)
        if match:
            return product, match[1]
    return None


def sensor_in(name: str) -> str | None:
    """Return the sensor of the scene that a name mentions."""
    for product in PRODUCTS:
        scene = re.search(product.scene, name, re.IGNORECASE)
        if not scene:
            continue
        if product.sensor:
            return product.sensor
        return _landsat_sensor(scene[0])
    return None


def _landsat_sensor(scene: str) -> str:
    """Return the sensor of a Landsat scene, whose name starts with L, a letter for the instrument, and a number."""
    satellite = int(scene[2:4].lstrip("0")[0])  # LC08_..., or LC8... before the collections
    if scene[1] not in "Mm":
        return f"landsat{satellite}"
    if satellite < 4:
        return "mss1-3"
    return "mss4-5"
