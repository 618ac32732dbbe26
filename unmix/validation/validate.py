"""Compare results with a reference of known fractions or classes."""

from collections.abc import Mapping
from typing import Any

from unmix.data.maps import Maps
from unmix.read.gdal import small_gdal_cache
from unmix.read.places.opening import open_reference
from unmix.read.places.reference import locate_reference
from unmix.read.places.samples import LocatedReference, ReadingLog
from unmix.read.places.table_samples import PlacedRows
from unmix.results.changes import Change, is_change, open_change
from unmix.results.results import Results
from unmix.series.typical import TypicalResults, open_results_or_batch
from unmix.utils.class_pairing import Pairing
from unmix.utils.errors import UsageError
from unmix.utils.settings import PathLike
from unmix.validation.agreement import Validation
from unmix.validation.change_areas import ChangeValidation
from unmix.validation.change_comparison import validate_change
from unmix.validation.comparison import Comparison
from unmix.validation.estimates import class_estimates, layout_of, sample_at_nearest_dates


def validate(
    results: PathLike | Maps | Change,
    reference: Any,
    *,
    rename: Mapping[Any, str | None] | str | None = None,
    class_column: str | None = None,
) -> Validation | ChangeValidation:
    """Compare results with fractions or classes that are known in another way. Nothing is written.

    Classes are paired with materials by name. Rasters and the maps in a folder are read in parts, so they may be
    larger than memory. docs/validation.md gives the rules for each kind of reference.

    Parameters
    ----------
    results : path, Run, Batch, Result or Change
        A folder of results, or a result in memory. The tiles of a batch are joined. In a series, a row with a ``date``
        is compared with the nearest date on which its place is clear. Any other reference is compared with the
        composite of all dates. A change is compared with plots that say whether each material was lost or gained.
    reference : path, array, dict, DataFrame, Dataset, Plots or Result
        A file with a table, points, polygons, a raster of fractions or a raster of classes. An array has the shape of
        the abundances, or holds a class for each pixel. A dict holds an array for each class, a table's columns, or
        the fractions of each spectrum.
    rename : dict or str, optional
        New names for classes, for the values of a raster of classes, or for materials: ``{"roof": "impervious"}`` or
        ``"roof=impervious,6=water"``. Classes or materials that get the same name are added up. An empty new name
        leaves the class or material out.
    class_column : str, optional
        The column of class labels. By default, the column whose labels pair best with the materials.

    Returns
    -------
    Validation or ChangeValidation
        The error, the bias and the coverage by the error bars for each class, its corrected mean and area with
        their intervals, and the scatter plot. For a change, the areas that lost and gained each material, with their
        intervals.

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
    if not isinstance(results, Maps) and is_change(results):
        if class_column is not None:
            raise UsageError(
                "The plots of a change have a column for each material, so `class_column` does not apply. "
                "To say which material a column is about, use `rename`: COLUMN=MATERIAL."
            )
        with small_gdal_cache():
            return validate_change(open_change(results), reference, rename)

    with small_gdal_cache(), open_results_or_batch(results).kept_open() as opened_results:
        layout = layout_of(opened_results)
        pairing = Pairing(opened_results.materials, rename, opened_results.unchosen)
        log = ReadingLog()
        if opened_results.has_shade:
            log.notes.append("The shade is divided out, so that the materials sum to one.")

        with open_reference(reference, layout) as opened_reference:
            located = locate_reference(opened_reference, layout, pairing, class_column, log)
            comparison = Comparison(opened_results, layout, pairing, located, log)
            is_by_date = _add_samples(comparison, located, opened_results)
            return comparison.finish(is_by_date=is_by_date)


def _add_samples(comparison: Comparison, reference: LocatedReference, results: Results) -> bool:
    """Give a comparison all samples with their estimates. Return whether each was estimated on a date of its own."""
    if isinstance(results, TypicalResults) and isinstance(reference, PlacedRows) and reference.dates is not None:
        comparison.add(sample_at_nearest_dates(reference, results))
        return True
    for block in reference.sample(class_estimates(results, reference.classes.members)):
        comparison.add(block)
    return False
