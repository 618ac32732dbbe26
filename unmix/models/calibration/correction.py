"""The step that corrects any model's fractions by what known samples show of its errors."""

from copy import copy

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import column_sums
from unmix.kernels.simplex import on_simplex
from unmix.models.base import FittedModel, Layers, Step
from unmix.models.calibration.gaussian_process import GaussianProcess
from unmix.prepare.pixels import Pixels
from unmix.utils.arrays import Floats

COMPONENTS = 15
WHITENING = 0.25  # the power of its deviation that a component is divided by; 1 would make all alike
FRACTION_WEIGHT = 2.0  # of the model's own fractions among the features
UNKNOWN_DEVIATION = 0.2  # at least, where no sample is like a pixel


class Correction:
    """From spectra and a model's fractions of them, to better fractions. Fractions are (materials, pixels).

    ``scene`` holds (pixels, bands) values that show how the spectra vary, and ``spectra`` those of the samples.
    """

    process: GaussianProcess

    def __init__(self, scene: Floats) -> None:
        self.centre = scene.mean(axis=0)
        _, strengths, axes = np.linalg.svd(scene - self.centre, full_matrices=False)
        kept = slice(min(COMPONENTS, int(np.sum(strengths > 1e-9 * strengths[0])) or 1))
        strengths = np.maximum(strengths[kept], 1e-300)
        spread = np.linalg.norm(strengths ** (1 - WHITENING)) / np.sqrt(len(scene))
        self.basis = axes[kept] / strengths[:, None] ** WHITENING / spread

    def learnt(self, spectra: Floats, plain: Floats, known: Floats) -> "Correction":
        learnt = copy(self)
        learnt.process = GaussianProcess.fitted(self._features(Pixels.of(spectra), plain), known - plain)
        return learnt

    def _features(self, pixels: Pixels, plain: Floats) -> Floats:
        return np.vstack([pixels.project(self.basis, self.centre)[0], FRACTION_WEIGHT * plain])

    def __call__(self, pixels: Pixels, plain: Floats) -> tuple[Floats, Floats]:
        """Fractions that are never negative and sum to one; and how much evidence each pixel has, from 0 to 1."""
        errors, evidence = self.process.predict(self._features(pixels, plain))
        return on_simplex(plain + evidence * errors), evidence


def of_materials(model: FittedModel, layers: Layers) -> Floats:
    """A model's fractions without any shade, and NaN for an unmodelled pixel."""
    fractions = layers["abundances"][: len(model.materials)]
    if len(fractions) == len(layers["abundances"]):
        return fractions
    total = column_sums(fractions)
    return np.asarray(fractions / np.where(total > 0, total, np.nan))


class Corrected(Step):
    """``deviations`` are each material's in samples that were held out, before and after. They replace any error bars.

    Without a ``correction`` the fractions stay as they are.
    """

    def __init__(self, inner: FittedModel, correction: Correction | None, deviations: Floats) -> None:
        super().__init__(inner)
        self.correction, self.deviations = correction, deviations
        outputs = {output.name: output for output in self.outputs} | {"uncertainty": Output.deviations(self.materials)}
        if correction or len(outputs["abundances"].band_names) > len(self.materials):
            outputs["abundances"] = Output.fractions(self.materials)
        self.outputs = tuple(outputs.values())

    def with_error_bars(self) -> "Corrected":
        return self

    def apply(self, pixels: Pixels) -> Layers:
        layers = self.inner.apply(pixels)
        fractions, evidence = of_materials(self.inner, layers), np.ones(pixels.count)
        is_unmodelled = np.isnan(fractions[0])
        if self.correction:
            fractions, evidence = self.correction(pixels, np.nan_to_num(fractions))
            fractions[:, is_unmodelled] = np.nan
        before, after = self.deviations[:, :, None]
        bars = evidence * after + (1 - evidence) * np.maximum(before, UNKNOWN_DEVIATION)
        return layers | {"abundances": fractions, "uncertainty": np.where(is_unmodelled, np.nan, bars)}
