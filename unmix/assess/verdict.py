"""Whether a run's results can be used: good, doubtful or unusable, with the cause, the place and the next step."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from unmix.assess.tally import Tally
from unmix.assess.thresholds import FitThresholds
from unmix.core.errors import as_flags
from unmix.core.names import items, percent, some_of
from unmix.data.grid import Grid
from unmix.formats.result_folder import Record
from unmix.models.base import FittedModel

GOOD, DOUBTFUL, UNUSABLE = GRADES = ("good", "doubtful", "unusable")
# From where a finding is doubtful, and from where unusable.
MISFIT = (0.10, 0.20)  # beyond the noise, of the scene's brightness
FEATURE_MISFIT = (0.45, 0.65)  # the same under a transform, of its features
UNMODELLED = (0.05, 0.5)  # these are shares of the pixels
MISSING = (0, 0.5)
WIDE_BARS = (0.1, 0.5)
BLACK = (0.01, 0.5)
NOT_OPTIMAL = (0.01, np.inf)
NO_MISFIT = 0.005
FEW_PIXELS, SMALL_SCENE = 10, 100
UNSTABLE_DEGREES = 10.0


@dataclass(frozen=True)
class Finding:
    grade: str
    cause: str
    place: str
    """In words, or empty if it concerns the whole scene."""
    next_step: str
    where: Record | None = None
    """The place as the whole cube's ``rows`` and ``columns``, a map ``position``, and any ``worst`` pixel."""


def judge(record: Record, model: FittedModel, grid: Grid, tally: Tally, thresholds: FitThresholds) -> Record:
    """The gravest finding, and the list of all. ``record`` is complete up to its fit."""
    judged = _Judge(record, model, grid, tally, thresholds)
    of_the_fit = (judged.missing, judged.unmodelled, judged.fit, judged.black)
    checks = (*of_the_fit, judged.error_bars, judged.endmembers, judged.iterations)
    findings = sorted((finding for check in checks for finding in check()), key=lambda f: -GRADES.index(f.grade))
    if not findings:
        fit = f"to within {thresholds.misfit:.1%} of their {judged.measure}"
        if thresholds.misfit < NO_MISFIT:
            fit = "down to the noise"
        cause = f"The model fits the {items(record)} {fit}."
        if thresholds.misfit < NO_MISFIT and len(model.library) >= record["bands"]["used"]:
            cause += " That proves little with as many spectra as bands, so go by the error bars."
        passed = Finding(GOOD, cause, "", "")
        return asdict(passed) | {"findings": []}
    return asdict(findings[0]) | {"findings": list(map(asdict, findings))}


def _grade(value: float, limits: tuple[float, float]) -> str:
    return GRADES[sum(value >= limit for limit in limits)]


