"""Cubes of MNF or principal components. Such a transform keeps the fractions, but its values are no spectra."""

import numpy as np

from unmix.utils.arrays import Floats

FEWEST_PIXELS, LEAST_ON_EACH_SIDE, MOST_CORRELATION = 100, 0.1, 0.5


def noise_of_components(values: Floats) -> float | None:
    """For (pixels, bands) components, their noise, which is the same in each. None for anything else.

    Components vary about zero, the first most, and unlike neighbouring bands they do not predict each other.
    """
    if len(values) < FEWEST_PIXELS or values.shape[1] < 2:
        return None
    below, spread = (values < 0).mean(axis=0), values.std(axis=0)
    is_centred = np.mean(np.minimum(below, 1 - below) > LEAST_ON_EACH_SIDE) >= 0.5
    if not (is_centred and spread.argmax() == 0 and spread.all()):
        return None
    if abs(np.corrcoef(values[:, 0], values[:, 1])[0, 1]) > MOST_CORRELATION:
        return None
    return float(spread.min())
