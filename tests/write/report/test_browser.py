"""The report in Chromium."""

import io
import re
import shlex
from functools import partial

import numpy as np
import pytest
import rasterio
from browsing import colour_at, is_in_view, on_screen, readout
from building import (
    HOSTILE,
    MAP_INFO,
    NAMES,
    SPECTRA,
    bundles,
    command,
    library,
    read_map,
    scene,
    write_csv,
    write_envi,
)
from PIL import Image

import unmix
from unmix.write.colours import material_colours, to_rgb


def unmixed(folder, pixels=None, known=None, **options):
    cube = write_envi(folder, scene(30, 40, 1e-3)[0] if pixels is None else pixels, map_info=MAP_INFO)
    return unmix.run(cube, known or library(), folder / "out", **options).folder


@pytest.mark.parametrize(
    ("shape", "rotation", "window", "step"),
    [((30, 40), 0, None, 1), ((30, 40), 35, None, 1), ((450, 480), 0, None, 2), ((60, 90), 0, (20, 30, 30, 40), 1)],
    ids=["north-up", "rotated", "thinned", "window"],
)
def test_values_under_the_pointer_agree_with_the_geotiffs(visit, tmp_path, shape, rotation, window, step):
    cube = write_envi(tmp_path, scene(*shape, 0.01)[0], map_info=MAP_INFO.replace("}", f", rotation={rotation}}}"))
    folder = unmix.run(cube, library(), tmp_path / "out", model="linear", error_bars=True, window=window).folder
    fractions, bars, rmse = (read_map(folder / f"{name}.tif") for name in ("abundances", "uncertainty", "rmse"))
    page, transform = visit(folder), unmix.open_cube(cube).grid.transform
    assert ("holds one row and column in 2" in page.locator("#limits").inner_text()) == (step == 2)
    for row, col in step * np.random.default_rng(0).integers(0, np.array(rmse.shape[:2]) // step, (8, 2)):
        position, scale = on_screen(page, folder / "rmse.tif", row, col)
        page.locator("#map").hover(position=position)
        pixel, place, values = readout(page)
        assert pixel == tuple(np.add((row, col), window[:2] if window else 0))
        assert place == pytest.approx(rasterio.transform.xy(transform, *pixel), abs=0.01)
        expected = 100 * np.column_stack([fractions[row, col], bars[row, col]])
        np.testing.assert_allclose([values[name] for name in NAMES], expected, atol=0.052)
        assert values["RMSE"] == pytest.approx(rmse[row, col], rel=0.006)
    length, unit = page.locator("#scale").inner_text().split()
    metres = float(length) * {"m": 1, "km": 1000}[unit]
    assert page.locator("#scale").bounding_box()["width"] == pytest.approx(metres * scale, abs=1)


def test_the_map_paints_a_rotated_scene_in_place_and_stretches_a_rare_material(visit, tmp_path):
    truth = np.tile([1.0, 0, 0], (30, 40, 1))
    truth[:, 25:], truth[5:12, 5:12] = (0, 1, 0), (0.96, 0, 0.04)
    cube = write_envi(tmp_path, truth @ SPECTRA, map_info=MAP_INFO.replace("}", ", rotation=35}"))
    folder = unmix.run(cube, library(), tmp_path / "out", model="linear").folder
    page, colours = visit(folder), [to_rgb(colour) for colour in material_colours(NAMES)]

    painted = partial(colour_at, page, folder / "rmse.tif")
    np.testing.assert_allclose([painted(20, 12), painted(20, 32)], colours[:2], atol=2)
    page.select_option("#layer", label=NAMES[2])
    np.testing.assert_allclose([painted(8, 8), painted(20, 12)], [colours[2], (255, 255, 255)], atol=3)


def test_the_keyboard_a_tap_and_a_drag_reach_pixels(visit, tmp_path):
    folder = unmixed(tmp_path)
    page = visit(folder, 390, has_touch=True)
    position, scale = on_screen(page, folder / "rmse.tif", 10, 20)
    page.locator("#map").tap(position=position)
    assert readout(page)[0] == (10, 20)
    for key in ("ArrowRight", "ArrowRight", "ArrowUp", "Enter"):
        page.locator("#map").press(key)
    assert readout(page)[0] == (9, 22)
    assert "row 9, column 22" in page.locator("#fit-title").inner_text()

    page.locator("#map").hover(position=position)
    box = page.locator("#map").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + position["x"] + 5 * 15 * scale, box["y"] + position["y"])
    page.mouse.up()
    page.locator("#map").hover(position=position)
    assert readout(page)[0] == (10, 15)
    before = page.locator("#scale").inner_text()
    page.click("#zoom-in")
    assert page.locator("#scale").inner_text() != before


