"""Every label lies within its figure, whatever the shape of the result and the length of its names."""

import warnings

import numpy as np
import pytest
from building import scene
from matplotlib.backends.backend_agg import FigureCanvasAgg

import unmix


def solved(shape, materials):
    spectra = np.random.default_rng(0).uniform(0.1, 0.9, (materials, 40))
    names = [f"Mean reflectance of sample {index} from the northern field, June" for index in range(materials)]
    pixels = scene(*shape, 1e-3, spectra=spectra)[0]
    if shape[0] == 1:
        pixels = unmix.Library.of(pixels[0], [f"Plot {index} of a very long transect" for index in range(shape[1])])
    return unmix.solve(pixels, unmix.Library.of(spectra, names), model="linear", error_bars=True)


def assert_nothing_is_cut_off(figure):
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings(action="error"):  # Matplotlib warns if it cannot lay a figure out
        canvas.draw()
    drawn = figure.get_tightbbox(canvas.get_renderer())
    assert (drawn.min >= 0).all()
    assert (drawn.max <= figure.get_size_inches()).all()


@pytest.mark.parametrize(("shape", "materials"), [((30, 30), 14), ((48, 20), 3), ((6, 200), 2)])
def test_maps_fit_their_figures(shape, materials):
    result = solved(shape, materials)
    for draw in (unmix.figures.scene, unmix.figures.abundances, unmix.figures.error):
        assert_nothing_is_cut_off(draw(result))


@pytest.mark.parametrize(("spectra", "materials"), [(2, 5), (70, 3)])
def test_bars_fit_their_figures(spectra, materials):
    result = solved((1, spectra), materials)
    for draw in (unmix.figures.quicklook, unmix.figures.uncertainty, unmix.figures.error):
        assert_nothing_is_cut_off(draw(result))
