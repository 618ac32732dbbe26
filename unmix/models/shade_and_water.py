"""The steps that divide a pixel's dark part between water and shade. They follow any model that gives `LIGHT`."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.data.outputs import Output
from unmix.kernels.products import column_sums
from unmix.models.base import LIGHT, LIGHT_DEVIATION, WATER, FittedModel, Layers, Step
from unmix.models.error_bars import WIDEST_DEVIATION
from unmix.models.misfit import PROBE_PIXELS
from unmix.models.water import DARK, SIGMAS, Water
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem

SHORE_DEVIATION = 0.2  # of the land's brightness


def with_shade_and_water(model: FittedModel, water: Water | None, problem: Problem) -> FittedModel:
    return WithShade(WithWater(model, water, problem) if water else model)


class WithShade(Step):
    """Shade is what the light and the water leave of a pixel."""

    def __init__(self, inner: FittedModel) -> None:
        super().__init__(inner)
        self.outputs = tuple(dict.fromkeys((*self.outputs, Output.shade())))

    def apply(self, pixels: Pixels) -> Layers:
        layers = self.inner.apply(pixels)
        return layers | {"shade": np.clip(1 - layers[LIGHT] - layers.get(WATER, 0), 0, 1)}


class WithWater(Step):
    """Gives water its share of each pixel, and divides the rest as the model divides the land.

    The model's fractions leave out the water that looks like shade. Any that it is sure of, it gives as `WATER`.
    """

    def __init__(self, inner: FittedModel, water: Water, problem: Problem) -> None:
        super().__init__(inner)
        self.water, self.halo = water, inner.halo + water.halo
        self.notes += () if water.is_distinct else (water.note,)
        # A library may be much brighter than the scene, so darkness is judged against the scene's own land.
        values = problem.sample(PROBE_PIXELS // 4)
        light = inner.apply_alone(values)[LIGHT] if len(values) else np.empty(0)
        self.usual_light = min(float(np.median(land)), 1.0) if len(land := light[light > DARK]) else 1.0

    def darkness(self, light: Floats) -> Floats:
        """The part of each pixel that is water or shade."""
        return np.asarray(np.clip(1 - light / self.usual_light, 0, 1))

    def apply(self, pixels: Pixels) -> Layers:
        layers = self.inner.apply(pixels)
        land, darkness, sure = layers["abundances"], self.darkness(layers[LIGHT]), layers.get(WATER, 0)
        most = self.water.max_fraction(darkness, pixels)
        layers[WATER] = np.maximum(sure, np.minimum(darkness, most))
        total = column_sums(land)[0]
        land, share = land / np.where(total > 0, total, 1), np.where(total > 0, layers[WATER], 1)
        layers["abundances"] = land * (1 - share)
        layers["abundances"][self.water.index] += share
        if "uncertainty" in layers:
            # Land at a shore may be darker than usual, and elsewhere water may pass for shade.
            at_shore = np.hypot(SHORE_DEVIATION * (1 - share), layers.get(LIGHT_DEVIATION, 0) / self.usual_light)
            hidden = 0.0 if self.water.is_distinct else np.maximum(darkness - share, 0) / SIGMAS
            land[self.water.index] = 1  # the other classes give way to water in proportion
            doubt = land * np.where(most < 1, hidden, at_shore)
            own = layers["uncertainty"] * (1 - share + sure)  # these are errors in the part that is left
            layers["uncertainty"] = np.minimum(np.hypot(own, doubt), WIDEST_DEVIATION)
        return layers
