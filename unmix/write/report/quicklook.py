"""``quicklook.png`` for an image. It is drawn with Pillow, since importing matplotlib takes as long as a small run."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unmix.data.maps import Maps
from unmix.utils.arrays import Array
from unmix.write.colours import NO_DATA, legend_entries, material_colours, shown_materials
from unmix.write.report.fonts import text_and_font, usual_font
from unmix.write.report.images import dominant_image, ramp_image, scene_image
from unmix.write.report.layout import MapLayout
from unmix.write.report.lines import band_axis, spectrum_lines
from unmix.write.report.phrases import shortened

WIDTH, MARGIN, LINE, LETTER = 1400, 20, 34, 20
TALLEST_MAP, CHART_HEIGHT, CHART_LEFT = 620, 360, 100
INK, FRAME = "#222222", "#888888"


@cache
def _font(file: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, LETTER, layout_engine=ImageFont.Layout.BASIC)


def _strip(height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    """The picture is put together from strips, each as wide as the whole."""
    strip = Image.new("RGB", (WIDTH, height), "white")
    return strip, ImageDraw.Draw(strip)


def _write(
    draw: ImageDraw.ImageDraw, place: tuple[float, float], text: str, anchor: str = "lm", max_width: int = WIDTH
) -> None:
    words, font = text_and_font(text)
    most = len(words)
    while most > 4 and draw.textlength(shortened(words, most), _font(font or usual_font())) > max_width:
        most = min(most * 9 // 10, 200)
    draw.text(place, shortened(words, most), INK, _font(font or usual_font()), anchor)


def quicklook_picture(result: Maps) -> Image.Image:
    layout, colours = MapLayout.of(result), material_colours(result.names)
    picture, shown = scene_image(result), shown_materials(result)
    overview = [*([] if picture is None else [("Scene", picture)]), ("Dominant material", dominant_image(result))]
    maps = [(result.names[i], ramp_image(result.abundances[..., i], ("#ffffff", colours[i]))) for i in shown]
    caption, draw = _strip(LINE)
    _write(draw, (WIDTH / 2, LINE / 2), "Fractions go from white at 0 to the full colour at 1.", "mm")
    strips = [*_maps(layout, overview), *_maps(layout, maps), caption, _spectra(result), _legend(result)]
    return Image.fromarray(np.concatenate(strips))  # type: ignore[arg-type]


def map_picture(layout: MapLayout, image: Array, width: int, height: int) -> Image.Image:
    """A map on the colour of no data. A small one keeps its square pixels, and a large one is smoothed."""
    arranged = Image.fromarray(layout.arrange(image))
    flat = Image.alpha_composite(Image.new("RGBA", arranged.size, NO_DATA), arranged).convert("RGB")
    return flat.resize((width, height), Image.Resampling.NEAREST if width > arranged.width else Image.Resampling.BOX)


def _maps(layout: MapLayout, maps: Sequence[tuple[str, Array]]) -> Iterator[Image.Image]:
    across = layout.across(len(maps))
    pitch = (WIDTH - MARGIN) // across
    width = max(min(pitch - MARGIN, int(TALLEST_MAP * layout.aspect)), 1)
    height = max(int(width / layout.aspect), 1)
    for start in range(0, len(maps), across):
        strip, draw = _strip(LINE + height + MARGIN // 2)
        for index, (title, image) in enumerate(maps[start : start + across]):
            middle = (MARGIN + pitch) // 2 + index * pitch
            strip.paste(map_picture(layout, image, width, height), (left := middle - width // 2, LINE))
            draw.rectangle((left - 1, LINE - 1, left + width, LINE + height), outline=FRAME)
            _write(draw, (middle, LINE / 2), title, "mm", pitch - MARGIN)
        yield strip


def _ticks(low: float, high: float) -> Array:
    power = 10.0 ** np.floor(np.log10((high - low) / 5))
    step = power * next(size for size in (1, 2, 5, 10) if (high - low) / (size * power) <= 7)
    return np.asarray(np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0)


def _spectra(result: Maps) -> Image.Image:
    strip, draw = _strip(CHART_HEIGHT + MARGIN + 2 * LINE)
    lines = [line for line in spectrum_lines(result) if not line.is_dashed]
    x, y = lines[0].x, np.concatenate([line.y for line in lines])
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
    _write(draw, ((WIDTH + CHART_LEFT) / 2, bottom + LINE * 1.4), band_axis(result.library.bands), "mm")
    thickness = 3 if len(lines) <= 12 else 1
    for line in lines:
        points = np.column_stack([across(line.x), down(line.y)])
        for part in np.split(points, np.flatnonzero(np.isnan(points).any(axis=1))):
            draw.line(part[np.isfinite(part).all(axis=1)].ravel().tolist(), line.colour, thickness, "curve")
    return strip


def _legend(result: Maps) -> Image.Image:
    entries = legend_entries(result, result.names, with_unmodelled=True)
    across = min(len(entries), int(np.clip(100 // (max(len(name) for name, _ in entries) + 6), 2, 6)))
    pitch, (strip, draw) = (WIDTH - CHART_LEFT) // across, _strip(-(-len(entries) // across) * LINE + MARGIN)
    for index, (name, colour) in enumerate(entries):
        left, middle = CHART_LEFT + index % across * pitch, (index // across + 0.5) * LINE
        draw.rectangle((left, middle - LETTER / 2, left + LETTER, middle + LETTER / 2), colour)
        _write(draw, (left + 1.4 * LETTER, middle), name, max_width=pitch - 2 * LETTER)
    return strip
