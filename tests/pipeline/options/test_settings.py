import inspect
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from building import PIXELS, SPECTRA, command, library, scene, write_envi

import unmix
from unmix.pipeline.options.keyword_table import all_keywords

FUNCTIONS = {
    unmix.solve: (PIXELS, SPECTRA),
    unmix.xr.solve: (xr.DataArray(PIXELS, dims=("y", "x", "band")), SPECTRA),
    unmix.extract_endmembers: (PIXELS, 3),
    unmix.count_endmembers: (PIXELS,),
}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_keyword_is_in_the_signature_and_the_docstring_or_is_refused(function):
    shown = inspect.signature(function).parameters
    assert all(f"\n{name} : " in function.__doc__ for name in shown)
    for name in all_keywords().keys() - shown.keys():
        with pytest.raises(unmix.UnmixError, match=f"`{name}` does not apply to"):
            function(*FUNCTIONS[function], **{name: "mesma"})
    assert all_keywords().keys() <= inspect.signature(unmix.run).parameters.keys()


def test_an_instance_and_flat_keywords_are_the_same():
    flat = unmix.solve(PIXELS, library(), model="mesma", levels="2,4", fusion=0)
    for options in (
        {"model": unmix.Mesma(levels=(2, 4), fusion=0)},
        {"model": unmix.Mesma(fusion=0), "levels": [4, 2]},
    ):
        result = unmix.solve(PIXELS, library(), **options)
        np.testing.assert_array_equal(result.abundances, flat.abundances)
        assert result.record["settings"] == flat.record["settings"]
    pixels = scene(30, 30, 0.01)[0]
    by_name, by_class = (
        unmix.extract_endmembers(pixels, 3, **options).spectra
        for options in ({"extractor": "vca", "seed": 4}, {"extractor": unmix.Vca(seed=4)})
    )
    np.testing.assert_array_equal(by_name, by_class)
    assert pickle.loads(pickle.dumps(unmix.Bundles(draws=3))) == unmix.Bundles(draws=3)


def test_a_models_own_parameter_is_not_taken_for_a_keyword():
    @dataclass(frozen=True, kw_only=True)
    class Windowed(unmix.Linear):
        window: int = 3

    record = unmix.solve(PIXELS, SPECTRA, model=Windowed(), window=(0, 0, 2, 2)).record
    assert (record["settings"]["window"], record["model"]["parameters"]["window"]) == ([0, 0, 2, 2], 3)


def test_a_class_lists_its_own_and_its_inherited_parameters():
    class Documented(unmix.Linear):
        """Mine.

        Parameters
        ----------
        seed : int
            In my own words.
        """

    assert "\ndraws : int, default 20\n    How many random draws" in unmix.Bundles.__doc__
    assert "\nseed : int, default 0\n" in unmix.Vca.__doc__
    assert Documented.__doc__.count("seed") == 1


def test_an_extractor_from_outside_the_package():
    class FirstPixels(unmix.Extractor):
        def find(self, cloud, count, random):
            return unmix.Found(cloud.pixels[:count], [np.array([row]) for row in range(count)])

    found = unmix.extract_endmembers(np.vstack([SPECTRA, PIXELS[0]]), 3, extractor=FirstPixels())
    np.testing.assert_array_equal(found.spectra, SPECTRA[[2, 0, 1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": unmix.Mesma(levels=[2]), "levels": [3]}, "given twice"),
        ({"model": unmix.Linear(), "draws": 3}, "`draws` applies only to `model='bundles'`"),
        ({"model": "mesma", "uncertainty": PIXELS}, "`uncertainty` applies only"),
        ({"model": unmix.Mesma}, "`model` must be"),
        ({"error_bars": "no"}, "True or False"),
        ({"band_dim": "band"}, "only to a DataArray"),
        ({"exclude": [770, 1870]}, "'770,1870' for the two, or '770-1870'"),
        ({"exclude": np.array([770.0, 1870])}, "could mean two"),
    ],
)
def test_what_is_ambiguous_or_does_not_apply_is_refused(options, message):
    with pytest.raises(unmix.UnmixError, match=message):
        unmix.solve(PIXELS, SPECTRA, **options)


def test_ranges_that_are_not_ambiguous(tmp_path):
    cube = write_envi(tmp_path)
    for exclude, dropped in [("770,1870", 2), ([770, 1870, 2020], 3), ([(770, 1870)], 22), (["770-1870", 420], 23)]:
        assert 40 - unmix.solve(cube, library(), exclude=exclude).record["bands"]["used"] == dropped


def test_the_recorded_settings_can_be_given_again(tmp_path):
    first = unmix.run(write_envi(tmp_path), library(), tmp_path / "a", model=unmix.Bundles(draws=2), report=False)
    again = unmix.run(
        tmp_path / "cube.hdr", output=tmp_path / "b", **first.record["settings"] | {"endmembers": library()}
    )
    np.testing.assert_array_equal(again.read().uncertainty, first.read().uncertainty)


def test_errors_name_arguments_in_python_and_flags_in_the_shell(tmp_path):
    cube = write_envi(tmp_path)
    with pytest.raises(unmix.UnmixError, match=r"^`draw_size` applies only to `model='bundles'`"):
        unmix.run(cube, draw_size=3)
    assert "--draw-size applies only to --model bundles." in command(cube, "--draw-size", 3, status=2)
    assert "--counter applies only when" in command(cube, "-e", 3, "--counter", "hysime", status=2)