class _Judge:
    def __init__(self, record: Record, model: FittedModel, grid: Grid, tally: Tally, thresholds: FitThresholds) -> None:
        self.record, self.model, self.grid, self.tally, self.thresholds = record, model, grid, tally, thresholds
        self.items, self.valid = items(record), max(record["pixels"]["valid"], 1)
        window = record["cube"]["window"] or {}
        self.top, self.left = window.get("row", 0), window.get("column", 0)
        self.is_extracted = any(origin.support for origin in model.library.origins)
        self.measure = "features" if thresholds.is_of_features else "brightness"
        self.limits = FEATURE_MISFIT if thresholds.is_of_features else MISFIT

    def _finding(self, grade: str, cause: str, mark: str | None, next_step: str) -> Iterator[Finding]:
        if grade != GOOD:
            where = self._densest(mark) if mark else None
            yield Finding(grade, cause, self._in_words(where), as_flags(next_step), where)

    def _densest(self, mark: str) -> Record | None:
        if (where := self.tally.densest(mark, self.grid)) is None:
            return None
        return where | {"rows": np.add(where["rows"], self.top), "columns": np.add(where["columns"], self.left)}

    def _in_words(self, where: Record | None) -> str:
        if where is None:
            return ""
        (top, bottom), (left, right) = where["rows"], where["columns"]
        if not self.record["cube"]["is_image"]:
            return f"Look first at numbers {left + 1} to {right + 1}."
        position = "" if where["position"] is None else " (around x {:.7g}, y {:.7g})".format(*where["position"])
        return f"Look first at rows {top}-{bottom}, columns {left}-{right}{position}."

    def _share(self, mark: str) -> float:
        return float(self.tally.marked(mark) / self.valid)

    def _or_advice(self, cause: str) -> str:
        return cause + (f" Or {self.model.advice}." if self.model.advice else "")

    def _find_more(self) -> str:
        if self.is_extracted:
            return f"try `endmembers={len(self.model.library) + 1}`"
        return "add its spectrum to the library, or look for it with `endmembers='auto'`"

    def _at(self, row: int, col: int) -> tuple[str, Record]:
        """One pixel, in words and as ``where``."""
        positions = self.grid.locate(np.array([row]), np.array([col]))
        row, col = row + self.top, col + self.left
        where = {"rows": [row, row], "columns": [col, col], "position": None if positions is None else positions[0]}
        return f"row {row}, column {col}" if self.record["cube"]["is_image"] else f"number {col + 1}", where

    def missing(self) -> Iterator[Finding]:
        if missing := self.thresholds.missing:
            cause = (
                f"The selection lacks a material that {percent(missing.share)} of the {self.items} hold. "
                f"'{missing.stand_in}' stands in for it."
            )
            place, where = self._at(missing.row, missing.col)
            next_step = as_flags("Add one of these to `select`: ") + f"{some_of(missing.names)}."
            yield Finding(_grade(missing.share, MISSING), cause, f"An example is at {place}.", next_step, where)

    def unmodelled(self) -> Iterator[Finding]:
        share = self._share("unmodelled")
        cause = f"{percent(share)} of the {self.items} are unmodelled, and the totals leave them out."
        next_step = self._or_advice(f"A material may be missing: {self._find_more()}.")
        yield from self._finding(_grade(share, UNMODELLED), cause, "unmodelled", next_step)

    def fit(self) -> Iterator[Finding]:
        grade, poor, worst = (
            _grade(self.thresholds.misfit, self.limits),
            self.record["fit"]["poor"],
            self.record["fit"]["worst_pixel"],
        )
        if grade != GOOD:
            cause = f"The model misses the {self.items} by {self.thresholds.misfit:.0%} of their {self.measure}."
            next_step = f"Materials are missing: {self._find_more()}."
            if not self.is_extracted:
                next_step = "The library does not suit this scene: try another, or `endmembers='auto'`."
            yield from self._finding(grade, cause, "poor", self._or_advice(next_step))
        elif poor:
            share, limit = percent(poor["share"]), poor["above_rmse"]
            cause = f"The fit is poor in {share} of the {self.items} (RMSE above {limit:.2g})."
            where, (at_worst, pixel) = self._densest("poor") or {}, self._at(worst["row"], worst["column"])
            if self.record["cube"]["is_image"]:
                place = f"{self._in_words(where)} The worst is at {at_worst}."
            else:
                place = f"The worst is {at_worst}" + (f", '{worst['name']}'." if "name" in worst else ".")
            next_step = as_flags(self._or_advice(f"A material may be missing: {self._find_more()}."))
            yield Finding(DOUBTFUL, cause, place, next_step, where | {"worst": [pixel["rows"][0], pixel["columns"][0]]})

    def black(self) -> Iterator[Finding]:
        share = self._share("black")
        cause = f"{percent(share)} of the {self.items} are nearly all shade, so their fractions mean little."
        next_step = f"If that is water, {self._find_more()}. If it is shadow, leave it out with `mask`."
        yield from self._finding(_grade(share, BLACK), cause, "black", next_step)

    def error_bars(self) -> Iterator[Finding]:
        if "wide by material" not in self.tally.sums:
            return
        shares = self.tally.sums["wide by material"] / self.valid
        names = [self.record["materials"][i]["name"] for i in np.argsort(-shares) if shares[i] >= WIDE_BARS[0]]
        cause = (
            f"In {percent(shares.max())} of the {self.items}, the error bars of {some_of(names)} are at or near their "
            "cap, so they allow any fraction."
        )
        next_step = "Merge materials that are alike with `class_column`, or use spectra that are closer to the scene's."
        # One uncertain material spoils only its own map.
        grade = UNUSABLE if shares.min() >= WIDE_BARS[1] else DOUBTFUL if names else GOOD
        yield from self._finding(grade, cause, "wide", next_step)

    def endmembers(self) -> Iterator[Finding]:
        if not self.record["library"]["from_this_scene"] or self.valid < SMALL_SCENE:
            return
        library = self.model.library
        fewer = f"If it is no real material, try `endmembers={len(library) - 1}`."
        for name, origin, filled in zip(
            library.names, library.origins, self.tally.sums["filled"][self.model.class_of], strict=False
        ):
            if not len(origin.pixels):  # it was known
                continue
            # In a scene that follows the model, one pure pixel is enough if others are mostly that material too.
            support = max(origin.support, filled) if self.thresholds.misfit < NO_MISFIT else origin.support
            if 0 < support < FEW_PIXELS:
                cause = f"'{name}' rests on only {support} {items(self.record, support)}."
            elif origin.variation >= UNSTABLE_DEGREES:
                cause = f"'{name}' changes by {origin.variation:.0f}° between starts."
            else:
                continue
            place, where = self._at(*origin.pixels[0].tolist())
            yield Finding(DOUBTFUL, cause, f"The purest is at {place}.", as_flags(f"Look at it there. {fewer}"), where)

    def iterations(self) -> Iterator[Finding]:
        if gap := self.record["fit"].get("from_optimum"):
            share = gap["pixels"] / self.valid
            cause = f"The iterations end before {percent(share)} of the {self.items} reach the optimum."
            yield from self._finding(_grade(share, NOT_OPTIMAL), cause, None, "Leave `iterations` out.")
