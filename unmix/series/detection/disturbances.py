"""Map each pixel's largest disturbance: a neighbourhood at a time, and then with the evidence of adjacent pixels."""

from dataclasses import replace

import numpy as np

from unmix.series.detection.difference import LEAST_SHARED
from unmix.series.detection.fitting import FEWEST_DATES, Disturbances, fit_disturbances
from unmix.series.detection.seasons import seasonal_terms
from unmix.series.detection.shapes import SPELL, Shapes
from unmix.series.detection.weather import Courses
from unmix.utils.arrays import Array, Bools, Floats, Ints

FEWEST_CLEAR_DATES = 2 * FEWEST_DATES
NEAR_PIXELS = 1000  # that share a date's weather
MANY_DISTURBED = 1 / 5  # of those, at one time
FEWEST_WITNESSES = 2  # of the eight adjacent pixels, whose significant change confirms a likely one
DATING_RADIUS = 2  # in pixels
MOST_DISSENT = 3.0  # This is all that one neighbour can lower the log-likelihood of a start by.


def shows_a_season_twice(years: Floats) -> bool:
    """Tell whether some dates are far enough apart to compare a time of year with the same one a year later."""
    return bool(np.ptp(years) >= 1 + SPELL)


def map_disturbances(fractions: Floats, years: Floats) -> dict[str, Array]:
    """Find the largest disturbance of each pixel of a block.

    Parameters
    ----------
    fractions : ndarray
        (dates, materials, rows, cols) in float32, with NaN where a date is not clear.
    years : ndarray
        Each date as a decimal year, in ascending order.

    Returns
    -------
    dict of str to ndarray
        The maps "change", "significant" and "seasonal", as (materials, rows, cols), and "when", "duration",
        "lasted" and "recovery", as (1, rows, cols).
    """
    found, seasonal_signs = _fit_neighbourhoods(fractions, years)
    signs = _with_witnesses(found.signs, found.likely_signs)
    has_changed = np.asarray(signs.any(axis=0) | seasonal_signs.any(axis=0))

    is_sudden = has_changed & (found.durations == 0)
    starts = found.starts.astype(float)
    ends = found.ends.astype(float)
    if has_changed.any():
        ends += years[0]
        starts += years[0]
        starts[is_sudden] = _date_with_neighbours(found.start_evidence, is_sudden, years)

    maps = {"change": found.sizes, "significant": signs, "seasonal": seasonal_signs}
    by_pixel = {"when": starts, "duration": found.durations, "lasted": ends - starts, "recovery": found.recoveries}
    for name, values in by_pixel.items():
        maps[name] = np.where(has_changed, values, np.nan)[None]
    return maps


def _fit_neighbourhoods(fractions: Floats, years: Floats) -> tuple[Disturbances, Floats]:
    """Return the disturbances of a block, and the signs of those that may be seasonal, with rows and columns last."""
    date_count, material_count, *size = fractions.shape
    by_material = np.zeros((5, material_count, *size), np.float32)
    sizes, real_sizes, signs, likely_signs, seasonal_signs = by_material
    sizes[:] = np.nan
    by_date = np.zeros((2, date_count, *size), np.float32)
    by_pixel = np.zeros((4, *size), np.float32)
    block = Disturbances(sizes, real_sizes, signs, likely_signs, *by_date, *by_pixel)

    rows, cols = np.nonzero(np.sum(~np.isnan(fractions[:, 0]), axis=0) >= FEWEST_CLEAR_DATES)
    if not len(rows):
        return block, seasonal_signs
    shapes = Shapes.of(years - years[0])
    for group in _neighbourhoods(rows, cols):
        pixels = np.ravel_multi_index((rows[group], cols[group]), size)
        group_fractions = np.take(fractions.reshape(date_count, material_count, -1), pixels, axis=2)
        found, group_seasonal_signs = _fit_neighbourhood(group_fractions, shapes)
        for whole, part in zip((*block, seasonal_signs), (*found, group_seasonal_signs), strict=True):
            whole.reshape(*part.shape[:-1], -1)[..., pixels] = part
    return block, seasonal_signs


def _neighbourhoods(rows: Ints, cols: Ints) -> list[Ints]:
    """Divide pixels into compact groups of about one size, by halving each along its longer side."""
    pending = [np.arange(len(rows))]
    groups: list[Ints] = []
    while pending:
        group = pending.pop()
        if len(group) < 1.5 * NEAR_PIXELS:
            groups.append(np.sort(group))
        else:
            along_longer_side = max(rows[group], cols[group], key=np.ptp)
            pending += np.array_split(group[np.argsort(along_longer_side, kind="stable")], 2)
    return groups


def _fit_neighbourhood(fractions: Floats, shapes: Shapes) -> tuple[Disturbances, Floats]:
    """Return the disturbances of pixels that share their weather, and the signs of those that may be seasonal.

    Where many are disturbed at once, they pull the weather their way. The others are then asked for it again.
    """
    terms = seasonal_terms(shapes.times)
    courses = Courses.of(fractions, terms, is_steady=np.ones(fractions.shape[2], bool))
    found, seasonal_signs = _fit_with_weather(courses, terms, shapes)
    is_disturbed = _disturbed_together(found, shapes.times)
    if is_disturbed.mean() < MANY_DISTURBED:
        return found, seasonal_signs

    found_again, seasonal_again = _fit_with_weather(Courses.of(fractions, terms, ~is_disturbed), terms, shapes)
    if np.count_nonzero(found_again.signs) < np.count_nonzero(found.signs):
        return found, seasonal_signs  # The others were disturbed too, only less clearly.
    return found_again, seasonal_again


