"""What the page's script is given: the maps, the sketch of spectra, and the charts. Arrays go as base64."""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np

from unmix.core.arrays import Array, Floats
from unmix.data.grid import Grid, Window
from unmix.data.maps import Maps
from unmix.report.colours import (
    MAGMA,
    MOST_FURTHER,
    MOST_SHOWN,
    UNMODELLED,
    display_limit,
    display_range,
    material_colours,
    shown_materials,
    spectrum_colours,
)
from unmix.report.images import dominant_materials, scene_image
from unmix.report.lines import band_axis, rmse_histogram, spectra_by_material, with_gaps
from unmix.report.phrases import shortened
from unmix.report.sketch import Sketch

Payload = dict[str, Any]
LEVELS = 65534  # and one more for no value
NO_PIXEL, NO_MODEL, OTHER = 255, 254, 253
MOST_LINE_POINTS = 30_000
WHITE, OTHER_COLOUR = "#ffffff", "#999999"


def payload(preview: Maps, sketch: Sketch, codes: Array, unit: float) -> Payload:
    """A table's spectra are one row of pixels, of which the page has those in the sketch."""
    record, is_image = preview.record, preview.rmse.ndim == 2
    window, (height, width, _) = record["cube"]["window"] or {}, record["cube"]["shape"]
    step = preview.step if is_image else sketch.step
    rows, cols = preview.rmse.shape if is_image else codes.shape
    grid = {"rows": rows, "cols": cols, "step": step, "height": height, "width": width}
    grid |= {"top": window.get("row", 0), "left": window.get("column", 0)}
    content = {
        "grid": grid | (_placement(preview.grid, step) if is_image and preview.grid else {}),
        "layers": list(_layers(preview, slice(None, None, 1 if is_image else step))),
        "sketch": _sketch(preview, sketch, codes, unit),
        "charts": _charts(preview),
    }
    return content | (_pictures(preview) if is_image else {})


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


def _quantised(values: Array) -> Payload:
    known = np.isfinite(values)
    least = float(values.min(where=known, initial=np.inf)) if known.any() else 0.0
    size = (float(values.max(where=known, initial=least)) - least) / LEVELS
    levels = np.where(known, np.rint((values.astype(np.float64) - least) / (size or 1)), LEVELS + 1)
    return {"least": least, "size": size, "levels": _packed(levels, "<u2")}


