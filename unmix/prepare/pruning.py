"""Prune a library to the few spectra that best stand for each class."""

import numpy as np

from unmix.data.library import Library
from unmix.utils.arrays import Floats

FRACTION_LIMITS = (-0.05, 1.05)  # of one spectrum in a model of another. The rest is shade.
MOST_COMPARED = 2000  # spectra of a class, each with every other. A larger class is thinned evenly first.


def prune(library: Library, keep: int) -> Library:
    """Keep the ``keep`` spectra of each class that, with shade, best model the rest of the class."""
    classes = np.array(library.column("class"))
    spectra = library.spectra[:, library.covered]

    kept_rows: list[int] = []
    for name in dict.fromkeys(classes):
        rows = np.flatnonzero(classes == name)
        if len(rows) > keep:
            if len(rows) > MOST_COMPARED:
                rows = rows[np.linspace(0, len(rows) - 1, MOST_COMPARED).astype(int)]
            errors = _errors_with_shade(spectra[rows] @ spectra[rows].T)
            rows = rows[_choose_representatives(errors, keep)]
        kept_rows += rows.tolist()

    note = f"The library was pruned from {len(library)} spectra to {len(kept_rows)}."
    return library.take(sorted(kept_rows)).noting(note)


def _errors_with_shade(gram: Floats) -> Floats:
    """Return the (n, n) errors of modelling each column's spectrum with each row's, from their dot products."""
    energy = np.diag(gram)
    fractions = np.clip(gram / np.maximum(energy, 1e-300)[:, None], *FRACTION_LIMITS)
    squared_errors = energy - 2 * fractions * gram + fractions**2 * energy[:, None]
    return np.asarray(np.sqrt(np.maximum(squared_errors, 0)))


def _choose_representatives(errors: Floats, count: int) -> list[int]:
    """Choose rows of (n, n) errors, one at a time, that together model every column well.

    The first has the least endmember average RMSE (Dennison and Roberts 2003). Each further one lowers that average
    the most, when every spectrum is modelled by the best of those chosen. So it adds variety.
    """
    best_errors = np.full(len(errors), np.inf)
    chosen: list[int] = []
    for _ in range(min(count, len(errors))):
        average_if_added = np.minimum(errors, best_errors).mean(axis=1)
        average_if_added[chosen] = np.inf
        row = int(average_if_added.argmin())
        chosen.append(row)
        best_errors = np.minimum(best_errors, errors[row])
    return chosen