def _disturbed_together(found: Disturbances, times: Floats) -> Bools:
    """Find the most pixels whose disturbances start within a spell of one date. These need not be significant."""
    is_large = np.abs(found.real_sizes).max(axis=0) >= LEAST_SHARED
    starts_then = is_large & (np.abs(found.starts - times[:, None]) <= SPELL)
    return np.asarray(starts_then[starts_then.sum(axis=1).argmax()])


def _fit_with_weather(courses: Courses, terms: Floats, shapes: Shapes) -> tuple[Disturbances, Floats]:
    """Fit the disturbances, and return them with the signs of those that may be seasonal.

    A disturbance of most of the pixels looks like their weather at first. So the weather is tested too, and a
    disturbance of it is given back to the pixels: as theirs if it is significant, and as a doubt if it is only likely.
    """
    doubtful_fits = []
    if not shows_a_season_twice(shapes.times):
        # Any change may have been taken for a pixel's seasons. So try with its neighbours' seasons, and with none.
        for weather in (courses.typical, np.zeros_like(courses.weather)):
            doubtful_fits.append(fit_disturbances(replace(courses, weather=weather), terms[:, :1], shapes))
    elif courses.shared_date_count >= FEWEST_CLEAR_DATES:
        shared = fit_disturbances(courses.weather_as_pixel(), terms, shapes)
        given_back = replace(courses, weather=courses.weather - shared.levels * shared.sizes.T)
        is_large = np.abs(shared.sizes).max() >= LEAST_SHARED
        outlasts_a_spell = np.ptp(shapes.times[shared.levels[:, 0] >= shared.levels.max() / 2]) > SPELL
        if is_large and shared.signs.any():
            courses = given_back
        elif is_large and outlasts_a_spell and shared.likely_signs.any():
            doubtful_fits.append(fit_disturbances(given_back, terms, shapes))
    return _with_doubts(fit_disturbances(courses, terms, shapes), doubtful_fits)


def _with_doubts(found: Disturbances, doubtful_fits: list[Disturbances]) -> tuple[Disturbances, Floats]:
    """Give each pixel that has no likely disturbance the first doubtful one that it has, and return its signs."""
    seasonal_signs = np.zeros_like(found.signs)
    for doubtful in doubtful_fits:
        is_taken = doubtful.signs.any(axis=0) & ~found.likely_signs.any(axis=0) & ~seasonal_signs.any(axis=0)
        seasonal_signs = np.where(is_taken, doubtful.signs, seasonal_signs)
        unproven = doubtful._replace(signs=found.signs, likely_signs=found.signs)
        found = Disturbances(*(np.where(is_taken, *choices) for choices in zip(unproven, found, strict=True)))
    return found, seasonal_signs


def _with_witnesses(signs: Floats, likely_signs: Floats) -> Floats:
    """Accept a likely change where adjacent pixels have the same one, and theirs is significant."""
    is_confirmed = np.zeros(signs.shape, bool)
    for sign in (-1, 1):
        witnesses = _sums_around((signs == sign).astype(np.int8), radius=1)
        is_confirmed |= (likely_signs == sign) & (witnesses >= FEWEST_WITNESSES)
    return np.where(is_confirmed, likely_signs, signs)


def _date_with_neighbours(evidence: Floats, is_sudden: Bools, years: Floats) -> Floats:
    """Date the sudden disturbances by their (dates, rows, cols) evidence, with that of the ones around them.

    Neighbours are often disturbed together, and may have been clear when the pixel was not. The result is the median
    of the start's probability: midway between the last date before it and the first after, if those are certain.
    """
    dissent = _sums_around(np.maximum(evidence, -MOST_DISSENT) * is_sudden, DATING_RADIUS)
    log_likelihoods = evidence[1:, is_sudden] + dissent[1:, is_sudden]
    gaps = np.diff(years)
    probabilities = np.exp(log_likelihoods - log_likelihoods.max(axis=0)) * gaps[:, None]
    cumulative = np.cumsum(probabilities, axis=0)
    beyond_half = cumulative - cumulative[-1] / 2

    gap_indices = np.argmax(beyond_half >= 0, axis=0)
    pixels = np.arange(len(gap_indices))
    share_of_gap = beyond_half[gap_indices, pixels] / probabilities[gap_indices, pixels]
    return np.asarray(years[gap_indices + 1] - share_of_gap * gaps[gap_indices])


def _sums_around(values: Array, radius: int) -> Array:
    """Add up (bands, rows, cols) values over the square around each pixel."""
    _, rows, cols = values.shape
    padded = np.pad(values, ((0, 0), (radius, radius), (radius, radius)))
    shifts = range(2 * radius + 1)
    column_sums = np.asarray(sum(padded[:, shift : shift + rows] for shift in shifts))
    return np.asarray(sum(column_sums[..., shift : shift + cols] for shift in shifts))
