"""A map's exact statistics. QGIS would estimate them from a few blocks, which along a flight line are mostly empty."""

import math

import numpy as np

from unmix.core.arrays import Array, has_value


class Statistics:
    """Of one band, added up block by block."""

    def __init__(self, nodata: float) -> None:
        self.nodata, self.count, self.total, self.squares = nodata, 0, 0.0, 0.0
        self.least, self.most = math.inf, -math.inf

    def add(self, block: Array) -> None:
        known = has_value(block, self.nodata)
        if not len(values := block.ravel() if known.all() else block[known]):
            return
        self.least, self.most = min(self.least, float(values.min())), max(self.most, float(values.max()))
        values = values.astype(np.float64)
        self.count += len(values)
        self.total += float(values.sum())
        self.squares += float(values @ values)

    def as_tags(self, pixels: int) -> dict[str, float]:
        """As GDAL names them."""
        found = {"VALID_PERCENT": 100 * self.count / pixels}
        if self.count:
            mean = self.total / self.count
            deviation = math.sqrt(max(self.squares / self.count - mean**2, 0))
            found |= {"MINIMUM": self.least, "MAXIMUM": self.most, "MEAN": mean, "STDDEV": deviation}
        return {f"STATISTICS_{key}": float(f"{value:.9g}") for key, value in found.items()}
