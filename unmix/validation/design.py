"""Work out how the rows of a reference were sampled: which rows are one plot, and what each plot stands for."""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unmix.read.places.records import Records
from unmix.read.places.samples import SampleBlock
from unmix.read.places.table_samples import STRATUM, NamedRows, PlacedRows, design_columns
from unmix.utils.arrays import Floats, Ints
from unmix.utils.cells import is_missing
from unmix.validation.randomness import clustering, uneven_spread
from unmix.validation.strata import Stratifier, count_strata
from unmix.validation.stratified import StratifiedMean, StratumMoments
from unmix.validation.totals import MapTotals

PLOT_HEADINGS = ("plot", "plot id", "plotid", "plot no", "plot number", "plot name")


@dataclass(frozen=True, eq=False)
class Design:
    """The plots of a reference and their strata. The plot is the unit of sampling, however many samples it has."""

    plot_of_sample: Ints
    first_samples: Ints
    """The first sample of each plot."""
    cells: Floats
    """(plots, 2): the row and the column of that sample."""
    strata: Ints
    """Each plot's position in the `sizes`."""
    sizes: Floats
    """How many pixels each stratum has. A stratum may have no plot."""
    is_stratified: bool = False
    """Whether the reference says how it was drawn. Otherwise it is taken for a simple random sample."""
    are_sizes_known: bool = True
    misplaced_share: float = 0
    """`StratifiedMean` explains these two."""

    @classmethod
    def simple(cls, cells: Floats, pixel_count: float, plot_of_sample: Ints | None = None) -> "Design":
        """Describe a simple random sample at some (samples, 2) cells. By default each sample is a plot."""
        if plot_of_sample is None:
            plot_of_sample = np.arange(len(cells))
        _, first_samples = np.unique(plot_of_sample, return_index=True)
        strata = np.zeros(len(first_samples), int)
        return cls(plot_of_sample, first_samples, cells[first_samples], strata, np.array([pixel_count]))

    @property
    def plot_weights(self) -> Floats:
        """How many pixels each plot stands for, now that those without a reference are left out."""
        return np.asarray(self.sizes[self.strata] / np.bincount(self.strata)[self.strata])

    @property
    def sample_weights(self) -> Floats:
        """The weight of each plot, shared among its samples."""
        return np.asarray((self.plot_weights / np.bincount(self.plot_of_sample))[self.plot_of_sample])

    def plot_means(self, values: Floats) -> Floats:
        """Average a value for each sample within each plot. NaN is ignored, and is the mean of no values."""
        counts = np.bincount(self.plot_of_sample, ~np.isnan(values))
        sums = np.bincount(self.plot_of_sample, np.nan_to_num(values))
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))

    def estimate(self, values: Floats) -> StratifiedMean:
        """Estimate a quantity's mean over the map from its value at each sample. Not all of them may be NaN."""
        moments = StratumMoments.of(self.plot_means(values), self.strata, len(self.sizes))
        return StratifiedMean(moments, self.sizes, self.are_sizes_known, self.misplaced_share)

    def with_values_only(self, values: Floats) -> "Design":
        """Return the plots that have a value, as a design in which each is one sample."""
        has_value = ~np.isnan(self.plot_means(values))
        return replace(
            self,
            plot_of_sample=np.arange(has_value.sum()),
            first_samples=self.first_samples[has_value],
            cells=self.cells[has_value],
            strata=self.strata[has_value],
        )

    def check_positions(self, totals: MapTotals) -> str | None:
        """Return the reason why the plots' positions in an image are evidently not random, or None."""
        weights = self.plot_weights
        heaviest = weights.argmax()
        in_heaviest_stratum = self.cells[self.strata == self.strata[heaviest]]
        return uneven_spread(self.cells, weights, totals) or clustering(in_heaviest_stratum, weights[heaviest])


def check_plot_counts(estimate: StratifiedMean) -> str | None:
    """Return the reason why too few plots have a value for an interval, or None.

    Strata without a plot are tolerated if together they are no more of the map than one plot stands for.
    """
    if estimate.moments.counts.sum() < 2:
        return "Only one plot has a reference, and an interval needs several."
    if estimate.unsampled_share > estimate.plot_shares.max():
        return (
            f"No plot has a reference in strata that make up {estimate.unsampled_share:.0%} of the map. "
            "Fill in some plots of every stratum."
        )
    return None


def read_design(
    reference: PlacedRows | NamedRows, samples: SampleBlock, pixel_count: float, stratify: Stratifier
) -> Design:
    """Find the design of a table, from those of its samples that can be used. There must be at least one.

    The weights give the sizes of the strata if the table still lists every plot. Otherwise the strata are counted on
    the map. If the plots were drawn on another map, the weights that remain must do.
    """
    assert samples.rows is not None
    records = reference.records
    plot_keys = _plot_keys(records)
    plot_of_sample = _number_plots([plot_keys[row] for row in samples.rows], samples.cells)
    design = Design.simple(samples.cells, pixel_count, plot_of_sample)
    plot_rows = samples.rows[design.first_samples]

    weighted = None
    if design_columns(records):
        listed = _ListedPlots(reference, plot_keys, samples.rows, plot_rows)
        weighted = replace(design, strata=listed.strata[plot_rows], sizes=listed.sizes, is_stratified=True)
        if abs(listed.sizes.sum() - pixel_count) < listed.weights.min() / 2:
            return weighted

    counted = _with_strata_of_map(design, records, plot_rows, stratify)
    if counted is not None:
        return counted
    if weighted is None:
        return design
    sizes = listed.sizes_with_results()
    return replace(
        weighted,
        sizes=sizes * pixel_count / sizes.sum(),
        are_sizes_known=False,
        misplaced_share=_deleted_share(records),
    )


