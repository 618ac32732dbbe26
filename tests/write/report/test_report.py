import base64
import html
import io
import re
import shlex
import warnings
from datetime import date
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest
import rasterio
from building import (
    FINE_WAVELENGTHS,
    HOSTILE,
    MAP_INFO,
    NAMES,
    SPECTRA,
    WAVELENGTHS,
    box,
    braces,
    command,
    library,
    minerals,
    read_map,
    read_record,
    scene,
    write_csv,
    write_envi,
    write_layer,
)
from matplotlib.colors import to_hex
from PIL import Image

import unmix
from unmix.write.colours import material_colours, to_rgb
from unmix.write.report.layout import MapLayout


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        if self.tags[-1:] not in (["script"], ["style"]):
            self.text += data


def test_the_report_is_self_contained_and_users_text_stays_text(tmp_path):
    cube = write_envi(tmp_path, scene(noise=1e-3)[0], name="<b>&cube", map_info=MAP_INFO)
    folder = unmix.run(cube, unmix.Library.of(SPECTRA, HOSTILE), tmp_path / "out", exclude_bands="3-5").folder
    page = Page(folder / "report.html")
    assert not {"b", "link"} & set(page.tags)
    assert page.tags.count("script") == 2  # its own data and code
    assert all(text in page.text for text in [*HOSTILE[:2], "{{ 7*7 }}", "<b>&cube", "Excluded.", "m²"])
    assert len(page.links) == 2
    for link in page.links:
        assert np.std(Image.open(io.BytesIO(base64.b64decode(link.partition(";base64,")[2])))) > 0
    assert [node.text for node in ElementTree.parse(folder / "materials.qlr").iter("layername")][:2] == HOSTILE[:2]
    entries = list(ElementTree.parse(folder / "dominant.qml").iter("paletteEntry"))
    assert [entry.get("label") for entry in entries][:2] == HOSTILE[:2]
    swatches = re.findall(r'swatch" style="background: (#\w+)', (folder / "report.html").read_text(encoding="utf-8"))
    assert swatches == [entry.get("color") for entry in entries]


def test_names_in_any_script_can_be_told_apart_in_pictures(tmp_path):
    """As empty boxes, names of one length would all look the same."""
    cube, pictures = write_envi(tmp_path, scene(noise=1e-3)[0]), []
    for name in ("植生", "土壌"):
        run = unmix.run(cube, unmix.Library.of(SPECTRA, [name, "b", "c"]), tmp_path / name)
        with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing letter
            unmix.figures.quicklook(run.preview).savefig(io.BytesIO())
        pictures.append(matplotlib.image.imread(run.folder / "quicklook.png"))
    assert not np.array_equal(*pictures)


def test_names_in_any_script_show_along_an_axis(tmp_path):
    known = unmix.Library.of(SPECTRA, ["植生", "土壌", "c"], WAVELENGTHS)
    result = unmix.solve(known, known)
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing letter
        for figure in (unmix.figures.quicklook(result), unmix.inspect(result, 1, cube=known).figure()):
            figure.savefig(file := io.BytesIO())
            assert file.getvalue()


def test_long_names_are_shortened_and_areas_share_a_unit(tmp_path):
    names = [f"{'very ' * 22}long{end}" for end in "abc"]
    pixels = np.tile([0.9, 0.099, 0.001] @ SPECTRA, (100, 100, 1)) + np.random.default_rng(0).normal(
        0, 1e-4, (100, 100, 40)
    )
    cube, known = write_envi(tmp_path, pixels, map_info=MAP_INFO), write_csv(tmp_path / "a.csv", names=names)
    printed = command(cube, "-e", known, "--model", "linear", "-o", tmp_path / "out")
    table = re.search(r'(?s)id="materials".*?</table>', (tmp_path / "out/report.html").read_text(encoding="utf-8"))[0]
    for text in (printed, re.sub("<[^>]*>", " ", table)):
        assert not any(name in text for name in names)
        assert all(f"long{end}" in text for end in "abc")
        units = re.findall(r"\d (km²|ha|m²)", text)
        assert (len(units), len(set(units))) == (3, 1)
    assert [material["name"] for material in read_record(tmp_path / "out")["materials"]] == names


def test_unmodelled_pixels_come_first_and_the_table_says_what_its_shares_are_of(data, tmp_path):
    cube, known = data("potsdam/cube.tif"), data("libraries/library_berlin.sli")
    run = unmix.run(cube, known, tmp_path / "out", model="mesma", max_rmse=0.006)
    share, text = np.isnan(read_map(run.folder / "rmse.tif")).mean(), Page(run.folder / "report.html").text
    assert share > 0.8
    assert text.index(f"{share:.1%} of the pixels are unmodelled") < text.index("RMSE")
    assert text.index(f"shares of only the {1 - share:.1%}") < text.index("vegetation")


