"""Results against a reference."""

from collections.abc import Mapping
from typing import Any

from unmix.assess.estimates import open_estimates
from unmix.assess.reference import compare
from unmix.assess.validation import Validation
from unmix.assess.validation_totals import Totals
from unmix.core.class_pairing import Pairing
from unmix.core.settings import PathLike
from unmix.data.maps import Maps
from unmix.formats.geotiff import small_gdal_cache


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
    results : path, Run or Result
        A folder of results, or a result in memory.
    reference : path, array, dict or DataFrame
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
        The error, the bias and the coverage by the error bars for each class, and their scatter plot.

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
    with small_gdal_cache(), open_estimates(results) as estimates:
        totals = Totals(Pairing(estimates.materials, rename))
        if estimates.has_shade:
            totals.notes.append("The shade is divided out, so that the materials sum to one.")
        return compare(estimates, reference, class_column, totals)
