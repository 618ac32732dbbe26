"""Pack what the page's script needs: the maps, the sketch of the spectra, and the charts.

To the script, a table of spectra is an image of one row. The public functions also serve the other kinds of result.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from unmix.data.grid import Grid, Window, transform_points
from unmix.data.maps import Example, Maps
from unmix.data.outputs import Output
from unmix.prepare.screening.rules import STATUS_REASONS, Status
from unmix.utils.arrays import Array, Floats, Ints
from unmix.write.colours import (
    MAGMA,
    MOST_FURTHER_BANDS,
    NOT_LEFT_OUT,
    UNMODELLED,
    WHITE,
    material_colours,
    reason_colours,
    shown_materials,
)
from unmix.write.report.images import dominant_materials, scene_image, source_pixels
from unmix.write.report.lines import band_axis_label, rmse_histogram, spectrum_lines, with_gaps
from unmix.write.report.packing import Payload, as_list, pack, quantise
from unmix.write.report.phrases import shortened, shortened_distinctly
from unmix.write.report.sketch import MOST_PAGE_VALUES, NotablePixel, PageDetails, thinned_shape
from unmix.write.scales import display_limit, display_range, output_values

# The map of dominant materials has a byte for each pixel: the position among the shown materials, or one of these.
ANOTHER_MATERIAL = 253
NO_MODEL = 254
NO_PIXEL = 255
ANOTHER_MATERIAL_COLOUR = "#999999"

MOST_LINE_POINTS = 30_000
MOST_NAME_BYTES = 1_200_000
MOST_MARKED_ENDMEMBERS = 100
MOST_SCALE_VALUES = 100_000  # from which the error bars' scale is chosen


def page_payload(preview: Maps, details: PageDetails, spectrum_names: list[str]) -> Payload:
    """Pack a run's results. ``spectrum_names`` are those of a table's spectra, and an image has none."""
    is_image = preview.rmse.ndim == 2
    step = _page_step(preview, spectrum_names)
    # An image's preview is thinned already, but a table's is whole.
    kept = slice(None) if is_image else slice(None, None, step)

    shown = shown_materials(preview)
    notable = [pixel for key, pixel in details.notable.items() if key in (*shown, "best", "worst")]
    status = details.status.ravel()[kept]
    grid = _run_grid(preview, step)

    payload = {
        "grid": grid,
        "notable": [{"row": int(pixel.row + grid["top"]), "col": int(pixel.col + grid["left"])} for pixel in notable],
        "layers": fraction_layers(_held_pixels(preview, kept, notable), shown),
        **status_payload(status, {code.value: reason for code, reason in STATUS_REASONS.items()}),
        "sketch": _sketch(preview, details),
        "charts": _charts(preview),
    }
    if is_image:
        payload |= picture_payload(preview)
    else:
        payload["names"] = spectrum_names[kept] + [spectrum_names[pixel.col] for pixel in notable]
    return payload


def status_payload(status: Array, reasons: Mapping[int, str]) -> Payload:
    """Pack each pixel's status, the reason that each status gives for leaving a pixel out, and their map's legend."""
    payload: Payload = {"status": pack(status, "u1"), "reasons": reasons, "leftOut": None}
    counts = np.bincount(status.ravel())
    codes = [code for code in np.flatnonzero(counts).tolist() if code in reasons]
    if codes:
        legend = {Status.VALID.value: ("not left out", NOT_LEFT_OUT)}
        for code, colour in zip(codes, reason_colours([reasons[code] for code in codes]), strict=True):
            legend[code] = (reasons[code], colour)
        payload["leftOut"] = legend
    return payload


def _page_step(preview: Maps, spectrum_names: list[str]) -> int:
    """Return the step between the rows and columns of an image that the page holds, or between a table's spectra."""
    if preview.rmse.ndim == 2:
        return preview.step
    layer_count = 2 * len(shown_materials(preview)) + MOST_FURTHER_BANDS
    step_for_values = preview.rmse.size * layer_count / MOST_PAGE_VALUES
    step_for_names = len(json.dumps(spectrum_names)) / MOST_NAME_BYTES
    return math.ceil(max(step_for_values, step_for_names))


def _run_grid(preview: Maps, step: int) -> Payload:
    """Describe the pixels of a run's page, and the window of the cube that they stand for."""
    cube = preview.record["cube"]
    height, width, _ = cube["shape"]
    origin = (0, 0)
    if cube["window"]:
        origin = (cube["window"]["row"], cube["window"]["column"])
    grid = Grid((height, width))
    if preview.rmse.ndim == 2 and preview.grid:
        grid = preview.grid
    return grid_payload(grid, step, origin)


