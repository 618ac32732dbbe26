"""The error to expect of a run, its grade, and each finding with its cause, its place and the next step."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from unmix.data.grid import Grid
from unmix.data.library import spectral_angles
from unmix.endmembers.extract import FEW_PIXELS
from unmix.models.base import FittedModel
from unmix.models.misfit import brightness
from unmix.models.sparse import UNIDENTIFIED
from unmix.pipeline.verdict.tally import Tally
from unmix.pipeline.verdict.thresholds import FitThresholds
from unmix.utils.errors import as_flags
from unmix.utils.names import items, percent, some_of
from unmix.write.folder import Record

GOOD, DOUBTFUL, UNUSABLE = GRADES = ("good", "doubtful", "unusable")
# From where a finding is doubtful, and from where unusable.
EXPECTED_ERROR = (0.10, 0.25)
# Beyond these, the error bars themselves are in doubt.
MISFIT = (0.10, 0.20)  # beyond the noise, of the scene's brightness
FEATURE_MISFIT = (0.45, 0.65)  # the same under a transform, of its features
SHARE = (0.10, 0.50)  # of the pixels, whose fractions mean little
NO_MISFIT, LEAST_SHARE = 0.005, 0.01
UNSTABLE_DEGREES, SAME_DEGREES = 10.0, 2.0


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
    """The expected error with the gravest finding, and the list of all. ``record`` is complete up to its fit."""
    judged, expected = _Judge(record, model, grid, tally, thresholds), float(thresholds.expected_errors.mean())
    of_the_fit = (judged.missing, judged.unidentified, judged.unmodelled, judged.fit, judged.black)
    checks = (*of_the_fit, judged.one_material, judged.error_bars, judged.endmembers, judged.iterations)
    findings = sorted((finding for check in checks for finding in check()), key=lambda f: -GRADES.index(f.grade))
    fit = "down to the noise"
    if thresholds.misfit >= NO_MISFIT:
        fit = f"to within {thresholds.misfit:.1%} of their {judged.measure}"
    first = findings[0] if findings else Finding(GOOD, f"The model fits the {items(record)} {fit}.", "", "")
    lead = f"Expect a fraction to be off by {in_points(expected)}; only known fractions can confirm that."
    if learnt := model.details.get("learning"):
        lead = f"Expect a fraction to be off by {in_points(expected)}, going by {learnt['samples']:,} known samples."
    if first.grade != _grade(expected, EXPECTED_ERROR):
        lead = f"The error bars give {in_points(expected)} for a fraction, but here the error may be far larger."
    found = {"cause": f"{lead} {first.cause}", "findings": list(map(asdict, findings))}
    return {"expected_error": expected} | asdict(first) | found


def in_points(error: float) -> str:
    """
    >>> in_points(0.064), in_points(0.012), in_points(0.002)
    ('about 6 points', 'about 1 point', 'under 1 point')
    """
    points = round(100 * error)
    return "under 1 point" if error < 0.01 else f"about {points} point{'s' * (points > 1)}"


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

    def _of_pixels(self, mark: str, cause: str, next_step: str) -> Iterator[Finding]:
        """``cause`` follows the share of the pixels that have some mark."""
        if (share := self._share(mark)) >= LEAST_SHARE:
            where, cause = self._densest(mark), f"{percent(share)} of the {self.items} {cause}"
            yield Finding(_grade(share, SHARE), cause, self._in_words(where), as_flags(next_step), where)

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

    def _for_poor_fit(self, otherwise: str) -> str:
        first = self.thresholds.cause or (
            "Look for cloud, haze or bad bands." if self.record["cube"]["is_image"] else ""
        )
        advice = f" Or {self.model.advice}." if self.model.advice else ""
        return as_flags(f"{first} Otherwise {otherwise}{advice}" if first else f"Perhaps {otherwise}{advice}")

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
            yield Finding(_grade(missing.share, SHARE), cause, f"An example is at {place}.", next_step, where)

    def unidentified(self) -> Iterator[Finding]:
        names = self.model.details.get(UNIDENTIFIED, ())
        share = sum(own["mean_abundance"] or 0 for own in self.record["materials"] if own["name"] in names)
        if share >= LEAST_SHARE:
            cause = f"{percent(share)} is unidentified: other spectra of the library fit about as well as those chosen."
            yield Finding(
                _grade(share, SHARE), cause, "", as_flags("Name the materials that you expect with `select`.")
            )

    def unmodelled(self) -> Iterator[Finding]:
        next_step = self._for_poor_fit(f"a material is missing: {self._find_more()}.")
        yield from self._of_pixels("unmodelled", "are unmodelled, and the totals leave them out.", next_step)

    def fit(self) -> Iterator[Finding]:
        poor, worst = self.record["fit"]["poor"], self.record["fit"]["worst_pixel"]
        where, lacking = self._densest("poor"), f"a material is missing: {self._find_more()}."
        if (grade := _grade(self.thresholds.misfit, self.limits)) != GOOD:
            cause = f"The model misses the {self.items} by {self.thresholds.misfit:.0%} of their {self.measure}."
            if not self.is_extracted:
                lacking = "the library does not suit this scene: try another, or `endmembers='auto'`."
            yield Finding(grade, cause, self._in_words(where), self._for_poor_fit(lacking), where)
        elif poor:
            share, limit = percent(poor["share"]), poor["above_rmse"]
            cause = f"The fit is poor in {share} of the {self.items} (RMSE above {limit:.2g})."
            at_worst, pixel = self._at(worst["row"], worst["column"])
            if self.record["cube"]["is_image"]:
                place = f"{self._in_words(where)} The worst is at {at_worst}."
            else:
                place = f"The worst is {at_worst}" + (f", '{worst['name']}'." if "name" in worst else ".")
            where = (where or {}) | {"worst": [pixel["rows"][0], pixel["columns"][0]]}
            yield Finding(_grade(poor["share"], SHARE), cause, place, self._for_poor_fit(lacking), where)

    def black(self) -> Iterator[Finding]:
        next_step = f"If that is shadow, leave it out with `mask`. If it is water, {self._find_more()}."
        yield from self._of_pixels("black", "are nearly all shade, so their fractions mean little.", next_step)

    def error_bars(self) -> Iterator[Finding]:
        errors = self.thresholds.expected_errors
        if (grade := _grade(errors.mean(), EXPECTED_ERROR)) == GOOD and errors.max() < EXPECTED_ERROR[1]:
            return
        name = self.record["materials"][min(int(errors.argmax()), len(self.record["materials"]) - 1)]["name"]
        cause = f"The least certain is '{name}', at {in_points(errors.max())}."
        next_step = "Merge materials that are alike with `rename`, or use spectra that are closer to the scene's."
        if "learning" in self.model.details:
            next_step = "More known samples, spread over all kinds of ground, would help most."
        elif (times := self.model.details.get("misfit_to_library", 0)) > 1:
            cause += f" The library fits the scene {times:.1f} times as badly as it fits itself."
            next_step = "Use spectra from this scene, or from the same season and sensor."
        elif self.is_extracted:
            next_step = "If no pixel is pure, try `extractor='minvol'`; or give the materials' own spectra."
        yield Finding(grade, cause, "", as_flags(next_step))

    def one_material(self) -> Iterator[Finding]:
        """Extracted endmembers whose shapes differ by little more than noise."""
        library = self.model.library
        if not self.record["library"]["from_this_scene"] or len(library) < 2:
            return
        spectra = library.spectra[:, library.covered]
        levels, angles = brightness(spectra), spectral_angles(spectra, spectra)
        by_noise = np.degrees(2 * self.thresholds.noise / np.maximum(np.maximum.outer(levels, levels), 1e-300))
        is_same = (angles < np.maximum(SAME_DEGREES, by_noise)) & ~np.eye(len(library), dtype=bool)
        if is_same.any():
            row = int(is_same.sum(axis=1).argmax())
            names = [name for index, name in enumerate(library.names) if index == row or is_same[row, index]]
            cause = (
                f"{some_of(names)} differ by at most {angles[row, is_same[row]].max():.1f}° in shape, so they are "
                "probably one material."
            )
            yield Finding(DOUBTFUL, cause, "", as_flags(f"Try `endmembers={len(library) - len(names) + 1}`."))

    def endmembers(self) -> Iterator[Finding]:
        if not self.record["library"]["from_this_scene"] or self.valid < FEW_PIXELS**2:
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
            yield Finding(GOOD, cause, f"The purest is at {place}.", as_flags(f"Look at it there. {fewer}"), where)

    def iterations(self) -> Iterator[Finding]:
        if gap := self.record["fit"].get("from_optimum"):
            share = gap["pixels"] / self.valid
            cause = f"The iterations end before {percent(share)} of the {self.items} reach the optimum."
            if share >= LEAST_SHARE:
                yield Finding(GOOD if share < SHARE[0] else DOUBTFUL, cause, "", as_flags("Leave `iterations` out."))
