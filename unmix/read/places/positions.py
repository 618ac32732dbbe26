"""Where rows of a table or shapes lie in an image, and how much of each pixel a polygon holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unmix.data.grid import ON_EDGE, Grid, Window
from unmix.data.surface import Surface
from unmix.read.cubes.envi.map_info import parse_crs
from unmix.read.places.records import Records
from unmix.read.places.vectors import GEOJSON_SUFFIXES, Feature, Vectors
from unmix.utils.arrays import Floats, Ints
from unmix.utils.errors import InputError

DEGREES = ("longitude", "lon", "long", "lng"), ("latitude", "lat")
MAP_UNITS = ("x", "easting", "utm x", "x coord", "xcoord"), ("y", "northing", "utm y", "y coord", "ycoord")
PIXELS = ("col", "column", "sample"), ("row", "line")
TILE = 512
GATHERED_PIXELS = 200_000
ROUNDING = 1e-8  # of a pixel's area


@dataclass(frozen=True, eq=False)
class Place:
    """Polygons or else points, as (column, row) from the image's corner. Pixel 0 reaches from 0 to 1."""

    points: Floats
    polygons: tuple[tuple[Floats, ...], ...] = ()
    """Each is its outer ring, and then its holes."""

    @property
    def size(self) -> float:
        """Its area in pixels, or its number of points."""
        areas = (_area(outer) - sum(map(_area, holes)) for outer, *holes in self.polygons)
        return sum(areas) if self.polygons else len(self.points)

    def pixels(self, shape: tuple[int, int]) -> Iterator[tuple[Ints, Ints, Floats]]:
        """The rows and columns of its pixels in an image, with the part of each that is inside, a tile at a time."""
        if not self.polygons:
            cols, rows = np.floor(self.points + ON_EDGE).T
            inside = (rows >= 0) & (rows < shape[0]) & (cols >= 0) & (cols < shape[1])
            yield rows[inside].astype(int), cols[inside].astype(int), np.ones(inside.sum())
            return
        corners = np.concatenate([polygon[0] for polygon in self.polygons])
        left, top = np.clip(np.floor(corners.min(axis=0)), 0, shape[::-1]).astype(int).tolist()
        right, bottom = np.clip(np.ceil(corners.max(axis=0)), 0, shape[::-1]).astype(int).tolist()
        for tile in Grid((bottom - top, right - left)).tiles(TILE, TILE):
            yield self._covered(tile.moved(top, left))

    def _covered(self, window: Window) -> tuple[Ints, Ints, Floats]:
        shape, corner = (window.height, window.width), (window.col, window.row)
        parts = np.zeros(shape)
        for outer, *holes in self.polygons:
            parts += _coverage(outer - corner, shape) - sum(_coverage(hole - corner, shape) for hole in holes)
        rows, cols = np.nonzero(parts > ROUNDING)
        return rows + window.row, cols + window.col, np.minimum(parts[rows, cols].round(9), 1)


def _coverage(ring: Floats, shape: tuple[int, int]) -> Floats:
    """The part of each pixel that lies inside a closed ring, by Green's theorem.

    The ring is cut at the pixels' edges. Each piece adds its signed height to all that lies to the right of it.
    """
    along = np.arange(len(ring), dtype=float)
    cuts = [along]
    for values, size in zip(ring.T, shape[::-1], strict=True):
        cells = np.clip(np.floor(values), -1, size).astype(int)
        counts = np.abs(np.diff(cells))
        side = np.repeat(np.arange(len(counts)), counts)
        edges = np.minimum(cells[side], cells[side + 1]) + np.cumsum(counts)[side] - np.arange(len(side))
        cuts.append(side + (edges - values[side]) / (values[side + 1] - values[side]))
    at = np.sort(np.concatenate(cuts))
    x, y = (np.clip(np.interp(at, along, values), 0, size) for values, size in zip(ring.T, shape[::-1], strict=True))
    (cols, left_part), rows = np.divmod((x[1:] + x[:-1]) / 2, 1), (y[1:] + y[:-1]) // 2
    steps = np.zeros((shape[0] + 1, shape[1] + 2))
    np.add.at(steps, (rows.astype(int), cols.astype(int)), np.diff(y) * (1 - left_part))
    np.add.at(steps, (rows.astype(int), cols.astype(int) + 1), np.diff(y) * left_part)
    return np.abs(np.cumsum(steps, axis=1)[:-1, :-2])


def _area(ring: Floats) -> float:
    x, y = (ring - ring[0]).T
    return abs(float(x[:-1] @ y[1:] - x[1:] @ y[:-1])) / 2


