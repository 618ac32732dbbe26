"""What is left out of a cube: which bands, and how to tell the pixels that hold no data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from unmix.data.cube import Encoding
from unmix.data.grid import Window
from unmix.data.quality import Flags
from unmix.kernels import screening
from unmix.utils.arrays import Array, Bools, Floats


class Status(IntEnum):
    """Why a pixel is left out."""

    VALID = screening.VALID
    MISSING = screening.MISSING
    FILL = screening.FILL
    MASKED = 3
    SATURATED = screening.SATURATED
    DEAD = screening.DEAD
    # By a quality layer. The names are those of `REASONS`.
    NO_DATA, DEFECTIVE, CLOUD, CIRRUS, SHADOW, NEAR_CLOUD, HAZE, SNOW, WATER, FLAGGED = range(6, 16)


STATUS_REASONS = {
    Status.MISSING: "ignore value or NaN",
    Status.FILL: "undeclared fill",
    Status.SATURATED: "saturated",
    Status.DEAD: "a band is dead or has dropped to zero",
    Status.MASKED: "outside the mask",
    Status.NO_DATA: "no data",
    Status.DEFECTIVE: "defective",
    Status.CLOUD: "cloud",
    Status.CIRRUS: "cirrus",
    Status.SHADOW: "cloud shadow",
    Status.NEAR_CLOUD: "beside a cloud",
    Status.HAZE: "haze or aerosol",
    Status.SNOW: "snow",
    Status.WATER: "water",
    Status.FLAGGED: "another flag",
}


def with_reasons(status: Array, reasons: Mapping[str, Bools]) -> Array:
    """Give each pixel the first of some reasons that applies to it, in place of the status that it has."""
    for reason, pixels in reversed(list(reasons.items())):
        status = np.where(pixels, np.uint8(Status[reason.upper()]), status)
    return status


def _none() -> Floats:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class FillRule:
    """What undeclared fill looks like in stored values; see `find_fill`."""

    flat_from: float
    negative_from: float
    patterns: Floats


@dataclass(frozen=True, eq=False)
class PixelRules:
    """Single stored values that are no measurement. They hold for every pixel, whether or not the sample met one."""

    markers: Floats = field(default_factory=_none)
    """Negative values that stand for no data. With any of them, so does an absurdly large value."""
    ceilings: Floats = field(default_factory=_none)
    """A pixel whose largest value is one of these is saturated."""
    flat_top_from: float = np.inf
    """So is one whose largest value is at least this, and is the same in three bands in a row."""
    brightest_beside_zero: Floats | None = None
    """(2, bands): a zero is a dropout if the used band before it, or after it, is brighter than this."""

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Between these, only a zero can break a rule."""
        high = min(self.ceilings.min(initial=screening.HUGE), self.flat_top_from)
        return float(self.markers.max(initial=-screening.HUGE)), float(high)


@dataclass(frozen=True, eq=False)
class Places:
    """Pixels that are left out for where they lie."""

    dead_columns: Bools | None = None
    packed_fill: Array | None = None
    """One bit for each pixel."""
    origin: tuple[int, int] = (0, 0)

    def __bool__(self) -> bool:
        return self.dead_columns is not None or self.packed_fill is not None

    def moved(self, rows: int, cols: int) -> "Places":
        """The same for a part of the cube that begins at this row and column."""
        return replace(self, origin=(self.origin[0] + rows, self.origin[1] + cols))

    def status(self, rows: Array, cols: Array) -> Array:
        rows, cols = np.broadcast_arrays(rows + self.origin[0], cols + self.origin[1])
        status = np.zeros(rows.shape, np.uint8)
        if self.dead_columns is not None:
            status[self.dead_columns[cols]] = Status.DEAD
        if self.packed_fill is not None:
            status[bits_at(self.packed_fill, rows, cols)] = Status.FILL
        return status

    def status_in(self, window: Window) -> Array | None:
        return self.status(*np.ogrid[window.slices]) if self else None


def bits_at(packed: Array, rows: Array, cols: Array) -> Bools:
    return np.asarray((packed[rows, cols // 8] >> (7 - cols % 8)) & 1 == 1)


@dataclass(frozen=True, eq=False)
class ScreeningRules:
    used: Bools
    encoding: Encoding
    ignored: float = np.nan
    """The declared ignore value, as stored."""
    fill: FillRule | None = None
    rules: PixelRules | None = None
    finds_fill: bool = False
    """Whether undeclared fill is looked for."""
    places: Places = field(default_factory=Places)
    dropped: dict[str, list[int]] = field(default_factory=dict)
    """For each reason, the bands that it removed, counted from 1."""
    flags: Flags | None = None
    """Those of a quality layer that lies among the bands."""

    @classmethod
    def plain(cls, count: int) -> Self:
        """For physical values in which every band counts."""
        return cls(np.ones(count, bool), Encoding.of(count))

    def without(self, bands: Bools, reason: str) -> Self:
        """Drop more bands. A band keeps the first reason that it was dropped for."""
        if not (new := bands & self.used).any():
            return self
        numbers = sorted([*self.dropped.get(reason, []), *(np.flatnonzero(new) + 1).tolist()])
        rules = self.rules
        if rules and rules.brightest_beside_zero is not None:
            # A band that loses its neighbour knows nothing of the next one.
            limits, used = rules.brightest_beside_zero.copy(), np.flatnonzero(self.used)
            for side, (own, other) in enumerate([(used[1:], used[:-1]), (used[:-1], used[1:])]):
                limits[side, own[new[other] & (limits[side, own] > -np.inf)]] = np.inf
            rules = replace(rules, brightest_beside_zero=limits)
        return replace(self, used=self.used & ~new, rules=rules, dropped=self.dropped | {reason: numbers})

    def is_missing(self, stored: Array) -> Bools:
        missing = ~np.isfinite(stored) if stored.dtype.kind == "f" else np.zeros(stored.shape, bool)
        markers = self.rules.markers if self.rules else ()
        least = np.fmin.reduce(stored, axis=None, initial=0) if len(markers) else 0
        for value in filter(np.isfinite, (self.ignored, *(marker for marker in markers if marker >= least))):
            missing |= stored == np.float64(value)
        if len(markers) and stored.dtype.kind == "f":
            missing |= np.abs(stored) >= np.float64(screening.HUGE)
        return np.asarray(missing)

    def physical(self, stored: Array) -> Floats:
        """The used bands of (pixels, bands) stored values."""
        values = np.multiply(stored.compress(self.used, axis=1), self.encoding.gain[self.used], dtype=np.float64)
        values += self.encoding.offset[self.used]
        return np.asarray(values)
