"""``report.html`` and ``quicklook.png``, made from a run's record and its bounded preview."""

import base64
import hashlib
import io
import json
import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unmix.data.bands import describe_bands
from unmix.data.maps import Maps
from unmix.utils.errors import as_flags
from unmix.utils.quiet import ignoring
from unmix.utils.shell import command_line
from unmix.write.colours import material_colours, shown_materials
from unmix.write.report import phrases
from unmix.write.report.images import as_data_url, dominant_image, scene_image
from unmix.write.report.layout import MapLayout
from unmix.write.report.payload import payload, sample_names
from unmix.write.report.quicklook import map_picture, quicklook_picture
from unmix.write.report.sharing import for_sharing
from unmix.write.report.sketch import Details, Sketch
from unmix.write.templating import render

MODULES = ("dom", "data", "chart", "map", "pixel", "picks", "samples", "main")  # each imports only from earlier ones
PICTURE_SIDE, MOST_RANGES, MOST_NOTE_LETTERS = 560, 12, 2000
PLAIN_ROWS = 200
WHY_DROPPED = {
    "declared bad": "The file itself lists them as bad, or their names say that they are no spectral bands.",
    "junk": "They hold little but noise, as where water vapour takes all the light.",
    "empty": "No pixel has a value in them.",
    "constant": "Every pixel has the same value in them.",
    "often missing": "So many pixels lack them that it is better to lose the bands than the pixels.",
    "mostly saturated": "They are at the sensor's limit in most pixels.",
    "excluded": "An option of this run left them out.",
    "not used by the model": "The model was fitted without them.",
    "not covered by the library": "The library's spectra have no values there.",
}
_drawing = threading.Lock()  # matplotlib's settings and fonts are shared by all threads


