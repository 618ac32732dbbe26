"""Choose where to measure: random pixels, stratified by the map so that rare materials get plots too."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unmix.data.grid import Grid
from unmix.data.maps import Maps
from unmix.read.gdal import small_gdal_cache
from unmix.read.places.positions import DEGREE_HEADINGS, MAP_HEADINGS, PIXEL_HEADINGS
from unmix.read.places.table_samples import STRATUM, WEIGHT
from unmix.results.results import Results
from unmix.results.zone_files import OutputLayer, require_writable, save_table
from unmix.series.typical import open_results_or_batch
from unmix.utils.arrays import Array, Floats, Ints
from unmix.utils.errors import InputError, UsageError
from unmix.utils.names import plain_name
from unmix.utils.parameters import is_whole
from unmix.utils.settings import PathLike
from unmix.validation.estimates import class_estimates

MAX_PLOTS = 100_000
MIN_PLOTS_PER_STRATUM = 5
"""On average. If there are too many materials for that, only the most abundant ones get a stratum."""


def sample(
    results: PathLike | Maps, n: int = 100, output: PathLike | None = None, *, seed: int = 0, overwrite: bool = False
) -> "Plots":
    """Place plots at random, so that `validate` can estimate areas from them, and ``calibrate`` can learn.

    The plots are stratified by the map, so that rare materials get some too. A pixel's stratum is its largest
    material, after each fraction is divided by the square root of that material's mean. Half of the plots are shared
    among the strata by their size, and half evenly. Maps in a folder are read in parts.

    Parameters
    ----------
    results : path, Run or Result
        A folder of results, or a result in memory.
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
    is_valid_count = is_whole(n) and 1 <= n <= MAX_PLOTS
    is_valid_seed = is_whole(seed) and 0 <= seed < 2**32
    if not (is_valid_count and is_valid_seed):
        raise UsageError(f"`n` must be a whole number from 1 to {MAX_PLOTS:,}, and `seed` one from 0 up.")
    with small_gdal_cache(), open_results_or_batch(results).kept_open() as opened:
        draw = _draw_plots(opened, int(n), int(seed))
        plots = Plots(_columns_of(draw, opened), opened.grid, opened.inputs)
    if output is not None:
        plots.save(output, overwrite=overwrite)
    return plots


@dataclass(frozen=True, eq=False)
class Plots:
    """Places at which to measure the fractions. `sample` makes them.

    Attributes
    ----------
    columns : dict of str to ndarray
        Each ``plot``'s number; its place or, in a table of spectra, its ``name``; its ``stratum``; its ``weight``,
        which is how many pixels the plot stands for; and an empty column for each material. Once those columns are
        filled in, the table is a reference for `validate` and ``calibrate``.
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


def _draw_plots(results: Results, count: int, seed: int) -> _Draw:
    """Draw a stratified random sample of the pixels that have a result, in a random order."""
    sizes, candidates = _stratify(results, count, seed)
    if sizes.sum() < count:
        raise InputError(f"Only {sizes.sum():,} pixels have a result, so there is no room for {count:,} plots.")
    plot_counts = _allocate_plots(sizes, count)
    pixels = np.concatenate([pixels[:taken] for pixels, taken in zip(candidates, plot_counts, strict=True)])
    strata = np.repeat(np.arange(len(plot_counts)), plot_counts)
    weights = sizes[strata] / plot_counts[strata]
    order = np.random.default_rng(seed).permutation(count)
    return _Draw(pixels[order], strata[order] + 1, weights[order])


def _stratify(results: Results, count: int, seed: int) -> tuple[Ints, list[Ints]]:
    """Return each stratum's number of pixels, and up to ``count`` random pixels of it, in a random order."""
    material_totals = sum(fractions.sum(axis=0) for _, fractions in _pixels_with_result(results))
    material_totals = np.maximum(material_totals, 1e-9)
    stratum_count = max(count // MIN_PLOTS_PER_STRATUM, 1)
    materials = np.argsort(-material_totals, kind="stable")[:stratum_count]

    sizes = np.zeros(len(materials), int)
    candidates = [np.empty(0, int) for _ in materials]
    for pixels, fractions in _pixels_with_result(results):
        strata = (fractions[:, materials] / np.sqrt(material_totals[materials])).argmax(axis=1)
        sizes += np.bincount(strata, minlength=len(sizes))
        for stratum, earlier_pixels in enumerate(candidates):
            stratum_pixels = np.append(earlier_pixels, pixels[strata == stratum])
            random_order = np.argsort(_random_keys(stratum_pixels, seed))
            candidates[stratum] = stratum_pixels[random_order[:count]]
    return sizes, candidates


def _pixels_with_result(results: Results) -> Iterator[tuple[Ints, Floats]]:
    """Yield blocks of the pixels that have a result: their flat indices, and their (pixels, materials) fractions."""
    material_count = len(results.materials)
    surface = class_estimates(results, members=[[index] for index in range(material_count)])
    for window in surface.blocks(surface.grid.whole):
        fractions = surface.read(window)[..., :material_count].reshape(-1, material_count)
        pixels = np.ravel_multi_index(tuple(np.mgrid[window.slices]), surface.grid.shape).ravel()
        has_result = ~np.isnan(fractions[:, 0])
        yield pixels[has_result], fractions[has_result]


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


def _columns_of(draw: _Draw, results: Results) -> dict[str, Array]:
    """Make the table of plots, with an empty column for each material."""
    plot_count = len(draw.pixels)
    columns = {
        "plot": np.arange(1, plot_count + 1),
        **_position_columns(draw.pixels, results),
        STRATUM: draw.strata,
        WEIGHT: draw.weights,
    }
    # A material named like one of these would be misread when the table comes back as a reference.
    reserved_headings = set(columns)
    for headings in (DEGREE_HEADINGS, MAP_HEADINGS, PIXEL_HEADINGS):
        reserved_headings.update(headings.x, headings.y)
    for material in results.materials:
        heading = material
        if plain_name(material) in reserved_headings:
            heading = f"{material} fraction"
        columns[heading] = np.full(plot_count, np.nan)
    return columns


def _position_columns(pixels: Ints, results: Results) -> dict[str, Array]:
    """Make the columns that say where some pixels lie: coordinates, a row and a column, or a spectrum's name."""
    from rasterio.warp import transform

    grid = results.grid
    rows, cols = np.divmod(pixels, grid.shape[1])
    if not results.is_image:
        return {"name": np.array(results.labels, object)[cols]}
    centres = grid.locate(rows, cols)
    if centres is None:
        top, left = results.placement.origin
        return {"row": rows + top, "col": cols + left}

    x, y = centres.T
    columns = {"x": x, "y": y}
    if grid.crs and grid.crs.is_projected:  # a GPS receiver wants degrees
        longitudes, latitudes = np.round(transform(grid.crs, "EPSG:4326", x, y), 9)
        columns["longitude"] = longitudes
        columns["latitude"] = latitudes
    return columns
