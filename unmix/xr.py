"""Unmixing xarray's arrays, lazily. It needs the ``dask`` extra."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from unmix.data.cube import cube_from_array
from unmix.data.grid import Window
from unmix.data.library import Library
from unmix.data.maps import Tile
from unmix.data.outputs import Output
from unmix.models.misfit import PROBE_PIXELS
from unmix.pipeline.fitting import job_for, materials_for, open_for, unselected
from unmix.pipeline.job import Job
from unmix.pipeline.memory import solve_all
from unmix.pipeline.options.keyword_table import with_keywords
from unmix.pipeline.options.keywords import XarrayKeywords
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.record import describe_job, with_verdict
from unmix.pipeline.request import Request, read_request
from unmix.pipeline.verdict.tally import Tally
from unmix.pipeline.verdict.thresholds import FitThresholds
from unmix.prepare.align import bands_to_pair
from unmix.prepare.problem import Problem
from unmix.prepare.scene import PreparedScene, open_described
from unmix.prepare.screening.bad_bands import excluded_bands
from unmix.prepare.screening.rules import ScreeningRules
from unmix.prepare.units.sentinel2_offset import with_one_offset
from unmix.read.data_arrays import as_data_array, band_dimension, is_on_cluster, pixel_dimensions
from unmix.read.libraries.builtin import Cover
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError
from unmix.utils.extras import needs_extra
from unmix.utils.workers import Workers, serial_blas

if TYPE_CHECKING:
    import xarray

__all__ = ["solve"]


@with_keywords("xr.solve")
def solve(
    data: "xarray.DataArray | xarray.Dataset",
    endmembers: Any,
    band_dim: str | None = None,
    **options: Unpack[XarrayKeywords],
) -> "xarray.Dataset":
    """Unmix a DataArray with any order of dimensions and any chunks, keeping its coordinates and CRS.

    The array is screened as a file is, from the same sample of its pixels. That sample is read at once, to choose the
    model. With a ``model`` that can tell its outputs in advance, such as "linear", it is read only when the result is.

    Parameters
    ----------
    data : xarray.DataArray or xarray.Dataset
        Wavelengths, scale and fill value are taken from its coordinates and attributes. A Dataset may have a variable
        for each band. A quality layer among the bands leaves the clouds out.
    endmembers : Library, path, DataArray, array, list, int, "auto" or Fitted
        As for `unmix.solve`.
    band_dim : str, optional
        The dimension that holds the bands. By default it is found by its name.
    **options
        Those of `unmix.solve`, but for the ones that xarray has its own ways for, such as ``window`` and ``mask``.

    Returns
    -------
    xarray.Dataset
        A variable for each output of the model. ``abundances`` has ``material`` in place of the bands. It is lazy if
        the input is. If the sample was read, the attributes give the ``model``, the ``notes``, and the ``verdict``
        with its ``verdict_cause``.

    Raises
    ------
    UnmixError
        If the data and the spectra do not fit each other, or an option does not apply.

    Examples
    --------
    >>> import unmix, xarray
    >>> data = xarray.DataArray([[0.15], [0.45], [0.25]], dims=("band", "site"))
    >>> unmix.xr.solve(data, [[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]]).abundances.round(3).to_numpy()
    array([[0.75],
           [0.25]])
    """
    with needs_extra("dask", "unmix.xr"):
        import dask.array
        import xarray
        from dask.delayed import delayed
    if not isinstance(data := as_data_array(data), xarray.DataArray):
        raise InputError(f"Expected a DataArray or a Dataset, not a {type(data).__name__}.")
    request, settings = read_request(endmembers, Settings.of("xr.solve", {"band_dim": band_dim, **options}))
    if isinstance(request, Cover) and data.sizes.get("time", 1) > 1:  # as in a batch, for a flood on one date
        request = replace(request, always_has_water=True)
    given, data = data, with_one_offset(data, settings.reading)
    fitting, band = _Fitting(data, request, settings), band_dimension(data, band_dim)
    pixel_dims, has_neighbours = pixel_dimensions(data, band)

    attributes: dict[str, str] = {}
    outputs = fitting.outputs_in_advance() if data.chunks and not is_on_cluster(data) else None
    if outputs is None:
        ready = fitting.solver()
        attributes = ready.attributes
        outputs, halo, solver = ready.job.model.outputs, ready.job.model.halo, delayed(ready, traverse=False)
    else:
        halo, solver = settings.model.needs.halo * has_neighbours, delayed(fitting.solver)()

    ordered = data.transpose(*pixel_dims, band)
    values = dask.array.asarray(ordered.data).rechunk({ordered.ndim - 1: -1})
    stacked = _apply(values, solver, halo, sum(len(output.band_names) for output in outputs))
    if not data.chunks:
        stacked = stacked.compute(scheduler="synchronous")
    return _as_dataset(stacked, outputs, given, ordered.dims).assign_attrs(attributes)


class _Fitting:
    """What one task needs to fit the model. It is no dataclass, since Dask would look for tasks in one."""

    def __init__(self, data: "xarray.DataArray", request: Request, settings: Settings) -> None:
        self.data, self.request, self.settings = data, request, settings

    def outputs_in_advance(self) -> tuple[Output, ...] | None:
        if not isinstance(self.request, Library) or self.settings.calibration is not None:
            return None
        model = self.settings.model
        library = materials_for(model, self.request, self.settings.library)[0]
        # The built-in library's water, the halo of smoothing and new names are all settled with the scene.
        if isinstance(library, Cover) or self.settings.methods.smooth or self.settings.library.rename:
            return None
        with open_described(self.data, self.settings.reading) as (cube, _):
            # So that bands which cannot be paired show now, and not at compute().
            library.resample(bands_to_pair(library, cube.bands, excluded_bands(cube.bands, self.settings.reading)))
        return model.outputs_in_advance(tuple(dict.fromkeys(library.column("class"))))

    def solver(self) -> "_Solver":
        settings = self.settings
        with open_for(self.data, self.request, settings, settings.workers(), may_be_empty=True) as scene:
            job, problem = job_for(scene, self.request, settings)
            return _Solver(job, settings, bool(self.data.chunks), self._attributes(job, scene, problem))

    def _attributes(self, job: Job, scene: PreparedScene, problem: Problem) -> dict[str, str]:
        """The verdict rests on the sample, since the rest may never be computed. netCDF can hold all of this."""
        chosen = job.model.choice[0] if job.model.choice else job.stored.description["name"]
        attributes = {"model": chosen, "notes": "\n".join([*job.notes, *job.dropped_notes])}
        if not len(values := problem.sample(PROBE_PIXELS)):
            return attributes
        layers = job.model.apply_alone(values)
        tile = Tile(
            Window(0, 0, 1, len(values)), layers | {"rmse": layers["rmse"] * job.unit}, np.zeros(len(values), int)
        )
        job = replace(job, cube=cube_from_array(values))
        thresholds = FitThresholds.of(job.model, problem, unselected(self.request, self.settings))
        tally = Tally.of(tile, job.outputs, job.cube.grid, thresholds.poor_rmse)
        record = describe_job(job, scene, {})
        record["cube"]["is_image"] = scene.cube.has_neighbours
        verdict = with_verdict(record, job, tally, thresholds, from_this_scene=False)["verdict"]
        return attributes | {
            "verdict": verdict["grade"],
            "verdict_cause": f"{verdict['cause']} {verdict['next_step']}".strip(),
        }


class _Solver:
    """Gives a chunk to the driver, and lays all its outputs along the last axis."""

    def __init__(self, job: Job, settings: Settings, is_chunked: bool, attributes: dict[str, str]) -> None:
        self.attributes = attributes
        threads = settings.execution.threads or (1 if is_chunked else None)  # Dask runs the chunks side by side
        self.workers = Workers(threads, block_pixels=settings.execution.block_pixels)
        self.pixel_shape = job.cube.layout.shape if job.cube.layout else job.cube.grid.shape
        self.job = replace(job, cube=cube_from_array(np.empty((0, 0, job.cube.bands.count))))

    def solve(self, chunk: Array, corner: tuple[int, ...]) -> Array:
        """``corner`` is the chunk's first index along each axis of the pixels."""
        job, solved = self.job, []
        if job.model.halo or job.screen.places:
            parts = [
                (chunk[image], self._screen_at(np.add(corner, (*image, 0, 0))))
                for image in np.ndindex(chunk.shape[:-3])
            ]
        else:
            parts = [(chunk.reshape(1, -1, chunk.shape[-1]), job.screen)]
        with serial_blas():
            for values, screen in parts:
                maps, _ = solve_all(replace(job, cube=cube_from_array(values), screen=screen), self.workers)
                solved.append(np.concatenate(list(maps.values()), axis=-1, dtype=np.float64))
        return np.reshape(solved, (*chunk.shape[:-1], solved[0].shape[-1]))

    def _screen_at(self, corner: Array) -> ScreeningRules:
        row = np.ravel_multi_index(tuple(corner[:-1]), self.pixel_shape[:-1])
        return replace(self.job.screen, places=self.job.screen.places.moved(int(row), int(corner[-1])))


