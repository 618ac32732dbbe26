"""The report's section for naming groups, in Chromium. The scene has three fields, each of one material."""

import csv
import re
import shlex

import numpy as np
import pytest
from building import HOSTILE, MAP_INFO, SPECTRA, command, library, scene, write_envi

import unmix

WINDOW = (10, 20, 30, 45)
FIELD_WIDTH = 15


def field_of(col):
    return (col - WINDOW[1]) // FIELD_WIDTH


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    truth = scene(45, 70)[1]
    truth[:, 20:65] = 0.05 * truth[:, 20:65] + 0.95 * np.eye(3).repeat(FIELD_WIDTH, axis=0)
    pixels = truth @ SPECTRA + np.random.default_rng(0).normal(0, 1e-3, (45, 70, 40))
    cube = write_envi(tmp_path_factory.mktemp("groups") / "my scene", pixels, map_info=MAP_INFO)
    return unmix.run(cube, 3, cube.parent / "out", window=WINDOW).folder


def read_rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def fields_by_group(folder):
    return {int(row["group"]): field_of(int(row["col"])) for row in read_rows(folder / "groups.csv")}


def chosen_group(page):
    return int(page.locator('#group-list li[aria-current="true"] label').inner_text().split()[1])


def map_position(page, row, col):
    box = page.locator("#group-map").bounding_box()
    top, left, height, width = WINDOW
    scale = min(box["width"] / width, box["height"] / height)
    return {
        "x": box["width"] / 2 + (col + 0.5 - left - width / 2) * scale,
        "y": box["height"] / 2 + (row + 0.5 - top - height / 2) * scale,
    }


def yellow_columns(page):
    """Return the cube's column under each yellow dot of the map."""
    xs = page.evaluate("""() => {
        const canvas = document.getElementById("group-map");
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const xs = [];
        for (let at = 0; at < data.length; at += 4) {
            if (data[at] === 255 && data[at + 1] === 238 && data[at + 2] === 0) xs.push(at / 4 % canvas.width);
        }
        return xs;
    }""")
    first = map_position(page, 0, 0)["x"]
    return np.rint((np.array(xs) - first) / (map_position(page, 0, 1)["x"] - first)).astype(int)


def test_names_typed_on_the_keyboard_are_saved_and_the_command_runs(visit, folder, tmp_path, monkeypatch):
    names = ['=1+1, "wet"', HOSTILE[0], "'土"]
    fields = fields_by_group(folder)
    page = visit(folder)
    page.click('a[href="#groups"]')
    assert page.locator("#group-save").is_disabled()
    page.focus("#group-name-1")
    for group, field in fields.items():
        if group != 5:
            page.keyboard.insert_text(names[field])
        page.keyboard.press("Enter")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    saved = tmp_path / download.value.suggested_filename
    download.value.save_as(saved)

    rows = read_rows(saved)
    assert [row | {"class": ""} for row in rows] == read_rows(folder / "groups.csv")
    assert {row["class"] for row in rows if row["group"] == "5"} == {""}
    assert not any(row["class"].startswith("=") for row in rows)

    page.reload()
    assert all(name in page.locator("#group-summary").inner_text() for name in names)
    page.get_by_role("button", name="Copy the command").first.click()
    copied = page.evaluate("getSelection().toString()")
    monkeypatch.chdir(tmp_path)
    command(*shlex.split(copied)[1:], "--no-report")
    result = unmix.read_result("cube_named")
    for field, name in enumerate(names):
        assert result[name][:, field * FIELD_WIDTH : (field + 1) * FIELD_WIDTH].mean() > 0.9


def test_one_material_is_offered_only_as_known(visit, folder):
    page = visit(folder)
    for group, name in enumerate(["Soil", " soil. ", "?"], 1):
        page.fill(f"#group-name-{group}", name)
    assert page.locator("#group-summary").inner_text().endswith(": Soil (1, 2).")
    (line,) = page.locator("#group-next pre").all_inner_texts()
    assert "--known groups_named.csv" in line


def test_the_map_and_the_scatter_plot_show_the_same_pixels(visit, folder):
    page = visit(folder)
    fields = fields_by_group(folder)
    for col in (25, 42, 60):
        page.locator("#group-map").click(position=map_position(page, 22, col))
        assert f"row 22, column {col} is most like" in page.locator("#group-status").inner_text()
        assert fields[chosen_group(page)] == field_of(col)

    for group in (1, 2, 3):
        page.focus(f"#group-name-{group}")
        page.focus("#scatter")
        page.keyboard.press("ArrowUp")
        page.keyboard.press("ArrowDown")
        assert re.search(r"ring: [1-9].*The diamond is endmember", page.locator("#group-status").inner_text())
        assert set(field_of(yellow_columns(page))) == {fields[group]}
        page.click("#group-all")


def test_the_section_fits_a_phone_and_answers_a_tap(visit, folder):
    page = visit(folder, width=360, has_touch=True)
    page.locator("#group-map").tap(position=map_position(page, 22, 60))
    assert "row 22, column 60" in page.locator("#group-status").inner_text()
    page.locator("#group-go").tap()
    group = chosen_group(page)
    assert fields_by_group(folder)[group] == 2
    assert page.evaluate("document.activeElement.id") == f"group-name-{group}"
    assert 0 <= page.locator(f"#group-name-{group}").bounding_box()["y"] < 900
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_without_scripts_a_table_lists_the_groups(visit, folder):
    page = visit(folder, java_script_enabled=False)
    table = page.locator("#group-table").inner_text()
    assert len(table.splitlines()) == 1 + len(fields_by_group(folder))
    assert "water?" in table


def test_a_run_with_a_library_has_no_such_section(tmp_path):
    page = (unmix.run(scene()[0], library(), tmp_path / "out").folder / "report.html").read_text(encoding="utf-8")
    assert "group-list" not in page
