"""Draw the ways in which each material may differ from its endmember. These deviations widen the error bars."""

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.data.origins import NO_ORIGIN
from unmix.endmembers.alternatives.minimum_volume import MinimumVolume
from unmix.endmembers.cloud import Cloud
from unmix.endmembers.extractor import Found, in_order_of, support_of
from unmix.models.misfit import PROBE_PIXELS
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats

DEVIATION_DRAWS = 32  # for each endmember
FEW_PIXELS = 10  # an endmember that rests on fewer may not be pure


def draw_deviations(cloud: Cloud, found: Found, random: np.random.Generator) -> Floats:
    """Return (n, draws, bands) differences between the materials and their extracted endmembers.

    They add up three things: how the endmember depends on the start, how far out the material may lie if no pixel is
    pure, and the scatter or the noise of the endmember's own pixels.
    """
    count = len(found.spectra)
    deviations = np.zeros((count, DEVIATION_DRAWS, cloud.pixels.shape[1]))

    rivals = found.paired_rivals()
    if rivals:
        for draw in range(DEVIATION_DRAWS):
            deviations[:, draw] += rivals[draw % len(rivals)] - found.spectra

    if _may_lack_pure_pixels(cloud, found):
        # The materials may then lie as far out as the smallest simplex that holds the pixels.
        enclosing = MinimumVolume().find(cloud, count, random).spectra
        deviations += (in_order_of(found.spectra, enclosing) - found.spectra)[:, None]

    for draws, spectrum, members in zip(deviations, found.spectra, found.members, strict=True):
        if found.variable and len(members) > 1:
            draws += cloud.pixels[random.choice(members, DEVIATION_DRAWS)] - spectrum
        else:
            draws += cloud.noise * random.standard_normal(draws.shape) / np.sqrt(len(members))
    return deviations


def _may_lack_pure_pixels(cloud: Cloud, found: Found) -> bool:
    """Tell whether a material is common in the mixtures, while its endmember rests on a handful of pixels."""
    count = len(found.spectra)
    has_few_pixels = np.array(support_of(found)) < FEW_PIXELS
    if not 1 < count <= len(cloud.mean) or not has_few_pixels.any():
        return False
    stride = 1 + len(cloud) // PROBE_PIXELS
    fractions, _ = fit_mixtures(found.spectra, cloud.pixels[::stride], sum_to_one=True)
    is_common = fractions.mean(axis=0) > 1 / (2 * count)
    return bool((is_common & has_few_pixels).any())


def class_means(library: Library) -> Library:
    """Average each class of a library into one spectrum, and keep the scatter of its spectra as deviations.

    A library whose classes each have one spectrum is returned as it is.
    """
    classes = np.array(library.column("class"))
    class_names = tuple(dict.fromkeys(library.column("class")))
    if len(class_names) == len(library):
        return library

    means = []
    deviations = []
    for name in class_names:
        spectra = library.spectra[classes == name]
        mean = spectra.mean(axis=0)
        evenly_spaced = np.arange(DEVIATION_DRAWS) * len(spectra) // DEVIATION_DRAWS
        means.append(mean)
        deviations.append(spectra[evenly_spaced] - mean)
    return Endmembers(
        np.array(means),
        class_names,
        library.bands,
        {"class": class_names},
        files=library.files,
        notes=library.notes,
        origins=(NO_ORIGIN,) * len(class_names),
        deviations=np.nan_to_num(np.array(deviations)),
    )
