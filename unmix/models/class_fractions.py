"""Turn the weights of spectra into the fractions of classes, as shares of area, signal or peak-scaled signal."""

from typing import Any

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import column_sums, product
from unmix.models.base import TINY, FittedModel
from unmix.models.misfit import brightness
from unmix.solver.least_squares import LeastSquares
from unmix.utils.arrays import Array, Floats, Ints
from unmix.utils.parameters import choice

SIGNAL_CAVEAT = "These fractions are shares of signal, so any areas overstate bright materials."


def fractions_parameter() -> Any:
    """Declare the parameter ``fractions``, for the models in which a pixel's brightness is free."""
    return choice(
        "area",
        "signal",
        "peak",
        help="What the fractions are shares of: area, signal, or signal with each spectrum at peak 1 (peak).",
    )


def fractions_output(materials: tuple[str, ...], fractions: str) -> Output:
    """Describe the map of fractions, with a warning if they are not shares of area."""
    if fractions == "area":
        return Output.fractions(materials, "")
    return Output.fractions(materials, SIGNAL_CAVEAT)


def class_matrix(model: FittedModel, fractions: str, rows: Array | slice = slice(None)) -> Floats:
    """Return the (classes, spectra) matrix that adds weights up by class, for some rows of the model's library.

    ``fractions`` is "area", "signal" or "peak". It decides how much a unit of each spectrum's weight counts.
    """
    spectra = model.spectra[rows]
    amount_per_weight: Floats
    if fractions == "area":
        amount_per_weight = np.ones(len(spectra))
    elif fractions == "signal":
        amount_per_weight = brightness(spectra)
    else:
        amount_per_weight = spectra.max(axis=1)
    is_member = np.arange(len(model.materials))[:, None] == model.class_of[rows]
    return np.asarray(is_member * amount_per_weight)


def normalised_fractions(classes: Floats, solver: LeastSquares, weights: Floats, coordinates: Floats) -> Floats:
    """Turn non-negative (spectra, pixels) weights of any sum into (classes, pixels) fractions that sum to one.

    ``classes`` is the `class_matrix`, and ``coordinates`` are the pixels' in the solver's basis.
    """
    amounts = product(classes, weights)
    totals = column_sums(amounts)[0]
    black_pixels = np.flatnonzero(totals <= 0)
    if len(black_pixels):
        # With no brightness, all fractions fit equally well. Take their limit as the brightness falls to zero.
        class_of_spectrum = np.abs(classes).argmax(axis=0)
        closest_classes = class_of_spectrum[_closest_in_angle(solver.vertices, coordinates[:, black_pixels])]
        amounts[:, black_pixels] = np.eye(len(classes))[:, closest_classes]
        totals[black_pixels] = 1
    return np.asarray(amounts / totals)


def _closest_in_angle(vertices: Floats, coordinates: Floats) -> Ints:
    """Return, for each of (d, pixels) coordinates, the row of (spectra, d) vertices that is at the smallest angle."""
    lengths = np.maximum(np.linalg.norm(vertices, axis=1), TINY)
    closest = product(vertices / lengths[:, None], coordinates).argmax(axis=0)
    # A pixel of zeros has no direction at all, so it takes the darkest spectrum.
    closest[~coordinates.any(axis=0)] = lengths.argmin()
    return np.asarray(closest)
