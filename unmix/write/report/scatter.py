"""Estimates against a reference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unmix.utils.arrays import Floats
from unmix.write.colours import material_colours
from unmix.write.report.canvas import MARGIN, TEXT, WIDTH, Canvas, label
from unmix.write.report.charts import name_axes

LEFT, ABOVE, BELOW, LARGEST = 0.62, 0.62, 0.55, 3.2
MOST_PANELS = 60


def draw_scatter(points: Mapping[str, Floats], captions: Mapping[str, str]) -> Figure:
    """A square panel for each class. Its points are (samples, 2), with the reference first."""
    names, canvas = list(points)[:MOST_PANELS], Canvas()
    across = len(names) if len(names) <= 4 else 3 if len(names) in (5, 6, 9) else 4
    pitch = min((WIDTH - MARGIN) / across, LARGEST + LEFT)
    side, start = pitch - LEFT, (WIDTH - MARGIN - across * pitch) / 2
    panels = canvas.grid(len(names), across, (side, side), start + LEFT, LEFT, ABOVE, BELOW)
    for index, (name, colour) in enumerate(zip(names, material_colours(names), strict=True)):
        axes, own = panels[index], points[name]
        ends = own.min(initial=0) - 0.03, own.max(initial=1) + 0.03
        density = np.sqrt(max(len(own), 1))
        size, alpha = np.clip(200 / density, 4, 22), np.clip(12 / density, 0.2, 0.85)
        axes.scatter(own[:, 0], own[:, 1], s=size, alpha=alpha, color=colour, linewidths=0)
        axes.plot(ends, ends, color="#555555", linewidth=0.8)
        if np.isin(own[:, 0], (0, 1)).all():
            _mark_means(axes, own)
        axes.set(xlim=ends, ylim=ends, xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.set_title(label(name, int(12 * side)), y=1, pad=28, fontweight="bold", **TEXT)
        axes.text(0.5, 1.02, captions[name], transform=axes.transAxes, ha="center", va="bottom", fontsize=7.5)
        name_axes(axes, "Reference", "" if index % across else "Estimate")
    return canvas.finish()


def _mark_means(axes: Axes, points: Floats) -> None:
    """Labels put all the points on two lines, where they hide each other."""
    for reference in np.unique(points[:, 0]):
        mean, side = points[points[:, 0] == reference, 1].mean(), -1 if reference else 1
        axes.plot(reference, mean, marker="D", markersize=4, color="#222222")
        place: dict[str, Any] = {"textcoords": "offset points", "ha": "right" if reference else "left", "va": "center"}
        box = {"facecolor": "white", "linewidth": 0, "pad": 1}
        axes.annotate(f"mean {mean:z.2f}", (reference, mean), (7 * side, 0), fontsize=7.5, bbox=box, **place)
