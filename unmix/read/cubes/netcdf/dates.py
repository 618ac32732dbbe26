"""Tell the dates of a time series in one netCDF file or Zarr folder apart, by a label for each date."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unmix.read.cubes.netcdf.dimensions import text_of
from unmix.read.cubes.netcdf.variables import Variable, gdal_path_of
from unmix.utils.errors import InputError

DATE_LABEL = re.compile(r"\d{4}-\d\d-\d\d.*")
DAY_LENGTH = len("2018-06-01")
TIME_LENGTH = len("2018-06-01T09:30:00")


def is_series(layers: Sequence[Variable], description: Any) -> bool:
    """Tell whether a cube's layers have several times, in addition to their rows, columns and bands."""
    dimension_count = description.ndim
    if len(layers) > 1:  # the layers are the bands, which makes one more dimension
        dimension_count += 1
    return bool(description.sizes.get("time", 1) > 1 and dimension_count > 3)


def is_date_label(name: str | None) -> bool:
    """Tell whether a name selects a date of a series, rather than a variable."""
    return name is not None and bool(DATE_LABEL.fullmatch(name))


def times_of(description: Any) -> list[str]:
    """Return a DataArray's times as ISO text, to the second."""
    times = np.ravel(description["time"].to_numpy().astype(str))
    return [text_of(time)[:TIME_LENGTH] for time in times]


def date_labels(times: Sequence[str]) -> list[str]:
    """Return each image's day as its label. Further images of the same day, such as other tiles, are numbered.

    >>> date_labels(["2018-06-01T09:30:00", "2018-06-01T09:30:14", "2018-06-06T09:30:00"])
    ['2018-06-01', '2018-06-01_2', '2018-06-06']
    """
    images_by_day = Counter[str]()
    labels = []
    for time in times:
        day = time[:DAY_LENGTH]
        images_by_day[day] += 1
        if images_by_day[day] == 1:
            labels.append(day)
        else:
            labels.append(f"{day}_{images_by_day[day]}")
    return labels


def index_of_date(label: str | None, description: Any, path: Path) -> int:
    """Return the position of a date along the time axis. Without a valid label, raise an error that shows one."""
    if "time" not in description.dims:
        raise InputError("The file has no dates to choose from. Give the file's path alone.")
    labels = date_labels(times_of(description))
    if label not in labels:
        first_day = min(labels)[:DAY_LENGTH]
        last_day = max(labels)[:DAY_LENGTH]
        raise InputError(
            f"The file holds {len(labels)} dates, from {first_day} to {last_day}, which a run takes as a batch. "
            f"Here you must name one date, as in {gdal_path_of(path, labels[0])}"
        )
    return labels.index(label)
