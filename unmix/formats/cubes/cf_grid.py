"""Where a netCDF or Zarr cube lies: its coordinates and its grid mapping."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine

from unmix.core.errors import InputError
from unmix.core.grid import Grid, Lookup
from unmix.formats.cubes.dimensions import text_of
from unmix.formats.cubes.variables import Variable
from unmix.formats.envi_map import parse_crs
from unmix.formats.gdal import open_dataset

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


def coordinates_of(cube: Variable, axis: int, variables: Sequence[Variable]) -> Variable | None:
    """The variable that is named after one of a cube's dimensions, from the nearest group."""
    name = cube.dimensions[axis]
    found = [
        other
        for other in variables
        if name and other.own_name == name and other.shape[:1] == (cube.shape[axis],)
        if len(other.shape) == 1 or other.dtype.kind == "S"
    ]
    group = cube.name.removesuffix(cube.own_name)
    return min(found, key=lambda other: other.name != group + name, default=None)


def grid_from_cf(
    cube: Variable, row_axis: int, col_axis: int, variables: Sequence[Variable], of_file: Mapping[str, Any]
) -> tuple[Grid, bool, tuple[str, ...]]:
    """The grid; whether the rows must be turned over to match it, since they start in the south; and notes."""
    shape = (cube.shape[row_axis], cube.shape[col_axis])
    y, x = (coordinates_of(cube, axis, variables) for axis in (row_axis, col_axis))
    mapping = _grid_mapping(cube, variables)
    crs = _coordinate_system(cube, mapping, of_file)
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
    south_first = height > 0
    if south_first:
        top, height = top + height * shape[0], -height
    return Grid(shape, Affine(width, 0, left, 0, height, top), crs), south_first, tuple(notes)


def _are_degrees(x: Variable) -> bool:
    units = text_of(x.attributes.get("units", "")).lower()
    return x.own_name.lower() in ("lon", "long", "longitude") or (units.startswith("degree") and "east" in units)


def _edge_and_step(
    scale: Variable, crs: "CRS | None", stated: tuple[float, float] | None
) -> tuple[float, float] | None:
    """Coordinates are the centres of pixels. A stated transform is more exact, but a crop leaves it out of date."""
    stored = scale.read()
    centres = stored.astype(float) * scale.attributes.get("scale_factor", 1) + scale.attributes.get("add_offset", 0)
    if (
        text_of(scale.attributes.get("units", "")).lower() in ("km", "kilometer", "kilometre")
        and crs
        and crs.is_projected
    ):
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
    rounding = np.finfo(stored.dtype).eps * np.abs(centres).max() if stored.dtype.kind == "f" else 0
    for edge, step in candidates:
        if step and np.abs(edge + places * step - centres).max() <= abs(step) / 100 + rounding:
            return float(edge), float(step)
    return None


def _grid_mapping(cube: Variable, variables: Sequence[Variable]) -> Mapping[str, Any]:
    named = text_of(cube.attributes.get("grid_mapping", "")).partition(":")[0].rpartition("/")[2].strip()
    names = [named, *MAPPING_NAMES] if named else MAPPING_NAMES
    return next((other.attributes for name in names for other in variables if other.own_name == name), {})


def _coordinate_system(cube: Variable, mapping: Mapping[str, Any], of_file: Mapping[str, Any]) -> "CRS | None":
    import rasterio

    of_gdal = cube.attributes.get("_CRS", {})
    texts = [
        text_of(holder[key]) for holder in (mapping, cube.attributes, of_file) for key in CRS_KEYS if key in holder
    ]
    for text in [of_gdal.get("wkt", ""), *texts]:
        if text.isdecimal():
            return parse_crs(f"EPSG:{text}")
        if "[" in text or text.upper().startswith(("EPSG:", "+PROJ", "+INIT")):
            return parse_crs(text)
    if "grid_mapping_name" not in mapping or cube.path.is_dir():
        return None
    try:  # GDAL knows CF's projections by their parameters
        with open_dataset(f'NETCDF:"{cube.path.absolute()}":/{cube.name}') as dataset:
            return parse_crs(dataset.crs.wkt) if dataset.crs else None
    except rasterio.RasterioIOError:
        return None
