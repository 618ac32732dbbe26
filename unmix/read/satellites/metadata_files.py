"""Read the scale and offset that Landsat's MTL file or Sentinel-2's MTD file gives for the bands of a scene."""

import math
import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

from unmix.data.sensor_table import sentinel2_offset
from unmix.utils.files import as_input_error, read_text, read_xml, reading

# The groups of each pattern identify a scene.
SCENE_NAMES = (
    re.compile(r"L[COTE]0\d_L[12]\w\w_(\d{6})_(\d{8})"),  # Landsat: path and row, then date
    re.compile(r"MSIL\w\w_(\d{8})T\d{6}_N\d{4}_R\d{3}_(T\d\d[A-Z]{3})"),  # a Sentinel-2 product: date, then tile
    re.compile(r"(T\d\d[A-Z]{3})_(\d{8})"),  # a Sentinel-2 band: tile, then date
)
SENTINEL2_BASELINE = re.compile(r"MSIL\w\w_\d{8}T\d{6}_(N\d{4})")
SENTINEL2_BANDS = ("1", "2", "3", "4", "5", "6", "7", "8", "8A", "9", "10", "11", "12")

# A key and its value in any form of an MTL file: KEY = value, "KEY": "value" or <KEY>value</KEY>.
MTL_ENTRY = re.compile(r"\b([A-Z][A-Z0-9_]+)\"?[ \t]*[=:>][ \t]*\"?([^\s\"<]*[^\s\"<,])")
MTL_LEVEL2_GROUP = re.compile(r"(LEVEL2_SURFACE_REFLECTANCE_PARAMETERS)(?P<entries>.*?)(\1|LEVEL\d_|\Z)", re.DOTALL)
LANDSAT_BANDS = ("1", "2", "3", "4", "5", "6", "7", "8", "9")
TM_BANDS = ("1", "2", "3", "4", "5", "7")
# W/m²/µm in each of those bands, for scenes from before the collections (Chander, Markham and Helder 2009).
SOLAR_IRRADIANCES = {
    "LANDSAT_4": (1983, 1795, 1539, 1028, 219.8, 83.49),
    "LANDSAT_5": (1983, 1796, 1536, 1031, 220.0, 83.44),
    "LANDSAT_7": (1997, 1812, 1533, 1039, 230.8, 84.90),
}
ORBIT_ECCENTRICITY = 0.01672
PERIHELION_DAY_OF_YEAR = 4

SceneId = frozenset[str]
"""The date of a scene, and its tile or its path and row."""
Encodings = dict[str, tuple[float, float]]
"""The gain and offset of each band of reflectance, by its number, such as ``4`` or ``8A``."""


@dataclass(frozen=True)
class Metadata:
    """What a metadata file says about its scene."""

    path: Path
    scene: SceneId | None
    encodings: Encodings
    corners: list[tuple[float, float]]
    """The longitudes and latitudes of the scene's outline."""
    pixel_sizes: tuple[int, ...]
    """The sizes in which the product comes, in metres."""


def read_metadata(path: Path) -> Metadata:
    """Read Landsat's MTL file or Sentinel-2's MTD file."""
    with (
        reading(path),
        as_input_error("The scale and offset in this file cannot be read", ValueError, LookupError, ZeroDivisionError),
    ):
        if path.name.upper().startswith("MTD_"):
            return _read_sentinel2(path)
        return _read_landsat(path)


def scene_id_in(name: str) -> SceneId | None:
    """Identify the scene of Landsat or Sentinel-2 that a name mentions."""
    for pattern in SCENE_NAMES:
        match = pattern.search(name)
        if match:
            return frozenset(match.groups())
    return None


def offset_by_name(path: Path) -> float | None:
    """Infer the offset of a Sentinel-2 file from the date in its name, or the baseline in its product's name.

    The product's name may be that of a folder above the file. Return None if the path gives neither.
    """
    baselines = SENTINEL2_BASELINE.findall(str(path.absolute()))
    baseline = baselines[-1] if baselines else None
    day = None
    scene = scene_id_in(path.name)
    if scene is not None:
        day = next((part for part in scene if len(part) == len("YYYYMMDD")), None)

    offset = sentinel2_offset(day, baseline)
    if math.isnan(offset):
        return None
    return offset


