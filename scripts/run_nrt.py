"""Monitor the first fraction of a batch of dates with `nrt`, as its users would. benchmark_series.py calls this.

python scripts/run_nrt.py BATCH OUTPUT.tif

It imports nothing of unmix, so that its time is that of `nrt` and of reading one band.
"""

import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray
from nrt.monitor.ewma import EWMA
from nrt.monitor.iqr import IQR

MONITORS = {"EWMA": EWMA, "IQR": IQR}
END_OF_HISTORY = "2017-12-31"
CONFIRMED_BREAK = 3  # in the mask of a monitor


def read_first_band(batch: Path) -> xarray.DataArray:
    """Read the first fraction of every date, as (time, y, x)."""
    paths = sorted(batch.glob("*/abundances.tif"))
    bands = []
    for path in paths:
        with rasterio.open(path) as dataset:
            bands.append(dataset.read(1))
    times = np.array([path.parent.name[-10:] for path in paths], "datetime64[ns]")
    rows, cols = bands[0].shape
    return xarray.DataArray(np.array(bands), {"time": times, "y": np.arange(rows), "x": np.arange(cols)})


def days_of_breaks(values: xarray.DataArray, method: str = "EWMA", **options: Any) -> np.ndarray:
    """Fit the history and monitor the later dates. Return each break's days since 1970, and NaN where none is."""
    monitor = MONITORS[method](trend=False, **options)
    history = values.sel(time=slice(None, END_OF_HISTORY))
    monitor.fit(history)
    for image in values[len(history) :]:
        monitor.monitor(image.to_numpy(), datetime.fromisoformat(str(image.time.to_numpy())[:10]))
    return np.where(monitor.mask == CONFIRMED_BREAK, monitor.detection_date, np.nan)


if __name__ == "__main__":
    days = days_of_breaks(read_first_band(Path(sys.argv[1]))).astype(np.float32)
    layout = {"height": days.shape[0], "width": days.shape[1], "count": 1, "dtype": "float32"}
    with rasterio.open(sys.argv[2], "w", transform=rasterio.Affine.scale(20, -20), **layout) as output:
        output.write(days, 1)
