"""The commonest reasons for a poor fit: cloud, bad bands and a wrong offset."""

import numpy as np

from unmix.data.bands import describe_bands
from unmix.models.base import FittedModel
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE
from unmix.prepare.open_water import region_weights
from unmix.prepare.problem import Problem
from unmix.prepare.units.evidence import common_offset
from unmix.utils.arrays import Floats

CLOUD = 0.25  # reflectance in the blue and the green, which hardly any ground has
FEW_BANDS_SHARE = 0.05


def likely_cause(model: FittedModel, problem: Problem, values: Floats) -> str:
    """What the (pixels, bands) values that fit worst suggest, with the next step; or nothing."""
    if not len(values):
        return ""
    if problem.reflectance and problem.wavelengths is not None:
        blue, green, *_ = region_weights(problem.wavelengths, values.shape[1]) @ np.median(values, axis=0)
        if min(blue, green) > CLOUD and problem.has_neighbours:
            return "They are bright and white, like cloud or snow: leave them out with `mask`."
    if values.shape[1] >= FEWEST_BANDS_FOR_NOISE:
        errors = np.nan_to_num(values - model.reconstruct(values)) ** 2
        by_band = np.mean(errors / np.maximum(errors.sum(axis=1, keepdims=True), 1e-300), axis=0)
        worst = np.argsort(-by_band)[: int(FEW_BANDS_SHARE * len(by_band))]
        if by_band[worst].sum() > 1 / 2:
            numbers = np.flatnonzero(problem.screen.used)[worst[by_band[worst] > by_band.max() / 10]] + 1
            return f"Most of the misfit is in {describe_bands(sorted(numbers.tolist()))}: try `exclude_bands`."
    if offset := common_offset(values, model.spectra) * problem.unit:
        return f"They fit once {offset:.2g} is taken from every band, as haze or wrong units add: check `offset`."
    return ""
