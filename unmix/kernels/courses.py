"""Follow pixels through time: find outlying dates, and the shape of disturbance that fits each pixel best.

The pixels are the last axis of every array, so that the inner loops are vectorised.
"""

import numpy as np

from unmix.kernels.compiler import inlined, kernel
from unmix.utils.arrays import Bools, Floats, Ints

MEDIAN_DATES = 5  # A run of three dates passes through their median, and one of two dates does not.
PIXELS_AT_ONCE = 64  # Their sums stay in the processor's cache.
LEAST_INFORMATION = 1e-6  # With less, a shape is the same as the seasons but for rounding.


@kernel
def distances_from_running_median(values: Floats, is_clear: Bools) -> Floats:
    """Measure how far each date lies from the median of the five clear dates around it, in its farthest material.

    ``values`` is (dates, materials, pixels), and every pixel has five clear dates or more. The result is
    (dates, pixels), with NaN where a date is not clear.
    """
    date_count, material_count, pixel_count = values.shape
    distances = np.full((date_count, pixel_count), np.nan, np.float32)
    clear_dates = np.empty(date_count + 1, np.uint64)
    course = np.empty(date_count, np.float32)
    medians = np.empty(date_count, np.float32)
    farthest = np.empty(date_count, np.float32)
    for pixel in range(pixel_count):
        count = 0
        for date in range(date_count):
            clear_dates[count] = date
            count += is_clear[date, pixel]
        farthest[:] = 0
        for material in range(material_count):
            for index in range(count):
                course[index] = values[clear_dates[index], material, pixel]
            _running_median(course, count, medians)
            for index in range(count):
                farthest[index] = max(farthest[index], abs(course[index] - medians[index]))
        for index in range(count):
            distances[clear_dates[index], pixel] = farthest[index]
    return distances


@inlined
def _running_median(course: Floats, count: int, medians: Floats) -> None:
    """Take the medians of five among the first ``count`` values. The two at each end get the nearest median."""
    for first in range(count - MEDIAN_DATES + 1):
        # The least and the largest of four values cannot be the median of five.
        lower = max(min(course[first], course[first + 1]), min(course[first + 3], course[first + 4]))
        upper = min(max(course[first], course[first + 1]), max(course[first + 3], course[first + 4]))
        medians[first + 2] = max(min(lower, upper), min(max(lower, upper), course[first + 2]))
    medians[0] = medians[2]
    medians[1] = medians[2]
    medians[count - 2] = medians[count - 3]
    medians[count - 1] = medians[count - 3]


@kernel
def best_shapes(
    residuals: Floats,
    seasons: Floats,
    weights: Floats,
    variances: Floats,
    times: Floats,
    bounds: Ints,
    levels: Floats,
    costs: Floats,
    fewest_dates: int,
) -> Ints:
    """Choose for each pixel the shape that explains the most of its weighted squares, or -1 if it has too few dates.

    Parameters
    ----------
    residuals : ndarray
        (dates, materials, pixels) values, without their seasons.
    seasons : ndarray
        (dates, terms, pixels) seasonal terms, which are orthonormal under the pixel's weights.
    weights : ndarray
        (dates, pixels), with 0 where a date is not clear.
    variances : ndarray
        For each pixel, the unit of the shapes' costs, which are taken off what they explain.
    times, bounds, levels, costs : ndarray
        The tables of `unmix.series.detection.shapes.Shapes`.
    fewest_dates : int
        The clear dates that a pixel needs both before and during a disturbance.
    """
    pixel_count = weights.shape[1]
    material_count = residuals.shape[1]
    choices = np.full(pixel_count, -1)
    # The channels are the materials, the seasonal terms, and the weight, the weighted time and the count of dates.
    sums = np.zeros((len(times) + 1, material_count + seasons.shape[1] + 3, 2, PIXELS_AT_ONCE))
    for first in range(0, pixel_count, PIXELS_AT_ONCE):
        last = min(first + PIXELS_AT_ONCE, pixel_count)
        _accumulate(residuals, seasons, weights, times, first, last, sums)
        _search(sums, material_count, bounds, levels, costs, variances[first:last], fewest_dates, choices[first:last])
    return choices


