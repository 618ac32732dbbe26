"""``report.html`` and ``quicklook.png``, made from a run's record and its bounded preview."""

import base64
import gc
import io
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from unmix.core.result import Result
from unmix.report import figures, phrases
from unmix.report.canvas import Sheet
from unmix.report.colours import material_colours
from unmix.report.templating import render

PAGE_DPI, QUICKLOOK_DPI = 120, 180
_drawing = threading.Lock()  # matplotlib's settings and fonts are shared by all threads


def write_report(folder: Path, preview: Result, record: dict[str, Any]) -> None:
    wanted = [figures.scene, figures.spectra, figures.abundances, figures.error]
    wanted += [figures.fits] * bool(preview.examples)
    wanted += [figures.uncertainty] * (preview.uncertainty is not None)
    wanted += [figures.count] * bool(preview.library.count and preview.library.count.curve)
    with _drawing, style.context("default"):
        # The page itself shows every name in the browser's own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        images = {
            draw.__name__: "data:image/png;base64," + base64.b64encode(_png(draw, preview, PAGE_DPI)).decode()
            for draw in wanted
        }
        (folder / "quicklook.png").write_bytes(_png(figures.quicklook, preview, QUICKLOOK_DPI))
    page = render(
        "report.html",
        record=record,
        images=images,
        say=phrases,
        colours=material_colours(preview.names),
        layout=Sheet.of(preview).caption,
        in_sensor_geometry=bool(preview.grid and (preview.grid.lookup or preview.grid.rotated)),
        has_gaps=bool(np.isnan(preview.rmse).any()),
        most_maps=figures.MOST_MAPS,
    )
    (folder / "report.html").write_bytes(page)


def _png(draw: Callable[[Result], Figure], preview: Result, dpi: int) -> bytes:
    draw(preview).savefig(file := io.BytesIO(), format="png", dpi=dpi, pil_kwargs={"compress_level": 1})
    gc.collect(1)  # a figure refers to itself, and would keep its images until some later collection
    return file.getvalue()
