"""Each material's mean and area within polygons."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.grid import Grid, Window
from unmix.data.surface import Surface
from unmix.read.places.positions import Place, means_in, places_of, require_crs
from unmix.read.places.vectors import Vectors
from unmix.results.stack import SceneMaps, Stack, is_same_grid
from unmix.results.zone_files import require_writable, save_zones
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.files import reading
from unmix.utils.names import unused_name
from unmix.utils.settings import PathLike
from unmix.write.pyramid import TILE

DATE, SCENE, CLEAR, PIXELS, AREA, NO_RESULT = "date", "scene", "clear", "pixels", "area_m2", "no_result"


@dataclass(frozen=True, eq=False)
class Zones:
    """A table with a row for each polygon or, for a series, for each polygon and date. `zones` makes one.

    ``table["water"]`` is a column, and ``pandas.DataFrame(table.columns)`` the whole.

    Attributes
    ----------
    columns : dict of str to ndarray
        The polygons' own attributes, and for a series the ``date`` and the ``scene``. Then each material's mean
        under its name, and its area as ``<name> area_m2``. Then come the ``pixels`` and the ``area_m2`` that have a
        result, and the share of the polygon that has ``no_result``, whether it is left out or beyond the scene. A
        series ends with the share that is ``clear``.
    materials : tuple of str
        The names of the columns of means.
    features : ndarray
        Each row's polygon, by its position in the layer.
    """

    columns: dict[str, Any]
    materials: tuple[str, ...]
    features: Any
    _layer: Vectors
    _inputs: tuple[Path, ...]

    def __getitem__(self, column: str) -> Any:
        return self.columns[column]

    def __len__(self) -> int:
        return len(self.features)

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the table.

        Parameters
        ----------
        path : path
            Ending in ``.csv``, or in ``.gpkg`` for a GeoPackage with the polygons.
        overwrite : bool, default False
            Replace a file of that name, or only the layer ``zones`` of a GeoPackage. The polygons, results and their
            inputs are never replaced.

        Returns
        -------
        Path
            The file.

        Raises
        ------
        UnmixError
            If the file exists or cannot be written.
        """
        file = Path(os.fspath(path)).expanduser()
        require_writable(file, self._layer.files, self._inputs, overwrite)
        return save_zones(file, self.columns, self._layer, self.features)


def zonal_table(stack: Stack, layer: Vectors) -> Zones:
    """A series has a row for each date. Tiles are added up."""
    is_series = stack.is_series
    times, materials = stack.by_date() if is_series else [stack], _names_in(stack)
    with reading(layer.files[0]):
        if not layer.parts("Polygon"):
            raise InputError("It holds no polygons.")
        places = _Places(layer)
        totals = np.array([_totals(own, materials, places) for own in times])
        if not (overlaps := totals[:, -1] > 0).any():
            raise InputError("No polygon lies inside the results. Check its position and its coordinate system.")
    labels = [(own.scenes[0].day, " ".join(scene.name for scene in own.scenes)) for own in times]
    for name, day in stack.unclear.items() if is_series else ():
        if day not in dict(labels):  # it has rows without values
            labels.append((day, name))
    empty = len(labels) - len(times)
    totals, overlaps = np.pad(totals, [(0, empty), (0, 0), (0, 0)]), np.vstack([overlaps, *[overlaps.any(0)] * empty])
    order = sorted(range(len(labels)), key=lambda time: labels[time][0] or date.max)
    # A polygon that lies in no scene still gets a row, without values.
    rows = [(row, time) for row, met in enumerate(overlaps.T) for time in [own for own in order if met[own]] or [0]]
    features, at = np.transpose(rows)
    columns = _columns(totals[at, :, features].T, materials)

    first: dict[str, Any] = {}
    if is_series:
        days, names = zip(*(labels[time] if overlaps[time, row] else (None, "") for row, time in rows), strict=True)
        first = {DATE: [day and day.isoformat() for day in days]} if any(days) else {}
        first = {unused_name(key, columns): np.array(own, object) for key, own in (first | {SCENE: names}).items()}
        columns[unused_name(CLEAR, columns)] = np.minimum(totals[at, -2, features], 1).round(6)
    own_fields = dict.fromkeys(field for feature in layer.features for field in feature.attributes)
    attributes: dict[str, Any] = {}
    for field in own_fields:
        values = [layer.features[feature].attributes.get(field) for feature in features]
        attributes[unused_name(field, [*columns, *first, *attributes])] = _typed(values)
    if not own_fields:
        attributes[unused_name("zone", columns)] = features + 1
    return Zones(attributes | first | columns, materials, features, layer, tuple(stack.files))


