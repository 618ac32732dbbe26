import pickle
import tempfile

import h5py
import numpy as np
import pytest
from building import library, scene

import unmix
from unmix.data.grid import Window
from unmix.read.cubes import cache
from unmix.read.cubes.netcdf import hdf5_chunks

VALUES = np.random.default_rng(0).uniform(1, 9000, (50, 70, 40))


def create(file, **options):
    data = file.create_dataset("reflectance", chunks=(16, 32, 12), compression=1, **options)
    for dimension, name in zip(data.dims, ("row", "column", "band"), strict=True):
        dimension.label = name
    return data


def write(path, values=VALUES, dtype="<f4", **storage):
    with h5py.File(path, "w") as file:
        create(file, data=values, dtype=dtype, **storage)
    return path


@pytest.fixture
def inflations(monkeypatch, tmp_path):
    """The corner of each chunk that is inflated. Even a small cube is cached, in a temporary folder of its own."""
    corners, inflate = [], hdf5_chunks._inflate_chunk
    monkeypatch.setattr(hdf5_chunks, "_inflate_chunk", lambda *given: corners.append(given[1]) or inflate(*given))
    monkeypatch.setattr(cache, "MIN_CACHED_BYTES", 0)
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return corners


@pytest.mark.parametrize("dtype", ["<f4", ">i2", "<u2", ">f8"])
@pytest.mark.parametrize("storage", [{}, {"shuffle": True}, {"fletcher32": True}])
def test_any_window_has_the_values_that_h5py_reads(tmp_path, inflations, dtype, storage):
    path, random = write(tmp_path / "a.h5", dtype=dtype, **storage), np.random.default_rng(1)
    with h5py.File(path) as file, unmix.open_cube(path) as cube:
        for row, col in random.integers(0, 50, (20, 2)).tolist():
            window = Window(row, col, int(random.integers(1, 51 - row)), int(random.integers(1, 71 - col)))
            np.testing.assert_array_equal(cube.read_stored(window), file["reflectance"][window.slices])
    assert bool(inflations) == ("fletcher32" not in storage)


def test_chunks_that_are_missing_or_not_compressed_are_read_and_a_damaged_one_is_refused(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        data = create(file, shape=(32, 64, 12), dtype="f4", fillvalue=7)
        data[:16, :32] = VALUES[:16, :32, :12]
        data.id.write_direct_chunk((16, 0, 0), np.full((16, 32, 12), 3, "f4").tobytes(), filter_mask=1)
        start = data.id.get_chunk_info_by_coord((0, 0, 0)).byte_offset
    expected = np.full((32, 64, 12), 7, "f4")
    expected[:16, :32], expected[16:, :32] = VALUES[:16, :32, :12], 3
    np.testing.assert_array_equal(unmix.open_cube(path).read_stored(Window(0, 0, 32, 64)), expected)
    with path.open("r+b") as file:
        file.seek(start + 500)
        file.write(bytes(4))
    with pytest.raises(unmix.UnmixError, match=r"a\.h5"):
        unmix.open_cube(path).read()


def test_a_run_inflates_each_chunk_once_and_leaves_no_copy(tmp_path, inflations):
    unmix.run(write(tmp_path / "a.h5", scene(160, 160, 1e-3)[0]), 3, tmp_path / "out", report=False, threads=1)
    assert len(inflations) == len(set(inflations)) == 10 * 5 * 4
    assert not list((tmp_path / "temporary").iterdir())


def test_a_full_disk_or_another_process_only_costs_time(tmp_path, inflations, monkeypatch):
    pixels, truth = scene(50, 70)
    with unmix.open_cube(write(tmp_path / "a.h5", pixels)) as cube:
        cube.read((0, 0, 5, 5))
        inflations.clear()
        cube.read((0, 0, 5, 5))
        assert not inflations
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(cube)).read(), pixels.astype("f4"))

        def full(*_):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(cache, "write_window", full)
        np.testing.assert_allclose(unmix.solve(cube, library()).abundances, truth, atol=1e-4)
    assert not list((tmp_path / "temporary").iterdir())
