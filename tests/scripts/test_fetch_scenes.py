import shutil

import fetch_scenes
import numpy as np
import pooch
import pytest
from numpy.testing import assert_array_equal
from spectral.io import envi


@pytest.fixture(autouse=True)
def downloads(monkeypatch):
    """Stands in for the network: it notes each address, and answers with the wrong bytes."""
    addresses = []

    def download(self, url, output_file, *_):
        addresses.append(url)
        shutil.copyfile(__file__, output_file)

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", download)
    return addresses


@pytest.mark.parametrize("scene", fetch_scenes.SCENES)
def test_converts_the_originals_to_the_reference_copies(scene, data, downloads, tmp_path, monkeypatch):
    reference, converted = data(scene), tmp_path / scene
    (tmp_path / "originals").mkdir()
    for original in data("originals").iterdir():
        shutil.copyfile(original, tmp_path / "originals" / original.name)
    monkeypatch.setenv("UNMIX_DATA", str(tmp_path))
    for _ in range(2):  # A second run replaces the first one's files.
        fetch_scenes.main([scene])

    assert downloads == []
    assert envi.read_envi_header(converted / "cube.hdr") == envi.read_envi_header(reference / "cube.hdr")
    assert (converted / "cube.img").read_bytes() == (reference / "cube.img").read_bytes()
    assert (converted / "endmembers.csv").read_text() == (reference / "endmembers.csv").read_text()
    assert_array_equal(np.load(converted / "abundances.npy"), np.load(reference / "abundances.npy"))


def test_a_download_with_the_wrong_checksum_is_refused(downloads, tmp_path, monkeypatch):
    monkeypatch.setenv("UNMIX_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match=r"Could not get samson: SHA256 hash .* does not match"):
        fetch_scenes.main(["samson"])
    assert downloads == [f"{fetch_scenes.BORSOI}/samson_1.mat"]
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(("arguments", "message"), [([], "set UNMIX_DATA"), (["urban"], "no scene 'urban'")])
def test_bad_usage_is_explained(arguments, message, monkeypatch, capsys):
    monkeypatch.delenv("UNMIX_DATA", raising=False)
    with pytest.raises(SystemExit, match="2"):
        fetch_scenes.main(arguments)
    assert message in capsys.readouterr().err
