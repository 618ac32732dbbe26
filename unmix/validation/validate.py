"""Results against a reference, which is first turned into rows or a raster."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, cube_from_array
from unmix.data.maps import Maps
from unmix.read.cubes.netcdf.cf import open_cf
from unmix.read.cubes.opening import is_gdal_path, open_cube
from unmix.read.data_arrays import as_data_array, cube_from_data_array, is_dataset
from unmix.read.places.records import Records, holds_records, read_records, records_of
from unmix.read.places.vectors import LAYER_MARK
from unmix.results.reader import Results, open_results
from unmix.utils.arrays import Array
from unmix.utils.class_pairing import Pairing
from unmix.utils.errors import InputError
from unmix.utils.files import beside, existing, reading
from unmix.utils.settings import PathLike
from unmix.validation.agreement import Validation
from unmix.validation.plots import Plots
from unmix.validation.reference_rasters import compare_raster
from unmix.validation.reference_rows import compare_at_places, compare_by_name
from unmix.validation.totals import Totals
from unmix.write.geotiff import small_gdal_cache
from unmix.write.tables import labels_of


def validate(
    results: PathLike | Maps,
    reference: Any,
    *,
    rename: Mapping[Any, str | None] | str | None = None,
    class_column: str | None = None,
) -> Validation:
    """Compare results with fractions or classes that are known in another way. Nothing is written.

    Classes are paired with materials by name. Rasters and the maps in a folder are read in parts, so they may be
    larger than memory. docs/validation.md gives the rules for each kind of reference.

    Parameters
    ----------
    results : path, Run, Batch or Result
        A folder of results, or a result in memory. The tiles of a batch are joined. In a series, a row with a ``date``
        is compared with its nearest clear one, and anything else with the composite of all.
    reference : path, array, dict, DataFrame, Dataset, Plots or Result
        A file with a table, points, polygons, a raster of fractions or a raster of classes. An array has the shape of
        the abundances, or holds a class for each pixel. A dict holds an array for each class, a table's columns, or
        the fractions of each spectrum.
    rename : dict or str, optional
        New names for classes, for the values of a raster of classes, or for materials: ``{"roof": "impervious"}`` or
        ``"roof=impervious,6=water"``. Those that get the same name are added up. An empty name leaves one out.
    class_column : str, optional
        The column of class labels. By default, the one whose labels pair best with the materials.

    Returns
    -------
    Validation
        The error, the bias and the coverage by the error bars for each class, its corrected mean and area with
        their intervals, and the scatter plot.

    Raises
    ------
    UnmixError
        If no class pairs with a material, if nothing in the reference has a result, or for any other bad input.

    Examples
    --------
    >>> import unmix
    >>> library = unmix.Library.of([[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]], ["leaf", "soil"])
    >>> result = unmix.solve([[0.15, 0.45, 0.25], [0.2, 0.4, 0.3]], library)
    >>> soil = unmix.validate(result, {"soil": [0.2, 0.6]}).classes["soil"]
    >>> round(soil.mae, 3), round(soil.bias, 3)
    (0.075, -0.025)
    """
    with small_gdal_cache(), open_results(results) as estimates, ExitStack() as stack:
        totals = Totals(Pairing(estimates.materials, rename, estimates.unchosen), estimates)
        if estimates.has_shade:
            totals.notes.append("The shade is divided out, so that the materials sum to one.")
        compare(estimates, open_reference(reference, estimates, stack), class_column, totals)
        return totals.finish()


def open_reference(reference: Any, estimates: Results, stack: ExitStack) -> Records | Cube:
    """Until the stack is closed, errors name the reference's file."""
    if isinstance(reference, str | os.PathLike):
        source = _file_in(os.fspath(reference))
        stack.enter_context(reading(Path(source.partition(LAYER_MARK)[0])))
        opened = _open_file(source, estimates)
    else:
        opened = _of_values(reference, estimates)
    stays_open = isinstance(opened, Records) or opened is reference
    return opened if stays_open else stack.enter_context(opened)  # type: ignore[arg-type]


def compare(estimates: Results, reference: Records | Cube, class_column: str | None, totals: Totals) -> None:
    if isinstance(reference, Records):
        (compare_at_places if estimates.is_image else compare_by_name)(estimates, reference, class_column, totals)
    else:
        compare_raster(estimates, reference, class_column, totals)


