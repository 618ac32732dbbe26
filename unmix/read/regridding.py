"""The mean of one grid's values within each pixel of another."""

import math
from collections.abc import Iterator

import numpy as np
from affine import Affine

from unmix.data.grid import Grid, Window, apply
from unmix.data.surface import BLOCK_VALUES, Surface
from unmix.utils.arrays import Array, Floats
from unmix.utils.errors import InputError
from unmix.utils.files import refusing

MIN_STEPS, MAX_STEPS = 8, 48
"""Along each side of a pixel, where it has to be sampled."""
PIXEL_TOLERANCE = 1e-6
"""An overlap of less than this, in pixels, is rounding."""
EDGE_POINTS = 101
NOT_CONVERTIBLE = "Its coordinate system cannot be converted to the cube's"


def _same_system(one: Grid, other: Grid) -> bool:
    return one.crs is None or other.crs is None or one.crs == other.crs


def both_on_map(own: Grid, cube: Grid) -> bool:
    """Whether a raster and a cube are both georeferenced. If they are not, they must be of one size."""
    if own.transform is not None and cube.on_map.transform is not None:
        return True
    if own.shape != cube.shape:
        raise InputError(
            f"It has {own.shape} rows and columns, and the cube {cube.shape}. "
            "Another grid works only if both are georeferenced."
        )
    return False


def transform_pixels(cols: Array, rows: Array, start: Grid, end: Grid) -> Floats:
    """Positions in one grid's pixels, as (column, row) in another's. They are NaN where it has no such place."""
    from rasterio.warp import transform

    assert start.transform is not None and end.transform is not None
    x, y = apply(start.transform, cols, rows)
    if not _same_system(start, end):
        with refusing(NOT_CONVERTIBLE, Exception):  # GDAL's own error classes are private
            moved = np.reshape(transform(start.crs, end.crs, x.ravel(), y.ravel()), (2, *x.shape))
        x, y = np.where(np.isfinite(moved), moved, np.nan)
    return apply(~end.transform, x, y)


def part_under(window: Window, start: Grid, end: Grid) -> Window | None:
    """The pixels of ``end`` that a window of ``start`` touches."""
    rows, cols = np.meshgrid(*(np.linspace(*ends, 21) for ends in window.ranges))
    places = transform_pixels(cols, rows, start, end).reshape(2, -1)
    if not _same_system(start, end):
        places = np.hstack([places, _bounds_of(start.crop(window), end)])
    places = places[:, np.isfinite(places).all(axis=0)]
    if not places.size:
        return None
    left, top = np.clip(np.floor(places.min(axis=1) + PIXEL_TOLERANCE), 0, end.shape[::-1]).astype(int).tolist()
    right, bottom = np.clip(np.ceil(places.max(axis=1) - PIXEL_TOLERANCE), 0, end.shape[::-1]).astype(int).tolist()
    return Window(top, left, bottom - top, right - left) if top < bottom and left < right else None


def _bounds_of(start: Grid, end: Grid) -> Floats:
    """Corners in ``end``'s pixels that enclose ``start``. A lattice alone would miss a pole or the antimeridian."""
    import rasterio
    from rasterio.warp import transform_bounds

    assert start.transform is not None and end.transform is not None
    x, y = apply(start.transform, *np.meshgrid([0, start.shape[1]], [0, start.shape[0]]))
    with refusing(NOT_CONVERTIBLE, Exception), rasterio.Env():
        bounds = transform_bounds(start.crs, end.crs, x.min(), y.min(), x.max(), y.max(), EDGE_POINTS)
    west, south, east, north = bounds if np.isfinite(bounds).all() else [np.nan] * 4
    if west > east:  # across the antimeridian
        west, east = -180, 180
    corners = apply(~end.transform, *np.meshgrid([west, east], [south, north])).reshape(2, -1)
    margin = np.ptp(corners, axis=1, keepdims=True) / EDGE_POINTS  # an edge may bulge between its points
    return np.hstack([corners - margin, corners + margin])


def pixels_within(window: Window, start: Grid, end: Grid) -> float:
    """How many pixels of ``end`` fit into the one in the middle of a window of ``start``."""
    row, col = window.row + window.height / 2, window.col + window.width / 2
    corners = transform_pixels(col + np.array([0, 1, 0]), row + np.array([0, 0, 1]), start, end)
    (a, b), (c, d) = corners[:, 1:] - corners[:, :1]
    return float(np.nan_to_num(abs(a * d - b * c), nan=1))


