import numpy as np
import pytest
from building import command, read_map

import unmix


def test_simulate_writes_its_own_truth(tmp_path):
    command("simulate", tmp_path, "--rows", 50, "--cols", 70, "--materials", 5, "--snr", 30, "--purity", 0.8)
    cube, truth = unmix.open_cube(tmp_path / "cube.hdr"), read_map(tmp_path / "abundances.tif")
    signal = truth @ unmix.read_library(tmp_path / "endmembers.csv").spectra
    assert 10 * np.log10(np.mean(signal**2) / np.mean((cube.read() - signal) ** 2)) == pytest.approx(30, abs=0.2)
    np.testing.assert_allclose(truth.max(axis=(0, 1)), 0.8, atol=1e-6)
    np.testing.assert_allclose(truth.sum(axis=2), 1, atol=1e-6)
    assert (cube.shape, cube.grid.crs.to_epsg()) == ((50, 70, 200), 32611)
    assert "file type = ENVI Standard\n" in (tmp_path / "cube.hdr").read_text(encoding="utf-8")
    command("simulate", tmp_path, status=1)
    command("simulate", tmp_path / "other", "--purity", 2, status=2)
