"""Tell whether plots are evidently no random sample of a map. Each function returns the reason, or None.

No test can show that plots are random. These find what chance does not explain: plots that leave a part of the map
out, that lie in clusters, or that were chosen for their cover.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unmix.read.places.positions import Place
from unmix.utils.arrays import Array, Floats
from unmix.validation.totals import COVER_STEPS, REGIONS_PER_SIDE, MapTotals, cover_steps_of, regions_of

FALSE_ALARMS = 0.001
"""At most this share of random samples fails each test."""
NEIGHBOUR_CHANCE = 0.1
"""Plots are neighbours within the distance at which chance gives this share of them a neighbour."""
MOST_SIZE_RATIO = 2
"""Plots that were laid out to one size differ by less than this factor in area."""


class _Departure(NamedTuple):
    """The block of a histogram whose share of the plots is the hardest to explain by chance."""

    starts: tuple[int, int]
    ends: tuple[int, int]
    plot_share: float
    map_share: float


def chosen_outlines(places: Sequence[Place], are_labels: bool) -> str | None:
    """Check that polygons are plots of one size, and not outlines that follow the ground."""
    sizes = [place.size for place in places if place.polygons]
    if not sizes:
        return None
    if are_labels:
        return "The reference has labelled polygons, and such outlines are chosen for their cover."
    if max(sizes) > MOST_SIZE_RATIO * min(sizes):
        return "The polygons differ in size, so they are not plots that were placed at random."
    return None


def uneven_spread(cells: Floats, weights: Floats, totals: MapTotals) -> str | None:
    """Check that every rectangle of the map has about its share of the plots, which are (plots, 2) rows and columns."""
    shape = (REGIONS_PER_SIDE, REGIONS_PER_SIDE)
    plot_counts = np.bincount(regions_of(cells, totals.shape), weights / weights.max(), REGIONS_PER_SIDE**2)
    departure = _find_departure(plot_counts.reshape(shape), totals.region_counts.reshape(shape), FALSE_ALARMS)
    if departure is None:
        return None
    return (
        f"The reference is not spread over the map: {departure.plot_share:.0%} of it lies in a part "
        f"that is {departure.map_share:.0%} of the map."
    )


def chosen_cover(mapped: Floats, weights: Floats, totals: MapTotals, names: Sequence[str]) -> str | None:
    """Check that the map's (plots, classes) fractions at the plots are distributed as they are over the whole map."""
    for name, steps, map_counts in zip(names, cover_steps_of(mapped).T, totals.cover_counts, strict=True):
        plot_counts = np.bincount(steps, weights / weights.max(), COVER_STEPS)
        departure = _find_departure(plot_counts[None], map_counts[None], FALSE_ALARMS / len(names))
        if departure is not None:
            least = departure.starts[1] / COVER_STEPS
            most = departure.ends[1] / COVER_STEPS
            return (
                f"The reference is not typical of the results: they show {least:.0%} to {most:.0%} of '{name}' at "
                f"{departure.plot_share:.0%} of the samples, and at {departure.map_share:.0%} of all that was unmixed."
            )
    return None


def clustering(cells: Floats, pixels_per_plot: float) -> str | None:
    """Check that the plots of one stratum, as (plots, 2) rows and columns, are no closer than chance puts them."""
    from scipy.spatial import KDTree

    radius = max(int(np.sqrt(NEIGHBOUR_CHANCE * pixels_per_plot) / 2), 1)
    pixels_within_radius = (2 * radius + 1) ** 2 - 1
    chance = 1 - (1 - min(1 / pixels_per_plot, 1)) ** pixels_within_radius
    distances, _ = KDTree(cells).query(cells, k=[2], p=np.inf)
    share = float(np.mean(distances <= radius))
    pair_count = len(cells) / 2  # since neighbours come in pairs
    if _chance_of_at_least(np.array(share), np.array(chance), pair_count) >= FALSE_ALARMS:
        return None
    return (
        f"The samples lie in clusters: {share:.0%} have a close neighbour, where chance would give {chance:.0%}. "
        "If a cluster is one plot, give its rows the same number in a column 'plot'."
    )


def _find_departure(plot_counts: Array, map_counts: Floats, false_alarms: float) -> _Departure | None:
    """Compare two histograms with two axes in every block of their bins. Return the worst if it is beyond chance.

    A plot may count as less than 1, if it stands for less of the map than others do.
    """
    row_ranges = _ranges(plot_counts.shape[0])
    col_ranges = _ranges(plot_counts.shape[1])
    plot_shares = row_ranges @ plot_counts @ col_ranges.T / plot_counts.sum()
    map_shares = row_ranges @ map_counts @ col_ranges.T / map_counts.sum()
    of_as_many = _chance_of_at_least(plot_shares, map_shares, plot_counts.sum())
    of_as_few = _chance_of_at_least(1 - plot_shares, 1 - map_shares, plot_counts.sum())
    chances = np.minimum(of_as_many, of_as_few)
    if 2 * chances.size * chances.min() >= false_alarms:
        return None

    # Very small chances all round to 0, and the largest difference then makes the clearest message.
    differences = np.where(chances == chances.min(), np.abs(plot_shares - map_shares), -1)
    worst = np.unravel_index(differences.argmax(), chances.shape)
    rows = np.flatnonzero(row_ranges[worst[0]]).tolist()
    cols = np.flatnonzero(col_ranges[worst[1]]).tolist()
    return _Departure((rows[0], cols[0]), (rows[-1] + 1, cols[-1] + 1), plot_shares[worst], map_shares[worst])


def _ranges(bin_count: int) -> Floats:
    """Return a row for each run of adjacent bins, with 1 for the bins in it and 0 for the others."""
    firsts, lasts = np.triu_indices(bin_count)
    bins = np.arange(bin_count)
    return np.asarray((firsts[:, None] <= bins) & (bins <= lasts[:, None]), float)


def _chance_of_at_least(shares: Floats, chances: Floats, trial_count: float) -> Floats:
    """Return the binomial probability that at least some share of the trials succeed. Counts need not be whole."""
    from scipy.special import betainc

    successes = np.clip(shares * trial_count, 1e-9, trial_count)
    tails = betainc(successes, trial_count - successes + 1, np.clip(chances, 0, 1))
    return np.where(shares > chances + 1e-9, tails, 1)
