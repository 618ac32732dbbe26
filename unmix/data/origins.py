"""Record where extracted endmembers came from, and why there are so many of them.

Stored models and the files beside saved libraries hold these fields by name.
"""

from dataclasses import dataclass, field

import numpy as np

from unmix.utils.arrays import Floats, Ints


@dataclass(frozen=True)
class Match:
    """A library spectrum that resembles an endmember."""

    name: str
    angle: float
    """The spectral angle between the two, in degrees."""
    spectrum: Floats = field(compare=False, repr=False)
    """The library spectrum on the cube's bands, scaled to the endmember's brightness."""


@dataclass(frozen=True, eq=False)
class Origin:
    """Where an extracted endmember came from, and how certain its spectrum is."""

    pixels: Ints
    """The row and column of each source pixel as (pixels, 2). The pixel closest to the endmember comes first."""
    positions: Floats | None = None
    """The map coordinates (x, y) of those pixels."""
    scenes: Ints | None = None
    """In a batch, the number of the cube in which each of those pixels lies."""
    variation: float = 0.0
    """The typical angle in degrees between the endmember and its counterpart from another start or half the pixels."""
    hint: str | None = None
    """The kind of material that the spectrum's shape suggests."""
    matches: tuple[Match, ...] = ()
    """The spectra of a library that resemble the endmember."""
    support: int = 0
    """How many pixels the spectrum rests on, or 0 if that is not known.

    A vertex that was placed by the faces of the simplex rests on more pixels than ``pixels`` lists.
    """
    doubt: float = 0.0
    """How far fractions may be off because the endmember need not be a material: a standard deviation at one half."""


NO_ORIGIN = Origin(np.empty((0, 2), int))
"""The origin of a spectrum that joined the endmembers from a library."""


@dataclass(frozen=True)
class CountTrial:
    """How well one number of endmembers explains a scene."""

    endmembers: int
    """The number that was tried."""
    rmse: float
    scaled_rmse: float
    """The RMSE when each pixel's brightness is free."""
    variation: float
    """The typical angle in degrees by which the least stable endmember differs between starts or halves."""


@dataclass(frozen=True)
class Count:
    """The estimated number of materials in a scene, with the evidence for it."""

    endmembers: int
    """The number that was chosen."""
    reason: str
    """The words that tell the user why."""
    curve: tuple[CountTrial, ...]
    """A trial for each number that was tried."""
    noise: float
    """The scene's noise, on the scale of an RMSE."""
