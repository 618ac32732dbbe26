"""Find where shapes, or the rows of a table, lie in an image, and how much of each pixel a polygon covers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unmix.data.grid import ON_EDGE, Grid, Window
from unmix.data.surface import Surface
from unmix.read.gdal import parse_crs
from unmix.read.places.records import Records
from unmix.read.places.vectors import GEOJSON_SUFFIXES, LARGEST_DEGREES, Feature, Vectors
from unmix.utils.arrays import Bools, Floats, Ints
from unmix.utils.errors import InputError

if TYPE_CHECKING:
    from shapely import Geometry


class AxisHeadings(NamedTuple):
    """The headings that a table may have for the two coordinates of a position."""

    x: tuple[str, ...]
    y: tuple[str, ...]


DEGREE_HEADINGS = AxisHeadings(x=("longitude", "lon", "long", "lng"), y=("latitude", "lat"))
MAP_HEADINGS = AxisHeadings(
    x=("x", "easting", "utm x", "x coord", "xcoord"),
    y=("y", "northing", "utm y", "y coord", "ycoord"),
)
PIXEL_HEADINGS = AxisHeadings(x=("col", "column", "sample"), y=("row", "line"))
TILE = 512
"""The side, in pixels, of the tiles in which a polygon's coverage is computed."""
PIXELS_PER_READ = 200_000
NEGLIGIBLE_COVERAGE = 1e-8  # this share of a pixel's area is a rounding error


class CoveredPixels(NamedTuple):
    """Some pixels of a place, and the share of each that lies inside the place. All three have the shape (pixels,)."""

    rows: Ints
    cols: Ints
    coverage: Floats


@dataclass(frozen=True, eq=False)
class Place:
    """Polygons or else points, as (column, row) from the image's corner. Pixel 0 reaches from 0 to 1."""

    points: Floats
    """(points, 2). They are ignored if there are polygons."""
    polygons: tuple[tuple[Floats, ...], ...] = ()
    """For each polygon, its outer ring and then its holes. A ring is closed, and has the shape (corners, 2)."""

    @classmethod
    def nowhere(cls) -> "Place":
        """Return a place that has no point and no area."""
        return cls(np.empty((0, 2)))

    @property
    def size(self) -> float:
        """The area in pixels, or else the number of points."""
        if not self.polygons:
            return len(self.points)
        return sum(_ring_area(outer) - sum(map(_ring_area, holes)) for outer, *holes in self.polygons)

    def pixels(self, shape: tuple[int, int]) -> Iterator[CoveredPixels]:
        """Yield the place's pixels in an image of that shape, a tile at a time."""
        height, width = shape
        if not self.polygons:
            cols, rows = np.floor(self.points + ON_EDGE).T
            is_inside = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
            yield CoveredPixels(rows[is_inside].astype(int), cols[is_inside].astype(int), np.ones(is_inside.sum()))
            return
        corners = np.concatenate([rings[0] for rings in self.polygons])
        left, top = np.clip(np.floor(corners.min(axis=0)), 0, (width, height)).astype(int).tolist()
        right, bottom = np.clip(np.ceil(corners.max(axis=0)), 0, (width, height)).astype(int).tolist()
        for tile in Grid((bottom - top, right - left)).tiles(TILE, TILE):
            yield self._covered_in(tile.moved(top, left))

    def _covered_in(self, window: Window) -> CoveredPixels:
        """Return the pixels of a window that the polygons cover, wholly or in part."""
        shape = (window.height, window.width)
        origin = (window.col, window.row)
        coverage = np.zeros(shape)
        for outer, *holes in self.polygons:
            in_holes = sum(_ring_coverage(hole - origin, shape) for hole in holes)
            coverage += _ring_coverage(outer - origin, shape) - in_holes
        rows, cols = np.nonzero(coverage > NEGLIGIBLE_COVERAGE)
        return CoveredPixels(rows + window.row, cols + window.col, np.minimum(coverage[rows, cols].round(9), 1))


