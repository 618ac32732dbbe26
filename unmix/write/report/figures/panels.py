"""Make figures and their panels in one style. Matplotlib's constrained layout places the panels.

That layout divides up a figure of a given size. So each figure first estimates how high it must be for its panels.
"""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from unmix.write.report.fonts import text_and_font
from unmix.write.report.layout import legend_columns
from unmix.write.report.phrases import shortened

FigurePart = Figure | SubFigure
"""A whole figure, or a part of one that has its own panels."""

# Sizes are in inches.
WIDTH = 9.0
PADDING = 0.09  # around each panel with its labels
TITLE_HEIGHT = 0.3
X_AXIS_HEIGHT = 0.5  # for the ticks' numbers and the label
LEGEND_ROW_HEIGHT = 0.2

# Fonts are in points.
FONT_SIZE = 9
SMALL_FONT_SIZE = 8
TITLE_LETTERS_PER_INCH = 12.5

INK = "#222222"
GREY = "#777777"
BAR_GREY = "#666666"


def new_figure(height: float) -> Figure:
    """Return an empty figure of the usual width. Its height is in inches."""
    figure = Figure(figsize=(WIDTH, height), dpi=120, facecolor="white")
    figure.set_layout_engine("constrained", w_pad=PADDING, h_pad=PADDING, wspace=0, hspace=0)
    return figure


def new_figure_in_two_parts(upper_height: float, lower_height: float) -> tuple[Figure, SubFigure, SubFigure]:
    """Return an empty figure, its upper part and its lower part. Long labels in one part do not narrow the other."""
    figure = new_figure(upper_height + lower_height)
    grid = figure.add_gridspec(2, 1, height_ratios=[upper_height, lower_height])
    return figure, figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])


def add_panels(figure: FigurePart, count: int, per_row: int) -> list[Axes]:
    """Fill a figure with rows of equal panels."""
    grid = figure.add_gridspec(math.ceil(count / per_row), per_row)
    panels = [figure.add_subplot(grid[index]) for index in range(count)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=SMALL_FONT_SIZE)
    return panels


def set_title(panel: Axes, title: str, width: float) -> None:
    """Put a title above a panel, shortened to fit a width in inches."""
    text = as_label(title, int(TITLE_LETTERS_PER_INCH * width))
    # A given y saves Matplotlib from measuring the panel's labels to find it.
    panel.set_title(text, y=1, pad=4, fontsize=FONT_SIZE, color=INK)


def label_axes(panel: Axes, x: str = "", y: str = "") -> None:
    """Label a panel's axes."""
    panel.set_xlabel(x, fontsize=FONT_SIZE, color=INK)
    panel.set_ylabel(y, fontsize=FONT_SIZE, color=INK)


def add_legend(figure: Figure, entries: Sequence[tuple[str, str]]) -> None:
    """Add a legend of names and colours at the bottom, and make the figure higher by as much."""
    columns = legend_columns([name for name, _ in entries], letters_per_row=110, letters_per_mark=8)
    rows = math.ceil(len(entries) / columns)
    figure.set_figheight(figure.get_figheight() + rows * LEGEND_ROW_HEIGHT + 2 * PADDING)

    marks = [Line2D([], [], color=colour, marker="s", markersize=8, linewidth=0) for _, colour in entries]
    labels = [" " + as_label(name, 48) for name, _ in entries]  # Matplotlib 3.9 hides a label that begins with "_"
    figure.legend(
        marks,
        labels,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=FONT_SIZE,
        handletextpad=0.1,
        columnspacing=1.2,
    )


def as_label(name: str, most_letters: int = 60) -> str:
    """Shorten a name, and keep Matplotlib from reading its dollar signs as mathematics."""
    # An axis writes its labels anew as it is drawn, so `with_fonts` comes too late to replace letters that no font has.
    text, _ = text_and_font(shortened(name, most_letters))
    return text.replace("$", r"\$")


def with_fonts(figure: Figure) -> Figure:
    """Give each text of a finished figure a font that has its letters, and return the figure."""
    for artist in figure.findobj(Text):
        text, font = text_and_font(artist.get_text())
        artist.set_text(text)
        if font:
            artist.get_fontproperties().set_file(font)
    return figure
