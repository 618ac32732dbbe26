"""xarray's DataArrays as cubes, masks and libraries. Their dimensions go by name, in any order."""

import importlib.util
import math
import re
import sys
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.core.arrays import Array
from unmix.core.bands import Bands
from unmix.core.cube import Cube, Encoding, Layout, Source
from unmix.core.errors import InputError
from unmix.core.grid import Grid, Window
from unmix.core.library import Library
from unmix.formats.envi_header import Header, wavelengths_in_names

BAND_NAMES = re.compile(r"(spectral_?)?bands?|wavelengths?(_\w+)?|wl|wvl|lambda|channels?|spectral", re.IGNORECASE)
ROW_NAMES = re.compile(r"y|lat(itude)?|northing|rows?|lines?|downtrack|ortho_y", re.IGNORECASE)
COLUMN_NAMES = re.compile(r"x|lon(gitude)?|easting|col(umn)?s?|samples?|crosstrack|ortho_x", re.IGNORECASE)


def is_data_array(data: object) -> bool:
    return "xarray" in sys.modules and isinstance(data, sys.modules["xarray"].DataArray)


def band_dimension(data: Any, given: str | None = None) -> Hashable:
    """The dimension that is named, or that has a band's name or wavelengths along it; failing all, the last."""
    if given is not None:
        if given not in data.dims:
            raise InputError(f"The DataArray has no dimension '{given}'. It has {data.dims}.")
        return given
    named = [dim for dim in data.dims if BAND_NAMES.fullmatch(str(dim))]
    along = [coord.dims[0] for name, coord in data.coords.items() if coord.ndim == 1 and BAND_NAMES.fullmatch(name)]
    unplaced = [dim for dim in data.dims if not _is_spatial(dim)]
    candidates = list(dict.fromkeys(named or along or (unplaced if len(unplaced) < data.ndim else unplaced[-1:])))
    if len(candidates) != 1:
        raise InputError(f"It is not clear which of the dimensions {data.dims} holds the bands. Give `band_dim`.")
    found: Hashable = candidates[0]
    return found


def _is_spatial(dim: Hashable) -> bool:
    return bool(ROW_NAMES.fullmatch(str(dim)) or COLUMN_NAMES.fullmatch(str(dim)))


def pixel_dimensions(data: Any, band_dim: Hashable | None) -> tuple[list[Hashable], bool]:
    """The other dimensions, with rows and columns last, and whether there are rows and columns."""
    dims = [dim for dim in data.dims if dim != band_dim]
    image = [dim for names in (ROW_NAMES, COLUMN_NAMES) for dim in dims if names.fullmatch(str(dim))]
    if len(image) == 2:
        return [dim for dim in dims if dim not in image] + image, True
    return dims, len(dims) == 2 and "time" not in dims


def is_on_cluster(data: Any) -> bool:
    """Whether its chunks are held by the workers of a Dask cluster."""
    return bool(data.chunks and "distributed" in sys.modules and sys.modules["distributed"].futures_of(data.data))


class DataArraySource(Source):
    """Reads only what is asked for. The images of a stack lie one below the other."""

    def __init__(self, ordered: Any) -> None:
        # Our own threads already share the work, and this may itself run within one of Dask's tasks.
        self.scheduler = None if is_on_cluster(ordered) else "synchronous"
        self.variable, self.dtype = ordered.variable, ordered.dtype
        for missing in range(3 - ordered.ndim):
            self.variable = self.variable.set_dims([f"unmix_{missing}", *self.variable.dims])
        if chunks := self.variable.chunks:
            self.chunk = (max(chunks[-3][0], 1), max(chunks[-2][0], 1))

    def read(self, window: Window) -> Array:
        *stack, rows, _, _ = self.variable.shape
        parts = []
        for image in range(window.row // rows, -(-(window.row + window.height) // rows)):
            top = window.row - image * rows
            index = (*np.unravel_index(image, stack), slice(max(top, 0), top + window.height), window.slices[1])
            parts.append(self.variable[index].compute(scheduler=self.scheduler).to_numpy())
        return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts))