def _ring_coverage(ring: Floats, shape: tuple[int, int]) -> Floats:
    """Return the share of each pixel that lies inside a closed ring, as (rows, cols), by Green's theorem.

    The ring is cut at the pixels' edges. Each piece adds its signed height to all that lies to the right of it.
    """
    height, width = shape
    # A position along the ring is k at corner k, and k + 0.5 halfway to the next corner.
    corner_positions = np.arange(len(ring), dtype=float)
    cuts = [corner_positions, _edge_crossings(ring[:, 0], width), _edge_crossings(ring[:, 1], height)]
    positions = np.sort(np.concatenate(cuts))
    x = np.clip(np.interp(positions, corner_positions, ring[:, 0]), 0, width)
    y = np.clip(np.interp(positions, corner_positions, ring[:, 1]), 0, height)

    # Each piece lies in one pixel, which its midpoint identifies.
    floored_x, share_to_the_left = np.divmod((x[1:] + x[:-1]) / 2, 1)
    cols = floored_x.astype(int)
    rows = ((y[1:] + y[:-1]) // 2).astype(int)
    piece_heights = np.diff(y)

    increments = np.zeros((height + 1, width + 2))
    np.add.at(increments, (rows, cols), piece_heights * (1 - share_to_the_left))
    np.add.at(increments, (rows, cols + 1), piece_heights * share_to_the_left)
    return np.abs(np.cumsum(increments, axis=1)[:-1, :-2])


def _edge_crossings(coordinates: Floats, size: int) -> Floats:
    """Return the positions along a ring at which one of its coordinates passes a whole number from 0 to ``size``."""
    pixels = np.clip(np.floor(coordinates), -1, size).astype(int)
    crossings_per_side = np.abs(np.diff(pixels))
    # From here on, the arrays have an entry for each crossing.
    side = np.repeat(np.arange(len(crossings_per_side)), crossings_per_side)
    number_within_side = np.cumsum(crossings_per_side)[side] - np.arange(len(side))  # counts down to 1
    edges = np.minimum(pixels[side], pixels[side + 1]) + number_within_side
    return np.asarray(side + (edges - coordinates[side]) / (coordinates[side + 1] - coordinates[side]))


def _ring_area(ring: Floats) -> float:
    """Return the area inside a closed ring, by the shoelace formula."""
    corners = ring - ring[0]
    x, y = corners.T
    next_x, next_y = np.concatenate([corners[1:], corners[:1]]).T
    return abs(float(x @ next_y - next_x @ y)) / 2


def places_of(vectors: Vectors, grid: Grid) -> list[Place]:
    """Lay each feature on a grid. A feature that is a line, or has no shape, gets a size of 0."""
    are_in_degrees = vectors.crs is not None and vectors.crs.is_geographic
    if grid.transform is None or (grid.crs is None and are_in_degrees):
        raise InputError("The image has no position on the map. Give the places as a table with 'row' and 'col'.")
    map_to_pixels = np.array(~grid.transform).reshape(3, 3)[:2]
    places = []
    for feature in vectors.in_crs(grid.crs).features:
        points = _in_pixels(feature.parts("Point"), map_to_pixels)
        polygons = tuple(_rings_in_pixels(polygon, map_to_pixels) for polygon in feature.parts("Polygon"))
        places.append(Place(points, polygons))
    return places


def _rings_in_pixels(polygon: "Geometry", map_to_pixels: Floats) -> tuple[Floats, ...]:
    """Return a polygon's outer ring and then its holes, each as (corners, 2) columns and rows."""
    rings = [polygon.exterior, *polygon.interiors]
    return tuple(_in_pixels([ring], map_to_pixels) for ring in rings if not ring.is_empty)


def _in_pixels(shapes: Sequence["Geometry"], map_to_pixels: Floats) -> Floats:
    """Return the corners of some shapes as (corners, 2) columns and rows. The affine matrix has the shape (2, 3)."""
    import shapely

    return np.asarray(shapely.get_coordinates(shapes) @ map_to_pixels[:, :2].T + map_to_pixels[:, 2])


def require_crs(vectors: Vectors, grid: Grid) -> None:
    """Refuse shapes that name no coordinate system, if the grid has one. Only GeoJSON in degrees need not name it."""
    if grid.crs is None or vectors.crs is not None:
        return
    is_geojson = any(file.suffix.lower() in GEOJSON_SUFFIXES for file in vectors.files)
    if not (is_geojson and vectors.fit_degrees()):
        raise InputError(
            "The layer has no coordinate system, so its places are unknown. Assign one, for example in QGIS."
        )


@dataclass(frozen=True)
class PositionColumns:
    """The two columns that say where a table's rows lie, and their unit."""

    columns: tuple[int, int]
    """First x, the longitude or the pixel's column. Then y, the latitude or the pixel's row."""
    in_pixels: bool
    in_degrees: bool


def find_position_columns(records: Records, grid: Grid) -> PositionColumns | None:
    """Find the columns that place a table's rows on a grid, if there are any.

    Coordinates are preferred, since a 'row' and a 'column' may be those of a field trial. If the grid has no position
    on the map, pixels are preferred, and 'x' and 'y' are a column and a row.
    """
    has_map = grid.transform is not None
    preferences = [DEGREE_HEADINGS, MAP_HEADINGS, PIXEL_HEADINGS]
    if not has_map:
        preferences.reverse()
    for headings in preferences:
        x_column = records.find(*headings.x)
        y_column = records.find(*headings.y)
        if x_column is not None and y_column is not None:
            in_pixels = headings is PIXEL_HEADINGS or (headings is MAP_HEADINGS and not has_map)
            return PositionColumns((x_column, y_column), in_pixels, in_degrees=headings is DEGREE_HEADINGS)
    return None


def places_at_coordinates(records: Records, position: PositionColumns, grid: Grid) -> list[Place]:
    """Lay the rows of a table with map coordinates or degrees on a grid. A row that lacks one lies nowhere."""
    import shapely

    coordinates = records.numbers(position.columns)
    crs = None
    if position.in_degrees:
        _require_on_earth(records, coordinates)
        crs = parse_crs("EPSG:4326")
    points = shapely.points(coordinates)
    points[~np.isfinite(coordinates).all(axis=1)] = None
    features = tuple(Feature(point, {}) for point in points)
    return places_of(Vectors(features, crs, ()), grid)


def _require_on_earth(records: Records, degrees: Floats) -> None:
    """Refuse (rows, 2) longitudes and latitudes of which one is out of range."""
    is_wrong = (np.abs(degrees) > LARGEST_DEGREES).any(axis=1)
    if is_wrong.any():
        row = int(is_wrong.argmax())
        longitude, latitude = degrees[row]
        raise InputError(
            f"{records.where(row)} has a longitude of {longitude:g} and a latitude of {latitude:g}, "
            "which is no place on Earth."
        )


def places_at_pixels(cols: Ints | Floats, rows: Ints | Floats, is_known: Bools) -> list[Place]:
    """Return a place at the centre of each pixel. Where the pixel is not known, the place lies nowhere."""
    centres = np.column_stack([cols, rows]) + 0.5
    places = []
    for centre, has_pixel in zip(centres, is_known, strict=True):
        places.append(Place(centre[None]) if has_pixel else Place.nowhere())
    return places


class PlaceMeans(NamedTuple):
    """The values of a surface within some places. Sizes are in pixels."""

    means: Floats
    """(places, depth), over the pixels that have a value, and NaN for a place that has none."""
    size_in_image: Floats
    size_with_values: Floats


def means_in(surface: Surface, places: Sequence[Place]) -> PlaceMeans:
    """Average a surface within each place. A pixel counts by the share of it that lies inside."""
    sums = np.zeros((len(places), surface.depth))
    weights = np.zeros((len(places), surface.depth))
    size_in_image = np.zeros(len(places))
    for place_indices, pixels in _pixels_in_batches(places, surface.grid.shape):
        values = surface.at(pixels.rows, pixels.cols)
        np.add.at(size_in_image, place_indices, pixels.coverage)
        np.add.at(sums, place_indices, np.nan_to_num(values) * pixels.coverage[:, None])
        np.add.at(weights, place_indices, ~np.isnan(values) * pixels.coverage[:, None])
    means = sums / np.where(weights > 0, weights, np.nan)
    return PlaceMeans(means, size_in_image, size_with_values=weights[:, 0])


def _pixels_in_batches(places: Sequence[Place], shape: tuple[int, int]) -> Iterator[tuple[Ints, CoveredPixels]]:
    """Yield the pixels of all places, with the index of each pixel's place.

    Small places share a batch, so that a block of the maps is read once for many of them.
    """
    batch = []
    pixel_count = 0
    for index, place in enumerate(places):
        for pixels in place.pixels(shape):
            batch.append((np.full(len(pixels.rows), index), pixels))
            pixel_count += len(pixels.rows)
            if pixel_count > PIXELS_PER_READ:
                yield _concatenated(batch)
                batch = []
                pixel_count = 0
    if batch:
        yield _concatenated(batch)


def _concatenated(batch: Sequence[tuple[Ints, CoveredPixels]]) -> tuple[Ints, CoveredPixels]:
    """Join the entries of a batch into one."""
    place_indices = np.concatenate([indices for indices, _ in batch])
    rows = np.concatenate([pixels.rows for _, pixels in batch])
    cols = np.concatenate([pixels.cols for _, pixels in batch])
    coverage = np.concatenate([pixels.coverage for _, pixels in batch])
    return place_indices, CoveredPixels(rows, cols, coverage)