def _file_in(source: str) -> str:
    """A simulated scene's folder, or another run's, stands for its abundances."""
    path = Path(source).expanduser()
    inside = beside(path / "any", "abundances.tif", "abundances.csv") if os.path.isdir(path) else []  # noqa: PTH112
    return str(inside[0]) if inside else source


def _open_file(source: str, estimates: Results) -> Records | Cube:
    if not is_gdal_path(source) and holds_records(source):
        return read_records(source)
    if source.lower().endswith(".npy"):
        path = existing(source)
        try:
            values = np.load(path, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise InputError("It is not an array of numbers, or it is damaged.") from error
        return replace(_of_array(values, estimates), files=(path,))
    if not estimates.is_image:
        existing(source)
        raise InputError("The results are for a table of spectra, so the reference must be a table too, such as a CSV.")
    is_cf = not is_gdal_path(source) and Path(source).suffix.lower() in (".nc", ".nc4", ".zarr")
    try:
        return open_cf(existing(source), every_image=True) if is_cf else open_cube(source)
    except InputError as error:
        if "no format that unmix reads" not in str(error):
            raise
        raise InputError("It is no raster, layer of shapes or table that unmix reads. A table ends in .csv.") from error


def _of_values(reference: Any, estimates: Results) -> Records | Cube:
    if isinstance(reference, Plots):
        return records_of(reference.columns)
    if isinstance(reference, Maps) and reference.rmse.ndim == 1:
        return records_of({"name": labels_of(reference), **{name: reference[name] for name in reference.materials}})
    if isinstance(reference, Maps):
        placed = reference.on_map()
        cube = _of_values({name: placed[name] for name in placed.materials}, estimates)
        return replace(cube, grid=placed.grid) if placed.grid and isinstance(cube, Cube) else cube
    if isinstance(reference, Cube) and estimates.is_image:
        return reference
    if is_dataset(reference) and estimates.is_image:
        return cube_from_data_array(as_data_array(reference, every_image=True))
    if hasattr(reference, "columns") and hasattr(reference, "reset_index"):  # a DataFrame, whose index may be names
        has_names = reference.index.name is not None or reference.index.dtype.kind not in "iu"
        return records_of(dict((reference.reset_index() if has_names else reference).items()))
    if not isinstance(reference, Mapping):
        return _of_array(_numbers(reference), estimates)
    if reference and all(isinstance(row, Mapping) for row in reference.values()):
        classes = dict.fromkeys(name for row in reference.values() for name in row)
        columns = {name: [row.get(name) for row in reference.values()] for name in classes}
        return records_of({"name": list(reference), **columns})
    if not reference or not all(map(_is_map, reference.values())):
        return records_of(reference)
    maps = [_numbers(values) for values in reference.values()]
    if len({values.shape for values in maps}) > 1:
        raise InputError("The reference's arrays must all have one shape.")
    cube = _of_array(np.ma.stack(maps, axis=-1), estimates)
    return replace(cube, bands=Bands(len(maps), names=tuple(map(str, reference))))


def _is_map(values: Any) -> bool:
    """Whether a dict's entry has rows and columns, and is not the column of a table."""
    if isinstance(values, list | tuple):
        return any(isinstance(row, list | tuple | np.ndarray) for row in values[:1])
    return getattr(values, "ndim", 0) > 1


def _numbers(given: Any) -> Array:
    try:
        values: Array = np.asanyarray(given)
    except ValueError:
        values = np.array(None)
    if values.dtype.kind not in "fiub" or not values.ndim or not values.size:
        raise InputError(f"The reference must be a path, a dict or an array of numbers, not {given!r:.40}.")
    return values


def _of_array(values: Array, estimates: Results) -> Cube:
    """Classes with the pixels' shape, or fractions with one more axis."""
    values, pixels = _numbers(values), estimates.cube_shape
    if not estimates.is_image:
        if pixels not in (values.shape, values.shape[:-1]):
            raise InputError(f"The reference has the shape {values.shape}, and the results {pixels} without materials.")
        return cube_from_array(values.reshape(*estimates.grid.shape, -1))
    if values.ndim not in (2, 3):
        raise InputError(f"The reference has the shape {values.shape}. It must be (rows, columns, classes).")
    shapes = (pixels, estimates.grid.shape)
    if values.ndim == 3 and values.shape[1:] in shapes and values.shape[:2] not in shapes:  # as rasterio reads bands
        values = values.transpose(1, 2, 0)
    return cube_from_array(values if values.ndim == 3 else values[..., None])
