"""Correct the built-in library's fractions on Landsat's bands, by what field transects have shown.

scripts/learn_field_cover.py learns the correction, and writes it to field_cover.json.
"""

import json
from importlib.resources import files

import numpy as np

from unmix.kernels.products import product
from unmix.kernels.simplex import project_onto_simplex
from unmix.models.base import FittedModel, Layers, Step
from unmix.models.calibration.gaussian_process import GaussianProcess
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem
from unmix.read.libraries.builtin import USUAL_CLASSES, WATER, Cover, read_earthlib
from unmix.utils.arrays import Floats

# Where the centres of the five bands must lie. The transects have no blue band.
LANDSAT_NM = ((545, 575), (645, 675), (825, 875), (1590, 1690), (2180, 2230))
MOST_BANDS = 8  # with more, the library can tell dry plants from soil better than five bands can
LUSH_GREEN_FRACTION = 0.7  # the transects are rangeland, so they count for less in a pixel with more green than this
CREDIT = (
    "On Landsat's bands the fractions are corrected from 3,937 field transects in Australia, from the Joint Remote "
    "Sensing Research Program (Scarth, Denham and Watson 2022, doi:10.5281/zenodo.7008343, MIT licence)."
)


def with_field_cover(model: FittedModel, problem: Problem) -> FittedModel:
    """Add the correction to a model, if the problem has Landsat's bands and the built-in library.

    That library must be the whole of the built-in green, dry and soil, with nothing added but water.
    """
    wavelengths = problem.wavelengths
    if not isinstance(problem.library, Cover) or wavelengths is None or len(wavelengths) > MOST_BANDS:
        return model
    is_landsat_band = np.array([(wavelengths >= low) & (wavelengths <= high) for low, high in LANDSAT_NM])
    if (is_landsat_band.sum(axis=1) != 1).any():
        return model
    usual = read_earthlib().select(USUAL_CLASSES)
    names_of_land = [name for name in problem.library.names if not name.endswith(f" {WATER}")]
    if names_of_land != list(usual.names):
        return model

    # The user may have renamed or merged the classes, so each is found by the row of its first spectrum.
    first_rows = [usual.column("class").index(name) for name in USUAL_CLASSES]
    to_materials = np.eye(len(problem.materials))[problem.class_of[first_rows]].T
    return FieldCover(model, to_landsat=is_landsat_band.astype(float), to_materials=to_materials)


class FieldCover(Step):
    """A step that moves the fractions towards those of field transects with similar spectra.

    ``to_landsat`` is the (5, bands) matrix that picks the transects' bands from the model's.

    Attributes
    ----------
    process : GaussianProcess
        Predicts how far the fractions of green, dry and soil lie from equal shares.
    basis, centre : ndarray
        The projection from the model's bands to the input of that process.
    materials_of : ndarray
        The (materials, 3) matrix ``to_materials``, which places those three classes among the model's materials.
    deviations : ndarray
        (materials, 1) standard deviations of the predicted fractions.
    """

    def __init__(self, inner: FittedModel, to_landsat: Floats, to_materials: Floats) -> None:
        super().__init__(inner)
        path = files("unmix.models.regression") / "field_cover.json"
        learnt = json.loads(path.read_text(encoding="utf-8"))
        length, reach = learnt["scales"]
        self.process = GaussianProcess(np.array(learnt["centres"]), np.array(learnt["weights"]), length, reach)
        self.basis = learnt["basis"] @ to_landsat
        self.centre = learnt["centre"] @ to_landsat
        self.materials_of = to_materials
        self.deviations = (to_materials * learnt["deviations"]).max(axis=1, keepdims=True)
        self.notes += (CREDIT,)

    def apply(self, pixels: Pixels) -> Layers:
        """Blend the inner model's results with the transects', as far as each pixel resembles the transects."""
        layers = self.inner.apply(pixels)
        points, _ = pixels.project(self.basis, self.centre)
        from_equal_shares, evidence = self.process.predict(points)
        field_fractions = product(self.materials_of, project_onto_simplex(from_equal_shares))

        green_class = self.materials_of[:, 0].argmax()
        green = layers["abundances"][green_class]
        evidence *= np.clip((1 - green) / (1 - LUSH_GREEN_FRACTION), 0, 1)
        for name, field_values in (("abundances", field_fractions), ("uncertainty", self.deviations)):
            layers[name] *= 1 - evidence
            layers[name] += evidence * field_values
        return layers
