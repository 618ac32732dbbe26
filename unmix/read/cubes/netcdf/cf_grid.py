"""Place a DataArray, or a netCDF or Zarr cube, on the map: by its coordinates, grid mapping or lookup table."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from affine import Affine

from unmix.data.grid import Grid, Lookup
from unmix.read.cubes.netcdf.dimensions import text_of
from unmix.read.gdal import parse_crs
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

if TYPE_CHECKING:
    from rasterio.crs import CRS

CRS_KEYS = ("crs_wkt", "spatial_ref", "esri_pe_string", "crs", "proj:code", "epsg_code")
"""The attributes that may hold a coordinate system."""
MAPPING_NAMES = ("spatial_ref", "crs", "transverse_mercator", "projection")
"""The usual names of a grid mapping, which is a variable whose attributes describe the projection."""


class Placement(NamedTuple):
    """An image's grid, whether its first row is the southernmost, and notes on what had to be assumed."""

    grid: Grid
    is_south_first: bool = False
    notes: tuple[str, ...] = ()


class Spacing(NamedTuple):
    """Evenly spaced pixels along one axis: the outer edge of the first pixel, and the signed step to the next."""

    edge: float
    step: float


def cf_grid(data: Any, row_dim: Hashable, col_dim: Hashable, crs: "CRS | None") -> Placement:
    """Return where a DataArray lies, by its coordinates or else by the transform in its grid mapping."""
    shape = (data.sizes[row_dim], data.sizes[col_dim])
    y = _numeric_coordinate(data, row_dim)
    x = _numeric_coordinate(data, col_dim)
    stated = _stated_transform(data)

    if x is None or y is None:
        if stated is None:
            note = "The image has no grid of coordinates, so the maps have no position."
            return Placement(Grid(shape), notes=(note,))
        return Placement(Grid(shape, stated, crs))
    if stated is None:
        return _place_by_coordinates(shape, _find_spacing(x, crs), _find_spacing(y, crs), crs, x)

    is_rotated = stated.b != 0 or stated.d != 0
    if is_rotated:
        return Placement(Grid(shape, stated, crs))
    x_spacing = _find_spacing(x, crs, stated=Spacing(stated.c, stated.a))
    y_spacing = _find_spacing(y, crs, stated=Spacing(stated.f, stated.e))
    return _place_by_coordinates(shape, x_spacing, y_spacing, crs, x)


def stated_crs(data: Any, file_attributes: Mapping[str, Any]) -> "CRS | None":
    """Return the coordinate system that a DataArray or its file gives as WKT, an EPSG code or a PROJ string."""
    texts = [data.attrs.get("_CRS", {}).get("wkt", "")]  # GDAL's Zarr driver writes _CRS
    for attributes in (grid_mapping(data), data.attrs, file_attributes):
        texts.extend([text_of(attributes[key]) for key in CRS_KEYS if key in attributes])

    for text in texts:
        if text.isdecimal():
            return parse_crs(f"EPSG:{text}")
        if "[" in text or text.upper().startswith(("EPSG:", "+PROJ", "+INIT")):
            return parse_crs(text)
    return None


def grid_mapping(data: Any) -> Mapping[str, Any]:
    """Return the attributes of a DataArray's grid mapping. They are empty if it has none."""
    for name in mapping_names(data.encoding | data.attrs):
        if name in data.coords:
            attributes: Mapping[str, Any] = data[name].attrs
            return attributes
    return {}


