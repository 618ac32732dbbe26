"""Widen the error bars of found endmembers to the doubt about the endmembers themselves.

`endmembers/doubt.py` has judged that doubt in the scene where they were found. It is kept in their origins, so it goes
wherever they go.
"""

import numpy as np

from unmix.models.base import FittedModel, Layers, Step
from unmix.prepare.pixels import Pixels
from unmix.utils.arrays import Floats

DOUBT = "endmember_doubt"  # its key in a model's details
PURE_DOUBT = 0.25  # the share of the doubt that stays at a fraction of 0 or 1


def widened_by_doubt(model: FittedModel, about_groups: float = 0.0) -> FittedModel:
    """Add the step that widens the error bars, if the model's endmembers are in doubt, or are groups that are."""
    doubt = max([about_groups, *(origin.doubt for origin in model.library.origins)])
    if doubt == 0:
        return model
    return WithDoubt(model, doubt)


class WithDoubt(Step):
    """A step that widens any error bars to the doubt about the endmembers."""

    def __init__(self, inner: FittedModel, doubt: float) -> None:
        super().__init__(inner)
        self.details[DOUBT] = doubt

    def apply(self, pixels: Pixels) -> Layers:
        """Unmix a tile with the inner model, and widen its error bars."""
        return self._widened(self.inner.apply(pixels))

    def apply_alone(self, values: Floats) -> Layers:
        """Unmix spectra as the inner model does without neighbours, and widen their error bars."""
        return self._widened(self.inner.apply_alone(values))

    def _widened(self, layers: Layers) -> Layers:
        """Return the layers with no error bar below what the doubt gives."""
        if "uncertainty" not in layers:
            return layers
        deviations = layers["uncertainty"]
        from_doubt = deviations_from_doubt(layers["abundances"][: len(deviations)], self.details[DOUBT])
        # The scatter of the source pixels is a part of the same doubt, so the two are not added.
        return layers | {"uncertainty": np.maximum(deviations, from_doubt)}


def deviations_from_doubt(fractions: Floats, doubt: float) -> Floats:
    """Return the standard deviation that the doubt gives each fraction. It is largest at a fraction of one half."""
    evenness = 2 * np.sqrt(np.maximum(fractions * (1 - fractions), 0))
    return np.asarray(doubt * (PURE_DOUBT + (1 - PURE_DOUBT) * evenness))
