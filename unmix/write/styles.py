"""Write styles for QGIS.

QGIS loads a ``.qml`` style by itself, from beside the GeoTIFF of the same name. A ``.qlr`` layer file opens one map as
a group of layers, with a layer for each material.
"""

import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unmix.data.maps import Maps
from unmix.data.outputs import Output
from unmix.utils.arrays import Array
from unmix.write.colours import (
    LOST_TO_GAINED,
    MAGMA,
    MOST_SHOWN_MATERIALS,
    YEARS,
    Category,
    Legend,
    material_colours,
    shown_materials,
)
from unmix.write.scales import change_limit, display_range, output_values
from unmix.write.templating import render

if TYPE_CHECKING:
    from rasterio.crs import CRS

LAYER_FILE = "materials.qlr"
CHANGE_LAYER_FILE = "changes.qlr"

SIGNS_OF_CHANGE = [
    Category(-1, "lost", LOST_TO_GAINED[0]),
    Category(0, "not significant", LOST_TO_GAINED[2]),
    Category(1, "gained", LOST_TO_GAINED[4]),
]
SIGNS_OF_SEASONAL_CHANGE = [
    Category(-1, "lost, perhaps by the season", LOST_TO_GAINED[1]),
    Category(0, "other", LOST_TO_GAINED[2]),
    Category(1, "gained, perhaps by the season", LOST_TO_GAINED[3]),
]


class _Ramp(NamedTuple):
    """Colours that are evenly spaced between two values."""

    colours: Sequence[str]
    least: float
    most: float
    first_alpha: int = 255
    """The opacity of the first colour. The others are opaque."""


def write_styles(folder: Path, preview: Maps, legend: Legend) -> None:
    """Write a style for each of a run's maps, and the layer file of its materials."""
    for output in preview.outputs:
        if output.is_stored:
            (folder / f"{output.name}.qml").write_bytes(_output_style(output, preview))
    (folder / "dominant.qml").write_bytes(_palette_style(legend))

    crs = None
    if preview.grid is not None:
        crs = preview.grid.on_map.crs
    layers = layer_file("abundances.tif", preview.names, shown_materials(preview), crs, token=secrets.token_hex(8))
    (folder / LAYER_FILE).write_bytes(layers)


def write_change_styles(folder: Path, names: Sequence[str], crs: "CRS | None", maps: Mapping[str, Array]) -> None:
    """Write the styles of a change's maps, which show the first material, and a layer file with every material."""
    limit = change_limit(maps["change"])
    ramp = _Ramp(LOST_TO_GAINED, -limit, limit)
    (folder / "change.qml").write_bytes(_ramp_style(ramp))
    (folder / "significant.qml").write_bytes(_palette_style(SIGNS_OF_CHANGE))
    (folder / "seasonal.qml").write_bytes(_palette_style(SIGNS_OF_SEASONAL_CHANGE))
    if "when" in maps:
        for name in ("duration", "lasted", "recovery"):
            most = float(np.nanmax(maps[name], initial=1))
            (folder / f"{name}.qml").write_bytes(_ramp_style(_Ramp(MAGMA, 0, most)))
        (folder / "when.qml").write_bytes(_ramp_style(_ramp_of_years(maps["when"])))

    shown = range(min(len(names), MOST_SHOWN_MATERIALS))
    layers = _render_layers("change.tif", names, dict.fromkeys(shown, ramp), crs, token=secrets.token_hex(8))
    (folder / CHANGE_LAYER_FILE).write_bytes(layers)


def layer_file(source: str, names: Sequence[str], shown: Sequence[int], crs: "CRS | None", token: str) -> bytes:
    """Return a layer file in which each shown material goes from clear at 0 to its full colour at 1.

    ``source`` is the name of the map of fractions. ``token`` is random text, which keeps the identifiers of these
    layers apart from those of other results in the same QGIS project.
    """
    colours = material_colours(names)
    ramps = {index: _Ramp([colours[index], colours[index]], least=0, most=1, first_alpha=0) for index in shown}
    return _render_layers(source, names, ramps, crs, token)


def fractions_style_file(band_count: int) -> bytes:
    """Return a style that shows the first three fractions as red, green and blue."""
    bands = (1, 2, 3)
    if band_count < 3:  # the first band then stands for both red and blue
        bands = (1, band_count, 1)
    return render("style.qml", kind="composite", bands=bands)


def _output_style(output: Output, preview: Maps) -> bytes:
    """Return the style of one of a model's outputs."""
    if output.role == "fractions":
        return fractions_style_file(len(output.bands))
    least, most = display_range(output, output_values(preview, output))
    return _ramp_style(_Ramp(MAGMA, least, most))


def _ramp_style(ramp: _Ramp) -> bytes:
    """Return a style that shows a map's first band through a ramp of colours."""
    return render("style.qml", kind="ramp", ramp=ramp)


def _palette_style(legend: Legend) -> bytes:
    """Return a style that shows a map of categories."""
    return render("style.qml", kind="palette", legend=legend)


def _ramp_of_years(dates: Array) -> _Ramp:
    """Return a ramp over the whole years that hold some dates, which are decimal years or NaN."""
    known_dates = dates[np.isfinite(dates)].tolist()
    if not known_dates:
        return _Ramp(YEARS, 0.0, 1.0)
    first_year = min(known_dates) // 1
    last_year = max(known_dates) // 1
    return _Ramp(YEARS, first_year, last_year + 1)


def _render_layers(
    source: str, names: Sequence[str], ramps: Mapping[int, _Ramp], crs: "CRS | None", token: str
) -> bytes:
    """Return a layer file with a layer for each material that has a ramp. The keys are positions in ``names``."""
    layers = [
        {"id": f"unmix_{token[:16]}_{index}", "name": names[index], "band": index + 1, "ramp": ramp}
        for index, ramp in ramps.items()
    ]
    wkt = crs.wkt if crs else ""
    return render("layers.qlr", layers=layers, source=source, wkt=wkt)
