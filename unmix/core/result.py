"""What unmixing gives."""

from dataclasses import dataclass, replace

import numpy as np

from unmix.core.arrays import Array, Floats, Ints
from unmix.core.grid import Grid
from unmix.core.library import Library

UNUSED_CLASS = -1
NO_PIXEL = -2
"""In ``models``, which being integers has no NaN."""

LAYERS = ("abundances", "rmse", "scale", "models", "uncertainty", "excess", "colour")
SINGLE_BAND_LAYERS = ("rmse", "scale", "excess")


def empty_value(layer: str) -> float:
    return NO_PIXEL if layer == "models" else np.nan


@dataclass(frozen=True, eq=False)
class Example:
    """One pixel's spectrum beside the model's, on all the cube's bands."""

    label: str
    row: int
    col: int
    rmse: float
    observed: Floats
    modelled: Floats


@dataclass(frozen=True, eq=False)
class Result:
    """Maps with the pixels' own leading axes, and NaN where a pixel was left out."""

    abundances: Floats
    """Fractions, (..., materials)."""
    rmse: Floats
    """Reconstruction error, in the cube's physical units."""
    names: tuple[str, ...]
    library: Library
    """The spectra as they were used: on the cube's bands, in its units."""
    grid: Grid | None = None
    scale: Floats | None = None
    """Brightness relative to the spectra, where the model lets it vary."""
    models: Ints | None = None
    """MESMA's library row for each class, (..., classes): -1 for none, and -2 where there is no pixel."""
    uncertainty: Floats | None = None
    """A standard deviation for each fraction."""
    excess: Floats | None = None
    """With ``iterations``, each pixel's largest abundance difference from the optimum."""
    colour: Floats | None = None
    """Three of the cube's bands as red, green and blue, for figures."""
    examples: tuple[Example, ...] = ()
    """The best, a typical and the worst fit."""
    step: int = 1
    """A preview holds every so-manyth row and column."""
    notes: tuple[str, ...] = ()
    """What was left out or converted."""

    @property
    def layers(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in LAYERS if getattr(self, name) is not None}

    def on_map(self) -> "Result":
        """Place a result in sensor geometry, such as EMIT's, through its lookup table."""
        if self.grid is None or self.grid.lookup is None:
            return self
        lookup = self.grid.lookup
        placed = {name: lookup.place(values, empty_value(name)) for name, values in self.layers.items()}
        return replace(self, grid=lookup.grid, **placed)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<Result: abundances of shape {self.abundances.shape} for {', '.join(self.names)}>"
