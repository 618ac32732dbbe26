"""What a reference's numbers and labels mean, in a table and a raster alike."""

from collections.abc import Sequence

import numpy as np

from unmix.core.arrays import Array, Floats
from unmix.core.cells import is_missing
from unmix.core.class_pairing import Pair, Pairing, key_of
from unmix.formats.categories import NO_LABELS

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


def with_zeros(fractions: Floats, others: Floats | None = None) -> Floats:
    """Where the given classes add up to the whole, perhaps with some unpaired ``others``, the empty ones are absent."""
    missing = np.isnan(fractions)
    if not missing.any():
        return fractions
    total = np.nansum(fractions, axis=-1, keepdims=True)
    is_whole = total > 1 - SUM_TOLERANCE
    if others is not None:
        is_whole |= np.abs(total + np.nansum(others, axis=-1, keepdims=True) - 1) < SUM_TOLERANCE
    return np.where(missing & is_whole, 0, fractions)


def by_pair(fractions: Floats, pairs: Sequence[Pair]) -> Floats:
    return np.stack([fractions[..., list(pair.classes)].sum(axis=-1) for pair in pairs], axis=-1)


def is_label(name: str, pairing: Pairing) -> bool:
    """Whether a name says what is there, as 'unknown' does not."""
    if (new := pairing.changed(name)) is not None:
        return bool(new)
    return bool(pairing.pairs([name])) or not (is_missing(name) or key_of(name) in NO_LABELS + OBSCURED_LABELS)


def as_fractions(classes: Sequence[str], pairs: Sequence[Pair]) -> Floats:
    """For each class, the fractions that its label stands for. One that has no pair is none of the others."""
    return by_pair(np.eye(len(classes)), pairs)
