"""Names for extracted endmembers, from the closest spectra of a library."""

from dataclasses import replace

import numpy as np

from unmix.core.arrays import Bools, Floats
from unmix.core.endmembers import Endmembers, Match
from unmix.core.errors import InputError
from unmix.core.library import Library
from unmix.core.names import numbered_names
from unmix.scene.values import looks_like_radiance, reflectance_unit

CLOSE_DEGREES = 5.73  # 0.1 radians, the customary limit of the spectral angle mapper
LEAST_OVERLAP = 0.5
LISTED_MATCHES = 3
DARK = 0.03  # mean reflectance


def _too_bright_for(spectra: Floats, references: Floats) -> Bools:
    """Angles ignore brightness, by which alone dark water differs from many flat, bright materials."""
    peaks = references.max(axis=1)
    own_unit, their_unit = reflectance_unit(spectra), reflectance_unit(references)
    is_normalised = len(peaks) > 1 and np.allclose(peaks, peaks[0], rtol=0.05)
    if is_normalised or own_unit is None or their_unit is None:
        return np.zeros((len(spectra), len(peaks)), bool)
    ours, theirs = spectra.mean(axis=1) / own_unit, references.mean(axis=1) / their_unit
    return np.asarray((ours[:, None] < DARK) & (theirs > 5 * np.maximum(ours[:, None], DARK / 3)))


def with_matches(found: Endmembers, library: Library) -> Endmembers:
    """Name each endmember after the library spectrum at the least angle, if that is close."""
    known = found.covered
    spectra, references = found.spectra[:, known], library.resample(found.bands).spectra[:, known]
    covered = np.isfinite(references)
    # A spectrum that covers fewer bands than the others would match more easily.
    usable = covered.mean(axis=1) >= max(LEAST_OVERLAP, 0.8 * covered.mean(axis=1).max())
    if not usable.any():
        raise InputError("No spectrum of the library given to `match` covers even half of the cube's bands.")
    filled = np.where(covered, references, 0)
    lengths = np.sqrt((spectra**2 @ covered.T) * (filled**2).sum(axis=1))
    angles = np.degrees(np.arccos(np.clip(spectra @ filled.T / np.maximum(lengths, 1e-300), -1, 1)))

    too_bright = _too_bright_for(spectra, filled)
    labels, names, origins = library.names, list(found.names), []
    for index, row in enumerate(np.where(usable, angles, np.inf)):
        closest: dict[str, Match] = {}
        for other in np.lexsort((row, too_bright[index], ~usable))[: usable.sum()]:
            if len(closest) < LISTED_MATCHES and labels[other] not in closest:
                shown = np.full(found.bands.count, np.nan)
                brightness = spectra[index] @ filled[other] / max(filled[other] @ filled[other], 1e-300)
                shown[known] = references[other] * brightness
                closest[labels[other]] = Match(labels[other], float(row[other]), shown)
        best, *others = closest.values()
        matches = (best, *sorted(others, key=lambda match: match.angle))
        origins.append(replace(found.origins[index], matches=matches))
        if matches[0].angle <= CLOSE_DEGREES and not too_bright[index, usable].all():
            name, copy = matches[0].name, 1
            while name in names:
                copy += 1
                name = f"{matches[0].name} ({copy})"
            names[index] = name
    found = replace(found, names=tuple(names), origins=tuple(origins), files=library.files)
    wavelengths = found.bands.wavelengths_of(known)
    if looks_like_radiance(spectra, wavelengths) and looks_like_radiance(filled[usable], wavelengths) is False:
        found = replace(found, names=numbered_names(len(found)))
        return found.noting("The cube looks like radiance and the library like reflectance, so nothing is named.")
    return found
