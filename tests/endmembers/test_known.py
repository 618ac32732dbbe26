"""Known materials among those that are extracted, and new names."""

import json

import numpy as np
import pytest
from building import MAP_INFO, NAMES, SPECTRA, WAVELENGTHS, command, library, read_map, read_record, scene, write_envi

import unmix

PIXELS, TRUTH = scene(40, 40, 1e-3)
PAINT = unmix.Library.of([0.3 + 0.2 * np.sin(WAVELENGTHS / 150)], ["paint"], WAVELENGTHS)


@pytest.fixture
def cube(tmp_path):
    return write_envi(tmp_path, PIXELS, map_info=MAP_INFO)


@pytest.mark.parametrize("count", ["auto", 3])
@pytest.mark.parametrize("name", NAMES)
def test_a_known_material_takes_the_place_of_its_endmember(cube, name, count):
    found = unmix.extract_endmembers(cube, count, known=library(), select=name)
    assert (len(found), found.names[0]) == (3, name)
    np.testing.assert_array_equal(found.spectra[0], SPECTRA[NAMES.index(name)])
    np.testing.assert_allclose(unmix.solve(cube, found).abundances[..., 0], TRUTH[..., NAMES.index(name)], atol=0.02)


@pytest.mark.parametrize("count", ["auto", 4])
def test_a_known_material_that_is_absent_comes_out_near_zero(cube, tmp_path, count):
    printed = command(cube, "-e", count, "--known", PAINT.save(tmp_path / "paint.csv"), "-o", tmp_path / "out")
    fractions, record = read_map(tmp_path / "out/abundances.tif"), read_record(tmp_path / "out")
    assert (fractions.shape[2], record["materials"][0]["name"], record["verdict"]["grade"]) == (4, "paint", "good")
    assert fractions[..., 0].mean() < 0.002
    assert ("4 endmembers" in printed) == (count == "auto")
    points = json.loads((tmp_path / "out/endmember_pixels.geojson").read_text())["features"]
    assert "paint" not in {point["properties"]["endmember"] for point in points}


def test_a_target_that_fills_no_pixel_is_measured():
    pixels = PIXELS.copy()
    pixels[5, 5:9] += 0.3 * (PAINT.spectra[0] - pixels[5, 5:9])
    found = unmix.extract_endmembers(pixels, known=PAINT)
    assert len(found) == 4
    np.testing.assert_allclose(unmix.solve(pixels, found)["paint"][5, 5:9], 0.3, atol=0.01)


@pytest.mark.parametrize(("scene_unit", "known_unit"), [(1, 100), (1, 1e4), (1e4, 1), (1e4, 100)])
@pytest.mark.parametrize("name", ["soil", "lake"])
def test_the_known_spectra_may_be_in_another_unit(scene_unit, known_unit, name):
    found = unmix.extract_endmembers(PIXELS * scene_unit, known=library().select(name).scaled(known_unit))
    np.testing.assert_allclose(found.spectra[0], SPECTRA[NAMES.index(name)] * scene_unit)


def test_places_may_be_known_and_serve_a_batch(cube, tmp_path):
    purest = np.argwhere(TRUTH[..., 1] > 0.99).tolist()
    other = write_envi(tmp_path, PIXELS[::-1], name="other", map_info=MAP_INFO)
    batch = unmix.run([cube, other], output=tmp_path / "out", known={"soil": purest}, report=False)
    np.testing.assert_allclose(batch.runs["other"].read()["soil"], TRUTH[::-1, :, 1], atol=0.03)


def test_earlier_endmembers_as_known_keep_their_names(cube):
    earlier = unmix.extract_endmembers(PIXELS, 3).select("endmember 2")
    assert unmix.extract_endmembers(PIXELS, known=earlier).names == ("endmember 2", "endmember 3", "endmember 4")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("-e ONE", 1, "Give it as --known"),
        ("-e ALL --select soil --model scaled", 1, "Give it as --known"),
        ("-e ALL --known ONE", 2, "only when endmembers are found"),
        ("-e 2 --known ALL", 1, "counts the known materials too"),
        ("-e 3 --rename oak=tree", 1, "No single material is named 'oak'"),
        ("-e 3 --rename soil", 2, "must be pairs"),
        ("-e ALL --rename soil=", 2, "must be pairs"),
    ],
)
def test_what_cannot_be_meant_is_refused(cube, tmp_path, arguments, status, message):
    files = {"ONE": PAINT.save(tmp_path / "one.csv"), "ALL": library().save(tmp_path / "all.csv")}
    words = [files.get(word, word) for word in arguments.split()]
    assert message in command(cube, *words, "-o", tmp_path / "out", status=status)


def test_a_name_that_is_given_twice_merges_the_materials(cube, tmp_path):
    plain = unmix.run(cube, 3, tmp_path / "a", report=False).read()
    command(cube, "-e", 3, "--rename", "endmember 2=land, Endmember 3=land", "--error-bars", "-o", tmp_path / "b")
    merged = unmix.read_result(tmp_path / "b")
    assert merged.names == (plain.names[0], "land")
    np.testing.assert_allclose(merged["land"], plain.abundances[..., 1:].sum(axis=-1), atol=1e-6)
    np.testing.assert_allclose(merged.uncertainty[..., 0], merged.uncertainty[..., 1], atol=1e-6)
    assert unmix.solve(cube, tmp_path / "b/endmembers.csv").names == merged.names


def test_a_librarys_classes_are_renamed_too(cube):
    result = unmix.solve(cube, library(), rename={"lake": "water", "leaf": "land", "soil": "land"})
    assert result.names == ("land", "water")
    np.testing.assert_allclose(result["water"], TRUTH[..., 2], atol=0.02)
