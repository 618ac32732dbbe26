"""What a reference's numbers and labels mean, in a table and a raster alike."""

from collections.abc import Sequence

import numpy as np

from unmix.read.places.categories import NO_LABELS
from unmix.utils.arrays import Array, Bools, Floats
from unmix.utils.cells import is_missing
from unmix.utils.class_pairing import Pair, Pairing, key_of

NODATA_VALUES = (-99, -999, -9999, -32768)
MIN_FRACTION, MAX_FRACTION = -0.25, 1.5
"""The range of fractions. It is wide, because a reference may itself come from unconstrained unmixing."""
MAX_PERCENT = 110
SUM_TOLERANCE = 0.005
OBSCURED_LABELS = ("unmodelled", "cloud", "clouds", "shadow")
"""Labels that do not say what is on the ground."""
PERCENT_NOTE = "The reference is in percent."
LABELS_NOTE = "A label counts as 100% of its class, so a mixed pixel adds to the error even if its result is right."


def nodata_to_nan(values: Array) -> Floats:
    return np.where(np.isin(values, NODATA_VALUES) | np.isinf(values), np.nan, values)


def is_out_of_range(fractions: Floats, unit: int) -> Bools:
    """``unit`` is the number that stood for the whole in the reference: 1 or 100."""
    return (fractions < MIN_FRACTION) | (fractions > (MAX_FRACTION if unit == 1 else MAX_PERCENT / unit))


def by_pair(fractions: Floats, pairs: Sequence[Pair], sure: Sequence[int]) -> Floats:
    """Add up the classes of each pair. Where the given ones make the whole, the empty ones are absent.

    Only those in ``sure`` are known to be classes. The others count if they make the whole exactly.
    """
    if (missing := np.isnan(fractions)).any():
        is_whole = np.nansum(fractions[..., sure], axis=-1, keepdims=True) > 1 - SUM_TOLERANCE
        is_whole |= np.abs(np.nansum(fractions, axis=-1, keepdims=True) - 1) < SUM_TOLERANCE
        fractions = np.where(missing & is_whole, 0, fractions)
    return np.stack([fractions[..., list(pair.classes)].sum(axis=-1) for pair in pairs], axis=-1)


def is_label(name: str, pairing: Pairing) -> bool:
    """Whether a name says what is there, as 'unknown' does not."""
    if (new := pairing.changed(name)) is not None:
        return bool(new)
    return bool(pairing.pairs([name])) or not (is_missing(name) or key_of(name) in NO_LABELS + OBSCURED_LABELS)


def as_fractions(class_of: Sequence[int], pairs: Sequence[Pair]) -> Floats:
    """The fractions that labels stand for. A class that has no pair is none of the others, and -1 is no label."""
    labels = np.array(class_of)
    is_in = np.stack([np.isin(labels, pair.classes) for pair in pairs], axis=-1)
    return np.where(labels[:, None] < 0, np.nan, is_in)
