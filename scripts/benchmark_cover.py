"""builtin:cover beside JRSRP's fractionalcover3: fitted, on Landsat pixels; and as a command, on Sentinel-2.

pip install ".[peers]"
python scripts/benchmark_cover.py
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from measuring import THREADS, best_time, measure_command, print_table, real_data, unmix_command

import unmix

LANDSAT_SHAPE, SENTINEL_SIDE = (1000, 2000), 2745
SENTINEL_NM = {
    **{"B02": 492, "B03": 560, "B04": 665, "B05": 704, "B06": 740},
    **{"B07": 783, "B08": 833, "B8A": 865, "B11": 1614, "B12": 2202},
}
PEER_ROWS = (8, SENTINEL_SIDE)  # it is fastest in small blocks


def varied(pixels: np.ndarray, seed: int = 0) -> np.ndarray:
    """With other light and noise in each pixel, so that no copy compresses as another does."""
    random = np.random.default_rng(seed)
    light = random.normal(1, 0.03, (*pixels.shape[:-1], 1)).astype(np.float32)
    return pixels.astype(np.float32) * light + 0.001 * random.standard_normal(pixels.shape, np.float32)


def landsat_pixels(shape: tuple[int, int] = LANDSAT_SHAPE) -> tuple[np.ndarray, np.ndarray]:
    """Australia's rangeland, shuffled; and the wavelengths."""
    samples = unmix.read_library(real_data("truth/australia/samples.csv"))
    return varied(np.random.default_rng(0).choice(samples.spectra, shape)), samples.bands.wavelengths


def write_sentinel(path: Path, side: int = SENTINEL_SIDE) -> Path:
    """Potsdam, with its lakes, on Sentinel-2's bands and tiled."""
    with unmix.open_cube(real_data("potsdam/cube.tif")) as cube:
        values, wavelengths = cube.read(), cube.bands.wavelengths
    bands = [values[..., np.abs(wavelengths - centre) < 15].mean(axis=2) for centre in SENTINEL_NM.values()]
    rows, cols = np.ix_(np.arange(side) % len(values), np.arange(side) % values.shape[1])
    stored = np.clip(10_000 * varied(np.dstack(bands)[rows, cols]), 1, None).astype("u2").transpose(2, 0, 1)
    place = {"transform": Affine(20, 0, 300_000, 0, -20, 5_900_000), "crs": "EPSG:32633"}
    layout = {"dtype": "uint16", "tiled": True, "compress": "deflate", "nodata": 0}
    with rasterio.open(path, "w", "GTiff", side, side, len(bands), **place, **layout) as tiff:
        tiff.scales, tiff.descriptions = [1e-4] * len(bands), list(SENTINEL_NM)
        tiff.write(stored)
    return path


def by_peer(bands: np.ndarray, rows: int) -> np.ndarray:
    """From (6, rows, cols) reflectance."""
    from fractionalcover3.data import get_model
    from fractionalcover3.unmixcover import unmix_fractional_cover

    model, tops = get_model(), range(0, bands.shape[1], rows)
    return np.concatenate([unmix_fractional_cover(bands[:, top : top + rows], model) for top in tops], axis=1)


def peer_command(source: str, target: str, rows: str) -> None:
    with rasterio.open(source) as tiff:
        bands, profile = tiff.read([1, 2, 3, 8, 9, 10]), tiff.profile
    with rasterio.open(target, "w", **profile | {"count": 3, "dtype": "float32"}) as tiff:
        tiff.write(by_peer(bands * np.float32(1e-4), int(rows)))


def cells(ours: float, theirs: list[float]) -> list[str]:
    return [f"{ours:.2f}", *(f"{peer:.2f} ({peer / ours:.1f})" for peer in theirs)]


def fitted_row() -> list[str]:
    pixels, wavelengths = landsat_pixels()
    fitted, bands = unmix.fit(pixels, "builtin:cover", wavelengths=wavelengths), pixels.transpose(2, 0, 1).copy()
    theirs = [best_time(partial(by_peer, bands, rows), 7)[0] for rows in PEER_ROWS]
    ours, _ = best_time(lambda: fitted.apply(pixels, wavelengths=wavelengths, threads=THREADS), 7)
    return ["A fitted model, on 2 million Landsat pixels", *cells(ours, theirs)]


def command_row() -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        cube = write_sentinel(Path(folder, "tile.tif"))
        theirs = [
            measure_command([sys.executable, __file__, cube, f"{folder}/peer.tif", rows], 3)[0] for rows in PEER_ROWS
        ]
        ours, _ = measure_command(unmix_command(cube, "-e", "builtin:cover", "-o", f"{folder}/out"), 3)
    return ["The command, on 2745 × 2745 × 10 of Sentinel-2", *cells(ours, theirs)]


if __name__ == "__main__":
    if sys.argv[1:]:
        peer_command(*sys.argv[1:])
    else:
        print_table(
            ["Seconds (ratio)", "unmix", "The peer, in blocks of 8 rows", "On the whole image"],
            (row() for row in (fitted_row, command_row)),
        )
