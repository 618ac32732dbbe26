"""Learning from known samples: each way is tried on samples that were held out, and the best one follows the model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmix.models.base import FittedModel
from unmix.models.calibration.correction import Corrected, Correction, of_materials
from unmix.models.calibration.mass_weights import Calibrated, Calibration, by_mass, fit_weights, require_linked
from unmix.models.error_bars import TWO_SIGMA_COVERAGE, WIDEST_DEVIATION
from unmix.models.hapke import CROSS_SECTION, FittedHapke
from unmix.models.misfit import PROBE_PIXELS
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem
from unmix.utils.arrays import Bools, Floats, Ints
from unmix.utils.errors import InputError

FEWEST_SAMPLES, MOST_SAMPLES, FOLDS = 5, 2000, 16
ARRAYS = ("spectra", "known", "places", "weights")
CLEARLY_BETTER = 0.7  # than Hapke's weights, which also hold for other bands and other angles


@dataclass(frozen=True, eq=False)
class KnownSamples:
    """Spectra whose fractions are known."""

    spectra: Floats
    """(samples, bands) physical values on all the cube's bands."""
    known: Floats
    """(samples, materials), with NaN for what the reference does not say."""
    places: Floats
    """(samples, 2), as `Results.places` gives them."""
    weights: Floats
    """How much of the scene each stands for."""
    have_places: bool
    notes: tuple[str, ...] = ()

    @classmethod
    def joined(cls, parts: Iterable["KnownSamples"]) -> "KnownSamples":
        """Those of several scenes, thinned evenly to the most that are learnt from."""
        first, *_ = parts = list(parts)
        arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAYS}
        count, notes = len(arrays["known"]), first.notes if len(parts) == 1 else ()
        return replace(first, **arrays, notes=notes).take(np.arange(0, count, -(-count // MOST_SAMPLES)))

    def take(self, rows: Any) -> "KnownSamples":
        return replace(self, **{name: getattr(self, name)[rows] for name in ARRAYS})


def learn(model: FittedModel, problem: Problem, samples: KnownSamples) -> FittedModel:
    """The model with a correction, with Hapke's weights or as it is, whichever errs least on held-out samples."""
    trial = _Trial(model, problem, samples)
    estimates = {"none": trial.plain, "correction": trial.held_out(trial.corrected)}
    if isinstance(model, FittedHapke):
        estimates["weights"] = trial.held_out(trial.weighted)
    errors = {name: trial.error_of(own) for name, own in estimates.items()}
    deviations = {name: trial.deviations_of(own) for name, own in estimates.items()}
    handicap = 1 / CLEARLY_BETTER if "weights" in errors else 1
    method = min(errors, key=lambda name: errors[name] * (handicap if name == "correction" else 1))

    correction = trial.correction(slice(None)) if method == "correction" else None
    step: FittedModel = Corrected(model, correction, np.array([deviations["none"], deviations[method]]))
    if isinstance(model, FittedHapke):
        weights = fit_weights(trial.plain, trial.known)
        calibration = Calibration(model.materials, weights, deviations["weights"], trial.count, model.angles)
        step = Calibrated(model, calibration) if method == "weights" else step
        step.details["calibration"] = calibration.record()  # they also serve on other bands
    step.notes = (*(note for note in step.notes if method == "none" or CROSS_SECTION not in note), *samples.notes)
    after = step.apply_alone(trial.values)["abundances"].T
    step.details["learning"] = {
        "method": method,
        "samples": len(after),
        "materials": model.materials,
        "errors": errors,
        "error_per_deviation": errors[method] / max(float(deviations[method].mean()), 1e-300),
        **_described(trial.samples, before=trial.plain, held_out=estimates[method], after=after),
    }
    return step


class _Trial:
    """The usable samples, with their fractions as (samples, materials), in folds."""

    def __init__(self, model: FittedModel, problem: Problem, samples: KnownSamples) -> None:
        values = problem.in_own_unit(samples.spectra)
        plain = of_materials(model, model.apply_alone(values)).T
        known = _completed(samples.known, plain)
        usable = np.isfinite(plain + known).all(axis=1)
        self.samples, self.values, self.plain, self.known = (
            samples.take(usable),
            values[usable],
            plain[usable],
            known[usable],
        )
        groups = _groups(self.samples, self.known)
        self.count = len(set(groups))
        if isinstance(model, FittedHapke):
            require_linked(self.known[np.unique(groups, return_index=True)[1]], model.materials)
        elif self.count < FEWEST_SAMPLES:
            raise InputError(f"`calibrate` needs {FEWEST_SAMPLES} different known samples, and has {self.count}.")
        self._folds = _blocks(self.samples.places, groups) if samples.have_places else groups % FOLDS
        self._weights = self.samples.weights[:, None] * ~np.isnan(self.samples.known)
        self._untrained = Correction(np.vstack([problem.sample(PROBE_PIXELS), self.values]))

    def held_out(self, estimate: Callable[[Bools, Bools], Floats]) -> Floats:
        estimates = np.empty(self.known.shape)
        for fold in set(self._folds):
            estimates[self._folds == fold] = estimate(self._folds != fold, self._folds == fold)
        return estimates

    def correction(self, seen: Bools | slice) -> Correction:
        return self._untrained.learnt(self.values[seen], self.plain[seen].T, self.known[seen].T)

    def corrected(self, seen: Bools, unseen: Bools) -> Floats:
        return self.correction(seen)(Pixels.of(self.values[unseen]), self.plain[unseen].T)[0].T

    def weighted(self, seen: Bools, unseen: Bools) -> Floats:
        return by_mass(self.plain[unseen], fit_weights(self.plain[seen], self.known[seen]))

    def error_of(self, estimates: Floats) -> float:
        return float(np.average(np.abs(estimates - self.known), weights=self._weights))

    def deviations_of(self, estimates: Floats) -> Floats:
        """Student's t allows for few samples, and one more of the pooled variance for a class that none has.

        A material of which the samples say nothing gets the largest deviation of the others.
        """
        from scipy.special import stdtrit

        totals = self._weights.sum(axis=0)
        variances = (self._weights * (estimates - self.known) ** 2).sum(axis=0) / np.maximum(totals, 1e-300)
        variances = np.where(totals > 0, variances, variances.max())
        variances = (self.count * variances + variances.mean()) / (self.count + 1)
        widening = stdtrit(self.count, (1 + TWO_SIGMA_COVERAGE) / 2) / 2
        return np.asarray(np.minimum(widening * np.sqrt(variances), WIDEST_DEVIATION))


def _described(samples: KnownSamples, **estimates: Floats) -> dict[str, Any]:
    """What the report plots, and what lets `validate` tell these samples from others."""
    columns = {name: values.round(4) for name, values in {"known": samples.known, **estimates}.items()}
    return {"in_blocks": samples.have_places, "places": samples.places.round(9)} | columns


def _completed(known: Floats, plain: Floats) -> Floats:
    """Fractions that sum to one. The materials that a sample says nothing of share the rest as the model has them."""
    is_unknown, given = np.isnan(known), np.maximum(np.nan_to_num(known), 0)
    shares = np.where(is_unknown, np.maximum(plain, 0) + 1e-9, 0)
    rest = np.maximum(1 - given.sum(axis=1, keepdims=True), 0)
    whole = given + rest * shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    total = whole.sum(axis=1, keepdims=True)  # under a half, the sample is mostly something that the library lacks
    return np.asarray(whole / np.where(total >= 1 / 2, total, np.nan))


def _groups(samples: KnownSamples, known: Floats) -> Ints:
    """Repeats are held out together: those of one place or name, and in a table those of one recipe."""
    keys = samples.places
    if not samples.have_places:
        is_mixed = np.count_nonzero(known, axis=1) > 1
        keys = np.where(is_mixed[:, None], known.round(6), samples.places[:, :1] + 2)
    _, first, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[groups.ravel()])


def _blocks(places: Floats, groups: Ints) -> Ints:
    """Near samples err alike, so they are held out together. The places are halved along their longer side in turn."""
    centres = places[np.unique(groups, return_index=True)[1]]
    parts = [np.arange(len(centres))]
    while len(parts) < min(FOLDS, len(centres)):
        rows = parts.pop(int(np.argmax([len(part) for part in parts])))
        order = np.argsort(centres[rows, np.ptp(centres[rows], axis=0).argmax()], kind="stable")
        parts += np.array_split(rows[order], 2)
    blocks = np.empty(len(centres), int)
    for index, rows in enumerate(parts):
        blocks[rows] = index
    return blocks[groups]
