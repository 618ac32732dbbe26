"""Make the page of a composite, which ``script/composite.js`` makes interactive."""

from dataclasses import replace

import numpy as np

from unmix.data.maps import Maps
from unmix.series.fractions import FractionSeries
from unmix.series.pages import sentences
from unmix.series.pages.courses import Courses, describe_rounding, page_step
from unmix.series.typical import DATES
from unmix.write.colours import MAGMA, MOST_SHOWN_MATERIALS, YEARS, legend_entries, shown_materials
from unmix.write.report import phrases
from unmix.write.report.layout import MapLayout
from unmix.write.report.packing import Payload
from unmix.write.report.payload import fraction_layers, grid_payload, picture_payload, ramp_layer, status_payload
from unmix.write.report.pictures import fraction_pictures, material_pictures
from unmix.write.scales import display_limit

NEVER_CLEAR = 1  # a pixel's status

# What the page holds of a pixel, in bytes
BYTES_PER_MATERIAL = 6  # the fraction, its error bar and its scatter
FURTHER_BYTES = 6  # the RMSE, the number of dates, the status and the largest material


def composite_page_step(series: FractionSeries) -> int:
    """Return the step between the rows and columns that the page holds."""
    material_count = min(len(series.materials), MOST_SHOWN_MATERIALS)
    return page_step(series.grid, BYTES_PER_MATERIAL * material_count + FURTHER_BYTES)


def composite_page(preview: Maps, series: FractionSeries, courses: Courses | None) -> bytes:
    """Return the page: each material's median fraction, how well each pixel is known, and any ``courses``."""
    record = preview.record
    shown = shown_materials(preview)
    without_dates = replace(preview, outputs=tuple(output for output in preview.outputs if output is not DATES))
    payload = {
        "grid": grid_payload(series.grid, preview.step, sentences.origin_of(series)),
        "notable": [],
        "layers": [*fraction_layers(without_dates, shown), *_certainty_layers(preview, shown)],
        **status_payload(np.where(preview.valid, 0, NEVER_CLEAR), {NEVER_CLEAR: "no scene is clear"}),
        **picture_payload(preview),
    }
    limits = sentences.describe_thinning(preview.step)
    if courses is not None:
        payload["course"] = courses.payload(shown)
        limits += [*courses.describe_limits(), *describe_rounding(payload["course"]["fractions"])]
    if len(shown) < len(preview.names):
        limits.append(f"Only the {len(shown)} most abundant materials are on this page.")

    table_notes = [phrases.describe_coverage(record)]
    if phrases.mentions_points(phrases.describe_findings(record)):
        table_notes.append(phrases.POINTS_EXPLAINED)
    layout = MapLayout.of(preview)
    legend = legend_entries(preview, phrases.shortened_distinctly(preview.names), with_unmodelled=False)
    return sentences.render_page(
        "composite",
        record,
        series,
        payload,
        sentences=[sentences.describe_composite(record)],
        table=[["Material", "Mean fraction", "Area"], *sentences.composite_table(record)],
        table_notes=table_notes,
        pictures=[
            *fraction_pictures(preview, legend),
            *material_pictures(layout, preview.abundances[..., shown], legend),
        ],
        layout_caption=layout.caption,
        limits=limits,
    )


def _certainty_layers(preview: Maps, shown: list[int]) -> list[Payload]:
    """Pack each pixel's number of clear dates and, if any pixel has several, the standard error of each fraction."""
    clear_dates = preview.layers["dates"]
    most_dates = float(np.nanmax(clear_dates, initial=1))
    layers = [ramp_layer("dates", "Clear dates", clear_dates, YEARS, (0, most_dates))]
    if most_dates > 1:
        errors = preview.layers["scatter"]
        names = phrases.shortened_distinctly(preview.names)
        ends = (0, display_limit(errors[..., shown]))
        layers += [ramp_layer("scatter", names[index], errors[..., index], MAGMA, ends) for index in shown]
    return layers