def grid_payload(grid: Grid, step: int, origin: tuple[int, int]) -> Payload:
    """Describe a grid of which the page holds one row and column in ``step``. It begins at ``origin`` in the cube."""
    rows, cols = thinned_shape(grid.shape, step)
    height, width = grid.shape
    top, left = origin
    sizes = {"rows": rows, "cols": cols, "step": step, "height": height, "width": width, "top": top, "left": left}
    return sizes | _placement(grid, step)


def _placement(grid: Grid, step: int) -> Payload:
    """Describe where a grid lies, by its transform or under a lookup table by each pixel, and its pixels' size."""
    transform = grid.on_map.transform
    if transform is None:
        return {}

    middle = Window(grid.shape[0] // 2, grid.shape[1] // 2, 1, 1)
    placement: Payload = {}
    if grid.lookup:
        rows, cols = np.mgrid[: grid.shape[0] : step, : grid.shape[1] : step]
        positions = grid.locate(rows, cols)
        assert positions is not None
        placement["places"] = [quantise(positions[..., 0]), quantise(positions[..., 1])]
        areas = grid.pixel_areas(grid.whole)
    else:
        placement["transform"] = tuple(transform)[:6]
        placement["cosLatitude"] = 1.0
        if grid.crs and grid.crs.is_geographic:  # a degree of longitude is shorter than one of latitude
            _, latitude = transform_points(transform, np.array(middle.col + 0.5), np.array(middle.row + 0.5))
            placement["cosLatitude"] = float(np.cos(np.radians(latitude)))
        areas = grid.pixel_areas(middle)

    if areas is not None:
        placement["pixelMetres"] = float(np.sqrt(areas[areas > 0].mean()))
    return placement


def _held_pixels(preview: Maps, kept: slice, notable: Sequence[NotablePixel]) -> Maps:
    """Return the results of the pixels that the page holds, as one list: the kept pixels, and then the notable ones."""
    layers = {}
    for name, values in preview.layers.items():
        kept_values = values.reshape(preview.rmse.size, -1)[kept]
        held_values = np.vstack([kept_values, *(pixel.values[name] for pixel in notable)])
        has_bands = values.ndim > preview.rmse.ndim
        layers[name] = held_values if has_bands else held_values[:, 0]
    return replace(preview, layers=layers)


def fraction_layers(pixels: Maps, shown: list[int]) -> list[Payload]:
    """Pack the layers of the page's map: the shown materials' fractions, further outputs, and any error bars."""
    names = shortened_distinctly(pixels.names)
    colours = material_colours(pixels.names)
    layers = []
    for index in shown:
        fractions = pixels.abundances[..., index]
        top = _top_of_fractions(float(np.nanmax(fractions, initial=0)))
        layers.append(ramp_layer("fraction", names[index], fractions, ramp=(WHITE, colours[index]), ends=(0, top)))

    for output, title, values in list(_further_bands(pixels))[:MOST_FURTHER_BANDS]:
        layers.append(ramp_layer("other", shortened(title), values, ramp=MAGMA, ends=display_range(output, values)))

    deviations = pixels.uncertainty
    if deviations is not None:
        top = display_limit(deviations[..., shown].ravel()[:: 1 + deviations.size // MOST_SCALE_VALUES])
        for index in shown:
            layers.append(ramp_layer("deviation", names[index], deviations[..., index], ramp=MAGMA, ends=(0, top)))
    return layers


def _further_bands(pixels: Maps) -> Iterator[tuple[Output, str, Floats]]:
    """Yield the output, title and values of each band that is worth a layer, apart from fractions and error bars."""
    for output in pixels.outputs:
        is_measure = output.role in ("rmse", "quantity", "excess")
        is_small_index = output.role == "index" and len(output.bands) < MOST_FURTHER_BANDS
        if not is_measure and not is_small_index:
            continue
        values = output_values(pixels, output)
        for band, band_name in enumerate(output.band_names):
            yield output, _band_title(output, band_name), values[..., band]


def _band_title(output: Output, band_name: str) -> str:
    """Name one band of an output for the menu of layers."""
    if output.role == "rmse":
        return "RMSE"
    if output.bands:
        return f"{output.name}: {band_name}"
    return band_name


def ramp_layer(kind: str, name: str, values: Array, ramp: tuple[str, ...], ends: tuple[float, float]) -> Payload:
    """Pack one layer, with its ramp of colours and the values at the ramp's ends."""
    return {"kind": kind, "name": name, "ramp": ramp, "ends": ends, **quantise(values)}


def _top_of_fractions(largest: float) -> float:
    """Return the top of a material's scale. One that never fills half a pixel would be nearly white from 0 to 1.

    >>> _top_of_fractions(0.034), _top_of_fractions(0.7), _top_of_fractions(1.03)
    (0.04, 1.0, 1.1)
    """
    if largest <= 0 or 0.5 < largest < 1.0005:
        return 1.0
    decimals = max(-math.floor(math.log10(largest)), 1)
    steps_per_unit = math.pow(10, decimals)
    return math.ceil(round(largest * steps_per_unit, 3)) / steps_per_unit


def picture_payload(preview: Maps) -> Payload:
    """Pack an image's map of dominant materials with its legend, the scene in colour, and the source pixels."""
    shown = shown_materials(preview)
    # The table has one more entry than there are materials, for the position -1 of an unmodelled pixel.
    code_of_material = np.full(len(preview.names) + 1, ANOTHER_MATERIAL)
    code_of_material[shown] = np.arange(len(shown))
    code_of_material[-1] = NO_MODEL
    codes = np.where(preview.valid, code_of_material[dominant_materials(preview)], NO_PIXEL)

    names = shortened_distinctly(preview.names)
    colours = material_colours(preview.names)
    legend = {code: (names[index], colours[index]) for code, index in enumerate(shown)}
    legend[ANOTHER_MATERIAL] = ("another material", ANOTHER_MATERIAL_COLOUR)
    legend[NO_MODEL] = ("unmodelled", UNMODELLED)

    scene = scene_image(preview)
    sources = source_pixels(preview)[:MOST_MARKED_ENDMEMBERS]
    return {
        "dominant": pack(codes, "u1"),
        "legend": {code: legend[code] for code in np.unique(codes).tolist() if code in legend},
        "picture": None if scene is None else pack(scene[..., :3], "u1"),
        "sources": [{"colour": colour, "pixels": pixels.tolist()} for colour, pixels in sources],
    }


def _sketch(preview: Maps, details: PageDetails) -> Payload:
    """Pack the sketch's codes and axes, and the whole spectra of the example pixels."""
    sketch = details.sketch
    codes = details.codes
    used_bands = np.flatnonzero(preview.library.covered)
    held_bands = used_bands[sketch.bands]
    x, order = _line_through_bands(preview, used_bands, held_bands)
    return {
        "step": sketch.step,
        "cols": codes.shape[1],
        "bands": len(sketch.bands),
        "x": x,
        "order": order,
        "fitAxes": pack(sketch.fit_axes, "<f4"),
        "residualAxes": None if sketch.residual_axes is None else pack(sketch.residual_axes, "<f4"),
        "factors": pack(codes["factors"] * details.unit, "<f4"),
        "fit": pack(codes["fit"], "<i2"),
        "residual": pack(codes["residual"], "i1"),
        "examples": [_example(example, held_bands) for example in preview.examples],
    }


def _line_through_bands(
    preview: Maps, used_bands: Ints, held_bands: Ints
) -> tuple[list[float | None], list[int | None]]:
    """Return each point's x in a spectrum's line, and which of the sketch's bands gives its y, or None at a gap."""
    thinned_out = -1
    bands = preview.library.bands
    sketch_positions = np.full(bands.count, np.nan)
    sketch_positions[used_bands] = thinned_out
    sketch_positions[held_bands] = np.arange(len(held_bands))
    x, order = with_gaps(bands, sketch_positions)

    # A band that was only thinned out makes no gap.
    x = x[order != thinned_out]
    order = order[order != thinned_out]

    # A gap needs only one point, which is the first after a held band.
    is_held = np.isfinite(order)
    follows_held = np.append(False, is_held[:-1])
    is_needed = is_held | follows_held
    return as_list(x[is_needed]), [None if np.isnan(band) else int(band) for band in order[is_needed]]


def _example(example: Example, held_bands: Ints) -> Payload:
    """Pack an example pixel, with its spectrum and fit on the sketch's bands."""
    return {
        "label": example.label,
        "row": example.row,
        "col": example.col,
        "rmse": example.rmse,
        "spectrum": as_list(example.observed[held_bands]),
        "fit": as_list(example.modelled[held_bands]),
    }


def _charts(preview: Maps) -> Payload:
    """Pack the materials' spectra, the outline of the histogram of errors, and any evidence for the count."""
    bands = preview.library.bands
    spectra = spectrum_lines(preview)
    step = 1 + len(spectra) * bands.count // MOST_LINE_POINTS
    lines = [
        {"colour": line.colour, "y": as_list(line.y[::step]), "width": line.width, "dashed": line.is_dashed}
        for line in spectra
    ]
    percentages, edges = rmse_histogram(preview, bins=60)
    return {
        "axis": band_axis_label(bands),
        "spectra": {"x": as_list(spectra[0].x[::step]), "lines": lines},
        # The outline has a point at each edge of each bar.
        "errors": {"x": as_list(edges.repeat(2)[1:-1]), "y": as_list(percentages.repeat(2))},
        "count": preview.record["count"],
    }
