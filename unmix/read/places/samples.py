"""Define the samples that a reference gives, and keep count of those that cannot be used."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, SupportsInt

import numpy as np

from unmix.data.surface import Surface
from unmix.read.places.known_fractions import ReferenceClasses
from unmix.utils.arrays import Floats, Ints
from unmix.utils.errors import InputError

# Reasons for which a sample is skipped. They are keys in a validation's file.
OUTSIDE = "outside the image"
NO_RESULT = "with no result"
NO_REFERENCE = "with no reference"

MIN_SHARE_WITH_RESULT = 0.5 - 1e-6
"""The share of a polygon, or of a coarse pixel, that must have results."""


class SampleBlock(NamedTuple):
    """Some samples that have both known fractions and values."""

    known: Floats
    """(samples, pairs), with NaN for a fraction that the reference does not give."""
    values: Floats
    """(samples, bands): the mean of the sampled surface at each sample."""
    cells: Floats
    """(samples, 2): each sample's mean row and column on the maps."""
    weights: Floats
    """(samples,): how much of the map each sample stands for."""
    rows: Ints | None = None
    """(samples,): each sample's row of the table, if the reference is one."""


class LocatedReference(Protocol):
    """A reference whose classes are paired with the materials, and whose samples are found on the maps."""

    @property
    def classes(self) -> ReferenceClasses:
        """The reference's classes and their pairs."""

    def sample(self, surface: Surface) -> Iterator[SampleBlock]:
        """Yield the samples with the values of a surface, such as estimated fractions or spectra.

        The surface lies on the maps' grid. Its last two bands must be each pixel's row and column.
        """


@dataclass
class ReadingLog:
    """What was assumed and what was skipped while a reference was read."""

    item: str = "sample"
    """What a sample is: "row", "feature", "pixel" or "spectrum"."""
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """How many samples were skipped for each reason."""

    def skip(self, reason: str, count: SupportsInt) -> None:
        """Count some more samples as skipped."""
        if int(count):
            self.skipped[reason] += int(count)

    def keep_usable(
        self, known: Floats, sampled: Floats, weights: Floats | None = None, rows: Ints | None = None
    ) -> SampleBlock:
        """Return the samples that have both known fractions and values, and count the others as skipped.

        ``known`` is (samples, pairs). ``sampled`` is (samples, bands + 2), with the row and the column last.
        """
        has_reference = ~np.isnan(known).all(axis=1)
        has_values = ~np.isnan(sampled[:, 0])
        self.skip(NO_REFERENCE, (~has_reference).sum())
        self.skip(NO_RESULT, (has_reference & ~has_values).sum())
        if weights is None:
            weights = np.ones(len(known))
        is_usable = has_reference & has_values
        if rows is not None:
            rows = rows[is_usable]
        return SampleBlock(known[is_usable], sampled[is_usable, :-2], sampled[is_usable, -2:], weights[is_usable], rows)

    def no_samples_error(self, purpose: str) -> InputError:
        """Return the error for a reference without a usable sample. ``purpose`` is "compared" or "learnt"."""
        causes = [f"{counted(count, self.item)} {reason}" for reason, count in self.skipped.items()]
        if not causes:
            causes = ["the reference is empty"]
        message = f"Nothing can be {purpose}: {', '.join(causes)}."
        if OUTSIDE in self.skipped:
            message += " Check the coordinates and their system."
        return InputError(message)


class Reservoir:
    """A uniform random sample of rows that arrive in blocks. It keeps the rows with the lowest random keys."""

    def __init__(self, capacity: int) -> None:
        self.rows: Floats = np.empty((0, 0))
        self._keys: Floats = np.empty(0)
        self._capacity = capacity
        self._random = np.random.default_rng(0)

    def add(self, new_rows: Floats) -> None:
        """Consider a (rows, columns) block."""
        self._keys = np.concatenate([self._keys, self._random.random(len(new_rows))])
        self.rows = np.concatenate([self.rows.reshape(-1, new_rows.shape[1]), new_rows])
        if len(self._keys) > self._capacity:
            kept = np.sort(np.argpartition(self._keys, self._capacity)[: self._capacity])
            self._keys = self._keys[kept]
            self.rows = self.rows[kept]


def counted(count: int, item: str) -> str:
    """Return a number with its noun, as in '1 row' or '1,200 spectra'."""
    if count == 1:
        return f"1 {item}"
    plural = "spectra" if item == "spectrum" else f"{item}s"
    return f"{count:,} {plural}"
