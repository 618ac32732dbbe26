"""`unmix.solve` beside other solvers of the same problem, on the same arrays and two threads each.

pip install '.[peers]'
python scripts/benchmark_solver.py
"""

import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import quadprog
import spams
from measuring import THREADS, best_time, has_real_data, print_table, real_data
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

import unmix
from unmix.api.simulation import invented_spectra

COUNTS = (3, 4, 6, 12, 30)
PIXELS, SLOW_PIXELS, CHECKED_PIXELS = 300_000, 4000, 1000
SNR_DB = 30
SUM_WEIGHT = 1e4


def spectra_for(count: int, random: np.random.Generator) -> np.ndarray:
    """Cuprite's minerals, then USGS spectra on the same bands; without them, invented spectra."""
    if not has_real_data("libraries/s07_AV95_envi.sli"):
        return invented_spectra(count, 188, random).spectra
    minerals = unmix.read_library(real_data("libraries/cuprite_minerals.csv"))
    others = unmix.read_library(real_data("libraries/s07_AV95_envi.sli")).resample(minerals.bands).spectra
    return np.vstack([minerals.spectra, random.permutation(others[(others > 0.02).all(axis=1)])])[:count]


def optimum(pixels: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    count = len(spectra)
    constraints, bounds = np.column_stack([np.ones(count), np.eye(count)]), np.eye(count + 1)[0]
    return np.array([quadprog.solve_qp(spectra @ spectra.T, spectra @ p, constraints, bounds, 1)[0] for p in pixels])


def by_nnls(spectra: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    matrix = np.vstack([spectra.T, np.full(len(spectra), SUM_WEIGHT)])
    return np.array([nnls(matrix, np.append(pixel, SUM_WEIGHT), maxiter=10_000)[0] for pixel in pixels])


def by_pysptools(spectra: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    from pysptools.abundance_maps.amaps import FCLS

    return np.asarray(FCLS(pixels, spectra))


def rows_for(count: int, processes: ProcessPoolExecutor, threads: ThreadPoolExecutor) -> Iterator[list[object]]:
    random = np.random.default_rng(count)
    spectra = spectra_for(count, random)
    pixels = random.dirichlet(np.full(count, 0.5), PIXELS) @ spectra
    pixels += random.normal(0, np.sqrt(np.mean(pixels**2)) * 10 ** (-SNR_DB / 20), pixels.shape)
    exact, columns = optimum(pixels[:CHECKED_PIXELS], spectra), np.asfortranarray(spectra.T)

    def in_processes(solver: object) -> np.ndarray:  # these two hold the GIL
        return np.vstack(list(processes.map(partial(solver, spectra), np.split(pixels[:SLOW_PIXELS], THREADS))))

    solvers = {
        "SPAMS `decompSimplex`": (
            lambda: spams.decompSimplex(pixels.T, columns, computeXtX=True, numThreads=THREADS).T,
            2,
        ),
        "`unmix.solve`": (lambda: unmix.solve(pixels, spectra, threads=THREADS).abundances, 15),
        "one pass (`max`)": (lambda: list(threads.map(np.max, np.split(pixels, THREADS))), 15),
        "`unmix.solve`, one thread": (lambda: unmix.solve(pixels, spectra, threads=1).abundances, 7),
        "`scipy.optimize.nnls`": (lambda: in_processes(by_nnls), 2),
        "pysptools FCLS": (lambda: in_processes(by_pysptools), 1),
    }
    peer = None
    for name, (action, repeats) in solvers.items():
        try:
            seconds, result = best_time(action, repeats)
        except (ImportError, AttributeError) as error:
            yield [count, name, f"does not run: {error}", "", ""]
            continue
        result = result.toarray() if hasattr(result, "toarray") else result
        solved = not isinstance(result, list)
        each = seconds / (len(result) if solved else PIXELS)
        peer = peer or each
        error = f"{np.abs(result[:CHECKED_PIXELS] - exact).max():.0e}" if solved else ""
        yield [count, name, f"{each * 1e9:,.0f}", f"{peer / each:.3g}", error]


def main() -> None:
    warnings.simplefilter("ignore")
    with (
        threadpool_limits(1, "blas"),
        ProcessPoolExecutor(THREADS) as processes,
        ThreadPoolExecutor(THREADS) as threads,
    ):
        list(processes.map(abs, range(THREADS)))  # start them before any other threads exist
        header = ["Endmembers", "Solver", "ns per pixel", "Times SPAMS", "Largest error"]
        print_table(header, (row for count in COUNTS for row in rows_for(count, processes, threads)))


if __name__ == "__main__":
    main()
