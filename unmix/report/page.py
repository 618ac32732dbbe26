"""``report.html`` and ``quicklook.png``, made from a run's record and its bounded preview."""

import base64
import gc
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from unmix.core.errors import as_flags
from unmix.core.quiet import ignoring
from unmix.core.result import Result
from unmix.report import bars, figures, phrases
from unmix.report.canvas import Sheet
from unmix.report.colours import MOST_SHOWN, material_colours
from unmix.report.templating import render

PAGE_DPI, QUICKLOOK_DPI = 120, 180
_drawing = threading.Lock()  # matplotlib's settings and fonts are shared by all threads


def write_report(folder: Path, preview: Result) -> None:
    further = [output for output in preview.outputs if output.role in ("quantity", "index")]
    wanted = _standard_figures(preview)
    wanted |= {f"output {output.name}": partial(figures.output, name=output.name) for output in further}
    files = {name: folder / f".{name}.png" for name in wanted}
    if not gc.get_freeze_count():  # this makes all that exists old, so that only figures are searched for garbage
        gc.freeze()
        gc.unfreeze()
    missing_letters = ignoring(UserWarning, "Glyph .* missing from")  # the page shows names in the browser's fonts
    # Compressing into a file releases the GIL, so it can go on while the next figure is drawn.
    with _drawing, style.context("default"), missing_letters, ThreadPoolExecutor(1) as compressor:
        sheets = [(figures.quicklook, folder / "quicklook.png", QUICKLOOK_DPI)]
        saving = []
        for draw, path, dpi in [*sheets, *((wanted[name], files[name], PAGE_DPI) for name in wanted)]:
            saving.append(compressor.submit(_picture(draw(preview), dpi).save, path, compress_level=1, dpi=(dpi, dpi)))
            gc.collect(1)  # a figure refers to itself, and would keep its images until some later collection
    for future in saving:
        future.result()
    images = {}
    for name, path in files.items():
        images[name] = "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
        path.unlink()
    page = render(
        "report.html",
        record=preview.record,
        images=images,
        further=further,
        say=phrases,
        notes=[as_flags(note) for note in preview.record["notes"]],
        colours=material_colours(preview.names),
        layout=Sheet.of(preview).caption if preview.rmse.ndim == 2 else "",
        bar_step=bars.shown_step(preview),
        in_sensor_geometry=bool(preview.grid and (preview.grid.lookup or preview.grid.rotated)),
        has_gaps=bool(np.isnan(preview.rmse).any()),
        most_maps=MOST_SHOWN,
    )
    (folder / "report.html").write_bytes(page)


def _standard_figures(preview: Result) -> dict[str, Callable[[Result], Figure]]:
    wanted = [figures.spectra, figures.abundances, figures.error]
    if preview.rmse.ndim == 2:
        wanted.append(figures.scene)
    if preview.examples:
        wanted.append(figures.fits)
    if preview.uncertainty is not None:
        wanted.append(figures.uncertainty)
    if (count := preview.library.count) and count.curve:
        wanted.append(figures.count)
    return {draw.__name__: draw for draw in wanted}


def _picture(figure: Figure, dpi: int) -> Image.Image:
    figure.set_dpi(dpi)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    return Image.frombytes("RGB", size, pixels, "raw", "RGBX")
