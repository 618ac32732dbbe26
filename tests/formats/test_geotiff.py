import os
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from building import PIXELS, TRANSFORM, read_map, write_tiff
from rasterio.crs import CRS

import unmix
from unmix.data.grid import Grid, Window
from unmix.formats.geotiff import MapWriter


def test_windows_of_any_shape_make_one_map(tmp_path):
    values = np.random.default_rng(0).random((2, 300, 2100)).astype("f4")
    values[:, 290:] = np.nan
    grid = Grid((300, 2100), TRANSFORM, CRS.from_epsg(32611))
    writer = MapWriter(tmp_path / "a & b.tif", grid, ["leaf", "<soil>"])
    for window in [Window(0, 0, 10, 2100), *(tile.moved(10, 0) for tile in Grid((290, 2100)).tiles(77, 500))]:
        writer.write(window, values[:, *window.slices])
    writer.finish()
    with rasterio.open(tmp_path / "a & b.tif") as maps:
        np.testing.assert_array_equal(maps.read(), values)
        assert (maps.transform, maps.crs.to_epsg(), maps.descriptions) == (TRANSFORM, 32611, ("leaf", "<soil>"))
        assert float(maps.tags(2)["STATISTICS_STDDEV"]) == pytest.approx(np.nanstd(values[1]), rel=1e-5)
    assert [path.name for path in tmp_path.iterdir()] == ["a & b.tif"]


def test_finishing_a_wide_map_holds_no_whole_strip(tmp_path):
    writer = MapWriter(tmp_path / "a.tif", Grid((64, 100_000)), ["leaf"])
    writer.write(writer.grid.whole, np.zeros((1, 64, 100_000), "f4"))
    tracemalloc.start()
    writer.finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * 100_000


def test_threads_read_and_write_without_a_warning_or_a_changed_filter(tmp_path):
    path = write_tiff(tmp_path / "nowhere.tif", transform=None, crs=None)

    def copy(number):
        cube = unmix.open_cube(path)
        writer = MapWriter(tmp_path / f"{number}.tif", cube.grid, ["first"])
        writer.write(cube.grid.whole, cube.read()[None, ..., 0])
        writer.finish()

    with warnings.catch_warnings():
        warnings.simplefilter("error", rasterio.errors.NotGeoreferencedWarning)
        before = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(copy, range(12)))
        assert warnings.filters == before
    np.testing.assert_allclose(read_map(tmp_path / "11.tif"), PIXELS[..., :1], rtol=1e-6)


FULL_DISK = """
import resource, sys
from pathlib import Path
import numpy as np
from affine import Affine
from unmix.data.grid import Grid
from unmix.formats.geotiff import MapWriter

grid = Grid((600, 600), Affine(3, 1, 0, 1, -3, 0))


def write(name, north_up, room_at_first=-1, room=-1):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_at_first, -1))
    writer = MapWriter(Path(sys.argv[1], name), grid, ["leaf"])
    writer.write(grid.whole, np.random.default_rng(0).random((1, 600, 600)))
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
    writer.finish(north_up)
    return writer.path.stat().st_size

for north_up in (False, True):
    size = write(f"whole{north_up}.tif", north_up)
    for rooms in [(100_000, -1), (-1, 100), (-1, 100_000), (-1, size - 50)]:
        try:
            write(f"{north_up}{sum(rooms)}.tif", north_up, *rooms)
        except OSError as error:
            print(error.strerror)
"""


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on the size of files")
def test_a_full_disk_is_one_error_with_its_cause_at_every_stage(tmp_path):
    done = subprocess.run([sys.executable, "-c", FULL_DISK, tmp_path], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["File too large"] * 8
    assert set(done.stderr.splitlines()) <= {"_tiffSeekProc: File too large.", "_tiffWriteProc: File too large."}
