"""Choose where to measure: random pixels, stratified by the map so that rare materials get plots too."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unmix.data.change_record import Comparison
from unmix.data.grid import Grid
from unmix.data.maps import Maps
from unmix.data.surface import Surface
from unmix.read.gdal import small_gdal_cache
from unmix.read.places.positions import DEGREE_HEADINGS, MAP_HEADINGS, PIXEL_HEADINGS
from unmix.read.places.table_samples import STRATUM, WEIGHT
from unmix.results.changes import Change, is_change, open_change
from unmix.results.results import Results
from unmix.results.zone_files import OutputLayer, require_writable, save_table
from unmix.series.typical import open_results_or_batch
from unmix.utils.arrays import Array, Floats, Ints
from unmix.utils.errors import InputError, UsageError
from unmix.utils.names import plain_name
from unmix.utils.parameters import is_whole
from unmix.utils.settings import PathLike
from unmix.validation.change_answers import ANSWERS
from unmix.validation.strata import Stratifier, pixels_by_stratum, strata_of_change, strata_of_fractions

MAX_PLOTS = 100_000
MAX_SEED = 2**32 - 1
MIN_PLOTS_PER_STRATUM = 5
"""On average. If there would be too many strata for that, only the largest are kept apart."""


def sample(
    results: PathLike | Maps | Change,
    n: int = 100,
    output: PathLike | None = None,
    *,
    seed: int = 0,
    overwrite: bool = False,
) -> "Plots":
    """Place plots at random, so that `validate` can estimate areas from them, and ``calibrate`` can learn.

    The plots are stratified by the map, so that rare materials get some too. A pixel's stratum is its largest
    material, after each fraction is divided by the square root of that material's mean. In a change, the strata are
    each material's loss and gain, the pixels beside those, change that may be seasonal, and the rest. Half of the
    plots are shared among the strata by their size, and half evenly. Maps in a folder are read in parts.

    Parameters
    ----------
    results : path, Run, Result or Change
        A folder of results or of a change, or a result in memory.
    n : int, default 100
        The number of plots.
    output : path, optional
        A ``.csv`` or ``.gpkg`` file to write them to.
    seed : int, default 0
        The same seed gives the same plots.
    overwrite : bool, default False
        Replace the ``output`` file if it exists.

    Returns
    -------
    Plots
        The table, in a random order, so that its first rows are a random sample too.

    Raises
    ------
    UnmixError
        If there are fewer pixels with a result than ``n``, or the file exists.

    Examples
    --------
    >>> import unmix
    >>> library = unmix.Library.of([[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]], ["leaf", "soil"])
    >>> result = unmix.solve([[0.15, 0.45, 0.25], [0.2, 0.4, 0.3], [0.3, 0.3, 0.4]], library)
    >>> list(unmix.sample(result, 2).columns)
    ['plot', 'name', 'stratum', 'weight', 'leaf', 'soil']
    """
    if not (is_whole(n) and 1 <= n <= MAX_PLOTS):
        raise UsageError(f"`n` must be a whole number from 1 to {MAX_PLOTS:,}.")
    if not (is_whole(seed) and 0 <= seed <= MAX_SEED):
        raise UsageError(f"`seed` must be a whole number from 0 to {MAX_SEED:,}.")
    with small_gdal_cache():
        if not isinstance(results, Maps) and is_change(results):
            plots = _plots_of_change(open_change(results), int(n), int(seed))
        else:
            with open_results_or_batch(results).kept_open() as opened:
                plots = _plots_of_results(opened, int(n), int(seed))
    if output is not None:
        plots.save(output, overwrite=overwrite)
    return plots


@dataclass(frozen=True, eq=False)
class Plots:
    """Places at which to measure the fractions, or to look for change. `sample` makes them.

    Attributes
    ----------
    columns : dict of str to ndarray
        Each ``plot``'s number; its place or, in a table of spectra, its ``name``; its ``stratum``; its ``weight``,
        which is how many pixels the plot stands for; and an empty column for each material. Once those columns are
        filled in, the table is a reference for `validate` and ``calibrate``. The plots of a change also have the times
        ``from`` and ``to``, and ``fill_in`` lists the answers that each material's column takes: lost, gained or none.
    """

    columns: dict[str, Any]
    _grid: Grid
    _inputs: tuple[Path, ...]

    def __getitem__(self, column: str) -> Any:
        return self.columns[column]

    def __len__(self) -> int:
        return len(self.columns["plot"])

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the table.

        Parameters
        ----------
        path : path
            Ending in ``.csv``, or in ``.gpkg`` for a GeoPackage of points.
        overwrite : bool, default False
            Replace a file of that name, or only the layer ``plots`` of a GeoPackage.

        Returns
        -------
        Path
            The file.

        Raises
        ------
        UnmixError
            If the file exists or cannot be written.
        """
        import shapely

        file = Path(path).expanduser()
        require_writable(file, (), self._inputs, overwrite)
        points = ()
        if "x" in self.columns:
            points = shapely.points(self["x"], self["y"])
        elif file.suffix.lower() == ".gpkg":
            raise UsageError("The results have no position on the map, so `output` must end in .csv.")
        crs = self._grid.crs.wkt if self._grid.crs else None
        return save_table(file, self.columns, OutputLayer("plots", "Point", points, crs))


