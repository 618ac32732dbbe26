"""QGIS styles, which it loads by itself from beside each GeoTIFF, and a layer file of the materials."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.report.colours import MAGMA, Legend, display_range, material_colours, output_values, shown_materials
from unmix.report.templating import render

LAYER_FILE = "materials.qlr"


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
    layers = [
        {"id": f"unmix_{token[:16]}_{index}", "name": names[index], "band": index + 1, "colour": colours[index]}
        for index in shown
    ]
    return render("layers.qlr", layers=layers, source=source, wkt=crs.wkt if crs else "")


def fractions_style(bands: int) -> dict[str, Any]:
    return {"kind": "composite", "bands": (1, 2, 3) if bands > 2 else (1, bands, 1)}


def _style(output: Output, preview: Maps) -> dict[str, Any]:
    if output.role == "fractions":
        return fractions_style(len(output.bands))
    least, most = display_range(output, output_values(preview, output))
    return {"kind": "ramp", "colours": MAGMA, "least": least, "most": most}
