"""A composite's error bars and its verdict, against known truth."""

import numpy as np
import pytest
from affine import Affine
from building import SPECTRA, TRANSFORM, library, write_tiff
from known_scenes import coverage, patchy_fractions, uneven_mixtures

import unmix

TRUTH = patchy_fractions(3, 24, sharpness=2, seed=0)
GROUND = uneven_mixtures(TRUTH, SPECTRA, variation=0.08, snr=50, seed=0)
CLEAN = TRUTH @ SPECTRA
FOREIGN = CLEAN * (1 + 0.8 * np.sin(np.arange(40)))


def run_of(folder, name, pixels, west=0, **options):
    noisy = pixels + np.random.default_rng(list(name.encode())).normal(0, 0.002, pixels.shape)
    cube = write_tiff(folder / f"{name}.tif", noisy, transform=TRANSFORM * Affine.translation(west, 0))
    return unmix.run(cube, library(), folder / name, report=False, **options)


@pytest.mark.parametrize(
    ("model", "have_bars"),
    [("linear", [False] * 2), ("scaled", [False] * 6), ("scaled", [True] * 3), ("scaled", [True, False, False])],
)
def test_the_error_bars_hold_what_all_dates_get_wrong(tmp_path, model, have_bars):
    runs = [
        run_of(tmp_path, f"a_2020-01-0{day}", GROUND, model=model, error_bars=has_bars)
        for day, has_bars in enumerate(have_bars, 1)
    ]
    result = unmix.composite(runs, tmp_path / "out").read()
    error = np.abs(result.abundances - TRUTH).mean()
    assert coverage(result, TRUTH) > 0.9
    assert result.layers["scatter"].mean() < error / 3
    assert result.uncertainty.mean() < 4 * error


@pytest.mark.parametrize(("rows", "grade"), [(24, "unusable"), (4, "doubtful"), (1, "good")])
def test_tiles_count_by_their_area(tmp_path, rows, grade):
    """Two good tiles of 72 pixels lie beside a poor one, which may be mostly empty."""
    poor = FOREIGN[:, :12].copy()
    poor[rows:] = np.nan
    runs = [run_of(tmp_path, f"good{west}", CLEAN[:6, :12], west) for west in (0, 12)]
    runs.append(run_of(tmp_path, "poor", poor, west=24))
    assert [run.record["verdict"]["grade"] for run in runs] == ["good", "good", "unusable"]

    verdict = unmix.composite(runs, tmp_path / "out").record["verdict"]
    areas = np.array([72, 72, 12 * rows])
    errors = [run.record["verdict"]["expected_error"] for run in runs]
    assert verdict["grade"] == grade
    assert verdict["expected_error"] == pytest.approx(np.average(errors, weights=areas), rel=1e-4)
    assert f"unusable in {areas[2] / areas.sum():.1%}" in verdict["cause"]
    assert "'poor'" in verdict["next_step"]


@pytest.mark.parametrize(("clear_rows", "grade"), [(24, "good"), (6, "unusable")])
def test_good_dates_outvote_a_poor_one_only_where_they_are_clear(tmp_path, clear_rows, grade):
    clouded = CLEAN.copy()
    clouded[clear_rows:] = np.nan
    runs = [run_of(tmp_path, f"a_2020-01-0{day}", pixels) for day, pixels in enumerate([clouded, clouded, FOREIGN], 1)]
    assert unmix.composite(runs, tmp_path / "out").record["verdict"]["grade"] == grade
