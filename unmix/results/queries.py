"""Asking results about polygons, or about one pixel."""

from collections.abc import Sequence
from typing import Any

from unmix.pipeline.result import Result
from unmix.read.places.vectors import read_vectors
from unmix.results.inspection import Pixel, Where, inspect_pixel
from unmix.results.reader import open_results
from unmix.results.stack import Stack
from unmix.results.zones import Zones, zonal_table
from unmix.series.history import inspect_history
from unmix.utils.errors import UsageError
from unmix.utils.parameters import is_whole
from unmix.utils.settings import PathLike
from unmix.utils.workers import serial_blas
from unmix.write.geotiff import small_gdal_cache


def zones(results: PathLike | Result, polygons: PathLike) -> Zones:
    """Give each material's mean and area in each polygon. Nothing is written.

    A pixel counts by the part of it that lies inside. Maps in a folder are read in parts, so they may be larger than
    memory.

    Parameters
    ----------
    results : path, Run, Batch or Result
        A folder of results or of a batch, or a result in memory.
    polygons : path
        A layer in any vector format and coordinate system.

    Returns
    -------
    Zones
        The table, which `Zones.save` writes.

    Raises
    ------
    UnmixError
        If the layer or the results have no coordinate system, or no polygon lies inside the results.

    Examples
    --------
    >>> table = zones("maps", "districts.gpkg")  # doctest: +SKIP
    >>> table["water"], table["water area_m2"]  # doctest: +SKIP
    """
    with small_gdal_cache():
        return zonal_table(Stack.of(results), read_vectors(polygons, "Polygon"))


def inspect(
    results: PathLike | Result,
    row: int | str | None = None,
    col: int | None = None,
    *,
    xy: Sequence[float] | None = None,
    lonlat: Sequence[float] | None = None,
    cube: Any = None,
) -> Pixel:
    """Look at one pixel: its fractions, its spectrum, the model's fit and the residual.

    Parameters
    ----------
    results : path, Run, Batch or Result
        A folder of results, or a result in memory. A series or a composite gives the pixel's fractions through time.
    row : int or str, optional
        The row in the whole cube, counted from 0. For a table, a spectrum's name, or its number from 1.
    col : int, optional
        The column.
    xy : tuple of float, optional
        In place of those, coordinates in the cube's own system.
    lonlat : tuple of float, optional
        Or a longitude and a latitude.
    cube : path, Cube, DataArray or array, optional
        The data that was unmixed, if it has moved or was never in a file.

    Returns
    -------
    Pixel
        The values, and `Pixel.figure`.

    Raises
    ------
    UnmixError
        If the place is outside the results, or the cube is gone or is another one.

    Examples
    --------
    >>> import tempfile, unmix
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cube = unmix.simulate(folder, rows=20, cols=20, bands=50)
    ...     pixel = unmix.inspect(unmix.solve(cube, f"{folder}/endmembers.csv"), 4, 7)
    >>> round(sum(pixel.fractions.values()), 6), pixel.residual.shape
    (1.0, (50,))
    """
    where = _where(row, col, xy, lonlat)
    with serial_blas(), open_results(results) as estimates:
        if "composite" in estimates.result.record:
            return inspect_history(estimates, where, results)
        return inspect_pixel(estimates, where, cube, results)


def _where(row: Any, col: Any, xy: Any, lonlat: Any) -> Where:
    if sum(given is not None for given in (row, xy, lonlat)) != 1 or (row is None and col is not None):
        raise UsageError("Give a row and a column, or `xy`, or `lonlat`.")
    if row is None:
        try:
            first, second = map(float, lonlat if xy is None else xy)
        except (TypeError, ValueError):
            raise UsageError("`xy` and `lonlat` are two numbers each.") from None
        return Where(lonlat=(first, second)) if xy is None else Where(xy=(first, second))
    if col is None:
        return Where(spectrum=row)
    if not (is_whole(row) and is_whole(col)):
        raise UsageError(
            f"A row and a column are whole numbers, not {row} and {col}. For a place, use `xy` or `lonlat`."
        )
    return Where(pixel=(int(row), int(col)))
