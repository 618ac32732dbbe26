"""Signs that a library's spectra do not mix linearly in a scene."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.data.endmembers import Endmembers
from unmix.kernels.least_squares import fit_mixtures
from unmix.models.hapke import Albedo, Hapke
from unmix.models.misfit import FEWEST_BANDS_FOR_NOISE, brighter_pixels, brightness, leaves_only_noise
from unmix.models.transformed import under
from unmix.prepare.problem import Problem
from unmix.prepare.transforms import Continuum

PROBE_PIXELS = 300
CLEARLY_BETTER, BETTER = 0.55, 0.8  # an error, beside that of linear mixtures at any brightness
FEATURES_LEFT = 0.6
DARKER = 0.8  # than the library
BARE_GROUND = 0.15  # the mean depth of absorption. Scenes with green plants have 0.2 to 0.5.


def can_show_signs(problem: Problem) -> bool:
    """Whether a library of reflectance meets pixels in enough bands to tell how it fails."""
    if isinstance(problem.library, Endmembers) or problem.reflectance is None or problem.wavelengths is None:
        return False
    return len(problem.wavelengths) >= FEWEST_BANDS_FOR_NOISE and len(problem.sample(1)) > 0


def leaves_more_than_noise(problem: Problem) -> bool:
    return not leaves_only_noise(brighter_pixels(problem), problem.spectra, problem)


def fits_as_powder(problem: Problem) -> str | None:
    """The reason, if Hapke's model has clearly less error than the linear one. Brightness is free in both."""
    values, spectra = _probe(problem), problem.spectra
    if (spectra > 1).any() or len(spectra) < 2:
        return None
    albedo = Albedo(Hapke.incidence, Hapke.emergence)
    modelled = albedo.reflectance(fit_mixtures(albedo(spectra), albedo(values))[0] @ albedo(spectra))
    error = _beside_linear(values - modelled, values, problem)
    return f"it leaves {error:.0%} of the error of linear mixtures" if error < CLEARLY_BETTER else None


def fits_only_absorptions(problem: Problem) -> str | None:
    """The reason, if bare ground meets a laboratory's bright powders, which explain its absorptions and little else.

    Shade also darkens a scene, but the spectra then still fit. Green plants have far deeper absorptions than rock.
    """
    values, continuum = _probe(problem), under(Continuum.name, problem)
    features = continuum.in_form(values)
    weights, left = fit_mixtures(continuum.spectra, features)
    signal = weights * brightness(continuum.spectra)
    theirs = signal @ brightness(problem.spectra) / np.maximum(signal.sum(axis=1), 1e-300)
    level = float(np.median(brightness(values))) + 1e-300
    light, depth = level / (np.median(theirs) + 1e-300), np.median(brightness(features)) / level
    fits = np.median(brightness(left)) < FEATURES_LEFT * np.median(brightness(features))
    if fits and light < DARKER and depth < BARE_GROUND and _beside_linear(left, values, problem) < BETTER:
        return f"the scene has {light:.0%} of the spectra's brightness, and they fit only its absorptions"
    return None


def _beside_linear(residuals: Floats, values: Floats, problem: Problem) -> float:
    linear = float(np.median(brightness(fit_mixtures(problem.spectra, values)[1])))
    return float(np.median(brightness(residuals))) / max(linear, 1e-300)


def _probe(problem: Problem) -> Floats:
    values = brighter_pixels(problem)
    return values[:: -(-len(values) // PROBE_PIXELS)]
