"""Masks: a raster on any grid, polygons in GeoJSON, or EMIT's flags."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.arrays import Array, Bools
from unmix.core.cube import Cube
from unmix.core.errors import InputError
from unmix.core.grid import Grid, Window, shifted
from unmix.formats.cubes import emit, open_cube
from unmix.formats.envi_map import parse_crs
from unmix.formats.files import existing, read_text, reading

STRIP_PIXELS = 1 << 20
Selection = Callable[[Window], Bools]
"""Which pixels of a window a mask selects."""


def with_mask(cube: Cube, mask: Any, invert: bool = False) -> Cube:
    """Leave out all but what a mask selects: its non-zero pixels, or the inside of its polygons.

    EMIT's mask selects the pixels that it does not flag. A boolean array selects where it is true.
    """
    if isinstance(mask, np.ndarray | list):
        chosen = np.nan_to_num(np.asarray(mask)) != 0
        if chosen.ndim < 3 and chosen.size == cube.shape[1] and cube.shape[0] == 1:
            chosen = chosen.reshape(1, -1)
        if chosen.shape != cube.grid.shape:
            raise InputError(f"The mask has shape {chosen.shape}, and the pixels have {cube.grid.shape}.")
        return _masked(cube, lambda window: chosen[window.slices], invert)
    path = existing(mask)
    with reading(path):
        if emit.is_mask(path):
            selection, files = _unflagged(path, cube.grid), (path,)
        elif path.suffix.lower() in (".geojson", ".json"):
            selection, files = _on_map(cube.grid, _polygons(path, cube.grid.on_map)), (path,)
        elif path.suffix.lower() in (".shp", ".gpkg", ".kml", ".kmz"):
            raise InputError("Polygons must be in GeoJSON. In QGIS, use Export, Save Features As.")
        else:
            with open_cube(path) as raster:
                return _masked(replace(cube, files=(*cube.files, *raster.files)), _raster(raster, cube.grid), invert)
        return _masked(replace(cube, files=(*cube.files, *files)), selection, invert)


def _strips(grid: Grid) -> Iterator[Window]:
    rows, cols = grid.shape
    step = max(1, STRIP_PIXELS // cols)
    return (Window(top, 0, min(step, rows - top), cols) for top in range(0, rows, step))


def _masked(cube: Cube, selection: Selection, invert: bool) -> Cube:
    strips, overlaps, keeps = [], False, False
    for window in _strips(cube.grid):
        selected = selection(window)
        overlaps, keeps = overlaps or bool(selected.any()), keeps or bool((selected != invert).any())
        strips.append(np.packbits(selected == invert, axis=1))
    if not keeps:
        cause = "covers the whole cube" if overlaps else "selects no pixel of the cube: it is empty, or lies elsewhere"
        raise InputError(f"The mask {cause}.")
    packed = np.concatenate(strips)
    return replace(cube, packed_mask=packed if cube.packed_mask is None else packed | cube.packed_mask)


def _on_map(grid: Grid, selection: Selection) -> Selection:
    """Carry a selection on the map back through a lookup table, where there is one."""
    if grid.lookup is None:
        return selection
    chosen = np.zeros(grid.shape, bool)
    for window in _strips(grid.on_map):
        index = grid.lookup.index[window.slices]
        chosen.ravel()[index[selection(window) & (index >= 0)]] = True
    return lambda window: chosen[window.slices]


def _raster(raster: Cube, grid: Grid) -> Selection:
    if raster.bands.count != 1:
        raise InputError(f"A mask must have one band, and it has {raster.bands.count}.")

    def own(window: Window) -> Bools:
        return np.asarray(np.nan_to_num(raster.read(window)[..., 0]) != 0)

    if raster.grid.transform is None or grid.on_map.transform is None:
        if raster.grid.shape != grid.shape:
            raise InputError(
                f"It has {raster.grid.shape} rows and columns, and the cube {grid.shape}. "
                "A mask on another grid works only if both are georeferenced."
            )
        return own
    return _on_map(grid, _regridded(own, raster.grid, grid.on_map))


def _regridded(selection: Selection, source: Grid, target: Grid) -> Selection:
    """Take the source pixel under the centre of each target pixel."""
    from rasterio.warp import transform

    assert source.transform is not None
    inverse = ~source.transform

    def sample(window: Window) -> Bools:
        places = target.locate(*np.mgrid[window.slices].reshape(2, -1))
        assert places is not None
        x, y = places.T
        if source.crs and target.crs and source.crs != target.crs:
            x, y = np.nan_to_num(transform(target.crs, source.crs, x, y), posinf=1e30)
        cols = np.floor(inverse.a * x + inverse.b * y + inverse.c)
        rows = np.floor(inverse.d * x + inverse.e * y + inverse.f)
        inside = (cols >= 0) & (cols < source.shape[1])
        chosen = np.zeros(len(x), bool)
        for strip in _strips(source):
            if (here := inside & (rows >= strip.row) & (rows < strip.row + strip.height)).any():
                chosen[here] = selection(strip)[rows[here].astype(int) - strip.row, cols[here].astype(int)]
        return chosen.reshape(window.height, window.width)

    return sample


def _polygons(path: Path, grid: Grid) -> Selection:
    from rasterio.features import bounds, is_valid_geom, rasterize
    from rasterio.warp import transform_geom

    if grid.transform is None or grid.crs is None:
        raise InputError("Polygons cannot be laid on a cube that has no coordinate system.")
    try:
        document = json.loads(read_text(path))
        shapes = list(_geometries(document))
        named = (document.get("crs") or {}).get("properties", {}).get("name")
        if not shapes or not all(map(is_valid_geom, shapes)):
            raise InputError("It holds no valid polygons.")
        extent = np.abs([bounds(shape) for shape in shapes]).max(axis=0)
    except InputError:
        raise
    except (ValueError, AttributeError, LookupError, TypeError) as error:
        raise InputError(f"It is not valid GeoJSON: {error}") from error
    # GeoJSON is in degrees unless it says otherwise, but some writers leave map coordinates unlabelled.
    in_degrees = max(extent[0], extent[2]) <= 360 and max(extent[1], extent[3]) <= 90
    crs = parse_crs(str(named)) if named else parse_crs("EPSG:4326") if in_degrees else grid.crs
    try:
        shapes = [transform_geom(crs, grid.crs, shape) for shape in shapes]
    except Exception as error:  # GDAL's own error classes are private
        raise InputError(f"Its polygons lie outside the cube's coordinate system: {error}") from error

    def inside(window: Window) -> Bools:
        burnt: Array = rasterize(shapes, window[2:], transform=shifted(grid.transform, 0, window.row), dtype="uint8")
        return burnt.astype(bool)

    return inside


def _geometries(item: Any) -> Iterator[Any]:
    if item and item["type"] in ("Polygon", "MultiPolygon"):
        # GDAL crashes on coordinates that are not numbers.
        for rings in item["coordinates"] if item["type"] == "MultiPolygon" else [item["coordinates"]]:
            points = [np.array(ring, float)[:, :2] for ring in rings]
            if not all(ring.shape[1] == 2 and np.isfinite(ring).all() for ring in points):
                raise InputError("A polygon has a coordinate that is not a number.")
            yield {"type": "Polygon", "coordinates": [ring.tolist() for ring in points]}
    elif item:
        for part in item.get("features") or item.get("geometries") or [item.get("geometry")]:
            yield from _geometries(part)


def _unflagged(path: Path, grid: Grid) -> Selection:
    flags, own = emit.read_flags(path)
    clear = ~np.any(list(flags.values()), axis=0)
    if own.shape == grid.shape and grid.transform is None:
        if own.lookup and grid.lookup and not own.on_map.transform.almost_equals(grid.on_map.transform):  # type: ignore[union-attr]
            raise InputError("It belongs to another EMIT scene: the two lie in different places.")
        return lambda window: clear[window.slices]
    if own.lookup is None or grid.transform is None:
        raise InputError(f"It is for a scene of {own.shape} rows and columns, and the cube has {grid.shape}.")
    placed = own.lookup.place(clear, False)
    return _regridded(lambda window: placed[window.slices], own.on_map, grid)
