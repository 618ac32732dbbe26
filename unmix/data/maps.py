"""Hold what unmixing gives: the results for a tile, and the maps of a whole scene."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.grid import Grid, Window
from unmix.data.library import Library, classes_of
from unmix.data.outputs import Output, fraction_names
from unmix.data.record import RunRecord
from unmix.utils.arrays import Array, Bools, Floats, Ints
from unmix.utils.names import require_name


@dataclass(frozen=True, eq=False)
class Tile:
    """The results for a small rectangle of pixels, which are solved together.

    Attributes
    ----------
    window : Window
        The tile's place in the cube, without the halo.
    layers : dict of str to ndarray
        Each output as (bands, pixels), in the cube's unit, with its no-data value where a pixel is left out.
    status : ndarray
        Each pixel's `Status`, which says why it was left out.
    stored : ndarray or None
        The (rows, cols, bands) values that the tile was unmixed from, as the file stores them.
    """

    window: Window
    layers: dict[str, Array]
    status: Array
    stored: Array | None = None


@dataclass(frozen=True, eq=False)
class Example:
    """One pixel's spectrum beside the model's, on all the cube's bands."""

    label: str
    row: int
    col: int
    rmse: float
    observed: Floats
    modelled: Floats


def as_layer(output: Output, values: Array) -> Array:
    """Turn (..., bands) values into a layer of `Maps`, which has no last axis if its output names no bands."""
    if output.bands:
        return values
    return values[..., 0]


def materials_among(names: tuple[str, ...], library: Library) -> tuple[str, ...]:
    """Keep the names of fractions that are classes of the library. If none is, all count as materials."""
    classes = set(classes_of(library))
    materials = tuple(name for name in names if name in classes)
    if not materials:
        return names
    return materials


@dataclass(frozen=True, eq=False)
class Maps:
    """The arrays of a `Result`, which documents the fields. They are all that writers and figures need."""

    layers: Mapping[str, Array]
    outputs: tuple[Output, ...]
    library: Library
    grid: Grid | None = None
    labels: tuple[str, ...] | None = None
    examples: tuple[Example, ...] = ()
    step: int = 1
    notes: tuple[str, ...] = ()
    record: RunRecord = field(default_factory=lambda: RunRecord())

    @property
    def abundances(self) -> Floats:
        """The fractions, as (..., materials)."""
        return self.layers["abundances"]

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each fraction."""
        return fraction_names(self.outputs)

    @property
    def materials(self) -> tuple[str, ...]:
        """The names of the fractions, without any that is no material, such as MESMA's shade."""
        return materials_among(self.names, self.library)

    @property
    def has_source_pixels(self) -> bool:
        """Whether the endmembers were extracted from this very scene, so that their origins lie on these maps."""
        return isinstance(self.library, Endmembers) and bool(self.record.get("library", {}).get("from_this_scene"))

    @property
    def rmse(self) -> Floats:
        """The reconstruction error, in the cube's physical units."""
        return self.layers["rmse"]

    @property
    def uncertainty(self) -> Floats | None:
        """A standard deviation for each fraction, if there are error bars."""
        return self.layers.get("uncertainty")

    @property
    def shade(self) -> Floats | None:
        """The part of each pixel that is in shade, where the model has shade."""
        return self.layers.get("shade")

    @property
    def scale(self) -> Floats | None:
        """Brightness relative to the spectra, where the model lets it vary."""
        return self.layers.get("scale")

    @property
    def models(self) -> Ints | None:
        """MESMA's library row for each class, as (..., classes): -1 for none, and -2 where there is no pixel."""
        return self.layers.get("models")

    @property
    def excess(self) -> Floats | None:
        """With ``iterations``, each pixel's largest abundance difference from the optimum."""
        return self.layers.get("excess")

    @property
    def valid(self) -> Bools:
        """Where a pixel held a spectrum, even if no model fitted it."""
        valid = np.isfinite(self.rmse)
        for output in self.outputs:
            if output.role == "index":
                values = self.layers[output.name]
                if output.bands:
                    values = values[..., 0]
                valid = valid | (values != output.nodata)
        return np.asarray(valid)

    def __getitem__(self, name: str) -> Array:
        if name not in self.names and name in self.layers:
            return self.layers[name]
        return self.abundances[..., self.names.index(require_name(name, self.names))]

    def __contains__(self, name: object) -> bool:
        return name in self.names or name in self.layers

    __iter__ = None  # Python would otherwise iterate by calling __getitem__ with 0, 1, 2 and so on.

    def on_map(self) -> Self:
        """Place a result in sensor geometry, such as EMIT's, through its lookup table.

        Returns
        -------
        Result
            The result on the map's grid, or itself if it has no lookup table.
        """
        if self.grid is None or self.grid.lookup is None:
            return self
        lookup = self.grid.lookup
        placed = {output.name: lookup.place(self.layers[output.name], output.nodata) for output in self.outputs}
        return replace(self, grid=lookup.grid, layers=placed)

    def __repr__(self) -> str:
        return f"<Result: abundances of shape {self.abundances.shape} for {', '.join(self.names)}>"
