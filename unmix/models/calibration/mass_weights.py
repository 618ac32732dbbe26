"""From shares of cross-section to shares of mass, by one weight for each material: density times grain size."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import column_sums
from unmix.models.base import Layers, Step
from unmix.models.hapke import CROSS_SECTION, FittedHapke
from unmix.prepare.pixels import Pixels
from unmix.utils.arrays import Floats
from unmix.utils.class_pairing import key_of
from unmix.utils.errors import InputError
from unmix.utils.names import some_of
from unmix.write.folder import RUN_RECORD

MASS = "These fractions are shares of mass, or of whatever the calibration's samples were measured in."
Angles = tuple[float, float]
WIDEST_LOG_RATIO = 7.0  # no material counts a thousand times as much as another


@dataclass(frozen=True, eq=False)
class Calibration:
    materials: tuple[str, ...]
    weights: Floats
    deviations: Floats
    """Of each material's fraction, in samples that were held out."""
    samples: int
    angles: Angles
    remarks: tuple[str, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        weights = ", ".join(f"{name} {weight:.3g}" for name, weight in zip(self.materials, self.weights, strict=True))
        return *self.remarks, f"The weights from {self.samples} known mixtures are {weights}. {RUN_RECORD} keeps them."

    def record(self) -> dict[str, Any]:
        return {
            "weights": dict(zip(self.materials, self.weights.tolist(), strict=True)),
            "deviations": dict(zip(self.materials, self.deviations.tolist(), strict=True)),
            "samples": self.samples,
            "angles": list(self.angles),
        }


class Calibrated(Step):
    """Lets each material count as much as its weight."""

    def __init__(self, inner: FittedHapke, calibration: Calibration) -> None:
        super().__init__(inner)
        self.weights, self.deviations = calibration.weights[:, None], calibration.deviations[:, None]
        self.notes = (*(note for note in self.notes if CROSS_SECTION not in note), MASS, *calibration.notes)
        self.details["calibration"] = calibration.record()
        own = {"abundances": Output.fractions(self.materials, MASS), "uncertainty": Output.deviations(self.materials)}
        self.outputs = tuple(({output.name: output for output in self.outputs} | own).values())

    def apply(self, pixels: Pixels) -> Layers:
        layers = self.inner.apply(pixels)
        masses = layers["abundances"] * self.weights
        return layers | {"abundances": masses / column_sums(masses), "uncertainty": self.deviations + 0 * masses}


def stored_calibration(model: Any, materials: tuple[str, ...], angles: Angles) -> Calibration:
    try:
        stored = model["calibration"]
        known = {
            key_of(name): (float(own), float(stored["deviations"][name])) for name, own in stored["weights"].items()
        }
        samples, (incidence, emergence) = int(stored["samples"]), map(float, stored["angles"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError("The calibration in these results is damaged.") from None
    if lacking := [name for name in materials if key_of(name) not in known]:
        raise InputError(f"The calibration has no weight for {some_of(lacking)}, only {some_of([*stored['weights']])}.")
    weights, deviations = np.array([known[key_of(name)] for name in materials]).T
    if not (np.isfinite(weights * deviations) & (weights > 0)).all():
        raise InputError("The calibration's weights must be above 0.")
    remarks: tuple[str, ...] = ()
    if (incidence, emergence) != angles:  # the weights belong to the grains, and hold at any angles
        remarks = (f"The calibration was made at {incidence:g}° incidence and {emergence:g}° emergence.",)
    return Calibration(materials, weights, deviations, samples, (incidence, emergence), remarks)


def require_linked(truth: Floats, materials: tuple[str, ...]) -> None:
    """A pure sample says nothing about the weights."""
    truth = truth[np.count_nonzero(truth, axis=1) > 1]
    if len(truth) <= len(materials):
        raise InputError(
            f"It has {len(truth)} known mixtures, and error bars for {len(materials)} materials need "
            f"{len(materials) + 1} or more. Pure samples do not count."
        )
    together = (truth > 0).T @ (truth > 0)
    linked = np.linalg.matrix_power(together | np.eye(len(materials), dtype=bool), len(materials))
    group = linked[linked.sum(axis=1).argmax()]
    if not group.all():
        apart, others = ([name for name, own in zip(materials, group, strict=True) if own == side] for side in (0, 1))
        raise InputError(f"No sample mixes {some_of(apart)} with {some_of(others)}, so their weights are unknown.")


def by_mass(shares: Floats, weights: Floats) -> Floats:
    return np.asarray(shares * weights / (shares @ weights)[:, None])


def fit_weights(shares: Floats, truth: Floats) -> Floats:
    """Least squares in the fractions. Only the weights' ratios matter, so their geometric mean is one."""
    from scipy.optimize import least_squares

    def errors(logs: Floats) -> Floats:
        return np.append(by_mass(shares, np.exp(logs)) - truth, logs.sum())

    bounds = (-WIDEST_LOG_RATIO / 2, WIDEST_LOG_RATIO / 2)
    return np.asarray(np.exp(least_squares(errors, np.zeros(shares.shape[1]), bounds=bounds).x))
