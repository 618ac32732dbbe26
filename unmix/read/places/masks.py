"""Masks: a raster on any grid, polygons, points, or a quality layer."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.cube import Cube
from unmix.data.grid import Grid, Window, shifted
from unmix.data.quality import REASONS, Flags, with_layer_names
from unmix.read.cubes.instruments import emit
from unmix.read.cubes.opening import is_gdal_path, open_cube
from unmix.read.gdal import open_dataset
from unmix.read.places.vectors import Vectors, is_vector_file, read_vectors
from unmix.read.regridding import both_on_map, part_under
from unmix.utils.arrays import Array, Bools
from unmix.utils.errors import InputError
from unmix.utils.files import existing, reading

STRIP_PIXELS = 1 << 20
OUTSIDE, SELECTED = 0, 1
CODES = {"masked": OUTSIDE} | {reason: code for code, reason in enumerate(REASONS, 2)}
Selection = Callable[[Window], Array]
"""For each pixel of a window, whether a mask selects it; or else one of `CODES`."""
Mask = Cube | Vectors | Array


@contextmanager
def open_mask(mask: Any) -> Iterator[Mask]:
    """From an array or a path. One that is open passes."""
    if isinstance(mask, np.ndarray | list | Cube | Vectors):
        yield mask if isinstance(mask, Cube | Vectors) else np.nan_to_num(np.asarray(mask)) != 0
        return
    is_file = not (isinstance(mask, str) and is_gdal_path(mask))
    if is_file and is_vector_file(mask):
        polygons = read_vectors(mask, "Polygon")
        yield polygons if polygons.parts("Polygon") else read_vectors(mask, "Point")
        return
    with emit.open_mask(existing(mask)) if is_file and emit.is_mask(existing(mask)) else open_cube(mask) as raster:
        yield replace(raster, bands=with_layer_names(raster.bands, Path(mask).name))


def flags_in(mask: Mask | None) -> Flags | None:
    """A user's own mask of 0 and 1 is no quality layer, though its name may say which one it was made from."""
    if not isinstance(mask, Cube) or (flags := Flags.among(mask.bands.names)) is None:
        return None
    if mask.bands.count > 1:
        return flags
    found: set[float] = set()
    for window in _strips(mask.grid):
        found.update(np.unique(np.nan_to_num(mask.read(window))).tolist())
        if not found <= {0, 1}:
            return flags
    return None if 1 in found else flags


def with_mask(cube: Cube, mask: Any, invert: bool = False, flags: Flags | None = None) -> Cube:
    """Leave out all but what a mask selects: its non-zero pixels, the inside of its polygons, or its points.

    A quality layer selects the pixels that have none of ``flags``.
    """
    with ExitStack() as stack:
        if isinstance(mask := stack.enter_context(open_mask(mask)), np.ndarray):
            return _masked(cube, _array(mask, cube.grid), invert)
        cube = replace(cube, files=tuple(dict.fromkeys([*cube.files, *mask.files])))
        if mask.files:
            stack.enter_context(reading(mask.files[0]))
        if isinstance(mask, Vectors):
            selection = _on_map(cube.grid, _shapes(mask, cube.grid.on_map))
        else:
            selection = _placed(_flagged(mask, flags) if flags else _non_zero(mask), mask.grid, cube.grid, stack)
        return _masked(cube, selection, invert)


