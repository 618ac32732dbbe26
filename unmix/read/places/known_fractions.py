"""Interpret the numbers and labels of a reference, by rules that hold for tables and rasters alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unmix.utils.arrays import Array, Bools, Floats
from unmix.utils.cells import is_missing
from unmix.utils.class_pairing import Pair, Pairing, key_of

NODATA_VALUES = (-99, -999, -9999, -32768)
# The range of fractions is wide, because a reference may itself come from unconstrained unmixing.
MIN_FRACTION = -0.25
MAX_FRACTION = 1.5
MAX_PERCENT = 110
SUM_TOLERANCE = 0.005
UNLABELLED_NAMES = ("unknown", "unclassified", "unlabelled", "unlabeled", "undefined", "nodata", "background")
OBSCURED_NAMES = ("unmodelled", "cloud", "clouds", "shadow")
"""Labels that do not say what is on the ground."""
PERCENT_NOTE = "The reference is in percent."
LABELS_NOTE = "A label counts as 100% of its class, so a mixed pixel adds to the error even if its result is right."


@dataclass(frozen=True)
class ReferenceClasses:
    """The classes of a reference, and how they pair with the materials."""

    names: Sequence[str]
    pairs: Sequence[Pair]
    are_labels: bool = False
    """Whether each sample has one class, and no fractions."""
    ignored: Sequence[str] = ()
    """Those of the names that are columns of something else, such as a plot's number. Nobody expects them to pair."""

    @property
    def members(self) -> list[tuple[int, ...]]:
        """The materials of each pair."""
        return [pair.materials for pair in self.pairs]

    def unpaired(self, pairs: Sequence[Pair]) -> list[str]:
        """List the classes that are in none of some pairs."""
        accounted_for = {self.names[index] for index in paired_classes(pairs)}
        accounted_for.update(self.ignored)
        return [name for name in dict.fromkeys(self.names) if name not in accounted_for]


def paired_classes(pairs: Sequence[Pair]) -> list[int]:
    """List the positions of the classes that are in some pairs, in ascending order."""
    return sorted(index for pair in pairs for index in pair.classes)


def nodata_to_nan(values: Array) -> Floats:
    """Replace infinities and the usual no-data values, such as -9999, with NaN."""
    return np.where(np.isin(values, NODATA_VALUES) | np.isinf(values), np.nan, values)


def is_out_of_range(fractions: Floats, full_cover: int) -> Bools:
    """Tell which fractions are impossible. ``full_cover`` is the number that stood for 100% in the file: 1 or 100."""
    largest = MAX_FRACTION if full_cover == 1 else MAX_PERCENT / full_cover
    return (fractions < MIN_FRACTION) | (fractions > largest)


def sum_by_pair(fractions: Floats, pairs: Sequence[Pair], certain_classes: Sequence[int]) -> Floats:
    """Add up the classes of each pair, from (..., classes) to (..., pairs).

    A missing fraction is 0 if the others add up to one. Only ``certain_classes`` are known to be classes at all, so
    their sum may also exceed one. With the remaining columns, the sum must be exactly one.
    """
    is_missing_value = np.isnan(fractions)
    if is_missing_value.any():
        certain_sum = np.nansum(fractions[..., certain_classes], axis=-1, keepdims=True)
        full_sum = np.nansum(fractions, axis=-1, keepdims=True)
        is_complete = (certain_sum > 1 - SUM_TOLERANCE) | (np.abs(full_sum - 1) < SUM_TOLERANCE)
        fractions = np.where(is_missing_value & is_complete, 0, fractions)
    return np.stack([fractions[..., list(pair.classes)].sum(axis=-1) for pair in pairs], axis=-1)


def is_class_label(name: str, pairing: Pairing) -> bool:
    """Tell whether a label says what is on the ground. 'unknown' does not, unless it is renamed or is a material."""
    new_name = pairing.new_name(name)
    if new_name is not None:
        return new_name != ""
    if pairing.pairs([name]):
        return True
    return not is_missing(name) and key_of(name) not in UNLABELLED_NAMES + OBSCURED_NAMES


def fractions_of_labels(class_indices: Sequence[int], groups: Sequence[Sequence[int]]) -> Floats:
    """Return the (samples, groups) fractions that labels stand for: 1 if the sample's class is in the group, or else 0.

    The index -1 means that a sample has no label. Its fractions are NaN.
    """
    indices = np.array(class_indices)
    is_in_group = np.stack([np.isin(indices, group) for group in groups], axis=-1)
    return np.where(indices[:, None] < 0, np.nan, is_in_group)