def cube_from_data_array(data: Any, band_dim: str | None = None) -> Cube:
    """Wavelengths, scale and fill value come from its coordinates and attributes. No pixel is read."""
    if data.dtype.kind not in "fiub":
        raise InputError(f"The pixels must be real numbers, not {data.dtype}.")
    band = band_dimension(data, band_dim)
    dims, has_neighbours = pixel_dimensions(data, band)
    ordered = data.transpose(*dims, band)
    shape = ordered.shape[:-1]
    layout = Layout(shape, tuple(dims.index(dim) for dim in data.dims if dim != band), has_neighbours)
    size = (math.prod(shape[:-1]), shape[-1] if shape else 1)
    grid = _grid(ordered) if len(shape) == 2 else Grid(size)
    return Cube(DataArraySource(ordered), _bands(data, band), grid, _encoding(data, band), "DataArray", layout=layout)


def _grid(ordered: Any) -> Grid:
    rows, cols = ordered.dims[:2]
    placed = all(_is_spatial(dim) for dim in (rows, cols)) and importlib.util.find_spec("rioxarray")
    if placed and any("crs_wkt" in c.attrs or "GeoTransform" in c.attrs for c in ordered.coords.values()):
        import rioxarray  # noqa: F401 (it adds .rio)

        place = ordered.rio.set_spatial_dims(cols, rows).rio
        if place.crs:
            return Grid(ordered.shape[:2], place.transform(recalc=True), place.crs)
    return Grid(ordered.shape[:2])


def _bands(data: Any, band_dim: Hashable) -> Bands:
    count = data.sizes[band_dim]

    def listed(*names: Hashable) -> Any:
        for name in names:
            if name in data.coords and data[name].dims == (band_dim,) and data[name].dtype.kind in "fiub":
                return data[name].to_numpy()
            given = data.attrs.get(name)
            values = Header.of({"list": given}).numbers("list") if isinstance(given, str) else given
            if values is not None and np.size(values) == count:
                return np.ravel(values)
        return None

    has_labels = band_dim in data.coords
    worded = has_labels and data[band_dim].dtype.kind in "OUST"
    given = np.ravel(data[band_dim] if worded else data.attrs.get("long_name", ()))
    names = tuple(map(str, given)) if len(given) == count else None
    wavelengths = listed("wavelength", "wavelengths")
    if wavelengths is None and names:
        wavelengths = wavelengths_in_names(names)
    if wavelengths is None and has_labels and (labels := listed(band_dim)) is not None:
        wavelengths = labels if labels.dtype.kind == "f" or labels.min() > 300 else None
    return replace(Bands.from_file(count, wavelengths, listed("fwhm"), listed("bbl", "good_wavelengths")), names=names)


def _encoding(data: Any, band_dim: Hashable) -> Encoding:
    attrs, count = data.attrs, data.sizes[band_dim]
    gain = attrs.get("scales", attrs.get("scale_factor", 1))
    offset = attrs.get("offsets", attrs.get("add_offset", 0))
    nodata = attrs.get("_FillValue", attrs.get("nodata"))
    encoding = Encoding.of(count, gain, offset, None if nodata is None else float(nodata))
    header = Header.of({key: attrs[key] for key in ("reflectance_scale_factor",) if key in attrs})
    return header.encoding(count, encoding)


def mask_from_data_array(mask: Any, data: Any, band_dim: str | None) -> Array:
    """A mask's values, with the axes of the pixels of ``data``."""
    import xarray

    mask = mask.squeeze([dim for dim in mask.dims if BAND_NAMES.fullmatch(str(dim)) and mask.sizes[dim] == 1], True)
    if not is_data_array(data):
        return np.asarray(mask.transpose(*pixel_dimensions(mask, None)[0]))
    pixels = data.isel({band_dimension(data, band_dim): 0}, drop=True)
    try:
        return np.asarray(xarray.align(mask, pixels, join="exact")[0].broadcast_like(pixels).transpose(*pixels.dims))
    except ValueError as error:
        raise InputError(f"The mask must have the dimensions and coordinates of the pixels: {error}") from error


def library_from_data_array(data: Any) -> Library:
    """The dimension that is not the bands' gives the names."""
    if data.ndim != 2:
        raise InputError(f"Spectra need one dimension for the materials and one for the bands, not {data.dims}.")
    band = band_dimension(data)
    data = data.transpose(..., band)
    worded = data.dims[0] in data.coords and data[data.dims[0]].dtype.kind in "OUST"
    library = Library.of(data.to_numpy(), data[data.dims[0]].to_numpy().tolist() if worded else None)
    return replace(library, bands=_bands(data, band))
