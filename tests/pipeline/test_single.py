"""The command, and the folder that it writes."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from building import (
    MAP_INFO,
    NAMES,
    TRANSFORM,
    TRUTH,
    command,
    library,
    read_map,
    read_record,
    scene,
    write_csv,
    write_envi,
    write_tiff,
)

import unmix
from unmix.write.geotiff import MapWriter


@pytest.fixture
def job(tmp_path, monkeypatch):
    """The arguments of a small run, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    return write_envi(tmp_path, map_info=MAP_INFO), "--endmembers", write_csv(tmp_path / "spectra.csv"), "--no-report"


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_folder_of_results(job):
    printed, folder = command(*job), Path("cube_unmix")
    record = read_record(folder)
    assert sorted(record["files"]) == sorted(path.name for path in folder.iterdir())
    with rasterio.open(folder / "abundances.tif") as maps:
        assert (maps.descriptions, maps.dtypes[0], maps.transform, maps.crs.to_epsg()) == (
            NAMES,
            "float32",
            TRANSFORM,
            32611,
        )
        assert np.isnan(maps.nodata)
        assert maps.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
    np.testing.assert_allclose(read_map(folder / "abundances.tif"), TRUTH, atol=1e-5)
    np.testing.assert_array_equal(read_map(folder / "dominant.tif")[..., 0], TRUTH.argmax(axis=2) + 1)
    np.testing.assert_allclose([m["area_m2"] for m in record["materials"]], 225 * TRUTH.sum(axis=(0, 1)), rtol=1e-5)
    assert f"{TRUTH[..., 0].mean():.1%}" in printed
    assert command(*job, "-q", "-o", "quiet") == ""


def test_the_recorded_command_reproduces_the_run(job):
    options = {
        "model": "mesma",
        "levels": (2, 4),
        "window": (1, 2, 8, 9),
        "exclude": [(1340, 1450)],
        "shade_range": (-np.inf, 0.5),
    }
    first = unmix.run(job[0], job[2], "a b", report=False, **options)
    expected = first.read().abundances
    shutil.rmtree(first.folder)
    command(*shlex.split(first.record["command"])[1:])
    np.testing.assert_array_equal(first.read().abundances, expected)


def test_files_do_not_depend_on_blocks_or_threads(tmp_path):
    cube = write_envi(tmp_path, scene(150, 170, noise=0.003)[0], interleave="bsq")
    runs = [
        unmix.run(cube, 3, tmp_path / str(n), threads=n, block_pixels=size, report=False)
        for n, size in [(1, None), (3, 101)]
    ]
    for name in ("abundances.tif", "rmse.tif", "endmembers.csv"):
        assert (runs[0].folder / name).read_bytes() == (runs[1].folder / name).read_bytes()
    assert runs[0].record["fit"]["worst_pixel"] == runs[1].record["fit"]["worst_pixel"]


def test_statistics_are_exact_and_overviews_averaged(tmp_path):
    pixels = scene(600, 40)[0]
    pixels[:100] = 0
    unmix.run(write_envi(tmp_path, pixels), library(), tmp_path / "out", report=False)
    with rasterio.open(tmp_path / "out/abundances.tif") as maps:
        values, tags = maps.read(2).astype(float), maps.tags(2)
        halved = maps.read(2, out_shape=(300, 20))
    for key, measure in [("MEAN", np.nanmean), ("STDDEV", np.nanstd), ("MINIMUM", np.nanmin), ("MAXIMUM", np.nanmax)]:
        assert float(tags[f"STATISTICS_{key}"]) == pytest.approx(measure(values))
    np.testing.assert_allclose(halved, values.reshape(300, 2, 20, 2).mean(axis=(1, 3)), atol=1e-6)


@pytest.mark.parametrize(
    ("crs", "transform", "expected"),
    [
        ("EPSG:4326", Affine(30, 0, -180, 0, -0.1, 0.5), 40075017 * 110574),  # a degree's belt around the equator
        ("EPSG:2227", Affine(10, 0, 6e6, 0, -10, 2e6), 120 * 3.048**2),  # in feet
        ("EPSG:3857", Affine(10, 0, 0, 0, -10, 8399738), 120 * 25 * 1.0034),  # at 60° north
    ],
)
def test_areas_are_in_square_metres(tmp_path, crs, transform, expected):
    record = unmix.run(
        write_tiff(tmp_path / "a.tif", transform=transform, crs=crs), library(), tmp_path / "out", report=False
    ).record
    assert sum(material["area_m2"] for material in record["materials"]) == pytest.approx(expected, rel=1e-3)


