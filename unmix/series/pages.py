"""Make the pages of a composite and of a change, and the sentences and tables that their commands also print.

Each page has a few sentences, a table, and galleries of maps. The maps of one gallery share a scale of colour.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from unmix.data.change_record import ChangeRecord, ComparedResults, Comparison
from unmix.data.maps import Maps
from unmix.data.record import RunRecord
from unmix.utils.arrays import Array
from unmix.utils.names import percent
from unmix.write.colours import LOST_TO_GAINED, MAGMA, WHITE, YEARS, material_colours, shown_materials
from unmix.write.report import phrases
from unmix.write.report.images import ramp_url
from unmix.write.scales import change_limit, display_limit
from unmix.write.templating import render

PAGE = "report.html"
PAGE_MAP_SIDE = 600  # in pixels; a larger map is thinned
MOST_MAPS = 12

POINTS_OF_CHANGE_EXPLAINED = (
    "Points are percentage points of a pixel's fraction: a fraction that grows from 30% to 36% gains 6 points."
)


class _Gallery(NamedTuple):
    """Some maps on one scale of colour. Each picture is a data URL, under its caption."""

    title: str
    pictures: dict[str, str]
    colours: Sequence[str]
    least: float
    most: float


def composite_page(title: str, preview: Maps) -> bytes:
    """Return a composite's page: each material's median fraction, and how well each pixel is known."""
    record = preview.record
    colours = material_colours(preview.names)
    shown = shown_materials(preview)[:MOST_MAPS]
    fraction_galleries = [
        _gallery(preview.names[index], {"": preview.abundances[..., index]}, (WHITE, colours[index]), least=0, most=1)
        for index in shown
    ]

    verdict = record.get("verdict")
    explanation = ""
    if verdict and phrases.mentions_points([verdict["cause"]]):
        explanation = phrases.POINTS_EXPLAINED
    return render(
        "maps.html",
        phrases=phrases,
        title=f"{title}: a composite",
        verdict=verdict,
        sentences=[describe_composite(record)],
        table=[["Material", "Mean", "Area"], *composite_table(record)],
        points_explanation=explanation,
        sections={
            "Where are the materials?": fraction_galleries,
            "How well is each pixel known?": _certainty_galleries(preview, shown),
        },
        version=record["version"],
    )


def describe_composite(record: RunRecord) -> str:
    """Say what a composite was made of, and how much of it has a result."""
    dates = record["composite"]["dates"]
    scene_count = record["composite"]["count"]
    if len(dates) == scene_count:
        source = _describe_period(dates)
    elif dates:
        source = f"{scene_count:,} scenes, of {_describe_period(dates)}"
    else:
        source = f"{scene_count:,} scenes"

    means = {output["name"]: output["mean"] for output in record["outputs"]}
    assert means["dates"] is not None
    mean_clear_dates = phrases.zero_if_none(means["dates"][0])
    share = percent(record["pixels"]["valid"] / record["pixels"]["total"])
    return (
        f"The median of {source}. {share} of the pixels have a result, "
        f"from {mean_clear_dates:.1f} clear dates on average."
    )


def composite_table(record: RunRecord) -> list[list[str]]:
    """Return a row for each listed material of a composite, with its name, mean fraction and area."""
    listed, _ = phrases.listed_materials(record)
    materials = [record["materials"][index] for index in listed]
    areas = phrases.format_areas([material["area_m2"] for material in materials])
    return [
        [phrases.shortened(material["name"]), percent(material["mean_abundance"]), area]
        for material, area in zip(materials, areas, strict=True)
    ]


def _certainty_galleries(preview: Maps, shown: list[int]) -> list[_Gallery]:
    """Draw each pixel's number of clear dates and, if any pixel has several, the standard error of each fraction."""
    clear_dates = preview.layers["dates"]
    most_dates = np.nanmax(clear_dates, initial=1)
    galleries = [_gallery("Clear dates", {"": clear_dates}, YEARS, least=0, most=most_dates)]
    if most_dates > 1:
        errors = preview.layers["scatter"]
        maps = {preview.names[index]: errors[..., index] for index in shown}
        title = "Standard error, from the dates' scatter"
        galleries.append(_gallery(title, maps, MAGMA, least=0, most=display_limit(errors)))
    return galleries


def change_page(title: str, record: ChangeRecord, maps: Mapping[str, Array]) -> bytes:
    """Return a change's page. ``maps`` holds its maps by name, each as (bands, rows, cols)."""
    names = {index: record["materials"][index]["name"] for index in _most_changed(record)}
    limit = change_limit(maps["change"])
    significant_changes = maps["change"] * np.abs(maps["significant"])

    sections = {}
    sections["What has changed?"] = [
        _change_gallery("Significant changes, from lost to gained", significant_changes, names, limit)
    ]
    if "when" in maps and np.isfinite(maps["when"]).any():
        sections["When did it change?"] = [_years_gallery(maps["when"])]
    sections["All differences"] = [_change_gallery("Whether significant or not", maps["change"], names, limit)]
    return render(
        "maps.html",
        phrases=phrases,
        title=f"{title}: change",
        verdict=None,
        sentences=describe_change(record),
        table=change_table(record),
        points_explanation=POINTS_OF_CHANGE_EXPLAINED,
        sections=sections,
        version=record["version"],
    )


