"""ENVI's ``map info``. The geometry is worked out here, because GDAL gets rotations wrong."""

import math
import re
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from affine import Affine

from unmix.data.grid import Grid, shifted
from unmix.read.cubes.envi.header import Header
from unmix.read.gdal import open_dataset
from unmix.utils.errors import InputError

if TYPE_CHECKING:
    from rasterio.crs import CRS

DATUMS = {
    r"wgs\D*(19)?84": "WGS-84",
    r"wgs\D*(19)?72": "WGS-72",
    r"(nad|north america)\D*(19)?83": "North America 1983",
    r"(nad|north america)\D*(19)?27": "North America 1927",
    r"european\D*1950|ed\D?50": "European 1950",
    r"ordnance survey.*36|osgb\D*(19)?36": "Ordnance Survey of Great Britain '36",
    r"sad\D?69": "SAD-69/Brazil",
    r"gda\D*(19)?94|geocentric.*australia.*1994": "Geocentric Datum of Australia 1994",
    r"agd\D*(19)?84|australian geodetic 1984": "Australian Geodetic 1984",
    r"nouvelle triangulation": "Nouvelle Triangulation Francaise IGN",
    r"^grs\D*(19)?80": "GRS 80",
    r"^airy$": "Airy",
    r"^australian national": "Australian National",
    r"^bessel\D*1841$": "Bessel 1841",
    r"^clarke?\D*1866": "Clark 1866",
}
"""The datums and ellipsoids that GDAL knows, under the names by which it knows them."""
METRES = {"Meters": 1.0, "Km": 1000.0, "Feet": 0.3048, "Yards": 0.9144, "Miles": 1609.344, "Nautical Miles": 1852.0}
PARTS_OF_A_DEGREE = {"Minutes": 60, "Seconds": 3600}
ETRS89 = r"etrs\D*(19)?89"


def grid_from_header(header: Header, shape: tuple[int, int]) -> tuple[Grid, tuple[str, ...]]:
    """The grid, and notes on whatever had to be assumed."""
    items = header.items("map info")
    if not items:
        unused = ("Its 'geo points' are not used, so the maps have no position.",) if header.text("geo points") else ()
        return Grid(shape), unused
    crs, notes = _coordinate_system(header, items)
    transform = transform_from_map_info(items)
    if (parts := PARTS_OF_A_DEGREE.get(_units(items))) and (crs is None or crs.is_geographic):
        transform = Affine(*(value / parts for value in transform[:6]))
    return Grid(shape, transform, crs), notes


def _units(items: list[str]) -> str:
    name = (_keyword(items, "units") or "").title().replace("Metre", "Meter")
    return {"Meter": "Meters", "Kilometers": "Km", "Foot": "Feet"}.get(name, name)


def _keyword(items: list[str], name: str) -> str | None:
    return next((item[len(name) :].strip(" =") for item in items[7:] if item.lower().startswith(name)), None)


def transform_from_map_info(items: list[str]) -> Affine:
    """Rectangular pixels, turned counter-clockwise about a tie point that is counted from 1."""
    try:
        values = [float(item) for item in [*items[1:7], _keyword(items, "rotation") or 0]]
        tie_col, tie_row, x, y, width, height, degrees = values
        if not all(abs(value) < 1e15 for value in values) or width * height == 0:
            raise ValueError
    except ValueError:
        raise InputError(
            "'map info' must give a projection, a tie point's pixel and position, and a pixel size, "
            f"not '{', '.join(items)[:160]}'."
        ) from None
    if abs(degrees) == 180:  # GDAL's way to write a south-up grid. It counts the tie point as if north were up.
        return Affine(width, 0, x - (tie_col - 1) * width, 0, height, y + (tie_row - 1) * height)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    at_tie_point = Affine(width * cos, height * sin, x, width * sin, -height * cos, y)
    return shifted(at_tie_point, 1 - tie_col, 1 - tie_row)


@lru_cache
def parse_crs(text: str) -> "CRS":
    """A coordinate system from WKT or a code, by its EPSG name where it has one."""
    import rasterio
    from rasterio.crs import CRS

    try:
        with rasterio.Env():
            crs = CRS.from_wkt(text) if "[" in text else CRS.from_string(text)
            return CRS.from_epsg(code) if (code := crs.to_epsg()) else crs
    except ValueError as error:  # rasterio's CRSError is one
        raise InputError(f"The coordinate system '{text[:60]}' cannot be read.") from error


