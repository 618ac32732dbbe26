"""The defaults against fractions that were measured on the ground, with no option but the library.

python scripts/benchmark_truth.py            the figures, beside the other models'
python scripts/benchmark_truth.py --flat     how they change with each constant
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import rasterio
from measuring import print_table, real_data

import unmix
from unmix.data.resampling import resample
from unmix.data.sensors import identify

Rows = Iterator[list[object]]
SETS = {
    "Berlin, 4 classes": ("truth/berlin/samples.csv", "truth/berlin/library.csv", "truth/berlin/truth.csv"),
    "Berlin, 6 classes": ("truth/berlin/samples.csv", "truth/berlin/library_6.csv", "truth/berlin/truth_6.csv"),
    "Australia": ("truth/australia/samples.csv", "builtin:cover", "truth/australia/truth.csv"),
}
POTSDAM, BERLIN_LIBRARY = "potsdam/cube.tif", "libraries/library_berlin.sli"
HYSU_ALL, HYSU_LIBRARY = "hysu/DLR_HySU_HS_all_targets.hdr", "hysu/DLR_HySU_HS_library.lib"
ROOF, PAVEMENT, WATER = 1, 2, 6
TARGET_M2 = 9
SENTINEL_BANDS = ("B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B11", "B12")
CONSTANTS = {
    "regression.synthetic.LIGHT_SPREAD": (0.08, 0.3),
    "regression.synthetic.GAIN_SPREAD": (0.02, 0.07),
    "regression.synthetic.OFFSET_SPREAD": (0.015, 0.06),
    "regression.synthetic.WAVES": (2, 4),
    "regression.synthetic.LEAST_NOISE": (0.008, 0.03),
    "regression.synthetic.MOST_PARTS": (3, 6),
    "regression.synthetic.SAME_CLASS_CHANCE": (0.2, 0.6),
    "regression.synthetic.WELL_SAMPLED": (10, 40),
    "regression.synthetic.COMPONENTS": (15, 30),
    "regression.kernel_ridge.WHITENING": (0.3, 0.5),
    "regression.model.RIDGE": (1, 10),
    "shade.water.DISTINCT_CONTRAST": (0.04, 0.09),
    "shade.water.MOSTLY_DARK": (0.4, 0.6),
    "shade.steps.RESOLVED_DEVIATION": (0.05, 0.1),
    "shade.shaded.SUNNIEST_LIGHT": (1.25, 2),
}


def unmixed(data: str | Path, endmembers: object = "auto", **options: object) -> unmix.Result:
    """As the command does it."""
    if isinstance(endmembers, str) and "/" in endmembers:
        endmembers = real_data(endmembers)
    with tempfile.TemporaryDirectory() as folder:
        return unmix.run(real_data(str(data)), endmembers, f"{folder}/results", report=False, **options).read()


def against_truth(name: str, **options: object) -> tuple[float, float | None, float | None]:
    """The mean absolute error in points, the percentage that the error bars cover, and their mean in points."""
    samples, library, truth = SETS[name]
    mean = unmix.validate(unmixed(samples, library, **options), real_data(truth)).mean
    return 100 * mean.mae, mean.covered and 100 * mean.covered, mean.deviation and 100 * mean.deviation


def potsdam_water(endmembers: object, **options: object) -> tuple[float, float]:
    """The percentage of water on roofs and pavement, and on water."""
    with rasterio.open(real_data("potsdam/labels.tif")) as dataset:
        labels = dataset.read(1)
    water = 100 * unmixed(POTSDAM, endmembers, **options)["water"]
    return np.nanmean(water[np.isin(labels, (ROOF, PAVEMENT))]), np.nanmean(water[labels == WATER])


def green_without_shortwave(name: str, column: str) -> str:
    """The error of the built-in library's green from 470 to 840 nm, and its bias, in points."""
    result = unmixed(f"truth/{name}/samples.csv", "builtin:cover", exclude="0-469, 841-2600")
    truth = np.genfromtxt(real_data(f"truth/{name}/truth.csv"), delimiter=",", names=True)[column]
    errors = 100 * (result["green"].ravel() - truth)
    return f"{np.abs(errors).mean():.1f}; {errors.mean():+.1f}"


def neon_soil(**options: object) -> float:
    return 100 * np.nanmean(unmixed("instruments/ex.h5", "libraries/basic_endmember_library.csv", **options)["SOIL"])


def hysu_error(**options: object) -> float:
    result = unmixed("hysu/DLR_HySU_HS_large_targets.hdr", HYSU_LIBRARY, **options)
    return np.mean([abs(material["area_m2"] - TARGET_M2) for material in result.record["materials"][:5]])


def hysu_known_rows() -> Rows:
    """Each target's area from its spectrum alone. The matched filter's scores are kept within 0 to 1."""
    from spectral import matched_filter

    library = unmix.read_library(real_data(HYSU_LIBRARY))
    with unmix.open_cube(real_data(HYSU_ALL)) as cube:
        pixels, pixel_area = cube.read().astype(float), abs(cube.grid.transform.determinant)
    for name, spectrum in zip(library.names[:5], library.spectra / 10_000, strict=False):
        ours = unmixed(HYSU_ALL, known=library.select([name])).record["materials"][0]["area_m2"]
        yield [
            name,
            round(ours, 1),
            round(float(np.clip(matched_filter(pixels, spectrum), 0, 1).sum()) * pixel_area, 1),
        ]


