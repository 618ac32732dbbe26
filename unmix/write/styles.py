"""QGIS styles, which it loads by itself from beside each GeoTIFF, and a layer file of the materials."""

import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.utils.arrays import Array
from unmix.write.colours import (
    LOST_TO_GAINED,
    MAGMA,
    MOST_SHOWN,
    YEARS,
    Legend,
    change_limit,
    display_range,
    material_colours,
    output_values,
    shown_materials,
)
from unmix.write.templating import render

LAYER_FILE, CHANGE_LAYERS = "materials.qlr", "changes.qlr"


def write_styles(folder: Path, preview: Maps, legend: Legend) -> None:
    styles = {output.name: _style(output, preview) for output in preview.outputs if output.is_stored}
    for name, style in (styles | {"dominant": {"kind": "palette", "legend": legend}}).items():
        (folder / f"{name}.qml").write_bytes(render("style.qml", **style))

    crs = preview.grid and preview.grid.on_map.crs
    layers = layer_file("abundances.tif", preview.names, shown_materials(preview), crs, secrets.token_hex(8))
    (folder / LAYER_FILE).write_bytes(layers)


def layer_file(source: str, names: Sequence[str], shown: Sequence[int], crs: Any, token: str) -> bytes:
    """``token`` is random, and tells these layers from others in a project."""
    colours = material_colours(names)
    ramps = {index: ((colours[index],) * 2, 0, 1, 0) for index in shown}
    return _layers(source, names, ramps, crs, token)


def _layers(source: str, names: Sequence[str], ramps: Mapping[int, Any], crs: Any, token: str) -> bytes:
    layers = [
        {"id": f"unmix_{token[:16]}_{index}", "name": names[index], "band": index + 1, "ramp": ramp}
        for index, ramp in ramps.items()
    ]
    return render("layers.qlr", layers=layers, source=source, wkt=crs.wkt if crs else "")


def write_change_styles(folder: Path, names: Sequence[str], crs: Any, maps: Mapping[str, Array]) -> None:
    """Each map opens with its first material, and the layer file has them all."""
    limit, signs = change_limit(maps["change"]), zip((-1, 0, 1), ("lost", "same", "gained"), strict=True)
    styles: dict[str, dict[str, Any]] = {
        "change": {"kind": "ramp", "colours": LOST_TO_GAINED, "least": -limit, "most": limit},
        "significant": {
            "kind": "palette",
            "legend": [(sign, word, LOST_TO_GAINED[2 + 2 * sign]) for sign, word in signs],
        },
    }
    if "when" in maps:
        years = maps["when"][np.isfinite(maps["when"])].tolist() or [0.5]
        styles["when"] = {"kind": "ramp", "colours": YEARS, "least": min(years) // 1, "most": max(years) // 1 + 1}
    for name, style in styles.items():
        (folder / f"{name}.qml").write_bytes(render("style.qml", **style))
    ramps = dict.fromkeys(range(min(len(names), MOST_SHOWN)), (LOST_TO_GAINED, -limit, limit))
    (folder / CHANGE_LAYERS).write_bytes(_layers("change.tif", names, ramps, crs, secrets.token_hex(8)))


def fractions_style(bands: int) -> dict[str, Any]:
    return {"kind": "composite", "bands": (1, 2, 3) if bands > 2 else (1, bands, 1)}


def _style(output: Output, preview: Maps) -> dict[str, Any]:
    if output.role == "fractions":
        return fractions_style(len(output.bands))
    least, most = display_range(output, output_values(preview, output))
    return {"kind": "ramp", "colours": MAGMA, "least": least, "most": most}