def _coordinate_system(header: Header, items: list[str]) -> tuple["CRS | None", tuple[str, ...]]:
    units, notes = _units(items), []
    if wkt := header.text("coordinate system string").replace("\n", ""):
        stated = parse_crs(wkt)
        # The numbers of 'map info' are in its own units. ENVI's "Feet" also stands for US survey feet.
        if (
            stated.is_projected
            and units in METRES
            and not math.isclose(METRES[units], stated.units_factor[1], rel_tol=1e-4)
        ):
            return _crs_by_gdal([items[0], *"111111", f"units={units}"], [], wkt), ()
        return stated, ()
    projection = items[0].lower()
    if projection.startswith(("arbitrary", "pixel")):
        return None, ()
    rest = [item for item in items[7:] if not item.lower().startswith(("units", "rotation"))]
    if projection == "utm" or projection.startswith("geographic"):
        place = list(_utm_zone(rest)) if projection == "utm" else []
        named = next(iter(rest[len(place) :]), "")
        if not named:
            notes.append("Its 'map info' names no datum, so WGS 84 is assumed.")
        datum = next((name for form, name in DATUMS.items() if re.search(form, named or "wgs84", re.IGNORECASE)), None)
        if place and units in ("Meters", ""):
            if datum == "WGS-84":
                return parse_crs(f"EPSG:{(32600 if place[1] == 'North' else 32700) + int(place[0])}"), tuple(notes)
            if re.search(ETRS89, named, re.IGNORECASE):
                return parse_crs(f"EPSG:{25800 + int(place[0])}"), ()
            if datum == "Geocentric Datum of Australia 1994" and 48 <= int(place[0]) <= 58:
                return parse_crs(f"EPSG:{28300 + int(place[0])}"), ()
        if not place and re.search(ETRS89, named, re.IGNORECASE):
            return parse_crs("EPSG:4258"), ()
        if datum is None:
            return None, (f"The datum '{named}' is unknown, so the maps have coordinates but no coordinate system.",)
        items, rest = ["UTM" if place else "Geographic Lat/Lon"], [*place, datum]
    map_info = [items[0], *"111111", *rest, *([f"units={units}"] if units else [])]
    crs = _crs_by_gdal(map_info, header.items("projection info"))
    if crs is None:
        notes.append(f"The projection '{items[0]}' is unknown, so the maps have coordinates but no coordinate system.")
    return crs, tuple(notes)


def _utm_zone(rest: list[str]) -> tuple[str, str]:
    zone, side = [*rest, "", ""][:2]
    number = re.fullmatch(r"([0-9]{1,2})(\.0*)?", zone)
    if not number or not 1 <= int(number[1]) <= 60 or not re.fullmatch("north.*|south.*|[c-x]", side.lower()):
        raise InputError(f"'map info' needs a UTM zone and North or South, and gives '{zone}' and '{side}'.")
    # Some cameras write the latitude band's letter. Those before N lie south of the equator.
    south = side.lower()[0] == "s" or side.lower() < "n"
    return number[1], "South" if south else "North"


def _crs_by_gdal(map_info: list[str], projection_info: list[str], wkt: str = "") -> "CRS | None":
    """Let GDAL read the projection from a temporary file of one pixel."""
    text = "ENVI\nsamples = 1\nlines = 1\nbands = 1\ndata type = 1\n"
    text += f"map info = {{{', '.join(map_info)}}}\nprojection info = {{{', '.join(projection_info)}}}\n"
    if wkt:
        text += f"coordinate system string = {{{wkt}}}\n"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "map.hdr").write_text(text, encoding="ascii", errors="replace")
        Path(folder, "map.img").write_bytes(bytes(2))
        try:
            with open_dataset(Path(folder, "map.img"), driver="ENVI") as dataset:
                crs = dataset.crs
        except (OSError, ValueError):
            return None
    return parse_crs(crs.wkt) if crs and (crs.is_projected or crs.is_geographic) else None
