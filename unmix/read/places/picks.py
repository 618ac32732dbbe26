"""Find the pixels of picks: places that each show one pure material.

Picks are points, polygons, a table of pixels or coordinates, or a raster of labels. They are read like any other known
places, and differ only in that their pixels are wanted, and not their fractions.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from unmix.data.cube import Cube
from unmix.data.grid import Grid, Window
from unmix.data.surface import Surface
from unmix.read.places.class_column import find_class_column, labels_in
from unmix.read.places.known_fractions import UNLABELLED_NAMES
from unmix.read.places.label_rasters import choose_legend, class_fractions, scan_values, values_of
from unmix.read.places.legends import read_legends
from unmix.read.places.opening import open_known_raster
from unmix.read.places.positions import (
    CoveredPixels,
    Place,
    find_position_columns,
    places_at_coordinates,
    places_at_pixels,
    places_of,
    require_crs,
)
from unmix.read.places.records import Records, records_of
from unmix.read.regridding import averaged, both_on_map, part_under
from unmix.utils.arrays import Floats, Ints, choose_evenly
from unmix.utils.cells import is_missing
from unmix.utils.class_pairing import key_of
from unmix.utils.errors import InputError
from unmix.utils.files import reading
from unmix.utils.names import printable, quote_names

MOST_PIXELS = 400  # of one class
MAX_CLASSES = 100  # in a raster of labels
FULL_COVERAGE = 0.9
"""A pixel that a place covers by this share is as good as one that it covers wholly."""
COVERAGE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Pick:
    """One picked place, or one class of a raster of labels."""

    material: str
    name: str
    """How messages refer to the pick."""
    group: str = ""
    """The pick's name in a table of named groups, if it comes from one."""


class Picks(ABC):
    """Places that stand for materials."""

    files: tuple[Path, ...]
    class_column: str | None

    @abstractmethod
    def pixels(self, grid: Grid) -> Iterator[tuple[Pick, Ints]]:
        """Yield each pick with the flat indices of its pixels in a cube. A pick outside the cube has none."""

    def naming_its_file(self) -> AbstractContextManager[None]:
        """Return a context in which errors begin with the name of the picks' file, if there is one."""
        if self.files:
            return reading(self.files[0])
        return nullcontext()


@dataclass(frozen=True, eq=False)
class PickedPlaces(Picks):
    """Picks that are shapes, or the rows of a table."""

    records: Records
    files: tuple[Path, ...]
    class_column: str | None

    def __post_init__(self) -> None:
        self._picks()  # so that a missing column shows before any time is spent on the cube

    @classmethod
    def from_pixels(cls, pixels: Mapping[Any, Any]) -> "PickedPlaces":
        """Make picks from a dict of materials, each with one (row, col) or a list of them."""
        columns: dict[str, list[Any]] = {"class": [], "row": [], "col": []}
        for material, material_pixels in pixels.items():
            for row, col in _as_pixel_pairs(material, material_pixels):
                columns["class"].append(material)
                columns["row"].append(row)
                columns["col"].append(col)
        return cls(records_of(columns), files=(), class_column=None)

    def pixels(self, grid: Grid) -> Iterator[tuple[Pick, Ints]]:
        """Yield each row's pick with the flat indices of its pixels in a cube."""
        places, grid = self._places(grid)
        for pick, place in zip(self._picks(), places, strict=True):
            selection = _FullestPixels(grid)
            for pixels in place.pixels(grid.on_map.shape):
                selection.add(pixels)
            yield pick, selection.indices

    def _places(self, grid: Grid) -> tuple[list[Place], Grid]:
        """Return each row's place, and the grid to read them on. Rows and columns bypass a cube's lookup table."""
        records = self.records
        if records.vectors is not None:
            require_crs(records.vectors, grid.on_map)
            return places_of(records.vectors, grid.on_map), grid
        position = find_position_columns(records, grid.on_map)
        assert position is not None  # or else the table would have been read as a library
        if not position.in_pixels:
            return places_at_coordinates(records, position, grid.on_map), grid
        cols, rows = np.floor(records.numbers(position.columns)).T
        is_known = np.isfinite(cols) & np.isfinite(rows)
        return places_at_pixels(cols, rows, is_known), Grid(grid.shape)

    def _picks(self) -> list[Pick]:
        """Return each row's material, and its name for messages."""
        records = self.records
        column = find_class_column(records, self.class_column, range(len(records.headings)))
        if column is None:
            raise InputError(
                "No column names the materials. Give one of these as `class_column`: "
                f"{quote_names(records.headings, 12)}."
            )
        materials = labels_in(records, column)
        name_column = records.find("name", "id")
        names = materials if name_column is None else printable(records.cells(name_column))
        picks = []
        for row, (material, name) in enumerate(zip(materials, names, strict=True)):
            if is_missing(material):
                raise InputError(f"{records.where(row)} has no class in the column '{records.headings[column]}'.")
            shown_name = name if name else material
            picks.append(Pick(material, f"'{shown_name}' ({records.where(row).lower()})"))
        return picks


