"""The pages of a composite and of a change: a table, and rows of maps on common scales."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unmix.data.maps import Maps
from unmix.utils.arrays import Array
from unmix.write.colours import (
    LOST_TO_GAINED,
    MAGMA,
    YEARS,
    change_limit,
    display_limit,
    material_colours,
    shown_materials,
)
from unmix.write.folder import Record
from unmix.write.report import phrases
from unmix.write.report.images import ramp_url
from unmix.write.templating import render

PAGE, SIDE, MOST_MAPS = "report.html", 600, 12


def period_of(dates: Sequence[str]) -> str:
    return f"{len(dates):,} dates from {dates[0]} to {dates[-1]}" if len(dates) > 1 else "".join(dates)


def composite_lead(record: Record) -> str:
    dates, scenes = record["composite"]["dates"], record["composite"]["count"]
    mean = next(own["mean"][0] for own in record["outputs"] if own["name"] == "dates")
    source = (
        period_of(dates)
        if len(dates) == scenes
        else ", of ".join(filter(None, [f"{scenes:,} scenes", period_of(dates)]))
    )
    share = phrases.percent(record["pixels"]["valid"] / record["pixels"]["total"])
    return f"The median of {source}. {share} of the pixels have a result, from {mean or 0:.1f} clear dates on average."


def composite_table(record: Record) -> list[list[str]]:
    listed = [record["materials"][index] for index in phrases.listed_materials(record)[0]]
    areas = phrases.areas([own["area_m2"] for own in listed])
    return [
        [phrases.shortened(own["name"]), phrases.percent(own["mean_abundance"]), area]
        for own, area in zip(listed, areas, strict=True)
    ]


def composite_page(title: str, preview: Maps) -> bytes:
    record, colours = dict(preview.record), material_colours(preview.names)
    shown, dates = shown_materials(preview)[:MOST_MAPS], preview.layers["dates"]
    top = display_limit(preview.layers["scatter"])
    galleries = [
        _gallery(preview.names[index], {"": preview.abundances[..., index]}, ("#ffffff", colours[index]), 0, 1)
        for index in shown
    ]
    errors = {preview.names[index]: preview.layers["scatter"][..., index] for index in shown}
    further = [_gallery("Clear dates", {"": dates}, YEARS, 0, np.nanmax(dates, initial=1))]
    further += [_gallery("Standard error, from their scatter", errors, MAGMA, 0, top)] * bool(
        np.nanmax(dates, initial=1) > 1
    )
    sections = {"Where are the materials?": galleries, "How well is each pixel known?": further}
    rows = [["Material", "Mean", "Area"], *composite_table(record)]
    verdict = record.get("verdict")
    return _page(f"{title}: a composite", [composite_lead(record)], verdict, rows, sections, record)


def change_lead(record: Record) -> list[str]:
    described, pixels = record["change"], record["pixels"]
    compared = f"{phrases.percent(pixels['valid'] / pixels['total'])} of the pixels are compared."
    if "dates" in described:
        return [
            f"Each pixel's largest lasting change, apart from the seasons, in {period_of(described['dates'])}.",
            compared,
        ]
    sides = [described["before"], described["after"]]
    before, after = (own["results"] + (f" ({period_of(own['dates'])})" if own["dates"] else "") for own in sides)
    lead = [f"From {before} to {after}.", compared]
    if all(own["dates"] for own in sides) and sides[0]["dates"][0] > sides[1]["dates"][0]:
        lead.append("The first is the later one, so gains and losses run backwards in time.")
    if described["across_seasons"]:
        lead.append("The times of year differ, so a change that most like pixels share is taken for the season.")
    if any(len(own["dates"]) == 1 for own in sides):
        lead.append("On a single date, a cloud that the mask has missed looks like change. Composites avoid that.")
    return lead


def _most_changed(record: Record) -> list[int]:
    shares = [own["gained_share"] + own["lost_share"] for own in record["materials"]]
    return sorted(np.argsort(np.negative(shares), kind="stable")[:MOST_MAPS].tolist())


def change_table(record: Record) -> list[list[str]]:
    """Shares and areas are those of the pixels whose change is significant."""
    listed = [record["materials"][index] for index in _most_changed(record)]
    areas = iter(phrases.areas([own[key] for own in listed for key in ("gained_m2", "lost_m2")]))
    rows = [["Material", "Mean change", "Gained in", "", "Lost in", ""]]
    for own in listed:
        gained, lost = (phrases.percent(own[key]) for key in ("gained_share", "lost_share"))
        mean = f"{100 * own['mean_change']:+z.1f} points"
        rows.append([phrases.shortened(own["name"]), mean, gained, next(areas), lost, next(areas)])
    return rows


def change_page(title: str, record: Record, maps: Mapping[str, Array]) -> bytes:
    names = {index: record["materials"][index]["name"] for index in _most_changed(record)}
    limit, kept = change_limit(maps["change"]), maps["change"] * np.abs(maps["significant"])

    def of_materials(values: Array, heading: str) -> list[dict[str, Any]]:
        return [_gallery(heading, {name: values[row] for row, name in names.items()}, LOST_TO_GAINED, -limit, limit)]

    sections = {"What has changed?": of_materials(kept, "Significant changes, from lost to gained")}
    if "when" in maps and len(years := maps["when"][np.isfinite(maps["when"])]):
        first, last = np.floor(years.min()), np.ceil(years.max())
        sections["When?"] = [_gallery("The year of each significant change", {"": maps["when"][0]}, YEARS, first, last)]
    sections["All differences"] = of_materials(maps["change"], "Whether significant or not")
    return _page(f"{title}: change", change_lead(record), None, change_table(record), sections, record)


def _gallery(
    title: str, maps: Mapping[str, Array], colours: Sequence[str], least: float, most: float
) -> dict[str, Any]:
    pictures = {name: ramp_url(values - least, colours, (most - least) or 1) for name, values in maps.items()}
    return {"title": title, "pictures": pictures, "colours": colours, "least": f"{least:g}", "most": f"{most:g}"}


def _page(title: str, lead: list[str], verdict: Any, rows: list[list[str]], sections: Any, record: Record) -> bytes:
    values = {"title": title, "lead": lead, "verdict": verdict, "rows": rows, "sections": sections}
    return render("maps.html", **values, version=record["version"], say=phrases)
