"""Make a batch's own ``report.html``, which shows its scenes side by side and links to their pages."""

import io
import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import rasterio
from PIL import Image

from unmix.data.record import BatchRecord
from unmix.read.gdal import read_thinned
from unmix.results.run import Run
from unmix.series.scene_table import by_material, largest_first, material_names
from unmix.utils.errors import as_flags
from unmix.write.colours import MAGMA, WHITE, colours_by_name
from unmix.write.report import phrases
from unmix.write.report.figures.history import draw_history
from unmix.write.report.images import as_data_url, ramp_url
from unmix.write.report.sharing import for_sharing, path_shortener
from unmix.write.scales import round_to_digits
from unmix.write.templating import render, script_hash

MOST_MATERIALS = 12
MOST_LISTED_SCENES = 1000
MOST_DRAWN_SCENES = 100  # of a batch that is not a series; a series shows one date at a time, and can have more
MOST_DRAWN_DATES = 1000
MOST_EXPLAINED_SCENES = 10
MOST_EXPLAINED_DATES = 3
MOST_CAUSE_LETTERS = 500

RMSE_TOP_OVER_MEAN = 2.5  # the maps' scale ends at this multiple of the worst scene's mean RMSE
LARGEST_PICTURE_SIDE = 240
MOST_PICTURE_PIXELS = 3_500_000  # in all the pictures together, which take up to a byte for each pixel


class _Pictures(NamedTuple):
    """The small maps of the drawn scenes, as data URLs."""

    fractions: dict[str, dict[str, str]]
    """By material, and then by scene."""
    rmse: dict[str, str]
    """By scene."""


def batch_page(path: Path, record: BatchRecord, runs: dict[str, Run]) -> bytes:
    """Return the page that belongs at ``path``. The page stays the same as long as the record and the runs do."""
    title = _title(path, record)
    record = for_sharing(record)
    runs = {scene: replace(run, record=for_sharing(run.record)) for scene, run in runs.items()}

    names = material_names(runs.values())
    colours = colours_by_name(names)
    most_abundant = largest_first(runs.values())[:MOST_MATERIALS]
    shown_colours = {name: colours[name] for name in names if name in most_abundant}

    days = _days_of_series(runs)
    if days:
        runs = {scene: runs[scene] for scene in sorted(runs, key=lambda scene: days[scene])}
    mean_rmse = {scene: _mean_rmse(run) for scene, run in runs.items()}
    rmse_top = _top_of_rmse_scale(mean_rmse)
    drawn = _drawn_runs(runs, is_series=bool(days))
    explained = _explained_verdicts(runs, is_series=bool(days))
    grade_counts = Counter(run.record["verdict"]["grade"] for run in runs.values())
    causes = [runs[scene].record["verdict"]["cause"] for scene in explained]
    notes = [as_flags(note) for note in record.get("notes", [])]
    script = (files("unmix.write") / "templates" / "dates.js").read_text(encoding="utf-8")

    return render(
        "batch.html",
        title=title,
        record=record,
        phrases=phrases,
        runs=runs,
        labels=dict(zip(runs, phrases.shortened_distinctly(list(runs)), strict=True)),
        links=_links(runs, page_name=path.name),
        grade=_overall_grade(grade_counts, has_failures=bool(record["failed"]), is_series=bool(days)),
        tally=_describe_tally(grade_counts, record),
        failures=_failures(record),
        explained_scenes=explained,
        explains_points=phrases.mentions_points(notes + causes),
        notes=notes,
        days=days,
        history=_plot_history(runs, days, names) if days else None,
        listed_scenes=list(runs)[:MOST_LISTED_SCENES],
        colours=shown_colours,
        lists_everything=len(shown_colours) == len(names) and len(runs) <= MOST_LISTED_SCENES,
        mean_fractions={scene: by_material(run, "mean_abundance") for scene, run in runs.items()},
        mean_rmse=mean_rmse,
        drawn_count=len(drawn),
        pictures=_draw_scenes(path.parent, drawn, shown_colours, rmse_top),
        rmse_top=rmse_top,
        rmse_ramp=MAGMA,
        script=script,
        script_hash=script_hash(script),
    )


def _title(path: Path, record: BatchRecord) -> str:
    """Return the name of the batch's folder, unless that is the working folder, whose name was not typed."""
    shorten_paths = path_shortener(record["working_folder"])
    name = Path(shorten_paths(str(path))).parent.name
    return name if name else "Results"


def _days_of_series(runs: Mapping[str, Run]) -> dict[str, str]:
    """Return each scene's date if all the scenes have one and the dates differ. Otherwise return none."""
    days = {}
    for scene, run in runs.items():
        day = run.record["cube"].get("date")
        if not day:
            return {}
        days[scene] = day
    if len(set(days.values())) < 2:
        return {}
    return days


def _overall_grade(grade_counts: Counter[str], has_failures: bool, is_series: bool) -> str:
    """Return the worst grade of any scene. A series is only doubtful if fewer than half of its dates are unusable."""
    if has_failures:
        return "unusable"
    if grade_counts["unusable"]:
        if is_series and 2 * grade_counts["unusable"] < grade_counts.total():
            return "doubtful"
        return "unusable"
    if grade_counts["doubtful"]:
        return "doubtful"
    return "good"


