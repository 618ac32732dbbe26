"""Laying figures out. Positions are set in inches, which takes half the time of matplotlib's layout engines."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unmix.core.arrays import Array
from unmix.core.errors import InputError
from unmix.core.result import Result
from unmix.report.colours import NO_DATA

WIDTH = 9.0
MARGIN, GAP, TITLE, BAR = 0.12, 0.2, 0.28, 0.36
TEXT: dict[str, Any] = {"fontsize": 9, "color": "#222222"}
LONG, WRAPPED_ASPECT = 2.5, 8.0
MOST_SHOWN_PIXELS = 300_000


def label(text: str, most: int = 60) -> str:
    """A name as matplotlib will print it, and not as mathematics."""
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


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
        """A row of charts with room for their labels."""
        pitch = (WIDTH - right) / count
        charts = [self.axes(index * pitch + 0.68, TITLE, pitch - 0.72, height) for index in range(count)]
        for chart in charts:
            chart.spines[["top", "right"]].set_visible(False)
            chart.tick_params(labelsize=8)
            chart.locator_params(nbins=5 if count > 1 else 8)
        self.bottom += TITLE + height + 0.5
        return charts

    def finish(self) -> Figure:
        self.figure.set_size_inches(WIDTH, self.bottom)
        for axes, (left, top, width, height) in self._boxes:
            axes.set_position((left / WIDTH, 1 - (top + height) / self.bottom, width / WIDTH, height / self.bottom))
        return self.figure


@dataclass(frozen=True)
class Sheet:
    """How a map is shown. A long flight line lies on its side, and a very long one wraps like text."""

    shape: tuple[int, int]
    thinning: int
    step: int
    turned: bool
    strips: int

    @classmethod
    def of(cls, result: Result) -> "Sheet":
        if result.rmse.ndim != 2:
            raise InputError(f"Maps need a result with rows and columns, not one of shape {result.rmse.shape}.")
        thinning = math.ceil(math.sqrt(result.rmse.size / MOST_SHOWN_PIXELS))
        rows, cols = result.rmse[::thinning, ::thinning].shape
        turned = rows > LONG * cols
        rows, cols = (cols, rows) if turned else (rows, cols)
        strips = max(1, round(math.sqrt(cols / rows / WRAPPED_ASPECT)))
        return cls((rows, cols), thinning, thinning * result.step, turned, strips)

    @property
    def _strip(self) -> tuple[int, int]:
        """The rows from one strip's top to the next one's, and a strip's length."""
        return self.shape[0] + max(1, self.shape[0] // 8), -(-self.shape[1] // self.strips)

    @property
    def aspect(self) -> float:
        pitch, length = self._strip
        return length / (pitch * (self.strips - 1) + self.shape[0])

    @property
    def caption(self) -> str:
        parts = []
        if self.turned:
            parts.append("turned so that the first row is on the left")
        if self.strips > 1:
            parts.append(f"cut into {self.strips} strips that read like lines of text")
        if self.step > 1:
            parts.append(f"thinned to one row and column in {self.step}")
        return "Maps are " + "; ".join(parts) + "." if parts else ""

    def lay(self, values: Array) -> Array:
        values = values[:: self.thinning, :: self.thinning].astype(np.float32)
        values = np.rot90(values) if self.turned else values
        (pitch, length), rows = self._strip, self.shape[0]
        laid = np.full((pitch * (self.strips - 1) + rows, length, *values.shape[2:]), np.nan, np.float32)
        for strip in range(self.strips):
            part = values[:, strip * length : (strip + 1) * length]
            laid[strip * pitch : strip * pitch + rows, : part.shape[1]] = part
        return laid

    def locate(self, pixels: Array) -> tuple[Array, Array]:
        """Where the cube's (row, column) pairs are shown, as x and y."""
        rows, cols = (pixels // self.step).T
        y, x = (self.shape[0] - 1 - cols, rows) if self.turned else (rows, cols)
        pitch, length = self._strip
        return x % length, y + x // length * pitch

    def panels(self, canvas: Canvas, titles: list[str], room_below: float = MARGIN, most_across: int = 4) -> list[Axes]:
        """Add a map for each title."""
        across = min(len(titles), 1 if self.aspect > 5 else 2 if self.aspect > 1.8 else most_across)
        across = -(-len(titles) // -(-len(titles) // across))  # no short last row, if it can be helped
        pitch = (WIDTH - 2 * MARGIN + GAP) / across
        width = min(pitch - GAP, 4.3 * self.aspect)
        height, panels = width / self.aspect, []
        for index, title in enumerate(titles):
            left = MARGIN + index % across * pitch + (pitch - GAP - width) / 2
            axes = canvas.axes(left, TITLE, width, height, facecolor=NO_DATA)
            axes.xaxis.set_visible(False)
            axes.yaxis.set_visible(False)
            axes.set_title(label(title, int(12.5 * (pitch - GAP))), y=1, pad=4, **TEXT)
            axes.spines[:].set(linewidth=0.5, color="#777777")
            panels.append(axes)
            if index % across == across - 1 or index == len(titles) - 1:
                canvas.bottom += TITLE + height + room_below
        return panels