def drawn_values(page, chart):
    """A chart's lines, read off against its own axis."""
    grid = page.locator(f"#{chart} path:not(.line)").evaluate_all(
        "all => all.map(line => [line.getBBox().y, Number(line.nextSibling.textContent)])"
    )
    paths = page.locator(f"#{chart} .line").evaluate_all("all => all.map(line => line.getAttribute('d'))")
    heights = [[float(y) for y in re.findall(r" ([^ML]+)", path)] for path in paths]
    return np.polyval(np.polyfit(*np.transpose(grid), 1), np.array(heights))


def test_a_click_draws_the_spectrum_its_fit_and_the_residual(visit, tmp_path):
    pixels = scene(30, 40, 0.01)[0]
    page = visit(folder := unmixed(tmp_path, pixels, model="linear"))
    page.locator("#map").click(position=on_screen(page, folder / "rmse.tif", 7, 31)[0])
    fit = read_map(folder / "abundances.tif")[7, 31] @ SPECTRA
    np.testing.assert_allclose(drawn_values(page, "fit"), [pixels[7, 31], fit], atol=5e-4)
    np.testing.assert_allclose(drawn_values(page, "residual"), [pixels[7, 31] - fit], atol=5e-4)


@pytest.mark.parametrize("model", ["auto", "regression", "bundles"])
def test_the_worst_pixel_has_the_rmse_of_the_geotiff(visit, tmp_path, model):
    page = visit(folder := unmixed(tmp_path, known=bundles(4), model=model))
    page.get_by_text("Worst fit").click()
    rmse = read_map(folder / "rmse.tif")[..., 0]
    assert readout(page)[0] == np.unravel_index(rmse.argmax(), rmse.shape)
    assert f"RMSE of {rmse.max():.3g}" in page.locator("#fit-title").inner_text()


def test_picks_saved_from_the_page_run_as_endmembers(visit, tmp_path, monkeypatch):
    pixels, places, names = scene(50, 60, 1e-3)[0], [(12, 25), (30, 41), (25, 50)], ['=1+1, "wet"', HOSTILE[0], "土"]
    pixels[tuple(np.transpose(places))] = SPECTRA
    page = visit(folder := unmixed(tmp_path / "my scene", pixels, window=(10, 20, 30, 40)))
    for (row, col), name in zip(places, names, strict=True):
        page.locator("#map").click(position=on_screen(page, folder / "rmse.tif", row - 10, col - 20)[0])
        page.fill("#pick-name", name)
        page.click("#pick-add")
        assert abs(page.locator("#pick-add").bounding_box()["y"] - page.locator("#map").bounding_box()["y"]) < 50
    with page.expect_download() as download:
        page.click("#pick-save")
    download.value.save_as(tmp_path / "picks.csv")
    monkeypatch.chdir(tmp_path)
    page.reload()
    assert all(name in page.locator("#picks").text_content() for name in names)
    for line in 2 * page.locator("#next pre").all_inner_texts():
        command(*shlex.split(line)[1:])
    for output in ("cube_picked", "cube_known"):
        result = unmix.read_result(output)
        assert list(result.names) == names
        np.testing.assert_allclose(result.library.spectra, SPECTRA, atol=1e-6)


def test_names_full_of_markup_stay_text(visit, tmp_path):
    names = [*HOSTILE[:2], "<!--<script></script><b>x"]
    page = visit(unmixed(tmp_path / "<i>", known=unmix.Library.of(SPECTRA, names)))
    page.locator("#map").click()
    for part in ("#materials", "#legend", "#layer", "#readout"):
        assert all(name in page.locator(part).text_content() for name in names)
    assert page.locator("b, i, img[src=x]").count() == 0