def write_report(folder: Path, preview: Maps, details: Details) -> None:
    preview = replace(preview, record=for_sharing(preview.record))
    record, is_image, script = preview.record, preview.rmse.ndim == 2, _script()
    _write_quicklook(folder / "quicklook.png", preview)
    names = [] if is_image else sample_names(preview)
    content: dict[str, Any] = payload(preview, details, names) | {
        "verdict": record["verdict"]["findings"],
        "next": _picks_command(preview),
    }
    listed, rest = phrases.listed_materials(record)
    page = render(
        "report.html",
        record=record,
        say=phrases,
        about=_about(preview),
        listed=listed,
        rest=rest,
        areas=phrases.areas([record["materials"][index]["area_m2"] for index in listed]),
        colours=material_colours(preview.names),
        names=phrases.told_apart(preview.names),
        drawn=[index for index in shown_materials(preview) if index < len(preview.materials)],
        notes=[phrases.shortened(as_flags(note), MOST_NOTE_LETTERS) for note in record["notes"]],
        dropped=list(_dropped(preview)),
        copy=_page_limits(preview, details.sketch, content["grid"]["step"]),
        pictures=_pictures(preview) if is_image else {},
        scatter_plots=_scatter_plots(record),
        layout=MapLayout.of(preview).caption if is_image else "",
        samples=list(_samples(preview, names)),
        # In a script, only "<" could end the text or begin a comment.
        content=json.dumps(content, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    (folder / "report.html").write_bytes(page)


def _script() -> str:
    """The modules as one, since a page that is one file can import nothing."""
    texts = ((files("unmix.write.report") / "script" / f"{name}.js").read_text(encoding="utf-8") for name in MODULES)
    return re.sub(r"(?m)^import [^;]*;\n|^export ", "", "\n".join(texts))


def _write_quicklook(path: Path, preview: Maps) -> None:
    if preview.rmse.ndim == 2:
        quicklook_picture(preview).save(path, compress_level=1)
        return
    from matplotlib import style

    from unmix.write.report import figures

    with _drawing, style.context("default"):
        figures.quicklook(preview).savefig(path, dpi=180, pil_kwargs={"compress_level": 1})


def _pictures(preview: Maps) -> dict[str, str]:
    """For print, and for a browser without scripts. They have no text, which would shrink with them."""
    layout = MapLayout.of(preview)
    width = PICTURE_SIDE * (2 if layout.aspect > 4 else min(layout.aspect, 1))
    size, pictures = (max(int(width), 1), max(int(width / layout.aspect), 1)), {}
    if (scene := scene_image(preview)) is not None:
        pictures["The scene"] = as_data_url(map_picture(layout, scene, *size), format="jpeg", quality=75)
    dominant = map_picture(layout, dominant_image(preview), *size).quantize(64, Image.Quantize.FASTOCTREE)
    return pictures | {"Each pixel's largest material": as_data_url(dominant, format="png", compress_level=3)}


def _scatter_plots(record: Any) -> dict[str, str]:
    """The estimates of the known samples, before any calibration and when held out of it."""
    if not (learnt := record["model"].get("learning")):
        return {}
    from matplotlib import style

    from unmix.write.report.scatter import draw_scatter

    known, pictures = np.array(learnt["known"], float), {}
    stages = {"before": "Before calibration", "held_out": "After it, each sample as it was estimated when held out"}
    for stage in list(stages)[: 1 if learnt["method"] == "none" else 2]:
        both = np.stack([known, learnt[stage]], axis=-1).swapaxes(0, 1)
        points = {name: own[~np.isnan(own[:, 0])] for name, own in zip(learnt["materials"], both, strict=True)}
        points = dict([item for item in points.items() if len(item[1])][: phrases.FEW_MATERIALS])
        captions = {name: f"error {100 * np.abs(np.diff(own)).mean():.1f} points" for name, own in points.items()}
        with _drawing, style.context("default"), ignoring(UserWarning):  # about letters that the font lacks
            draw_scatter(points, captions).savefig(file := io.BytesIO(), format="png", dpi=110)
        pictures[stages[stage]] = as_data_url(Image.open(file), format="png")
    return pictures


def _source(record: Any) -> dict[str, Any] | None:
    return None if record["cube"]["name"] == "array" or not record["inputs"] else record["inputs"][0]


def _about(preview: Maps) -> dict[str, str]:
    record, wavelengths, source = preview.record, preview.library.bands.centres, _source(preview.record)
    path, crs = source and Path(source["path"]), preview.grid and preview.grid.on_map.crs
    facts = {
        "title": Path(path.parent.name, path.name).as_posix() if path else "Data from memory",
        "File": source and f"{path}, last changed on {date.fromtimestamp(source['modified_ns'] / 1e9)}",
        "Content": phrases.cube(record),
        "Wavelengths": f"{wavelengths[0]:.0f} to {wavelengths[-1]:.0f} nm" if len(wavelengths) else "not stated",
        "Map": (_crs_name(crs) if crs else "no coordinate system") if preview.rmse.ndim == 2 else None,
        "Model": phrases.choice(record) or record["settings"]["model"],
        "Method": phrases.method(record),
        "Unmixed": f"on {date.today()} by unmix {record['version']}",
    }
    return {label: text for label, text in facts.items() if text}


def _crs_name(crs: Any) -> str:
    name, code = re.search(r'"([^"]*)"', crs.wkt), crs.to_string()
    return " ".join(filter(None, [name and name[1], f"({code})" if len(code) < 20 else None]))


def _dropped(preview: Maps) -> Iterator[dict[str, str]]:
    wavelengths = preview.library.bands.wavelengths
    for reason, numbers in preview.record["bands"]["dropped"].items():
        runs = np.split(np.array(numbers) - 1, np.flatnonzero(np.diff(numbers) > 1) + 1)
        spans = [] if wavelengths is None else [wavelengths[run][wavelengths[run] > 0] for run in runs[:MOST_RANGES]]
        words = ["–".join(dict.fromkeys(f"{end:.0f}" for end in (own.min(), own.max()))) for own in spans if len(own)]
        yield {
            "bands": phrases.shortened(describe_bands(numbers).partition(" ")[2], 200),
            "wavelengths": ", ".join(words) + (" …" if len(runs) > MOST_RANGES else "") + " nm" if words else "",
            "reason": reason,
            "why": WHY_DROPPED.get(reason, ""),
        }


def _page_limits(preview: Maps, sketch: Sketch, step: int) -> list[str]:
    record, sentences = preview.record, []
    if preview.rmse.ndim < 2:
        if step > 1:
            sentences.append(f"This page holds one spectrum in {step}. abundances.csv has all.")
        if sketch.step > 1:
            sentences.append(f"It can draw one spectrum in {sketch.step}.")
    else:
        if step > 1:
            sentences.append(f"This page holds one row and column in {step}, so it can miss a small patch.")
        if sketch.step > step:
            sentences.append(f"It has spectra for one row and column in {sketch.step}, and draws the nearest.")
    if sketch.residual_axes is not None:
        sentences.append(f"Residuals are compressed to {len(sketch.residual_axes)} numbers, which hides their noise.")
    if len(sketch.bands) < record["bands"]["used"]:
        sentences.append(f"Spectra are thinned to {len(sketch.bands)} bands.")
    if len(shown := shown_materials(preview)) < len(preview.names):
        sentences.append(f"Only the {len(shown)} largest materials are here.")
    if record["settings"]["smooth"]:
        sentences.append("The fractions are smoothed, and a fit is that of its pixel alone.")
    return [*sentences, "Values are rounded. unmix inspect gives any pixel exactly."]


def _picks_command(preview: Maps) -> dict[str, str]:
    """The parts of the commands for picks that are saved from the page. Their folders are named after the cube."""
    record, source = preview.record, _source(preview.record)
    cube, name = "CUBE", Path(record["cube"]["name"]).stem
    if source is not None:
        cube = command_line([record.get("source", source["path"])])
    folders = {kind: command_line([f"{name}_{kind}"]) for kind in ("picked", "known")}
    return {"cube": cube, "options": record["reading_options"], **folders}


def _samples(preview: Maps, names: list[str]) -> Iterator[dict[str, Any]]:
    """The first rows of a table, for a browser without scripts."""
    materials = phrases.told_apart(preview.names, 24)
    for index, name in enumerate(names[:PLAIN_ROWS]):
        fractions, rmse = preview.abundances[index], preview.rmse[index]
        if np.isnan(rmse):
            yield {"name": name, "largest": "", "rmse": "no result"}
        else:
            yield {
                "name": name,
                "largest": f"{materials[fractions.argmax()]} {fractions.max():.0%}",
                "rmse": f"{rmse:.2g}",
            }
