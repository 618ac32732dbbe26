"""Satellite products that come as several files. A new one is a row here, with its sensor and its quality layer."""

import re
from typing import NamedTuple


class Product(NamedTuple):
    title: str
    scene: str
    """A pattern for the name of a scene, with which its files' names begin."""
    bands: str
    """A pattern for what follows that in a file of reflectance."""
    sensor: str | None = None
    """By default the Landsat that the scene's name gives."""
    scale: tuple[float, float] | None = None
    """The gain and the offset, where no metadata gives them."""
    nodata: float = 0
    metadata: str | None = None
    """A wildcard for the file that states them."""
    is_corrected: bool = True
    """Whether the effect of the air has been taken out."""
    is_stack: bool = False
    """Whether one file holds all the bands."""


LANDSAT = r"L[COTEM]0\d_(?:L[12]\w\w|CU|AK|HI)_\d{6}_\d{8}_\d{8}_0\d(?:_(?:T[12]|RT))?|L[COTEM]\d{14}[A-Z]{3}\d\d"
SENTINEL2 = r"T\d\d[A-Z]{3}_\d{8}T\d{6}"
HLS = r"HLS\.{}30\.T\w{{5}}\.\d{{7}}(?:T\d{{6}})?\.v\d\.\d"
PLANET_SR = r"(3B_)?Analytic(MS)?_SR"
MTL, MTD = "{scene}_MTL.*", "MTD_MSIL*.xml"

# Where a scene has the files of several rows, the first counts.
PRODUCTS = (
    Product("Landsat Level-2", LANDSAT, r"SR_B\d", scale=(2.75e-5, -0.2), metadata=MTL),
    Product("Landsat Collection 1 Level-2", LANDSAT, r"sr_band\d", scale=(1e-4, 0), nodata=-9999),
    Product("Landsat Level-1", LANDSAT, r"B\d\d?", metadata=MTL, is_corrected=False),
    Product("Sentinel-2 L2A", SENTINEL2, r"B\d[\dA]_\d\dm", "sentinel2", metadata=MTD),
    Product("Sentinel-2", SENTINEL2, r"B\d[\dA]", "sentinel2", metadata=MTD),
    Product("HLS L30", HLS.format("L"), r"B\d\d", "hls-l30", (1e-4, 0), -9999),
    Product("HLS S30", HLS.format("S"), r"B\d[\dA]", "hls-s30", (1e-4, 0), -9999),
    Product("PlanetScope", r"\d{8}_\d{6}_\d\d_[0-9a-f]{4}", PLANET_SR, "planetscope", (1e-4, 0), is_stack=True),
    Product("PlanetScope", r"\d{8}_\d{6}(?:_\d)?_[0-9a-f]{4}", PLANET_SR, "dove", (1e-4, 0), is_stack=True),
)
METADATA_NAME = re.compile(r"(.*_)?MTL\.(txt|xml|json)|MTD_MSIL(1C|2A)\.xml", re.IGNORECASE)


def product_of(name: str) -> tuple[Product, str] | None:
    """For the name of a file of reflectance, its product and its scene."""
    for product in PRODUCTS:
        if found := re.search(rf"({product.scene})[._](?:{product.bands})(?![A-Z0-9]|_VCID)", name, re.IGNORECASE):
            return product, found[1]
    return None


def sensor_in(name: str) -> str | None:
    """The sensor of the scene that a name mentions."""
    for product in PRODUCTS:
        if (found := re.search(product.scene, name, re.IGNORECASE)) and not product.sensor:
            number = int(found[0][2:4].lstrip("0")[0])
            return f"landsat{number}" if found[0][1] not in "Mm" else "mss1-3" if number < 4 else "mss4-5"
        if found:
            return product.sensor
    return None
