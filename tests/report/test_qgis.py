import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from building import (
    MAP_INFO,
    NAMES,
    SPECTRA,
    WAVELENGTHS,
    box,
    library,
    point,
    read_map,
    read_record,
    scene,
    write_csv,
    write_envi,
    write_layer,
)

import unmix
from unmix.models import MODELS
from unmix.report.colours import LOST_TO_GAINED, material_colours, to_rgb

SYSTEM_PYTHON, HERE = "/usr/bin/python3", Path(__file__).parent
SCRIPT = str(HERE.parents[1] / "scripts" / "qgis_unmix.py")


@pytest.fixture(scope="module")
def qgis(tmp_path_factory):
    if not Path(SYSTEM_PYTHON).exists() or subprocess.call(
        [SYSTEM_PYTHON, "-c", "import qgis.core"], stderr=subprocess.DEVNULL
    ):
        pytest.skip("QGIS is not installed for the system's Python (Debian: python3-qgis)")
    profile = str(tmp_path_factory.mktemp("qgis"))
    environment = os.environ | {
        "QT_QPA_PLATFORM": "offscreen",
        "QGIS_CUSTOM_CONFIG_PATH": profile,
        "XDG_CONFIG_HOME": profile,
    }

    def call(function, *arguments):
        command = [SYSTEM_PYTHON, HERE / "inside_qgis.py", function, json.dumps(arguments, default=str)]
        run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout.splitlines()[-1])

    return call


@pytest.mark.parametrize(("rotation", "north_up"), [(0, False), (30, False), (30, True)])
def test_qgis_places_names_and_colours_the_maps(qgis, tmp_path, rotation, north_up):
    """Three stripes of known mixtures, none pure, so that a stretch to the data would show; and one of fill."""
    stripes = np.array([[0.6, 0.2, 0.2], [0.2, 0.8, 0.0], [0.1, 0.2, 0.7], [0, 0, 0]])
    pixels = np.tile(np.repeat(stripes, 10, axis=0) @ SPECTRA, (30, 1, 1))
    cube = write_envi(tmp_path, pixels, map_info=MAP_INFO.replace("}", f", rotation={rotation}}}"))
    folder = unmix.run(cube, library(), tmp_path / "made here", north_up=north_up, report=False).folder.rename(
        tmp_path / "moved"
    )
    transform = unmix.open_cube(cube).grid.transform
    seen = qgis(
        "open_results", folder, np.transpose(rasterio.transform.xy(transform, [15] * 4, [5, 15, 25, 35])).tolist()
    )

    x, y = rasterio.transform.xy(transform, [0, 0, 30, 30], [0, 40, 0, 40], offset="ul")
    maps = seen["abundances"]
    assert (maps["crs"], maps["renderer"]) == ("EPSG:32611", "multibandcolor")
    np.testing.assert_allclose(maps["extent"], [min(x), min(y), max(x), max(y)], atol=15 if rotation else 0, rtol=0)
    assert all(name in band for name, band in zip(NAMES, maps["bands"], strict=True))
    np.testing.assert_allclose(maps["colours"], 255 * np.column_stack([stripes, [1, 1, 1, 0]]), atol=2)

    colours = [to_rgb(colour) for colour in material_colours(NAMES)]
    assert seen["dominant"]["labels"] == list(NAMES)
    assert seen["dominant"]["colours"] == [*([*colour, 255] for colour in colours), [0, 0, 0, 0]]
    assert seen["rmse"]["renderer"] == "singlebandpseudocolor"
    assert [layer["name"] for layer in seen["materials"]] == list(NAMES)
    for index, layer in enumerate(seen["materials"]):
        assert layer["crs"] == "EPSG:32611"
        np.testing.assert_allclose(np.array(layer["colours"])[:, 3], 255 * stripes[:, index], atol=2)
        np.testing.assert_allclose(layer["colours"][index][:3], colours[index], atol=2)


