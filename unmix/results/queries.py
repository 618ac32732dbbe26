"""Ask results about polygons."""

from unmix.pipeline.result import Result
from unmix.read.places.vectors import read_vectors
from unmix.results.stack import Stack
from unmix.results.zones import Zones, zonal_table
from unmix.utils.settings import PathLike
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
