"""The bands and the packing of a DataArray, or of a netCDF or Zarr cube, by the CF conventions."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from unmix.core.arrays import Array
from unmix.core.errors import InputError
from unmix.data.cube import Encoding
from unmix.formats.band_tags import Tags, merged
from unmix.formats.cubes.dimensions import BANDS, role_of, text_of

BAND_LISTS = {
    "wavelength": re.compile(r"(?i)(cent(er|re|ral)_?)?wave_?lengths?(_\w+)?|wl|wvl|lambda|band_cent(er|re)s?"),
    "fwhm": re.compile(r"(?i)fwhms?(_\w+)?|band_?widths?"),
    "bbl": re.compile(r"(?i)bbl|good_(wavelengths|bands)"),
}
MISSING_KEYS = ("_FillValue", "missing_value", "data_ignore_value", "nodata")


def missing_values(attributes: Mapping[str, Any]) -> list[float]:
    given = [attributes[key] for key in MISSING_KEYS if attributes.get(key) is not None]
    distinct = dict.fromkeys(float(value) for values in given for value in np.ravel(values))
    return [value for value in distinct if not np.isnan(value)]


def cf_encoding(attributes: Mapping[str, Any], count: int, nodata: float | None = None) -> Encoding:
    """xarray would unpack to floats. The kernels unpack as they go, from half or a quarter of the memory."""
    gain, offset = attributes.get("scale_factor", 1.0), attributes.get("add_offset", 0.0)
    encoding = Encoding.of(count, gain, offset, next(iter(missing_values(attributes)), nodata))
    # rioxarray carries an ENVI header's scale factor along.
    scale = {key: text_of(value) for key, value in attributes.items() if key == "reflectance_scale_factor"}
    return merged(scale).encoding(count, encoding)


def band_list(data: Any, dim: Hashable, kind: str) -> tuple[Array, str] | None:
    """A value for each band, and its unit: from a coordinate along the dimension, or from an attribute."""
    for name in sorted(data.coords, key=lambda name: (name != dim, name not in (kind, f"{kind}s"))):
        coordinate = data.coords[name]
        if coordinate.dims == (dim,) and coordinate.dtype.kind in "fiub" and BAND_LISTS[kind].fullmatch(str(name)):
            return coordinate.to_numpy(), text_of(coordinate.attrs.get("units", ""))
    for key, value in data.attrs.items():
        if not BAND_LISTS[kind].fullmatch(str(key)) or key.lower().endswith(("unit", "units")) or value is None:
            continue
        try:
            values = merged({kind: text_of(value)}).numbers(kind) if isinstance(value, str | bytes) else np.ravel(value)
        except InputError:
            if key in (kind, f"{kind}s"):
                raise
            continue  # a description, such as wavelength_range
        if values is not None and len(values) == data.sizes[dim]:
            return values, text_of(data.attrs.get(f"{key}_units", ""))
    return None


def band_tags(data: Any, dim: Hashable, is_spectral: bool) -> Tags:
    """Only along a dimension that is known to be spectral may the coordinates themselves be wavelengths."""
    lists = {kind: found for kind in BAND_LISTS if (found := band_list(data, dim, kind))}
    names = np.ravel(data.attrs.get("long_name", []))
    if dim in data.coords:
        values, attributes = data[dim].to_numpy(), data[dim].attrs
        if values.dtype.kind in "OUST":
            names = values
        elif is_spectral and values.dtype.kind in "fiu" and _are_wavelengths(values, attributes):
            lists.setdefault("wavelength", (values, text_of(attributes.get("units", "")) or str(dim)))
    fields: dict[str, Any] = {kind: values.astype(float).tolist() for kind, (values, _) in lists.items()}
    if "wavelength" in lists:
        fields["wavelength units"] = lists["wavelength"][1]
    return Tags(merged(fields), descriptions=[text_of(name).strip() for name in names])


def _are_wavelengths(values: Array, attributes: Mapping[str, Any]) -> bool:
    """Coordinates named "band" hold either wavelengths or the numbers of bands, perhaps with gaps."""
    return role_of("", attributes) == BANDS or bool((values != np.round(values)).any() or values.min() >= 300)
