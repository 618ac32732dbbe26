"""MESMA and bundles beside their peers on two cores, and how well error bars hold.

pip install '.[peers]'
python scripts/benchmark_libraries.py
"""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from known_scenes import coverage, held_out_mixtures, mixtures, rmse
from measuring import THREADS, best_time, print_table, real_data
from mesma.core.mesma import MesmaCore, MesmaModels
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

import unmix

SPLITS = 8
Rows = Iterator[list[object]]


def mesma_row(pixels: np.ndarray, levels: tuple[int, ...], per_class: int) -> list[object]:
    library = unmix.read_library(real_data("jasper/bundles_80.csv"))
    library = library.take(row for row in range(80) if row % 20 < per_class)
    models = MesmaModels()
    models.setup(np.array(library.names))
    if 4 in levels:
        models.select_level(True, 4)
        for index in range(4):
            models.select_class(True, index, 4)
    peer = partial(MesmaCore(THREADS).execute, log=lambda *args, **keywords: None)
    arguments = (pixels.transpose(2, 0, 1), library.spectra.T, models.return_look_up_table(), models.em_per_class)
    theirs, (their_models, _, their_rmse, *_) = best_time(lambda: peer(*arguments), 1)
    spectra = unmix.Library.of(library.spectra, classes=library.names)
    ours, result = best_time(lambda: unmix.solve(pixels, spectra, model="mesma", levels=levels, threads=THREADS), 5)
    same = (result.models == their_models.transpose(1, 2, 0)).all(axis=2) & ~(np.abs(result.rmse - their_rmse) > 1e-5)
    job = f"MESMA, levels 2 to {max(levels)}, {models.total():,} models, {pixels[..., 0].size:,} pixels"
    return [job, "`mesma` core", f"{theirs:.1f}", f"{ours:.3f}", f"{theirs / ours:.0f}", f"{same.mean():.2%} of pixels"]


def by_nnls(draws: list[tuple[np.ndarray, np.ndarray]], pixels: np.ndarray) -> np.ndarray:
    total = 0
    for columns, classes in draws:
        amounts = np.array([nnls(columns, pixel, maxiter=10_000)[0] for pixel in pixels]) @ classes.T
        total += amounts / amounts.sum(axis=1, keepdims=True)
    return total / len(draws)


def bundles_row(pixels: np.ndarray, processes: ProcessPoolExecutor) -> list[object]:
    library = unmix.read_library(real_data("jasper/bundles.csv"))
    pixels = pixels.reshape(-1, pixels.shape[2])
    model = unmix.fit(pixels, library, model="bundles").model
    while hasattr(model, "inner"):
        model = model.inner
    peer = partial(by_nnls, [(np.ascontiguousarray(model.spectra[draw.rows].T), draw.classes) for draw in model.draws])
    theirs, expected = best_time(lambda: np.vstack(list(processes.map(peer, np.split(pixels, THREADS)))), 2)
    ours, result = best_time(lambda: unmix.solve(pixels, library, model="bundles", threads=THREADS))
    difference = f"within {np.abs(result.abundances - expected).max():.0e}"
    return [
        "Bundles, 20 draws of 30",
        "`scipy.optimize.nnls`",
        f"{theirs:.1f}",
        f"{ours:.3f}",
        f"{theirs / ours:.1f}",
        difference,
    ]


def spread(values: list[float], form: str) -> str:
    return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def calibration_rows() -> Rows:
    for name, file, column in [
        ("Jasper", "jasper/bundles.csv", "class"),
        ("Berlin", "libraries/library_berlin.sli", "level_3"),
    ]:
        ratios, covered = [], []
        for seed in range(SPLITS):
            pixels, truth, half, means = held_out_mixtures(unmix.read_library(real_data(file)), column, seed)
            result = unmix.solve(pixels, half, model="bundles")
            ratios.append(rmse(result.abundances, truth) / rmse(unmix.solve(pixels, means).abundances, truth))
            covered.append(coverage(result, truth))
        yield [f"Bundles, {name}'s halves", spread(ratios, ".2f"), spread(covered, ".1%")]
    minerals = unmix.read_library(real_data("libraries/cuprite_minerals.csv")).spectra
    for model in ("linear", "scaled"):
        covered = []
        for count, kind, snr in [
            (n, k, s) for n in (3, 6, 12) for k in ("nearly pure", "well mixed") for s in (20, 40)
        ]:
            pixels, _, truth = mixtures(minerals[:count], kind, snr, count, 2000)
            covered.append(coverage(unmix.solve(pixels, minerals[:count], model=model, error_bars=True), truth))
        yield [f"{model.title()}, 3 to 12 minerals, 20 and 40 dB", "", spread(covered, ".1%")]


def main() -> None:
    with unmix.open_cube(real_data("jasper/cube.hdr")) as cube:
        pixels = cube.read().astype(np.float64)
    with threadpool_limits(1, "blas"), ProcessPoolExecutor(THREADS) as processes:
        list(processes.map(abs, range(THREADS)))  # start them before any other threads exist
        scenes, jobs = (pixels, np.tile(pixels, (3, 3, 1))), (((2, 3), 20), ((2, 3, 4), 6))
        rows = [*(mesma_row(scene, *job) for scene in scenes for job in jobs), bundles_row(pixels, processes)]
        print_table(["Job", "Peer", "Peer's seconds", "unmix's", "Ratio", "Agreement"], rows)
    print_table(["Scene", "RMSE, relative to class means", "Within two standard deviations"], calibration_rows())


if __name__ == "__main__":
    main()
