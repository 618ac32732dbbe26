"""Where to measure: random pixels, stratified by the map so that rare materials are met."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.grid import Grid
from unmix.data.maps import Maps
from unmix.read.places.positions import DEGREES, MAP_UNITS, PIXELS
from unmix.results.reader import Results, open_results
from unmix.results.zone_files import require_writable, save_table
from unmix.utils.arrays import Array, Floats, Ints
from unmix.utils.errors import InputError, UsageError
from unmix.utils.names import plain_name
from unmix.utils.parameters import is_whole
from unmix.utils.settings import PathLike
from unmix.write.geotiff import small_gdal_cache

STRATUM, WEIGHT = "stratum", "weight"
MOST_PLOTS = 100_000
PLOTS_PER_STRATUM = 5  # on average, at least. Further materials share the stratum of the largest.


@dataclass(frozen=True, eq=False)
class Plots:
    """Places at which to measure the fractions. `sample` makes them.

    Attributes
    ----------
    columns : dict of str to ndarray
        Each ``plot``'s number; its place or, in a table of spectra, its ``name``; its ``stratum``; its ``weight``,
        which is how many pixels it stands for; and an empty column for each material. Filled in, this is a reference
        for `validate` and ``calibrate``.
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
        if file.suffix.lower() == ".gpkg" and "x" not in self.columns:
            raise UsageError("The results have no position on the map, so `output` must end in .csv.")
        points = shapely.points(self["x"], self["y"]) if "x" in self.columns else ()
        return save_table(file, self.columns, "plots", "Point", points, self._grid.crs and self._grid.crs.wkt)


def sample(
    results: PathLike | Maps, n: int = 100, output: PathLike | None = None, *, seed: int = 0, overwrite: bool = False
) -> Plots:
    """Place plots at random, so that `validate` can estimate areas from them, and ``calibrate`` can learn.

    Each pixel belongs to the stratum of the material that it is richest in, for that material's rarity. Half of the
    plots are shared among the strata by their size, and half evenly. Maps in a folder are read in parts.

    Parameters
    ----------
    results : path, Run or Result
        A folder of results, or a result in memory.
    n : int, default 100
        How many plots.
    output : path, optional
        A ``.csv`` or ``.gpkg`` file to write them to.
    seed : int, default 0
        The same seed gives the same plots.
    overwrite : bool, default False
        Replace that file.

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
    if not (is_whole(n) and 1 <= n <= MOST_PLOTS and is_whole(seed) and 0 <= seed < 2**32):
        raise UsageError(f"`n` must be a whole number from 1 to {MOST_PLOTS:,}, and `seed` one from 0 up.")
    with small_gdal_cache(), open_results(results) as estimates:
        cells, strata, weights = _drawn(estimates, int(n), int(seed))
        columns = {"plot": np.arange(1, len(cells) + 1), **_places(estimates, cells), STRATUM: strata, WEIGHT: weights}
        taken = {*columns, *(name for kind in (DEGREES, MAP_UNITS, PIXELS) for names in kind for name in names)}
        for name in estimates.materials:
            columns[f"{name} fraction" if plain_name(name) in taken else name] = np.full(len(cells), np.nan)
        plots = Plots(columns, estimates.grid, estimates.inputs)
    if output is not None:
        plots.save(output, overwrite=overwrite)
    return plots


def _blocks(estimates: Results) -> Iterator[tuple[Ints, Floats]]:
    """The flat indices of the pixels that have a result, and their (pixels, materials) fractions."""
    count = len(estimates.materials)
    surface = estimates.of_classes([[index] for index in range(count)])
    for window in surface.blocks(surface.grid.whole):
        fractions = surface.read(window)[..., :count].reshape(-1, count)
        cells = np.ravel_multi_index(tuple(np.mgrid[window.slices]), surface.grid.shape).ravel()
        yield cells[has_result := ~np.isnan(fractions[:, 0])], fractions[has_result]


def _drawn(estimates: Results, count: int, seed: int) -> tuple[Ints, Ints, Floats]:
    """Each plot's flat index, its stratum from 1, and its weight."""
    totals = np.maximum(sum(fractions.sum(axis=0) for _, fractions in _blocks(estimates)), 1e-9)
    largest = np.argsort(-totals, kind="stable")[: max(count // PLOTS_PER_STRATUM, 1)]
    sizes, kept = np.zeros(len(largest), int), [np.empty(0, int)] * len(largest)
    for cells, fractions in _blocks(estimates):
        strata = (fractions[:, largest] / np.sqrt(totals[largest])).argmax(axis=1)
        sizes += np.bincount(strata, minlength=len(sizes))
        for stratum, earlier in enumerate(kept):
            own = np.append(earlier, cells[strata == stratum])
            kept[stratum] = own[np.argsort(_random_keys(own, seed))[:count]]
    if sizes.sum() < count:
        raise InputError(f"Only {sizes.sum():,} pixels have a result, so there is no room for {count:,} plots.")
    shares, counts = sizes / sizes.sum() + 1 / np.count_nonzero(sizes), np.minimum(sizes, 1)
    for _ in range(count - counts.sum()):  # by Sainte-Laguë's method, as far as a stratum has pixels
        counts[np.where(counts < sizes, shares / (counts + 0.5), 0).argmax()] += 1
    cells = np.concatenate([own[:taken] for own, taken in zip(kept, counts, strict=True)])
    strata, order = np.repeat(np.arange(len(counts)), counts), np.random.default_rng(seed).permutation(count)
    return cells[order], strata[order] + 1, (sizes[strata] / counts[strata])[order]


def _random_keys(cells: Ints, seed: int) -> Array:
    """SplitMix64 of each pixel's index, so that a draw does not depend on how the maps are read."""
    keys = (cells.astype(np.uint64) + np.uint64(seed << 32) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(keys ^ (keys >> np.uint64(31)))


def _places(estimates: Results, cells: Ints) -> dict[str, Array]:
    from rasterio.warp import transform

    grid, (rows, cols) = estimates.grid, np.divmod(cells, estimates.grid.shape[1])
    if not estimates.is_image:
        return {"name": np.array(estimates.labels, object)[cols]}
    if (centres := grid.locate(rows, cols)) is None:
        top, left = estimates.window[:2] if estimates.window else (0, 0)
        return {"row": rows + top, "col": cols + left}
    places = dict(zip("xy", centres.T, strict=True))
    if grid.crs and grid.crs.is_projected:  # for a GPS
        degrees = np.round(transform(grid.crs, "EPSG:4326", *centres.T), 9)
        places |= dict(zip(("longitude", "latitude"), degrees, strict=True))
    return places
