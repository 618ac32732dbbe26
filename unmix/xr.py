"""Unmixing xarray's arrays, lazily. It needs the ``dask`` extra."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from unmix.core.arrays import Array
from unmix.core.bands import Bands
from unmix.core.cube import Cube, Encoding, cube_from_array
from unmix.core.errors import InputError, MissingExtraError
from unmix.core.library import Library
from unmix.core.result import SINGLE_BAND_LAYERS, empty_value
from unmix.core.settings import Settings
from unmix.core.workers import Workers, serial_blas
from unmix.formats.envi_header import Header, wavelengths_in_names
from unmix.formats.libraries import as_library
from unmix.pipeline.cluster import INSTALL_DASK
from unmix.pipeline.in_memory import solve_all
from unmix.pipeline.job import Job, prepare
from unmix.pipeline.scene import Scene
from unmix.screening.pixels import Screen
from unmix.screening.sample import Sample
from unmix.screening.survey import Survey, survey_cube

if TYPE_CHECKING:
    import xarray

SAMPLE_LINES, SAMPLE_PIXELS = 5, 20_000


def solve(data: "xarray.DataArray", endmembers: Any, band_dim: str = "band", **options: Any) -> "xarray.Dataset":
    """Unmix a DataArray with any order of dimensions and any chunks, keeping its coordinates and CRS.

    The Dataset has ``abundances`` with a ``material`` dimension in place of the bands, ``rmse``, and whatever
    else the model gives. It is lazy if the input is. Wavelengths, scale and fill value are taken from the
    coordinates and attributes. Bands, fill and units are screened as for a cube, from a few lines of the
    array, which are read when the result is first computed. ``options`` are those of `unmix.solve`.
    """
    try:
        import dask.array
        import xarray
        from dask.delayed import delayed
    except ImportError as error:
        raise MissingExtraError(f"unmix.xr needs xarray and Dask. {INSTALL_DASK}") from error
    if not isinstance(data, xarray.DataArray) or band_dim not in data.dims:
        dims = getattr(data, "dims", None)
        raise InputError(
            f"Expected a DataArray with the dimension '{band_dim}', not a {type(data).__name__} with {dims}."
        )
    settings, library = Settings.of(options), as_library(endmembers)
    settings.refuse(("window", "mask", "uncertainty", "scheduler"), "does not apply to a DataArray")

    ordered = data.transpose(..., band_dim)
    values = dask.array.asarray(ordered.data).rechunk({ordered.ndim - 1: -1})
    template = replace(cube_from_array(np.empty((0, values.shape[-1]), values.dtype)), **_metadata(data, band_dim))
    # The outputs' names do not depend on the pixels, and mistakes should show now and not at compute().
    unseen = Survey(Screen.plain(values.shape[-1]), Sample(np.empty((0, values.shape[-1])), np.arange(0)), False, {})
    with serial_blas():
        layers = prepare(Scene(template, unseen), library, settings)[0].layers
    given = _Opaque(template, library, settings)
    job = delayed(_prepare)(_sample(values), given)
    empty = [empty_value(name) for name, bands in layers.items() for _ in bands]

    sizes = [len(bands) for bands in layers.values()]
    threads = settings.threads or (1 if data.chunks else None)
    stacked = values.map_blocks(
        _solve_chunk,
        job,
        given,
        empty,
        threads,
        chunks=(*values.chunks[:-1], sum(sizes)),
        meta=np.empty((0,) * values.ndim),
    )
    stacked = stacked if data.chunks else stacked.compute(scheduler="synchronous")
    coords = {name: coord for name, coord in data.coords.items() if band_dim not in coord.dims}
    result = xarray.Dataset(coords=coords | {"material": list(layers["abundances"])})
    for (name, bands), end in zip(layers.items(), np.cumsum(sizes), strict=True):
        layer, dim = stacked[..., end - len(bands) : end], "class" if name == "models" else "material"
        if name in SINGLE_BAND_LAYERS:
            result[name] = (ordered.dims[:-1], layer[..., 0])
        else:
            array = xarray.DataArray(
                layer.astype(np.int32) if name == "models" else layer,
                {dim: list(bands)},
                (*ordered.dims[:-1], dim),
            )
            result[name] = array.transpose(*(dim if other == band_dim else other for other in data.dims))
        for place in ("attrs", "encoding"):
            kept = {key: value for key, value in getattr(data, place).items() if key in ("grid_mapping", "crs")}
            getattr(result[name], place).update(kept)
    return result


class _Opaque:
    """Dask would take dataclasses apart to look for tasks in them."""

    def __init__(self, template: Cube, library: Library, settings: Settings) -> None:
        self.template, self.library, self.settings = template, library, settings


def _metadata(data: "xarray.DataArray", band_dim: str) -> dict[str, Any]:
    """The bands and the encoding, from coordinates or from the attributes that rioxarray keeps."""
    count = data.sizes[band_dim]

    def listed(*names: str) -> Any:
        for name in names:
            if name in data.coords and data[name].dims == (band_dim,) and data[name].dtype.kind in "fiub":
                return data[name].to_numpy()
            given = data.attrs.get(name)
            values = Header.of({"list": given}).numbers("list") if isinstance(given, str) else given
            if values is not None and np.size(values) == count:
                return np.ravel(values)
        return None

    wavelengths = listed("wavelength", "wavelengths")
    if wavelengths is None and np.size(names := data.attrs.get("long_name", ())) == count:
        wavelengths = wavelengths_in_names([str(name) for name in np.ravel(names)])
    if wavelengths is None and band_dim in data.coords and (labels := listed(band_dim)) is not None:
        wavelengths = labels if labels.dtype.kind == "f" or labels.min() > 300 else None
    bands = Bands.from_file(count, wavelengths, listed("fwhm"), listed("bbl", "good_wavelengths"))
    attrs = data.attrs
    gain, offset = (
        attrs.get("scales", attrs.get("scale_factor", 1)),
        attrs.get("offsets", attrs.get("add_offset", 0)),
    )
    nodata = attrs.get("_FillValue", attrs.get("nodata"))
    encoding = Encoding.of(count, gain, offset, None if nodata is None else float(nodata))
    header = Header.of({key: attrs[key] for key in ("reflectance_scale_factor",) if key in attrs})
    return {"bands": bands, "encoding": header.encoding(count, encoding)}


def _sample(values: Any) -> Any:
    """All of a small array, or else a few evenly spaced lines, whatever the chunks."""
    shape = values.shape[:-1]
    if math.prod(shape) <= SAMPLE_PIXELS:
        return values
    if len(shape) == 1:
        return values[:: -(-shape[0] // SAMPLE_PIXELS)]
    for axis, size in enumerate(shape[:-1]):
        lines = np.unique((np.arange(SAMPLE_LINES) + 0.5) * size // SAMPLE_LINES).astype(int)
        values = values[(slice(None),) * axis + (lines,)]
    return values[..., :: -(-math.prod(values.shape[:-1]) // SAMPLE_PIXELS), :]


def _with_pixels(template: Cube, values: Array) -> Cube:
    return replace(cube_from_array(values), bands=template.bands, encoding=template.encoding)


def _prepare(sample: Array, given: _Opaque) -> Job | None:
    """The job that some pixels call for, or None if none of them is valid."""
    cube = _with_pixels(given.template, sample)
    with serial_blas():
        survey = survey_cube(cube, given.settings, Workers(1))
        if not len(survey.sample):
            return None
        return replace(prepare(Scene(cube, survey), given.library, given.settings)[0], cube=given.template)


def _solve_chunk(chunk: Array, job: Job | None, given: _Opaque, empty: list[float], threads: int | None) -> Array:
    # Where the sampled lines missed all the data, each chunk must judge for itself.
    if (job := job or _prepare(chunk, given)) is None:
        return np.tile(np.array(empty, float), (*chunk.shape[:-1], 1))
    maps = solve_all(replace(job, cube=_with_pixels(job.cube, chunk)), Workers(threads))
    return np.concatenate(list(maps.values()), axis=-1, dtype=np.float64).reshape(*chunk.shape[:-1], len(empty))
