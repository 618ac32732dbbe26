"""Where extracted endmembers came from, and why there are so many."""

from dataclasses import dataclass, field

import numpy as np

from unmix.utils.arrays import Floats, Ints


@dataclass(frozen=True)
class Match:
    """A library spectrum, and its angle in degrees to an endmember."""

    name: str
    angle: float
    spectrum: Floats = field(compare=False, repr=False)
    """On the cube's bands, and scaled to the endmember's brightness."""


@dataclass(frozen=True, eq=False)
class Origin:
    """Where an extracted endmember came from, and how sure it is."""

    pixels: Ints
    """Row and column of each source pixel, the closest to the endmember first."""
    positions: Floats | None = None
    """Their map coordinates (x, y)."""
    scenes: Ints | None = None
    """In a batch, the number of the cube that each lies in."""
    variation: float = 0.0
    """The typical angle in degrees between the endmember and its counterpart from another start or half the pixels."""
    hint: str | None = None
    matches: tuple[Match, ...] = ()
    support: int = 0
    """How many pixels the spectrum rests on, or 0 if unknown. A vertex placed by faces rests on more than it lists."""


@dataclass(frozen=True)
class CountTrial:
    """What so many endmembers achieve."""

    endmembers: int
    rmse: float
    scaled_rmse: float
    """With each pixel's brightness free."""
    variation: float
    """The typical angle in degrees by which the least stable endmember differs between starts or halves."""


@dataclass(frozen=True)
class Count:
    """A number of materials, with the evidence for it."""

    endmembers: int
    reason: str
    curve: tuple[CountTrial, ...]
    noise: float


NO_ORIGIN = Origin(np.empty((0, 2), int))
"""Of a spectrum that joined the endmembers from a library."""
