"""Where a DataArray, or a netCDF or Zarr cube, lies: its coordinates and its grid mapping."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine

from unmix.data.grid import Grid, Lookup
from unmix.read.cubes.envi.map_info import parse_crs
from unmix.read.cubes.netcdf.dimensions import text_of
from unmix.utils.errors import InputError

if TYPE_CHECKING:
    from rasterio.crs import CRS

CRS_KEYS = ("crs_wkt", "spatial_ref", "esri_pe_string", "crs", "proj:code", "epsg_code")
MAPPING_NAMES = ("spatial_ref", "crs", "transverse_mercator", "projection")


def gdal_transform(value: Any) -> Affine:
    """GDAL's six numbers, stored as an array or as text."""
    numbers = np.ravel(value) if np.size(value) > 1 else text_of(value).replace(",", " ").split()
    return Affine.from_gdal(*map(float, numbers))


def through_lookup_table(shape: tuple[int, int], rows: Any, cols: Any, on_map: Grid) -> Grid:
    """An image in sensor geometry. The table counts from 1, and has 0 or less where no pixel falls."""
    rows, cols = (np.nan_to_num(table).astype(np.int32) for table in (rows, cols))
    if rows.max() > shape[0] or cols.max() > shape[1]:
        raise InputError(
            f"Its lookup table reaches row {rows.max()} and column {cols.max()} "
            f"of an image with {shape[0]} rows and {shape[1]} columns."
        )
    index = np.where((rows > 0) & (cols > 0), (rows - 1) * shape[1] + cols - 1, -1)
    return Grid(shape, lookup=Lookup(on_map, index, shape))


def cf_grid(data: Any, rows: Hashable, cols: Hashable, crs: "CRS | None") -> tuple[Grid, bool, tuple[str, ...]]:
    """A DataArray's grid; whether its coordinates start in the south; and notes."""
    shape, mapping = (data.sizes[rows], data.sizes[cols]), grid_mapping(data)
    y, x = (data[dim] if dim in data.coords and data[dim].dtype.kind in "fiu" else None for dim in (rows, cols))
    stated = gdal_transform(mapping["GeoTransform"]) if "GeoTransform" in mapping else None
    if stated is not None and stated.is_identity:
        stated = None
    if x is None or y is None or (stated is not None and (stated.b or stated.d)):
        if stated is None:
            return Grid(shape), False, ("It has no grid of coordinates, so the maps have no position.",)
        return Grid(shape, stated, crs), False, ()

    across = _edge_and_step(x, crs, stated and (stated.c, stated.a))
    down = _edge_and_step(y, crs, stated and (stated.f, stated.e))
    if across is None or down is None:
        return Grid(shape), False, ("Its coordinates are not evenly spaced, so the maps have no position.",)
    (left, width), (top, height), notes = across, down, []
    if crs is None and _are_degrees(x):
        crs, notes = parse_crs("EPSG:4326"), ["It names no datum, so WGS 84 is assumed."]
    if crs is None and (width, height) == (1, 1):  # they only number the pixels
        return Grid(shape), False, ()
    return Grid(shape, Affine(width, 0, left, 0, height, top), crs), height > 0, tuple(notes)


def _are_degrees(x: Any) -> bool:
    units = text_of(x.attrs.get("units", "")).lower()
    return str(x.name).lower() in ("lon", "long", "longitude") or (units.startswith("degree") and "east" in units)


def _edge_and_step(
    coordinate: Any, crs: "CRS | None", stated: tuple[float, float] | None
) -> tuple[float, float] | None:
    """Coordinates are the centres of pixels. A stated transform is more exact, but a crop leaves it out of date."""
    centres, unit = coordinate.to_numpy().astype(float), text_of(coordinate.attrs.get("units", "")).lower()
    if unit in ("km", "kilometer", "kilometre") and crs and crs.is_projected:
        centres *= 1000 / crs.units_factor[1]
    places = np.arange(len(centres)) + 0.5
    candidates = []
    if stated:
        edge, step = stated
        for signed in (step, -step):
            candidates.append((edge + np.round((centres[0] - signed / 2 - edge) / step) * step, signed))
            candidates.append((centres[0] - signed / 2, signed))
    if len(centres) > 1:
        step = (centres[-1] - centres[0]) / (len(centres) - 1)
        candidates.append((centres[0] - step / 2, step))
    rounding = np.finfo(coordinate.dtype).eps * np.abs(centres).max() if coordinate.dtype.kind == "f" else 0
    for edge, step in candidates:
        if step and np.abs(edge + places * step - centres).max() <= abs(step) / 100 + rounding:
            return float(edge), float(step)
    return None


def mapping_names(attributes: Mapping[str, Any]) -> tuple[str, ...]:
    """The names that a grid mapping may have, with the one that the attributes give first."""
    named = text_of(attributes.get("grid_mapping", "")).partition(":")[0].rpartition("/")[2].strip()
    return (named, *MAPPING_NAMES) if named else MAPPING_NAMES


def grid_mapping(data: Any) -> Mapping[str, Any]:
    return next((data[name].attrs for name in mapping_names(data.encoding | data.attrs) if name in data.coords), {})


def stated_crs(data: Any, of_file: Mapping[str, Any]) -> "CRS | None":
    """From WKT, an EPSG code or a PROJ string."""
    holders = grid_mapping(data), data.attrs, of_file
    texts = [text_of(holder[key]) for holder in holders for key in CRS_KEYS if key in holder]
    for text in [data.attrs.get("_CRS", {}).get("wkt", ""), *texts]:  # GDAL's Zarr driver writes _CRS
        if text.isdecimal():
            return parse_crs(f"EPSG:{text}")
        if "[" in text or text.upper().startswith(("EPSG:", "+PROJ", "+INIT")):
            return parse_crs(text)
    return None