def _plot_keys(records: Records) -> list[Hashable]:
    """Return a key for each row, which is equal for the rows that name the same plot in the same stratum."""
    keys: list[Hashable] = list(range(len(records.rows)))
    plot_column = records.find(*PLOT_HEADINGS)
    if plot_column is None:
        return keys
    columns = [plot_column, *design_columns(records)]
    for index, row in enumerate(records.rows):
        if not is_missing(row.cells[plot_column]):
            keys[index] = tuple(row.cells[column] for column in columns)
    return keys


def _number_plots(plot_keys: Sequence[Hashable], cells: Floats) -> Ints:
    """Give each sample the number of its plot. Samples are one plot if they share a key or a pixel."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    samples = np.arange(len(cells))
    pixels = list(map(tuple, np.rint(cells).tolist()))
    ends = np.concatenate([_first_equals(plot_keys), _first_equals(pixels)])
    links = coo_array((np.ones(len(ends)), (np.tile(samples, 2), ends)), shape=(len(cells), len(cells)))
    _, numbers = connected_components(links, directed=False)
    return np.asarray(numbers, int)


def _first_equals(keys: Sequence[Hashable]) -> Ints:
    """Return, for each key, the position of the first key that equals it."""
    firsts: dict[Hashable, int] = {}
    return np.array([firsts.setdefault(key, position) for position, key in enumerate(keys)], int)


class _ListedPlots:
    """All the plots that a table with strata and weights lists, whether or not they can be used."""

    def __init__(
        self, reference: PlacedRows | NamedRows, plot_keys: Sequence[Hashable], sample_rows: Ints, plot_rows: Ints
    ) -> None:
        records = reference.records
        stratum_column, weight_column = design_columns(records)
        self.weights = records.numbers([weight_column])[:, 0]
        # Plots with different weights had different chances, so they are different strata whatever their names.
        stratum_keys = list(zip(records.cells(stratum_column), self.weights.tolist(), strict=True))
        _, self.strata = np.unique(_first_equals(stratum_keys), return_inverse=True)

        first_rows = _first_equals(plot_keys)
        filled_rows = reference.rows[~np.isnan(reference.fractions).all(axis=1)]
        unused_rows = np.setdiff1d(first_rows[reference.rows], first_rows[sample_rows])
        self._used = self._weight_by_stratum(plot_rows)
        self._without_result = self._weight_by_stratum(np.intersect1d(unused_rows, first_rows[filled_rows]))
        self.sizes = self._used + self._weight_by_stratum(unused_rows)

    def sizes_with_results(self) -> Floats:
        """Estimate how much of each stratum has results, from the plots that were filled in."""
        filled = self._used + self._without_result
        return np.asarray(self.sizes * np.divide(self._used, filled, out=np.ones(len(filled)), where=filled > 0))

    def _weight_by_stratum(self, rows: Ints) -> Floats:
        """Add up the weights of some rows in each stratum."""
        return np.asarray(np.bincount(self.strata[rows], self.weights[rows], self.strata.max() + 1), float)


def _with_strata_of_map(design: Design, records: Records, plot_rows: Ints, stratify: Stratifier) -> Design | None:
    """Count the strata on the map. Return None unless each plot lies in the stratum that its row names."""
    numbers = _whole_numbers(records, records.find(STRATUM))
    if numbers is None:
        return None
    rows, cols = np.rint(design.cells).astype(int).T
    for most_strata in (sys.maxsize, int(numbers.max())):  # few plots are drawn in fewer strata
        strata = stratify(most_strata)
        if np.array_equal(strata.at(rows, cols)[:, 0], numbers[plot_rows]):
            return replace(design, strata=numbers[plot_rows], sizes=count_strata(strata) * 1.0, is_stratified=True)
    return None


def _deleted_share(records: Records) -> float:
    """Return the share of the plots' numbers that is missing. The first rows of a table lack none, and are random."""
    numbers = _whole_numbers(records, records.find(*PLOT_HEADINGS))
    if numbers is None:
        return 0
    return float(1 - len(np.unique(numbers)) / numbers.max())


def _whole_numbers(records: Records, column: int | None) -> Ints | None:
    """Read a column that counts from 1. Return None if there is no such column, or if it holds anything else."""
    if column is None:
        return None
    cells = [cell.removesuffix(".0") for cell in records.cells(column)]
    if not all(cell.isdecimal() and len(cell) < 10 and int(cell) > 0 for cell in cells):
        return None
    return np.array(list(map(int, cells)))