def test_the_verdict_comes_first_and_leads_to_its_place(visit, tmp_path):
    pixels = scene(200, 200, 1e-3)[0]
    pixels[150:170, 20:40] += 0.2 * np.sin(np.arange(40) / 2) ** 2
    page = visit(unmixed(tmp_path, pixels, model="linear"))
    assert page.locator("h1 + *").get_attribute("id") == "verdict"
    page.get_by_text("Show on the map").first.click()
    page.locator("#map").hover()
    named = re.search(r"rows (\d+)-(\d+), columns (\d+)-(\d+)", page.locator("#verdict").inner_text()).groups()
    np.testing.assert_allclose(readout(page)[0], np.array(named, int).reshape(2, 2).mean(axis=1), atol=1)


@pytest.mark.parametrize(
    ("shape", "materials", "options"),
    [
        ((30, 30), 2, {"model": "scaled", "error_bars": True}),
        ((3000, 12), 3, {"endmembers": 3, "model": "mesma"}),
        ((20, 30), 30, {"endmembers": 30}),
        ((1, 1), 1, {}),
    ],
)
def test_every_layer_shows_for_any_model_count_and_shape_on_a_phone(visit, tmp_path, shape, materials, options):
    cube = unmix.simulate(tmp_path / "scene", materials, rows=shape[0], cols=shape[1], bands=60)
    page = visit(folder := unmix.run(cube, output=tmp_path / "out", **options).folder, 390)
    for index in range(page.locator("#layer option").count()):
        page.select_option("#layer", index=index)
    page.locator("#map").click()
    assert "RMSE" in readout(page)[2]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert min(page.locator("svg text").evaluate_all("all => all.map(text => text.getBBox().height || 99)")) > 11
    width, height = Image.open(folder / "quicklook.png").size
    assert height < 3 * width


def test_a_table_of_spectra_and_a_batch_fit_a_phone(visit, tmp_path):
    pixels, truth = scene(1, 20, 1e-5)
    samples = write_csv(tmp_path / "samples.csv", pixels[0], [f"{'long ' * 23}{index}" for index in range(20)])
    page = visit(unmix.run(samples, library(), tmp_path / "table").folder, 390)
    page.locator("#samples button").nth(7).click()
    shown = re.findall(r"([\d.]+)%", page.locator("#readout").inner_text())
    np.testing.assert_allclose(np.array(shown, float), 100 * truth[0, 7], atol=0.1)
    cubes = [write_envi(tmp_path, scene(seed=seed)[0], name=f"scene {seed}") for seed in range(2)]
    for tab in (page, visit(unmix.run(cubes, library(), tmp_path / "batch").folder, 390)):
        assert tab.evaluate("document.documentElement.scrollWidth") == 390


def test_a_page_is_dark_by_choice_and_readable_in_print_and_without_scripts(visit, tmp_path):
    folder = unmixed(tmp_path)

    def brightness(page):
        return np.median(Image.open(io.BytesIO(page.screenshot())).convert("L"))

    page = visit(folder, color_scheme="dark")
    assert brightness(page) < 50
    page.emulate_media(media="print")
    assert brightness(page) == 255
    assert set(
        page.locator("h2, h3").evaluate_all("all => all.map(heading => getComputedStyle(heading).breakAfter)")
    ) == {"avoid"}
    for tab in (page, visit(folder, java_script_enabled=False)):
        assert tab.locator("#materials").is_visible()
        assert tab.locator("img").first.is_visible()
        assert not tab.locator("#map").is_visible()


def test_a_series_is_stepped_through_by_date(visit, tmp_path):
    cubes = [write_envi(tmp_path, scene(seed=month)[0], name=f"a_2020-0{month}-01") for month in (7, 5, 6)]
    page = visit(unmix.run(cubes, library(), tmp_path / "out").folder)
    shown = page.locator(".date:visible h3")
    assert shown.inner_text().startswith("2020-05-01")
    page.get_by_text("Later").click()
    assert shown.inner_text().startswith("2020-06-01")
    page.locator("#dates").press("End")
    assert shown.inner_text().startswith("2020-07-01")


