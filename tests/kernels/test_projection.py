import numpy as np
import pytest

from unmix.kernels.projection import project_by_pixel


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "u2"])
@pytest.mark.parametrize(("pixels", "bands", "axes"), [(1, 4, 0), (7, 5, 1), (9, 7, 2), (30, 42, 5)])
def test_it_agrees_with_numpy_at_any_shape_and_ignores_unused_bands(pixels, bands, axes, dtype):
    random = np.random.default_rng(bands)
    stored = random.integers(1, 60_000, (pixels, bands)).astype(dtype)
    stored[:, 1], stored[3:4, -1], stored[4:5, -2] = np.nan if dtype[0] == "f" else 0, 77, 0
    used, basis = np.delete(np.arange(bands), 1), random.standard_normal((axes, bands - 1))
    gain, offset = random.uniform(1, 2, (2, bands))
    coordinates, energy, suspects = np.empty((axes, pixels)), np.empty(pixels), np.empty(pixels, bool)
    project_by_pixel(stored, used, gain, offset, 77.0, (-9999.0, 59_000.0), basis, coordinates, energy, suspects)

    raw = stored[:, used]
    values = (stored * gain + offset)[:, used]
    np.testing.assert_allclose(coordinates, basis @ values.T, atol=1e-8)
    np.testing.assert_allclose(energy, np.where((raw == 77).any(axis=1), np.nan, (values**2).sum(axis=1)))
    np.testing.assert_array_equal(suspects, ((raw <= -9999.0) | (raw == 0) | (raw >= 59_000.0)).any(axis=1))