def test_north_up_keeps_positions_and_sums_and_leaves_corners_empty(tmp_path):
    pixels, truth = scene(40, 30)
    cube = write_envi(tmp_path, pixels, map_info=MAP_INFO.replace("}", ", rotation=30}"))
    result = unmix.run(cube, library(), tmp_path / "out", north_up=True, report=False).read()
    assert not result.grid.rotated
    assert np.isnan(result.abundances[[0, 0, -1, -1], [0, -1, 0, -1]]).all()
    rows, cols = np.nonzero(np.isfinite(result.rmse))
    assert len(rows) == pytest.approx(1200, rel=0.02)
    source = rasterio.transform.rowcol(
        unmix.open_cube(cube).grid.transform, *rasterio.transform.xy(result.grid.transform, rows, cols)
    )
    np.testing.assert_allclose(result.abundances[rows, cols], truth[tuple(np.array(source, int))], atol=1e-5)


def test_overwrite_removes_only_what_unmix_wrote(job):
    folder = Path("cube_unmix")
    command(*job, "--model", "scaled")
    for name in ("notes.txt", "abundances.tif.aux.xml", "scale.tif.ovr", "uncertainty.tif"):
        (folder / name).write_text("mine")
    before = contents(folder)
    assert "--overwrite" in command(*job, status=1)
    assert "uncertainty.tif was not written by unmix" in command(*job, "--overwrite", "--error-bars", status=1)
    assert "is an input" in command(job[0], "-e", folder / "endmembers.csv", "--overwrite", status=1)
    assert contents(folder) == before
    command(*job, "--overwrite")
    assert {path.name for path in folder.iterdir()} - set(read_record(folder)["files"]) == {
        "notes.txt",
        "uncertainty.tif",
    }


def test_a_record_cannot_direct_deletion_elsewhere(job):
    Path("out").mkdir()
    Path("out/run.json").write_text('{"program": "unmix", "files": ["../spectra.csv", "/etc", 3]}')
    command(job[0], "-e", 3, "-o", "out", "--overwrite", "--no-report")
    assert Path("spectra.csv").exists()


def test_inputs_in_the_output_folder_are_untouched(job, tmp_path):
    before = contents(tmp_path)
    command(*job, "-o", ".")
    command(*job, "-o", ".", "--overwrite")
    assert before.items() <= contents(tmp_path).items()
    command("simulate", "scene", "--rows", 20, "--cols", 20)
    assert "is an input" in command("scene/cube.hdr", "-o", "scene", "--overwrite", status=1)


@pytest.mark.parametrize("exists", [False, True])
def test_a_failure_leaves_everything_as_it_was(job, tmp_path, monkeypatch, exists):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    if exists:
        command(*job, "-o", "deep/out")
    before = contents(tmp_path)
    monkeypatch.setattr(MapWriter, "finish", full_disk)
    assert "No space left" in command(*job, "-o", "deep/out", "--overwrite", status=1)
    assert contents(tmp_path) == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("how", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_an_interrupted_run_leaves_no_results(job, tmp_path, how):
    before = contents(tmp_path)
    slow = [sys.executable, "-m", "unmix", *job, "--iterations", "300000", "--block-pixels", "1", "--progress-lines"]
    hear_hangups = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    with subprocess.Popen(slow, stderr=subprocess.PIPE, text=True, preexec_fn=hear_hangups) as process:
        next(line for line in process.stderr if "Unmixing" in line)
        process.send_signal(getattr(signal, how))
    assert process.returncode != 0
    assert not Path("cube_unmix").exists()
    if how == "SIGKILL":  # which allows no cleaning, so the next run does it
        command(*job)
        shutil.rmtree("cube_unmix")
    assert contents(tmp_path) == before


def test_iterations_report_their_distance_from_the_optimum(job):
    assert "from the optimum" in command(*job, "--iterations", 3)
    distance = np.abs(read_map("cube_unmix/abundances.tif") - TRUTH).max()
    assert read_record(Path("cube_unmix"))["fit"]["from_optimum"]["largest"] == pytest.approx(distance, abs=1e-5)


def test_the_headline_command_runs_on_vca_and_the_multiplicative_solver(data, tmp_path, monkeypatch):
    from unmix.endmembers import vca
    from unmix.solver import least_squares

    calls = []
    for module, name in ((vca, "draw_corners"), (least_squares, "solve_multiplicatively")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real, name=name: calls.append(name) or real(*given))
    printed = command(data("moffett/cube.hdr"), "--endmembers", 3, "-o", tmp_path)
    record, method = unmix.read_result(tmp_path).record, "VCA and the means of pure pixels"
    assert set(calls) == {"draw_corners", "solve_multiplicatively"}
    assert (record["extractor"], record["model"]["solver"]) == (method, "multiplicative")
    for text in (printed, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert f"endmembers by {method}; fractions by the multiplicative solver" in text
