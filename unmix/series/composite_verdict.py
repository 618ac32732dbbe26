"""Judge a composite pixel by pixel, from the verdicts of the scenes that are clear there.

Dates outvote each other, as their fractions do. Tiles do not: each counts by its area.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from unmix.data.grid import Window
from unmix.data.record import VerdictRecord
from unmix.pipeline.verdict.findings import DOUBTFUL, GOOD, UNUSABLE
from unmix.pipeline.verdict.judging import ERROR_LIMITS, GRADES, LEAST_REPORTED_SHARE, SHARE_LIMITS, in_points
from unmix.results.results import Results
from unmix.series.fractions import FractionSeries, median_of_known
from unmix.utils.arrays import Array, Ints
from unmix.utils.names import percent, quote_names

VERDICT_BANDS = 2  # the rank of the grade, and the expected error


class JudgedSeries(FractionSeries):
    """A series whose scenes end in two more bands: the rank of their grade, and their expected error."""

    def read_scene(self, scene: Results, window: Window, further_outputs: Sequence[str] = ()) -> Array:
        """Read one scene, with its verdict in each pixel that has a result."""
        values = super().read_scene(scene, window, further_outputs)
        verdict = np.array([GRADES.index(_grade_of(scene)), expected_error_of(scene)], np.float32)
        return np.concatenate([values, verdict[:, None, None] + 0 * values[0]])

    def _band_count(self, further_outputs: Sequence[str]) -> int:
        """Count the bands that `read_scene` gives."""
        return super()._band_count(further_outputs) + VERDICT_BANDS


def _grade_of(scene: Results) -> str:
    """Return a scene's grade. A scene with no verdict is doubtful."""
    if "verdict" not in scene.record:
        return DOUBTFUL
    return scene.record["verdict"]["grade"]


def expected_error_of(scene: Results) -> float:
    """Return the error that a scene's verdict expects of a fraction, or NaN if it gives none."""
    error = None
    if "verdict" in scene.record:
        error = scene.record["verdict"].get("expected_error")
    if error is None:
        return np.nan
    return error


def expected_errors_in(values: Array) -> Array:
    """Return each pixel's median expected error, from the (dates, bands, rows, cols) values of a `JudgedSeries`."""
    return median_of_known(values[:, -1])


@dataclass
class GradeTally:
    """How many pixels of a composite have each of the `GRADES`, and the sum and the number of their expected errors."""

    pixels_by_grade: Ints = field(default_factory=lambda: np.zeros(len(GRADES), np.intp))
    error_sum: float = 0
    error_count: int = 0

    @classmethod
    def of(cls, values: Array) -> Self:
        """Count the (dates, bands, rows, cols) values of a `JudgedSeries`. A pixel has its middle date's grade."""
        ranks = median_of_known(values[:, -2])
        ranks = np.ceil(ranks[~np.isnan(ranks)]).astype(np.intp)
        errors = expected_errors_in(values)
        return cls(
            pixels_by_grade=np.bincount(ranks, minlength=len(GRADES)),
            error_sum=float(np.nansum(errors, dtype=float)),
            error_count=int(np.count_nonzero(~np.isnan(errors))),
        )

    def add(self, part: "GradeTally") -> None:
        """Add the totals of another part of the composite."""
        self.pixels_by_grade += part.pixels_by_grade
        self.error_sum += part.error_sum
        self.error_count += part.error_count


def judge_composite(tally: GradeTally, scenes: Sequence[Results]) -> VerdictRecord:
    """Grade a composite by the shares of its area that are doubtful and unusable, and by its mean expected error."""
    if not any("verdict" in scene.record for scene in scenes):
        cause = "No scene has a verdict, so the error of the fractions is not known."
        return {"grade": DOUBTFUL, "cause": cause, "next_step": "Unmix the scenes again.", "findings": []}

    shares = dict(zip(GRADES, tally.pixels_by_grade / max(tally.pixels_by_grade.sum(), 1), strict=True))
    grades = [SHARE_LIMITS.grade(shares[UNUSABLE])]
    if shares[DOUBTFUL] + shares[UNUSABLE] >= SHARE_LIMITS.unusable:
        grades.append(DOUBTFUL)

    cause, next_step = _describe_shares(shares, scenes)
    verdict: VerdictRecord = {"grade": GOOD, "cause": cause, "next_step": next_step, "findings": []}
    if tally.error_count:
        error = tally.error_sum / tally.error_count
        grades.append(ERROR_LIMITS.grade(error))
        verdict["expected_error"] = error
        verdict["cause"] = f"The scenes' verdicts expect a fraction to be off by {in_points(error)}. {cause}"
    verdict["grade"] = max(grades, key=GRADES.index)
    return verdict


def _describe_shares(shares: dict[str, float], scenes: Sequence[Results]) -> tuple[str, str]:
    """Say how much of the area is not good, and as the next step which scenes to look at."""
    poor_grades = [grade for grade in (UNUSABLE, DOUBTFUL) if shares[grade] >= LEAST_REPORTED_SHARE]
    if not poor_grades:
        return "Most of the scenes that show a pixel are good.", ""

    parts = [f"{grade} in {percent(shares[grade])}" for grade in poor_grades]
    poor_scenes = [scene for scene in scenes if _grade_of(scene) != GOOD]
    poor_scenes.sort(key=lambda scene: GRADES.index(_grade_of(scene)), reverse=True)
    names = quote_names([scene.title for scene in poor_scenes])
    return f"The scenes are {' and '.join(parts)} of the area.", f"Read the verdict of {names}."
