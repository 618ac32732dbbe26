"""Moving spectra from one set of bands to another."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmix.data.bands import SAME_CENTRE_NM, Bands
from unmix.data.pairing import NONE, pair_bands, pairs_in_order
from unmix.data.sensors import identify
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError

FWHM_PER_SIGMA = 2.3548
LEAST_COVERAGE = 0.9  # of a band's response, below which the band is missing
GAP_IN_STEPS = 2.5
RESPONSE_POINTS = 71
BANDS_AT_A_TIME = 256  # which bounds the weights, with no need for SciPy and the time that it takes to import


def resample(spectra: Floats, source: Bands, target: Bands) -> Floats:
    """Return spectra as the target's bands would record them, with NaN where they give no coverage.

    Bands that can be paired one to one keep their values. Otherwise a target band is a Gaussian response, or a
    flat one for a known multispectral sensor. The source's own blur is taken out of its width, so a spectrum that
    is already as coarse is only interpolated. Nothing is extrapolated or drawn across a gap.
    """
    if (pairing := pair_bands(source, target)) is not None:
        return np.ascontiguousarray(np.where(pairing.sources == NONE, np.nan, spectra[:, pairing.sources]))
    known = np.isfinite(spectra)
    both = np.array([known, np.where(known, spectra, 0.0)], float)
    coverage, values = np.concatenate([both @ weights for weights in _response_weights(source, target)], axis=-1)
    values = np.where(coverage >= LEAST_COVERAGE, values / np.maximum(coverage, LEAST_COVERAGE), np.nan)
    return np.ascontiguousarray(values)


def resampling_note(source: Bands, target: Bands) -> str | None:
    """Tell the user what `resample` does with a library, unless the bands are plainly the same."""
    pairing = pair_bands(source, target)
    if pairing is None:
        note = f"The library was resampled from its {source.count} bands to the cube's."
        completed = identify(target)[0]
        if completed.fwhm is None and completed.is_multispectral:
            note += (
                " The cube's bands declare no widths, so the library was sampled at their centres."
                " `sensor`, or a table of centres and widths as `wavelengths`, gives the widths."
            )
        return note
    if pairing.by == "position":
        if (source.wavelengths is None) == (target.wavelengths is None):
            return None
        return "Only one of cube and library has wavelengths, so their bands are paired in order."
    if pairs_in_order(source, target):
        return None
    return f"The library's bands were paired with the cube's by {pairing.by}."


def _usual_steps(centres: Floats) -> Floats:
    """For each interval between sorted centres, the typical length of those around it."""
    padded = np.pad(np.diff(centres), 4, mode="reflect" if len(centres) > 2 else "edge")
    return np.asarray(np.median(sliding_window_view(padded, 9), axis=1))


def _widths(bands: Bands, at: Floats) -> Floats:
    """The FWHM at some wavelengths. Undeclared, it is taken to be the spacing of the bands."""
    assert bands.wavelengths is not None
    if bands.fwhm is not None:
        centres, first = np.unique(bands.wavelengths, return_index=True)
        return np.asarray(np.interp(at, centres, bands.fwhm[first]))
    centres = bands.centres
    if len(centres) < 2:
        return np.zeros(len(at))
    return np.asarray(np.interp(at, (centres[1:] + centres[:-1]) / 2, _usual_steps(centres)))


def _response(flat: bool) -> tuple[Floats, Floats]:
    """Points across a band, in units of its FWHM, and the share of the response at each."""
    if flat:
        return (np.arange(RESPONSE_POINTS) + 0.5) / RESPONSE_POINTS - 0.5, np.full(RESPONSE_POINTS, 1 / RESPONSE_POINTS)
    sigmas = np.linspace(-3.5, 3.5, RESPONSE_POINTS)
    response = np.exp(-(sigmas**2) / 2)
    return sigmas / FWHM_PER_SIGMA, response / response.sum()


def _response_weights(source: Bands, target: Bands) -> Iterator[Floats]:
    """(source, target) weights, some columns at a time. Each sums to the covered share of its band's response."""
    target, sensor, _ = identify(target)
    assert source.wavelengths is not None and target.wavelengths is not None
    knots, centres = source.centres, target.wavelengths
    if len(knots) < 2:
        raise InputError("A library needs at least two wavelengths to be resampled.")
    closest = knots[np.searchsorted((knots[1:] + knots[:-1]) / 2, centres)]
    coincide = np.abs(closest - centres) <= SAME_CENTRE_NM
    centres = np.where(coincide, closest, centres)

    width = np.zeros(target.count) if target.fwhm is None and target.is_multispectral else _widths(target, centres)
    blur = np.sqrt(np.maximum(width**2 - _widths(source, centres) ** 2, 0))
    in_range = (knots >= centres[centres > 0].min(initial=np.inf)) & (knots <= centres.max())
    if coincide.sum() >= 0.75 * in_range.sum():  # the same sensor, with bands left out or reordered
        blur[:] = 0

    offsets, response = _response(flat=sensor is not None)
    nodes = centres[:, None] + blur[:, None] * offsets
    left = np.clip(np.searchsorted(knots, nodes, side="right") - 1, 0, len(knots) - 2)
    step = np.diff(knots)[left]
    along = (nodes - knots[left]) / step
    in_gap = (step > GAP_IN_STEPS * _usual_steps(knots)[left]) & (step > width[:, None])
    share = response * ((along >= 0) & (along <= 1) & ~(in_gap & (along > 0) & (along < 1)))

    # Bands of one wavelength share its weight.
    located = np.flatnonzero(source.wavelengths > 0)
    knot_of = np.searchsorted(knots, source.wavelengths[located])
    for first in range(0, target.count, BANDS_AT_A_TIME):
        own = slice(first, first + BANDS_AT_A_TIME)
        band = np.arange(len(left[own]))[:, None]
        by_knot, weights = np.zeros((len(knots), len(band))), np.zeros((source.count, len(band)))
        np.add.at(by_knot, (left[own], band), share[own] * (1 - along[own]))
        np.add.at(by_knot, (left[own] + 1, band), share[own] * along[own])
        weights[located] = by_knot[knot_of] / np.bincount(knot_of)[knot_of, None]
        yield weights
