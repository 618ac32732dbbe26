"""Laying figures out. Positions are set in inches, which takes half the time of matplotlib's layout engines."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from unmix.report.colours import NO_DATA
from unmix.report.fonts import text_and_font
from unmix.report.layout import MapLayout
from unmix.report.phrases import shortened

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
        self._boxes: list[tuple[Axes, tuple[float, float, float, float]]] = []

    def axes(self, left: float, down: float, width: float, height: float, **options: Any) -> Axes:
        """Axes whose top lies ``down`` inches below the rows so far."""
        axes = self.figure.add_axes((0, 0, 1, 1), **options)
        self._boxes.append((axes, (left, self.bottom + down, width, height)))
        return axes

    def charts(self, count: int, height: float, right: float = MARGIN) -> list[Axes]:
        """A row of charts with space for their labels."""
        pitch = (WIDTH - right) / count
        charts = [self.axes(index * pitch + 0.68, TITLE, pitch - 0.72, height) for index in range(count)]
        for chart in charts:
            chart.spines[["top", "right"]].set_visible(False)
            chart.tick_params(labelsize=8)
            chart.locator_params(nbins=5 if count > 1 else 8)
        self.bottom += TITLE + height + 0.5
        return charts

    def panels(
        self, layout: MapLayout, titles: list[str], space_below: float = MARGIN, most_across: int = 4
    ) -> list[Axes]:
        """Add a map for each title."""
        across = layout.across(len(titles), most_across)
        pitch = (WIDTH - 2 * MARGIN + GAP) / across
        width = min(pitch - GAP, 4.3 * layout.aspect)
        height, panels = width / layout.aspect, []
        for index, title in enumerate(titles):
            left = MARGIN + index % across * pitch + (pitch - GAP - width) / 2
            axes = self.axes(left, TITLE, width, height, facecolor=NO_DATA)
            axes.xaxis.set_visible(False)
            axes.yaxis.set_visible(False)
            axes.set_title(label(title, int(12.5 * (pitch - GAP))), y=1, pad=4, **TEXT)
            axes.spines[:].set(linewidth=0.5, color="#777777")
            panels.append(axes)
            if index % across == across - 1 or index == len(titles) - 1:
                self.bottom += TITLE + height + space_below
        return panels

    def finish(self) -> Figure:
        with_fonts(self.figure)
        self.figure.set_size_inches(WIDTH, self.bottom)
        for axes, (left, top, width, height) in self._boxes:
            axes.set_position((left / WIDTH, 1 - (top + height) / self.bottom, width / WIDTH, height / self.bottom))
        return self.figure