def _names_in(stack: Stack) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for scene in stack.scenes for name in scene.names))


def _columns(totals: Floats, materials: Sequence[str]) -> dict[str, Any]:
    *amounts, area, pixels, clear, _ = totals
    means = np.array(amounts[: len(materials)]) / np.where(clear > 0, clear, np.nan)
    columns: dict[str, Any] = dict(zip(materials, means, strict=True))
    further = [*(f"{name} {AREA}" for name in materials), PIXELS, AREA, NO_RESULT]
    values = [*amounts[len(materials) :], pixels, area, np.clip(1 - clear, 0, 1).round(6)]
    return columns | {unused_name(name, columns): own for name, own in zip(further, values, strict=True)}


def _typed(values: Sequence[Any]) -> Any:
    are_numbers = all(isinstance(value, bool | int | float) for value in values)
    return np.array(values) if are_numbers else np.array([None if own is None else str(own) for own in values], object)


class _Places:
    """The polygons on any grid. Those on the last one are kept, since the dates of a series share it."""

    def __init__(self, layer: Vectors) -> None:
        self._layer, self._grid, self._places = layer, Grid((0, 0)), list[Place]()

    def on(self, grid: Grid) -> list[Place]:
        if grid.transform is None:
            raise InputError("The results have no position on the map, so polygons cannot be laid on them.")
        if not is_same_grid(grid, self._grid):
            require_crs(self._layer, grid)
            self._places = [own if own.polygons else Place(own.points[:0]) for own in places_of(self._layer, grid)]
            self._grid = grid
        return self._places


def _totals(tiles: Stack, materials: Sequence[str], places: _Places) -> Floats:
    """(sums, polygons), which add up over tiles since ground that several have counts for each only in part.

    They are each material's share of the polygon and its area; the area, the pixels and the share that have a result;
    and last the size within the scenes.
    """
    totals: Any = 0
    for index, scene in enumerate(tiles.scenes):
        own = places.on(scene.grid)
        others = (
            [tiles.scenes[other] for one, other, _ in tiles.overlaps if one == index] if len(tiles.scenes) > 1 else []
        )
        read = partial(_weighted, scene, others, materials)
        means, inside, pixels = means_in(Surface(scene.grid, 2 * len(materials) + 2, read, (TILE, TILE)), own)
        has_areas = scene.grid.pixel_areas(Window(0, 0, 1, 1)) is not None
        shares, areas = np.split(np.nan_to_num(means.T) * pixels, 2)
        sizes = np.array([place.size or np.inf for place in own])
        areas = areas if has_areas else areas * np.nan
        totals = totals + np.vstack([shares[:-1] / sizes, areas, shares[-1], shares[-1] / sizes, inside])
    return np.asarray(totals)


def _weighted(scene: SceneMaps, others: Sequence[SceneMaps], materials: Sequence[str], window: Window) -> Floats:
    """The fractions and a 1, and then the same as areas. A material that the scene lacks is 0."""
    values = dict(zip(scene.names, scene.read("abundances", window).astype(np.float64), strict=True))
    nothing = 0 * values[scene.names[0]]
    times_seen = 1 + sum(~np.isnan(other.read_on(scene.grid, "abundances", window)[0]) for other in others)
    shares = np.array([*(values.get(name, nothing) for name in materials), nothing + 1]) / times_seen
    areas = scene.grid.pixel_areas(window)
    return np.concatenate([shares, shares * (0 if areas is None else areas)]).transpose(1, 2, 0)
