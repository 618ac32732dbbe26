"""A Sentinel-2 series that spans the coming of the offset, in which each date has its own."""

from typing import Any

import numpy as np

from unmix.core.settings import Reading
from unmix.core.workers import Workers
from unmix.data.sensor_table import SENTINEL2
from unmix.data.sensors import identify
from unmix.formats.cubes.cf_attributes import SCENE_FACTS, implied_offsets
from unmix.formats.data_arrays import band_dimension, cube_from_data_array, is_data_array
from unmix.prepare.encodings import FLOOR_QUANTILE, LEAST_FLOOR_OVER_WATER
from unmix.prepare.sample import gather, sample_size, spread_indices

STORED_OFFSET = 1000


def with_one_offset(data: Any, settings: Reading) -> Any:
    """Take the offset off the dates of a DataArray that have it, if others do not. Anything else passes."""
    if not is_data_array(data) or settings.offset is not None or (offsets := implied_offsets(data)) is None:
        return data
    if not np.ptp(np.asarray(offsets)):
        return data
    has_offset = offsets != 0
    later = cube_from_data_array(data.isel({has_offset.dims[0]: has_offset.to_numpy()}), settings.band_dim)
    bands, sensor, _ = identify(later.bands, settings.sensor)
    is_stored = sensor is not None and sensor.encodings == SENTINEL2.encodings
    if not is_stored or later.encoding.offset.any() or has_offset.ndim > 1:
        return data
    sample = gather(later, spread_indices(later.grid.shape, sample_size(later)), Workers(1)).stored[:, bands.good]
    nodata = later.encoding.nodata or 0
    sample = sample[((sample != nodata) & np.isfinite(sample)).all(axis=1)]
    # Many catalogues have taken it off already.
    if (
        len(sample)
        and np.quantile(sample, FLOOR_QUANTILE, axis=0).min() >= STORED_OFFSET + 1e4 * LEAST_FLOOR_OVER_WATER
    ):
        import xarray

        is_shifted = has_offset & xarray.DataArray(bands.good, dims=[band_dimension(data, settings.band_dim)])
        # As in the products without an offset, 1 is the least value that is data.
        shifted = data.clip(min=STORED_OFFSET + 1) - STORED_OFFSET
        data = data.where(~is_shifted | (data == nodata), shifted).assign_attrs(data.attrs)
    return data.assign_coords({SCENE_FACTS[-1]: True})
