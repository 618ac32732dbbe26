"""Each material's mean and area within polygons."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unmix.assess.estimates import Estimates
from unmix.assess.zone_files import require_writable, save_zones
from unmix.core.arrays import Floats
from unmix.core.errors import InputError
from unmix.core.files import reading
from unmix.core.names import unused_name
from unmix.core.settings import PathLike
from unmix.data.grid import Window
from unmix.data.surface import Surface
from unmix.formats.places import Place, means_in, places_of, require_crs
from unmix.formats.vectors import Vectors

SCENE, PIXELS, AREA, NO_RESULT = "scene", "pixels", "area_m2", "no_result"


@dataclass(frozen=True, eq=False)
class Zones:
    """A table with a row for each polygon or, for a batch, for each polygon and scene that overlap. `zones` makes one.

    ``table["water"]`` is a column, and ``pandas.DataFrame(table.columns)`` the whole.

    Attributes
    ----------
    columns : dict of str to ndarray
        The polygons' own attributes, and for a batch the ``scene``. Then each material's mean under its name, and its
        area as ``<name> area_m2``. Last are the ``pixels`` and the ``area_m2`` that have a result, and the share of
        the polygon that has ``no_result``, whether it is left out or beyond the scene.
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


@dataclass(frozen=True, eq=False)
class _InPolygons:
    """For every polygon, in one scene."""

    means: dict[str, Floats]
    areas: dict[str, Floats]
    pixels: Floats
    area: Floats
    no_result: Floats
    overlaps: Any
    inputs: tuple[Path, ...]

    def columns(self, materials: Sequence[str]) -> Floats:
        """Means, areas and the rest, as (columns, polygons). A material that the scene lacks is 0 in its results."""
        means = [self.means.get(name, 0 * next(iter(self.means.values()))) for name in materials]
        areas = [self.areas.get(name, 0 * self.area) for name in materials]
        return np.array([*means, *areas, self.pixels, self.area, self.no_result])


def zonal_table(scenes: Iterable[tuple[str | None, Estimates]], layer: Vectors) -> Zones:
    """A single run is one scene with no name."""
    with reading(layer.files[0]):
        if not layer.parts("Polygon"):
            raise InputError("It holds no polygons.")
        totals = {name: _totals(estimates, layer) for name, estimates in scenes}
        if not any(own.overlaps.any() for own in totals.values()):
            raise InputError("No polygon lies inside the results. Check its position and its coordinate system.")
    # A polygon that lies in no scene still gets a row, without values.
    rows = [
        (feature, name)
        for feature in range(len(layer.features))
        for name in [name for name, own in totals.items() if own.overlaps[feature]] or [next(iter(totals))]
    ]
    materials = tuple(dict.fromkeys(material for own in totals.values() for material in own.means))
    tables = {name: own.columns(materials) for name, own in totals.items()}
    numbers = np.column_stack([tables[name][:, feature] for feature, name in rows])
    columns: dict[str, Any] = dict(zip(materials, numbers, strict=False))
    further = [*(f"{name} {AREA}" for name in materials), PIXELS, AREA, NO_RESULT]
    columns |= {unused_name(name, columns): own for name, own in zip(further, numbers[len(materials) :], strict=True)}

    features, first = np.array([feature for feature, _ in rows]), {}
    own_fields = dict.fromkeys(field for feature in layer.features for field in feature.attributes)
    if None not in totals:
        names = [name if totals[name].overlaps[feature] else "" for feature, name in rows]
        first[unused_name(SCENE, columns)] = np.array(names, object)
    attributes: dict[str, Any] = {}
    for field in own_fields:
        values = [layer.features[feature].attributes.get(field) for feature in features]
        attributes[unused_name(field, [*columns, *first, *attributes])] = _typed(values)
    if not own_fields:
        attributes[unused_name("zone", columns)] = features + 1
    inputs = tuple(path for own in totals.values() for path in own.inputs)
    return Zones(attributes | first | columns, materials, features, layer, inputs)


def _typed(values: Sequence[Any]) -> Any:
    are_numbers = all(isinstance(value, bool | int | float) for value in values)
    return np.array(values) if are_numbers else np.array([None if own is None else str(own) for own in values], object)


def _totals(estimates: Estimates, layer: Vectors) -> _InPolygons:
    grid, names = estimates.grid, estimates.result.names
    if not estimates.is_image or grid.transform is None:
        raise InputError("The results have no position on the map, so polygons cannot be laid on them.")
    require_crs(layer, grid)

    def read(window: Window) -> Floats:
        fractions, areas = estimates.read("abundances", window).astype(np.float64), grid.pixel_areas(window)
        areas = np.where(np.isnan(fractions[..., :1]), np.nan, np.nan if areas is None else areas[..., None])
        return np.concatenate([fractions, fractions * areas, areas], axis=-1)

    places = [place if place.polygons else Place(place.points[:0]) for place in places_of(layer, grid)]
    means, inside, pixels = means_in(Surface(grid, 2 * len(names) + 1, read, estimates.chunk), places)
    sizes = np.array([place.size for place in places], float)
    has_areas = grid.pixel_areas(Window(0, 0, 1, 1)) is not None
    *areas, area = np.where(pixels > 0, means[:, len(names) :].T * pixels, 0.0 if has_areas else np.nan)
    # The parts of pixels come in single precision.
    no_result = np.clip(1 - pixels / np.where(sizes > 0, sizes, np.inf), 0, 1).round(6)
    mean_of, area_of = (dict(zip(names, values, strict=False)) for values in (means.T, areas))
    return _InPolygons(mean_of, area_of, pixels, area, no_result, inside > 0, estimates.inputs)
