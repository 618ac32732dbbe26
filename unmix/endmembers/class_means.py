"""One spectrum for each class of a library, which keeps how the class's spectra scatter."""

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.data.origins import NO_ORIGIN
from unmix.endmembers.extract import DEVIATIONS


def class_means(library: Library) -> Library:
    """A library whose classes each have one spectrum stays as it is."""
    classes = np.array(library.column("class"))
    names = tuple(dict.fromkeys(library.column("class")))
    if len(names) == len(library):
        return library
    members = [library.spectra[classes == name] for name in names]
    means = np.array([own.mean(axis=0) for own in members])
    draws = np.array([own[np.arange(DEVIATIONS) * len(own) // DEVIATIONS] for own in members])
    return Endmembers(
        means,
        names,
        library.bands,
        {"class": names},
        files=library.files,
        notes=library.notes,
        origins=(NO_ORIGIN,) * len(names),
        deviations=np.nan_to_num(draws - means[:, None]),
    )
