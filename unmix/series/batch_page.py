"""A batch's own ``report.html``: its scenes side by side on common scales, with links to their pages."""

import base64
import hashlib
import io
import math
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import rasterio
from PIL import Image

from unmix.pipeline.single import Run
from unmix.series.scene_table import by_material, largest_first, material_names
from unmix.utils.errors import as_flags
from unmix.write.colours import MAGMA, material_colours
from unmix.write.folder import Record
from unmix.write.geotiff import thinned
from unmix.write.report import phrases
from unmix.write.report.history import draw_history
from unmix.write.report.images import as_data_url, ramp_url
from unmix.write.report.sharing import for_sharing
from unmix.write.templating import render

MOST_MATERIALS, MOST_DRAWN, MOST_LISTED = 12, 100, 1000
LARGEST_SIDE, MOST_PICTURE_PIXELS = 240, 3_500_000  # a picture takes up to a byte for each pixel


def batch_page(path: Path, record: Record, runs: dict[str, Run]) -> bytes:
    """The page that belongs at ``path``. It is the same as long as the record and the runs are."""
    record = for_sharing(record | {"page": str(path)})
    runs = {scene: replace(run, record=for_sharing(run.record)) for scene, run in runs.items()}
    folder, names, failed = path.parent, material_names(runs.values()), record["failed"]
    colours = dict(zip(names, material_colours(names), strict=True))
    means = {scene: by_material(run, "mean_abundance") for scene, run in runs.items()}
    largest = largest_first(runs.values())[:MOST_MATERIALS]
    shown = [name for name in names if name in largest]
    errors = {scene: _as_reflectance(run, run.record["fit"]["mean_rmse"] or 0) for scene, run in runs.items()}
    top = float(f"{2.5 * max(errors.values(), default=0):.2g}") or 1.0

    days = {scene: day for scene, run in runs.items() if (day := run.record["cube"].get("date"))}
    is_dated = len(days) == len(runs) and len(set(days.values())) > 1
    if is_dated:
        runs = dict(sorted(runs.items(), key=lambda item: days[item[0]]))
    drawn = [scene for scene, run in runs.items() if run.record["cube"]["is_image"]]
    drawn = drawn[:: -(-len(drawn) // MOST_LISTED) or 1] if is_dated else drawn[:MOST_DRAWN]
    side = min(LARGEST_SIDE, math.isqrt(MOST_PICTURE_PIXELS // max(len(drawn) * (len(shown) + 1), 1)))
    pictures: dict[str, dict[str, str]] = {name: {} for name in shown}
    error_pictures: dict[str, str] = {}
    for scene in drawn:
        with suppress(rasterio.RasterioIOError):  # a map that has been damaged since has no picture
            own = list(by_material(runs[scene], "mean_abundance"))
            fractions = thinned(folder / scene / "abundances.tif", side)
            for name in (name for name in shown if name in own):
                pictures[name][scene] = ramp_url(fractions[own.index(name)], ("#ffffff", colours[name]), 1)
            rmse = _as_reflectance(runs[scene], thinned(folder / scene / "rmse.tif", side)[0])
            error_pictures[scene] = ramp_url(rmse, MAGMA, top)
    script = (files("unmix.write") / "templates" / "dates.js").read_text(encoding="utf-8")

    return render(
        "batch.html",
        title=Path(record["page"]).parent.name or "Results",
        record=record,
        say=phrases,
        today=record["date"],
        runs=runs,
        listed=dict(list(runs.items())[:MOST_LISTED]),
        scenes=len(runs),
        labels=dict(zip(runs, phrases.told_apart(list(runs)), strict=True)),
        failed={scene: phrases.shortened(as_flags(cause), 500) for scene, cause in list(failed.items())[:MOST_LISTED]},
        links={
            scene: f"{quote(scene, errors='surrogateescape')}/{path.name}"
            for scene, run in runs.items()
            if path.name in run.record["files"]
        },
        days=days if is_dated else {},
        history=_history(runs, days, names) if is_dated else None,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        notes=list(map(as_flags, record.get("notes", []))),
        **{"shown": shown, "more": len(names) - len(shown), "colours": colours, "means": means, "errors": errors},
        **{"pictures": pictures, "error_pictures": error_pictures, "top": top, "magma": MAGMA, "drawn": len(drawn)},
    )


def _as_reflectance(run: Run, values: Any) -> Any:
    """The scenes may be stored in different units."""
    return values / (run.record["cube"]["reflectance_unit"] or 1)


def _history(runs: dict[str, Run], days: dict[str, str], names: list[str]) -> str:
    """The tiles of one date count by their clear pixels."""
    dates = sorted(set(days.values()))
    sums = np.zeros((len(dates), len(names) + 1))
    for scene, run in runs.items():
        means = [*(by_material(run, "mean_abundance")[name] or 0 for name in names), 1]
        sums[bisect_left(dates, days[scene])] += np.multiply(means, run.record["pixels"]["valid"])
    fractions = dict(zip(names, (sums / np.maximum(sums[:, -1:], 1)).T, strict=False))
    figure = draw_history("The mean of the clear pixels", list(map(date.fromisoformat, dates)), fractions)
    figure.savefig(file := io.BytesIO(), format="png", dpi=130)
    return as_data_url(Image.open(file), format="png")
