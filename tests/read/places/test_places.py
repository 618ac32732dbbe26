import numpy as np
import pytest
import shapely

from unmix.read.places import positions as places


@pytest.mark.parametrize("seed", range(20))
def test_the_part_of_each_pixel_inside_a_polygon_agrees_with_geos(seed, monkeypatch):
    """Stars with a hole, in both directions, that reach beyond the image. Some have their corners on the grid."""
    monkeypatch.setattr(places, "TILE", 7)
    random, turns = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 12, endpoint=False)
    centre, directions = random.uniform(0, 20, 2), np.column_stack([np.cos(turns), np.sin(turns)])
    rings = [centre + directions * random.uniform(*radii, (12, 1)) for radii in ((7, 16), (2.5, 4))]
    rings = [np.vstack([ring, ring[0]])[:: random.choice([-1, 1])] for ring in rings]
    rings[0] = rings[0].round(seed % 3)
    found = np.zeros((18, 23))
    for rows, cols, parts in places.Place(np.empty((0, 2)), (tuple(rings),)).pixels(found.shape):
        found[rows, cols] += parts
    rows, cols = np.indices(found.shape)
    inside = shapely.intersection(shapely.box(cols, rows, cols + 1, rows + 1), shapely.Polygon(rings[0], rings[1:]))
    np.testing.assert_allclose(found, shapely.area(inside), atol=2e-8)
