"""Any netCDF, HDF5 or Zarr cube whose dimensions have names, read by the CF conventions."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine

from unmix.core.arrays import Array
from unmix.core.errors import InputError
from unmix.core.files import is_hdf5, refusing
from unmix.data.cube import Cube, Encoding, Source
from unmix.data.grid import Grid
from unmix.formats.band_tags import Tags, declared_bands, merged
from unmix.formats.cubes import hdf5, netcdf3, zarr_folder
from unmix.formats.cubes.cf_attributes import BAND_LISTS, band_list, band_tags, cf_encoding, missing_values
from unmix.formats.cubes.cf_grid import cf_grid, grid_mapping, mapping_names, stated_crs
from unmix.formats.cubes.dimensions import BANDS, COLUMNS, ROWS, axes_of, role_in, role_of, text_of
from unmix.formats.cubes.variables import Axes, Variable
from unmix.formats.cubes.views import FlippedSource, JoinedSource, MaskedSource, with_nodata
from unmix.formats.envi_map import parse_crs
from unmix.formats.gdal import open_dataset

if TYPE_CHECKING:
    from rasterio.crs import CRS

CUBE_NAME = re.compile(r"(surface_)?(reflectance|refl|rfl|rhos)|(toa_)?radiance", re.IGNORECASE)
SINGLE_BAND_NAME = re.compile(r"(?:sr_)?b(?:and)?_?(\d+)(a?)", re.IGNORECASE)


def open_cf(path: Path, name: str | None = None) -> Cube:
    if path.is_dir() and zarr_folder.recognises(path.parent) and name is None and not (path / ".zgroup").exists():
        path, name = path.parent, path.name  # one array of a group, whose coordinates lie beside it
    store = zarr_folder if path.is_dir() else hdf5 if is_hdf5(path) else netcdf3
    variables, attributes = store.list_variables(path)
    with refusing("Its coordinates or attributes are malformed", ValueError, TypeError, LookupError):
        layers = [_unsigned(layer) for layer in _choose(path, variables, name)]
        cube = _assemble(layers, _as_data_array(layers[0], variables), attributes)
    return replace(cube, format="Zarr" if path.is_dir() else "netCDF", files=(path,))


def _choose(path: Path, variables: Sequence[Variable], name: str | None) -> list[Variable]:
    """The cube; or the images that are its bands, as GDAL writes them."""
    images = [variable for variable in variables if len(variable.shape) > 1 and variable.dtype.kind in "fiub"]
    if name is not None:
        # GDAL writes the spaces in a name as underscores.
        found = [image for image in images if name.replace(" ", "_") in (image.name.replace(" ", "_"), image.own_name)]
        if len(found) != 1:
            raise InputError(f"It has no image named '{name}'. It has {', '.join(i.name for i in images) or 'none'}.")
        return found
    cubes = [image for image in images if sum(length > 1 for length in image.shape) > 2]
    cubes = cubes or [image for image in images if any(role_of(name, {}) == BANDS for name in image.dimensions)]
    numbered = [(int(m[1]), m[2], image) for image in images if (m := SINGLE_BAND_NAME.fullmatch(image.own_name))]
    if not cubes and len({(image.shape, image.dimensions) for *_, image in numbered}) == 1:
        return [image for *_, image in sorted(numbered, key=lambda entry: entry[:2])]
    found = [cube for cube in cubes if CUBE_NAME.fullmatch(cube.own_name)] or cubes or images
    if not found:
        raise InputError("It holds no image.")
    if len(found) > 1:
        raise InputError(
            f"It holds several images ({', '.join(image.name for image in found[:12])}). "
            f'Name the cube, as in {"ZARR" if path.is_dir() else "NETCDF"}:"{path}":{found[0].name}'
        )
    return found


def _as_data_array(image: Variable, variables: Sequence[Variable]) -> Any:
    """The image with its coordinates, band lists and grid mapping. Its pixels are zeros that take no memory."""
    import xarray

    dims = [name if name and image.dimensions.count(name) == 1 else axis for axis, name in enumerate(image.dimensions)]
    group, coords = image.name.removesuffix(image.own_name), {}
    for other in sorted(variables, key=lambda other: other.name != group + other.own_name):  # its own group first
        if other.own_name in coords:
            continue
        if other.own_name in mapping_names(image.attributes):
            coords[other.own_name] = xarray.Variable((), 0, other.attributes)
        elif (axis := _axis_along(other, image)) is not None:
            coords[other.own_name] = xarray.Variable([dims[axis]], _labels(other), other.attributes)
    pixels = np.broadcast_to(np.int8(0), image.shape)
    return xarray.DataArray(pixels, xarray.Coordinates(coords, indexes={}), dims, attrs=image.attributes)


def _axis_along(other: Variable, image: Variable) -> int | None:
    """The axis that a variable labels. A band list in plain HDF5 has no named dimension, and goes by its length."""
    if len(other.shape) != 1 and other.dtype.kind != "S":
        return None
    names = {axis: name for axis, name in enumerate(image.dimensions) if other.shape[:1] == (image.shape[axis],)}
    fits = [axis for axis, name in names.items() if name and name == other.own_name]
    if not fits and other.dtype.kind in "fiub" and any(form.fullmatch(other.own_name) for form in BAND_LISTS.values()):
        fits = [axis for axis, name in names.items() if other.dimensions[0] in (name, "") or not name]
        spectral = [axis for axis in fits if role_of(names[axis], {}) == BANDS]
        fits = spectral or [axis for axis in fits if role_of(names[axis], {}) is None]
    return fits[0] if len(fits) == 1 else None


def _labels(variable: Variable) -> Array:
    values = variable.read()
    if values.ndim == 2:  # netCDF keeps text letter by letter
        return np.array([b"".join(letters) for letters in values])
    packing = cf_encoding(variable.attributes, len(values))
    return values * packing.gain + packing.offset if packing.converts else values


def _axes(image: Variable, data: Any) -> Axes:
    roles = [role_in(data, dim) for dim in data.dims]
    if BANDS not in roles and data.ndim > 2:  # a list of wavelengths may fit only one axis
        fits = [
            axis for axis, dim in enumerate(data.dims) if roles[axis] is None and band_list(data, dim, "wavelength")
        ]
        if len(fits) == 1:
            roles[fits[0]] = BANDS
    if (axes := axes_of(roles, image.shape)) is not None:
        return axes
    sizes = ", ".join(f"{name or 'unnamed'}: {size}" for name, size in zip(image.dimensions, image.shape, strict=True))
    if sum(length > 1 for length in image.shape) > 3:
        raise InputError(f"'{image.name}' has more than three dimensions ({sizes}). Save one image of it.")
    raise InputError(
        f"Its layout is not that of a known product, and the dimensions of '{image.name}' ({sizes}) "
        "do not tell its rows from its bands. Name them y, x and wavelength."
    )


def _assemble(layers: list[Variable], data: Any, of_file: Mapping[str, Any]) -> Cube:
    """The pixels come from the file's own reader, which is faster than xarray's. All else comes from ``data``."""
    first, axes = layers[0], _axes(layers[0], data)
    dims = dict(zip(axes, data.dims, strict=True))
    parts = [layer.as_cube(axes) for layer in layers]
    sources = [_masked(source, layer.attributes) for (source, _), layer in zip(parts, layers, strict=True)]
    source, (rows, _, count), tags = sources[0], parts[0][1], Tags()
    if len(layers) > 1:
        source, count = JoinedSource([(source, np.array([0])) for source in sources]), len(layers)
        each = [merged({key: text_of(value) for key, value in layer.attributes.items()}) for layer in layers]
        numbered_by_gdal = first.own_name.startswith("Band")
        tags = Tags(each=each, descriptions=[] if numbered_by_gdal else [layer.own_name for layer in layers])
    elif BANDS in dims:
        tags = band_tags(data, dims[BANDS], is_spectral=role_in(data, dims[BANDS]) == BANDS)
    declared = declared_bands(count, [tags])
    crs = stated_crs(data, of_file) or _crs_from_parameters(first, data)
    grid, south_first, notes = cf_grid(data, dims[ROWS], dims[COLUMNS], crs)
    if south_first:
        source, grid = FlippedSource(source, rows), _flipped(grid)
    if declared.alpha:
        source = MaskedSource(source, declared.alpha)
    encodings = [cf_encoding(layer.attributes, count // len(layers)) for layer in layers]
    encoding = Encoding(np.concatenate([e.gain for e in encodings]), np.concatenate([e.offset for e in encodings]))
    cube = Cube(source, declared.bands, grid, encoding, notes=notes + declared.notes)
    return with_nodata(cube, [e.nodata for e in encodings for _ in e.gain])


def _flipped(grid: Grid) -> Grid:
    t = grid.transform
    assert t is not None
    return replace(grid, transform=Affine(t.a, 0, t.c, 0, -t.e, t.f + t.e * grid.shape[0]))


def _crs_from_parameters(image: Variable, data: Any) -> "CRS | None":
    """GDAL knows CF's projections by their parameters."""
    if "grid_mapping_name" in grid_mapping(data) and not image.path.is_dir():
        with suppress(OSError), open_dataset(f'NETCDF:"{image.path.absolute()}":/{image.name}') as dataset:
            return parse_crs(dataset.crs.wkt) if dataset.crs else None
    return None


