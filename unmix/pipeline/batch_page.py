"""A batch's own ``report.html``: its scenes side by side on common scales, with links to their pages."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import rasterio
from PIL import Image

from unmix.core.arrays import Array
from unmix.core.errors import as_flags
from unmix.formats.gdal import open_dataset
from unmix.formats.result_folder import Record
from unmix.pipeline.scene_table import by_material, largest_first, material_names
from unmix.pipeline.single import Run
from unmix.report import phrases
from unmix.report.colours import MAGMA, material_colours
from unmix.report.images import ramp_image
from unmix.report.page import as_data_url
from unmix.report.sharing import for_sharing
from unmix.report.templating import render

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

    drawn = [scene for scene, run in runs.items() if run.record["cube"]["is_image"]][:MOST_DRAWN]
    side = min(LARGEST_SIDE, math.isqrt(MOST_PICTURE_PIXELS // max(len(drawn) * (len(shown) + 1), 1)))
    pictures: dict[str, dict[str, str]] = {name: {} for name in shown}
    error_pictures: dict[str, str] = {}
    for scene in drawn:
        with suppress(rasterio.RasterioIOError):  # a map that has been damaged since has no picture
            own = list(by_material(runs[scene], "mean_abundance"))
            present = [name for name in shown if name in own]
            fractions = _thinned(folder / scene / "abundances.tif", [own.index(name) + 1 for name in present], side)
            for name, values in zip(present, fractions, strict=True):
                pictures[name][scene] = _picture(values, ("#ffffff", colours[name]), 1)
            rmse = _as_reflectance(runs[scene], _thinned(folder / scene / "rmse.tif", [1], side)[0])
            error_pictures[scene] = _picture(rmse, MAGMA, top)

    return render(
        "batch.html",
        title=Path(record["page"]).parent.name or "Results",
        record=record,
        say=phrases,
        today=record["date"],
        runs=dict(list(runs.items())[:MOST_LISTED]),
        scenes=len(runs),
        failed={scene: phrases.shortened(as_flags(cause), 500) for scene, cause in list(failed.items())[:MOST_LISTED]},
        links={scene: f"{quote(scene, errors='surrogateescape')}/{path.name}" for scene in runs},
        notes=list(map(as_flags, record.get("notes", []))),
        **{"shown": shown, "more": len(names) - len(shown), "colours": colours, "means": means, "errors": errors},
        **{"pictures": pictures, "error_pictures": error_pictures, "top": top, "magma": MAGMA, "drawn": len(drawn)},
    )


def _as_reflectance(run: Run, values: Any) -> Any:
    """The scenes may be stored in different units."""
    return values / (run.record["cube"]["reflectance_unit"] or 1)


def _thinned(path: Path, bands: list[int], side: int) -> Array:
    with open_dataset(path) as dataset:
        shape = [max(1, round(size * min(side / max(dataset.shape), 1))) for size in dataset.shape]
        return np.asarray(dataset.read(bands, out_shape=(len(bands), *shape)) if bands else [])


def _picture(values: Array, colours: tuple[str, ...], top: float) -> str:
    """A palette of 255 levels, and one more that is clear."""
    image = Image.fromarray(
        np.where(np.isnan(values), 255, np.clip(np.nan_to_num(values) / top, 0, 1) * 254).astype("u1")
    )
    image.putpalette(ramp_image(np.linspace(0, 255 / 254, 256), colours)[:, :3].tobytes())
    return as_data_url(image, format="png", transparency=255, compress_level=3)