def _read_landsat(path: Path) -> Metadata:
    """Read an MTL file. Its text, XML and JSON forms have the same keys."""
    text = read_text(path)
    # The first of each key counts: level 2 comes first, and level 1 repeats its keys.
    entries = dict(reversed(MTL_ENTRY.findall(text)))
    encodings = _landsat_encodings(text, entries)

    corners = []
    for corner in ("UL", "UR", "LL", "LR"):
        if f"CORNER_{corner}_LON_PRODUCT" in entries:
            longitude = float(entries[f"CORNER_{corner}_LON_PRODUCT"])
            latitude = float(entries[f"CORNER_{corner}_LAT_PRODUCT"])
            corners.append((longitude, latitude))
    scene = scene_id_in(entries.get("LANDSAT_PRODUCT_ID", path.name))
    return Metadata(path, scene, encodings, corners, pixel_sizes=(30,))


def _landsat_encodings(text: str, entries: dict[str, str]) -> Encodings:
    """Compute the gains and offsets that give reflectance, from the text of an MTL file and its entries."""
    factors = entries
    sine_of_sun_elevation = 1.0
    level2_group = MTL_LEVEL2_GROUP.search(text)
    if level2_group:
        factors = dict(MTL_ENTRY.findall(level2_group["entries"]))
    elif "SUN_ELEVATION" in entries:  # level 1 leaves the height of the sun to the user
        sine_of_sun_elevation = math.sin(math.radians(float(entries["SUN_ELEVATION"])))

    if "REFLECTANCE_MULT" not in text and entries.get("SPACECRAFT_ID") in SOLAR_IRRADIANCES:
        return _divided_factors(factors, "RADIANCE", _radiances_of_white(entries, sine_of_sun_elevation))
    return _divided_factors(factors, "REFLECTANCE", dict.fromkeys(LANDSAT_BANDS, sine_of_sun_elevation))


def _radiances_of_white(entries: dict[str, str], sine_of_sun_elevation: float) -> dict[str, float]:
    """Compute, for each band of a Landsat scene, the radiance that stands for a reflectance of 1."""
    day_of_year = date.fromisoformat(entries["DATE_ACQUIRED"]).timetuple().tm_yday
    orbit_angle = 2 * math.pi * (day_of_year - PERIHELION_DAY_OF_YEAR) / 365.25
    sun_distance = 1 - ORBIT_ECCENTRICITY * math.cos(orbit_angle)  # in astronomical units
    if entries.get("SENSOR_ID") == "MSS":  # it flew on the same satellites, and has other bands
        return {}
    irradiances = SOLAR_IRRADIANCES[entries["SPACECRAFT_ID"]]
    return {
        band: irradiance * sine_of_sun_elevation / (math.pi * sun_distance**2)
        for band, irradiance in zip(TM_BANDS, irradiances, strict=True)
    }


def _divided_factors(factors: dict[str, str], quantity: str, divisors: dict[str, float]) -> Encodings:
    """Divide each band's gain and offset for a quantity by its divisor. A band that lacks either is left out."""
    encodings = {}
    for band, divisor in divisors.items():
        gain = factors.get(f"{quantity}_MULT_BAND_{band}", "NULL")
        offset = factors.get(f"{quantity}_ADD_BAND_{band}", "NULL")
        if "NULL" not in (gain, offset):
            encodings[band] = (float(gain) / divisor, float(offset) / divisor)
    return encodings


def _read_sentinel2(path: Path) -> Metadata:
    """Read the MTD file of a product of level 1C or 2A."""
    root = read_xml(path)
    encodings = _sentinel2_encodings(root)

    outline = [float(word) for word in root.findtext(".//{*}EXT_POS_LIST", "").split()]
    latitudes = outline[::2]
    longitudes = outline[1::2]
    corners = list(zip(longitudes, latitudes, strict=True))

    product_name = root.findtext(".//{*}PRODUCT_URI")
    if not product_name:
        product_name = path.parent.name
    return Metadata(path, scene_id_in(product_name), encodings, corners, pixel_sizes=(10, 20, 60))


def _sentinel2_encodings(root: ElementTree.Element) -> Encodings:
    """Compute the gains and offsets that give reflectance. Levels 2A and 1C have different names for them."""
    offset_elements = root.findall(".//{*}BOA_ADD_OFFSET")
    if not offset_elements:
        offset_elements = root.findall(".//{*}RADIO_ADD_OFFSET")
    offsets = {}
    for element in offset_elements:  # there are none before 2022
        band = SENTINEL2_BANDS[int(element.attrib["band_id"])]
        offsets[band] = float(element.text or "")
    default_offset = next(iter(offsets.values()), 0.0)

    scale_text = root.findtext(".//{*}BOA_QUANTIFICATION_VALUE")
    if not scale_text:
        scale_text = root.findtext(".//{*}QUANTIFICATION_VALUE")
    if not scale_text:
        return {}
    scale = float(scale_text)
    return {band: (1 / scale, offsets.get(band, default_offset) / scale) for band in SENTINEL2_BANDS}