@kernel
def _accumulate(
    residuals: Floats, seasons: Floats, weights: Floats, times: Floats, first: int, last: int, sums: Floats
) -> None:
    """Add up each channel of some pixels before each date, both plainly and multiplied by the time."""
    material_count = residuals.shape[1]
    weight_channel = material_count + seasons.shape[1]
    terms = np.zeros(PIXELS_AT_ONCE)
    for date in range(len(times)):
        date_weights = weights[date, first:last]
        for channel in range(weight_channel + 3):
            if channel < weight_channel:
                if channel < material_count:
                    values = residuals[date, channel, first:last]
                else:
                    values = seasons[date, channel - material_count, first:last]
                for pixel in range(last - first):
                    terms[pixel] = date_weights[pixel] * values[pixel]
            elif channel < weight_channel + 2:
                factor = times[date] if channel > weight_channel else 1.0
                for pixel in range(last - first):
                    terms[pixel] = date_weights[pixel] * factor
            else:
                for pixel in range(last - first):
                    terms[pixel] = date_weights[pixel] > 0
            time = times[date]
            for pixel in range(PIXELS_AT_ONCE):
                sums[date + 1, channel, 0, pixel] = sums[date, channel, 0, pixel] + terms[pixel]
            for pixel in range(PIXELS_AT_ONCE):
                sums[date + 1, channel, 1, pixel] = sums[date, channel, 1, pixel] + terms[pixel] * time


@kernel
def _search(
    sums: Floats,
    material_count: int,
    bounds: Ints,
    levels: Floats,
    costs: Floats,
    variances: Floats,
    fewest_dates: int,
    choices: Ints,
) -> None:
    """Try every shape on the sums of `_accumulate`, and keep each pixel's best in ``choices``."""
    weight_channel = sums.shape[1] - 3
    best_scores = np.full(PIXELS_AT_ONCE, -np.inf)
    explained = np.empty(PIXELS_AT_ONCE)
    information = np.empty(PIXELS_AT_ONCE)
    for shape in range(len(bounds)):
        start, end, onset, release = bounds[shape]
        offset, slope, final = levels[shape]
        at_start = sums[start]
        at_end = sums[end]
        at_last = sums[-1]

        for pixel in range(PIXELS_AT_ONCE):
            # The square of a line is the line times the weight, plus its slope times the line times the time.
            by_weight = _sum_over_shape(at_start, at_end, at_last, weight_channel, pixel, offset, slope, 0.0)
            by_time = _sum_over_shape(at_start, at_end, at_last, weight_channel + 1, pixel, offset, slope, 0.0)
            after = at_last[weight_channel, 0, pixel] - at_end[weight_channel, 0, pixel]
            information[pixel] = offset * by_weight + slope * by_time + final * after
            explained[pixel] = 0
        for channel in range(material_count):
            for pixel in range(PIXELS_AT_ONCE):
                total = _sum_over_shape(at_start, at_end, at_last, channel, pixel, offset, slope, final)
                explained[pixel] += total * total
        for channel in range(material_count, weight_channel):
            for pixel in range(PIXELS_AT_ONCE):
                total = _sum_over_shape(at_start, at_end, at_last, channel, pixel, offset, slope, final)
                information[pixel] -= total * total

        dates_before = sums[onset, -1, 0]
        dates_until_release = sums[release, -1, 0]
        cost = costs[shape]
        for pixel in range(len(choices)):
            score = explained[pixel] / max(information[pixel], LEAST_INFORMATION) - cost * variances[pixel]
            dates_during = dates_until_release[pixel] - dates_before[pixel]
            is_better = (score > best_scores[pixel]) & (min(dates_before[pixel], dates_during) >= fewest_dates)
            best_scores[pixel] = score if is_better else best_scores[pixel]
            choices[pixel] = shape if is_better else choices[pixel]


@inlined
def _sum_over_shape(
    at_start: Floats,
    at_end: Floats,
    at_last: Floats,
    channel: int,
    pixel: int,
    offset: float,
    slope: float,
    final: float,
) -> float:
    """Add up a channel times a shape, which is a line from its start to its end, and level from then on."""
    during = at_end[channel, 0, pixel] - at_start[channel, 0, pixel]
    during_by_time = at_end[channel, 1, pixel] - at_start[channel, 1, pixel]
    after = at_last[channel, 0, pixel] - at_end[channel, 0, pixel]
    return offset * during + slope * during_by_time + final * after  # type: ignore[no-any-return]
