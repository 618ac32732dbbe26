import numpy as np
import pytest
from building import NAMES, WAVELENGTHS, library, scene, write_tiff

import unmix


@pytest.fixture(scope="session")
def noisy():
    """Pixels (10, 12, bands) and their true fractions."""
    return scene(noise=0.02, seed=3)


@pytest.fixture(scope="session")
def image(tmp_path_factory, noisy):
    """A run with error bars, on the grid of `write_tiff`."""
    folder = tmp_path_factory.mktemp("image")
    cube = write_tiff(folder / "cube.tif", noisy[0])
    return unmix.run(cube, library(), folder / "maps", model="linear", error_bars=True, report=False)


@pytest.fixture(scope="session")
def table(tmp_path_factory, noisy):
    """A run on the first row of pixels, as the spectra p0 to p11."""
    spectra = unmix.Library.of(noisy[0][0], [f"p{number}" for number in range(12)], WAVELENGTHS)
    folder = tmp_path_factory.mktemp("table") / "fractions"
    return unmix.run(spectra, library(), folder, model="linear", error_bars=True, report=False)


@pytest.fixture(scope="session")
def assert_agrees():
    """Checks a validation against the definitions, for samples as (..., classes). NaN is no sample."""

    def check(found, estimate, reference, deviation=None, names=NAMES, tolerance=1e-6):
        assert list(found.classes) == list(names)
        for index, name in enumerate(names):
            error = (np.asarray(estimate) - reference)[..., index]
            agreement, known = found.classes[name], ~np.isnan(error)
            error = error[known]
            assert agreement.samples == len(error)
            expected = np.abs(error).mean(), np.sqrt(np.mean(error**2)), error.mean()
            assert (agreement.mae, agreement.rmse, agreement.bias) == pytest.approx(expected, abs=tolerance)
            if deviation is not None:
                bars = deviation[..., index][known]
                assert (agreement.covered, agreement.deviation) == pytest.approx(
                    (np.mean(abs(error) <= 2 * bars), bars.mean())
                )

    return check
