"""``quicklook.png`` for an image. It is drawn with Pillow, since importing matplotlib takes as long as a small run."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unmix.core.arrays import Array
from unmix.data.maps import Maps
from unmix.report.colours import NO_DATA, legend_entries, material_colours, shown_materials
from unmix.report.fonts import text_and_font, usual_font
from unmix.report.images import dominant_image, ramp_image, scene_image
from unmix.report.layout import MapLayout
from unmix.report.lines import band_axis, spectra_by_material, with_gaps
from unmix.report.phrases import shortened

WIDTH, MARGIN, LINE, LETTER = 1400, 20, 34, 20
TALLEST_MAP, CHART_HEIGHT, CHART_LEFT = 620, 360, 100
INK, FRAME = "#222222", "#888888"


@cache
def _font(file: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, LETTER, layout_engine=ImageFont.Layout.BASIC)


class _Strips:
    """A picture that is put together from strips, each as wide as the whole."""

    def __init__(self) -> None:
        self.strips: list[Image.Image] = []

    def add(self, height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
        self.strips.append(strip := Image.new("RGB", (WIDTH, height), "white"))
        return strip, ImageDraw.Draw(strip)

    def joined(self) -> Image.Image:
        return Image.fromarray(np.concatenate(self.strips))  # type: ignore[arg-type]


def _write(
    draw: ImageDraw.ImageDraw, place: tuple[float, float], text: str, anchor: str = "lm", max_width: int = WIDTH
) -> None:
    words, font = text_and_font(text)
    most = len(words)
    while most > 4 and draw.textlength(shortened(words, most), _font(font or usual_font())) > max_width:
        most = min(most * 9 // 10, 200)
    draw.text(place, shortened(words, most), INK, _font(font or usual_font()), anchor)


def write_quicklook(path: Path, result: Maps) -> None:
    strips, layout, colours = _Strips(), MapLayout.of(result), material_colours(result.names)
    picture, shown = scene_image(result), shown_materials(result)
    overview = [] if picture is None else [("Scene", picture)]
    _add_maps(strips, layout, [*overview, ("Dominant material", dominant_image(result))])
    maps = [(result.names[i], ramp_image(result.abundances[..., i], ("#ffffff", colours[i]))) for i in shown]
    _add_maps(strips, layout, maps)
    _write(strips.add(LINE)[1], (WIDTH / 2, LINE / 2), "Fractions go from white at 0 to the full colour at 1.", "mm")
    _add_spectra(strips, result)
    _add_legend(strips, legend_entries(result, result.names, with_unmodelled=True))
    strips.joined().save(path, compress_level=1)


def map_picture(layout: MapLayout, image: Array, width: int, height: int) -> Image.Image:
    """A map on the colour of no data. A small one keeps its square pixels, and a large one is smoothed."""
    arranged = Image.fromarray(np.nan_to_num(layout.arrange(image)).astype(np.uint8))
    flat = Image.alpha_composite(Image.new("RGBA", arranged.size, NO_DATA), arranged).convert("RGB")
    return flat.resize((width, height), Image.Resampling.NEAREST if width > arranged.width else Image.Resampling.BOX)


def _add_maps(strips: _Strips, layout: MapLayout, maps: Sequence[tuple[str, Array]]) -> None:
    across = layout.across(len(maps), 4 if len(maps) <= 12 else 6)
    pitch = (WIDTH - MARGIN) // across
    width = max(min(pitch - MARGIN, int(TALLEST_MAP * layout.aspect)), 1)
    height = max(int(width / layout.aspect), 1)
    for start in range(0, len(maps), across):
        strip, draw = strips.add(LINE + height + MARGIN // 2)
        for index, (title, image) in enumerate(maps[start : start + across]):
            middle = (MARGIN + pitch) // 2 + index * pitch
            strip.paste(map_picture(layout, image, width, height), (left := middle - width // 2, LINE))
            draw.rectangle((left - 1, LINE - 1, left + width, LINE + height), outline=FRAME)
            _write(draw, (middle, LINE / 2), title, "mm", pitch - MARGIN)


def _ticks(low: float, high: float) -> Array:
    power = 10.0 ** np.floor(np.log10((high - low) / 5))
    step = power * next(size for size in (1, 2, 5, 10) if (high - low) / (size * power) <= 7)
    return np.asarray(np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0)


def _add_spectra(strips: _Strips, result: Maps) -> None:
    bands, (_, draw) = result.library.bands, strips.add(CHART_HEIGHT + MARGIN + 2 * LINE)
    lines = [(colour, *with_gaps(bands, own)) for colour, members in spectra_by_material(result) for own in members]
    x, y = (np.concatenate([line[axis] for line in lines]) for axis in (1, 2))
    (left, right), (low, high) = ((np.nanmin(own), max(np.nanmax(own), np.nanmin(own) + 1e-6)) for own in (x, y))
    bottom = MARGIN + CHART_HEIGHT

    def across(values: Array | float) -> Array:
        return np.asarray(CHART_LEFT + (values - left) / (right - left) * (WIDTH - CHART_LEFT - 2 * MARGIN))

    def down(values: Array | float) -> Array:
        return np.asarray(bottom - (values - low) / (high - low) * CHART_HEIGHT)

    for value in _ticks(low, high):
        draw.line((CHART_LEFT, float(down(value)), WIDTH - 2 * MARGIN, float(down(value))), "#e4e4e4")
        _write(draw, (CHART_LEFT - 10, float(down(value))), f"{value:.4g}", "rm")
    for value in _ticks(left, right):
        _write(draw, (float(across(value)), bottom + LINE * 0.6), f"{value:.5g}", "mm")
    _write(draw, ((WIDTH + CHART_LEFT) / 2, bottom + LINE * 1.4), band_axis(bands), "mm")
    for colour, x, y in lines:
        points = np.column_stack([across(x), down(y)])
        for part in np.split(points, np.flatnonzero(np.isnan(points).any(axis=1))):
            draw.line(
                part[np.isfinite(part).all(axis=1)].ravel().tolist(), colour, 3 if len(lines) <= 12 else 1, "curve"
            )


def _add_legend(strips: _Strips, entries: Sequence[tuple[str, str]]) -> None:
    across = min(len(entries), int(np.clip(100 // (max(len(name) for name, _ in entries) + 6), 2, 6)))
    pitch, draw = (WIDTH - CHART_LEFT) // across, strips.add(-(-len(entries) // across) * LINE + MARGIN)[1]
    for index, (name, colour) in enumerate(entries):
        left, middle = CHART_LEFT + index % across * pitch, (index // across + 0.5) * LINE
        draw.rectangle((left, middle - LETTER / 2, left + LETTER, middle + LETTER / 2), colour)
        _write(draw, (left + 1.4 * LETTER, middle), name, max_width=pitch - 2 * LETTER)
