"""What the page's script is given: the maps, the sketch of spectra, and the charts. Arrays go as base64."""

import base64
import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.data.grid import Grid, Window, apply
from unmix.data.maps import Maps
from unmix.prepare.screening.rules import STATUS_REASONS
from unmix.utils.arrays import Array, Floats
from unmix.write.colours import (
    MAGMA,
    MOST_FURTHER,
    UNMODELLED,
    display_limit,
    display_range,
    material_colours,
    output_values,
    shown_materials,
)
from unmix.write.report.images import dominant_materials, scene_image, source_pixels
from unmix.write.report.lines import band_axis, rmse_histogram, spectrum_lines, with_gaps
from unmix.write.report.phrases import shortened, told_apart
from unmix.write.report.sketch import PAGE_VALUES, Details

Payload = dict[str, Any]
LEVELS = 65534  # and one more for no value
NO_PIXEL, NO_MODEL, OTHER = 255, 254, 253
MOST_LINE_POINTS = 30_000
MOST_NAME_LETTERS, MOST_NAME_BYTES = 300, 1_200_000
WHITE, OTHER_COLOUR = "#ffffff", "#999999"


def payload(preview: Maps, details: Details, names: list[str]) -> Payload:
    """A table's spectra are one row of pixels. Each layer has the thinned pixels, and then the notable ones."""
    record, is_image = preview.record, preview.rmse.ndim == 2
    window, (height, width, _) = record["cube"]["window"] or {}, record["cube"]["shape"]
    shown, step = shown_materials(preview), _page_step(preview, names)
    kept = slice(None, None, 1 if is_image else step)
    notable = [own for key, own in details.notable.items() if key in (*shown, "best", "worst")]

    def held(name: str, values: Array) -> Array:
        thinned = values.reshape(preview.rmse.size, -1)[kept]
        joined = np.vstack([thinned, *(own.values[name] for own in notable)])
        return joined if values.ndim > preview.rmse.ndim else joined[:, 0]

    pixels = replace(preview, layers={name: held(name, values) for name, values in preview.layers.items()})
    status = details.status.ravel()[kept]
    rows, cols = preview.rmse.shape if is_image else (1, len(status))
    grid: Payload = {"rows": rows, "cols": cols, "step": step, "height": height, "width": width}
    grid |= {"top": window.get("row", 0), "left": window.get("column", 0)}
    content = {
        "grid": grid | (_placement(preview.grid, step) if is_image and preview.grid else {}),
        "notable": [{"row": int(own.row + grid["top"]), "col": int(own.col + grid["left"])} for own in notable],
        "layers": list(_layers(pixels, shown)),
        "status": _packed(status, "u1"),
        "reasons": {code.value: reason for code, reason in STATUS_REASONS.items()},
        "sketch": _sketch(preview, details),
        "charts": _charts(preview),
    }
    if is_image:
        return content | _pictures(preview)
    return content | {"names": [*names[kept], *(names[own.col] for own in notable)]}


def sample_names(preview: Maps) -> list[str]:
    labels = preview.labels or [f"spectrum {index + 1}" for index in range(preview.rmse.size)]
    return told_apart(labels, MOST_NAME_LETTERS)


def _page_step(preview: Maps, names: list[str]) -> int:
    """The page holds one row and column of an image in so many, or one spectrum of a table."""
    if preview.rmse.ndim == 2:
        return preview.step
    values = preview.rmse.size * (2 * len(shown_materials(preview)) + MOST_FURTHER)
    return math.ceil(max(values / PAGE_VALUES, len(json.dumps(names)) / MOST_NAME_BYTES))


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


def _quantised(values: Array) -> Payload:
    known = np.isfinite(values)
    least = float(values.min(where=known, initial=np.inf)) if known.any() else 0.0
    size = (float(values.max(where=known, initial=least)) - least) / LEVELS
    levels = np.where(known, np.rint((values.astype(np.float64) - least) / (size or 1)), LEVELS + 1)
    return {"least": least, "size": size, "levels": _packed(levels, "<u2")}