def averaged(source: Surface, target: Grid, within: Window) -> Iterator[tuple[Window, Floats, Floats]]:
    """Windows of the target, each with the means of the known values, and the share of each pixel that is known."""
    assert source.grid.transform is not None and target.transform is not None
    t = Affine(*(np.reshape(~source.grid.transform, (3, 3)) @ np.reshape(target.transform, (3, 3)))[:2].ravel())
    is_parallel = _same_system(source.grid, target) and max(abs(t.b), abs(t.d)) * max(target.shape) < PIXEL_TOLERANCE
    steps = int(np.clip(2 * math.sqrt(pixels_within(within, target, source.grid)), MIN_STEPS, MAX_STEPS))
    pixels = BLOCK_VALUES // source.depth // (2 if is_parallel else 2 * steps**2)
    # Wide windows suit files that are stored row by row.
    width = min(within.width, pixels // 16 if is_parallel else math.isqrt(pixels)) or 1
    for tile in Grid(within[2:]).tiles(max(1, pixels // width), width):
        window = tile.moved(within.row, within.col)
        sums, shares = _exact(source, target, window, t) if is_parallel else _sampled(source, target, window, steps)
        yield window, sums / np.where(shares > 0, shares, np.nan), shares


def _exact(source: Surface, target: Grid, window: Window, t: Affine) -> Floats:
    """Where the grids are parallel, an overlap is that of the rows times that of the columns."""
    totals = np.zeros((2, window.height, window.width, source.depth))
    needed = part_under(window, target, source.grid)
    for block in source.blocks(needed) if needed else ():
        rows, down = _overlaps(t.f - block.row + t.e * (window.row + np.arange(window.height + 1)), block.height)
        cols, across = _overlaps(t.c - block.col + t.a * (window.col + np.arange(window.width + 1)), block.width)
        values = source.read(block)
        is_known = ~np.isnan(values)
        for total, part in zip(totals, (np.where(is_known, values, 0), is_known), strict=True):
            strips = (down @ part.reshape(block.height, -1)).reshape(-1, block.width, source.depth).swapaxes(0, 1)
            cells = across @ strips.reshape(block.width, -1)
            total[rows, cols] += cells.reshape(len(cells), strips.shape[1], source.depth).swapaxes(0, 1)
    return totals


def _overlaps(edges: Floats, length: int) -> tuple[slice, Array]:
    """The cells between some edges that meet ``length`` pixels, and the sparse shares of each cell in each pixel."""
    from scipy.sparse import csr_array

    edges = np.where(np.abs(edges - edges.round()) < PIXEL_TOLERANCE, edges.round(), edges)
    low, high = np.minimum(edges[:-1], edges[1:]), np.maximum(edges[:-1], edges[1:])
    meeting = np.flatnonzero((high > 0) & (low < length))
    cells = slice(meeting[0], meeting[-1] + 1) if len(meeting) else slice(0, 1)
    low, high = low[cells, None], high[cells, None]
    pixels = np.floor(np.maximum(low, 0)) + np.arange(min(math.ceil(abs(edges[1] - edges[0])) + 1, length))
    shares = (np.minimum(high, pixels + 1) - np.maximum(low, pixels)) / (high - low)
    used = (shares > 0) & (pixels < length)
    return cells, csr_array((shares[used], (np.nonzero(used)[0], pixels[used].astype(int))), (len(low), length))


def _sampled(source: Surface, target: Grid, window: Window, steps: int) -> Floats:
    """Elsewhere, a lattice of points in each pixel is looked up."""
    rows, cols = np.mgrid[window.row : window.row + window.height + 1, window.col : window.col + window.width + 1]
    corners = transform_pixels(cols, rows, target, source.grid)[..., None]
    # Each point has a row and a column of its own, so that an edge along the pixel's is also found finely.
    first, second = np.divmod(np.arange(steps**2), steps)
    across, down = (first + (second + 0.5) / steps) / steps, (second + (first + 0.5) / steps) / steps
    top = corners[:, :-1, :-1] * (1 - across) + corners[:, :-1, 1:] * across
    bottom = corners[:, 1:, :-1] * (1 - across) + corners[:, 1:, 1:] * across
    places = top + (bottom - top) * down
    # In a pixel on a pole or the antimeridian, the points do not lie between the corners.
    rows, cols = rows[:-1, :-1], cols[:-1, :-1]
    centres = transform_pixels(cols + 0.5, rows + 0.5, target, source.grid)
    torn = (np.abs(places.mean(axis=-1) - centres) > 0.5).any(axis=0)
    if torn.any():
        places[:, torn] = transform_pixels(cols[torn, None] + across, rows[torn, None] + down, target, source.grid)
    x, y = np.floor(np.nan_to_num(places, nan=-1).clip(-1, 2**31)).astype(int).reshape(2, -1)
    values = source.at(y, x).reshape(window.height, window.width, steps**2, source.depth)
    return np.array([np.nan_to_num(values).mean(axis=2), (~np.isnan(values)).mean(axis=2)])
