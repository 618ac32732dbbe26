"""Places that stand for materials: points, polygons, a table of pixels or coordinates, or a raster of labels."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.grid import Grid
from unmix.data.headings import has_words
from unmix.read.places.positions import Place, places_of, points_of, position_of, require_crs
from unmix.read.places.records import Records
from unmix.read.places.vectors import FOLDER
from unmix.utils.arrays import Floats, Ints, spread_over
from unmix.utils.cells import is_missing
from unmix.utils.errors import InputError
from unmix.utils.files import reading
from unmix.utils.names import printable, some_of

CLASS_HEADINGS = ("class", "classes", "class name", "classname", "material", "endmember", "label", "category", "type")
NO_CLASS = re.compile(r"(untitled )?(placemark|polygon|path|point|plot|site|sample|area|roi)?[\W_]*\d*", re.IGNORECASE)
MOST_PIXELS = 400  # of a class
MIN_COVERAGE = 0.9  # of a pixel


@dataclass(frozen=True)
class Pick:
    material: str
    name: str
    """How messages refer to it."""


class PixelSelection:
    """A bounded number of a place's pixels: those that it nearly fills or, if there are none, its fullest.

    Which ones are kept does not depend on the order in which they come.
    """

    def __init__(self) -> None:
        self.index: Ints = np.empty(0, np.int64)
        self._parts: Floats = np.empty(0)

    def add(self, index: Ints, parts: Floats) -> None:
        index, parts = np.append(self.index, index), np.append(self._parts, np.minimum(parts, MIN_COVERAGE))
        fullest = np.flatnonzero(parts >= max(parts.max(initial=0) - 1e-6, 1e-6))
        kept = fullest[spread_over(index[fullest], MOST_PIXELS)]
        self.index, self._parts = index[kept], parts[kept]


class Picks(ABC):
    files: tuple[Path, ...]
    class_column: str | None

    @abstractmethod
    def pixels(self, grid: Grid) -> Iterator[tuple[Pick, Ints]]:
        """Each pick with the flat indices of its pixels in a cube, of which there are none if it lies outside."""

    def naming_its_file(self) -> Any:
        return reading(self.files[0]) if self.files else nullcontext()


def in_cube(grid: Grid, rows: Ints, cols: Ints, parts: Floats) -> tuple[Ints, Floats]:
    """Cells of the map as the cube's own pixels, which differ where it has a lookup table."""
    index = grid.lookup.index[rows, cols].astype(np.int64) if grid.lookup else rows * grid.shape[1] + cols
    return index[index >= 0], parts[index >= 0]


@dataclass(frozen=True, eq=False)
class PickedPlaces(Picks):
    """Shapes, or the rows of a table."""

    records: Records
    files: tuple[Path, ...]
    class_column: str | None

    def __post_init__(self) -> None:
        self._picks()  # so that a missing column shows before any time is spent on the cube

    def pixels(self, grid: Grid) -> Iterator[tuple[Pick, Ints]]:
        places, own_grid = self._places(grid)
        for pick, place in zip(self._picks(), places, strict=True):
            best = PixelSelection()
            for rows, cols, parts in place.pixels(own_grid.on_map.shape):
                best.add(*in_cube(own_grid, rows, cols, parts))
            yield pick, best.index

    def _places(self, grid: Grid) -> tuple[list[Place], Grid]:
        if vectors := self.records.vectors:
            require_crs(vectors, grid.on_map)
            return places_of(vectors, grid.on_map), grid
        position = position_of(self.records, grid.on_map)
        assert position is not None
        if not position.in_pixels:
            return places_of(points_of(self.records, position), grid.on_map), grid
        centres = np.floor(self.records.numbers(position.columns)) + 0.5
        places = [Place(centre[None] if np.isfinite(centre).all() else centres[:0]) for centre in centres]
        return places, Grid(grid.shape)

    def _picks(self) -> list[Pick]:
        records, column = self.records, self._column()
        named, picks = records.find("name", "id"), []
        for index, material in enumerate(printable(records.cells(column))):
            if is_missing(material):
                raise InputError(f"{records.where(index)} has no class in the column '{records.headings[column]}'.")
            name = material if named is None else records.rows[index].cells[named] or material
            picks.append(Pick(material, f"'{printable([name])[0]}' ({records.where(index).lower()})"))
        return picks

    def _column(self) -> int:
        """One that is headed as classes are; or else the first with words that repeat, or the only one with words."""
        records = self.records
        if self.class_column is not None:
            return records.require(self.class_column)
        if (column := records.find(*CLASS_HEADINGS)) is not None:
            return column
        worded = [column for column in range(len(records.headings)) if has_words(records.cells(column))]
        grouping = [column for column in worded if 1 < len(set(records.cells(column))) < len(records.rows)]
        named, folder = records.find("name"), records.find(FOLDER)
        if folder is not None and (named not in grouping or any(map(NO_CLASS.fullmatch, records.cells(named or 0)))):
            return folder
        if named is not None and named in (grouping or worded):
            return named
        if grouping or len(worded) == 1:
            return (grouping or worded)[0]
        raise InputError(
            f"No column names the materials. Give one as `class_column`; it has {some_of(records.headings, 12)}."
        )


def records_from_pixels(pixels: Mapping[Any, Any]) -> dict[str, list[Any]]:
    """Columns for a dict of materials, each with one (row, col) or a list of them."""
    columns: dict[str, list[Any]] = {"class": [], "row": [], "col": []}
    for material, given in pixels.items():
        try:
            places = np.atleast_2d(np.array(given, float))
        except (TypeError, ValueError):
            places = np.empty(0)
        if places.ndim != 2 or places.shape[1] != 2:
            raise InputError(f"The pixels of {material!r} must be a row and a column, or a list of such pairs.")
        for name, values in zip(columns, ([material] * len(places), *places.T), strict=True):
            columns[name].extend(values)
    return columns
