"""Write the pixels that the endmembers were taken from, as GeoJSON points."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.grid import Grid
from unmix.data.origins import Origin
from unmix.utils.arrays import Floats, Ints

MOST_POINTS = 200  # for each endmember; these are the pixels closest to its spectrum
DEGREE_DECIMALS = 8


def write_source_pixels(
    path: Path, library: Endmembers, grids: Sequence[Grid], scene_names: Sequence[str] = ()
) -> None:
    """Write a feature for each source pixel. ``grids`` has one grid for a run, and one for each scene of a batch."""
    features: list[dict[str, Any]] = []
    for name, origin in zip(library.names, library.origins, strict=True):
        features.extend(_features(name, origin, grids, scene_names))
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")


def _features(
    endmember: str, origin: Origin, grids: Sequence[Grid], scene_names: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Yield the features of one endmember's pixels. A pixel with no coordinate system has no geometry."""
    pixels = origin.pixels[:MOST_POINTS]
    scenes: Ints = np.zeros(len(pixels), int)
    if origin.scenes is not None:
        scenes = origin.scenes[:MOST_POINTS]
    positions: Floats = np.full(pixels.shape, np.nan)
    if origin.positions is not None:
        positions = origin.positions[:MOST_POINTS]
    degrees = _to_degrees(positions, scenes, grids)

    for index, (row, col) in enumerate(pixels.tolist()):
        properties: dict[str, Any] = {"endmember": endmember, "row": row, "column": col}
        if scene_names:
            properties["scene"] = scene_names[scenes[index]]
        if np.isfinite(positions[index]).all():
            properties["x"], properties["y"] = positions[index]

        geometry = None
        if np.isfinite(degrees[index]).all():
            geometry = {"type": "Point", "coordinates": degrees[index].round(DEGREE_DECIMALS).tolist()}
        yield {"type": "Feature", "properties": properties, "geometry": geometry}


def _to_degrees(positions: Floats, scenes: Ints, grids: Sequence[Grid]) -> Floats:
    """Convert (pixels, 2) map positions to longitude and latitude, as GeoJSON requires, or to NaN if that fails."""
    from rasterio.warp import transform

    degrees = np.full(positions.shape, np.nan)
    for scene in np.unique(scenes):
        crs = grids[scene].on_map.crs
        if not crs or not (crs.is_geographic or crs.is_projected):
            continue
        in_scene = scenes == scene
        x, y = positions[in_scene].T
        try:
            degrees[in_scene] = np.transpose(transform(crs, "EPSG:4326", x, y))
        except Exception:  # a map of Mars, say, has no place on Earth, and GDAL's classes of errors are private
            continue
    return degrees
