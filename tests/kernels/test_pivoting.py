import numpy as np
import pytest
from scipy.optimize import nnls

from unmix.kernels.pivoting import guess_faces


@pytest.mark.parametrize("count", [13, 32, 45])
def test_the_guess_is_the_face_that_scipy_finds(count):
    """A wrong guess would only be slow, so no other test can see one."""
    random = np.random.default_rng(count)
    spectra = random.uniform(0, 1, (count, 80))
    pixels = random.dirichlet(np.full(count, 0.3), 200) @ spectra + random.normal(0, 0.03, (200, 80))
    inverse = np.linalg.inv(spectra @ spectra.T)
    guess_faces(inverse, face := inverse @ spectra @ pixels.T)
    np.testing.assert_array_equal(face.T > 0, [nnls(spectra.T, pixel)[0] > 0 for pixel in pixels])
