"""Asking results about polygons, or about one pixel."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

from unmix.assess.estimates import Estimates, open_estimates
from unmix.assess.zones import Zones, zonal_table
from unmix.core.errors import InputError, UsageError
from unmix.core.files import existing
from unmix.core.parameters import is_whole
from unmix.core.settings import PathLike
from unmix.core.workers import serial_blas
from unmix.formats.geotiff import small_gdal_cache
from unmix.formats.result_folder import BATCH_RECORD, RUN_RECORD, stored_record
from unmix.formats.vectors import read_vectors
from unmix.pipeline.pixel import Pixel, Where, inspect_pixel
from unmix.pipeline.result import Result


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
    with small_gdal_cache(), closing(_scenes(results)) as scenes:
        return zonal_table(scenes, read_vectors(polygons, "Polygon"))


def _scenes(results: PathLike | Result) -> Generator[tuple[str | None, Estimates], None, None]:
    batch = stored_record(existing(results) / BATCH_RECORD) if isinstance(results, str | os.PathLike) else None
    folders: dict[str | None, Any] = {None: results}
    if batch:
        # A scene that failed may still hold the results of an earlier batch.
        names = [name for name in batch["scenes"] if name not in batch.get("failed", {})]
        folders = {name: existing(results) / name for name in names if (existing(results) / name / RUN_RECORD).exists()}
        if not folders or not batch["finished"]:
            raise InputError(
                f"{os.fspath(existing(results))}: The batch has no results yet. Run it again to finish it."
            )
    for name, folder in folders.items():
        with open_estimates(folder) as estimates:
            yield name, estimates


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
    results : path, Run or Result
        A folder of results, or a result in memory.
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
    with serial_blas(), open_estimates(results) as estimates:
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
