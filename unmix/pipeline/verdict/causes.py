"""Recognise the commonest causes of a poor fit: cloud, bad bands and a wrong offset."""

import numpy as np

from unmix.data.bands import describe_bands
from unmix.models.base import FittedModel
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE
from unmix.prepare.open_water import region_weights
from unmix.prepare.problem import Problem
from unmix.prepare.units.evidence import common_offset
from unmix.utils.arrays import Floats

CLOUD_REFLECTANCE = 0.25  # in both the blue and the green, which hardly any ground has
FEW_BANDS_SHARE = 0.05  # bands are blamed if this share of them holds most of the squared error


def likely_cause(model: FittedModel, problem: Problem, values: Floats) -> str:
    """Describe why some (pixels, bands) values may fit poorly, with the next step. Return "" if nothing shows."""
    if len(values) == 0:
        return ""
    if _looks_like_cloud(problem, values):
        return "The pixels that fit worst are bright and white, like cloud or snow: leave them out with `mask`."

    band_numbers = _bands_with_most_misfit(model, problem, values)
    if band_numbers:
        return f"Most of the misfit is in {describe_bands(band_numbers)}: try `exclude_bands`."

    offset = common_offset(values, model.spectra) * problem.unit
    if offset:
        return (
            f"The poorly fitting spectra fit once {offset:.2g} is subtracted from every band. "
            "Haze or wrong units add such an offset: check `offset`."
        )
    return ""


def _looks_like_cloud(problem: Problem, values: Floats) -> bool:
    """Tell whether the median of an image's (pixels, bands) values is as bright as cloud in the blue and the green."""
    if not problem.reflectance or problem.wavelengths is None or not problem.has_neighbours:
        return False
    weights = region_weights(problem.wavelengths, values.shape[1])
    blue, green, *_ = weights @ np.median(values, axis=0)
    return bool(min(blue, green) > CLOUD_REFLECTANCE)


def _bands_with_most_misfit(model: FittedModel, problem: Problem, values: Floats) -> list[int]:
    """Return the numbers of a few bands that hold most of the squared error, or none if the error is spread out."""
    band_count = values.shape[1]
    if band_count < FEWEST_BANDS_FOR_NOISE:
        return []
    squared_errors = np.nan_to_num(values - model.reconstruct(values)) ** 2
    pixel_totals = np.maximum(squared_errors.sum(axis=1, keepdims=True), 1e-300)
    band_shares = np.mean(squared_errors / pixel_totals, axis=0)

    worst_bands = np.argsort(-band_shares)[: int(FEW_BANDS_SHARE * band_count)]
    holds_most = band_shares[worst_bands].sum() > 1 / 2
    if not holds_most:
        return []
    blamed_bands = worst_bands[band_shares[worst_bands] > band_shares.max() / 10]
    numbers_in_cube = np.flatnonzero(problem.screen.used)[blamed_bands] + 1
    return sorted(numbers_in_cube.tolist())
