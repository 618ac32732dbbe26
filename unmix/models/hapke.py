"""Intimate mixtures, such as powders, in which light meets several grains before it leaves."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import product, squared_lengths
from unmix.models.base import WEIGHTS, FittedModel, Layers, Model
from unmix.models.error_bars import combined
from unmix.models.linear import FittedLeastSquares, Scaled
from unmix.models.transformed import FittedTransformed
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.transforms import Transform
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.parameters import calibration_parameter, error_bars_parameter, number, seed_parameter

CROSS_SECTION = (
    "These fractions are shares of the grains' cross-section. Shares of mass can be 10 points or more away, since fine "
    "or light grains count for more, and the error bars allow for that."
)
ALBEDO_SCALE = Output("scale", description="Each pixel's albedo, relative to the mixture of the spectra's.")
WEIGHT_SPREAD = 0.4  # of the logarithm of density times grain size, between the powders of one mixture
MOST_ABOVE_ONE = 0.1  # of a spectrum's bands


def _angle(default: float, help: str) -> Any:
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

    incidence: float = _angle(30, help="The angle of the light, from the surface's normal.")
    emergence: float = _angle(0, help="The angle of the view, from the surface's normal.")
    calibrate: Any = calibration_parameter()
    error_bars: bool = error_bars_parameter()
    seed: int = seed_parameter()

    @property
    def needs(self) -> Needs:
        return Needs(reflectance=True)

    def fit(self, problem: Problem) -> FittedModel:
        if problem.reflectance is None:
            raise InputError("Hapke's model needs reflectance. Give the cube's `scale`, such as 0.001 or 0.0001.")
        for name, spectrum in zip(problem.library.names, problem.spectra, strict=True):
            if np.mean(spectrum > 1) > MOST_ABOVE_ONE:
                raise InputError(f"Hapke's model needs reflectance up to 1, and '{name}' reaches {spectrum.max():.3g}.")
        return FittedHapke(problem, self)


class Albedo(Transform):
    """Single-scattering albedo. Reflectance is taken to lie from 0 to 1."""

    name = "albedo"

    def __init__(self, incidence: float, emergence: float) -> None:
        self.incoming, self.outgoing = (math.cos(math.radians(angle)) for angle in (incidence, emergence))

    def __call__(self, values: Floats) -> Floats:
        values = np.clip(values, 0, 1)
        linear, quadratic = (self.incoming + self.outgoing) * values, 1 + 4 * self.incoming * self.outgoing * values
        return np.asarray(1 - ((np.sqrt(linear**2 + quadratic * (1 - values)) - linear) / quadratic) ** 2)

    def reflectance(self, albedo: Floats) -> Floats:
        albedo = np.minimum(albedo, 1)
        root = np.sqrt(1 - albedo)
        return np.asarray(albedo / ((1 + 2 * self.incoming * root) * (1 + 2 * self.outgoing * root)))

    def restore(self, modelled: Floats, values: Floats, transformed: Floats) -> Floats:
        return self.reflectance(modelled)


class FittedHapke(FittedTransformed):
    def __init__(self, problem: Problem, model: Hapke) -> None:
        self.angles = (model.incidence, model.emergence)
        self.albedo = Albedo(*self.angles)
        # Packing and a tilted surface change a powder's brightness, as shade does a scene's.
        plain = Scaled(error_bars=model.error_bars, seed=model.seed)
        inner = FittedLeastSquares(problem.transformed(self.albedo), plain, sum_to_one=False)
        super().__init__(inner, self.albedo)
        del self.details["transform"]  # which stands for the option of that name
        self.notes += (f"{CROSS_SECTION} Known samples, as `calibrate`, give mass.",)
        described = {"abundances": Output.fractions(self.materials, CROSS_SECTION)}
        self.outputs = tuple((described | {"scale": ALBEDO_SCALE}).get(own.name, own) for own in self.outputs)

    def apply(self, pixels: Pixels) -> Layers:
        values = pixels.values()
        layers = self.inner.apply(pixels.with_values(self.albedo(values)))
        modelled = self.albedo.reflectance(product(self.spectra.T, layers[WEIGHTS]))
        layers["rmse"] = self.rmse(squared_lengths(values.T - modelled))
        if "uncertainty" in layers:
            shares = layers["abundances"]
            others = np.maximum(squared_lengths(shares) - shares**2, 0)
            of_weights = WEIGHT_SPREAD * shares * np.sqrt((1 - shares) ** 2 + others)
            layers["uncertainty"] = combined(layers["uncertainty"], of_weights)
        return layers
