"""The whole command on large files, beside Orfeo ToolBox (Debian's otb-bin) where that is installed.

    python scripts/benchmark_command.py [flight-line] [layouts] [hdf5] [long] [emit] [start]

It writes up to 10 GB to the temporary folder. Files are read from the system's cache if they fit in it.
"""

import compileall
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import rasterio
from affine import Affine
from measuring import THREADS, measure_command, print_table, real_data, unmix_command

import unmix
from unmix.data.library_files import write_header

ROWS, COLUMNS = 2000, 1000
EMIT_SHAPE = (1280, 1242, 285)
SAMPLE = Path(__file__).resolve().parent.parent / "data" / "indian_pines.hdr"
Rows = Iterator[list[object]]


def row(name: str, measured: tuple[float, float], remark: str = "") -> list[object]:
    return [name, f"{measured[0]:.1f}", f"{measured[1]:,.0f}", remark]


def write_flight_line(folder: Path, layout: str, rows: int = ROWS) -> Path:
    """Jasper, tiled."""
    with unmix.open_cube(real_data("jasper/cube.hdr")) as cube:
        strip = np.tile(cube.read_stored(cube.grid.whole), (1, COLUMNS // cube.shape[1], 1))
    repeats, bands = rows // len(strip), cube.bands
    if layout == "tiled GeoTIFF":
        place = {"transform": Affine(15, 0, 500_000, 0, -15, 4_100_000), "crs": "EPSG:32610"}
        with rasterio.open(
            folder / "line.tif", "w", "GTiff", COLUMNS, rows, bands.count, dtype="int16", tiled=True, **place
        ) as tiff:
            tiff.scales = [1e-4] * bands.count
            tiff.descriptions = [f"{wavelength} nm" for wavelength in bands.wavelengths]
            for top in range(0, rows, 256):
                lines = np.arange(top, min(top + 256, rows)) % len(strip)
                tiff.write(strip[lines].transpose(2, 0, 1), window=((top, top + len(lines)), (0, COLUMNS)))
        return folder / "line.tif"
    if "HDF5" in layout:
        storage = {"chunks": (64, 64, 33), "compression": 4} if "gzip" in layout else {}
        with h5py.File(folder / "line.h5", "w") as file:
            data = file.create_dataset("reflectance", (rows, COLUMNS, bands.count), "i2", **storage)
            data.attrs["scale_factor"], file["wavelength"] = 1e-4, bands.wavelengths
            for dimension, name in zip(data.dims, ("row", "column", "wavelength"), strict=True):
                dimension.label = name
            for top in range(0, rows, 64):
                data[top : top + 64] = strip[np.arange(top, min(top + 64, rows)) % len(strip)]
        return folder / "line.h5"
    runs = {"BIL": [strip.transpose(0, 2, 1)], "BIP": [strip], "BSQ": strip.transpose(2, 0, 1)}[layout]
    with (folder / "line.img").open("wb") as file:
        for run in runs:
            file.writelines([run.tobytes()] * repeats)
    fields = {"samples": COLUMNS, "lines": rows, "bands": bands.count, "data type": 2, "byte order": 0}
    fields |= {"interleave": layout.lower(), "reflectance scale factor": 10000, "wavelength": bands.wavelengths}
    write_header(
        folder / "line.hdr", fields | {"map info": ["UTM", 1, 1, 500_000, 4_100_000, 15, 15, 10, "North", "WGS-84"]}
    )
    return folder / "line.img"


def time_flight_line(layout: str, rows: int = ROWS) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        cube = write_flight_line(Path(folder), layout, rows)
        return measure_command(unmix_command(cube, "--endmembers", 4, "-o", f"{folder}/out"), 3 if rows == ROWS else 2)


def against_orfeo(ours: tuple[float, float]) -> Rows:
    if not shutil.which("otbcli_HyperspectralUnmixing"):
        yield ["Orfeo ToolBox", "", "", "not installed"]
        return
    with tempfile.TemporaryDirectory() as folder:
        cube, found = write_flight_line(Path(folder), "BIL"), f"{folder}/endmembers.tif"
        threads = {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": str(THREADS)}
        vca = measure_command(["otbcli_VertexComponentAnalysis", "-in", cube, "-ne", 4, "-outendm", found], **threads)
        for method, meaning in [("ucls", "its default, unconstrained"), ("isra", "non-negative")]:
            files = ["-in", cube, "-ie", found, "-out", f"{folder}/{method}.tif"]
            seconds, peak = measure_command(["otbcli_HyperspectralUnmixing", *files, "-ua", method], **threads)
            both = (vca[0] + seconds, max(vca[1], peak))
            yield row(f"Orfeo ToolBox, `{method}` ({meaning})", both, f"{both[0] / ours[0]:.1f} times as long")


def write_emit_scene(folder: Path, chunks: tuple[int, int, int] | None) -> Path:
    """Noisy mixtures of Jasper's bundles on EMIT's bands, under a turned lookup table."""
    random, (rows, cols, count) = np.random.default_rng(0), EMIT_SHAPE
    library = unmix.read_library(real_data("jasper/bundles.csv"))
    wavelengths = np.linspace(381, 2493, count)
    spectra = library.resample(unmix.Bands(count, wavelengths)).spectra
    classes = [spectra[np.array(library.names) == name] for name in dict.fromkeys(library.names)]
    y, x = np.mgrid[:1800, :1800] - 900.0
    glt_y, glt_x = np.round(0.8 * y - 0.6 * x + rows / 2), np.round(0.6 * y + 0.8 * x + cols / 2)
    inside = (glt_y >= 1) & (glt_y <= rows) & (glt_x >= 1) & (glt_x <= cols)
    with h5py.File(folder / "emit.nc", "w") as file:
        file.attrs.update(
            geotransform=[61.6, 0.00054, 0, 36.4, 0, -0.00054], spatial_ref=rasterio.CRS.from_epsg(4326).wkt
        )
        file["sensor_band_parameters/wavelengths"] = wavelengths
        file["location/glt_x"], file["location/glt_y"] = (
            np.where(inside, glt, 0).astype("i4") for glt in (glt_x, glt_y)
        )
        cube = file.create_dataset("reflectance", EMIT_SHAPE, "f4", chunks=chunks, compression=chunks and 1)
        for top in range(0, rows, 32):
            fractions = random.dirichlet(np.full(len(classes), 0.3), (32, cols))
            mixed = sum(fractions[..., [i]] * random.choice(members, (32, cols)) for i, members in enumerate(classes))
            cube[top : top + 32] = np.nan_to_num(mixed + random.normal(0, 0.002, mixed.shape), nan=-0.01)
    return folder / "emit.nc"


def hdf5_rows() -> Rows:
    yield row("0.8 GB, HDF5", plain := time_flight_line("HDF5"))
    packed = time_flight_line("gzip HDF5")
    yield row("0.8 GB, HDF5 with gzip", packed, f"{packed[0] / plain[0]:.2f} times as long")


def write_libraries(folder: Path) -> tuple[Path, Path]:
    """Jasper's four mean spectra; and those among 496 of USGS's."""
    bundles = unmix.read_library(real_data("jasper/bundles.csv"))
    names, wavelengths = list(dict.fromkeys(bundles.names)), bundles.bands.wavelengths
    means = [bundles.spectra[np.array(bundles.names) == name].mean(axis=0) for name in names]
    others = unmix.read_library(real_data("libraries/s07_AV95_envi.sli")).resample(bundles.bands).spectra
    others = np.random.default_rng(0).permutation(others[np.isfinite(others).all(axis=1)])[:496]
    many = unmix.Library.of([*means, *others], [*names, *(f"other{index}" for index in range(496))], wavelengths)
    return unmix.Library.of(means, names, wavelengths).save(folder / "means.csv"), many.save(folder / "many.csv")


def emit_rows() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        cube, (means, many) = write_emit_scene(Path(folder), None), write_libraries(Path(folder))

        def measured(*options: object, repeats: int = 3) -> tuple[float, float]:
            return measure_command(unmix_command(cube, *options, "-o", f"{folder}/out"), repeats)

        yield row("EMIT-sized, 4 endmembers", plain := measured("-e", 4))
        yield row("EMIT-sized, linear with 4 given spectra", linear := measured("-e", means, "--model", "linear"))
        bundles = real_data("jasper/bundles.csv")
        for model, library, repeats in [("regression", bundles, 2), ("sparse", many, 2), ("bundles", bundles, 1)]:
            timing = measured("-e", library, "--model", model, repeats=repeats)
            yield row(f"EMIT-sized, {model}", timing, f"{timing[0] / linear[0]:.2f} times the linear run")
        write_emit_scene(Path(folder), (32, 128, 57))
        packed = measured("-e", 4)
        yield row("EMIT-sized with gzip, 4 endmembers", packed, f"{packed[0] / plain[0]:.2f} times the plain one")


def start_rows() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        command = unmix_command(SAMPLE, "-o", f"{folder}/out")
        yield row("The sample, first run", measure_command(command, NUMBA_CACHE_DIR=f"{folder}/cache"))
        yield row("The sample, later runs", measure_command(command, 5, NUMBA_CACHE_DIR=f"{folder}/cache"))


def all_rows(parts: list[str]) -> Rows:
    if {"flight-line", "layouts", "long"} & set(parts):
        yield row("0.8 GB, BIL", base := time_flight_line("BIL"))
        if "flight-line" in parts:
            yield from against_orfeo(base)
        sizes = [("0.8 GB", layout, ROWS) for layout in ("BSQ", "BIP", "tiled GeoTIFF")] * ("layouts" in parts)
        for size, layout, rows in sizes + [("8 GB", "BIL", 10 * ROWS)] * ("long" in parts):
            measured = time_flight_line(layout, rows)
            yield row(f"{size}, {layout}", measured, f"{measured[0] / base[0]:.2f} times as long")
    if "hdf5" in parts:
        yield from hdf5_rows()
    if "emit" in parts:
        yield from emit_rows()
    if "start" in parts:
        yield from start_rows()


if __name__ == "__main__":
    compileall.compile_dir(Path(unmix.__file__).parent, quiet=1)  # as installing does
    print_table(
        ["Job", "Seconds", "Peak MB", ""],
        all_rows(sys.argv[1:] or ["flight-line", "layouts", "hdf5", "long", "emit", "start"]),
    )
