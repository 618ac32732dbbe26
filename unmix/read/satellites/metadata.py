"""The scale and offset that Landsat's MTL file or Sentinel-2's MTD file gives for the scene's bands."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np

from unmix.data.band_names import is_code
from unmix.data.bands import MOST_MULTISPECTRAL_BANDS
from unmix.data.cube import Cube, Encoding, Provenance
from unmix.data.grid import Grid
from unmix.data.sensor_table import sentinel2_offset
from unmix.data.sensors import keys_of, names_only_count
from unmix.read.cubes.views import stored_dtype
from unmix.read.satellites.product_table import METADATA_NAME, sensor_in
from unmix.utils.errors import InputError
from unmix.utils.files import read_text, read_xml, reading, refusing

# Such as B04, SR_B4 or a band's file name. "Band 4" only counts the bands of the stack.
BAND_NAME = re.compile(r"(?:.*_)?(?<!ST_)B0?(\d{1,2}A?)(?:_\d+m)?(?:\.\w+\)?|[ ,].*)?", re.IGNORECASE)
SCENE_NAMES = (
    re.compile(r"L[COTE]0\d_L[12]\w\w_(\d{6})_(\d{8})"),  # path and row, then date
    re.compile(r"MSIL\w\w_(?P<date>\d{8})T\d{6}_N\d{4}_R\d{3}_(T\d\d[A-Z]{3})"),
    re.compile(r"(T\d\d[A-Z]{3})_(\d{8})"),  # tile, then date
)
SENTINEL2_BANDS = ("1", "2", "3", "4", "5", "6", "7", "8", "8A", "9", "10", "11", "12")
MTL_ENTRY = re.compile(r"\b([A-Z][A-Z0-9_]+)\"?[ \t]*[=:>][ \t]*\"?([^\s\"<]*[^\s\"<,])")
# W/m²/µm in bands 1-5 and 7, for scenes from before the collections (Chander, Markham and Helder 2009).
SOLAR_IRRADIANCES = {
    "LANDSAT_4": (1983, 1795, 1539, 1028, 219.8, 83.49),
    "LANDSAT_5": (1983, 1796, 1536, 1031, 220.0, 83.44),
    "LANDSAT_7": (1997, 1812, 1533, 1039, 230.8, 84.90),
}


@dataclass(frozen=True)
class Metadata:
    path: Path
    scene: frozenset[str] | None
    encodings: dict[str, tuple[float, float]]
    """The gain and offset of each band of reflectance, by its number."""
    corners: list[tuple[float, float]]
    """Longitudes and latitudes."""
    pixel_sizes: tuple[int, ...]


def with_satellite_metadata(cube: Cube) -> Cube:
    """Apply the metadata that plainly belongs to a stack, if its values are as delivered and it declares no scale."""
    if not (cube.files and 1 < cube.bands.count <= MOST_MULTISPECTRAL_BANDS):
        return cube
    if cube.product == Provenance():
        is_numbered = cube.bands.wavelengths is None and any(map(is_code, keys_of(cube.bands)))
        sensor = sensor_in(cube.files[0].name) if is_numbered and not names_only_count(cube.bands) else None
        cube = replace(cube, product=Provenance(sensor=sensor, offset=offset_by_name(cube.files[0])))
    if cube.encoding.converts or stored_dtype(cube.source).newbyteorder("=") != np.uint16:
        return cube
    named = {scene for file in cube.files if not METADATA_NAME.fullmatch(file.name) and (scene := _scene_in(file.name))}
    products = []
    for path in _metadata_files(cube.files):
        try:
            products.append(read_metadata(path))
        except InputError:  # it may well be another scene's
            if _scene_in(path.name) in named:
                raise
            cube = replace(cube, notes=(*cube.notes, f"{path.name} cannot be read, and is not used."))
    products = [own for own in products if own.encodings and (not named or own.scene in (*named, None))]
    products = [product for product in products if _belongs(product, cube, product.scene in named)]
    if not products or any(product.encodings != products[0].encodings for product in products):
        return cube
    return _applied(products[0], cube)


def offset_by_name(path: Path) -> float | None:
    """What the baseline or the date in the name of a Sentinel-2 file, or of a product's folder above it, implies."""
    baseline = re.findall(r"MSIL\w\w_\d{8}T\d{6}_(N\d{4})", str(path.absolute()))
    dates = [part for part in _scene_in(path.name) or () if len(part) == 8]
    offset = sentinel2_offset(next(iter(dates), None), baseline[-1] if baseline else None)
    return None if math.isnan(offset) else offset


def _metadata_files(files: Sequence[Path]) -> list[Path]:
    folders = [file.absolute().parent for file in files]
    folders += [parent for folder in folders for parent in folder.parents if parent.suffix.upper() == ".SAFE"]
    found = (path for folder in dict.fromkeys(folders) for path in sorted(folder.iterdir()))
    return [path for path in found if METADATA_NAME.fullmatch(path.name) and not path.name.startswith(".")]


def _scene_in(name: str) -> frozenset[str] | None:
    return next((frozenset(found.groups()) for form in SCENE_NAMES if (found := form.search(name))), None)


def _band_numbers(cube: Cube) -> list[str | None]:
    matches = [BAND_NAME.fullmatch(name) for name in cube.bands.names or [""] * cube.bands.count]
    return [found[1].upper() if found else None for found in matches]


def _belongs(product: Metadata, cube: Cube, named: bool) -> bool:
    """It has the scene's name. Or it lies nowhere else, and has the product's band names, folder or pixel size."""
    if named:
        return True
    overlaps = _overlaps(product, cube.grid)
    if overlaps is False:
        return False
    if 2 * sum(number in product.encodings for number in _band_numbers(cube)) > cube.bands.count:
        return True
    folder = product.path.parent
    if folder.suffix.upper() == ".SAFE" and any(folder in file.absolute().parents for file in cube.files):
        return True
    return bool(overlaps) and cube.grid.transform is not None and cube.grid.transform.a in product.pixel_sizes


