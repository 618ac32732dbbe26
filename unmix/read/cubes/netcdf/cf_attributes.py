"""The bands and the packing of a DataArray, or of a netCDF or Zarr cube, by the CF conventions."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from unmix.data.band_names import band_key, is_band_name, spectral_order
from unmix.data.cube import Encoding, Provenance
from unmix.data.quality import is_layer_name
from unmix.data.sensor_table import sentinel2_offset
from unmix.read.band_tags import Tags, merged
from unmix.read.cubes.netcdf.dimensions import BANDS, role_of, text_of
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError

BAND_LISTS = {
    "wavelength": re.compile(r"(?i)(cent(er|re|ral)_?)?wave_?lengths?(_\w+)?|wl|wvl|lambda|band_cent(er|re)s?"),
    "fwhm": re.compile(r"(?i)fwhms?(_\w+)?|band_?widths?|full_width_half_max"),
    "bbl": re.compile(r"(?i)bbl|good_(wavelengths|bands)"),
}
MISSING_KEYS = ("_FillValue", "missing_value", "data_ignore_value", "nodata")
CUBE_NAME = re.compile(r"(surface_)?(reflectance|refl|rfl|rhos)|(toa_)?radiance", re.IGNORECASE)
NUMBERED_BAND = re.compile(r"band_?(\d+)", re.IGNORECASE)
SCENE_FACTS = ("time", "s2:processing_baseline", "earthsearch:boa_offset_applied")


def cube_variables(images: Mapping[str, Mapping[Any, int]], every_image: bool = False) -> list[str]:
    """From the sizes of each image's dimensions: the one cube, or those that are a band each. Empty if in doubt.

    ``every_image`` takes all of one size as bands, as for a reference with a variable for each class.
    """
    own = {name: name.rpartition("/")[2] for name in images}
    spectral = [name for name, sizes in images.items() if any(role_of(str(dim), {}) == BANDS for dim in sizes)]
    spectral = [name for name in spectral if len(images[name]) > 1]
    bands = [name for name in images if is_band_name(own[name]) or NUMBERED_BAND.fullmatch(own[name])]
    deep = [name for name, sizes in images.items() if sum(size > 1 for dim, size in sizes.items() if dim != "time") > 2]
    cubes = deep or spectral
    if not cubes and every_image:
        bands = [name for name, sizes in images.items() if len(sizes) > 1]
    elif not cubes and len(bands) > 1:
        keys = [band_key(NUMBERED_BAND.sub(r"B\1", own[name])) for name in bands]
        bands = [bands[index] for index in spectral_order(keys) or range(len(bands))]
        bands += [name for name in images if is_layer_name(own[name]) and images[name] == images[bands[0]]]
    else:
        bands = [name for name in cubes if CUBE_NAME.fullmatch(own[name])] or cubes
        bands = bands or [name for name, sizes in images.items() if len(sizes) > 2] or list(images)
        return bands if len(bands) == 1 else []
    return bands if all(images[name] == images[bands[0]] for name in bands) else []


def layer_name(name: str, attributes: Mapping[str, Any]) -> str:
    """The Open Data Cube's fmask holds classes, and not the bits of HLS."""
    return "oa_fmask" if name == "fmask" and "flags_definition" in attributes else name


def implied_offsets(data: Any) -> Any:
    """Sentinel-2's offset by a DataArray's baseline or date: one, or one for each date. None if it has neither."""
    import xarray

    facts = [data.coords[key].compute() if key in data.coords else data.attrs.get(key) for key in SCENE_FACTS]
    if all(fact is None for fact in facts) or not data.size:
        return None
    if getattr(facts[0], "dtype", np.dtype(float)).kind == "M":
        facts[0] = facts[0].astype("datetime64[s]").astype(str)
    offsets = xarray.apply_ufunc(np.vectorize(sentinel2_offset, [float]), *facts)
    return None if np.isnan(offsets).any() else offsets


def provenance_of(data: Any) -> Provenance:
    """Old dates may have been processed again, with the offset. Several of them together show that by their values."""
    if (offsets := implied_offsets(data)) is None or np.ptp(offsets := np.ravel(offsets)):
        return Provenance()
    is_by_date = not {*SCENE_FACTS[1:]} & {*data.coords, *data.attrs}
    return Provenance(offset=None if is_by_date and len(offsets) > 1 and not offsets[0] else float(offsets[0]))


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
        if coordinate.dims == (dim,) and coordinate.dtype.kind in "fiubO" and BAND_LISTS[kind].fullmatch(str(name)):
            with suppress(ValueError, TypeError):  # stackstac has None for a layer with no wavelength
                return coordinate.to_numpy().astype(float), text_of(coordinate.attrs.get("units", ""))
    for key, value in data.attrs.items():
        if not BAND_LISTS[kind].fullmatch(str(key)) or key.lower().endswith(("unit", "units")) or value is None:
            continue
        try:
            values = merged({kind: text_of(value)}).numbers(kind) if isinstance(value, str | bytes) else np.ravel(value)
        except InputError:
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
