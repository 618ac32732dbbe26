"""Moving spectra from one set of bands to another."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmix.core.arrays import Floats
from unmix.core.bands import Bands
from unmix.core.errors import InputError

FWHM_PER_SIGMA = 2.3548
LEAST_COVERAGE = 0.9  # of a band's response, below which the band is missing
GAP_IN_STEPS = 2.5
SAME_CENTRE_NM = 0.051


def resample(spectra: Floats, source: Bands, target: Bands) -> Floats:
    """Return spectra as the target's bands would record them, with NaN where they give no coverage.

    A target band is a Gaussian response. The source's own blur is taken out of its width, so a spectrum
    that is already as coarse is only interpolated. Nothing is extrapolated or drawn across a gap.
    """
    if source.same_as(target):
        return spectra.copy()
    if source.wavelengths is None or target.wavelengths is None:
        return _by_position(spectra, source, target)
    weights = _response_weights(source, target)
    known = np.isfinite(spectra)
    coverage = known @ weights.T
    values = np.where(known, spectra, 0.0) @ weights.T
    return np.where(coverage >= LEAST_COVERAGE, values / np.maximum(coverage, LEAST_COVERAGE), np.nan)


def _by_position(spectra: Floats, source: Bands, target: Bands) -> Floats:
    if source.count != target.good.sum():
        lacking = "the library" if source.wavelengths is None else "the cube"
        raise InputError(
            f"The library has {source.count} bands and the cube has {target.count}. "
            f"They cannot be paired, because {lacking} has no wavelengths."
        )
    placed = np.full((len(spectra), target.count), np.nan)
    placed[:, target.good] = spectra
    return placed


def _usual_steps(centres: Floats) -> Floats:
    """For each interval between sorted centres, the typical length of those around it."""
    padded = np.pad(np.diff(centres), 4, mode="reflect" if len(centres) > 2 else "edge")
    return np.asarray(np.median(sliding_window_view(padded, 9), axis=1))


def _widths(bands: Bands, at: Floats) -> Floats:
    """The FWHM at some wavelengths. Undeclared, it is taken to be the spacing of the bands."""
    assert bands.wavelengths is not None
    centres, first = np.unique(bands.wavelengths, return_index=True)
    if bands.fwhm is not None:
        return np.asarray(np.interp(at, centres, bands.fwhm[first]))
    if len(centres) == 1:
        return np.zeros(len(at))
    return np.asarray(np.interp(at, (centres[1:] + centres[:-1]) / 2, _usual_steps(centres)))


def _response_weights(source: Bands, target: Bands) -> Floats:
    """A (target, source) matrix whose rows sum to the covered share of each band's response."""
    assert source.wavelengths is not None and target.wavelengths is not None
    knots, knot_of, repeats = np.unique(source.wavelengths, return_inverse=True, return_counts=True)
    if len(knots) < 2:
        raise InputError("A library needs at least two wavelengths to be resampled.")
    centres = target.wavelengths
    closest = knots[np.abs(centres[:, None] - knots).argmin(axis=1)]
    coincide = np.abs(closest - centres) <= SAME_CENTRE_NM
    centres = np.where(coincide, closest, centres)

    width = _widths(target, centres)
    sigma = np.sqrt(np.maximum(width**2 - _widths(source, centres) ** 2, 0)) / FWHM_PER_SIGMA
    in_range = (knots >= centres.min()) & (knots <= centres.max())
    if coincide.sum() >= 0.75 * in_range.sum():  # the same sensor, with bands left out or reordered
        sigma[:] = 0

    offsets = np.linspace(-3.5, 3.5, 71)
    nodes = centres[:, None] + sigma[:, None] * offsets
    left = np.clip(np.searchsorted(knots, nodes, side="right") - 1, 0, len(knots) - 2)
    step = np.diff(knots)[left]
    along = (nodes - knots[left]) / step
    in_gap = (step > GAP_IN_STEPS * _usual_steps(knots)[left]) & (step > width[:, None])
    covered = (along >= 0) & (along <= 1) & ~(in_gap & (along > 0) & (along < 1))
    response = np.exp(-(offsets**2) / 2)
    share = covered * response / response.sum()

    weights = np.zeros((target.count, len(knots)))
    rows = np.arange(target.count)[:, None]
    np.add.at(weights, (rows, left), share * (1 - along))
    np.add.at(weights, (rows, left + 1), share * along)
    return np.asarray(weights[:, knot_of] / repeats[knot_of])
