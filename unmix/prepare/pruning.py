"""Choosing the few spectra that stand for a class."""

import numpy as np

from unmix.data.library import Library

PRUNING_FRACTIONS = (-0.05, 1.05)
MOST_COMPARED = 2000  # spectra of a class, each with every other. A larger class is thinned evenly first.


def prune(library: Library, keep: int) -> Library:
    """Keep the few spectra of each class that, with shade, best model the rest of it.

    The first has the least endmember average RMSE (Dennison and Roberts 2003). Each further one lowers that
    average the most, every spectrum being modelled by the best kept one, so it adds variety.
    """
    classes = np.array(library.column("class"))
    spectra = library.spectra[:, library.covered]
    kept: list[int] = []
    for name in dict.fromkeys(classes):
        members = np.flatnonzero(classes == name)
        if len(members) <= keep:
            kept += members.tolist()
            continue
        if len(members) > MOST_COMPARED:
            members = members[np.linspace(0, len(members) - 1, MOST_COMPARED).astype(int)]
        gram = spectra[members] @ spectra[members].T
        energy = np.diag(gram)
        fraction = np.clip(gram / np.maximum(energy, 1e-300)[:, None], *PRUNING_FRACTIONS)
        errors = np.sqrt(np.maximum(energy - 2 * fraction * gram + fraction**2 * energy[:, None], 0))
        best = np.full(len(members), np.inf)
        chosen: list[int] = []
        for _ in range(min(keep, len(members))):
            average = np.minimum(errors, best).mean(axis=1)
            average[chosen] = np.inf
            chosen.append(int(average.argmin()))
            best = np.minimum(best, errors[chosen[-1]])
        kept += members[chosen].tolist()
    return library.take(sorted(kept)).noting(f"The library was pruned from {len(library)} spectra to {len(kept)}.")