def _unsigned(variable: Variable) -> Variable:
    """Classic netCDF has no unsigned types, so an attribute stands for them."""
    if variable.dtype.kind != "i" or text_of(variable.attributes.get("_Unsigned", "")).lower() != "true":
        return variable
    dtype, attributes = np.dtype(variable.dtype.str.replace("i", "u")), dict(variable.attributes)
    for key in attributes.keys() & {"_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"}:
        attributes[key] = np.asarray(attributes[key]).astype(np.int64).astype(dtype)
    return replace(variable, dtype=dtype, attributes=attributes)


def _masked(source: Source, attributes: Mapping[str, Any]) -> Source:
    """An encoding holds one no-data value. Any others become NaN, and so do values outside the valid range."""
    others, valid_range = missing_values(attributes)[1:], None
    if attributes.keys() & {"valid_range", "valid_min", "valid_max"}:
        ends = np.hstack([attributes.get("valid_min", -np.inf), attributes.get("valid_max", np.inf)])
        valid_range = tuple(np.ravel(attributes.get("valid_range", ends)).astype(float).tolist())
        # The range is of stored values. Unpacking or scaling a file often leaves it in the other unit.
        stated = next(attributes[key] for key in ("valid_range", "valid_min", "valid_max") if key in attributes)
        if len(valid_range) != 2 or (np.asarray(stated).dtype.kind == "f") != (source.dtype.kind == "f"):
            valid_range = None
    return MaskedSource(source, nodata=others, valid_range=valid_range) if others or valid_range else source
