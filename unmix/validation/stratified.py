"""Estimate a mean over a map from a stratified random sample of plots, with a 95% interval.

The mean and its standard error are equations 9 and 10 of Olofsson et al. (2014), for any quantity. A simple random
sample has one stratum.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unmix.utils.arrays import Floats, Ints

UPPER_QUANTILE = 0.975  # of a 95% interval
RARE_SURPRISE = 2**0.5
"""The imagined error that stands for two whole plots of something that the sample did not meet.

With no such plot in the sample, the interval then reaches 2.8 plots. A sample misses that much one time in 16.
"""


class StratumMoments(NamedTuple):
    """A quantity's values at the plots, summed up. Each array has an entry for each stratum."""

    counts: Floats
    means: Floats
    """They are 0 for a stratum that has no plot."""
    variances: Floats

    @classmethod
    def of(cls, values: Floats, strata: Ints, stratum_count: int) -> "StratumMoments":
        """Sum up a value for each plot. Plots whose value is NaN are left out."""
        has_value = ~np.isnan(values)
        values = values[has_value]
        strata = strata[has_value]
        power_sums = [np.bincount(strata, values**power, stratum_count) for power in range(3)]
        return cls.from_sums(*np.array(power_sums, float))

    @classmethod
    def from_sums(cls, counts: Floats, sums: Floats, squares: Floats) -> "StratumMoments":
        """Convert each stratum's number of plots, sum of values and sum of squares.

        One plot has no variance, so a stratum with only one gets the variance of all plots.
        """
        variance_of_all = _variance(counts.sum(), sums.sum(), squares.sum())
        variances = np.where(counts > 1, _variance(counts, sums, squares), variance_of_all)
        return cls(counts, sums / np.maximum(counts, 1), variances)


def _variance(counts: Floats, sums: Floats, squares: Floats) -> Floats:
    """Return the variance of samples from their sizes, their sums and their sums of squares."""
    scatter = np.maximum(squares - sums**2 / np.maximum(counts, 1), 0)
    return np.asarray(scatter / np.maximum(counts - 1, 1))


@dataclass(frozen=True, eq=False)
class StratifiedMean:
    """The mean of a quantity over a map, from at least one plot."""

    moments: StratumMoments
    sizes: Floats
    """The size of each stratum, in any unit."""
    are_sizes_known: bool = True
    """Whether the sizes were counted on the map. Otherwise they are estimates from the plots themselves."""
    misplaced_share: float = 0
    """A share of the map that may belong to other strata than the sizes say."""

    @property
    def shares(self) -> Floats:
        """Each stratum's share of the strata that have plots."""
        sampled_sizes = np.where(self.moments.counts > 0, self.sizes, 0)
        return np.asarray(sampled_sizes / sampled_sizes.sum())

    @property
    def plot_shares(self) -> Floats:
        """The share of the map that one plot of each stratum stands for."""
        return np.asarray(self.shares / np.maximum(self.moments.counts, 1))

    @property
    def unsampled_share(self) -> float:
        """The share of the map that lies in strata without a plot."""
        return float(self.sizes[self.moments.counts == 0].sum() / self.sizes.sum())

    @property
    def mean(self) -> float:
        """The strata's means, weighted by their sizes."""
        return float(self.shares @ self.moments.means)

    @property
    def standard_error(self) -> float:
        """The standard error of the mean. Only the variance within the strata counts, if their sizes are known."""
        variance = self._variance_terms.sum()
        if not self.are_sizes_known:
            variance += self.shares @ (self.moments.means - self.mean) ** 2 / self.moments.counts.sum()
        return float(np.sqrt(variance))

    def margin(self, imagined_errors: Floats | float) -> float:
        """Return the distance from the mean to one end of its 95% interval.

        The standard error knows only of the errors that the plots met, and is 0 if they met none. So one more error is
        imagined, in the stratum where it counts most. ``imagined_errors`` is its size, for all strata or for each.
        Strata without a plot may hold anything, so their whole share is added.
        """
        from scipy.special import stdtrit

        counts = self.moments.counts
        imagined_variances = imagined_errors**2 * self.shares * self.plot_shares / np.maximum(counts - 1, 1)
        variance = self.standard_error**2 + imagined_variances.max()
        margin = stdtrit(self._degrees_of_freedom(variance), UPPER_QUANTILE) * np.sqrt(variance)
        range_of_means = np.ptp(self.moments.means[counts > 0])
        return float(margin + self.unsampled_share + self.misplaced_share * range_of_means)

    @property
    def _variance_terms(self) -> Floats:
        """What each stratum adds to the variance of the mean."""
        return np.asarray(self.shares * self.plot_shares * self.moments.variances)

    def _degrees_of_freedom(self, variance: float) -> float:
        """Approximate those of a variance by Satterthwaite's rule. They are few if it rests on few of the plots."""
        counts = self.moments.counts
        most = max(float(counts.sum()) - 1, 1)
        doubt = float((self._variance_terms**2 / np.maximum(counts - 1, 1)).sum())
        if variance**2 >= most * doubt:
            return most
        return variance**2 / doubt
