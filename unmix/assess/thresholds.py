"""How well a model fits a scene as a whole, by which single pixels are then judged."""

from dataclasses import dataclass

import numpy as np

from unmix.assess.missing import Missing, find_missing
from unmix.data.library import Library
from unmix.models.base import FittedModel
from unmix.models.misfit import NEAR_NOISE, brighter_pixels, brightness, known_noise
from unmix.models.transformed import MEANINGS
from unmix.prepare.noise import overall_noise
from unmix.prepare.problem import Problem

ABOVE_NOISE, ABOVE_USUAL = 1.5, 4.0
ABOVE_USUAL_IN_FEATURES = 2.5  # without brightness and background, errors are more even
LEAST_POOR_MISFIT, GENERAL_MISFIT, POOR_MISFIT = 0.01, 0.08, 0.2  # of the scene's brightness
GENERAL_SHARE = 0.25


@dataclass(frozen=True)
class FitThresholds:
    poor_rmse: float
    """The RMSE, in the cube's unit, above which a pixel holds something that the endmembers lack."""
    misfit: float
    """The usual RMSE beyond the noise, as a share of the brightness."""
    noise: float
    missing: Missing | None
    is_of_features: bool = False
    """Whether the misfit is a share of the features that a transform leaves, in place of the brightness."""

    @classmethod
    def of(cls, model: FittedModel, problem: Problem, unselected: Library | None) -> "FitThresholds":
        """Real materials vary, so an error above the noise is normal.

        Poor is well above the scene's usual error, or a large part of its brightness. If many pixels do fit to the
        noise, then all should, unless the misfit is both widespread and slight.
        """
        values, noise = brighter_pixels(problem), problem.scene_noise / problem.unit
        rmse, level = model.apply_alone(values)["rmse"][0], max(float(brightness(values).mean()), 1e-300)
        rmse, threshold, misfit = rmse[np.isfinite(rmse)], POOR_MISFIT * level, 0.0
        transform = model.transform if model.transform and model.transform.name in MEANINGS else None
        if len(rmse):
            low, usual = np.quantile(rmse, [0.1, 0.5])
            if transform:  # a pixel without features fits to its noise under any library, and sets no standard
                threshold = ABOVE_USUAL_IN_FEATURES * usual
            else:
                threshold = min(threshold, ABOVE_NOISE * noise if low < NEAR_NOISE * noise else ABOVE_USUAL * usual)
            is_general = np.mean(rmse > threshold) > GENERAL_SHARE
            threshold = max(threshold, (GENERAL_MISFIT if is_general else LEAST_POOR_MISFIT) * level)
            sure_noise = 0.0 if (bands := known_noise(problem)) is None else overall_noise(bands)
            if transform:
                level = max(float(np.median(brightness(transform(values)))), 1e-300)
            misfit = float(np.sqrt(max(usual**2 - sure_noise**2, 0))) / level
        threshold = float(max(threshold, ABOVE_NOISE * noise)) * problem.unit
        return cls(threshold, misfit, problem.scene_noise, find_missing(model, problem, unselected), bool(transform))