def mapping_names(attributes: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the names that a variable's grid mapping may have. The name that its attributes give comes first."""
    # The attribute may include a group and a list of coordinates, as in "/geometry/crs: x y".
    path = text_of(attributes.get("grid_mapping", "")).partition(":")[0]
    stated_name = path.rpartition("/")[2].strip()
    if stated_name:
        return (stated_name, *MAPPING_NAMES)
    return MAPPING_NAMES


def parse_geotransform(value: Any) -> Affine:
    """Return the transform for GDAL's six numbers, which may be stored as an array or as text."""
    if np.size(value) > 1:
        numbers = list(np.ravel(value))
    else:
        numbers = text_of(value).replace(",", " ").split()
    return Affine.from_gdal(*map(float, numbers))


def grid_with_lookup_table(shape: tuple[int, int], source_rows: Any, source_cols: Any, map_grid: Grid) -> Grid:
    """Return the grid of an image in sensor geometry, which a geographic lookup table places on the map.

    ``source_rows`` and ``source_cols`` have the shape of ``map_grid``. For each cell of the map they give the image's
    pixel, counted from 1. They are 0 or less where no pixel falls.
    """
    image_rows, image_cols = shape
    rows = np.nan_to_num(source_rows).astype(np.int32)
    cols = np.nan_to_num(source_cols).astype(np.int32)
    if rows.max() > image_rows or cols.max() > image_cols:
        raise InputError(
            f"The file's lookup table reaches row {rows.max()} and column {cols.max()} "
            f"of an image with {image_rows} rows and {image_cols} columns."
        )
    has_pixel = (rows > 0) & (cols > 0)
    flat_index = np.where(has_pixel, (rows - 1) * image_cols + cols - 1, -1)
    return Grid(shape, lookup=Lookup(map_grid, flat_index, shape))


def _numeric_coordinate(data: Any, dim: Hashable) -> Any:
    """Return the coordinate of a dimension if it holds numbers, and otherwise None."""
    if dim in data.coords and data[dim].dtype.kind in "fiu":
        return data[dim]
    return None


def _stated_transform(data: Any) -> Affine | None:
    """Return the transform in a DataArray's grid mapping. The identity stands for no position, and gives None."""
    mapping = grid_mapping(data)
    if "GeoTransform" not in mapping:
        return None
    transform = parse_geotransform(mapping["GeoTransform"])
    if transform.is_identity:
        return None
    return transform


def _place_by_coordinates(
    shape: tuple[int, int], x_spacing: Spacing | None, y_spacing: Spacing | None, crs: "CRS | None", x: Any
) -> Placement:
    """Return where an image lies, by the spacing of its columns and rows. ``x`` is the coordinate of the columns."""
    if x_spacing is None or y_spacing is None:
        note = "The image's coordinates are not evenly spaced, so the maps have no position."
        return Placement(Grid(shape), notes=(note,))

    notes: tuple[str, ...] = ()
    if crs is None and _is_longitude(x):
        crs = parse_crs("EPSG:4326")
        notes = ("The image names no datum, so WGS 84 is assumed.",)
    if crs is None and x_spacing.step == 1 and y_spacing.step == 1:  # such coordinates only number the pixels
        return Placement(Grid(shape))

    transform = Affine(x_spacing.step, 0, x_spacing.edge, 0, y_spacing.step, y_spacing.edge)
    return Placement(Grid(shape, transform, crs), is_south_first=y_spacing.step > 0, notes=notes)


def _is_longitude(coordinate: Any) -> bool:
    """Tell whether a coordinate is longitude in degrees, by its name or its unit."""
    unit = text_of(coordinate.attrs.get("units", "")).lower()
    is_degrees_east = unit.startswith("degree") and "east" in unit
    return is_degrees_east or str(coordinate.name).lower() in ("lon", "long", "longitude")


def _find_spacing(coordinate: Any, crs: "CRS | None", stated: Spacing | None = None) -> Spacing | None:
    """Return the spacing that fits the centres of the pixels to a hundredth of a pixel, or None if they are uneven."""
    centres = coordinate.to_numpy().astype(float)
    unit = text_of(coordinate.attrs.get("units", "")).lower()
    if unit in ("km", "kilometer", "kilometre") and crs and crs.is_projected:
        _, metres_per_crs_unit = crs.units_factor
        centres *= 1000 / metres_per_crs_unit

    candidates = _candidate_spacings(centres, stated)
    rounding_error = 0
    if coordinate.dtype.kind == "f":
        rounding_error = np.finfo(coordinate.dtype).eps * np.abs(centres).max()

    steps_to_centres = np.arange(len(centres)) + 0.5
    for edge, step in candidates:
        if step == 0:
            continue
        largest_error = np.abs(edge + steps_to_centres * step - centres).max()
        if largest_error <= abs(step) / 100 + rounding_error:
            return Spacing(float(edge), float(step))
    return None


def _candidate_spacings(centres: Floats, stated: Spacing | None) -> list[Spacing]:
    """Return the spacings that the centres of some pixels may have, with the most exact first.

    A stated transform is more exact than coordinates, but a crop leaves it out of date. So its step is tried in both
    directions: with an edge on the stated grid, and then with the edge that the first centre gives.
    """
    candidates = []
    if stated is not None:
        for step in (stated.step, -stated.step):
            first_edge = centres[0] - step / 2
            cropped_pixels = np.round((first_edge - stated.edge) / stated.step)
            candidates.append(Spacing(stated.edge + cropped_pixels * stated.step, step))
            candidates.append(Spacing(first_edge, step))
    if len(centres) > 1:
        mean_step = (centres[-1] - centres[0]) / (len(centres) - 1)
        candidates.append(Spacing(centres[0] - mean_step / 2, mean_step))
    return candidates
