"""Any netCDF, HDF5 or Zarr cube whose dimensions have names, read by the CF conventions."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine

from unmix.data.cube import Cube, Encoding, Source
from unmix.data.grid import Grid
from unmix.read.band_tags import Tags, declared_bands, merged
from unmix.read.cubes.envi.map_info import parse_crs
from unmix.read.cubes.netcdf import hdf5, netcdf3, zarr_folder
from unmix.read.cubes.netcdf.cf_attributes import (
    BAND_LISTS,
    SCENE_FACTS,
    band_list,
    band_tags,
    cf_encoding,
    cube_variables,
    layer_name,
    missing_values,
    provenance_of,
)
from unmix.read.cubes.netcdf.cf_grid import cf_grid, grid_mapping, mapping_names, stated_crs
from unmix.read.cubes.netcdf.dimensions import BANDS, COLUMNS, ROWS, TIME_NAMES, axes_of, role_in, role_of, text_of
from unmix.read.cubes.netcdf.variables import DAMAGE_ERRORS, Axes, Variable
from unmix.read.cubes.views import FlippedSource, JoinedSource, MaskedSource, with_nodata
from unmix.read.gdal import open_dataset
from unmix.utils.arrays import Array
from unmix.utils.dates import date_in
from unmix.utils.errors import InputError, UnmixError
from unmix.utils.files import is_hdf5, refusing

if TYPE_CHECKING:
    from rasterio.crs import CRS

DATE, GDAL_BAND = re.compile(r"\d{4}-\d\d-\d\d.*"), re.compile(r"Band\d+")


def open_cf(path: Path, name: str | None = None, every_image: bool = False) -> Cube:
    """``name`` is that of the cube's variable, or one date of a series. See `cube_variables` for ``every_image``."""
    name, date = (None, name) if name and DATE.fullmatch(name) else (name, None)
    with refusing("Its coordinates or attributes are malformed", ValueError, TypeError, LookupError):
        if date and path.is_file() and not every_image:
            path, layers, data, attributes = _described_series(path, (stat := path.stat())[:7], stat.st_ctime_ns)
        else:
            path, layers, data, attributes = _described(path, name, every_image)
        if date or _is_series(layers, data):
            index = _index_of(date, data, path)
            layers, data = [own.at_time(index) for own in layers], data.isel(time=[index])
        cube = _assemble(layers, data, attributes)
        product = provenance_of(data.assign_attrs({key: attributes[key] for key in SCENE_FACTS if key in attributes}))
        day = date_in(_times(data)[0]) if data.coords.get("time", np.empty(0)).size == 1 else None
    return replace(cube, format="Zarr" if path.is_dir() else "netCDF", files=(path,), product=product, day=day)


def dates_in(path: Path) -> list[str]:
    """A name for each date of a series, in the order of time. Anything else has none, and opening it says why."""
    with suppress(UnmixError, *DAMAGE_ERRORS):
        path, layers, variables, _ = _listed(path, None, False)
        if len(layers) == 1 and len(layers[0].shape) <= 3:  # one cube, which is told without importing xarray
            return []
        data = _as_data_array(layers[0], variables)
        if _is_series(layers, data) and all(map(DATE.fullmatch, labels := _labels_of(_times(data)))):
            return [_gdal_name(path, label) for label in sorted(labels)]
    return []


def _listed(path: Path, name: str | None, every_image: bool) -> tuple[Path, list[Variable], Any, dict[str, Any]]:
    """The store, the cube's variables, all its variables, and its attributes."""
    if path.is_dir() and zarr_folder.recognises(path.parent) and name is None and not (path / ".zgroup").exists():
        path, name = path.parent, path.name  # one array of a group, whose coordinates lie beside it
    store = zarr_folder if path.is_dir() else hdf5 if is_hdf5(path) else netcdf3
    variables, attributes = store.list_variables(path)
    return path, [_unsigned(layer) for layer in _choose(path, variables, name, every_image)], variables, attributes


def _described(path: Path, name: str | None, every_image: bool) -> tuple[Path, list[Variable], Any, dict[str, Any]]:
    """The same, with the cube's first variable as a DataArray in the third place."""
    path, layers, variables, attributes = _listed(path, name, every_image)
    return path, layers, _as_data_array(layers[0], variables), attributes


@lru_cache(1)
def _described_series(path: Path, *stamp: object) -> tuple[Path, list[Variable], Any, dict[str, Any]]:
    """Once for all its dates, as long as the file stays the same."""
    return _described(path, None, False)


def _is_series(layers: Sequence[Variable], data: Any) -> bool:
    return bool(data.sizes.get("time", 1) > 1 and data.ndim + (len(layers) > 1) > 3)


def _gdal_name(path: Path, part: str) -> str:
    return f'{"ZARR" if path.is_dir() else "NETCDF"}:"{path}":{part}'


def _times(data: Any) -> list[str]:
    return [text_of(time)[:19] for time in np.ravel(data["time"].to_numpy().astype(str))]


