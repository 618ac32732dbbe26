"""From the weights of spectra to the fractions of classes, where brightness is free."""

from typing import Any

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import column_sums, product
from unmix.models.base import FittedModel
from unmix.solver.least_squares import LeastSquares
from unmix.utils.arrays import Array, Floats
from unmix.utils.parameters import choice


def fractions_parameter() -> Any:
    return choice(
        "area",
        "signal",
        "peak",
        help="What the fractions are shares of: area, signal, or signal with each spectrum at peak 1 (peak).",
    )


def fractions_output(materials: tuple[str, ...], fractions: str) -> Output:
    caveat = "These fractions are shares of signal, so any areas overstate bright materials."
    return Output.fractions(materials, "" if fractions == "area" else caveat)


def class_matrix(model: FittedModel, fractions: str, rows: Array | slice = slice(None)) -> Floats:
    """Adds the weights of some spectra up by class, into shares of area, signal or peak-scaled signal."""
    spectra = model.spectra[rows]
    brightness = {
        "area": np.ones(len(spectra)),
        "signal": np.sqrt(np.mean(spectra**2, axis=1)),
        "peak": spectra.max(axis=1),
    }[fractions]
    return np.asarray((np.arange(len(model.materials))[:, None] == model.class_of[rows]) * brightness)


def shares(classes: Floats, solver: LeastSquares, weights: Floats, coordinates: Floats) -> Floats:
    """Non-negative weights as class fractions that sum to one."""
    amounts = product(classes, weights)
    total = column_sums(amounts)[0]
    if len(black := np.flatnonzero(total <= 0)):
        # With no brightness, any fractions fit alike. Take their limit as the brightness falls to zero.
        lengths = np.maximum(np.linalg.norm(solver.vertices, axis=1), 1e-300)
        closest = product(solver.vertices / lengths[:, None], coordinates[:, black]).argmax(axis=0)
        closest[~coordinates[:, black].any(axis=0)] = lengths.argmin()  # true black has no direction at all
        amounts[:, black] = np.eye(len(classes))[:, np.abs(classes).argmax(axis=0)[closest]]
        total[black] = 1
    return np.asarray(amounts / total)
