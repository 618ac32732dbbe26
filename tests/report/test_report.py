import base64
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest
import rasterio
from building import FINE_WAVELENGTHS, MAP_INFO, SPECTRA, braces, command, library, minerals, scene, write_envi
from matplotlib.colors import to_hex

import unmix
from unmix.report.canvas import Sheet
from unmix.report.colours import material_colours

HOSTILE = ["<script>alert(1)</script>", '"><img src=x onerror=y> & $\\frac{$', "_土\x07{{ 7*7 }}"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_users_text_stays_text(tmp_path):
    cube = write_envi(tmp_path, scene(noise=1e-3)[0], name="<b>&cube", map_info=MAP_INFO)
    folder = unmix.run(cube, unmix.Library.of(SPECTRA, HOSTILE), tmp_path / "out", exclude_bands="3-5").folder
    page = Page(folder / "report.html")
    assert not {"script", "b", "link"} & set(page.tags)
    assert all(text in page.text for text in [*HOSTILE[:2], "{{ 7*7 }}", "<b>&cube", "Bands 3-5: excluded", "m²"])
    assert len(page.links) == 5
    for link in page.links:
        assert (
            matplotlib.image.imread(io.BytesIO(base64.b64decode(link.removeprefix("data:image/png;base64,")))).std() > 0
        )
    assert [node.text for node in ElementTree.parse(folder / "materials.qlr").iter("layername")][:2] == HOSTILE[:2]
    entries = list(ElementTree.parse(folder / "dominant.qml").iter("paletteEntry"))
    assert [entry.get("label") for entry in entries][:2] == HOSTILE[:2]
    swatches = re.findall(r'swatch" style="background: (#\w+)', (folder / "report.html").read_text(encoding="utf-8"))
    assert swatches == [entry.get("color") for entry in entries]


@pytest.mark.parametrize(
    ("shape", "materials", "options", "figures"),
    [
        ((30, 30), 2, {"model": "scaled", "error_bars": True}, 8),
        ((3000, 12), 3, {"endmembers": 3, "model": "mesma"}, 7),
        ((20, 30), 30, {"endmembers": 30}, 5),
        ((1, 1), 1, {}, 6),
    ],
)
def test_reports_suit_every_model_count_and_shape(tmp_path, shape, materials, options, figures):
    cube = unmix.simulate(tmp_path / "scene", materials, rows=shape[0], cols=shape[1], bands=60)
    run = unmix.run(cube, output=tmp_path / "out", **options)
    assert len(Page(run.folder / "report.html").links) == figures
    height, width, _ = matplotlib.image.imread(run.folder / "quicklook.png").shape
    assert height < 3 * width


def test_the_preview_is_bounded_and_in_step_with_the_maps(tmp_path, monkeypatch):
    monkeypatch.setattr("unmix.results.maps.PREVIEW_PIXELS", 500)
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
    sheet = Sheet.of(unmix.Result({"rmse": numbered}, (), library()))
    pixels = np.random.default_rng(0).integers(0, shape, (50, 2))
    x, y = sheet.locate(pixels)
    np.testing.assert_array_equal(sheet.lay(numbered)[y, x], numbered[tuple(pixels.T)])
    assert sheet.aspect < 16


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


def test_thirty_materials_have_thirty_colours():
    assert len(set(material_colours(["water", "soil", "shade", *map(str, range(27))]))) == 30


def test_hundreds_of_materials_stay_legible(tmp_path):
    known = minerals(320)
    pixels = known.spectra[np.tile([300, 310], (20, 10))] * np.random.default_rng(0).normal(0.9, 1e-3, (20, 20, 60))
    cube, out = write_envi(tmp_path, pixels, wavelength=braces(FINE_WAVELENGTHS)), tmp_path / "out"
    printed = command(cube, "-e", known.save(tmp_path / "all.csv"), "--model", "mesma", "--levels", "2", "-o", out)
    listed = [line for line in printed.splitlines() if "ite GD1" in line]
    assert {known.names[300], known.names[310]} == {" ".join(line.split()[-3:-1]) for line in listed[:2]}
    assert not [line for line in listed if line.endswith("0.0%")]
    assert "more, with" in printed
    assert (out / "report.html").read_text(encoding="utf-8").count("ite GD1") < 40
    assert known.names[310] in (out / "materials.qlr").read_text(encoding="utf-8")
    with rasterio.open(out / "dominant.tif") as dataset:
        palette = dataset.colormap(1)
    assert min(max(palette[value][:3]) for value in range(1, 321)) > 70
    assert palette[321][:3] == (0, 0, 0)
