"""Solving for the shapes of features, under `transform`."""

from dataclasses import replace

import numpy as np

from unmix.data.outputs import Output
from unmix.models.base import FittedModel, Layers, Step
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.transforms import Continuum, Derivative, Transform, transform_for
from unmix.utils.arrays import Floats

MEANINGS = {
    Continuum.name: "These fractions are shares of the absorption in a pixel, and not of its area.",
    Derivative.name: "These fractions are shares among the library's materials, without any smooth background.",
}
STRENGTH = Output("scale", description="How strong each pixel's features are, relative to the spectra's.")


def needs_under(transform: str | None, needs: Needs) -> Needs:
    return needs if transform is None else replace(needs, true_brightness=False, background=True, sample=True)


def under(transform: str | None, problem: Problem) -> Problem:
    """The problem with a transform that is given by its name."""
    return problem.transformed(transform_for(transform, problem.wavelengths, problem.spectra)) if transform else problem


class FittedTransformed(Step):
    """``inner`` was fitted to the problem under ``transform``."""

    def __init__(self, inner: FittedModel, transform: Transform) -> None:
        super().__init__(inner)
        self.transform: Transform = transform
        self.details["transform"] = transform.name
        self.tile_pixels = min(self.tile_pixels, 2008)  # all bands of a tile are in memory, as floats

    def apply(self, pixels: Pixels) -> Layers:
        return self.inner.apply(pixels.with_values(self.transform(pixels.values())))

    def reconstruct(self, values: Floats) -> Floats:
        transformed = self.transform(values)
        return np.asarray(self.transform.restore(self.inner.reconstruct(transformed), values, transformed))