def _strips(grid: Grid) -> Iterator[Window]:
    cols = grid.shape[1]
    return grid.tiles(max(1, STRIP_PIXELS // cols), cols)


def _masked(cube: Cube, selection: Selection, invert: bool) -> Cube:
    rows, cols = cube.grid.shape
    planes: dict[str, Array] = defaultdict(lambda: np.zeros((rows, -(-cols // 8)), np.uint8))
    overlaps = False
    for window in _strips(cube.grid):
        codes = selection(window) != SELECTED if invert else selection(window)
        overlaps = overlaps or bool(codes.any())
        for reason, code in CODES.items():
            if (pixels := codes == code).any():
                planes[reason][window.slices[0]] = np.packbits(pixels, axis=1)
    if not overlaps:
        cause = "covers the whole cube" if invert else "selects no pixel of the cube: it is empty, or lies elsewhere"
        raise InputError(f"The mask {cause}.")
    for reason, bits in cube.left_out.items():
        planes[reason] |= bits
    return replace(cube, left_out={reason: planes[reason] for reason in CODES if reason in planes})


def _array(chosen: Bools, grid: Grid) -> Selection:
    if chosen.ndim < 3 and chosen.size == grid.shape[1] and grid.shape[0] == 1:
        chosen = chosen.reshape(1, -1)
    if chosen.shape != grid.shape:
        raise InputError(f"The mask has shape {chosen.shape}, and the pixels have {grid.shape}.")
    return lambda window: chosen[window.slices]


def _non_zero(raster: Cube) -> Selection:
    if raster.bands.good[1:].any():  # an alpha band may follow
        raise InputError(f"A mask must have one band or be a quality layer, and it has {raster.bands.count} bands.")
    return lambda window: np.asarray(np.nan_to_num(raster.read(window)[..., 0]) != 0)


def _flagged(layer: Cube, flags: Flags) -> Selection:
    def codes_in(window: Window) -> Array:
        codes = np.full(window[2:], SELECTED, np.uint8)
        for reason, pixels in reversed(flags.reasons(layer.read_stored(window)).items()):
            codes[pixels] = CODES[reason]
        return codes

    return codes_in


def _placed(selection: Selection, own: Grid, grid: Grid, stack: ExitStack) -> Selection:
    """From a raster's own grid to the cube's. Either may be in sensor geometry."""
    if own.lookup and grid.transform is not None:
        placed = own.lookup.place(selection(own.whole), OUTSIDE)
        return _regridded(lambda window: placed[window.slices], own.on_map, grid, stack)
    if own.lookup and grid.lookup and not own.on_map.transform.almost_equals(grid.on_map.transform):  # type: ignore[union-attr]
        raise InputError("It belongs to another scene: the two lie in different places.")
    if not both_on_map(own, grid) or (own.shape, own.transform, own.crs) == (grid.shape, grid.transform, grid.crs):
        return selection
    return _on_map(grid, _regridded(selection, own, grid.on_map, stack))


def _on_map(grid: Grid, selection: Selection) -> Selection:
    """Map a selection back to sensor geometry through a lookup table, where there is one."""
    if grid.lookup is None:
        return selection
    codes = np.zeros(grid.shape, np.uint8)
    for window in _strips(grid.on_map):
        index, found = grid.lookup.index[window.slices], selection(window)
        known = (found != OUTSIDE) & (index >= 0)
        codes.ravel()[index[known]] = found[known]
    return lambda window: codes[window.slices]


def _regridded(selection: Selection, source: Grid, target: Grid, stack: ExitStack) -> Selection:
    """Take the source pixel under the centre of each target pixel. GDAL warps a compressed copy."""
    from rasterio.io import MemoryFile
    from rasterio.vrt import WarpedVRT

    # Where either has no coordinate system, both are taken to have the same one. Any will do.
    source_crs, target_crs = (source.crs, target.crs) if source.crs and target.crs else ("EPSG:3857", "EPSG:3857")
    needed = part_under(target.whole, target, source)  # a mask may cover a whole country
    if needed is None:
        return lambda window: np.zeros(window[2:], bool)
    part, name = source.crop(needed), stack.enter_context(MemoryFile()).name
    layout = {"driver": "GTiff", "count": 1, "dtype": "uint8", "compress": "deflate", "zlevel": 1}
    place = {"height": needed.height, "width": needed.width, "transform": part.transform, "crs": source_crs}
    with open_dataset(name, "w", **layout, **place) as copy:
        for window in _strips(part):
            copy.write(selection(window.moved(needed.row, needed.col)).astype(np.uint8), 1, window=window.ranges)
    place = {"height": target.shape[0], "width": target.shape[1], "transform": target.transform, "crs": target_crs}
    # By default GDAL may be off by an eighth of a pixel.
    warped = stack.enter_context(WarpedVRT(stack.enter_context(open_dataset(name)), tolerance=1e-9, **place))
    return lambda window: np.asarray(warped.read(1, window=window.ranges))


def _shapes(vectors: Vectors, grid: Grid) -> Selection:
    from rasterio.features import is_valid_geom, rasterize

    kind = "Polygon" if vectors.parts("Polygon") else "Point"
    if not vectors.parts(kind):
        raise InputError("It holds no valid polygons or points.")
    if grid.transform is None or grid.crs is None:
        raise InputError(f"{kind}s cannot be laid on a cube that has no coordinate system.")
    if not all(map(is_valid_geom, vectors.parts(kind))):
        raise InputError("One of its polygons has too few corners.")
    shapes = vectors.in_crs(grid.crs).parts(kind)

    def inside(window: Window) -> Bools:
        burnt: Array = rasterize(shapes, window[2:], transform=shifted(grid.transform, 0, window.row), dtype="uint8")
        return burnt.astype(bool)

    return inside