def _overlaps(product: Metadata, grid: Grid) -> bool | None:
    from rasterio.warp import transform

    centre = grid.locate(np.array([grid.shape[0] // 2]), np.array([grid.shape[1] // 2]))
    if not product.corners or centre is None or not grid.crs:
        return None
    try:
        x, y = transform("EPSG:4326", grid.crs, *np.transpose(product.corners))
    except Exception:  # GDAL's own error classes are private. The scene is beyond the reach of the stack's projection.
        return False
    return bool(min(x) <= centre[0, 0] <= max(x) and min(y) <= centre[0, 1] <= max(y))


def _applied(product: Metadata, cube: Cube) -> Cube:
    numbers, good = _band_numbers(cube), cube.bands.good
    usual = set(product.encodings.values())
    if any(number in product.encodings for number in numbers):
        # The others are quality, thermal or atmospheric bands.
        good &= [number in product.encodings for number in numbers]
        pairs = [product.encodings.get(number or "", min(usual)) for number in numbers]
    elif len(usual) == 1:
        pairs = list(usual)
    else:
        note = f"{product.path.name} is not used: its bands differ in scale, and the stack does not name its own."
        return replace(cube, notes=(*cube.notes, note))
    gain, offset = np.transpose(pairs)
    nodata = 0 if cube.encoding.nodata is None else cube.encoding.nodata
    return replace(
        cube,
        bands=replace(cube.bands, declared_good=good),
        encoding=Encoding.of(cube.bands.count, gain, offset, nodata),
        product=replace(cube.product, is_settled=True),
        files=tuple(dict.fromkeys([*cube.files, product.path])),
        notes=(
            *cube.notes,
            f"Its scale ({gain[0]:.6g}) and offset ({offset[0]:.6g}) are those of {product.path.name}.",
        ),
    )


def read_metadata(path: Path) -> Metadata:
    with reading(path), refusing("Its scale and offset cannot be read", ValueError, LookupError, ZeroDivisionError):
        return _read_sentinel2(path) if path.name.upper().startswith("MTD_") else _read_landsat(path)


def _read_landsat(path: Path) -> Metadata:
    """The text, XML and JSON forms have the same keys. Level 2 comes first, and level 1 repeats its keys."""
    text = read_text(path)
    values = dict(reversed(MTL_ENTRY.findall(text)))
    level2 = re.search(r"(LEVEL2_SURFACE_REFLECTANCE_PARAMETERS)(.*?)(\1|LEVEL\d_|\Z)", text, re.DOTALL)
    # Level 1 leaves the height of the sun to the user.
    sun = 1.0 if level2 or "SUN_ELEVATION" not in values else math.sin(math.radians(float(values["SUN_ELEVATION"])))
    factors = dict(MTL_ENTRY.findall(level2[2])) if level2 else values
    kind, divisors = "REFLECTANCE", dict.fromkeys(map(str, range(1, 10)), sun)
    if "REFLECTANCE_MULT" not in text and (irradiances := SOLAR_IRRADIANCES.get(values.get("SPACECRAFT_ID", ""))):
        day = date.fromisoformat(values["DATE_ACQUIRED"]).timetuple().tm_yday
        distance = 1 - 0.01672 * math.cos(2 * math.pi * (day - 4) / 365.25)  # of the sun, in astronomical units
        kind, bands = "RADIANCE", "" if values.get("SENSOR_ID") == "MSS" else "123457"
        divisors = {band: own * sun / (math.pi * distance**2) for band, own in zip(bands, irradiances, strict=False)}
    pairs = {band: [factors.get(f"{kind}_{part}_BAND_{band}", "NULL") for part in ("MULT", "ADD")] for band in divisors}
    encodings = {
        band: (float(gain) / divisors[band], float(offset) / divisors[band])
        for band, (gain, offset) in pairs.items()
        if "NULL" not in (gain, offset)
    }
    keys = [(f"CORNER_{corner}_LON_PRODUCT", f"CORNER_{corner}_LAT_PRODUCT") for corner in ("UL", "UR", "LL", "LR")]
    corners = [(float(values[lon]), float(values[lat])) for lon, lat in keys if lon in values]
    return Metadata(path, _scene_in(values.get("LANDSAT_PRODUCT_ID", path.name)), encodings, corners, (30,))


def _read_sentinel2(path: Path) -> Metadata:
    root = read_xml(path)
    scale = root.findtext(".//{*}BOA_QUANTIFICATION_VALUE") or root.findtext(".//{*}QUANTIFICATION_VALUE")
    entries = root.findall(".//{*}BOA_ADD_OFFSET") or root.findall(".//{*}RADIO_ADD_OFFSET")  # none before 2022
    offsets = {SENTINEL2_BANDS[int(entry.attrib["band_id"])]: float(entry.text or "") for entry in entries}
    usual = next(iter(offsets.values()), 0.0)
    encodings = {}
    if scale:
        encodings = {band: (1 / float(scale), offsets.get(band, usual) / float(scale)) for band in SENTINEL2_BANDS}
    outline = [float(word) for word in root.findtext(".//{*}EXT_POS_LIST", "").split()]
    corners = list(zip(outline[1::2], outline[::2], strict=True))
    scene = _scene_in(root.findtext(".//{*}PRODUCT_URI") or path.parent.name)
    return Metadata(path, scene, encodings, corners, (10, 20, 60))
