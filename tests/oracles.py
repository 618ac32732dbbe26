"""Hard problems of least squares, and another solver's answers to them."""

import numpy as np
import quadprog


def by_quadprog(pixels, spectra):
    """From the QR factor of centred spectra, so that the oracle keeps its digits on similar ones."""
    count, scale, centre = len(spectra), np.abs(spectra).max(), spectra.mean(axis=0)
    columns = ((spectra - centre) / scale).T
    inverse = np.linalg.inv(np.linalg.qr(np.vstack([columns, np.full(count, np.linalg.norm(columns))]), mode="r"))
    constraints, bounds = np.column_stack([np.ones(count), np.eye(count)]), np.eye(count + 1)[0]
    targets = (pixels - centre) / scale @ columns
    return np.array([quadprog.solve_qp(inverse, b, constraints, bounds, 1, factorized=True)[0] for b in targets])


def smooth_spectra(count, random, bands=80):
    return 0.5 + 0.04 * random.standard_normal((count, bands)).cumsum(axis=1) / 3


def hard_pixels(spectra, random):
    count, bands = spectra.shape
    inside = random.dirichlet(np.full(count, 0.3), 60) @ spectra
    edges = (spectra + np.roll(spectra, 1, axis=0)) / 2
    outside = [inside + size * random.standard_normal(inside.shape) for size in (1e-6, 0.01, 1, 100)]
    return np.vstack([spectra, edges, inside, *outside, -inside, np.zeros((1, bands))])
