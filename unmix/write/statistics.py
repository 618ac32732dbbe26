"""Compute a map's exact statistics from its tiles, to be stored in the GeoTIFF.

QGIS would otherwise estimate them from a few blocks, which along a flight line are mostly empty.
"""

import math
from collections.abc import Sequence

import numpy as np

from unmix.utils.arrays import Array, Floats, has_value

SUMMARY_OF_NO_VALUES = (0, 0, 0, np.inf, -np.inf)


def summarise_tile(tile: Array, nodata: float) -> Floats:
    """Summarise the known values in each band of a (bands, rows, cols) tile.

    Return a (bands, 5) array: their count, sum, sum of squares, minimum and maximum.
    """
    summary = np.tile(SUMMARY_OF_NO_VALUES, (len(tile), 1))
    for band, is_known in enumerate(has_value(tile, nodata)):
        values = tile[band].ravel()
        if not is_known.all():
            values = values[is_known.ravel()]
        if len(values):
            doubles = values.astype(np.float64)
            summary[band] = (len(values), doubles.sum(), doubles @ doubles, values.min(), values.max())
    return summary


def statistics_tags(tile_summaries: Sequence[Floats], band: int, pixel_count: int) -> dict[str, float]:
    """Return one band's statistics under GDAL's names, from the summaries of all the map's tiles."""
    counts, sums, sums_of_squares, minima, maxima = np.array([summary[band] for summary in tile_summaries]).T
    count = counts.sum()
    statistics = {"VALID_PERCENT": 100 * count / pixel_count}
    if count:
        # fsum is exact, so the order in which the tiles were completed makes no difference.
        mean = math.fsum(sums) / count
        variance = math.fsum(sums_of_squares) / count - mean**2
        statistics["MINIMUM"] = minima.min()
        statistics["MAXIMUM"] = maxima.max()
        statistics["MEAN"] = mean
        statistics["STDDEV"] = math.sqrt(max(variance, 0))
    return {f"STATISTICS_{name}": float(f"{value:.9g}") for name, value in statistics.items()}
