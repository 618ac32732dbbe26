"""Every model through the command, `solve` and xarray: on a small and a large scene, with many bands and with few.

python scripts/benchmark_features.py
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
import rioxarray
from affine import Affine
from benchmark_cover import SENTINEL_NM, varied
from measuring import THREADS, best_time, measure_command, print_table, real_data, unmix_command

import unmix

SIDES = (100, 700)


def write_scene(path: Path, side: int, few_bands: bool) -> Path:
    """Potsdam, tiled, with other light and noise in each pixel."""
    with unmix.open_cube(real_data("potsdam/cube.tif")) as cube:
        values, wavelengths = cube.read(), cube.bands.wavelengths
    is_known = np.isfinite(values).all(axis=(0, 1))
    chosen = [np.abs(wavelengths - centre + 1e9 * ~is_known).argmin() for centre in SENTINEL_NM.values()]
    chosen = chosen if few_bands else np.flatnonzero(is_known)
    rows, cols = np.ix_(np.arange(side) % len(values), np.arange(side) % values.shape[1])
    stored = (10_000 * varied(values[..., chosen][rows, cols])).astype("i2").transpose(2, 0, 1)
    place = {"transform": Affine(30, 0, 300_000, 0, -30, 5_900_000), "crs": "EPSG:32633"}
    with rasterio.open(path, "w", "GTiff", side, side, len(stored), dtype="int16", **place) as tiff:
        tiff.scales, tiff.descriptions = [1e-4] * len(stored), [f"{nm} nm" for nm in wavelengths[chosen]]
        tiff.write(stored)
    return path


def features(folder: Path) -> dict[str, tuple[object, dict[str, object]]]:
    """For each, its endmembers and options."""
    few = unmix.extract_endmembers(real_data("potsdam/cube.tif"), 4).save(folder / "few.csv")
    many = real_data("truth/berlin/library.csv")
    return {
        "Four endmembers, found": (4, {}),
        "`auto`, four given": (few, {}),
        "`linear`": (few, {"model": "linear"}),
        "`auto --error-bars`": (few, {"error_bars": True}),
        "`auto --smooth`": (few, {"smooth": True}),
        "`hapke`": (few, {"model": "hapke"}),
        "`--transform continuum`": (few, {"transform": "continuum"}),
        "`builtin:cover`": ("builtin:cover", {}),
        "`regression`": (many, {"model": "regression"}),
        "`mesma`": (many, {"model": "mesma"}),
        "`sparse`": (many, {"model": "sparse"}),
        "`bundles`": (many, {"model": "bundles"}),
    }


def timed(cube: Path, endmembers: object, options: dict[str, object]) -> str:
    flags = [
        word for key, value in options.items() for word in (f"--{key}".replace("_", "-"), value) if word is not True
    ]
    with unmix.open_cube(cube) as opened:
        values, wavelengths = opened.read(), opened.bands.wavelengths
    data = rioxarray.open_rasterio(cube, chunks={"y": 175})
    given = unmix.extract_endmembers(cube, endmembers) if isinstance(endmembers, int) else endmembers
    try:
        solving, _ = best_time(
            lambda: unmix.solve(values, endmembers, wavelengths=wavelengths, threads=THREADS, **options), 2
        )
    except unmix.UnmixError:
        return "refused"
    lazily, _ = best_time(lambda: unmix.xr.solve(data, given, **options).compute(num_workers=THREADS), 2)
    command, _ = measure_command(unmix_command(cube, "-e", endmembers, *flags, "-o", cube.parent / "out"))
    return f"{command:.1f}; {solving:.2f}; {lazily:.2f}"


def feature_rows() -> Iterator[list[object]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cubes = [write_scene(folder / f"{side}_{few}.tif", side, few) for few in (False, True) for side in SIDES]
        for feature, (endmembers, options) in features(folder).items():
            yield [feature, *(timed(cube, endmembers, options) for cube in cubes)]


if __name__ == "__main__":
    columns = [f"{side} × {side}, {bands}" for bands in ("hyperspectral", "ten bands") for side in SIDES]
    print_table(["Seconds: command; `solve`; xarray", *columns], feature_rows())
