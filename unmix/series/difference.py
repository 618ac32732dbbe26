"""The change between two results, and where it stands out from the differences that unchanged ground shows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from unmix.data.grid import Window
from unmix.series.fractions import Fractions
from unmix.utils.arrays import Array, Floats

DEVIATIONS = 3.0
LEAST_CHANGE = 0.01  # below this lies rounding, where the data has no noise
FEWEST_ALIKE, SAMPLE_PIXELS = 50, 50_000
SAME_SEASON = 30 / 365
DEVIATION_PER_QUARTILE = 2.219  # of the distances between pairs (Rousseeuw and Croux 1993)
DEVIATION_PER_ERROR = np.sqrt(np.pi / 2)


@dataclass(frozen=True, eq=False)
class Pair:
    before: Fractions
    after: Fractions

    def read(self, window: Window) -> tuple[Array, Array, Array, Array]:
        """Each pixel's largest material before, its differences, and their error from the scatter of any dates.

        The last is the error of the difference where that of one date is 1.
        """
        (before, first, dates_before), (after, second, dates_after) = (
            _side(own, window) for own in vars(self).values()
        )
        kinds = np.nan_to_num(before).argmax(axis=0)
        return kinds, after - before, np.hypot(first, second), np.sqrt(1 / dates_before + 1 / dates_after)

    @property
    def is_across_seasons(self) -> bool:
        first, second = (side.stack.scenes[0].time_of_year for side in (self.before, self.after))
        return first is not None and second is not None and abs((first - second + 0.5) % 1 - 0.5) > SAME_SEASON

    @property
    def model_deviation(self) -> float:
        """How far light and haze may move one date's fractions. A season can move them any distance."""
        errors = [side.stack.scenes[0].record.get("verdict", {}).get("expected_error") for side in vars(self).values()]
        return np.inf if self.is_across_seasons or None in errors else float(DEVIATION_PER_ERROR * max(errors))


def _side(side: Fractions, window: Window) -> tuple[Array, Array, Array]:
    scene, count = side.stack.scenes[0], len(side.materials)
    if "composite" not in scene.record:
        fractions = side.of_scene(scene, window)
        return fractions, np.zeros_like(fractions[0]), np.ones_like(fractions[0])
    values = side.of_scene(scene, window, ["scatter", "dates"])
    # Fractions sum to one, so a material that never varies can still take another's error.
    return values[:count], np.nan_to_num(values[count:-1]).max(axis=0), np.maximum(values[-1], 1)


def sample_of(pair: Pair, window: Window) -> Floats:
    """Rows of the largest material, the relative error and the differences, at pixels spread over the whole grid."""
    kinds, differences, _, relative = pair.read(window)
    step = max(1, int(np.sqrt(np.prod(pair.before.grid.shape) / SAMPLE_PIXELS)))
    rows = np.vstack([kinds[None], relative[None], differences])[
        :, -window.row % step :: step, -window.col % step :: step
    ]
    rows = rows.reshape(len(rows), -1).T
    return np.asarray(rows[np.isfinite(rows).all(axis=1)], float)


@dataclass(frozen=True, eq=False)
class Unchanged:
    """How pixels differ that have not changed, for each material that is the largest in them.

    The model's error bars are no measure of that: most of that error is the same on both sides, and cancels.
    """

    shifts: Floats
    """(largest, materials): what most such pixels share, from the season, the light or haze."""
    deviations: Floats
    """Of one date about that."""
    limit: float

    @classmethod
    def of(cls, pair: Pair, samples: Iterable[Floats]) -> "Unchanged":
        rows, count = np.concatenate(list(samples)), len(pair.before.materials)
        rows = rows[np.lexsort(rows.T)]  # so that the order of the blocks does not matter
        shifts, deviations = np.zeros((count, count)), np.zeros(count)
        for kind in range(count if len(rows) else 0):
            alike = own if len(own := rows[rows[:, 0] == kind]) >= FEWEST_ALIKE else rows
            shifts[kind] = np.median(alike[:, 2:], axis=0)
            one, other = np.random.default_rng(0).choice((alike[:, 2:] - shifts[kind]) / alike[:, 1:2], (2, 10_000))
            deviations[kind] = DEVIATION_PER_QUARTILE * np.quantile(np.abs(one - other), 1 / 4, axis=0).max()
        return cls(shifts, np.minimum(deviations, pair.model_deviation), DEVIATIONS * pair.model_deviation)


def difference_in(shared: tuple[Pair, Unchanged], window: Window) -> dict[str, Array]:
    pair, unchanged = shared
    kinds, differences, scatter, relative = pair.read(window)
    shifts = np.clip(unchanged.shifts.T[:, kinds], -unchanged.limit * relative, unchanged.limit * relative)
    least = DEVIATIONS * np.maximum(unchanged.deviations[kinds] * relative, scatter)
    return {"change": differences, "significant": signs_of(differences, shifts, least)}


def signs_of(changes: Array, shared: Array, least: Array) -> Array:
    """A change is significant if it differs by the ``least`` both from none and from what like pixels share."""
    least = np.maximum(least, LEAST_CHANGE)
    gained, lost = changes > np.maximum(shared, 0) + least, changes < np.minimum(shared, 0) - least
    return np.asarray(gained.astype(np.float32) - lost)
