"""Any netCDF, HDF5 or Zarr cube whose dimensions have names, read by the CF conventions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.core.arrays import Array
from unmix.core.cube import Cube, Encoding, Source
from unmix.core.errors import InputError
from unmix.formats.band_tags import Tags, declared_bands, merged
from unmix.formats.cubes import hdf5, netcdf3, zarr_folder
from unmix.formats.cubes.cf_grid import coordinates_of, grid_from_cf
from unmix.formats.cubes.dimensions import BANDS, COLUMNS, ROWS, axes_of, role_of, text_of
from unmix.formats.cubes.variables import Axes, Variable
from unmix.formats.cubes.views import Blanked, JoinedSource, UpsideDown, with_nodata
from unmix.formats.files import is_hdf5

CUBE_NAME = re.compile(r"(surface_)?(reflectance|refl|rfl|rhos)|(toa_)?radiance", re.IGNORECASE)
SINGLE_BAND_NAME = re.compile(r"(?:sr_)?b(?:and)?_?(\d+)(a?)", re.IGNORECASE)
LIST_NAMES = {
    "wavelength": r"(cent(er|re|ral)_?)?wave_?lengths?(_\w+)?|wl|wvl|lambda|band_cent(er|re)s?",
    "fwhm": r"fwhms?(_\w+)?|band_?widths?",
    "bbl": r"bbl|good_(wavelengths|bands)",
}


def recognises(path: Path) -> bool:
    return zarr_folder.recognises(path) if path.is_dir() else is_hdf5(path) or netcdf3.recognises(path)


def open_cf(path: Path, name: str | None = None) -> Cube:
    if path.is_dir() and zarr_folder.recognises(path.parent) and name is None and not (path / ".zgroup").exists():
        path, name = path.parent, path.name  # one array of a group, whose coordinates lie beside it
    store = zarr_folder if path.is_dir() else hdf5 if is_hdf5(path) else netcdf3
    variables, attributes = store.list_variables(path)
    try:
        layers = [_unsigned(layer) for layer in _choose(path, variables, name)]
        cube = _assemble(layers, variables, attributes)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError) as error:
        raise InputError(f"Its coordinates or attributes are malformed: {error}") from error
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


def _axes(variable: Variable, variables: Sequence[Variable]) -> Axes:
    scales = [coordinates_of(variable, axis, variables) for axis in range(len(variable.shape))]
    roles = [
        role_of(name, scale.attributes if scale else {})
        for name, scale in zip(variable.dimensions, scales, strict=True)
    ]
    if BANDS not in roles and len(roles) > 2:  # a list of wavelengths may fit only one axis
        fits = [
            axis
            for axis, role in enumerate(roles)
            if role is None and _band_list(variable, axis, variables, "wavelength")
        ]
        if len(fits) == 1:
            roles[fits[0]] = BANDS
    if (axes := axes_of(roles, variable.shape)) is None:
        sizes = ", ".join(
            f"{name or 'unnamed'}: {size}" for name, size in zip(variable.dimensions, variable.shape, strict=True)
        )
        if sum(length > 1 for length in variable.shape) > 3:
            raise InputError(f"'{variable.name}' has more than three dimensions ({sizes}). Save one image of it.")
        raise InputError(
            f"Its layout is not that of a known product, and the dimensions of '{variable.name}' ({sizes}) "
            "do not tell its rows from its bands. Name them y, x and wavelength."
        )
    return axes


def _assemble(layers: list[Variable], variables: Sequence[Variable], attributes: Mapping[str, Any]) -> Cube:
    first, axes = layers[0], _axes(layers[0], variables)
    parts = [layer.as_cube(axes) for layer in layers]
    sources = [_blanked(source, layer.attributes) for (source, _), layer in zip(parts, layers, strict=True)]
    source, (rows, _, count) = sources[0], parts[0][1]
    if len(layers) > 1:
        source, count = JoinedSource([(source, np.array([0])) for source in sources]), len(layers)
        each = [merged(_plain(layer.attributes)) for layer in layers]
        numbered_by_gdal = first.own_name.startswith("Band")
        tags = Tags(each=each, descriptions=[] if numbered_by_gdal else [layer.own_name for layer in layers])
    else:
        tags = _band_tags(first, axes.index(BANDS), variables) if BANDS in axes else Tags()
    declared = declared_bands(count, [tags])
    grid, south_first, notes = grid_from_cf(first, axes.index(ROWS), axes.index(COLUMNS), variables, attributes)
    if south_first:
        source = UpsideDown(source, rows)
    if declared.alpha:
        source = Blanked(source, declared.alpha)
    encodings = [cf_encoding(layer, count // len(layers)) for layer in layers]
    encoding = Encoding(np.concatenate([e.gain for e in encodings]), np.concatenate([e.offset for e in encodings]))
    cube = Cube(source, declared.bands, grid, encoding, notes=notes + declared.notes)
    return with_nodata(cube, [e.nodata for e in encodings for _ in e.gain])


def _unsigned(variable: Variable) -> Variable:
    """Classic netCDF has no unsigned types, so an attribute stands for them."""
    if variable.dtype.kind != "i" or text_of(variable.attributes.get("_Unsigned", "")).lower() != "true":
        return variable
    dtype, attributes = np.dtype(variable.dtype.str.replace("i", "u")), dict(variable.attributes)
    for key in attributes.keys() & {"_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"}:
        attributes[key] = np.asarray(attributes[key]).astype(np.int64).astype(dtype)
    return replace(variable, dtype=dtype, attributes=attributes)


def _missing_values(attributes: Mapping[str, Any]) -> list[float]:
    listed = [
        np.ravel(attributes.get(key, [])) for key in ("_FillValue", "missing_value", "data_ignore_value", "nodata")
    ]
    return [
        value for value in dict.fromkeys(float(value) for values in listed for value in values) if not np.isnan(value)
    ]


def _blanked(source: Source, attributes: Mapping[str, Any]) -> Source:
    """An encoding holds one no-data value. Any others become NaN, and so do values outside the valid range."""
    others, valid_range = _missing_values(attributes)[1:], None
    if attributes.keys() & {"valid_range", "valid_min", "valid_max"}:
        ends = np.hstack([attributes.get("valid_min", -np.inf), attributes.get("valid_max", np.inf)])
        valid_range = tuple(np.ravel(attributes.get("valid_range", ends)).astype(float).tolist())
        # The range is of stored values. Unpacking or scaling a file often leaves it in the other unit.
        stated = next(attributes[key] for key in ("valid_range", "valid_min", "valid_max") if key in attributes)
        if len(valid_range) != 2 or (np.asarray(stated).dtype.kind == "f") != (source.dtype.kind == "f"):
            valid_range = None
    return Blanked(source, nodata=others, valid_range=valid_range) if others or valid_range else source


def cf_encoding(variable: Variable, count: int, nodata: float | None = None) -> Encoding:
    attributes = variable.attributes
    gain, offset = attributes.get("scale_factor", 1.0), attributes.get("add_offset", 0.0)
    encoding = Encoding.of(count, gain, offset, next(iter(_missing_values(attributes)), nodata))
    # rioxarray carries an ENVI header's scale factor along.
    scale = {key: text_of(value) for key, value in attributes.items() if key == "reflectance_scale_factor"}
    return merged(scale).encoding(count, encoding)


def _plain(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {key: text_of(value) for key, value in attributes.items()}


def _band_list(cube: Variable, axis: int, variables: Sequence[Variable], kind: str) -> tuple[Array, str] | None:
    """A value for each band, and its unit: from a variable along the axis, or from an attribute."""
    dimension, count = cube.dimensions[axis], cube.shape[axis]
    for other in sorted(variables, key=lambda other: other.own_name != dimension):
        along = other.shape == (count,) and (
            other.dimensions[0] == dimension or not (dimension and other.dimensions[0])
        )
        if along and other.dtype.kind in "fiub" and re.fullmatch(LIST_NAMES[kind], other.own_name, re.IGNORECASE):
            encoding = cf_encoding(other, count)
            return other.read() * encoding.gain + encoding.offset, text_of(other.attributes.get("units", ""))
    for key, value in cube.attributes.items():
        if re.fullmatch(LIST_NAMES[kind], key, re.IGNORECASE) and not key.lower().endswith(("unit", "units")):
            is_text = isinstance(value, str | bytes)
            values = merged({kind: text_of(value)}).numbers(kind) if is_text else np.ravel(value)
            if values is not None and len(values) == count:
                return values, text_of(cube.attributes.get(f"{key}_units", ""))
    return None


def _band_tags(cube: Variable, axis: int, variables: Sequence[Variable]) -> Tags:
    lists = {kind: found for kind in LIST_NAMES if (found := _band_list(cube, axis, variables, kind))}
    scale, names = coordinates_of(cube, axis, variables), np.ravel(cube.attributes.get("long_name", []))
    if scale and scale.dtype.kind not in "fiub":
        names = scale.read()
        if names.ndim == 2:  # classic netCDF keeps text letter by letter
            names = np.array([b"".join(letters) for letters in names])
    elif scale and "wavelength" not in lists:
        unit, values = text_of(scale.attributes.get("units", "")), scale.read()
        if _are_wavelengths(scale, values):
            lists["wavelength"] = values, unit or scale.own_name
    fields: dict[str, Any] = {kind: values.astype(float).tolist() for kind, (values, _) in lists.items()}
    if "wavelength" in lists:
        fields["wavelength units"] = lists["wavelength"][1]
    return Tags(merged(fields), descriptions=[text_of(name).strip() for name in names])


def _are_wavelengths(scale: Variable, values: Array) -> bool:
    """Coordinates named "band" hold either wavelengths or the numbers of bands, perhaps with gaps."""
    if role_of(scale.own_name, scale.attributes) != BANDS:
        return False
    return role_of("", scale.attributes) == BANDS or bool((values != np.round(values)).any() or values.min() >= 300)