def test_a_page_says_what_it_is_of(tmp_path):
    pixels = scene(70, 130, 1e-3)[0]
    pixels[..., 20] = np.random.default_rng(0).normal(0.2, 0.3, (70, 130))
    cube = write_envi(tmp_path / "june", pixels, map_info=MAP_INFO, bbl=braces([0, 0] + [1] * 38))
    command(cube, "-e", write_csv(tmp_path / "a.csv"), "--window", 20, 60, 40, 60, "-o", tmp_path / "out")
    text = Page(tmp_path / "out/report.html").text
    expected = ["june/cube.hdr", str(cube), str(date.today()), "UTM zone 11N", f"to {WAVELENGTHS[-1]:.0f} nm"]
    expected += ["70 rows × 130 columns", "rows 20-59", "columns 60-119"]
    expected += [f"{WAVELENGTHS[0]:.0f}–{WAVELENGTHS[1]:.0f} nm", "Declared bad. The file itself"]
    expected += [f"{WAVELENGTHS[20]:.0f} nm", "Junk. These bands hold little but noise"]
    assert [words for words in expected if words not in text] == []


def test_the_table_and_the_chart_agree_on_the_change_between_starts(data, tmp_path):
    record = unmix.run(data("jasper/cube.hdr"), output=tmp_path / "out", report=False).record
    (charted,) = (
        step["variation"] for step in record["count"]["curve"] if step["endmembers"] == len(record["materials"])
    )
    assert charted == pytest.approx(max(material["variation_degrees"] for material in record["materials"]), abs=0.02)


def test_the_command_at_the_foot_repeats_the_run_and_the_records_does_from_any_folder(tmp_path, monkeypatch):
    write_envi(folder := tmp_path / "my work", scene(noise=1e-3)[0], map_info=MAP_INFO)
    write_csv(folder / "a.csv")
    write_layer(folder / "area.gpkg", [box(0, 0, 5, 8)])
    monkeypatch.chdir(folder)
    command("cube.hdr", "-e", "a.csv", "--mask", "area.gpkg", "--exclude-bands", "3-5", "-o", "out")
    again = re.search(r'id="again">([^<]*)', Path("out/report.html").read_text(encoding="utf-8"))[1]
    for place, line in {folder: html.unescape(again), tmp_path: read_record(folder / "out")["command_again"]}.items():
        monkeypatch.chdir(place)
        command(*shlex.split(line)[1:])
        np.testing.assert_array_equal(*(read_map(folder / name / "abundances.tif") for name in ("out", "out_again")))


def test_a_batch_has_a_page_and_its_scenes_say_where_their_materials_came_from(tmp_path):
    cubes = [write_envi(tmp_path, scene(30, 30, 1e-3, seed)[0], name=name) for seed, name in enumerate(["a #1", "<b>"])]
    command(*cubes, "-e", 3, "--match", write_csv(tmp_path / "a.csv"), "-o", out := tmp_path / "out")
    page = Page(out / "report.html")
    linked = {out / unquote(link) for link in page.links if not link.startswith("data:")}
    assert linked == set(out.glob("*/report.html"))
    assert (len(linked), "b" in page.tags) == (2, False)
    for path in linked:
        text = Page(path).text
        assert "found in all the cubes" in text
        assert "materials were given" not in text
        assert all(re.search(rf"{name}, \d+\.\d°", text) for name in NAMES)
        materials = read_record(path.parent)["materials"]
        assert all(f"{material['mean_abundance']:.1%}" in page.text for material in materials)


@pytest.mark.parametrize(("side", "materials", "bands"), [(500, 3, 30), (330, 40, 120)])
def test_a_page_stays_under_8_mb(tmp_path, side, materials, bands):
    """Noise does not compress, and these sizes fill the preview."""
    spectra = np.random.default_rng(0).uniform(0.1, 0.9, (materials, bands))
    pixels = scene(side, side, 0.02, spectra=spectra)[0].astype(np.float32)
    run = unmix.run(pixels, spectra, tmp_path / "out", model="linear", error_bars=True)
    assert (run.folder / "report.html").stat().st_size < 8e6


def test_the_preview_is_bounded_and_in_step_with_the_maps(tmp_path, monkeypatch):
    monkeypatch.setattr("unmix.pipeline.streaming.PREVIEW_PIXELS", 500)
    cube = write_envi(tmp_path, scene(61, 50, 1e-3)[0])
    run = unmix.run(cube, library(), tmp_path / "out", report=False, block_pixels=17)
    whole = run.read()
    np.testing.assert_array_equal(run.preview.abundances, whole.abundances[::3, ::3])
    assert [example.rmse for example in run.preview.examples[::2]] == pytest.approx(
        [whole.rmse.min(), whole.rmse.max()]
    )


@pytest.mark.parametrize("shape", [(20, 30), (400, 30), (30, 400), (4000, 10)])
def test_marks_fall_on_their_pixels_however_a_map_is_laid(shape):
    numbered = np.arange(np.prod(shape), dtype=float).reshape(shape)
    layout = MapLayout.of(unmix.Result({"rmse": numbered}, (), library()))
    pixels = np.random.default_rng(0).integers(0, shape, (50, 2))
    x, y = layout.locate(pixels)
    np.testing.assert_array_equal(layout.arrange(numbered)[y, x], numbered[tuple(pixels.T)])
    assert layout.aspect < 16


