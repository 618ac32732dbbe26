import gzip
import os
import subprocess
import sys
import tempfile
import zipfile

import numpy as np
import pytest
from building import PIXELS, write_envi

import unmix
from unmix.utils import temporary

HOLD_OPEN = "import sys, unmix; cube = unmix.open_cube(sys.argv[1]); cube.read(); print(flush=True); input()"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def holding_open(cube):
    line = [sys.executable, "-c", HOLD_OPEN, cube]
    process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def gzipped(folder):
    header, data = write_envi(folder, file_compression=1), folder / "cube.img"
    data.write_bytes(gzip.compress(data.read_bytes()))
    return header


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, the copy lies in a folder")
def test_a_killed_process_leaves_no_copy_and_closing_frees_it(tmp_path, scratch):
    with holding_open(header := gzipped(tmp_path)) as process:
        process.kill()
    assert not list(scratch.iterdir())

    def copies():
        return sum(str(scratch) in os.path.realpath(link) for link in list(temporary.OPEN_FILES.iterdir()))

    with unmix.open_cube(header) as cube:
        cube.read()
        assert copies() == 1
    assert copies() == 0


def test_a_system_without_nameless_files_gets_a_folder(tmp_path, scratch, monkeypatch):
    monkeypatch.setattr(temporary, "OPEN_FILES", tmp_path / "missing")
    with unmix.open_cube(gzipped(tmp_path)) as cube:
        np.testing.assert_array_equal(cube.read(), PIXELS.astype("f4"))
        assert len(list(scratch.iterdir())) == 1
    assert not list(scratch.iterdir())


def test_an_unpacked_archive_stays_while_its_process_lives_and_then_goes(tmp_path, scratch):
    header = write_envi(tmp_path)
    with zipfile.ZipFile(archive := tmp_path / "a.zip", "w") as packed:
        for file in (header, header.with_suffix(".img")):
            packed.write(file, file.name)
    (mine := scratch / "unmix-notes").mkdir()
    with holding_open(archive) as process:
        unmix.open_cube(archive).close()
        assert len(list(scratch.rglob("cube.img"))) == 1
        process.kill()
    unmix.open_cube(archive).close()
    assert list(scratch.iterdir()) == [mine]
