"""QGIS styles, which it loads by itself from beside each GeoTIFF, and a layer file of all the materials."""

import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from unmix.core.result import Result
from unmix.report.colours import dominant_legend, material_colours
from unmix.report.templating import render

LAYER_FILE = "materials.qlr"
MAGMA = ("#000004", "#51127c", "#b73779", "#fc8961", "#fcfdbf")


def write_styles(folder: Path, preview: Result, maps: Mapping[str, Sequence[str]], classes: Sequence[str]) -> None:
    colours = material_colours(preview.names)
    style: dict[str, object]
    for name, bands in maps.items():
        if name == "abundances":
            style = {"kind": "composite", "bands": (1, 2, 3) if len(bands) > 2 else (1, len(bands), 1)}
        elif name == "dominant":
            style = {"kind": "palette", "legend": dominant_legend(classes, "models" in maps)}
        elif name == "models":
            style = {"kind": "ramp", "colours": MAGMA, "least": -1, "most": max(preview.library.rows)}
        else:
            style = {"kind": "ramp", "colours": MAGMA, "least": 0, "most": display_limit(preview.layers[name])}
        (folder / f"{name}.qml").write_bytes(render("style.qml", **style))

    crs = preview.grid and preview.grid.on_map.crs
    layers = [
        {"id": f"unmix_{secrets.token_hex(8)}", "name": name, "band": band, "colour": colour}
        for band, (name, colour) in enumerate(zip(preview.names, colours, strict=True), 1)
    ]
    (folder / LAYER_FILE).write_bytes(render("layers.qlr", layers=layers, wkt=crs.wkt if crs else ""))


def display_limit(values: np.ndarray) -> float:
    """The top of a colour scale. A few extreme pixels should not darken the rest, nor even noise look bright."""
    finite = values[np.isfinite(values)]
    usual, high = np.quantile(finite, [0.5, 0.99]) if finite.size else (0, 0)
    return float(f"{max(high, 2.5 * usual):.2g}") or 1.0