def _labels_of(times: Sequence[str]) -> list[str]:
    """Each image's day. Further images of that day, such as other tiles, are numbered.

    >>> _labels_of(["2018-06-01T09:30:00", "2018-06-01T09:30:14", "2018-06-06T09:30:00"])
    ['2018-06-01', '2018-06-01_2', '2018-06-06']
    """
    seen, labels = Counter[str](), []
    for day in (time[:10] for time in times):
        seen[day] += 1
        labels.append(day if seen[day] == 1 else f"{day}_{seen[day]}")
    return labels


def _index_of(date: str | None, data: Any, path: Path) -> int:
    if "time" not in data.dims:
        raise InputError("It has no dates to choose from.")
    if date not in (labels := _labels_of(_times(data))):
        raise InputError(
            f"It holds {len(labels)} dates, from {min(labels)[:10]} to {max(labels)[:10]}, which a run takes as a "
            f"batch. Here name one, as in {_gdal_name(path, labels[0])}"
        )
    return labels.index(date)


def _choose(path: Path, variables: Sequence[Variable], name: str | None, every_image: bool) -> list[Variable]:
    """The cube, or the images that are its bands."""
    images = {own.name: own for own in variables if len(own.shape) > 1 and own.dtype.kind in "fiub"}
    if name is not None:
        # GDAL writes the spaces in a name as underscores.
        found = [key for key, own in images.items() if name.replace(" ", "_") in (key.replace(" ", "_"), own.own_name)]
        if len(found) != 1:
            raise InputError(f"It has no image named '{name}'. It has {', '.join(images) or 'none'}.")
    elif not images:
        raise InputError("It holds no image.")
    elif not (found := cube_variables({key: own.sizes for key, own in images.items()}, every_image)):
        deepest = max(images, key=lambda key: len(images[key].shape))
        raise InputError(
            f"It holds several images ({', '.join(list(images)[:12])}). "
            f"Name the cube, as in {_gdal_name(path, deepest)}"
        )
    return [images[key] for key in found]


def _as_data_array(image: Variable, variables: Sequence[Variable]) -> Any:
    """The image with its coordinates, band lists and grid mapping. Its pixels are zeros that take no memory."""
    import xarray

    dims, group, coords = list(image.sizes), image.name.removesuffix(image.own_name), {}
    for other in sorted(variables, key=lambda other: other.name != group + other.own_name):  # its own group first
        if other.own_name in coords:
            continue
        if other.own_name in mapping_names(image.attributes):
            coords[other.own_name] = xarray.Variable((), 0, other.attributes)
        elif other.own_name in (*SCENE_FACTS, *TIME_NAMES) and set(other.sizes) <= {"time"} & set(dims):
            said = {key: text_of(other.attributes[key]) for key in ("units", "calendar") if key in other.attributes}
            fact = xarray.Dataset({"fact": (list(other.sizes), other.read(), said)})
            with suppress(ValueError, OverflowError):  # a unit of time that has no fixed length
                fact = xarray.decode_cf(fact)
            coords["time" if other.own_name in TIME_NAMES else other.own_name] = fact["fact"].variable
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
    if data.sizes.get("time") == 1:  # so that it is not taken for the bands
        inner = iter(_axes(image, data.isel(time=0)))
        return [None if dim == "time" else next(inner) for dim in data.dims]
    roles = [role_in(data, dim) for dim in data.dims]
    if BANDS not in roles and data.ndim > 2:  # a list of wavelengths may fit only one axis
        fits = [
            axis for axis, dim in enumerate(data.dims) if roles[axis] is None and band_list(data, dim, "wavelength")
        ]
        if len(fits) == 1:
            roles[fits[0]] = BANDS
    if (axes := axes_of(roles, data.shape)) is not None:
        return axes
    sizes = ", ".join(f"{name or 'unnamed'}: {size}" for name, size in zip(image.dimensions, image.shape, strict=True))
    if sum(length > 1 for length in data.shape) > 3:
        raise InputError(f"'{image.name}' has more than three dimensions ({sizes}). Save one image of it.")
    raise InputError(
        f"Its layout is not that of a known product, and the dimensions of '{image.name}' ({sizes}) "
        "do not tell its rows from its bands. Name them y, x and wavelength."
    )


def _assemble(layers: list[Variable], data: Any, of_file: Mapping[str, Any]) -> Cube:
    """The pixels come from the file's own reader, which is faster than xarray's. All else comes from ``data``."""
    first, axes = layers[0], _axes(layers[0], data)
    dims = dict(zip(axes, data.dims, strict=True))
    parts = [layer.as_cube([dict(zip(data.dims, axes, strict=True))[dim] for dim in layer.sizes]) for layer in layers]
    sources = [_masked(source, layer.attributes) for (source, _), layer in zip(parts, layers, strict=True)]
    source, (rows, _, count) = sources[0], parts[0][1]
    if BANDS in dims and len(layers) == 1:
        tags = band_tags(data, dims[BANDS], is_spectral=role_in(data, dims[BANDS]) == BANDS)
    else:
        each = [merged({key: text_of(value) for key, value in layer.attributes.items()}) for layer in layers]
        names = [layer_name(own.own_name, own.attributes) for own in layers if not GDAL_BAND.fullmatch(own.own_name)]
        tags = Tags(each=each, descriptions=names)
    if len(layers) > 1:
        source, count = JoinedSource([(source, None) for source in sources]), len(layers)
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
