"""Masks: a raster on any grid, polygons, points, or EMIT's flags."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.arrays import Array, Bools
from unmix.core.errors import InputError, UsageError
from unmix.core.files import existing, reading
from unmix.data.cube import Cube
from unmix.data.grid import Grid, Window, shifted
from unmix.formats.cubes import emit, is_gdal_path, open_cube
from unmix.formats.gdal import open_dataset
from unmix.formats.regridding import both_on_map, part_under
from unmix.formats.vectors import Vectors, is_vector_file, read_vectors

STRIP_PIXELS = 1 << 20
Selection = Callable[[Window], Bools]
"""Which pixels of a window a mask selects."""


def with_mask(cube: Cube, mask: Any, invert: bool = False, flags: Sequence[str] | None = None) -> Cube:
    """Leave out all but what a mask selects: its non-zero pixels, the inside of its polygons, or its points.

    EMIT's mask selects the pixels that have none of ``flags``. A boolean array selects where it is true.
    """
    is_array = isinstance(mask, np.ndarray | list)
    is_file = not is_array and not (isinstance(mask, str) and is_gdal_path(mask))
    is_shapes = is_file and is_vector_file(mask)
    is_emit = is_file and not is_shapes and _is_emit_mask(existing(mask))
    if flags is not None and not is_emit:
        raise UsageError("`mask_flags` chooses among the flags of an EMIT mask file, and `mask` is not one.")
    if is_array:
        chosen = np.nan_to_num(np.asarray(mask)) != 0
        if chosen.ndim < 3 and chosen.size == cube.shape[1] and cube.shape[0] == 1:
            chosen = chosen.reshape(1, -1)
        if chosen.shape != cube.grid.shape:
            raise InputError(f"The mask has shape {chosen.shape}, and the pixels have {cube.grid.shape}.")
        return _masked(cube, lambda window: chosen[window.slices], invert)
    with ExitStack() as stack:
        if is_shapes:
            vectors, kind = read_vectors(mask, "Polygon"), "Polygon"
            if not vectors.parts(kind):
                vectors, kind = read_vectors(mask, "Point"), "Point"
            stack.enter_context(reading(vectors.files[0]))
            selection, files = _on_map(cube.grid, _shapes(vectors, kind, cube.grid.on_map)), vectors.files
        elif is_emit:
            files = (existing(mask),)
            stack.enter_context(reading(files[0]))
            selection, used = _unflagged(files[0], cube.grid, flags, stack)
            cube = replace(cube, notes=(*cube.notes, f"The mask's flags are {', '.join(used)}."))
        else:
            raster = stack.enter_context(open_cube(mask))
            stack.enter_context(reading(Path(mask)))
            selection, files = _raster(raster, cube.grid, stack), raster.files
        return _masked(replace(cube, files=(*cube.files, *files)), selection, invert)


def _is_emit_mask(path: Path) -> bool:
    with reading(path):
        return path.is_file() and emit.is_mask(path)


def _strips(grid: Grid) -> Iterator[Window]:
    cols = grid.shape[1]
    return grid.tiles(max(1, STRIP_PIXELS // cols), cols)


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
    """Map a selection back to sensor geometry through a lookup table, where there is one."""
    if grid.lookup is None:
        return selection
    chosen = np.zeros(grid.shape, bool)
    for window in _strips(grid.on_map):
        index = grid.lookup.index[window.slices]
        chosen.ravel()[index[selection(window) & (index >= 0)]] = True
    return lambda window: chosen[window.slices]


def _raster(raster: Cube, grid: Grid, stack: ExitStack) -> Selection:
    if raster.bands.good[1:].any():  # an alpha band may follow
        raise InputError(f"A mask must have one band, and it has {raster.bands.count}.")

    def own(window: Window) -> Bools:
        return np.asarray(np.nan_to_num(raster.read(window)[..., 0]) != 0)

    if not both_on_map(raster.grid, grid):
        return own
    return _on_map(grid, _regridded(own, raster.grid, grid.on_map, stack))


def _regridded(selection: Selection, source: Grid, target: Grid, stack: ExitStack) -> Selection:
    """Take the source pixel under the centre of each target pixel. GDAL warps a copy that has one bit a pixel."""
    from rasterio.io import MemoryFile
    from rasterio.vrt import WarpedVRT

    # Where either has no coordinate system, both are taken to have the same one. Any will do.
    source_crs, target_crs = (source.crs, target.crs) if source.crs and target.crs else ("EPSG:3857", "EPSG:3857")
    needed = part_under(target.whole, target, source)  # a mask may cover a whole country
    if needed is None:
        return lambda window: np.zeros(window[2:], bool)
    part, name = source.crop(needed), stack.enter_context(MemoryFile()).name
    layout = {"driver": "GTiff", "count": 1, "dtype": "uint8", "nbits": 1, "compress": "packbits"}
    place = {"height": needed.height, "width": needed.width, "transform": part.transform, "crs": source_crs}
    with open_dataset(name, "w", **layout, **place) as copy:
        for window in _strips(part):
            copy.write(selection(window.moved(needed.row, needed.col)).astype(np.uint8), 1, window=window.ranges)
    place = {"height": target.shape[0], "width": target.shape[1], "transform": target.transform, "crs": target_crs}
    # By default GDAL may be off by an eighth of a pixel.
    warped = stack.enter_context(WarpedVRT(stack.enter_context(open_dataset(name)), tolerance=1e-9, **place))
    return lambda window: np.asarray(warped.read(1, window=window.ranges) != 0)


def _shapes(vectors: Vectors, kind: str, grid: Grid) -> Selection:
    from rasterio.features import is_valid_geom, rasterize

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


def _unflagged(path: Path, grid: Grid, wanted: Sequence[str] | None, stack: ExitStack) -> tuple[Selection, list[str]]:
    """The pixels that are clear, and the flags that decided it."""
    flags, own = emit.read_flags(path)
    used = emit.choose_flags(list(flags), wanted)
    clear, names = ~np.any([flags[name] for name in used], axis=0), [emit.short_flag_name(name) for name in used]
    if own.shape == grid.shape and grid.transform is None:
        if own.lookup and grid.lookup and not own.on_map.transform.almost_equals(grid.on_map.transform):  # type: ignore[union-attr]
            raise InputError("It belongs to another EMIT scene: the two lie in different places.")
        return (lambda window: clear[window.slices]), names
    if own.lookup is None or grid.transform is None:
        raise InputError(f"It is for a scene of {own.shape} rows and columns, and the cube has {grid.shape}.")
    placed = own.lookup.place(clear, False)
    return _regridded(lambda window: placed[window.slices], own.on_map, grid, stack), names
