"""The scale and offset that Landsat's MTL file or Sentinel-2's MTD file gives for a stack of the scene's bands."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unmix.core.files import read_text, read_xml, reading, refusing
from unmix.data.cube import Cube, Encoding
from unmix.data.grid import Grid
from unmix.formats.cubes.views import stored_dtype

METADATA_NAME = re.compile(r"(.*_)?MTL\.(txt|xml|json)|MTD_MSIL(1C|2A)\.xml", re.IGNORECASE)
# Such as B04, SR_B4 or a band's file name. "Band 4" only counts the bands of the stack.
BAND_NAME = re.compile(r"(?:.*_)?(?<!ST_)B0?(\d{1,2}A?)(?:_\d+m)?(?:\.\w+\)?|[ ,].*)?", re.IGNORECASE)
SCENE_NAMES = (
    re.compile(r"L[COTE]0\d_L[12]\w\w_(\d{6})_(\d{8})"),  # path and row, then date
    re.compile(r"MSIL\w\w_(?P<date>\d{8})T\d{6}_N\d{4}_R\d{3}_(T\d\d[A-Z]{3})"),
    re.compile(r"(T\d\d[A-Z]{3})_(\d{8})"),  # tile, then date
)
SENTINEL2_BANDS = ("1", "2", "3", "4", "5", "6", "7", "8", "8A", "9", "10", "11", "12")
MOST_BANDS = 20


@dataclass(frozen=True)
class Product:
    path: Path
    scene: frozenset[str] | None
    encodings: dict[str, tuple[float, float]]
    """The gain and offset of each band of reflectance, by its number."""
    corners: list[tuple[float, float]]
    """Longitudes and latitudes."""
    pixel_sizes: tuple[int, ...]


def with_satellite_metadata(cube: Cube) -> Cube:
    """Apply the metadata that plainly belongs to a stack, if its values are as delivered and it declares no scale."""
    dtype = stored_dtype(cube.source)
    if cube.encoding.converts or dtype.kind != "u" or dtype.itemsize != 2 or not 1 < cube.bands.count <= MOST_BANDS:
        return cube
    products = [product for path in _metadata_files(cube.files) if (product := _read(path))]
    named = {scene for file in cube.files if not METADATA_NAME.fullmatch(file.name) and (scene := _scene_in(file.name))}
    if named:
        products = [product for product in products if product.scene in named or product.scene is None]
    products = [product for product in products if _belongs(product, cube, product.scene in named)]
    if not products or any(product.encodings != products[0].encodings for product in products):
        return cube
    return _applied(products[0], cube)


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


def _belongs(product: Product, cube: Cube, named: bool) -> bool:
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


def _overlaps(product: Product, grid: Grid) -> bool | None:
    from rasterio.warp import transform

    centre = grid.locate(np.array([grid.shape[0] // 2]), np.array([grid.shape[1] // 2]))
    if not product.corners or centre is None or not grid.crs:
        return None
    try:
        x, y = transform("EPSG:4326", grid.crs, *np.transpose(product.corners))
    except Exception:  # GDAL's own error classes are private. The scene is beyond the reach of the stack's projection.
        return False
    return bool(min(x) <= centre[0, 0] <= max(x) and min(y) <= centre[0, 1] <= max(y))


def _applied(product: Product, cube: Cube) -> Cube:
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
        files=tuple(dict.fromkeys([*cube.files, product.path])),
        notes=(
            *cube.notes,
            f"Its scale ({gain[0]:.6g}) and offset ({offset[0]:.6g}) are those of {product.path.name}.",
        ),
    )


def _read(path: Path) -> Product | None:
    with reading(path), refusing("Its scale and offset cannot be read", ValueError, LookupError, ZeroDivisionError):
        product = _read_sentinel2(path) if path.name.upper().startswith("MTD_") else _read_landsat(path)
    return product if product.encodings else None


def _read_landsat(path: Path) -> Product:
    """The text, XML and JSON forms have the same keys. Level 2 comes first, and level 1 repeats its keys."""
    text = read_text(path)
    values: dict[str, str] = {}
    for key, value in re.findall(r"\b([A-Z][A-Z0-9_]+)\"?[ \t]*[=:>][ \t]*\"?([\w.+-]+)", text):
        values.setdefault(key, value)
    level2 = re.search(r"(LEVEL2_SURFACE_REFLECTANCE_PARAMETERS)(.*?)(\1|LEVEL\d_|\Z)", text, re.DOTALL)
    # Level 1 leaves the height of the sun to the user.
    sun = 1.0 if level2 or "SUN_ELEVATION" not in values else math.sin(math.radians(float(values["SUN_ELEVATION"])))
    factors = re.findall(
        r"REFLECTANCE_(MULT|ADD)_BAND_(\d+)\"?\s*[=:>]\s*\"?([^\s\"<]*[^\s\"<,])", level2[2] if level2 else text
    )
    table = {(kind, number): float(value) / sun for kind, number, value in factors}
    encodings = {number: (table["MULT", number], table["ADD", number]) for _, number in table}
    keys = [(f"CORNER_{corner}_LON_PRODUCT", f"CORNER_{corner}_LAT_PRODUCT") for corner in ("UL", "UR", "LL", "LR")]
    corners = [(float(values[lon]), float(values[lat])) for lon, lat in keys if lon in values]
    return Product(path, _scene_in(values.get("LANDSAT_PRODUCT_ID", path.name)), encodings, corners, (30,))


def _read_sentinel2(path: Path) -> Product:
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
    return Product(path, scene, encodings, corners, (10, 20, 60))
