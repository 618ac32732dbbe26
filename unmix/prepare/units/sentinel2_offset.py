"""Correct each date's offset in a Sentinel-2 series that crosses January 2022, when the products gained an offset."""

from typing import Any

import numpy as np

from unmix.data.sensor_table import SENTINEL2
from unmix.data.sensors import identify
from unmix.prepare.pixel_sample import read_spread_sample, sample_size
from unmix.prepare.units.encodings import FLOOR_QUANTILE, LEAST_FLOOR
from unmix.read.cubes.netcdf.cf_attributes import PROCESSING_FACTS, implied_offsets
from unmix.read.data_arrays import band_dimension, cube_from_data_array, is_data_array
from unmix.utils.arrays import Bools, has_value
from unmix.utils.settings import Reading
from unmix.utils.workers import Workers

STORED_OFFSET = 1000  # which the newer products add to every value
STORED_UNIT = 1e4  # a reflectance of 1
BASELINE_COORDINATE, CORRECTED_COORDINATE = PROCESSING_FACTS


def with_one_offset(data: Any, settings: Reading) -> Any:
    """Take the offset off the dates of a DataArray that have it, if others do not. Return any other data as it is."""
    if not is_data_array(data) or settings.offset is not None:
        return data
    offsets = implied_offsets(data)
    if offsets is None or offsets.ndim != 1 or np.ptp(offsets.to_numpy()) == 0:
        return data

    cube = cube_from_data_array(data, settings.band_dim)
    bands, sensor, _ = identify(cube.bands, settings.sensor)
    if sensor is None or sensor.encodings != SENTINEL2.encodings or cube.encoding.offset.any():
        return data

    nodata = 0 if cube.encoding.nodata is None else cube.encoding.nodata
    is_newer = offsets != 0
    newer_floor = _floor_of(data, is_newer, bands.good, nodata, settings.band_dim)
    older_floor = _floor_of(data, ~is_newer, bands.good, nodata, settings.band_dim)
    if not _newer_dates_have_offset(data, newer_floor, older_floor):
        return data
    return _without_offset(data, is_newer, bands.good, nodata, settings.band_dim)


def _floor_of(data: Any, is_chosen: Any, good_bands: Bools, nodata: float, band_dim: str | None) -> float:
    """Return the stored value of the darkest pixels on some dates, in the darkest band, or infinity if none is valid.

    ``is_chosen`` is a DataArray along the dimension of the dates.
    """
    chosen_dates = data.isel({is_chosen.dims[0]: is_chosen.to_numpy()})
    cube = cube_from_data_array(chosen_dates, band_dim)
    values = read_spread_sample(cube, sample_size(cube), Workers(1)).stored[:, good_bands]
    values = values[has_value(values, nodata).all(axis=1)]
    if not len(values):
        return np.inf
    return float(np.quantile(values, FLOOR_QUANTILE, axis=0).min())


def _newer_dates_have_offset(data: Any, newer_floor: float, older_floor: float) -> bool:
    """Tell whether the newer dates of a series still have an offset that the older ones lack.

    Many catalogues have taken it off, or added it to the older dates. Then the darkest values of both kinds agree.
    """
    step = newer_floor - older_floor
    if step > STORED_OFFSET / 2:
        return True
    is_bright_enough = newer_floor >= STORED_OFFSET + STORED_UNIT * LEAST_FLOOR
    floors_disagree = step < -STORED_OFFSET / 2
    return is_bright_enough and (floors_disagree or BASELINE_COORDINATE in data.coords)


def _without_offset(data: Any, is_newer: Any, good_bands: Bools, nodata: float, band_dim: str | None) -> Any:
    """Subtract the offset from the good bands of the newer dates, and mark the series as corrected."""
    import xarray

    is_good_band = xarray.DataArray(good_bands, dims=[band_dimension(data, band_dim)])
    stays = ~(is_newer & is_good_band) | (data == nodata)
    shifted = data.clip(min=STORED_OFFSET + 1) - STORED_OFFSET  # as in the older products, 1 is the least that is data
    corrected = data.where(stays, shifted).assign_attrs(data.attrs)
    return corrected.assign_coords({CORRECTED_COORDINATE: True})
