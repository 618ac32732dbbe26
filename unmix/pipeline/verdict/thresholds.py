"""What a sample of a scene says of a model: the error to expect, and the misfit by which single pixels are judged."""

from dataclasses import dataclass

import numpy as np

from unmix.data.library import Library
from unmix.models.base import FittedModel
from unmix.models.misfit import PROBE_PIXELS, brightness, known_noise, representative_rows
from unmix.models.transformed import MEANINGS
from unmix.pipeline.verdict.causes import likely_cause
from unmix.pipeline.verdict.missing import Missing, find_missing
from unmix.prepare.noise import overall_noise
from unmix.prepare.problem import Problem
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats

ABOVE_USUAL = 4.0
LEAST_POOR_MISFIT, POOR_MISFIT = 0.01, 0.2  # of the scene's brightness
JUDGED_PIXELS = 500
MEAN_PER_DEVIATION = np.sqrt(2 / np.pi)  # of a Gaussian's absolute value


@dataclass(frozen=True)
class FitThresholds:
    expected_errors: Floats
    """For each material, the mean absolute error of its fraction."""
    poor_rmse: float
    """The RMSE, in the cube's unit, above which a pixel holds something that the endmembers lack."""
    misfit: float
    """The usual RMSE beyond the noise, as a share of the brightness."""
    noise: float
    missing: Missing | None
    cause: str
    """What may spoil the fit, other than a missing material, with the next step."""
    is_of_features: bool = False
    """Whether the misfit is a share of the features that a transform leaves, in place of the brightness."""

    @classmethod
    def of(cls, model: FittedModel, problem: Problem, unselected: Library | None) -> "FitThresholds":
        """Real materials vary, so an error above the noise is normal. Poor is well above the scene's usual error."""
        values, noise = problem.sample(PROBE_PIXELS), problem.scene_noise / problem.unit
        transform = model.transform if model.transform and model.transform.name in MEANINGS else None
        levels, rmse = brightness(values), model.apply_alone(values)["rmse"][0]
        # Dark water fits well under any model, so the brighter pixels set the standard, or the library in a dark scene.
        is_bright = levels >= np.minimum(levels.sum() / max(len(levels), 1), levels.max(initial=0))
        level = max(_median(levels[is_bright]), float(brightness(problem.spectra).mean()) / 2, 1e-300)
        usual = _median(rmse[is_bright]) or (POOR_MISFIT * level if np.isnan(rmse).all() else 0.0)
        threshold = max(min(ABOVE_USUAL * usual, POOR_MISFIT * level), LEAST_POOR_MISFIT * level, 2 * noise)
        if transform:
            level = max(_median(brightness(transform(values[is_bright]))), 1e-300)
        sure_noise = 0.0 if (bands := known_noise(problem)) is None else overall_noise(bands)
        misfit = float(np.sqrt(max(_median(rmse[is_bright]) ** 2 - sure_noise**2, 0))) / level
        is_poor = ~(rmse <= threshold)
        return cls(
            _expected_errors(model, problem.sample(JUDGED_PIXELS)),
            threshold * problem.unit,
            misfit,
            problem.scene_noise,
            find_missing(model, problem, unselected),
            likely_cause(model, problem, values[is_poor if is_poor.any() else is_bright][:JUDGED_PIXELS]),
            bool(transform),
        )


def _median(values: Floats) -> float:
    return float(np.median(known)) if len(known := values[np.isfinite(values)]) else 0.0


def _expected_errors(model: FittedModel, values: Floats) -> Floats:
    """From the error bars; or for a model that has none, from how far it is from non-negative least squares."""
    layers, count = model.with_error_bars().apply_alone(values), len(model.materials)
    if len(layers.get("uncertainty", ())) >= count:
        factor = model.details.get("learning", {}).get("error_per_deviation", MEAN_PER_DEVIATION)
        errors = factor * layers["uncertainty"]
    else:
        rows = representative_rows(model.spectra, model.class_of)
        plain = np.eye(count)[model.class_of[rows]].T @ fit_mixtures(model.spectra[rows], values)[0].T
        own, plain = (side / np.maximum(side.sum(axis=0), 1e-300) for side in (layers["abundances"][:count], plain))
        errors = np.minimum(np.abs(own - plain[: len(own)]), 1)
    errors = errors[:, np.isfinite(errors).all(axis=0)]
    return np.asarray(errors.sum(axis=1) / max(errors.shape[1], 1))
