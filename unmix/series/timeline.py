"""Sum up a batch for its page and for the terminal: its verdict and, for a series, its dates and its seasons."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np

from unmix.data.record import BatchRecord
from unmix.pipeline.verdict.findings import DOUBTFUL, GOOD, UNUSABLE
from unmix.pipeline.verdict.judging import GRADES
from unmix.results.results import open_results
from unmix.results.run import Run
from unmix.results.scene_list import SceneList
from unmix.series.scene_table import by_material
from unmix.utils.errors import UnmixError
from unmix.write.report.phrases import zero_if_none

NOTHING_CLEAR = "nothing clear"
SEASONS = ("Dec–Feb", "Mar–May", "Jun–Aug", "Sep–Nov")
SEASONS_EXPLAINED = (
    "A season's figure is the median of its dates, each weighted by its clear pixels. Unusable dates do not count."
)


class DateSummary(NamedTuple):
    """One date of a series, with all its tiles together."""

    day: date
    grade: str
    """The worst of its scenes' grades, or `NOTHING_CLEAR`."""
    clear_pixels: int
    clear_share: float
    means: Mapping[str, float]
    """Each material's mean fraction over the clear pixels."""


class Season(NamedTuple):
    """The typical mean fractions of three months. December counts with the year that follows it."""

    year: int
    quarter: int
    """The position among `SEASONS`."""
    dates: list[DateSummary]
    means: Mapping[str, float]

    @property
    def middle(self) -> date:
        """The mean of the season's days, each weighted by its clear pixels."""
        days = [summary.day.toordinal() for summary in self.dates]
        return date.fromordinal(round(np.average(days, weights=[summary.clear_pixels for summary in self.dates])))


def open_series(record: BatchRecord, runs: Mapping[str, Run]) -> SceneList | None:
    """Open a batch's scenes if they are dated images of one place. A scene that has been damaged is left out."""
    if not all(run.record["cube"].get("date") and run.record["cube"]["is_image"] for run in runs.values()):
        return None
    scenes = []
    for name, run in runs.items():
        with suppress(UnmixError):
            scenes.append(open_results(run.folder, name))

    unclear = {name: date.fromisoformat(scene["date"]) for name, scene in record["unclear"].items()}
    scene_list = SceneList(scenes, unclear)
    if scenes and scene_list.is_series:
        return scene_list
    return None


def summarise_dates(record: BatchRecord, runs: Mapping[str, Run], materials: Sequence[str]) -> list[DateSummary]:
    """Return a summary of each date of a series, in the order of time. Dates with nothing clear are among them."""
    runs_by_day: dict[str, list[Run]] = {scene["date"]: [] for scene in record["unclear"].values()}
    for run in runs.values():
        runs_by_day.setdefault(str(run.record["cube"]["date"]), []).append(run)
    return [_summarise_date(date.fromisoformat(day), runs_by_day[day], materials) for day in sorted(runs_by_day)]


def _summarise_date(day: date, runs: Sequence[Run], materials: Sequence[str]) -> DateSummary:
    """Join the tiles of one date, each weighted by its clear pixels."""
    clear_pixels = [run.record["pixels"]["valid"] for run in runs]
    if not sum(clear_pixels):
        return DateSummary(day, NOTHING_CLEAR, clear_pixels=0, clear_share=0, means={})

    means_of_tiles = [by_material(run, "mean_abundance") for run in runs]
    means = {}
    for material in materials:
        fractions = [zero_if_none(tile[material]) for tile in means_of_tiles]
        means[material] = float(np.average(fractions, weights=clear_pixels))
    grade = max((run.record["verdict"]["grade"] for run in runs), key=GRADES.index)
    all_pixels = sum(run.record["pixels"]["total"] for run in runs)
    return DateSummary(day, grade, sum(clear_pixels), sum(clear_pixels) / all_pixels, means)


def summarise_seasons(dates: Iterable[DateSummary]) -> list[Season]:
    """Return the figures of each season that has a usable date, in the order of the dates."""
    dates_by_season = defaultdict(list)
    for summary in dates:
        if summary.grade in (GOOD, DOUBTFUL):
            # Months count from 1, so December falls to the next year.
            year, month = divmod(12 * summary.day.year + summary.day.month, 12)
            dates_by_season[year, month // 3].append(summary)

    seasons = []
    for (year, quarter), members in dates_by_season.items():
        weights = [summary.clear_pixels for summary in members]
        means = {}
        for material in members[0].means:
            means[material] = _weighted_median([summary.means[material] for summary in members], weights)
        seasons.append(Season(year, quarter, members, means))
    return seasons


def _weighted_median(values: Sequence[float], weights: Sequence[int]) -> float:
    """Return the value with half the weight on either side. A cloud that a mask has missed does not move it.

    >>> _weighted_median([0.2, 0.8, 0.9], [1, 50, 10]), _weighted_median([0.25, 0.75], [3, 3])
    (0.8, 0.5)
    """
    order = np.argsort(values)
    totals = np.cumsum(np.take(weights, order))
    lower = order[np.searchsorted(totals, totals[-1] / 2, side="left")]
    upper = order[np.searchsorted(totals, totals[-1] / 2, side="right")]
    return (values[int(lower)] + values[int(upper)]) / 2


def describe_dates(dates: Sequence[DateSummary]) -> str:
    """Give the number of a series' dates, its first and last, and how clear they are."""
    mean_share = np.mean([summary.clear_share for summary in dates])
    return f"{len(dates):,} dates from {dates[0].day} to {dates[-1].day}, which are {mean_share:.0%} clear on average"


def overall_grade(record: BatchRecord, runs: Mapping[str, Run], is_series: bool) -> str:
    """Return the worst grade of any scene. A series is only doubtful if fewer than half of its dates are unusable."""
    counts = _count_grades(runs)
    if record["failed"] or not runs:
        return UNUSABLE
    if is_series and 0 < 2 * counts[UNUSABLE] < counts.total():
        return DOUBTFUL
    return max(counts, key=GRADES.index)


def describe_grades(record: BatchRecord, runs: Mapping[str, Run]) -> str:
    """Say how many scenes have each grade, how many have no clear pixel, and how many failed."""
    counts = _count_grades(runs)
    parts = [", ".join(f"{counts[grade]} {grade}" for grade in GRADES if counts[grade])]
    if record["unclear"]:
        parts.append(f"{len(record['unclear'])} with no clear pixel")
    if record["failed"]:
        parts.append(f"{len(record['failed'])} failed")
    return "; ".join(part for part in parts if part)


def _count_grades(runs: Mapping[str, Run]) -> Counter[str]:
    """Count the scenes of each grade."""
    return Counter(run.record["verdict"]["grade"] for run in runs.values())


def worst_scenes(runs: Mapping[str, Run]) -> list[str]:
    """List the scenes that are not good: by their grade, and then from the largest expected error down."""

    def gravity(scene: str) -> tuple[int, float]:
        """Return a key that is larger for a worse scene."""
        verdict = runs[scene].record["verdict"]
        return GRADES.index(verdict["grade"]), zero_if_none(verdict.get("expected_error"))

    scenes = [scene for scene, run in runs.items() if run.record["verdict"]["grade"] != GOOD]
    return sorted(scenes, key=gravity, reverse=True)


def clear_share(run: Run) -> float:
    """Return the share of a scene's pixels that are clear."""
    return run.record["pixels"]["valid"] / run.record["pixels"]["total"]
