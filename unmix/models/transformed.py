"""Unmix the shapes of spectral features in place of the values themselves, for the option `transform`."""

from dataclasses import replace

import numpy as np

from unmix.data.outputs import Output
from unmix.models.base import FittedModel, Layers, Step
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.transforms import Continuum, Derivative, Transform, transform_for
from unmix.utils.arrays import Floats

FRACTION_MEANINGS = {
    Continuum.name: "These fractions are shares of the absorption in a pixel, and not of its area.",
    Derivative.name: "These fractions are shares among the library's materials, without any smooth background.",
}
FEATURE_STRENGTH = Output("scale", description="How strong each pixel's features are, relative to the spectra's.")
MOST_TILE_PIXELS = 2008  # few, because a transform holds all bands of a tile in memory as floats


class FittedTransformed(Step):
    """A step that transforms each pixel, for an inner model that was fitted to spectra under the same transform."""

    def __init__(self, inner: FittedModel, transform: Transform) -> None:
        super().__init__(inner)
        self.transform: Transform = transform
        self.details["transform"] = transform.name
        self.tile_pixels = min(self.tile_pixels, MOST_TILE_PIXELS)

    def apply(self, pixels: Pixels) -> Layers:
        """Transform a tile, and unmix the result."""
        transformed = self.transform(pixels.values())
        return self.inner.apply(pixels.with_values(transformed))

    def reconstruct(self, values: Floats) -> Floats:
        """Return the fitted (pixels, bands) spectra, with the transform undone."""
        transformed = self.transform(values)
        modelled = self.inner.reconstruct(transformed)
        return np.asarray(self.transform.restore(modelled, values, transformed))


def needs_with_transform(transform: str | None, needs: Needs) -> Needs:
    """Adjust a model's needs for any transform, which ignores both brightness and a smooth background."""
    if transform is None:
        return needs
    return replace(needs, true_brightness=False, background=True, sample=True)


def transformed_problem(transform: str | None, problem: Problem) -> Problem:
    """Return the problem under the transform of that name, or unchanged if there is no name."""
    if not transform:
        return problem
    return problem.transformed(transform_for(transform, problem.wavelengths, problem.spectra))
