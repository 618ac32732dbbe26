"""The regression and continuum removal, each beside a peer on the same pixels.

pip install '.[peers]'
python scripts/benchmark_models.py
"""

import numpy as np
from measuring import THREADS, best_time, print_table, real_data
from sklearn.kernel_ridge import KernelRidge
from spectral.algorithms.continuum import remove_continuum
from threadpoolctl import threadpool_limits

import unmix
from unmix.kernels.continuum import absorptions

COPIES, PEER_BLOCK = 20, 10_000
MIXTURES = 8000  # a third of ours, since the peer holds the products of all pairs


def regression_row(pixels: np.ndarray) -> list[object]:
    """Training and predicting. The peer gives no error bars, shade or RMSE."""
    library, random = unmix.read_library(real_data("jasper/bundles.csv")), np.random.default_rng(0)
    classes = [library.spectra[np.array(library.names) == name] for name in dict.fromkeys(library.names)]
    fractions = random.dirichlet(np.full(len(classes), 0.5), MIXTURES)
    mixtures = sum(fractions[:, [i]] * random.choice(members, MIXTURES) for i, members in enumerate(classes))
    pixels = np.tile(pixels, (COPIES, 1))

    def by_peer() -> np.ndarray:
        ridge = KernelRidge(alpha=0.01, kernel="rbf", gamma=0.5).fit(mixtures, fractions)
        return np.vstack([ridge.predict(block) for block in np.split(pixels, len(pixels) // PEER_BLOCK)])

    with threadpool_limits(THREADS):
        peer, theirs = best_time(by_peer, 1)
    ours, result = best_time(lambda: unmix.solve(pixels, library, model="regression", threads=THREADS))
    agreement = f"{100 * np.abs(result.abundances - theirs).mean():.1f} points apart"
    job = f"Regression, {len(pixels):,} pixels"
    return [job, "scikit-learn's `KernelRidge`", f"{peer:.2g}", f"{ours:.2g}", f"{peer / ours:.0f}", agreement]


def continuum_row(pixels: np.ndarray, wavelengths: np.ndarray) -> list[object]:
    """One thread each. The peer needs rising wavelengths, and gives ratios where unmix gives scaled depths."""
    wavelengths, order = np.unique(wavelengths, return_index=True)
    pixels = np.ascontiguousarray(pixels[:, order] + 0.01)
    peer, ratios = best_time(lambda: remove_continuum(pixels, wavelengths), 1)
    ours, depths = best_time(lambda: absorptions(pixels, wavelengths), 5)
    difference = np.abs(depths - (pixels / ratios).mean(axis=1, keepdims=True) * (ratios - 1)).max()
    job = f"Continuum removal, {len(pixels):,} pixels"
    return [
        job,
        "The `spectral` package",
        f"{peer:.2g}",
        f"{ours:.2g}",
        f"{peer / ours:.0f}",
        f"Within {difference:.0e}",
    ]


def main() -> None:
    with unmix.open_cube(real_data("jasper/cube.hdr")) as cube:
        pixels, wavelengths = cube.read().reshape(-1, cube.bands.count).astype(float), cube.bands.wavelengths
    header = ["Job", "Peer", "Peer's seconds", "unmix's", "Ratio", "Agreement"]
    print_table(header, [regression_row(pixels), continuum_row(pixels, wavelengths)])


if __name__ == "__main__":
    main()
