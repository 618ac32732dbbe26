"""The steps that divide a pixel's dark part between water and shade. They follow any model that gives `LIGHT`."""

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import column_sums
from unmix.models.base import LIGHT, WATER, FittedModel, Layers, Step
from unmix.models.error_bars import WIDEST_DEVIATION, combined
from unmix.models.misfit import MISFIT_DIRECTIONS
from unmix.models.shade.water import MOSTLY_DARK, Water
from unmix.prepare.pixels import Pixels
from unmix.utils.arrays import Bools, Floats

RESOLVED = 0.07  # a pixel's spectrum decides alone if it gives water to this deviation, and not at all from twice that
LEAST_MISFIT = 0.005  # of the materials' brightness; a pixel that fits better does so by chance
SHORE_DEVIATION, HIDDEN_DEVIATION = 0.2, 0.3  # of a shore's land, and of the shade elsewhere


def with_shade_and_water(model: FittedModel, water: Water | None, freedom: float | None = None) -> FittedModel:
    return WithShade(WithWater(model, water, freedom) if water else model)


class WithShade(Step):
    """Shade is what the light and the water leave of a pixel."""

    def __init__(self, inner: FittedModel) -> None:
        super().__init__(inner)
        if all(output.name != "shade" for output in self.outputs):
            self.outputs += (Output.shade(),)

    def apply(self, pixels: Pixels) -> Layers:
        layers = self.inner.apply(pixels)
        return layers | {"shade": np.clip(1 - layers[LIGHT] - layers.get(WATER, 0), 0, 1)}


class WithWater(Step):
    """Gives water its share of each pixel, and divides the rest as the model divides the land.

    The model's fractions leave the water out, and it gives that spectrum's weight as `WATER`. ``freedom`` is that of
    its residuals, if a pixel's own RMSE shows how well that weight is known.
    """

    def __init__(self, inner: FittedModel, water: Water, freedom: float | None = None) -> None:
        super().__init__(inner)
        self.water, self.freedom, self.halo = water, freedom, inner.halo + water.halo
        self.notes += () if water.is_distinct else (water.note,)

    def by_place(self, is_open: Bools, light: Floats, pixels: Pixels) -> Floats:
        """Water's share if only its place tells: all of open water, and the dark part of its shores."""
        if not is_open.any():
            return np.zeros(pixels.count)
        full = self.water.full_light(np.where(pixels.valid, light, 0), pixels.shape)
        return np.where(is_open, 1, self.water.around(is_open, light, pixels) * np.maximum(1 - light / full, 0))

    def apply(self, pixels: Pixels) -> Layers:
        layers, water = self.inner.apply(pixels), self.water
        light, weight = layers[LIGHT], layers.get(WATER, np.zeros(pixels.count))
        trust = np.full(pixels.count, float(water.is_distinct))
        if self.freedom and not water.is_distinct:
            trust = np.clip(2 - self._deviation(layers) / RESOLVED, 0, 1)
        # A lake may be too black to show the library's water at all.
        is_black = pixels.valid & (weight + light < MOSTLY_DARK / 2)
        needs_places = is_black.any() or (trust < 1).any()  # or the bands need not be read again
        is_open = water.is_open(pixels, needs_places & (light < MOSTLY_DARK))
        if trust.any():
            trust[water.around(is_open & is_black, light, pixels)] = 0
        share, placed = weight / np.maximum(weight + light, 1e-300), np.zeros(pixels.count)
        if (trust < 1).any():
            placed = self.by_place(is_open, light, pixels)
            share = trust * share + (1 - trust) * placed
            amount = np.where(placed < 1, light * placed / (1 - placed + 1e-300), 1)
            layers[WATER] = trust * weight + (1 - trust) * amount

        total = column_sums(layers["abundances"])[0]
        land, share = layers["abundances"] / np.where(total > 0, total, 1), np.where(total > 0, share, 1)
        layers["abundances"] = land * (1 - share)
        layers["abundances"][water.index] += share
        if "uncertainty" in layers:
            # Land at a shore may be darker than usual, and elsewhere water may pass for shade.
            of_place = np.where(placed > 0, SHORE_DEVIATION * (1 - placed), HIDDEN_DEVIATION * np.maximum(1 - light, 0))
            land[water.index] = 1  # the other classes give way to water in proportion
            doubt = land * (trust * np.minimum(self._deviation(layers), WIDEST_DEVIATION) + (1 - trust) * of_place)
            layers["uncertainty"] = combined(layers["uncertainty"] * (1 - share), doubt)
        return layers

    def _deviation(self, layers: Layers) -> Floats:
        """Of the water that each pixel's spectrum shows."""
        misfit = np.sqrt(layers["rmse"][0] ** 2 + (LEAST_MISFIT * self.water.level) ** 2)
        return np.asarray(misfit / np.sqrt(max(self.freedom or 1, MISFIT_DIRECTIONS)) / (self.water.contrast + 1e-300))