def change_in_linear_scenes() -> float:
    """The largest difference from the linear model in any pixel, with true and with extracted endmembers."""
    changes = []
    for materials, snr in [(count, snr) for count in (3, 4, 6) for snr in (20, 30, 40)]:
        with tempfile.TemporaryDirectory() as folder:
            cube = unmix.simulate(folder, materials, rows=100, cols=100, snr=snr, seed=materials)
            for spectra in (f"{folder}/endmembers.csv", unmix.extract_endmembers(cube, materials)):
                auto, linear = (unmix.solve(cube, spectra, model=model).abundances for model in ("auto", "linear"))
                changes.append(np.abs(auto - linear).max())
    return max(changes)


def potsdam_counts() -> tuple[set[int], int]:
    """The counts of trimmed and flipped copies and of ten seeds, and the count on Sentinel-2's ten bands."""
    with unmix.open_cube(real_data(POTSDAM)) as cube:
        pixels, bands = cube.read(), cube.bands
    copies = [pixels[1:], pixels[:-1], pixels[:, 1:], pixels[:, :-1], pixels[1:-1, 1:-1], pixels[::-1], pixels[:, ::-1]]
    counts = {unmix.count_endmembers(copy) for copy in copies}
    counts |= {len(unmix.extract_endmembers(real_data(POTSDAM), seed=seed)) for seed in range(10)}
    sentinel = identify(unmix.Bands(len(SENTINEL_BANDS), names=SENTINEL_BANDS), "sentinel2")[0]
    return counts, unmix.count_endmembers(resample(pixels.reshape(-1, bands.count), bands, sentinel))


def cell(error: float, covered: float | None, deviation: float | None) -> str:
    return f"{error:.1f}" + ("" if covered is None else f" ({covered:.0f}%, {deviation:.1f})")


def model_rows() -> Rows:
    models = [{}, {"model": "linear", "error_bars": True}, {"model": "bundles"}]
    models.append({"model": "mesma", "normalise_shade": True})
    measures = {name: lambda name=name, **options: cell(*against_truth(name, **options)) for name in SETS} | {
        "Potsdam, blind": lambda **options: "{:.1f}; {:.1f}".format(*potsdam_water("auto", **options)),
        "Potsdam, Berlin library": lambda **options: "{:.1f}; {:.1f}".format(*potsdam_water(BERLIN_LIBRARY, **options)),
        "NEON": lambda **options: f"{neon_soil(**options):.0f}",
        "HySU's large targets": lambda **options: f"{hysu_error(**options):.2f}",
    }
    for name, measure in measures.items():
        cells = []
        for options in models:
            try:
                cells.append(measure(**options))
            except unmix.UnmixError:
                cells.append("refused")
        yield [name, *cells]


def other_rows() -> Rows:
    yield ["Simulated linear scenes, with water", "Difference from the linear model", f"{change_in_linear_scenes():g}"]
    counts, on_ten_bands = potsdam_counts()
    yield ["Potsdam trimmed, flipped, and over ten seeds", "The count", ", ".join(map(str, sorted(counts)))]
    yield ["Potsdam on ten bands", "The count", on_ten_bands]
    points = potsdam_water("potsdam/points.gpkg", class_column="level_1")
    yield ["Potsdam, 26 picked points", "Water on roofs and pavement; on water", "{:.1f}; {:.1f}".format(*points)]
    for name, column in (("berlin", "vegetation"), ("australia", "green")):
        yield [f"{name.title()}, 470 to 840 nm", "Error of `green`; its bias", green_without_shortwave(name, column)]
    yield ["HySU, all targets", "The count", unmix.count_endmembers(real_data(HYSU_ALL))]


def flatness_rows() -> Rows:
    def figures(**options: object) -> list[float]:
        waters = [*potsdam_water("auto", **options), *potsdam_water(BERLIN_LIBRARY, **options)]
        return [*(against_truth(name, **options)[0] for name in SETS), *waters]

    def spans(runs: list[list[float]]) -> list[str]:
        return [" / ".join(f"{value:.1f}" for value in column) for column in zip(*runs, strict=True)]

    for constant, values in CONSTANTS.items():
        runs = []
        for value in values:
            with patch(f"unmix.models.{constant}", value):
                runs.append(figures())
        yield [f"`{constant}` {values[0]} / {values[1]}", *spans(runs)]


if __name__ == "__main__":
    if "--flat" in sys.argv:
        potsdam = [f"Potsdam {how}, {where}" for how in ("blind", "library") for where in ("built", "water")]
        print_table(["Change", *SETS, *potsdam], flatness_rows())
    else:
        print_table(["Data", "Default", "Linear", "Bundles", "MESMA"], model_rows())
        print_table(["Data", "Measure", "Default"], other_rows())
        print_table(["HySU's target, 14.3 m²", "`--known`", "Matched filter"], hysu_known_rows())
