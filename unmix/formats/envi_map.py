"""ENVI's ``map info``. The geometry is worked out here, because GDAL gets rotations wrong."""

import math
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from affine import Affine

from unmix.core.errors import InputError
from unmix.core.grid import Grid, shifted
from unmix.formats.envi_header import Header

if TYPE_CHECKING:
    from rasterio.crs import CRS

DATUMS = {
    r"wgs\D*(19)?84": "WGS-84",
    r"wgs\D*(19)?72": "WGS-72",
    r"(nad|north america)\D*(19)?83": "North America 1983",
    r"(nad|north america)\D*(19)?27": "North America 1927",
    r"european\D*1950|ed\D?50": "European 1950",
}
UTM_CODES = {r"etrs\D*(19)?89": 25800, r"gda\D*(19)?94|geocentric.*australia.*1994": 28300}


def grid_from_header(header: Header, shape: tuple[int, int]) -> tuple[Grid, tuple[str, ...]]:
    """The grid, and notes on whatever had to be assumed."""
    items = header.items("map info")
    if not items:
        unused = ("Its 'geo points' are not used, so the maps have no position.",) if header.text("geo points") else ()
        return Grid(shape), unused
    crs, notes = _coordinate_system(header, items)
    return Grid(shape, transform_from_map_info(items), crs), notes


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
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    at_tie_point = Affine(width * cos, height * sin, x, width * sin, -height * cos, y)
    return shifted(at_tie_point, 1 - tie_col, 1 - tie_row)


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
    if wkt := header.text("coordinate system string"):
        return parse_crs(wkt.replace("\n", "")), ()
    projection = items[0].lower()
    if projection.startswith(("arbitrary", "pixel")):
        return None, ()
    rest = [item for item in items[7:] if not item.lower().startswith(("units", "rotation"))]
    units, notes = (_keyword(items, "units") or "").title(), []
    if projection == "utm" or projection.startswith("geographic"):
        place = list(_utm_zone(rest)) if projection == "utm" else []
        named = next(iter(rest[len(place) :]), "")
        if not named:
            notes.append("Its 'map info' names no datum, so WGS 84 is assumed.")
        datum = next((name for form, name in DATUMS.items() if re.search(form, named or "wgs84", re.IGNORECASE)), None)
        if place and units.startswith("Met") | (not units):
            codes = [code for form, code in UTM_CODES.items() if re.search(form, named, re.IGNORECASE)]
            codes += [32600 if place[1] == "North" else 32700] * (datum == "WGS-84")
            if codes:
                return parse_crs(f"EPSG:{codes[0] + int(place[0])}"), tuple(notes)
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


def _crs_by_gdal(map_info: list[str], projection_info: list[str]) -> "CRS | None":
    """Show GDAL a clean one-pixel file with the same projection."""
    import rasterio

    text = "ENVI\nsamples = 1\nlines = 1\nbands = 1\ndata type = 1\n"
    text += f"map info = {{{', '.join(map_info)}}}\nprojection info = {{{', '.join(projection_info)}}}\n"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "map.hdr").write_text(text, encoding="ascii", errors="replace")
        Path(folder, "map.img").write_bytes(bytes(2))
        try:
            with rasterio.open(Path(folder, "map.img"), driver="ENVI") as dataset:
                crs = dataset.crs
        except (rasterio.RasterioIOError, ValueError):
            return None
    return parse_crs(crs.wkt) if crs and (crs.is_projected or crs.is_geographic) else None
