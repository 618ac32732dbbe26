"""The endmembers' source pixels as GeoJSON points."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.grid import Grid

MAX_POINTS = 200  # for each endmember: those closest to it


def write_source_pixels(
    path: Path, library: Endmembers, grids: Sequence[Grid], scene_names: Sequence[str] = ()
) -> None:
    """Points are in degrees, as GeoJSON requires. A pixel with no coordinate system has no geometry."""
    from rasterio.warp import transform

    features = []
    for name, origin in zip(library.names, library.origins, strict=True):
        pixels = origin.pixels[:MAX_POINTS]
        scenes = np.zeros(len(pixels), int) if origin.scenes is None else origin.scenes[:MAX_POINTS]
        places = np.full(pixels.shape, np.nan) if origin.positions is None else origin.positions[:MAX_POINTS]
        degrees = np.full(pixels.shape, np.nan)
        for scene in np.unique(scenes):
            if (crs := grids[scene].on_map.crs) and (crs.is_geographic or crs.is_projected):
                try:
                    degrees[scenes == scene] = np.transpose(transform(crs, "EPSG:4326", *places[scenes == scene].T))
                except Exception:  # GDAL's classes are private. Mars, say, has no such degrees.
                    continue
        for (row, col), scene, place, point in zip(pixels.tolist(), scenes, places, degrees, strict=True):
            properties: dict[str, Any] = {"endmember": name, "row": row, "column": col}
            properties |= {"scene": scene_names[scene]} if scene_names else {}
            properties |= {"x": place[0], "y": place[1]} if np.isfinite(place).all() else {}
            geometry = {"type": "Point", "coordinates": point.round(8).tolist()} if np.isfinite(point).all() else None
            features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")
