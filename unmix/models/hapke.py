"""Unmix intimate mixtures, such as powders, in which light meets several grains before it leaves."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import product, squared_lengths
from unmix.models.base import WEIGHTS, FittedModel, Layers, Model
from unmix.models.error_bars import combine_deviations
from unmix.models.linear import FittedLeastSquares, Scaled
from unmix.models.transformed import FittedTransformed
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.transforms import Transform
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.parameters import calibration_parameter, error_bars_parameter, number, seed_parameter

CROSS_SECTION_CAVEAT = (
    "These fractions are shares of the grains' cross-section. Shares of mass can differ from them by 10 percentage "
    "points or more, because fine or light grains count for more. The error bars allow for that."
)
ALBEDO_SCALE = Output("scale", description="Each pixel's albedo, relative to the mixture of the spectra's.")
# The standard deviation of the logarithm of density times grain size, between the powders of one mixture.
MASS_WEIGHT_DEVIATION = 0.4
MOST_SHARE_ABOVE_ONE = 0.1  # a library spectrum may have a reflectance above 1 in this share of its bands


def _angle_parameter(default: float, help: str) -> Any:
    """Declare a parameter that is an angle from the surface's normal."""
    return number(default, "from 0 to below 90 degrees", lambda value: 0 <= value < 90, "DEGREES", help=help)


@dataclass(frozen=True, kw_only=True)
class Hapke(Model):
    """Hapke's model of isotropic scattering, in which the single-scattering albedos of the grains mix linearly.

    Reflectance and albedo w are related by r = w / ((1 + 2μ√(1 − w))(1 + 2μ₀√(1 − w))), where μ₀ and μ are the
    cosines of the two angles. The fractions are shares of cross-section, or of mass with ``calibrate``.

    References
    ----------
    Hapke, "Bidirectional reflectance spectroscopy: 1. Theory", 1981.

    Examples
    --------
    A tenth of dark grains takes a third of the light away.

    >>> import unmix
    >>> bright, dark = [0.7, 0.8, 0.75], [0.1, 0.1, 0.15]
    >>> unmix.solve([0.452, 0.469, 0.508], [bright, dark], model=unmix.Hapke()).abundances.round(2)
    array([0.9, 0.1])
    """

    incidence: float = _angle_parameter(30, help="The angle of the light, from the surface's normal.")
    emergence: float = _angle_parameter(0, help="The angle of the view, from the surface's normal.")
    calibrate: Any = calibration_parameter()
    error_bars: bool = error_bars_parameter()
    seed: int = seed_parameter()

    @property
    def needs(self) -> Needs:
        """What the model needs: values whose unit of reflectance is known."""
        return Needs(reflectance=True)

    def fit(self, problem: Problem) -> FittedModel:
        """Check that the spectra are reflectances, and prepare the solver for their albedos."""
        if problem.reflectance is None:
            raise InputError("Hapke's model needs reflectance. Give the cube's `scale`, such as 0.001 or 0.0001.")
        for name, spectrum in zip(problem.library.names, problem.spectra, strict=True):
            if np.mean(spectrum > 1) > MOST_SHARE_ABOVE_ONE:
                raise InputError(
                    f"Hapke's model needs reflectance up to 1, but '{name}' reaches {spectrum.max():.3g}. Check the "
                    "units, or leave that spectrum out with `select`."
                )
        return FittedHapke(problem, self)


class Albedo(Transform):
    """The transform from reflectance, which is clipped to lie from 0 to 1, to single-scattering albedo.

    Attributes
    ----------
    incoming, outgoing : float
        The cosines μ₀ and μ of the angles of incidence and emergence.
    """

    name = "albedo"

    def __init__(self, incidence: float, emergence: float) -> None:
        self.incoming = math.cos(math.radians(incidence))
        self.outgoing = math.cos(math.radians(emergence))

    def __call__(self, values: Floats) -> Floats:
        """Invert `reflectance`. Its formula is a quadratic equation in γ = √(1 − albedo)."""
        reflectance = np.clip(values, 0, 1)
        half_linear_term = (self.incoming + self.outgoing) * reflectance
        quadratic_term = 1 + 4 * self.incoming * self.outgoing * reflectance
        discriminant = half_linear_term**2 + quadratic_term * (1 - reflectance)
        gamma = (np.sqrt(discriminant) - half_linear_term) / quadratic_term
        return np.asarray(1 - gamma**2)

    def reflectance(self, albedo: Floats) -> Floats:
        """Return the reflectance of a surface whose grains have this albedo."""
        albedo = np.minimum(albedo, 1)
        gamma = np.sqrt(1 - albedo)
        return np.asarray(albedo / ((1 + 2 * self.incoming * gamma) * (1 + 2 * self.outgoing * gamma)))

    def restore(self, modelled: Floats, values: Floats, transformed: Floats) -> Floats:
        """Turn modelled albedos back into reflectance."""
        return self.reflectance(modelled)


class FittedHapke(FittedTransformed):
    """Hapke's model, ready to unmix tiles. It is the scaled model, applied to albedos.

    Attributes
    ----------
    angles : tuple of float
        The angles of incidence and emergence, in degrees.
    albedo : Albedo
        The transform at those angles.
    """

    def __init__(self, problem: Problem, model: Hapke) -> None:
        self.angles = (model.incidence, model.emergence)
        self.albedo = Albedo(model.incidence, model.emergence)
        # Brightness is free, because packing and a tilted surface change that of a powder, as shade does in a scene.
        scaled = Scaled(error_bars=model.error_bars, seed=model.seed)
        inner = FittedLeastSquares(problem.transformed(self.albedo), scaled, sum_to_one=False)
        super().__init__(inner, self.albedo)

        del self.details["transform"]  # in run.json, that key stands for the option `transform`
        self.notes += (f"{CROSS_SECTION_CAVEAT} For shares of mass, give known samples as `calibrate`.",)
        self.replace_outputs(Output.fractions(self.materials, CROSS_SECTION_CAVEAT), ALBEDO_SCALE)

    def apply(self, pixels: Pixels) -> Layers:
        """Unmix the albedos of a tile. The RMSE is measured in reflectance."""
        values = pixels.values()
        layers = self.inner.apply(pixels.with_values(self.albedo(values)))
        modelled = self.albedo.reflectance(product(self.spectra.T, layers[WEIGHTS]))
        layers["rmse"] = self.rmse(squared_lengths(values.T - modelled))
        if "uncertainty" in layers:
            from_unknown_grains = _deviations_from_mass_weights(layers["abundances"])
            layers["uncertainty"] = combine_deviations(layers["uncertainty"], from_unknown_grains)
        return layers


def _deviations_from_mass_weights(fractions: Floats) -> Floats:
    """Return how far shares of mass may lie from (classes, pixels) shares of cross-section, as standard deviations.

    Each material has an unknown weight. A fraction changes with its own material's weight, and with all the others.
    """
    squares_of_others = np.maximum(squared_lengths(fractions) - fractions**2, 0)
    return np.asarray(MASS_WEIGHT_DEVIATION * fractions * np.sqrt((1 - fractions) ** 2 + squares_of_others))
