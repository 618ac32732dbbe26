"""On Landsat's bands, the built-in library's fractions give way to what field transects have shown.

scripts/learn_field_cover.py makes field_cover.json.
"""

import json
from importlib.resources import files

import numpy as np

from unmix.kernels.products import product
from unmix.kernels.simplex import on_simplex
from unmix.models.base import FittedModel, Layers, Step
from unmix.models.calibration.gaussian_process import GaussianProcess
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem
from unmix.read.libraries.builtin import USUAL_CLASSES, WATER, Cover, read_earthlib
from unmix.utils.arrays import Floats

LANDSAT_NM = ((545, 575), (645, 675), (825, 875), (1590, 1690), (2180, 2230))  # the transects have no blue
MOST_BANDS = 8  # with more, the library can tell dry plants from soil better than five bands can
LUSH = 0.7  # of green. The transects are rangeland, so from here on they count for less.
CREDIT = (
    "On Landsat's bands the fractions are corrected from 3,937 field transects in Australia, from the Joint Remote "
    "Sensing Research Program (Scarth, Denham and Watson 2022, doi:10.5281/zenodo.7008343, MIT licence)."
)


def with_field_cover(model: FittedModel, problem: Problem) -> FittedModel:
    """Only for the whole of the built-in green, dry and soil, with nothing added but water."""
    if not isinstance(problem.library, Cover) or problem.wavelengths is None or len(problem.wavelengths) > MOST_BANDS:
        return model
    bands = np.array([(problem.wavelengths >= low) & (problem.wavelengths <= high) for low, high in LANDSAT_NM])
    usual, names = read_earthlib().select(USUAL_CLASSES), problem.library.names
    if (bands.sum(axis=1) != 1).any() or [name for name in names if not name.endswith(f" {WATER}")] != [*usual.names]:
        return model
    # The classes may have been renamed or merged since.
    materials = [problem.class_of[usual.column("class").index(name)] for name in USUAL_CLASSES]
    return FieldCover(model, bands.astype(float), np.eye(len(problem.materials))[materials].T)


class FieldCover(Step):
    """``bands`` picks the transects' five from the model's, and ``materials`` places their three classes."""

    def __init__(self, inner: FittedModel, bands: Floats, materials: Floats) -> None:
        super().__init__(inner)
        learnt = json.loads((files("unmix.models.regression") / "field_cover.json").read_text(encoding="utf-8"))
        self.process = GaussianProcess(np.array(learnt["centres"]), np.array(learnt["weights"]), *learnt["scales"])
        self.basis, self.centre = learnt["basis"] @ bands, learnt["centre"] @ bands
        self.materials_of, self.deviations = materials, (materials * learnt["deviations"]).max(axis=1, keepdims=True)
        self.notes += (CREDIT,)

    def apply(self, pixels: Pixels) -> Layers:
        layers = self.inner.apply(pixels)
        beyond_even, evidence = self.process.predict(pixels.project(self.basis, self.centre)[0])
        learnt = product(self.materials_of, on_simplex(beyond_even))
        green = layers["abundances"][self.materials_of[:, 0].argmax()]
        evidence *= np.clip((1 - green) / (1 - LUSH), 0, 1)
        for name, values in (("abundances", learnt), ("uncertainty", self.deviations)):
            layers[name] *= 1 - evidence
            layers[name] += evidence * values
        return layers
