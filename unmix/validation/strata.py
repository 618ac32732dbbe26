"""Divide a map into the strata among which plots are drawn. A surface of strata has one band, counted from 1."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from unmix.data.grid import Window
from unmix.data.surface import Surface
from unmix.results.changes import Change
from unmix.results.results import Results
from unmix.utils.arrays import Floats, Ints
from unmix.validation.estimates import class_estimates

# The kinds of pixel in a change. A loss and a gain of each material follow.
UNCHANGED = 0
BESIDE_CHANGE = 1
SEASONAL = 2
FIRST_CHANGED = 3

Stratifier = Callable[[int], Surface]
"""Gives the strata in which `sample` draws the plots of a map, from the most strata that there may be."""


def strata_of_fractions(results: Results, most_strata: int) -> Surface:
    """Give each pixel its largest material, after each fraction is divided by the root of that material's total.

    The most abundant materials come first, and only they get a stratum if there are too many.
    """
    material_count = len(results.materials)
    surface = class_estimates(results, members=[[index] for index in range(material_count)])
    totals = np.zeros(material_count)
    for window in surface.blocks(surface.grid.whole):
        totals += np.nansum(surface.read(window)[..., :material_count], axis=(0, 1))
    totals = np.maximum(totals, 1e-9)
    materials = np.argsort(-totals, kind="stable")[:most_strata]

    def read(window: Window) -> Floats:
        """Read the strata of a window."""
        fractions = surface.read(window)
        strata = (fractions[..., materials] / np.sqrt(totals[materials])).argmax(axis=-1, keepdims=True) + 1
        return np.where(np.isnan(fractions[..., :1]), np.nan, strata)

    return replace(surface, depth=1, read=read, stored_depth=max(surface.depth, surface.stored_depth))


def strata_of_change(change: Change, most_strata: int) -> Surface:
    """Give each kind of pixel in a change a stratum, from the commonest to the rarest. The last takes all the rest."""
    kinds = Surface(
        grid=change.grid,
        depth=1,
        read=lambda window: _kinds_in(change, window),
        stored_depth=3 * len(change.materials),
    )
    sizes = count_strata(kinds, FIRST_CHANGED + 2 * len(change.materials))
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    stratum_of_kind = np.minimum(ranks + 1, most_strata)

    def read(window: Window) -> Floats:
        """Read the strata of a window."""
        values = kinds.read(window)
        return np.where(np.isnan(values), np.nan, stratum_of_kind[np.nan_to_num(values).astype(int)])

    return replace(kinds, read=read)


def _kinds_in(change: Change, window: Window) -> Floats:
    """Return the (rows, cols, 1) kinds of the pixels in a window, with NaN for those that were not compared.

    A changed pixel's kind is its largest significant change. The pixels beside it are a kind too, because change that
    a map misses lies mostly at the edge of change that it finds.
    """
    from scipy.ndimage import maximum_filter

    padded = Window(window.row - 1, window.col - 1, window.height + 2, window.width + 2).overlap(change.grid.whole)
    signs = change.read("significant", padded)
    is_significant = np.abs(signs) > 0
    has_changed = is_significant.any(axis=-1)
    # A change of two materials is equally large in both, so rounding must not decide between them.
    amounts = np.abs(change.read("change", padded)).round(4)
    largest = np.where(is_significant, amounts, -1).argmax(axis=-1)
    has_gained = np.take_along_axis(signs, largest[..., None], axis=-1)[..., 0] > 0

    kinds = np.full(padded.shape, float(UNCHANGED))
    kinds[maximum_filter(has_changed, size=3)] = BESIDE_CHANGE
    if "seasonal" in change.maps:
        kinds[(np.abs(change.read("seasonal", padded)) > 0).any(axis=-1)] = SEASONAL
    kinds[has_changed] = (FIRST_CHANGED + 2 * largest + has_gained)[has_changed]
    kinds[np.isnan(signs[..., 0])] = np.nan
    return kinds[window.moved(-padded.row, -padded.col).slices][..., None]


def pixels_by_stratum(strata: Surface) -> Iterator[tuple[Ints, Ints]]:
    """Yield blocks of the pixels that have a stratum: their flat indices, and their strata."""
    for window in strata.blocks(strata.grid.whole):
        values = strata.read(window).ravel()
        pixels = np.ravel_multi_index(tuple(np.mgrid[window.slices]), strata.grid.shape).ravel()
        has_stratum = ~np.isnan(values)
        yield pixels[has_stratum], values[has_stratum].astype(int)


def count_strata(strata: Surface, least_length: int = 0) -> Ints:
    """Count the pixels that have each number, from 0 up."""
    counts = np.zeros(least_length, int)
    for _, numbers in pixels_by_stratum(strata):
        block_counts = np.bincount(numbers, minlength=len(counts))
        block_counts[: len(counts)] += counts
        counts = block_counts
    return counts