def _layers(preview: Maps, kept: slice) -> Iterator[Payload]:
    shown, colours, bars = shown_materials(preview), material_colours(preview.names), preview.uncertainty

    def layer(kind: str, name: str, values: Array, ramp: tuple[str, ...], ends: tuple[float, float]) -> Payload:
        return {"kind": kind, "name": shortened(name), "ramp": ramp, "ends": ends, **_quantised(values[..., kept])}

    for index in shown:
        values = preview.abundances[..., index]
        # A material that never fills half a pixel would be nearly white from 0 to 1.
        most = float(np.nanmax(values, initial=0))
        top = 1.0 if most > 0.5 or most <= 0 else float(f"{most:.1g}")
        yield layer("fraction", preview.names[index], values, (WHITE, colours[index]), (0, top))
    further = [
        (output, name, preview.layers[output.name][..., band] if output.bands else preview.layers[output.name])
        for output in preview.outputs
        if output.role in ("rmse", "quantity", "excess")
        or (output.role == "index" and len(output.bands) < MOST_FURTHER)
        for band, name in enumerate(output.band_names)
    ]
    for output, name, values in further[:MOST_FURTHER]:
        title = "RMSE" if output.role == "rmse" else f"{output.name}: {name}" if output.bands else name
        values = np.where(values == output.nodata, np.nan, values)
        yield layer("other", title, values, MAGMA, display_range(output, values))
    if bars is not None:
        top = display_limit(bars[..., shown].ravel()[:: 1 + bars.size // 100_000])
        for index in shown:
            yield layer("deviation", preview.names[index], bars[..., index], MAGMA, (0, top))


def _pictures(preview: Maps) -> Payload:
    shown, colours, largest = shown_materials(preview), material_colours(preview.names), dominant_materials(preview)
    position = np.full(len(preview.names) + 1, OTHER)
    position[shown], position[-1] = np.arange(len(shown)), NO_MODEL
    numbers, picture = np.where(preview.valid, position[largest], NO_PIXEL), scene_image(preview)
    legend = {number: (shortened(preview.names[index]), colours[index]) for number, index in enumerate(shown)}
    legend |= {OTHER: ("another material", OTHER_COLOUR), NO_MODEL: ("unmodelled", UNMODELLED)}
    origins = preview.library.origins if preview.has_source_pixels else ()
    return {
        "dominant": _packed(numbers, "u1"),
        "legend": {number: legend[number] for number in np.unique(numbers).tolist() if number in legend},
        "picture": None if picture is None else _packed(picture[..., :3], "u1"),
        "sources": [
            {"colour": colour, "pixels": origin.pixels[:12].tolist()}
            for origin, colour in zip(origins[:100], spectrum_colours(preview), strict=False)
        ],
    }


def _placement(grid: Grid, step: int) -> Payload:
    """The transform or, under a lookup table, each pixel's place; and the metres in one unit across and down."""
    on_map, placement = grid.on_map, {}
    if on_map.transform is None:
        return {}
    if grid.lookup:
        places = grid.locate(*np.mgrid[: grid.shape[0] : step, : grid.shape[1] : step])
        assert places is not None
        placement["places"] = [_quantised(places[..., axis]) for axis in (0, 1)]
        areas = grid.pixel_areas(grid.whole)
        return placement | ({} if areas is None else {"pixelMetres": float(np.sqrt(areas[areas > 0].mean()))})
    middle = Window(grid.shape[0] // 2, grid.shape[1] // 2, 1, 1)
    area, centre = grid.pixel_areas(middle), grid.locate(np.array([middle.row]), np.array([middle.col]))
    assert centre is not None
    cos_latitude = np.cos(np.radians(centre[0, 1])) if grid.crs and grid.crs.is_geographic else 1.0
    metres = {} if area is None else {"pixelMetres": float(np.sqrt(area[0, 0]))}
    return {"transform": tuple(on_map.transform)[:6], "cosLatitude": float(cos_latitude), **metres}


def _points(values: Floats) -> list[float | None]:
    return [float(f"{value:.5g}") if np.isfinite(value) else None for value in values.tolist()]


def _sketch(preview: Maps, sketch: Sketch, codes: Array, unit: float) -> Payload:
    """``order`` gives the sketch's band at each point of a line, or null at a gap."""
    bands, positions = preview.library.bands, np.full(preview.library.bands.count, np.nan)
    used = np.flatnonzero(preview.library.covered)
    positions[used] = -1
    positions[used[sketch.bands]] = np.arange(len(sketch.bands))
    x, order = with_gaps(bands, positions)
    # Bands that were only thinned out are no gaps, and a gap needs only one point.
    x, order = x[order != -1], order[order != -1]
    kept = np.isfinite(order) | np.append(False, np.isfinite(order[:-1]))
    examples = [
        {"label": own.label, "row": own.row, "col": own.col, "rmse": own.rmse}
        | {
            name: _points(values[used[sketch.bands]])
            for name, values in (("spectrum", own.observed), ("fit", own.modelled))
        }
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
        "factors": _packed(codes["factors"] * unit, "<f4"),
        "fit": _packed(codes["fit"], "<i2"),
        "residual": _packed(codes["residual"], "i1"),
        "examples": examples,
    }


def _charts(preview: Maps) -> Payload:
    library, groups = preview.library, list(spectra_by_material(preview))
    spectra = [(colour, own, 1 if len(members) > 1 else 2, False) for colour, members in groups for own in members]
    matched = zip(library.origins[:MOST_SHOWN], spectrum_colours(preview), strict=False)
    spectra += [(colour, match.spectrum, 1, True) for origin, colour in matched for match in origin.matches[:1]]
    every = 1 + len(spectra) * library.bands.count // MOST_LINE_POINTS
    lines = [
        {"colour": colour, "y": _points(with_gaps(library.bands, own)[1][::every]), "width": width, "dashed": dashed}
        for colour, own, width, dashed in spectra
    ]
    shares, edges = rmse_histogram(preview, 60)
    return {
        "axis": band_axis(library.bands),
        "spectra": {"x": _points(with_gaps(library.bands, library.spectra[0])[0][::every]), "lines": lines},
        "errors": {"x": _points(edges.repeat(2)[1:-1]), "y": _points(shares.repeat(2))},
        "count": preview.record["count"],
    }
