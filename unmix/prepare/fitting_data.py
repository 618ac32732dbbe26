"""Describe the pixels that a model is fitted to, whether they are one scene's or were pooled from several."""

from dataclasses import dataclass, replace

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, cube_from_array
from unmix.prepare.extremes import Extremes
from unmix.prepare.pixel_sample import PixelSample
from unmix.prepare.screening.rules import ScreeningRules
from unmix.prepare.screening.survey import ScreenedSample
from unmix.prepare.units.encodings import UnitEvidence
from unmix.utils.arrays import Bools, Floats
from unmix.utils.workers import Workers


@dataclass(frozen=True, eq=False, kw_only=True)
class FittingData:
    """Screened pixels and what is known of their unit: all that `align`, `reconcile_units` and `Problem` need.

    A `PreparedScene` is one, and adds what a run needs to read every pixel. A batch fits one model to pixels from all
    its cubes, and makes one with `from_pooled_pixels`.
    """

    cube: Cube
    """The pixels to fit. For a scene, these are the pixels that the user's mask and window leave."""
    survey: ScreenedSample
    """A sample of the valid pixels of ``cube``, and the rules that tell which pixels and bands are valid."""
    whole_survey: ScreenedSample
    """The same before the user's mask and window were applied. Without those, it is ``survey`` itself."""
    units: UnitEvidence
    """What the data itself says about its unit."""
    as_given: bool = False
    """Whether the numbers are taken as they are, with no screening and no check of units."""
    uncertainty: Cube | None = None
    """The standard deviation of each value of ``cube``, if the user stated it."""
    declared_gain: float = 1.0
    """The mean gain that the file declares. The survey's gain differs if the user or the sensor gave another."""

    @staticmethod
    def from_pooled_pixels(
        pixels: Floats, *, bands: Bands, used: Bools, units: UnitEvidence, has_neighbours: bool
    ) -> "FittingData":
        """Wrap (pixels, used bands) physical values from several cubes, which are screened and in one unit already.

        ``has_neighbours`` tells whether the cubes are images, so that the model may look at a pixel's neighbours.
        """
        values = np.full((len(pixels), bands.count), np.nan)
        values[:, used] = pixels
        cube = cube_from_array(values[None] if has_neighbours else values)
        survey = ScreenedSample(
            screen=ScreeningRules(used, cube.encoding),
            sample=PixelSample(values, np.arange(len(values))),
            complete=True,
            shares={},
        )
        return FittingData(
            cube=replace(cube, bands=bands),
            survey=survey,
            whole_survey=survey,
            units=replace(units, notes=()),  # each cube's own results have its notes
        )

    def find_extremes(self, search: Extremes, stage: str) -> PixelSample:
        """Return the pixels that score highest in a search, from a pass over every pixel."""
        return search.in_cube(self.cube, Workers(1), stage)
