"""A fitted model joined to a scene: all that a thread, or another machine, needs to unmix any window of it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unmix.data.bands import describe_bands
from unmix.data.cube import Cube
from unmix.data.library import Library
from unmix.data.maps import Tile
from unmix.data.outputs import Output
from unmix.models.base import FittedModel
from unmix.pipeline.fitted import StoredModel
from unmix.pipeline.verdict.tally import Tally
from unmix.prepare.extremes import Extremes
from unmix.prepare.pixels import Pixels
from unmix.prepare.screening.rules import ScreeningRules

TRUE_COLOUR_NM = (650, 550, 460)
COLOUR = Output("colour", ("red", "green", "blue"), role="picture")


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The cube that a window was cut from, which holds the neighbours of the pixels at its edge."""

    cube: Cube
    uncertainty: Cube | None
    origin: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Job:
    cube: Cube
    screen: ScreeningRules
    stored: StoredModel
    model: FittedModel
    """The stored one, for this cube's layout."""
    library: Library
    """As it is used, on the cube's bands and in its physical unit."""
    reflectance: float | None
    """What a reflectance of 1 is in that unit, if it is known."""
    unit: float
    """What the model's values are multiplied by, to be in that unit."""
    uncertainty: tuple[Cube, ScreeningRules] | None = None
    colour_bands: tuple[int, ...] = ()
    surroundings: Surroundings | None = None
    extremes: Extremes | None = None
    """What to look for in the same pass."""

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (*self.model.outputs, COLOUR) if self.colour_bands else self.model.outputs

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.cube.notes, *self.library.notes, *self.model.notes)

    @property
    def dropped_notes(self) -> list[str]:
        return [f"Left out {describe_bands(bands)}: {reason}." for reason, bands in self.screen.dropped.items()]

    @property
    def files(self) -> list[Path]:
        return [*self.cube.files, *self.library.files, *(self.uncertainty[0].files if self.uncertainty else ())]

    def tally(self, tile: Tile, poor_rmse: float) -> Tally:
        tally = Tally.of(tile, self.outputs, self.cube.grid, poor_rmse)
        if self.extremes and tile.stored is not None:
            pixels = Pixels(tile.stored, self.extremes.screen)
            pixels.status = tile.status
            tally.extremes = self.extremes.in_tile(pixels, tile.window, self.cube)
        return tally

    def in_surroundings(self, wide: Surroundings) -> "Job":
        screen = replace(self.screen, places=self.screen.places.moved(-wide.origin[0], -wide.origin[1]))
        stated = (wide.uncertainty, self.uncertainty[1]) if wide.uncertainty and self.uncertainty else None
        return replace(self, cube=wide.cube, screen=screen, uncertainty=stated, surroundings=None)

    def with_colour(self) -> "Job":
        """Also keep three bands for pictures: true colour where the cube has it, else spread over its range."""
        if not self.cube.has_neighbours:
            return self
        used = np.flatnonzero(self.screen.used)
        bands = [self.cube.bands.nearest(wavelength, self.screen.used, 60) for wavelength in TRUE_COLOUR_NM]
        spread = tuple(int(used[len(used) * share // 6]) for share in (4, 2, 1))
        return replace(self, colour_bands=spread if None in bands else tuple(band or 0 for band in bands))
