import json

import numpy as np
import pytest
from affine import Affine
from building import (
    MAP_INFO,
    TRUTH,
    assert_unmixes,
    command,
    write_envi,
    write_tiff,
)
from rasterio.warp import transform


def write_mask(folder, kind):
    """Each selects rows 2 to 5 and columns 4 to 9."""
    chosen = np.zeros((10, 12, 1))
    chosen[2:6, 4:10] = 1
    x, y = 500000 + 15 * np.array([4, 10, 10, 4, 4]), 4100000 - 15 * np.array([2, 2, 6, 6, 2])
    degrees = np.transpose(transform("EPSG:32611", "EPSG:4326", x, y))
    if kind == "same grid":
        return write_envi(folder, chosen * 255, "<u1", name="mask")
    if kind == "coarser and smaller":
        return write_tiff(folder / "mask.tif", np.ones((2, 3, 1)), "uint8", Affine(30, 0, x[0], 0, -30, y[0]))
    if kind == "another CRS":
        (west, north), (east, south) = degrees[0], degrees[2]
        place = Affine(east - west, 0, west, 0, south - north, north)
        return write_tiff(folder / "mask.tif", np.ones((1, 1, 1)), "uint8", place, "EPSG:4326")
    ring = degrees if kind == "GeoJSON" else np.column_stack([x, y])
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]}}
    crs = {"crs": {"properties": {"name": "urn:ogc:def:crs:EPSG::32611"}}} if kind == "GeoJSON with a CRS" else {}
    (folder / "mask.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [feature]} | crs))
    return folder / "mask.geojson"


@pytest.mark.parametrize("kind", ["same grid", "coarser and smaller", "another CRS", "GeoJSON", "GeoJSON with a CRS"])
def test_masks(tmp_path, kind):
    cube, mask = write_envi(tmp_path, map_info=MAP_INFO), write_mask(tmp_path, kind)
    inside = np.zeros((10, 12, 1), bool)
    inside[2:6, 4:10] = True
    assert_unmixes(cube, np.where(inside, TRUTH, np.nan), mask=mask)
    assert_unmixes(cube, np.where(inside, np.nan, TRUTH)[1:9, 3:], mask=mask, invert_mask=True, window=(1, 3, 8, 9))


def test_masks_that_cannot_apply(tmp_path):
    elsewhere = write_envi(tmp_path, name="far", map_info=MAP_INFO.replace("500000", "600000"))
    assert "lies elsewhere" in command(elsewhere, "--mask", write_mask(tmp_path, "GeoJSON"), status=1)
    nowhere = write_envi(tmp_path)
    assert "no coordinate system" in command(nowhere, "--mask", write_mask(tmp_path, "GeoJSON"), status=1)
    assert "both are georeferenced" in command(nowhere, "--mask", write_mask(tmp_path, "another CRS"), status=1)
    for text in ["[1, 2", '{"type": "Polygon", "coordinates": [[[0, 0], [1, "n/a"], [1, 1], [0, 0]]]}']:
        (tmp_path / "bad.geojson").write_text(text)
        assert "not valid GeoJSON" in command(elsewhere, "--mask", tmp_path / "bad.geojson", status=1)