def _apply(values: Any, solver: Any, halo: int, bands: int) -> Any:
    """Chunks overlap by the halo, along the rows and columns, which are the last axes before the bands."""
    from dask.array.overlap import overlap, trim_internal

    rows_and_columns = (values.ndim - 3, values.ndim - 2) if halo else ()
    depth = {axis: halo if values.numblocks[axis] > 1 else 0 for axis in rows_and_columns}
    depth = {axis: min(depth.get(axis, 0), values.shape[axis]) for axis in range(values.ndim)}
    if halo:
        values = overlap(values, depth, boundary="none")
    # Each chunk but the first begins two margins before the end of the one before it.
    starts = [
        np.cumsum((0, *np.subtract(sizes[:-1], 2 * depth[axis]))).astype(int).tolist()
        for axis, sizes in enumerate(values.chunks[:-1])
    ]
    solve_chunk, meta = partial(_solve_chunk, starts=starts), np.empty((0,) * values.ndim)
    stacked = values.map_blocks(solve_chunk, solver, chunks=(*values.chunks[:-1], bands), meta=meta)
    return trim_internal(stacked, depth, boundary="none") if halo else stacked


def _solve_chunk(chunk: Array, solver: _Solver, starts: list[list[int]], block_id: tuple[int, ...] = ()) -> Array:
    return solver.solve(chunk, tuple(own[index] for own, index in zip(starts, block_id, strict=False)))


def _as_dataset(stacked: Any, outputs: tuple[Output, ...], data: "xarray.DataArray", dims: Any) -> "xarray.Dataset":
    import xarray

    *pixel_dims, band = dims
    result = xarray.Dataset(coords={name: coord for name, coord in data.coords.items() if band not in coord.dims})
    for output, end in zip(outputs, np.cumsum([len(output.band_names) for output in outputs]), strict=True):
        layer = stacked[..., end - len(output.band_names) : end].astype(output.memory_type)
        array = xarray.DataArray(layer, {output.dimension: list(output.band_names)}, (*pixel_dims, output.dimension))
        array = array.transpose(*(output.dimension if dim == band else dim for dim in data.dims))
        result[output.name] = array if output.bands else array.squeeze(output.dimension, drop=True)
        for place in ("attrs", "encoding"):
            kept = {key: value for key, value in getattr(data, place).items() if key in ("grid_mapping", "crs")}
            getattr(result[output.name], place).update(kept)
    return result