def test_every_row_of_a_long_table_can_be_found_by_its_whole_name(visit, tmp_path):
    pixels, truth = scene(1, 2501, 1e-4)
    pixels[0, 1247] += 0.02 * np.sin(np.arange(40))
    names = [f"{'sample ' * 8}no{index}_{' of the plot' * 4}" for index in range(2501)]
    run = unmix.run(write_csv(tmp_path / "a.csv", pixels[0], names), library(), tmp_path / "out", model="linear")
    page = visit(run.folder)
    assert "2501 of 2501" in page.locator("#matches").inner_text()
    page.fill("#search", "NO2500_")
    assert page.locator("#samples button").get_attribute("title") == names[2500]
    page.locator("#samples button").click()
    np.testing.assert_allclose(drawn_values(page, "fit")[0], pixels[0, 2500], atol=1e-3)
    for index in (2500, 1247):
        text = page.locator("#readout").inner_text()
        assert text.startswith(names[index])
        np.testing.assert_allclose(np.array(re.findall(r"([\d.]+)%", text), float), 100 * truth[0, index], atol=1)
        page.get_by_text("Worst fit").click()


def test_a_click_chooses_that_very_pixel_and_its_values_stay(visit, tmp_path):
    page = visit(folder := unmixed(tmp_path, scene(210, 220, 1e-3)[0], model="linear"))
    page.locator("#map").click(position=on_screen(page, folder / "rmse.tif", 101, 51)[0])
    page.locator("#map").hover(position=on_screen(page, folder / "rmse.tif", 101, 200)[0])
    assert readout(page)[0] == (101, 200)
    page.locator("#readout").hover()
    pixel, _, values = readout(page)
    assert pixel == (101, 51)
    assert values["leaf"][0] == pytest.approx(100 * read_map(folder / "abundances.tif")[101, 51, 0], abs=0.06)
    assert "the nearest to row 101, column 51" in page.locator("#fit-title").inner_text()
    page.fill("#pick-name", "a")
    page.click("#pick-add")
    assert "row 101, column 51" in page.locator("#picks").inner_text()


def test_the_largest_fraction_is_on_the_scale_and_can_be_reached_on_a_thinned_page(visit, tmp_path):
    truth = np.pad(scene(450, 480, spectra=SPECTRA[:2])[1], [(0, 0), (0, 0), (0, 1)])
    truth[301, 77] = 0.33, 0.33, 0.34
    pixels = truth @ SPECTRA
    pixels[11, 13] += 0.01 * np.sin(np.arange(40))
    page = visit(unmixed(tmp_path, pixels, model="linear"))
    assert "one row and column in 2" in page.locator("#limits").inner_text()
    page.select_option("#layer", label="lake")
    assert page.locator("#high").inner_text() == "0.4"
    page.click("#largest")
    assert (readout(page)[0], readout(page)[2]["lake"]) == ((301, 77), [34])
    page.get_by_text("Worst fit").click()
    assert readout(page)[0] == (11, 13)
    assert readout(page)[2]["leaf"][0] == pytest.approx(100 * truth[11, 13, 0], abs=1)


def test_a_pixel_that_was_left_out_says_why(visit, tmp_path):
    pixels, mask = scene(30, 40, 1e-3)[0], np.ones((30, 40), bool)
    pixels[3, 4], mask[20:] = np.nan, False
    page = visit(folder := unmixed(tmp_path, pixels, mask=mask))
    for place, reason in {(3, 4): "ignore value or NaN", (25, 9): "outside the mask"}.items():
        page.locator("#map").click(position=on_screen(page, folder / "rmse.tif", *place)[0])
        assert f"left out: {reason}" in page.locator("#readout").inner_text()
        assert page.locator("#pick-add").is_disabled()
    assert "only 66.6% of the pixels" in page.locator(".coverage").inner_text()

    page.select_option("#layer", label="Why pixels were left out")
    page.locator("#map").click(position=on_screen(page, folder / "rmse.tif", 12, 30)[0])
    for place, reason in {(3, 4): "ignore value or NaN", (25, 9): "outside the mask", (9, 9): "not left out"}.items():
        swatch = page.locator("#legend > span", has_text=reason).locator(".swatch")
        assert swatch.evaluate("node => node.style.background") == f"rgb{colour_at(page, folder / 'rmse.tif', *place)}"


