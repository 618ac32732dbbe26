"""Move spectra from one set of bands to another."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmix.data.bands import SAME_CENTRE_NM, Bands
from unmix.data.pairing import UNPAIRED, pair_bands, pairs_in_order
from unmix.data.sensors import completed_bands, identify
from unmix.utils.arrays import Floats, Ints
from unmix.utils.errors import InputError

FWHM_PER_SIGMA = 2.3548
LEAST_COVERAGE = 0.9  # of a band's response, below which the band is missing
GAP_IN_STEPS = 2.5  # an interval between two wavelengths that is this much longer than its neighbours is a gap
RESPONSE_POINTS = 71
BANDS_AT_A_TIME = 256  # which bounds the weights, with no need for SciPy and the time that it takes to import


class ResponsePoints(NamedTuple):
    """Where the points of each target band's response lie among the source's different wavelengths, called knots.

    Each field is a (target bands, points) array.
    """

    left_knot: Ints
    """The knot that starts the interval in which a point lies."""
    along: Floats
    """How far along that interval the point lies, from 0 to 1."""
    share: Floats
    """The point's share of its band's response. It is 0 beyond the knots, and in a gap between them."""


def resample(spectra: Floats, source: Bands, target: Bands) -> Floats:
    """Return (spectra, source bands) values as the target's bands would record them, with NaN where none cover a band.

    Bands that can be paired one to one keep their values. Otherwise a target band is a Gaussian response, or a
    flat one for a known multispectral sensor. The source's own blur is taken out of its width, so a spectrum that
    is already as coarse is only interpolated. Nothing is extrapolated or drawn across a gap.
    """
    pairing = pair_bands(source, target)
    if pairing is not None:
        return np.ascontiguousarray(np.where(pairing.sources == UNPAIRED, np.nan, spectra[:, pairing.sources]))

    # The same weights give the sum of the known values, and the share of each response that they cover.
    is_known = np.isfinite(spectra)
    flags_and_values = np.array([is_known, np.where(is_known, spectra, 0.0)], float)
    blocks = [flags_and_values @ weights for weights in _response_weights(source, target)]
    coverage, sums = np.concatenate(blocks, axis=-1)
    values = np.where(coverage >= LEAST_COVERAGE, sums / np.maximum(coverage, LEAST_COVERAGE), np.nan)
    return np.ascontiguousarray(values)


def resampling_note(source: Bands, target: Bands) -> str | None:
    """Tell the user what `resample` does with a library, unless the bands are plainly the same."""
    pairing = pair_bands(source, target)
    if pairing is None:
        note = f"The library was resampled from its {source.count} bands to the cube's."
        completed = completed_bands(target)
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


def _response_weights(source: Bands, target: Bands) -> Iterator[Floats]:
    """Yield the (source bands, target bands) weights, some columns at a time.

    Each column sums to the share of its band's response that the source covers.
    """
    points = _response_points(source, target)
    assert source.wavelengths is not None
    knots = source.centres
    bands_with_wavelength = np.flatnonzero(source.wavelengths > 0)
    knot_of_band = np.searchsorted(knots, source.wavelengths[bands_with_wavelength])
    bands_on_same_knot = np.bincount(knot_of_band)[knot_of_band, None]

    for first_band in range(0, target.count, BANDS_AT_A_TIME):
        block = slice(first_band, first_band + BANDS_AT_A_TIME)
        left_knot = points.left_knot[block]
        along = points.along[block]
        share = points.share[block]
        columns = np.arange(len(left_knot))[:, None]

        # Each point is interpolated between the two knots around it.
        knot_weights = np.zeros((len(knots), len(columns)))
        np.add.at(knot_weights, (left_knot, columns), share * (1 - along))
        np.add.at(knot_weights, (left_knot + 1, columns), share * along)

        # Bands of one wavelength share its weight.
        weights = np.zeros((source.count, len(columns)))
        weights[bands_with_wavelength] = knot_weights[knot_of_band] / bands_on_same_knot
        yield weights


def _response_points(source: Bands, target: Bands) -> ResponsePoints:
    """Spread points across each target band, and place them among the source's wavelengths."""
    target, sensor, _ = identify(target)
    assert source.wavelengths is not None and target.wavelengths is not None
    knots = source.centres
    if len(knots) < 2:
        raise InputError("A library needs at least two wavelengths to be resampled.")
    midpoints = (knots[1:] + knots[:-1]) / 2
    closest_knots = knots[np.searchsorted(midpoints, target.wavelengths)]
    is_on_knot = np.abs(closest_knots - target.wavelengths) <= SAME_CENTRE_NM
    centres = np.where(is_on_knot, closest_knots, target.wavelengths)

    widths: Floats = np.zeros(target.count)  # the spacing of multispectral bands says nothing of their widths
    if target.fwhm is not None or not target.is_multispectral:
        widths = _widths_at(target, centres)
    added_blur = np.sqrt(np.maximum(widths**2 - _widths_at(source, centres) ** 2, 0))
    is_in_target_range = (knots >= centres[centres > 0].min(initial=np.inf)) & (knots <= centres.max())
    if is_on_knot.sum() >= 0.75 * is_in_target_range.sum():  # the same sensor, with bands left out or reordered
        added_blur[:] = 0

    offsets, response = _response_curve(is_flat=sensor is not None)
    wavelengths = centres[:, None] + added_blur[:, None] * offsets
    left_knot = np.clip(np.searchsorted(knots, wavelengths, side="right") - 1, 0, len(knots) - 2)
    step = np.diff(knots)[left_knot]
    along = (wavelengths - knots[left_knot]) / step

    is_gap = (step > GAP_IN_STEPS * _usual_steps(knots)[left_knot]) & (step > widths[:, None])
    is_inside_gap = is_gap & (along > 0) & (along < 1)
    is_covered = (along >= 0) & (along <= 1) & ~is_inside_gap
    return ResponsePoints(left_knot, along, share=response * is_covered)


def _response_curve(is_flat: bool) -> tuple[Floats, Floats]:
    """Return points across a band, in units of its FWHM, and the share of the response at each."""
    if is_flat:
        offsets = (np.arange(RESPONSE_POINTS) + 0.5) / RESPONSE_POINTS - 0.5
        return offsets, np.full(RESPONSE_POINTS, 1 / RESPONSE_POINTS)
    sigmas = np.linspace(-3.5, 3.5, RESPONSE_POINTS)
    response = np.exp(-(sigmas**2) / 2)
    return sigmas / FWHM_PER_SIGMA, response / response.sum()


def _widths_at(bands: Bands, wavelengths: Floats) -> Floats:
    """Interpolate the bands' FWHM at some wavelengths. If it is not declared, take the spacing of the bands."""
    assert bands.wavelengths is not None
    if bands.fwhm is not None:
        centres, first_positions = np.unique(bands.wavelengths, return_index=True)
        return np.asarray(np.interp(wavelengths, centres, bands.fwhm[first_positions]))
    centres = bands.centres
    if len(centres) < 2:
        return np.zeros(len(wavelengths))
    midpoints = (centres[1:] + centres[:-1]) / 2
    return np.asarray(np.interp(wavelengths, midpoints, _usual_steps(centres)))


def _usual_steps(centres: Floats) -> Floats:
    """Return, for each interval between sorted centres, the median length of the nine intervals around it."""
    steps = np.diff(centres)
    padded = np.pad(steps, 4, mode="reflect" if len(steps) > 1 else "edge")
    return np.asarray(np.median(sliding_window_view(padded, 9), axis=1))
