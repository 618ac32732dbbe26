import numpy as np
import pytest
import rasterio
from building import (
    MAP_INFO,
    NAMES,
    SPECTRA,
    box,
    library,
    point,
    scene,
    write_envi,
    write_layer,
)

import unmix
from unmix.write.colours import LOST_TO_GAINED, material_colours, to_rgb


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
        write_envi(tmp_path, np.tile(mixture @ SPECTRA, (20, 20, 1)), name=name, map_info=MAP_INFO.replace("500000", x))
        for mixture, name, x in zip(mixtures, "ab", ("500000", "500450"), strict=True)
    ]
    folder = unmix.run(cubes, library(), tmp_path / "made here", model="linear", report=False).folder
    seen = qgis("open_results", folder.rename(tmp_path / "moved"), [[x, 4099900] for x in (500100, 500600, 500380)])
    assert all(name in band for name, band in zip(NAMES, seen["abundances"]["bands"], strict=True))
    np.testing.assert_allclose(
        seen["abundances"]["colours"], 255 * np.array([*np.c_[mixtures, [1, 1]], [0] * 4]), atol=2
    )
    assert [layer["name"] for layer in seen["materials"]] == list(NAMES)
    np.testing.assert_allclose(np.array(seen["materials"][2]["colours"])[:, 3], [51, 178, 0], atol=2)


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
    assert seen["significant"]["labels"] == ["lost", "not significant", "gained"]
    assert [layer["name"] for layer in seen["materials"]] == list(NAMES)
    for layer, changed in ((seen["significant"], brown), (seen["change"], brown), (seen["materials"][1], green)):
        np.testing.assert_allclose(np.array(layer["colours"])[:, :3], [changed, pale], atol=12)
