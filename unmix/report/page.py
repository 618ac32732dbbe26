"""``report.html`` and ``quicklook.png``, made from a run's record and its bounded preview."""

import base64
import gc
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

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
    files = {draw: folder / f".{draw.__name__}.png" for draw in wanted}
    # Compressing into a file releases the GIL, so it can go on while the next figure is drawn.
    with _drawing, style.context("default"), ThreadPoolExecutor(1) as compressor:
        # The page itself shows every name in the browser's own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        saving = []
        for draw, path in {figures.quicklook: folder / "quicklook.png", **files}.items():
            dpi = PAGE_DPI if draw in files else QUICKLOOK_DPI
            saving.append(compressor.submit(_picture(draw(preview), dpi).save, path, compress_level=1, dpi=(dpi, dpi)))
            gc.collect(1)  # a figure refers to itself, and would keep its images until some later collection
    for future in saving:
        future.result()
    images = {}
    for draw, path in files.items():
        images[draw.__name__] = "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
        path.unlink()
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


def _picture(figure: Figure, dpi: int) -> Image.Image:
    figure.set_dpi(dpi)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    return Image.frombytes("RGB", size, pixels, "raw", "RGBX")