def _layers(preview: Maps, shown: list[int]) -> Iterator[Payload]:
    names, colours, bars = told_apart(preview.names), material_colours(preview.names), preview.uncertainty

    def layer(kind: str, name: str, values: Array, ramp: tuple[str, ...], ends: tuple[float, float]) -> Payload:
        return {"kind": kind, "name": name, "ramp": ramp, "ends": ends, **_quantised(values)}

    for index in shown:
        values = preview.abundances[..., index]
        ends = 0, _top_of_scale(float(np.nanmax(values, initial=0)))
        yield layer("fraction", names[index], values, (WHITE, colours[index]), ends)
    further = [
        (output, name, values)
        for output in preview.outputs
        if output.role in ("rmse", "quantity", "excess")
        or (output.role == "index" and len(output.bands) < MOST_FURTHER)
        for name, values in zip(output.band_names, np.moveaxis(output_values(preview, output), -1, 0), strict=True)
    ]
    for output, name, values in further[:MOST_FURTHER]:
        title = "RMSE" if output.role == "rmse" else f"{output.name}: {name}" if output.bands else name
        yield layer("other", shortened(title), values, MAGMA, display_range(output, values))
    if bars is not None:
        top = display_limit(bars[..., shown].ravel()[:: 1 + bars.size // 100_000])
        for index in shown:
            yield layer("deviation", names[index], bars[..., index], MAGMA, (0, top))


def _top_of_scale(largest: float) -> float:
    """A material that never fills half a pixel would be nearly white from 0 to 1.

    >>> _top_of_scale(0.034), _top_of_scale(0.7), _top_of_scale(1.03)
    (0.04, 1.0, 1.1)
    """
    if largest <= 0 or 0.5 < largest < 1.0005:
        return 1.0
    steps = math.pow(10, max(-math.floor(math.log10(largest)), 1))
    return math.ceil(round(largest * steps, 3)) / steps


def _pictures(preview: Maps) -> Payload:
    shown, colours, largest = shown_materials(preview), material_colours(preview.names), dominant_materials(preview)
    position = np.full(len(preview.names) + 1, OTHER)
    position[shown], position[-1] = np.arange(len(shown)), NO_MODEL
    numbers, picture = np.where(preview.valid, position[largest], NO_PIXEL), scene_image(preview)
    names = told_apart(preview.names)
    legend = {number: (names[index], colours[index]) for number, index in enumerate(shown)}
    legend |= {OTHER: ("another material", OTHER_COLOUR), NO_MODEL: ("unmodelled", UNMODELLED)}
    return {
        "dominant": _packed(numbers, "u1"),
        "legend": {number: legend[number] for number in np.unique(numbers).tolist() if number in legend},
        "picture": None if picture is None else _packed(picture[..., :3], "u1"),
        "sources": [{"colour": colour, "pixels": own.tolist()} for colour, own in source_pixels(preview)[:100]],
    }


def _placement(grid: Grid, step: int) -> Payload:
    """The transform or, under a lookup table, each pixel's place; and the metres in one unit across and down."""
    if grid.on_map.transform is None:
        return {}
    middle = Window(grid.shape[0] // 2, grid.shape[1] // 2, 1, 1)
    areas = grid.pixel_areas(grid.whole if grid.lookup else middle)
    metres = {} if areas is None else {"pixelMetres": float(np.sqrt(areas[areas > 0].mean()))}
    if grid.lookup:
        places = grid.locate(*np.mgrid[: grid.shape[0] : step, : grid.shape[1] : step])
        assert places is not None
        return {"places": [_quantised(places[..., axis]) for axis in (0, 1)], **metres}
    _, y = apply(grid.on_map.transform, np.array(middle.col + 0.5), np.array(middle.row + 0.5))
    cos_latitude = np.cos(np.radians(y)) if grid.crs and grid.crs.is_geographic else 1.0
    return {"transform": tuple(grid.on_map.transform)[:6], "cosLatitude": float(cos_latitude), **metres}


def _points(values: Floats) -> list[float | None]:
    return [float(f"{value:.5g}") if np.isfinite(value) else None for value in values.tolist()]


def _sketch(preview: Maps, details: Details) -> Payload:
    """``order`` gives the sketch's band at each point of a line, or null at a gap."""
    sketch, codes = details.sketch, details.codes
    bands, positions = preview.library.bands, np.full(preview.library.bands.count, np.nan)
    used = np.flatnonzero(preview.library.covered)
    held = used[sketch.bands]
    positions[used] = -1
    positions[held] = np.arange(len(held))
    x, order = with_gaps(bands, positions)
    # Bands that were only thinned out are no gaps, and a gap needs only one point.
    x, order = x[order != -1], order[order != -1]
    kept = np.isfinite(order) | np.append(False, np.isfinite(order[:-1]))
    examples = [
        {"label": own.label, "row": own.row, "col": own.col, "rmse": own.rmse}
        | {"spectrum": _points(own.observed[held]), "fit": _points(own.modelled[held])}
        for own in preview.examples
    ]
    return {
        "step": sketch.step,
        "cols": codes.shape[1],
        "bands": len(sketch.bands),
        "x": _points(x[kept]),
        "order": [None if np.isnan(own) else int(own) for own in order[kept]],
        "fitAxes": _packed(sketch.fit_axes, "<f4"),
        "residualAxes": None if sketch.residual_axes is None else _packed(sketch.residual_axes, "<f4"),
        "factors": _packed(codes["factors"] * details.unit, "<f4"),
        "fit": _packed(codes["fit"], "<i2"),
        "residual": _packed(codes["residual"], "i1"),
        "examples": examples,
    }


def _charts(preview: Maps) -> Payload:
    spectra, bands = spectrum_lines(preview), preview.library.bands
    every = 1 + len(spectra) * bands.count // MOST_LINE_POINTS
    lines = [
        {"colour": own.colour, "y": _points(own.y[::every]), "width": own.width, "dashed": own.is_dashed}
        for own in spectra
    ]
    shares, edges = rmse_histogram(preview, 60)
    return {
        "axis": band_axis(bands),
        "spectra": {"x": _points(spectra[0].x[::every]), "lines": lines},
        "errors": {"x": _points(edges.repeat(2)[1:-1]), "y": _points(shares.repeat(2))},
        "count": preview.record["count"],
    }