def _describe_tally(grade_counts: Counter[str], record: BatchRecord) -> str:
    """Say how many scenes have each grade, how many have no clear pixel, and how many failed."""
    grades = [f"{grade_counts[grade]} {grade}" for grade in ("good", "doubtful", "unusable") if grade_counts[grade]]
    parts = [", ".join(grades)]
    if record["unclear"]:
        parts.append(f"{len(record['unclear'])} with no clear pixel")
    if record["failed"]:
        parts.append(f"{len(record['failed'])} failed")
    return "; ".join(parts)


def _failures(record: BatchRecord) -> dict[str, str]:
    """Return the cause of each failed scene, as the command would give it."""
    failures = list(record["failed"].items())[:MOST_LISTED_SCENES]
    return {scene: phrases.shortened(as_flags(cause), MOST_CAUSE_LETTERS) for scene, cause in failures}


def _explained_verdicts(runs: Mapping[str, Run], is_series: bool) -> list[str]:
    """Return the first scenes whose verdict is not good. The page gives the causes of those."""
    scenes = [scene for scene, run in runs.items() if run.record["verdict"]["grade"] != "good"]
    if is_series:
        return scenes[:MOST_EXPLAINED_DATES]
    return scenes[:MOST_EXPLAINED_SCENES]


def _links(runs: Mapping[str, Run], page_name: str) -> dict[str, str]:
    """Return the relative address of the page of each scene that has one."""
    return {
        scene: f"{quote(scene, errors='surrogateescape')}/{page_name}"
        for scene, run in runs.items()
        if page_name in run.record["files"]
    }


def _mean_rmse(run: Run) -> float:
    """Return a scene's mean RMSE, in reflectance if its unit is known."""
    return phrases.zero_if_none(run.record["fit"]["mean_rmse"]) / _reflectance_unit(run)


def _reflectance_unit(run: Run) -> float:
    """Return the value that stands for a reflectance of 1, which may differ between scenes. If unknown, it is 1."""
    unit = run.record["cube"]["reflectance_unit"]
    return unit if unit else 1


def _top_of_rmse_scale(mean_rmse: Mapping[str, float]) -> float:
    """Return the top of the colour scale that all scenes' maps of RMSE share."""
    top = round_to_digits(RMSE_TOP_OVER_MEAN * max(mean_rmse.values(), default=0), 2)
    if top == 0:
        return 1.0
    return top


def _drawn_runs(runs: Mapping[str, Run], is_series: bool) -> dict[str, Run]:
    """Choose the images to draw: dates from all over a series, or else the first scenes."""
    images = [(scene, run) for scene, run in runs.items() if run.record["cube"]["is_image"]]
    if is_series:
        step = max(math.ceil(len(images) / MOST_DRAWN_DATES), 1)
        return dict(images[::step])
    return dict(images[:MOST_DRAWN_SCENES])


def _draw_scenes(folder: Path, runs: Mapping[str, Run], colours: Mapping[str, str], rmse_top: float) -> _Pictures:
    """Draw each scene's map of RMSE, and its map of each material in ``colours``. Many maps are drawn smaller."""
    picture_count = max(len(runs) * (len(colours) + 1), 1)
    side = min(LARGEST_PICTURE_SIDE, math.isqrt(MOST_PICTURE_PIXELS // picture_count))

    pictures = _Pictures(fractions={name: {} for name in colours}, rmse={})
    for scene, run in runs.items():
        with suppress(rasterio.RasterioIOError):  # a map that was damaged after its run gets no picture
            fractions = read_thinned(folder / scene / "abundances.tif", side)
            for band, name in enumerate(material_names([run])):
                if name in colours:
                    pictures.fractions[name][scene] = ramp_url(fractions[band], (WHITE, colours[name]), top=1)
            rmse = read_thinned(folder / scene / "rmse.tif", side)[0] / _reflectance_unit(run)
            pictures.rmse[scene] = ramp_url(rmse, MAGMA, top=rmse_top)
    return pictures


def _plot_history(runs: Mapping[str, Run], days: Mapping[str, str], names: list[str]) -> str:
    """Plot each material's mean fraction against the date. The tiles of one date are weighted by their clear pixels."""
    dates = sorted(set(days.values()))
    row_of_date = {day: row for row, day in enumerate(dates)}
    totals = np.zeros((len(dates), len(names)))
    clear_pixels = np.zeros((len(dates), 1))
    for scene, run in runs.items():
        row = row_of_date[days[scene]]
        means = by_material(run, "mean_abundance")
        valid = run.record["pixels"]["valid"]
        totals[row] += np.multiply([phrases.zero_if_none(means[name]) for name in names], valid)
        clear_pixels[row] += valid

    mean_fractions = totals / np.maximum(clear_pixels, 1)
    figure = draw_history(
        "The mean of the clear pixels",
        days=[date.fromisoformat(day) for day in dates],
        fractions=dict(zip(names, mean_fractions.T, strict=True)),
    )
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130)
    return as_data_url(Image.open(file), format="png")