@dataclass(frozen=True)
class Position:
    """The two columns that say where a table's rows lie."""

    columns: tuple[int, int]
    """Across, and then down or north."""
    in_pixels: bool
    in_degrees: bool


def position_of(records: Records, grid: Grid) -> Position | None:
    """Coordinates come first, since a row and a column may be those of a field trial. Without a map, x is a column."""
    has_map = grid.transform is not None
    for headings in (DEGREES, MAP_UNITS, PIXELS) if has_map else (PIXELS, MAP_UNITS, DEGREES):
        across, down = (records.find(*names) for names in headings)
        if across is not None and down is not None:
            in_pixels = headings is PIXELS or (headings is MAP_UNITS and not has_map)
            return Position((across, down), in_pixels, headings is DEGREES)
    return None


def points_of(records: Records, position: Position) -> Vectors:
    """A table's coordinates as shapes. A row that lacks one has no shape."""
    coordinates = records.numbers(position.columns)
    if position.in_degrees and (wrong := (np.abs(coordinates) > [360, 90]).any(axis=1)).any():
        longitude, latitude = coordinates[wrong.argmax()]
        raise InputError(
            f"{records.where(int(wrong.argmax()))} has a longitude of {longitude:g} and a latitude of {latitude:g}, "
            "which is no place on Earth."
        )
    shapes = ({"type": "Point", "coordinates": xy.tolist()} if np.isfinite(xy).all() else None for xy in coordinates)
    crs = parse_crs("EPSG:4326") if position.in_degrees else None
    return Vectors(tuple(Feature(shape, {}) for shape in shapes), crs, ())


def require_crs(vectors: Vectors, grid: Grid) -> None:
    """Only GeoJSON may leave its coordinate system unnamed, and it is then in degrees."""
    is_geojson = any(file.suffix.lower() in GEOJSON_SUFFIXES for file in vectors.files)
    if grid.crs is not None and vectors.crs is None and not (is_geojson and vectors.fit_degrees()):
        raise InputError("It has no coordinate system, so its places are unknown. Assign one, as QGIS can.")


def places_of(vectors: Vectors, grid: Grid) -> list[Place]:
    """Each feature on a grid. One that is a line, or has no shape, has a size of 0."""
    if grid.transform is None or (grid.crs is None and vectors.crs is not None and vectors.crs.is_geographic):
        raise InputError("The image has no position on the map. Give the places as a table with 'row' and 'col'.")
    to_pixels = np.array(~grid.transform).reshape(3, 3)[:2]

    def in_pixels(coordinates: list[list[float]]) -> Floats:
        xy = np.array([corner[:2] for corner in coordinates], float).reshape(-1, 2)
        return np.asarray(xy @ to_pixels[:, :2].T + to_pixels[:, 2])

    places = []
    for feature in vectors.in_crs(grid.crs).features:
        outlines = [shape["coordinates"] for shape in feature.parts("Polygon") if len(shape["coordinates"][0]) > 2]
        closed = tuple(tuple(in_pixels([*ring, ring[0]]) for ring in rings if len(ring) > 2) for rings in outlines)
        places.append(Place(in_pixels([point["coordinates"] for point in feature.parts("Point")]), closed))
    return places


def means_in(surface: Surface, places: Sequence[Place]) -> tuple[Floats, Floats, Floats]:
    """Each place's mean over the pixels that have a result; its size within the image; and its size in those pixels."""
    sums, weights = np.zeros((2, len(places), surface.depth))
    inside = np.zeros(len(places))

    def add(owners: Ints, rows: Ints, cols: Ints, parts: Floats) -> None:
        values = surface.at(rows, cols)
        np.add.at(inside, owners, parts)
        np.add.at(sums, owners, np.nan_to_num(values) * parts[:, None])
        np.add.at(weights, owners, ~np.isnan(values) * parts[:, None])

    # Small places are gathered, so that each block of the maps is read once for many of them.
    waiting, count = [], 0
    for index, place in enumerate(places):
        for rows, cols, parts in place.pixels(surface.grid.shape):
            waiting.append((np.full(len(rows), index), rows, cols, parts.astype(np.float64)))
            if (count := count + len(rows)) > GATHERED_PIXELS:
                add(*map(np.concatenate, zip(*waiting, strict=True)))
                waiting, count = [], 0
    if waiting:
        add(*map(np.concatenate, zip(*waiting, strict=True)))
    return sums / np.where(weights > 0, weights, np.nan), inside, weights[:, 0]
