"""What differs on Windows. These run anywhere, and .ci/wine runs them with the Windows wheels."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from building import (
    MAP_INFO,
    TRUTH,
    box,
    command,
    library,
    read_map,
    read_record,
    scene,
    write_csv,
    write_envi,
    write_layer,
)

import unmix
from unmix.utils import shell

on_windows = pytest.mark.skipif(os.name != "nt", reason="only Windows holds open files; see .ci/wine")
UNMIX = [sys.executable, "-m", "unmix"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_envi(tmp_path, map_info=MAP_INFO)
    write_csv(tmp_path / "spectra.csv")


def hidden_files():
    return [str(path) for path in Path().rglob(".*")]


def test_a_batch_is_run_replaced_and_joined():
    write_envi(Path(), name="cube2", map_info=MAP_INFO.replace("500000", "500180"))
    command("cube*.hdr", "-e", "spectra.csv", "-o", "all")
    command("cube*.hdr", "-e", "spectra.csv", "-o", "all", "--model", "linear", "--overwrite")
    command("composite", "all/cube*", "-o", "joined")
    for name in ("all/abundances.vrt", "joined/abundances.tif"):
        np.testing.assert_allclose(read_map(name), np.hstack([TRUTH, TRUTH]), atol=1e-4)
    assert hidden_files() == []


@on_windows
@pytest.mark.parametrize(("cubes", "held"), [("cube.hdr", "out/rmse.tif"), (["cube.hdr"], "out/cube/rmse.tif")])
def test_results_that_are_open_are_named_before_any_work(cubes, held):
    unmix.run(cubes, library(), "out", report=False)
    steps = []
    with Path(held).open("rb"), pytest.raises(FileExistsError, match=r"rmse\.tif is open in another program"):
        unmix.run(cubes, library(), "out", overwrite=True, progress=lambda *step: steps.append(step))
    assert steps == []


@on_windows
def test_a_table_that_is_open_is_named():
    command("cube.hdr", "-e", "spectra.csv", "-o", "out", "--no-report")
    words = "zones", "out", write_layer(Path("zones.gpkg"), [box(0, 0, 5, 5)], name=["a"]), "--overwrite"
    command(*words)
    with Path("out_zones.csv").open("rb"):
        assert "out_zones.csv is open in another program" in command(*words, status=1)


@pytest.mark.parametrize("obstacle", [pytest.param("rmse.tif", marks=on_windows), "report.html"])
def test_finished_results_are_kept_if_they_cannot_take_their_place(obstacle):
    """While the run works, a map is opened, or a file of the user's appears."""
    unmix.run("cube.hdr", library(), "out", report=False, window=(0, 0, 2, 2))
    held = []

    def obstruct(stage, *_):
        if stage == "Unmixing" and not held:
            held.append(Path("out", obstacle).open("ab"))  # noqa: SIM115

    with pytest.raises(FileExistsError, match=rf"{obstacle} .* The new results are in .*new_results"):
        unmix.run("cube.hdr", library(), "out", overwrite=True, progress=obstruct)
    held[0].close()
    assert unmix.read_result("out").rmse.shape == (2, 2)
    np.testing.assert_allclose(unmix.read_result("out/new_results").abundances, TRUTH, atol=1e-4)
    assert hidden_files() == []


def test_a_move_that_fails_is_undone_and_loses_nothing(monkeypatch):
    unmix.run("cube.hdr", library(), "out", report=False, window=(0, 0, 2, 2))
    rename = Path.rename

    def refusing(path, target):
        if path.name == "rmse.tif" and path != target:
            raise PermissionError(13, "Access is denied", str(path))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", refusing)
    with pytest.raises(OSError, match=r"rmse\.tif cannot be moved: Access is denied\. The new results are in"):
        unmix.run("cube.hdr", library(), "out", overwrite=True, report=False)
    assert [unmix.read_result(name).rmse.shape for name in ("out", "out/new_results")] == [(2, 2), (10, 12)]


def test_a_cancelled_run_leaves_no_lock_and_no_unpacked_cube(tmp_path):
    write_envi(Path(), scene(300, 300, 1e-3)[0], name="large")
    with zipfile.ZipFile("large.zip", "w") as archive:
        for name in ("large.hdr", "large.img"):
            archive.write(name)
    (temporary := tmp_path / "temporary").mkdir()
    variables = os.environ | {"UNMIX_CANCEL_FILE": "cancel", "TMPDIR": str(temporary)}
    words = [*UNMIX, "large.zip", "-e", "spectra.csv", "--progress-lines", "--block-pixels", "20"]
    with subprocess.Popen(words, env=variables, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("progress: Unmixing"))
        assert list(temporary.rglob("large.img")) and hidden_files()
        Path("cancel").touch()
        assert "Aborted" in process.stderr.read()
    assert (list(temporary.iterdir()), hidden_files(), Path("large_unmix").exists()) == ([], [], False)


def test_a_pattern_of_names_is_not_expanded_against_files():
    Path("leaflet.txt").touch()
    subprocess.run([*UNMIX, "cube.hdr", "-e", "spectra.csv", "--select", "l*", "--no-report"], check=True)
    assert unmix.read_result("cube_unmix").names == ("leaf", "lake")


def test_the_recorded_command_runs_in_this_systems_shell():
    cube = write_envi(Path("R&D (Ann's) scene"))
    first = unmix.run(cube, "spectra.csv", "out", rename="leaf=green leaf,soil=a&b", report=False)
    again = first.record["command_again"].removeprefix("unmix")
    subprocess.run(f"{shell.command_line(UNMIX)} {again}", shell=True, check=True)
    assert unmix.read_result("out_again").names == ("green leaf", "a&b", "lake")
    assert str(Path("spectra.csv").absolute()) in shell.split_command_line(read_record(Path("out"))["command_again"])


def test_words_are_quoted_for_windows(monkeypatch):
    monkeypatch.setattr(shell, "IS_WINDOWS", True)
    words = [r"C:\data\a.hdr", "veg*", "a,b", r"\\server\my files" + "\\", 'NETCDF:"a.nc":x', ""]
    assert shell.command_line(words) == r'C:\data\a.hdr "veg*" "a,b" "\\server\my files\\" "NETCDF:""a.nc"":x" ""'


def test_a_path_into_a_zip_may_have_backslashes():
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in ("cube.hdr", "cube.img"):
            archive.write(name, f"flight/day 1/{name}")
    for inner in (f"{os.sep}flight\\day 1\\cube.hdr", "/flight/day 1/cube.hdr"):
        run = unmix.run(f"/vsizip/{Path('a.zip').absolute()}{inner}", library(), report=False, overwrite=True)
        assert run.folder.name == "a_cube_unmix"
        np.testing.assert_allclose(run.read().abundances, TRUTH, atol=1e-4)
