"""Adding up the differences, a block of samples at a time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, SupportsInt

import numpy as np

from unmix.results.reader import Results
from unmix.utils.arrays import Floats
from unmix.utils.class_pairing import Pair, Pairing
from unmix.utils.errors import InputError
from unmix.validation.agreement import Agreement, Validation, counted
from unmix.validation.areas import Areas
from unmix.validation.learnt import Learnt

OUTSIDE, NO_RESULT, NO_REFERENCE = "outside the image", "with no result", "with no reference"
MIN_WITH_RESULT = 0.5 - 1e-6
"""The share of a polygon, or of a coarse pixel, that must have results."""
ROUNDING = 1e-6
"""Maps are float32, so a result can miss by this much even where it is exact and its deviation is 0."""
MAX_PLOTTED = 5000
LEARNT = "that the result was calibrated with"


class Reservoir:
    """A uniform sample of rows, in any order of their blocks: those with the lowest random keys."""

    def __init__(self, most: int) -> None:
        self._most, self._random, self._keys = most, np.random.default_rng(0), np.empty(0)
        self.rows: Floats = np.empty((0, 0))

    def add(self, rows: Floats) -> None:
        keys = np.concatenate([self._keys, self._random.random(len(rows))])
        kept = np.sort(np.argpartition(keys, self._most)[: self._most]) if len(keys) > self._most else slice(None)
        self.rows, self._keys = np.concatenate([self.rows.reshape(-1, rows.shape[1]), rows])[kept], keys[kept]


class Totals:
    """All that a comparison finds. `begin` settles the classes, and `add` then takes the samples."""

    def __init__(self, pairing: Pairing, estimates: Results) -> None:
        self.pairing, self.estimates, self.item, self.has_labels = pairing, estimates, "sample", False
        self.is_by_date = False
        self.notes: list[str] = []
        self.no_classes: list[str] = []
        """Columns that are not worth listing as unpaired, such as a plot's number."""
        self._skipped: Counter[str] = Counter()
        self._samples, self._plotted = 0, Reservoir(MAX_PLOTTED)

    def begin(self, classes: Sequence[str], described: str, others: Iterable[str] = ()) -> list[Pair]:
        """Pair the reference's classes with the materials, as `Pairing.require_pairs` does."""
        pairs = self.pairing.require_pairs(classes, described, others)
        self._classes, self._pairs = classes, pairs
        self.paired = sorted(index for pair in pairs for index in pair.classes)
        self._sums: dict[str, Floats] = {}
        self._areas, self._held_out = Areas(len(pairs)), list[tuple[Floats, ...]]()
        is_calibrated = "learning" in self.estimates.result.record.get("model", {})
        self._learnt = Learnt(self.estimates, self.members) if is_calibrated else None
        return pairs

    @property
    def members(self) -> list[tuple[int, ...]]:
        """The materials of each pair."""
        return [pair.materials for pair in self._pairs]

    def skip(self, reason: str, count: SupportsInt) -> None:
        if int(count):
            self._skipped[reason] += int(count)

    def add(self, reference: Floats, results: Floats, weights: Floats | None = None) -> None:
        """Take (samples, pairs), the same samples as `Results.of_classes` gives them, and any weights."""
        has_reference, has_result = ~np.isnan(reference).all(axis=1), ~np.isnan(results[:, 0])
        self.skip(NO_REFERENCE, (~has_reference).sum())
        self.skip(NO_RESULT, (has_reference & ~has_result).sum())
        used, weights = has_reference & has_result, np.ones(len(reference)) if weights is None else weights
        self._take(reference[used], results[used, :-2], results[used, -2:], weights[used])

    def _take(self, reference: Floats, results: Floats, cells: Floats, weights: Floats) -> None:
        estimate, deviation = np.split(results, [len(self._pairs)], axis=1)
        is_learnt = np.zeros(len(reference), bool)
        if self._learnt:
            is_learnt, shifts = self._learnt.among(reference, cells)
            estimate = estimate + shifts
            self._held_out.append(tuple(own[is_learnt] for own in (reference, estimate, deviation, weights)))
        self._areas.add(estimate - reference, weights)
        self._compare(*(own[~is_learnt] for own in (reference, estimate, deviation, weights)))

    def _compare(self, reference: Floats, estimate: Floats, deviation: Floats, weights: Floats) -> None:
        error = estimate - reference
        self._samples += int((~np.isnan(error).all(axis=1)).sum())
        deviation = np.where(np.isnan(error), np.nan, deviation) if deviation.shape[1] else np.full_like(error, np.nan)
        terms = {
            "weight": ~np.isnan(error),
            "mae": np.abs(error),
            "squares": error**2,
            "bias": error,
            "with bars": np.isfinite(deviation),
            "covered": np.abs(error) <= 2 * deviation + ROUNDING,
            "deviation": deviation,
        }
        sums = {name: np.nansum(values * weights[:, None], axis=0) for name, values in terms.items()}
        sums["samples"] = terms["weight"].sum(axis=0)
        self._sums = {name: self._sums.get(name, 0) + values for name, values in sums.items()}
        self._plotted.add(np.hstack([reference, estimate]))

    def require_samples(self, purpose: str) -> None:
        if not self._samples:
            advice = " Check the coordinates and their system." if OUTSIDE in self._skipped else ""
            causes = ", ".join(f"{counted(count, self.item)} {reason}" for reason, count in self._skipped.items())
            raise InputError(f"Nothing can be {purpose}: {causes or 'it is empty'}.{advice}")

    def finish(self) -> Validation:
        learnt = sum(len(part[0]) for part in self._held_out)
        if learnt and not self._samples:
            for part in self._held_out:
                self._compare(*part)
            self.notes.append(
                "The result was calibrated with these samples, so they are no test of it. Each is given the estimate "
                "that it got when it was held out, in cross-validation."
            )
            learnt -= self._samples
        self.skip(LEARNT, learnt)
        self.require_samples("compared")
        if self.estimates.series and self.estimates.series.stack.is_series:
            what = "The areas are those of" if self.is_by_date else "With no column 'date', it is compared with"
            self.notes.append(f"{what} the composite of all dates. For one period, validate its own composite.")
        areas = list(self._areas.of(self.estimates.of_classes(self.members)))
        compared = {index: pair for index, pair in enumerate(self._pairs) if self._sums["samples"][index]}
        classes, materials = self._classes, self.pairing.materials
        used_classes = {classes[index] for pair in compared.values() for index in pair.classes}
        used_materials = {materials[index] for pair in compared.values() for index in pair.materials}
        if empty := [f"'{pair.name}'" for pair in self._pairs if pair not in compared.values()]:
            self.notes.append(f"The reference has no values for {', '.join(empty)}.")
        if self.has_labels and set(classes) - used_classes:
            self.notes.append("An unpaired class counts as 0% of the others. If it is a kind of one, use `rename`.")
        return Validation(
            classes={pair.name: self._agreement(index, pair, areas[index]) for index, pair in compared.items()},
            samples=self._samples,
            item=self.item,
            skipped=dict(self._skipped),
            unpaired_classes=tuple(n for n in dict.fromkeys(classes) if n not in {*used_classes, *self.no_classes}),
            unpaired_materials=tuple(name for name in self.pairing.mapped if name not in used_materials),
            notes=tuple(self.notes),
            points={pair.name: self._points(index) for index, pair in compared.items()},
        )

    def _points(self, index: int) -> Floats:
        points = self._plotted.rows[:, index :: len(self._pairs)]
        return np.asarray(points[~np.isnan(points).any(axis=1)])

    def _agreement(self, index: int, pair: Pair, areas: dict[str, Any]) -> Agreement:
        sums = {name: float(values[index]) for name, values in self._sums.items()}
        count, with_bars = sums["weight"], sums["with bars"]
        return Agreement(
            mae=sums["mae"] / count,
            rmse=(sums["squares"] / count) ** 0.5,
            bias=sums["bias"] / count,
            covered=sums["covered"] / with_bars if with_bars else None,
            deviation=sums["deviation"] / with_bars if with_bars else None,
            samples=int(sums["samples"]),
            reference=tuple(dict.fromkeys(self._classes[own] for own in pair.classes)),
            materials=tuple(self.pairing.materials[own] for own in pair.materials),
            **areas,
        )
