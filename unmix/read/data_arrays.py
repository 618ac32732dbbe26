"""xarray's DataArrays as cubes, masks and libraries. Their dimensions go by name, in any order."""

import math
import sys
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.data.cube import Cube, Layout, Source
from unmix.data.grid import Grid, Window
from unmix.data.library import Library
from unmix.read.band_tags import DeclaredBands, declared_bands
from unmix.read.cubes.netcdf.cf_attributes import (
    band_tags,
    cf_encoding,
    cube_variables,
    layer_name,
    missing_values,
    provenance_of,
)
from unmix.read.cubes.netcdf.cf_grid import cf_grid, grid_mapping, mapping_names, stated_crs
from unmix.read.cubes.netcdf.dimensions import BANDS, COLUMNS, ROWS, role_in, role_of
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.files import refusing
from unmix.utils.names import some_of

RIOXARRAY_KEYS = {"scales": "scale_factor", "offsets": "add_offset"}


def is_data_array(data: object) -> bool:
    return "xarray" in sys.modules and isinstance(data, sys.modules["xarray"].DataArray)


def is_dataset(data: object) -> bool:
    return "xarray" in sys.modules and isinstance(data, sys.modules["xarray"].Dataset)


def as_data_array(data: Any, every_image: bool = False) -> Any:
    """A Dataset's cube, or its variables as bands. With Dask's arrays nothing is read. Anything else passes."""
    if not is_dataset(data):
        return data
    mappings = {name for own in data.data_vars.values() for name in mapping_names(own.encoding | own.attrs)}
    data = data.set_coords(sorted(mappings & set(data.data_vars)))
    images = {str(name): own for name, own in data.data_vars.items() if own.ndim and own.dtype.kind in "fiub"}
    names = cube_variables({name: dict(own.sizes) for name, own in images.items()}, every_image)
    if not names:
        raise InputError(f"The Dataset's variables ({some_of(list(images))}) are not named as bands. Give one cube.")
    layers = [images[name] for name in names]
    if len(layers) == 1 and not every_image:
        return layers[0]
    fills = [missing_values(layer.attrs) for layer in layers]
    if any(own != fills[0] for own in fills):
        layers, fills = [layer.where(~layer.isin(own)) for layer, own in zip(layers, fills, strict=True)], [[]]
    stacked = data[names].assign(dict(zip(names, layers, strict=True))).to_dataarray("band")
    own = [images[name].attrs for name in names]
    stacked.attrs |= {
        key: value for key, value in (images[names[0]].encoding | own[0]).items() if key == "grid_mapping"
    }
    stacked.attrs |= {"_FillValue": fills[0][0]} if fills[0] else {}
    stacked.attrs["scales"] = [attributes.get("scale_factor", 1.0) for attributes in own]
    stacked.attrs["offsets"] = [attributes.get("add_offset", 0.0) for attributes in own]
    return stacked.assign_coords(band=list(map(layer_name, names, own)))


def band_dimension(data: Any, given: str | None = None) -> Hashable:
    """The dimension that is named, or that has a band's name or wavelengths along it; failing all, the last."""
    if given is not None:
        if given not in data.dims:
            raise InputError(f"The DataArray has no dimension '{given}'. It has {data.dims}.")
        return given
    named = [dim for dim in data.dims if role_in(data, dim) == BANDS]
    along = [
        coord.dims[0] for name, coord in data.coords.items() if coord.ndim == 1 and role_of(str(name), {}) == BANDS
    ]
    unplaced = [dim for dim in data.dims if role_in(data, dim) is None]
    candidates = list(dict.fromkeys(named or along or (unplaced if len(unplaced) < data.ndim else unplaced[-1:])))
    if len(candidates) != 1:
        raise InputError(f"It is not clear which of the dimensions {data.dims} holds the bands. Give `band_dim`.")
    found: Hashable = candidates[0]
    return found


def pixel_dimensions(data: Any, band_dim: Hashable | None) -> tuple[list[Hashable], bool]:
    """The other dimensions, with rows and columns last, and whether there are rows and columns."""
    dims = [dim for dim in data.dims if dim != band_dim]
    image = [dim for role in (ROWS, COLUMNS) for dim in dims if role_in(data, dim) == role]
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
    grid = _grid(ordered) if len(shape) == 2 and data.size else Grid(size)
    declared = _bands(data, band)
    # rioxarray has other names for a scale and an offset that differ from band to band.
    by_band = {cf: data.attrs[own] for own, cf in RIOXARRAY_KEYS.items() if own in data.attrs}
    encoding = cf_encoding(data.attrs | by_band, data.sizes[band])
    source = DataArraySource(ordered)
    product = provenance_of(data)
    return Cube(source, declared.bands, grid, encoding, "DataArray", (), declared.notes, layout=layout, product=product)


def _grid(ordered: Any) -> Grid:
    """Without a grid mapping, nothing says that the coordinates are the centres of pixels on a map."""
    rows, cols = ordered.dims[:2]
    is_image = (role_in(ordered, rows), role_in(ordered, cols)) == (ROWS, COLUMNS)
    if is_image and grid_mapping(ordered) and (crs := stated_crs(ordered, {})):
        return cf_grid(ordered, rows, cols, crs)[0]
    return Grid(ordered.shape[:2])


def _bands(data: Any, band_dim: Hashable) -> DeclaredBands:
    return declared_bands(data.sizes[band_dim], [band_tags(data, band_dim, is_spectral=True)])


def mask_from_data_array(mask: Any, data: Any, band_dim: str | None) -> Array:
    """A mask's values, with the axes of the pixels of ``data``."""
    import xarray

    mask = mask.squeeze([dim for dim in mask.dims if role_in(mask, dim) == BANDS and mask.sizes[dim] == 1], True)
    if not is_data_array(data):
        return np.asarray(mask.transpose(*pixel_dimensions(mask, None)[0]))
    pixels = data.isel({band_dimension(data, band_dim): 0}, drop=True)
    with refusing("The mask must have the dimensions and coordinates of the pixels", ValueError):
        return np.asarray(xarray.align(mask, pixels, join="exact")[0].broadcast_like(pixels).transpose(*pixels.dims))


def library_from_data_array(data: Any) -> Library:
    """The dimension that is not the bands' gives the names."""
    if data.ndim != 2:
        raise InputError(f"Spectra need one dimension for the materials and one for the bands, not {data.dims}.")
    band = band_dimension(data)
    data = data.transpose(..., band)
    worded = data.dims[0] in data.coords and data[data.dims[0]].dtype.kind in "OUST"
    library = Library.of(data.to_numpy(), data[data.dims[0]].to_numpy().tolist() if worded else None)
    return replace(library, bands=_bands(data, band).bands)
