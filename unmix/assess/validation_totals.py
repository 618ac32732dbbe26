"""Adding up the differences, a block of samples at a time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import SupportsInt

import numpy as np

from unmix.assess.validation import Agreement, Validation, counted
from unmix.core.arrays import Floats
from unmix.core.class_pairing import Pair, Pairing
from unmix.core.errors import InputError

OUTSIDE, NO_RESULT, NO_REFERENCE = "outside the image", "with no result", "with no reference"
MIN_WITH_RESULT = 0.5 - 1e-6
"""The share of a polygon, or of a coarse pixel, that must have results."""
ROUNDING = 1e-6
"""Maps are float32, so a result can miss by this much even where it is exact and its deviation is 0."""
MAX_PLOTTED = 5000


class Totals:
    """All that a comparison finds. `begin` settles the classes, and `add` then takes the samples."""

    def __init__(self, pairing: Pairing) -> None:
        self.pairing, self.item, self.has_labels = pairing, "sample", False
        self.notes: list[str] = []
        self.no_classes: list[str] = []
        """Columns that are not worth listing as unpaired, such as a plot's number."""
        self._skipped: Counter[str] = Counter()
        self._random, self._samples = np.random.default_rng(0), 0

    def begin(self, classes: Sequence[str], described: str, others: Iterable[str] = ()) -> list[Pair]:
        """Pair the reference's classes with the materials, as `Pairing.require_pairs` does."""
        pairs = self.pairing.require_pairs(classes, described, others)
        self._classes, self._pairs = classes, pairs
        self.paired = sorted(index for pair in pairs for index in pair.classes)
        self._sums: dict[str, Floats] = {}
        self._plotted, self._random_keys = np.empty((0, 2, len(pairs))), np.empty(0)
        return pairs

    @property
    def members(self) -> list[tuple[int, ...]]:
        """The materials of each pair."""
        return [pair.materials for pair in self._pairs]

    def skip(self, reason: str, count: SupportsInt) -> None:
        if int(count):
            self._skipped[reason] += int(count)

    def add(self, reference: Floats, results: Floats) -> None:
        """Take (samples, pairs) and the same samples as `Estimates.of_classes` gives them."""
        estimate, deviation = np.split(results, [len(self._pairs)], axis=1)
        has_reference, is_used = ~np.isnan(reference).all(axis=1), ~np.isnan(estimate - reference).all(axis=1)
        self.skip(NO_REFERENCE, (~has_reference).sum())
        self.skip(NO_RESULT, (has_reference & ~is_used).sum())
        self._samples += int(is_used.sum())
        reference, estimate, deviation = reference[is_used], estimate[is_used], deviation[is_used]
        error = estimate - reference
        deviation = np.where(np.isnan(error), np.nan, deviation) if deviation.shape[1] else np.full_like(error, np.nan)
        terms = {
            "samples": ~np.isnan(error),
            "mae": np.abs(error),
            "squares": error**2,
            "bias": error,
            "with bars": np.isfinite(deviation),
            "covered": np.abs(error) <= 2 * deviation + ROUNDING,
            "deviation": deviation,
        }
        self._sums = {name: self._sums.get(name, 0) + np.nansum(values, axis=0) for name, values in terms.items()}
        # Reservoir sampling: the lowest random keys give a uniform sample, in any order of the blocks.
        keys = np.concatenate([self._random_keys, self._random.random(len(error))])
        kept = np.sort(np.argpartition(keys, MAX_PLOTTED)[:MAX_PLOTTED]) if len(keys) > MAX_PLOTTED else slice(None)
        self._plotted = np.concatenate([self._plotted, np.stack([reference, estimate], axis=1)])[kept]
        self._random_keys = keys[kept]

    def finish(self) -> Validation:
        if not self._samples:
            advice = " Check the coordinates and their system." if OUTSIDE in self._skipped else ""
            causes = ", ".join(f"{counted(count, self.item)} {reason}" for reason, count in self._skipped.items())
            raise InputError(f"Nothing can be compared: {causes or 'it is empty'}.{advice}")
        compared = {index: pair for index, pair in enumerate(self._pairs) if self._sums["samples"][index]}
        classes, materials = self._classes, self.pairing.materials
        used_classes = {classes[index] for pair in compared.values() for index in pair.classes}
        used_materials = {materials[index] for pair in compared.values() for index in pair.materials}
        if empty := [f"'{pair.name}'" for pair in self._pairs if pair not in compared.values()]:
            self.notes.append(f"The reference has no values for {', '.join(empty)}.")
        if self.has_labels and set(classes) - used_classes:
            self.notes.append("An unpaired class counts as 0% of the others. If it is a kind of one, use `rename`.")
        return Validation(
            classes={pair.name: self._agreement(index, pair) for index, pair in compared.items()},
            samples=self._samples,
            item=self.item,
            skipped=dict(self._skipped),
            unpaired_classes=tuple(n for n in dict.fromkeys(classes) if n not in {*used_classes, *self.no_classes}),
            unpaired_materials=tuple(name for name in self.pairing.mapped if name not in used_materials),
            notes=tuple(self.notes),
            points={pair.name: self._points(index) for index, pair in compared.items()},
        )

    def _points(self, index: int) -> Floats:
        points = self._plotted[..., index]
        return np.asarray(points[~np.isnan(points).any(axis=1)])

    def _agreement(self, index: int, pair: Pair) -> Agreement:
        sums = {name: float(values[index]) for name, values in self._sums.items()}
        count, with_bars = sums["samples"], sums["with bars"]
        return Agreement(
            mae=sums["mae"] / count,
            rmse=(sums["squares"] / count) ** 0.5,
            bias=sums["bias"] / count,
            covered=sums["covered"] / with_bars if with_bars else None,
            deviation=sums["deviation"] / with_bars if with_bars else None,
            samples=int(count),
            reference=tuple(dict.fromkeys(self._classes[own] for own in pair.classes)),
            materials=tuple(self.pairing.materials[own] for own in pair.materials),
        )