def test_after_back_the_menu_names_the_layer_that_is_drawn(visit, tmp_path):
    page = visit(folder := unmixed(tmp_path))
    page.select_option("#layer", label="soil")
    page.goto((folder / "report.html").as_uri() + "?elsewhere")
    page.go_back()
    page.wait_for_timeout(300)  # a browser puts a form's values back after the page's script has run
    assert (page.input_value("#layer") == "dominant") == page.locator("#stretch").is_hidden()


def test_the_spectra_have_a_legend_and_stand_out_in_the_dark(visit, tmp_path):
    cube = unmix.simulate(tmp_path / "scene", 9, rows=30, cols=30, bands=60)
    run = unmix.run(cube, 9, tmp_path / "out")
    page = visit(run.folder, color_scheme="dark")
    assert page.locator("#spectra-legend > span").all_inner_texts() == list(run.preview.names)
    assert np.median(Image.open(io.BytesIO(page.locator("#spectra").screenshot())).convert("L")) == 255
    assert all(words in page.locator("#columns").inner_text() for words in ("Source pixels", "change between starts"))


def test_a_printed_batch_keeps_all_its_columns(visit, tmp_path):
    cubes = [unmix.simulate(tmp_path / f"{'flight_' * 8}{day}_{'line' * 6}", 12, rows=20, cols=20) for day in "ab"]
    known = unmix.read_library(cubes[0].with_name("endmembers.csv"))
    known = unmix.Library.of(known.spectra, [f"Montmorillonite_{index}" for index in range(12)])
    page = visit(unmix.run(cubes, known, tmp_path / "out", model="linear").folder, 700)
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == 700
    assert len(set(page.locator("#scenes td.name").all_inner_texts())) == 2


def test_a_valid_pixel_among_masked_ones_gets_the_nearest_spectrum_that_the_page_holds(visit, tmp_path):
    pixels = scene(210, 220, 1e-3)[0]
    mask = np.zeros((210, 220), bool)
    mask[:20] = True
    mask[101, 51:53] = True  # The page has spectra only for even rows and columns.
    mask[104, 52] = True
    folder = unmixed(tmp_path, pixels, model="linear", mask=mask)
    page = visit(folder)
    page.locator("#map").click(position=on_screen(page, folder / "rmse.tif", 101, 51)[0])
    assert "row 104, column 52, the nearest to row 101, column 51" in page.locator("#fit-title").inner_text()
    np.testing.assert_allclose(drawn_values(page, "fit")[0], pixels[104, 52], atol=2e-3)


def test_the_largest_of_a_tie_is_its_middle_and_a_scale_says_what_it_clips(visit, tmp_path):
    truth = np.tile([0.6, 0.3, 0.1], (30, 40, 1))
    truth[1, :] = (0, 1, 0)  # a line, which is longer than the patch and comes first
    truth[18:23, 28:33] = (0, 1, 0)
    pixels = truth @ SPECTRA
    pixels[3, 2] += 0.01 * np.sin(np.arange(40))
    page = visit(unmixed(tmp_path, pixels, model="linear"), 390)
    page.select_option("#layer", label="soil")
    assert page.locator("#high").inner_text() == "1"
    page.click("#largest")
    assert readout(page)[0] == (20, 30)

    page.locator("#top").fill("-0.3")
    assert page.locator("#high").inner_text() == "≥ 0.5"
    assert "clips 5.4% of the pixels above it, up to 1" in page.locator("#view-note").inner_text()

    page.get_by_text("Worst fit").click()
    assert is_in_view(page, "#map")
    assert is_in_view(page, "#readout")
    page.locator("#map").hover()
    assert readout(page)[0] == (3, 2)


def test_a_chosen_row_and_its_values_come_into_view_on_a_phone(visit, tmp_path):
    pixels = scene(1, 200, 1e-4)[0]
    pixels[0, 150] += 0.02 * np.sin(np.arange(40))
    samples = write_csv(tmp_path / "a.csv", pixels[0], [f"sample {index}" for index in range(200)])
    page = visit(unmix.run(samples, library(), tmp_path / "out", model="linear").folder, 390)
    page.locator("#samples button").first.click()
    assert is_in_view(page, "#readout")
    assert is_in_view(page, "#fit")
    page.get_by_text("Worst fit").click()
    assert page.locator("tr.chosen button").inner_text() == "sample 150"
    assert is_in_view(page, "tr.chosen")
