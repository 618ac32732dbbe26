"""QGIS styles, which it loads by itself from beside each GeoTIFF, and a layer file of the materials."""

import secrets
from pathlib import Path
from typing import Any

from unmix.core.outputs import Output
from unmix.core.result import Result
from unmix.report.colours import Legend, commonest, display_range, material_colours
from unmix.report.templating import render

LAYER_FILE = "materials.qlr"
MAGMA = ("#000004", "#51127c", "#b73779", "#fc8961", "#fcfdbf")


def write_styles(folder: Path, preview: Result, legend: Legend) -> None:
    styles = {output.name: _style(output, preview) for output in preview.outputs if output.is_stored}
    for name, style in (styles | {"dominant": {"kind": "palette", "legend": legend}}).items():
        (folder / f"{name}.qml").write_bytes(render("style.qml", **style))

    colours = material_colours(preview.names)
    crs = preview.grid and preview.grid.on_map.crs
    layers = [
        {
            "id": f"unmix_{secrets.token_hex(8)}",
            "name": preview.names[index],
            "band": index + 1,
            "colour": colours[index],
        }
        for index in commonest(preview)
    ]
    (folder / LAYER_FILE).write_bytes(render("layers.qlr", layers=layers, wkt=crs.wkt if crs else ""))


def _style(output: Output, preview: Result) -> dict[str, Any]:
    if output.role == "fractions":
        return {"kind": "composite", "bands": (1, 2, 3) if len(output.bands) > 2 else (1, len(output.bands), 1)}
    least, most = display_range(output, preview.layers[output.name])
    return {"kind": "ramp", "colours": MAGMA, "least": least, "most": most}