def describe_change(record: ChangeRecord) -> list[str]:
    """Return sentences on what a change compared, and on anything that could mislead."""
    comparison = record["change"]
    share = percent(record["pixels"]["valid"] / record["pixels"]["total"])
    coverage = f"{share} of the pixels are compared."
    if "dates" in comparison:
        period = _describe_period(comparison["dates"])
        return [f"Each pixel's largest lasting change, apart from the seasons, in {period}.", coverage]

    before = _describe_compared_results(comparison["before"])
    after = _describe_compared_results(comparison["after"])
    return [f"From {before} to {after}.", coverage, *_cautions(comparison)]


def _describe_compared_results(compared: ComparedResults) -> str:
    """Name one side of a comparison, with its dates if they are known."""
    if not compared["dates"]:
        return compared["results"]
    return f"{compared['results']} ({_describe_period(compared['dates'])})"


def _cautions(comparison: Comparison) -> list[str]:
    """Return a sentence for each way in which the dates of two compared results could mislead."""
    dates_before = comparison["before"]["dates"]
    dates_after = comparison["after"]["dates"]
    cautions = []
    if dates_before and dates_after and dates_before[0] > dates_after[0]:
        cautions.append("The first result is the later one, so gains and losses run backwards in time.")
    if comparison["across_seasons"]:
        cautions.append("The times of year differ, so a change that most similar pixels share is treated as seasonal.")
    if len(dates_before) == 1 or len(dates_after) == 1:
        cautions.append("On a single date, a cloud that the mask has missed looks like change. Composites avoid that.")
    return cautions


def change_table(record: ChangeRecord) -> list[list[str]]:
    """Return headings and a row for each of the most changed materials. Only significant gains and losses count."""
    materials = [record["materials"][index] for index in _most_changed(record)]
    # Gains and losses are formatted together, so that they share a unit.
    areas = phrases.format_areas([item["gained_m2"] for item in materials] + [item["lost_m2"] for item in materials])
    gained_areas = areas[: len(materials)]
    lost_areas = areas[len(materials) :]

    rows = [["Material", "Mean change", "Gained in", "", "Lost in", ""]]
    for material, gained_area, lost_area in zip(materials, gained_areas, lost_areas, strict=True):
        name = phrases.shortened(material["name"])
        mean_change = f"{100 * material['mean_change']:+z.1f} points"
        gained_share = percent(material["gained_share"])
        lost_share = percent(material["lost_share"])
        rows.append([name, mean_change, gained_share, gained_area, lost_share, lost_area])
    return rows


def _most_changed(record: ChangeRecord) -> list[int]:
    """Return the positions of the materials that changed in the most pixels, in their own order."""
    changed_shares = np.array([material["gained_share"] + material["lost_share"] for material in record["materials"]])
    most_changed = np.argsort(-changed_shares, kind="stable")[:MOST_MAPS]
    return sorted(most_changed.tolist())


def _change_gallery(title: str, changes: Array, names: Mapping[int, str], limit: float) -> _Gallery:
    """Draw (materials, rows, cols) changes, for the materials whose positions are the keys of ``names``."""
    maps = {name: changes[index] for index, name in names.items()}
    return _gallery(title, maps, LOST_TO_GAINED, least=-limit, most=limit)


def _years_gallery(dates: Array) -> _Gallery:
    """Draw the (1, rows, cols) decimal years of the significant changes, on a scale of whole years."""
    known_dates = dates[np.isfinite(dates)]
    first_year = np.floor(known_dates.min())
    last_year = np.ceil(known_dates.max())
    return _gallery("The year of each significant change", {"": dates[0]}, YEARS, first_year, last_year)


def _gallery(title: str, maps: Mapping[str, Array], colours: Sequence[str], least: float, most: float) -> _Gallery:
    """Draw (rows, cols) maps through a ramp of colours from ``least`` to ``most``."""
    span = most - least
    if span == 0:
        span = 1
    pictures = {caption: ramp_url(values - least, colours, top=span) for caption, values in maps.items()}
    return _Gallery(title, pictures, colours, least, most)


def _describe_period(dates: Sequence[str]) -> str:
    """Give the number of some sorted dates with the first and the last, or else the only date."""
    if len(dates) > 1:
        return f"{len(dates):,} dates from {dates[0]} to {dates[-1]}"
    return "".join(dates)