def test_figures_come_from_a_result(tmp_path):
    result = unmix.solve(write_envi(tmp_path, scene(noise=1e-3)[0]), library(), exclude_bands="10-12")
    assert [axes.get_title() for axes in unmix.figures.abundances(result).axes] == list(result.names)
    curves = unmix.figures.spectra(result).axes[0].collections
    assert [to_hex(curve.get_color()[0]).upper() for curve in curves] == material_colours(result.names)
    assert np.flatnonzero(np.isnan(curves[0].get_paths()[0].vertices[:, 1])).tolist() == [9, 10, 11]
    with pytest.raises(unmix.UnmixError, match="no uncertainty"):
        unmix.figures.uncertainty(result)
    with pytest.raises(unmix.UnmixError, match="rows and columns"):
        unmix.figures.scene(unmix.solve(SPECTRA, SPECTRA))


def test_the_quicklook_from_python_is_the_runs_own_picture(tmp_path):
    run = unmix.run(write_envi(tmp_path, scene(noise=1e-3)[0]), library(), tmp_path / "out", model="linear")
    unmix.figures.quicklook(run.preview).savefig(tmp_path / "again.png", dpi=300)
    pictures = (Image.open(folder).convert("RGB") for folder in (run.folder / "quicklook.png", tmp_path / "again.png"))
    np.testing.assert_array_equal(*pictures)


def test_thirty_materials_have_thirty_colours():
    assert len(set(material_colours(["water", "soil", "shade", *map(str, range(27))]))) == 30
    assert len(set(map(to_rgb, material_colours(["water", "soil", "grass", *map(str, range(27))])))) == 30


def test_hundreds_of_materials_stay_legible(tmp_path):
    known = minerals(320)
    pixels = known.spectra[np.tile([300, 310], (20, 10))] * np.random.default_rng(0).normal(0.9, 1e-3, (20, 20, 60))
    cube, out = write_envi(tmp_path, pixels, wavelength=braces(FINE_WAVELENGTHS)), tmp_path / "out"
    printed = command(cube, "-e", known.save(tmp_path / "all.csv"), "--model", "mesma", "--levels", "2", "-o", out)
    listed = [line for line in printed.splitlines() if "ite GD1" in line]
    assert {known.names[300], known.names[310]} == {" ".join(line.split()[-3:-1]) for line in listed[:2]}
    assert not [line for line in listed if line.endswith("0.0%")]
    assert "more, with" in printed
    assert Page(out / "report.html").text.count("ite GD1") < 40
    assert known.names[310] in (out / "materials.qlr").read_text(encoding="utf-8")
    with rasterio.open(out / "dominant.tif") as dataset:
        palette = dataset.colormap(1)
    assert min(max(palette[value][:3]) for value in range(1, 321)) > 70
    assert palette[321][:3] == (0, 0, 0)


@pytest.mark.parametrize("output", ["out", "."])
@pytest.mark.parametrize("cubes", [["a.hdr"], ["a.hdr", "../b.hdr", "~/c.hdr", "missing.hdr", "short.hdr"]])
def test_no_page_names_a_folder_that_was_not_typed(tmp_path, monkeypatch, cubes, output):
    folder = tmp_path / "secret home/secret client/O'Secret"
    for place, name in zip((folder, *folder.parents), "abc", strict=False):
        write_envi(place, scene(noise=1e-3)[0], name=name, map_info=MAP_INFO)
    write_envi(folder, name="short", lines=11)
    write_csv(folder / "spectra.csv")
    write_layer(folder / "area.gpkg", [box(0, 0, 5, 8)])
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder.parents[1]))
    command(*cubes, "-e", "spectra.csv", "--mask", "area.gpkg", "-o", output, status=int(len(cubes) > 1))
    pages = [path.read_text(encoding="utf-8") for path in folder.rglob("report.html")]
    assert len(pages) == (4 if len(cubes) > 1 else 1)
    assert not [found for page in pages for found in re.findall(rf"(?i).{{,40}}(?:secret|{tmp_path.name})", page)]
    assert all("a.hdr" in page for page in pages)


def test_no_two_materials_share_a_colour():
    names = ["shade", "shade 2", "water", "lake", "tree", "endmember 2 (vegetation?)", "soil", "dry"]
    names += [f"mineral {index}" for index in range(3000)]
    assert len({to_rgb(colour) for colour in material_colours(names)}) == len(names)


def test_a_page_that_gives_points_says_once_what_they_are(tmp_path):
    cubes = [
        write_envi(tmp_path, scene(noise=1e-3, seed=seed)[0], name=f"a{seed}", map_info=MAP_INFO) for seed in (0, 1)
    ]
    runs = [unmix.run(cube, library(), tmp_path / f"out_{cube.stem}", model="linear") for cube in cubes]
    for folder in (runs[0].folder, unmix.change(*runs).folder):
        assert Page(folder / "report.html").text.count("Points are percentage points") == 1
