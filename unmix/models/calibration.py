"""From shares of cross-section to shares of mass, by one weight for each material: density times grain size."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.core.class_pairing import key_of
from unmix.core.errors import InputError
from unmix.core.files import existing, read_text, reading
from unmix.core.names import some_of
from unmix.data.maps import Maps
from unmix.formats.prepared import prepared_fractions
from unmix.formats.records import Records, read_records, records_of
from unmix.formats.result_folder import RUN_RECORD
from unmix.kernels.products import column_sums
from unmix.models.base import FittedModel, Layers, Step
from unmix.models.error_bars import TWO_SIGMA_COVERAGE
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem

Angles = tuple[float, float]
MOST_FOLDS = 30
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

    def __init__(self, inner: FittedModel, calibration: Calibration) -> None:
        super().__init__(inner)
        self.weights, self.deviations = calibration.weights[:, None], calibration.deviations[:, None]
        self.notes, self.details["calibration"] = (*self.notes, *calibration.notes), calibration.record()

    def apply(self, pixels: Pixels) -> Layers:
        layers = self.inner.apply(pixels)
        gains = self.weights / column_sums(layers["abundances"] * self.weights)
        bars = np.hypot(layers.get("uncertainty", 0) * gains, self.deviations)
        return layers | {"abundances": layers["abundances"] * gains, "uncertainty": bars}


def calibration_for(source: Any, problem: Problem, uncalibrated: FittedModel, angles: Angles) -> Calibration:
    """From a table of known samples, or from the record of an earlier run."""
    if isinstance(source, Maps):
        return _stored(source.record, problem.materials, angles)
    if isinstance(source, Mapping):
        return _fitted(records_of(source), problem, uncalibrated, angles)
    path = existing(source)
    if path.is_dir():
        path = existing(path / RUN_RECORD)
    with reading(path):
        if path.name == RUN_RECORD or path.suffix.lower() == ".json":
            return _stored(_json(path), problem.materials, angles)
        return _fitted(read_records(path), problem, uncalibrated, angles)


def _json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise InputError(f"It is not valid JSON: {error}.") from error


def _stored(record: Any, materials: tuple[str, ...], angles: Angles) -> Calibration:
    try:
        stored = record["model"]["calibration"]
        known = {
            key_of(name): (float(own), float(stored["deviations"][name])) for name, own in stored["weights"].items()
        }
        samples, (incidence, emergence) = int(stored["samples"]), map(float, stored["angles"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError("These results hold no calibration. Give those of a run with `calibrate`.") from None
    if lacking := [name for name in materials if key_of(name) not in known]:
        raise InputError(f"The calibration has no weight for {some_of(lacking)}, only {some_of([*stored['weights']])}.")
    weights, deviations = np.array([known[key_of(name)] for name in materials]).T
    if not (np.isfinite(weights * deviations) & (weights > 0)).all():
        raise InputError("The calibration's weights must be above 0.")
    remarks: tuple[str, ...] = ()
    if (incidence, emergence) != angles:  # the weights belong to the grains, and hold at any angles
        remarks = (f"The calibration was made at {incidence:g}° incidence and {emergence:g}° emergence.",)
    return Calibration(materials, weights, deviations, samples, (incidence, emergence), remarks)


def _fitted(records: Records, problem: Problem, uncalibrated: FittedModel, angles: Angles) -> Calibration:
    if (labels := problem.labels) is None:
        raise InputError(
            "Known samples are found by name, and this data has no names. Calibrate on a table of their spectra "
            "first, and then give its results as `calibrate`."
        )
    names, truth = prepared_fractions(records, problem.materials, labels)
    row_of = {key_of(name): row for row, name in enumerate(names)}
    if len(row_of) < len(names):
        repeated = next(name for row, name in enumerate(names) if row_of[key_of(name)] != row)
        raise InputError(f"It has more than one row for '{repeated}'.")
    spectra = np.flatnonzero([key_of(label) in row_of for label in labels])
    values = problem.of_table(spectra)
    is_valid = np.isfinite(values).all(axis=1)
    rows = np.array([row_of[key_of(labels[index])] for index in spectra[is_valid]], int)
    unused = [name for row, name in enumerate(names) if row not in rows]
    remarks = (f"The data has no valid spectrum for {some_of(unused, 3)}.",) if unused else ()

    # A pure sample says nothing about the weights, and would only make the error bars too narrow.
    is_mixed = np.count_nonzero(truth[rows], axis=1) > 1
    rows, values = rows[is_mixed], values[is_valid][is_mixed]
    _require_enough(truth[np.unique(rows)], problem.materials)
    shares = uncalibrated.apply_alone(values)["abundances"].T
    weights, deviations = _weights(shares, truth[rows]), _held_out_deviations(shares, truth[rows], rows)
    return Calibration(problem.materials, weights, deviations, len(set(rows)), angles, remarks)


def _require_enough(truth: Floats, materials: tuple[str, ...]) -> None:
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


def _by_mass(shares: Floats, weights: Floats) -> Floats:
    return np.asarray(shares * weights / (shares @ weights)[:, None])


def _weights(shares: Floats, truth: Floats) -> Floats:
    """Least squares in the fractions. Only the weights' ratios matter, so their geometric mean is one."""
    from scipy.optimize import least_squares

    def errors(logs: Floats) -> Floats:
        return np.append(_by_mass(shares, np.exp(logs)) - truth, logs.sum())

    bounds = (-WIDEST_LOG_RATIO / 2, WIDEST_LOG_RATIO / 2)
    return np.asarray(np.exp(least_squares(errors, np.zeros(shares.shape[1]), bounds=bounds).x))


def _held_out_deviations(shares: Floats, truth: Floats, samples: Ints) -> Floats:
    """Repeated spectra of one sample are held out together. Student's t allows for there being few samples."""
    from scipy.special import stdtrit

    numbers, errors = np.unique(samples, return_inverse=True)[1], np.empty(truth.shape)
    for fold in range(min(numbers.max() + 1, MOST_FOLDS)):
        out = numbers % MOST_FOLDS == fold
        errors[out] = _by_mass(shares[out], _weights(shares[~out], truth[~out])) - truth[out]
    widening = stdtrit(numbers.max() + 1, (1 + TWO_SIGMA_COVERAGE) / 2) / 2
    return np.asarray(widening * np.sqrt(np.mean(errors**2, axis=0)))