class _Draw(NamedTuple):
    """The plots that were drawn. Each array has an entry for each plot."""

    pixels: Ints
    """Flat indices into the maps."""
    strata: Ints
    """Counted from 1."""
    weights: Floats


def _draw_plots(stratify: Stratifier, count: int, seed: int) -> _Draw:
    """Draw a stratified random sample of the pixels that have a result, in a random order."""
    sizes, candidates = _random_pixels(stratify(max(count // MIN_PLOTS_PER_STRATUM, 1)), count, seed)
    if sizes.sum() < count:
        raise InputError(f"Only {sizes.sum():,} pixels have a result, so there is no room for {count:,} plots.")
    plot_counts = _allocate_plots(sizes, count)
    pixels = np.concatenate([pixels[:taken] for pixels, taken in zip(candidates, plot_counts, strict=True)])
    strata = np.repeat(np.arange(len(plot_counts)), plot_counts)
    weights = sizes[strata] / plot_counts[strata]
    order = np.random.default_rng(seed).permutation(count)
    return _Draw(pixels[order], strata[order], weights[order])


def _random_pixels(strata: Surface, count: int, seed: int) -> tuple[Ints, list[Ints]]:
    """Return each stratum's number of pixels, and up to ``count`` random pixels of it, in a random order."""
    sizes: Counter[int] = Counter()
    candidates: defaultdict[int, Ints] = defaultdict(lambda: np.empty(0, int))
    for pixels, numbers in pixels_by_stratum(strata):
        for stratum in np.flatnonzero(np.bincount(numbers)).tolist():
            new_pixels = pixels[numbers == stratum]
            sizes[stratum] += len(new_pixels)
            stratum_pixels = np.append(candidates[stratum], new_pixels)
            random_order = np.argsort(_random_keys(stratum_pixels, seed))
            candidates[stratum] = stratum_pixels[random_order[:count]]
    all_strata = range(max(sizes, default=0) + 1)
    return np.array([sizes[stratum] for stratum in all_strata]), [candidates[stratum] for stratum in all_strata]


def _random_keys(pixels: Ints, seed: int) -> Array:
    """Hash each pixel's index with SplitMix64, so that a draw does not depend on how the maps are read."""
    keys = (pixels.astype(np.uint64) + np.uint64(seed << 32) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(keys ^ (keys >> np.uint64(31)))


def _allocate_plots(sizes: Ints, count: int) -> Ints:
    """Share plots among the strata by Sainte-Laguë's method, half by their sizes and half evenly.

    A stratum that has pixels gets at least one plot, and none gets more plots than it has pixels.
    """
    shares = sizes / sizes.sum() + 1 / np.count_nonzero(sizes)
    plot_counts: Ints = np.minimum(sizes, 1)
    for _ in range(count - plot_counts.sum()):
        priorities = np.where(plot_counts < sizes, shares / (plot_counts + 0.5), 0)
        plot_counts[priorities.argmax()] += 1
    return plot_counts


def _plots_of_results(results: Results, count: int, seed: int) -> Plots:
    """Draw plots on some results, with an empty column of numbers for each material."""
    draw = _draw_plots(partial(strata_of_fractions, results), count, seed)
    if results.is_image:
        positions = _position_columns(draw.pixels, results.grid, results.placement.origin)
    else:
        positions = {"name": np.array(results.labels, object)[draw.pixels]}
    columns = _design_columns(draw, positions)
    for heading in _material_headings(results.materials, columns, suffix="fraction"):
        columns[heading] = np.full(count, np.nan)
    return Plots(columns, results.grid, results.inputs)


def _plots_of_change(change: Change, count: int, seed: int) -> Plots:
    """Draw plots on a change, with its period, the possible answers, and an empty column of text for each material."""
    draw = _draw_plots(partial(strata_of_change, change), count, seed)
    columns = _design_columns(draw, _position_columns(draw.pixels, change.grid, origin=(0, 0)))
    before, after = _compared_times(change.record["change"])
    for heading, text in {"from": before, "to": after, "fill_in": ANSWERS}.items():
        columns[heading] = np.full(count, text, object)
    for heading in _material_headings(change.materials, columns, suffix="change"):
        columns[heading] = np.full(count, None, object)
    return Plots(columns, change.grid, ())


def _compared_times(comparison: Comparison) -> tuple[str, str]:
    """Name the two ends of a change: by a date, by the period of a composite, or else by the results' name."""
    if "dates" in comparison:
        return comparison["dates"][0], comparison["dates"][-1]
    names = []
    for side in (comparison["before"], comparison["after"]):
        first_and_last = sorted({*side["dates"][:1], *side["dates"][-1:]})
        names.append("/".join(first_and_last) or side["results"])
    return names[0], names[1]


def _design_columns(draw: _Draw, positions: dict[str, Array]) -> dict[str, Array]:
    """Begin the table of plots with their numbers, their positions, and how they were drawn."""
    return {"plot": np.arange(1, len(draw.pixels) + 1), **positions, STRATUM: draw.strata, WEIGHT: draw.weights}


def _material_headings(materials: Iterable[str], other_headings: Iterable[str], suffix: str) -> list[str]:
    """Head each material's column with its name. A name that would be misread as another column gets a suffix."""
    reserved_headings = set(map(plain_name, other_headings))
    for axes in (DEGREE_HEADINGS, MAP_HEADINGS, PIXEL_HEADINGS):
        reserved_headings.update(axes.x, axes.y)
    headings = []
    for material in materials:
        heading = material
        if plain_name(material) in reserved_headings:
            heading = f"{material} {suffix}"
        headings.append(heading)
    return headings


def _position_columns(pixels: Ints, grid: Grid, origin: tuple[int, int]) -> dict[str, Array]:
    """Make the columns that say where some pixels lie: coordinates, or else a row and a column from an origin."""
    from rasterio.warp import transform

    rows, cols = np.divmod(pixels, grid.shape[1])
    centres = grid.locate(rows, cols)
    if centres is None:
        top, left = origin
        return {"row": rows + top, "col": cols + left}

    x, y = centres.T
    columns = {"x": x, "y": y}
    if grid.crs and grid.crs.is_projected:  # a GPS receiver wants degrees
        longitudes, latitudes = np.round(transform(grid.crs, "EPSG:4326", x, y), 9)
        columns["longitude"] = longitudes
        columns["latitude"] = latitudes
    return columns
