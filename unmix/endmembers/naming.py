"""Names for extracted endmembers, where a spectrum or a class of a library stands out from the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library, spectral_angles
from unmix.data.origins import Match
from unmix.models.choosing import RIVAL
from unmix.prepare.align import without_incomplete
from unmix.prepare.classes import class_column, minerals_of, names_mineral
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE
from unmix.prepare.transforms import Continuum, transform_for
from unmix.prepare.units.values import looks_like_radiance, reflectance_unit
from unmix.utils.arrays import Bools, Floats, Ints
from unmix.utils.errors import InputError

CLOSE_DEGREES = 5.73  # 0.1 radians, the customary limit of the spectral angle mapper
CLOSE_IN_FEATURES = 15.0  # without the continuum, which all spectra share, angles are far wider
MAJORITY = 0.65  # of the rivals
LEAST_OVERLAP = 0.5
LISTED_MATCHES = 3
DARK = 0.03  # mean reflectance


@dataclass(frozen=True, eq=False)
class _Ranking:
    """The library's spectra for one endmember."""

    angles: Floats
    order: Ints
    """The closest first; but those that are too bright come last."""
    rivals: Ints
    """Those that fit about as well as the closest. There are none unless one of them is close."""

    @classmethod
    def of(cls, angles: Floats, too_bright: Bools, is_close: Bools) -> "_Ranking":
        order = np.lexsort((angles, too_bright))
        rivals = order[(angles[order] <= RIVAL * angles[order[0]] + 1e-3) & ~too_bright[order]]
        return cls(angles, order, rivals if is_close[rivals].any() else rivals[:0])


def with_matches(found: Endmembers, library: Library, transform: str | None) -> Endmembers:
    """Without a ``transform``, whole spectra are compared first, and then their absorptions."""
    # All are compared on the same bands, since a spectrum that lacks some would match more easily.
    files, library = library.files, without_incomplete(library.resample(found.bands), found.covered)
    shared = found.covered & library.covered
    if shared.sum() < LEAST_OVERLAP * found.covered.sum():
        raise InputError("The library given to `match` covers less than half of the cube's bands.")
    spectra, references = found.spectra[:, shared], library.spectra[:, shared]
    wavelengths, namer = found.bands.wavelengths_of(shared), _Namer(library)

    numbered, names, origins = found.names, list(found.names), []
    for index, rankings in enumerate(_rankings(spectra, references, wavelengths, transform)):
        ranking = next((own for own in rankings if namer.name(own.rivals)), rankings[0])
        if name := namer.name(ranking.rivals):
            copies = (f"{name} ({copy})" for copy in range(2, len(names) + 2))
            names[index] = next(own for own in (name, *copies) if own not in names)
        closest: dict[str, Match] = {}
        for row in ranking.order:
            if len(closest) < LISTED_MATCHES and library.names[row] not in closest:
                gain = spectra[index] @ references[row] / max(references[row] @ references[row], 1e-300)
                shown = np.where(shared, gain * library.spectra[row], np.nan)
                closest[library.names[row]] = Match(library.names[row], float(ranking.angles[row]), shown)
        origins.append(replace(found.origins[index], matches=tuple(closest.values())))

    has_unnamed = any(new == old for new, old in zip(names, found.names, strict=True))
    found = replace(found, names=tuple(names), origins=tuple(origins), files=files)
    if looks_like_radiance(spectra, wavelengths) and looks_like_radiance(references, wavelengths) is False:
        found = replace(found, names=numbered)
        return found.noting("The cube looks like radiance and the library like reflectance, so nothing is named.")
    if has_unnamed:
        found = found.noting("An endmember keeps its number where no spectrum or class of the library stands out.")
    return found


def class_that_stands_out(angles: Floats, library: Library) -> str | None:
    """The class that most of a library's closest spectra belong to, by their angles from some other spectrum."""
    rivals = _Ranking.of(angles, np.zeros(len(angles), bool), angles <= CLOSE_DEGREES).rivals
    return _Namer(replace(library, names=library.column("class"))).name(rivals)


def _rankings(
    spectra: Floats, references: Floats, wavelengths: Floats | None, transform: str | None
) -> Iterator[list[_Ranking]]:
    """For each endmember, a ranking in each form that may name it."""
    too_bright, whole = _too_bright_for(spectra, references), spectral_angles(spectra, references)
    features = None
    if transform or spectra.shape[1] >= FEWEST_BANDS_FOR_NOISE:
        form = transform_for(transform or Continuum.name, wavelengths, spectra)
        features = spectral_angles(form(spectra), form(references))
    for index, unfit in enumerate(too_bright):
        rankings = [] if transform else [_Ranking.of(whole[index], unfit, whole[index] <= CLOSE_DEGREES)]
        if features is not None:
            is_close = (features[index] <= CLOSE_IN_FEATURES) & (bool(transform) | (whole[index] <= CLOSE_DEGREES))
            rankings.append(_Ranking.of(features[index], unfit, is_close))
        yield rankings


class _Namer:
    def __init__(self, library: Library) -> None:
        column = class_column(library)
        self.names, self.has_classes = library.names, column is not None
        self.classes = library.column(column) if column else minerals_of(library)

    def name(self, rivals: Ints) -> str | None:
        """The one spectrum that fits, or else the class that most of the rivals belong to."""
        if len(names := {self.names[row] for row in rivals}) == 1:
            return str(names.pop())
        classes = [self.classes[row] for row in rivals]
        votes = {name: self._votes(name, classes) for name in sorted(dict.fromkeys(classes), key=len)}
        best = max(votes, key=votes.__getitem__, default=None)
        return best if best and votes[best] >= MAJORITY * len(classes) else None

    def _votes(self, name: str, classes: Sequence[str]) -> int:
        """A mixture such as 'Alunite0.5+Kaol' speaks for each mineral that it names."""
        return sum(other == name or (not self.has_classes and names_mineral(other, name)) for other in classes)


def _too_bright_for(spectra: Floats, references: Floats) -> Bools:
    """Angles ignore brightness, by which alone dark water differs from many flat, bright materials."""
    peaks = references.max(axis=1)
    own_unit, their_unit = reflectance_unit(spectra), reflectance_unit(references)
    is_normalised = len(peaks) > 1 and np.allclose(peaks, peaks[0], rtol=0.05)
    if is_normalised or own_unit is None or their_unit is None:
        return np.zeros((len(spectra), len(peaks)), bool)
    ours, theirs = spectra.mean(axis=1) / own_unit, references.mean(axis=1) / their_unit
    return np.asarray((ours[:, None] < DARK) & (theirs > 5 * np.maximum(ours[:, None], DARK / 3)))
