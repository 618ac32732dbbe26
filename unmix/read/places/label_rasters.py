"""Read a raster of labels: which codes it holds, what they are called, and where each class lies.

Picks, validation and calibration all read such rasters here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unmix.data.cube import Cube
from unmix.data.grid import Window
from unmix.data.surface import Surface
from unmix.read.places.known_fractions import fractions_of_labels, nodata_to_nan
from unmix.read.places.legends import Legend, NamedLegend
from unmix.utils.arrays import Floats, Ints
from unmix.utils.class_pairing import Pairing, key_of
from unmix.utils.errors import InputError
from unmix.utils.names import quote_names

MAX_CODES = 2000
"""A band with more different values than about this holds no labels."""


@dataclass(frozen=True)
class ValueRange:
    """The values that occur in part of a raster."""

    least: float
    most: float
    codes: list[int] | None
    """The different values in ascending order, if they are whole numbers in one band, and few enough to be labels."""

    @property
    def is_empty(self) -> bool:
        """Whether no pixel has a value."""
        return self.least > self.most


def values_of(raster: Cube, bands: Ints) -> Surface:
    """Return some bands of a raster as a surface, with NaN also for the usual no-data values that are not declared."""

    def read(window: Window) -> Floats:
        """Read a window as (rows, cols, bands)."""
        return nodata_to_nan(raster.read(window)[..., bands])

    return Surface(raster.grid, raster.bands.count, read, raster.source.chunk)


def scan_values(values: Surface, within: Window, bands: Sequence[int]) -> ValueRange:
    """Find the range of some bands within a window and, for a single band, its codes."""
    least = np.inf
    most = -np.inf
    codes: set[int] | None = set() if len(bands) == 1 else None
    for block in values.blocks(within):
        block_values = values.read(block)[..., bands]
        block_values = block_values[~np.isnan(block_values)]
        least = min(least, block_values.min(initial=np.inf))
        most = max(most, block_values.max(initial=-np.inf))
        if codes is None:
            continue
        distinct = np.unique(block_values)
        if len(codes) + len(distinct) <= MAX_CODES and (distinct == distinct.round()).all():
            codes.update(map(int, distinct))
        else:
            codes = None
    return ValueRange(float(least), float(most), None if codes is None else sorted(codes))


def choose_legend(legends: Sequence[NamedLegend], class_column: str | None, pairing: Pairing | None = None) -> Legend:
    """Return the legend that ``class_column`` names, or else the one with the most names that pair, or the first.

    The legend is empty if the raster has none.
    """
    candidates = [legend for _, legend in legends]
    if class_column is not None:
        candidates = [legend for source, legend in legends if key_of(source) == key_of(class_column)]
        if not candidates:
            sources = quote_names([source for source, _ in legends]) if legends else "none"
            raise InputError(
                f"The raster has no column '{class_column}' of class names, for `class_column`. It has {sources}."
            )
    if not candidates:
        return {}
    if pairing is None:
        return candidates[0]
    return max(candidates, key=lambda legend: _count_paired(legend, pairing))


def _count_paired(legend: Legend, pairing: Pairing) -> int:
    """Count the names of a legend that pair with a material."""
    return sum(len(pair.classes) for pair in pairing.pairs(list(legend.values())))


def class_fractions(labels: Surface, codes: Sequence[int], groups: Sequence[Sequence[int]]) -> Surface:
    """Turn labels into a band for each group of classes: 1 in the group's pixels, 0 in other labelled pixels.

    ``codes`` has the value of each class, in ascending order, and a group lists positions in it. A pixel with any
    other value is unlabelled, and gets NaN.
    """
    unlabelled = -1
    # Row k is for class k. The last row is for unlabelled pixels.
    fractions = fractions_of_labels([*range(len(codes)), unlabelled], groups).astype(np.float32)

    def read(window: Window) -> Floats:
        """Read a window as (rows, cols, groups)."""
        values = labels.read(window)[..., 0]
        sorted_codes = np.array([*codes, np.nan], values.dtype)  # NaN sorts last, so each value has a position
        positions = np.searchsorted(sorted_codes, values)
        classes = np.where(sorted_codes[positions] == values, positions, unlabelled)
        return np.asarray(fractions.take(classes, axis=0))

    return Surface(labels.grid, len(groups), read, labels.chunk)