def test_zonal_means_agree_with_qgis(qgis, tmp_path):
    pixels = scene(40, 50, 1e-3)[0]
    pixels[12:15, 8:30] = np.nan
    run = unmix.run(write_envi(tmp_path, pixels, map_info=MAP_INFO), library(), tmp_path / "maps", report=False)
    shapes = [box(0, 0, 40, 50), box(10, 5, 20, 12), box(30, 40, 60, 70), box(2, 2, 30, 30, hole=(5, 5, 20, 9))]
    layer = write_layer(tmp_path / "zones.gpkg", shapes, name=list("abcd"))
    table = unmix.zones(run, layer)
    theirs = qgis("zonal_means", run.folder / "abundances.tif", layer)
    np.testing.assert_allclose([table[name] for name in NAMES], theirs, atol=1e-6)


def test_qgis_names_and_colours_a_mosaic(qgis, tmp_path):
    mixtures = np.array([[0.6, 0.2, 0.2], [0.1, 0.2, 0.7]])
    cubes = [
        write_envi(tmp_path, np.tile(own @ SPECTRA, (20, 20, 1)), name=name, map_info=MAP_INFO.replace("500000", x))
        for own, name, x in zip(mixtures, "ab", ("500000", "500450"), strict=True)
    ]
    folder = unmix.run(cubes, library(), tmp_path / "made here", model="linear", report=False).folder
    seen = qgis("open_results", folder.rename(tmp_path / "moved"), [[x, 4099900] for x in (500100, 500600, 500380)])
    assert all(name in band for name, band in zip(NAMES, seen["abundances"]["bands"], strict=True))
    np.testing.assert_allclose(
        seen["abundances"]["colours"], 255 * np.array([*np.c_[mixtures, [1, 1]], [0] * 4]), atol=2
    )
    assert [layer["name"] for layer in seen["materials"]] == list(NAMES)
    np.testing.assert_allclose(np.array(seen["materials"][2]["colours"])[:, 3], [51, 178, 0], atol=2)


@pytest.fixture
def parameters(tmp_path):
    cube = write_envi(tmp_path, scene(200, 400, 1e-3)[0], map_info=MAP_INFO)
    files = {"CUBE": cube, "LIBRARY": write_csv(tmp_path / "a.csv"), "OUTPUT": tmp_path / "my maps"}
    return files | {"COMMAND": Path(sys.executable).with_name("unmix")}


def test_the_processing_script_runs_the_command_and_loads_the_results(qgis, parameters):
    seen = qgis("run_script", SCRIPT, parameters, 999)
    assert seen["succeeded"], seen["log"]
    assert Path(seen["outputs"]["ABUNDANCES"]).exists()
    assert sorted(seen["layers"]) == sorted(NAMES)
    assert seen["to_load"] == [str(parameters["OUTPUT"] / "dominant.tif")]
    assert seen["steps"] == sorted(seen["steps"])
    assert len(seen["steps"]) > 3
    assert not seen["imported_numba"]
    again = qgis("run_script", SCRIPT, parameters, 999)
    assert not again["succeeded"]
    assert "already holds results" in again["log"]


def test_the_processing_script_can_be_cancelled(qgis, parameters):
    seen = qgis("run_script", SCRIPT, parameters, 40)
    assert (seen["layers"], seen["to_load"]) == ([], [])
    assert not [path for path in parameters["OUTPUT"].parent.iterdir() if path.is_dir()]


