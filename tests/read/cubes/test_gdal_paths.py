import tarfile
import tempfile
import zipfile

import numpy as np
import pytest
from building import PIXELS, write_envi, write_tiff

import unmix
from unmix.read.cubes.gdal_paths import is_gdal_path


def test_which_text_is_a_gdal_path():
    assert all(map(is_gdal_path, ["/vsizip//data/a.zip/b.tif", 'NETCDF:"a.nc":rho', "netcdf:a.nc:rho", "vrt://a.tif"]))
    assert not any(map(is_gdal_path, ["cube.hdr", "C:\\data\\a.tif", "C:/a.tif", "builtin:cover", "/vsi.tif"]))


@pytest.fixture
def archive(tmp_path):
    header = write_envi(tmp_path, PIXELS * 1e4, "<i2", reflectance_scale_factor=1e4)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        for file in (header, header.with_suffix(".img"), write_tiff(tmp_path / "b.tif")):
            packed.write(file, f"in here/{file.name}")
    return tmp_path / "a.zip"


def test_cubes_inside_other_files(tmp_path, archive, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open("a.tar", "w") as tar:
        tar.add("b.tif")
    for name, file in [
        (f"/vsizip/{archive}/in here/b.tif", "a.zip"),
        ("/vsizip/{a.zip}/in here/cube.img", "a.zip"),
        ("/vsizip/a.zip/in here/cube.hdr", "a.zip"),
        ("a.zip", "a.zip"),
        ("/vsitar/a.tar/b.tif", "a.tar"),
        ("GTIFF_DIR:1:b.tif", "b.tif"),
        ("vrt://b.tif?a_nodata=-1", "b.tif"),
    ]:
        with unmix.open_cube(name) as cube:
            np.testing.assert_allclose(cube.read(), PIXELS, atol=1e-4, err_msg=name)
            assert {path.absolute() for path in cube.files} == {tmp_path / file}


def test_what_is_missing_or_damaged_is_named(tmp_path, archive):
    (tmp_path / "cut.zip").write_bytes(archive.read_bytes()[:999])
    with zipfile.ZipFile(tmp_path / "short.zip", "w") as packed:
        packed.write(tmp_path / "cube.hdr", "cube.hdr")
        packed.writestr("cube.img", bytes(9))
    for name, message in [
        (f"/vsizip/{archive}/c.tif", r"a\.zip: The archive holds no c\.tif"),
        (f"/vsizip/{tmp_path}/none.zip/c.tif", "no such file"),
        (f'NETCDF:"{tmp_path}/none.nc":rho', "no such file"),
        (tmp_path / "cut.zip", "cannot be unpacked"),
        (tmp_path / "short.zip", r"short\.zip/cube\.hdr: .*shorter"),
    ]:
        with pytest.raises(unmix.UnmixError, match=message):
            unmix.open_cube(name)


def test_no_name_in_a_tar_file_leads_out_of_its_folder(tmp_path, monkeypatch):
    (temporary := tmp_path / "deep/temporary").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(write_tiff(tmp_path / "b.tif"), "../../outside.tif")
    with unmix.open_cube(tmp_path / "a.tar") as cube:
        np.testing.assert_allclose(cube.read(), PIXELS, atol=1e-6)
        assert [temporary in path.parents for path in tmp_path.rglob("outside.tif")] == [True]
