"""A Sentinel-2 series that spans the coming of the offset, in which each date has its own."""

from typing import Any

import numpy as np

from unmix.data.sensor_table import SENTINEL2
from unmix.data.sensors import identify
from unmix.prepare.pixel_sample import gather, sample_size, spread_indices
from unmix.prepare.units.encodings import FLOOR_QUANTILE, LEAST_FLOOR
from unmix.read.cubes.netcdf.cf_attributes import SCENE_FACTS, implied_offsets
from unmix.read.data_arrays import band_dimension, cube_from_data_array, is_data_array
from unmix.utils.arrays import has_value
from unmix.utils.settings import Reading
from unmix.utils.workers import Workers

STORED_OFFSET = 1000


def with_one_offset(data: Any, settings: Reading) -> Any:
    """Take the offset off the dates of a DataArray that have it, if others do not. Anything else passes."""
    if not is_data_array(data) or settings.offset is not None or (offsets := implied_offsets(data)) is None:
        return data
    if offsets.ndim != 1 or not np.ptp(offsets.to_numpy()):
        return data
    whole, has_offset = cube_from_data_array(data, settings.band_dim), offsets != 0
    bands, sensor, _ = identify(whole.bands, settings.sensor)
    if sensor is None or sensor.encodings != SENTINEL2.encodings or whole.encoding.offset.any():
        return data
    nodata = whole.encoding.nodata or 0

    def floor_of(dates: Any) -> float:
        cube = cube_from_data_array(data.isel({dates.dims[0]: dates.to_numpy()}), settings.band_dim)
        values = gather(cube, spread_indices(cube.grid.shape, sample_size(cube)), Workers(1)).stored[:, bands.good]
        values = values[has_value(values, nodata).all(axis=1)]
        return float(np.quantile(values, FLOOR_QUANTILE, axis=0).min()) if len(values) else np.inf

    # Many catalogues have taken it off, or added it to the old dates. Then the darkest values of both kinds agree.
    later = floor_of(has_offset)
    step, can_have_it = later - floor_of(~has_offset), later >= STORED_OFFSET + 1e4 * LEAST_FLOOR
    if not (step > STORED_OFFSET / 2 or (can_have_it and (step < -STORED_OFFSET / 2 or SCENE_FACTS[1] in data.coords))):
        return data
    import xarray

    is_shifted = has_offset & xarray.DataArray(bands.good, dims=[band_dimension(data, settings.band_dim)])
    shifted = data.clip(min=STORED_OFFSET + 1) - STORED_OFFSET  # as in the old products, 1 is the least that is data
    data = data.where(~is_shifted | (data == nodata), shifted).assign_attrs(data.attrs)
    return data.assign_coords({SCENE_FACTS[-1]: True})