@pytest.fixture
def qgis_process(tmp_path):
    """Runs the script from a profile's toolbox. UNMIX_QGIS_PROCESS may name the program of another QGIS."""
    # Debian 12's qgis_process is a wrapper, which adds an option that the program refuses.
    names = os.environ.get("UNMIX_QGIS_PROCESS", "qgis_process.bin"), "qgis_process"
    if not (program := shutil.which(names[0]) or shutil.which(names[1])):
        pytest.skip("qgis_process is not installed (Debian: qgis)")
    (toolbox := tmp_path / "config/profiles/default/processing/scripts").mkdir(parents=True)
    shutil.copy(SCRIPT, toolbox)
    environment = {"PATH": f"{Path(program).parent}:/usr/bin:/bin", "HOME": str(tmp_path), "LANG": "C.UTF-8"}
    environment |= {"QT_QPA_PLATFORM": "offscreen", "QGIS_CUSTOM_CONFIG_PATH": str(tmp_path / "config")}

    def run(succeeds=True, **parameters):
        parameters = {"COMMAND": Path(sys.executable).with_name("unmix"), "OUTPUT": tmp_path / "out"} | parameters
        words = [program, "run", "script:unmix", "--", *(f"{name}={value}" for name, value in parameters.items())]
        done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=300)
        assert ("ABUNDANCES:" in done.stdout) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_qgis_takes_a_cube_without_an_extension_a_library_folder_and_options(qgis_process, tmp_path):
    pixels, truth = scene()
    write_envi(tmp_path, pixels, map_info=MAP_INFO).with_suffix(".img").rename(tmp_path / "cube")
    (folder := tmp_path / "library").mkdir()
    for name, spectrum in zip("abc", SPECTRA, strict=True):
        np.savetxt(folder / f"{name}.txt", np.column_stack([WAVELENGTHS, spectrum]))
    qgis_process(CUBE=tmp_path / "cube", LIBRARY=folder, OPTIONS="--rename 'a=my own'")
    np.testing.assert_allclose(read_map(tmp_path / "out/abundances.tif"), truth, atol=1e-4)
    assert read_record(tmp_path / "out")["materials"][0]["name"] == "my own"


@pytest.mark.parametrize("known", [False, True])
def test_qgis_takes_layers_as_the_cube_the_endmembers_and_the_mask(qgis_process, tmp_path, known):
    pixels, truth = scene(30, 40, 1e-5)
    pixels[0, :3], truth[0, :3] = SPECTRA, np.eye(3)
    cube, count = write_envi(tmp_path, pixels, map_info=MAP_INFO).with_suffix(".img"), 1 if known else 3
    shapes = [point(0, col) for col in range(count)]
    picks = write_layer(tmp_path / "picks.shp", shapes, "EPSG:4326", name=list("xyz"[:count]), kind=NAMES[:count])
    area = write_layer(tmp_path / "area.gpkg", [box(0, 0, 20, 40)])
    qgis_process(LAYER=cube, PICKS=picks, CLASS="kind", AREA=area, KNOWN=str(known).lower(), ENDMEMBERS=3)
    result = unmix.read_result(tmp_path / "out")
    assert (len(result.names), result.names[:count]) == (3, tuple(NAMES[:count]))
    np.testing.assert_allclose(result[NAMES[0]][:20], truth[:20, :, 0], atol=0.02)
    assert np.isnan(result.rmse[20:]).all()


def test_qgis_refuses_a_cube_that_is_given_twice(qgis_process, tmp_path):
    cube = write_envi(tmp_path, map_info=MAP_INFO)
    assert "not both" in qgis_process(False, CUBE=cube, LAYER=cube.with_suffix(".img"))


def test_the_dialog_offers_every_model():
    offered = re.search(r"(?m)^MODELS = (.*)", Path(SCRIPT).read_text(encoding="utf-8"))[1]
    assert set(json.loads(offered)) == set(MODELS)


def test_qgis_shows_loss_in_brown_and_gain_in_green(qgis, tmp_path):
    runs = []
    for name, west in (("before", [0.7, 0.2, 0.1]), ("after", [0.2, 0.7, 0.1])):
        truth = np.where(np.arange(30)[:, None] < 10, west, [0.7, 0.2, 0.1]) * np.ones((20, 1, 1))
        cube = write_envi(
            tmp_path, truth @ SPECTRA + scene(20, 30, 0.001, len(name), 0 * SPECTRA)[0], name=name, map_info=MAP_INFO
        )
        runs.append(unmix.run(cube, library(), tmp_path / name, model="linear", report=False))
    seen = qgis("open_results", unmix.change(*runs).folder, [point(10, col)["coordinates"] for col in (5, 20)])
    brown, pale, green = (to_rgb(colour) for colour in LOST_TO_GAINED[::2])
    assert seen["significant"]["labels"] == ["lost", "same", "gained"]
    assert [layer["name"] for layer in seen["materials"]] == list(NAMES)
    for layer, changed in ((seen["significant"], brown), (seen["change"], brown), (seen["materials"][1], green)):
        np.testing.assert_allclose(np.array(layer["colours"])[:, :3], [changed, pale], atol=12)
