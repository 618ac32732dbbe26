"""A map's exact statistics. QGIS would estimate them from a few blocks, which along a flight line are mostly empty."""

import math
from collections.abc import Sequence

import numpy as np

from unmix.utils.arrays import Array, Floats, has_value


def moments(tile: Array, nodata: float) -> Floats:
    """For each band of a (bands, rows, cols) tile: the count of its values, their sum, sum of squares, and range."""
    found = np.tile([0, 0, 0, np.inf, -np.inf], (len(tile), 1))
    for own, plane, known in zip(found, tile, has_value(tile, nodata), strict=True):
        if len(values := plane.ravel() if known.all() else plane[known]):
            doubles = values.astype(np.float64)
            own[:] = len(values), doubles.sum(), doubles @ doubles, values.min(), values.max()
    return found


def statistics_tags(tiles: Sequence[Floats], band: int, pixels: int) -> dict[str, float]:
    """From the `moments` of a map's tiles, in any order. The names are GDAL's."""
    counts, totals, squares, least, most = np.array([own[band] for own in tiles]).T
    found = {"VALID_PERCENT": 100 * counts.sum() / pixels}
    if count := counts.sum():
        mean = math.fsum(totals) / count
        deviation = math.sqrt(max(math.fsum(squares) / count - mean**2, 0))
        found |= {"MINIMUM": least.min(), "MAXIMUM": most.max(), "MEAN": mean, "STDDEV": deviation}
    return {f"STATISTICS_{key}": float(f"{value:.9g}") for key, value in found.items()}