def _as_pixel_pairs(material: Any, pixels: Any) -> Floats:
    """Return one (row, col), or a list of them, as a (pixels, 2) array."""
    try:
        pairs = np.atleast_2d(np.array(pixels, float))
    except (TypeError, ValueError):
        pairs = np.empty(0)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError(f"The pixels of {material!r} must be a row and a column, or a list of such pairs.")
    return pairs


@dataclass(frozen=True, eq=False)
class PickedLabels(Picks):
    """Picks that are the classes of a raster of labels."""

    files: tuple[Path, ...]
    class_column: str | None

    def pixels(self, grid: Grid) -> Iterator[tuple[Pick, Ints]]:
        """Yield each class's pick with the flat indices of its pixels in a cube."""
        with open_known_raster(self.files[0]) as raster:
            if raster.bands.good[1:].any():  # an alpha band may follow the first
                raise InputError(
                    f"The file is not a spectral library. A raster of labels must have 1 band, not {raster.shape[2]}."
                )
            labels = values_of(raster, bands=np.array([0]))
            if not both_on_map(raster.grid, grid):  # they have one size, and are matched pixel by pixel
                grid = Grid(raster.grid.shape, Affine.identity())
                labels = replace(labels, grid=grid)
            under_cube = part_under(grid.on_map.whole, grid.on_map, labels.grid)
            if under_cube is None:
                return
            materials = self._materials(raster, labels, under_cube)
            selections = _fullest_pixels_of_codes(labels, list(materials), grid)
        for (code, material), selection in zip(materials.items(), selections, strict=True):
            yield Pick(material, f"'{material}' (value {code})"), selection.indices

    def _materials(self, raster: Cube, labels: Surface, within: Window) -> dict[int, str]:
        """Return the material of each code that occurs in a window. 0 and less are unlabelled, unless named."""
        legend = choose_legend(read_legends(raster.files), self.class_column)
        codes = scan_values(labels, within, bands=[0]).codes
        if codes is None or len(codes) > MAX_CLASSES:
            raise InputError(
                "The file is not a spectral library. "
                f"A raster of labels may have at most {MAX_CLASSES} different values, which must be whole numbers."
            )
        materials = {}
        for code in codes:
            if code not in legend:
                if code > 0:
                    materials[code] = f"class {code}"
            elif key_of(legend[code]) not in UNLABELLED_NAMES:
                materials[code] = legend[code]
        if not materials:
            raise InputError("The raster has no labelled pixel where the cube lies.")
        return materials


def _fullest_pixels_of_codes(labels: Surface, codes: Sequence[int], grid: Grid) -> list["_FullestPixels"]:
    """Select, for each code of a raster of labels, the pixels of a cube that the code covers best."""
    fractions = class_fractions(labels, codes, groups=[[index] for index in range(len(codes))])
    selections = [_FullestPixels(grid) for _ in codes]
    for window, means, labelled_shares in averaged(fractions, grid.on_map, grid.on_map.whole):
        coverages = np.nan_to_num(means) * labelled_shares
        for index, selection in enumerate(selections):
            coverage = coverages[..., index]
            rows, cols = np.nonzero(coverage)
            selection.add(CoveredPixels(rows + window.row, cols + window.col, coverage[rows, cols]))
    return selections


class _FullestPixels:
    """A bounded number of a place's pixels: those that it nearly fills or, if there are none, its fullest.

    Which pixels are kept does not depend on the order in which they are added.
    """

    def __init__(self, grid: Grid) -> None:
        self.indices: Ints = np.empty(0, np.int64)
        """Flat indices into the cube."""
        self._coverage: Floats = np.empty(0)
        self._grid = grid

    def add(self, cells: CoveredPixels) -> None:
        """Consider some more cells of the map. They differ from the cube's pixels if it has a lookup table."""
        if self._grid.lookup:
            new_indices = self._grid.lookup.index[cells.rows, cells.cols].astype(np.int64)
        else:
            new_indices = cells.rows * self._grid.shape[1] + cells.cols
        shows_pixel = new_indices >= 0
        indices = np.append(self.indices, new_indices[shows_pixel])
        coverage = np.append(self._coverage, np.minimum(cells.coverage[shows_pixel], FULL_COVERAGE))

        least_coverage = max(coverage.max(initial=0) - COVERAGE_TOLERANCE, COVERAGE_TOLERANCE)
        fullest = np.flatnonzero(coverage >= least_coverage)
        kept = fullest[choose_evenly(indices[fullest], MOST_PIXELS)]
        self.indices = indices[kept]
        self._coverage = coverage[kept]
