"""Laying figures out. Positions are set in inches, which takes half the time of matplotlib's layout engines."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from unmix.write.colours import NO_DATA
from unmix.write.report.fonts import text_and_font
from unmix.write.report.layout import MapLayout
from unmix.write.report.phrases import shortened

WIDTH = 9.0
MARGIN, GAP, TITLE, BAR = 0.12, 0.2, 0.28, 0.36
TEXT: dict[str, Any] = {"fontsize": 9, "color": "#222222"}


def label(text: str, most: int = 60) -> str:
    """A name as matplotlib will print it, and not as mathematics."""
    # An axis writes its labels anew as it is drawn, so letters that no font has are replaced here.
    return text_and_font(shortened(text, most))[0].replace("$", r"\$")


def with_fonts(figure: Figure) -> Figure:
    """Give each text a font that has its letters."""
    for text in figure.findobj(Text):
        words, font = text_and_font(text.get_text())
        text.set_text(words)
        if font:
            text.get_fontproperties().set_file(font)
    return figure


class Canvas:
    """A figure that grows downwards as rows of panels are added."""

    def __init__(self) -> None:
        self.figure = Figure(figsize=(WIDTH, 1), dpi=120, facecolor="white")
        self.bottom = MARGIN / 2
        self._boxes: dict[Axes, tuple[float, float, float, float]] = {}

    def grid(
        self, count: int, across: int, size: tuple[float, float], left: float, gap: float, above: float, below: float
    ) -> list[Axes]:
        """Add rows of axes of one width and height. ``gap`` lies between two, and the other spaces around each row."""
        (width, height), added = size, []
        for start in range(0, count, across):
            for column in range(min(across, count - start)):
                added.append(axes := self.figure.add_axes((0, 0, 1, 1)))
                axes.spines[["top", "right"]].set_visible(False)
                axes.tick_params(labelsize=8)
                self._boxes[axes] = (left + column * (width + gap), self.bottom + above, width, height)
            self.bottom += above + height + below
        return added

    def charts(self, count: int, height: float) -> list[Axes]:
        """A row of charts with space for their labels."""
        size = (WIDTH - MARGIN) / count - 0.72, height
        charts = self.grid(count, count, size, left=0.68, gap=0.72, above=TITLE, below=0.5)
        for chart in charts:
            chart.locator_params(nbins=5 if count > 1 else 8)
        return charts

    def maps(self, layout: MapLayout, titles: list[str], below: float) -> list[Axes]:
        """A frame for a map under each title."""
        across = layout.across(len(titles))
        cell = (WIDTH - 2 * MARGIN + GAP) / across - GAP
        width = min(cell, 4.3 * layout.aspect)
        size, spare = (width, width / layout.aspect), cell - width
        frames = self.grid(len(titles), across, size, MARGIN + spare / 2, GAP + spare, TITLE, below)
        for axes, title in zip(frames, titles, strict=True):
            axes.set(facecolor=NO_DATA, xticks=[], yticks=[])
            axes.set_title(label(title, int(12.5 * cell)), y=1, pad=4, **TEXT)
            axes.spines[:].set(visible=True, linewidth=0.5, color="#777777")
        return frames

    def finish(self) -> Figure:
        with_fonts(self.figure)
        self.figure.set_size_inches(WIDTH, self.bottom)
        for axes, (left, top, width, height) in self._boxes.items():
            axes.set_position((left / WIDTH, 1 - (top + height) / self.bottom, width / WIDTH, height / self.bottom))
        return self.figure
