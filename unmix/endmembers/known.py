"""Find a scene's other materials, when the user supplies the spectra of some.

Endmembers are extracted as usual. Each known material then takes the place of the endmember that resembles it, if
there is one.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unmix.data.endmembers import Endmembers, as_endmembers
from unmix.data.library import Library
from unmix.data.origins import NO_ORIGIN
from unmix.endmembers.deviations import DEVIATION_DRAWS
from unmix.endmembers.naming.matches import name_with_copy_number
from unmix.endmembers.naming.rivals import CLOSE_DEGREES
from unmix.endmembers.pool import Pool
from unmix.models.misfit import brightness
from unmix.prepare.open_water import is_open_water
from unmix.prepare.units.comparison import ratio_of_units
from unmix.prepare.units.values import reflectance_unit
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Bools, Floats
from unmix.utils.errors import InputError
from unmix.utils.names import quote_names

FEWEST_BANDS = 3  # that the known spectra must share with the cube

# When an endmember and a known spectrum are the same material:
SCATTERS = 1.5  # their angle may be this many times the scatter of the endmember's own pixels,
WIDEST_DEGREES = 8.0  # but no more than this
MIXTURE_DEGREES = 2.5  # the limit if others are mixed in, with whose help an absent material comes near too easily
MOSTLY = 0.5  # the endmember's least share of the signal, in a mixture that explains the known spectrum
FAR_BETTER = 0.35  # a spectrum is needed in a mixture if it brings the misfit down to this share


def convert_to_scene(known: Library, pool: Pool, factor: float | None) -> Library:
    """Bring the known spectra onto the scene's bands, and into its unit by ``factor``, which is estimated if None."""
    known = known.resample(pool.bands)
    shared = known.covered & pool.used
    if shared.sum() < min(FEWEST_BANDS, pool.used.sum()):
        raise InputError(
            f"The known spectra, {quote_names(known.names)}, cover too few of the cube's bands. "
            "Give spectra that cover the cube's wavelengths, or pick the known materials in the cube."
        )
    if factor is None:
        factor = ratio_of_units(
            pool.pixels[:, shared[pool.used]],
            known.spectra[:, shared],
            pool.bands.wavelengths_of(shared),
            "the known spectra",
            "Pick the known materials in the cube, or give `library_scale` to go on regardless.",
        )
        if factor != 1:
            known = known.noting(f"The known spectra were multiplied by {factor:g}, to be in the cube's unit.")
    spectra = np.where(pool.used, known.spectra * factor, np.nan)
    return replace(known.scaled(factor), spectra=spectra)


def find_other_endmembers(
    known: Library, total: int | None, pool: Pool, extract: Callable[[int | None], Endmembers]
) -> Endmembers | None:
    """Return the endmembers that the scene has beside the known ones, or None if it has no others.

    ``total`` counts both kinds, and is estimated if None. ``extract`` finds a given number of endmembers in the pool.
    """
    if total is not None and total < len(known):
        raise InputError(
            f"`endmembers` counts the known materials too, and there are {len(known)} of those. "
            f"Ask for at least {len(known)}."
        )
    if total == len(known):
        return None

    if total is None:
        extracted = extract(None)
        kept = _not_among_known(extracted, known, pool, fewest=0)
    else:
        other_count = total - len(known)
        # A known material that is absent from the scene replaces no endmember, so one fewer must be extracted.
        for count in range(total, other_count - 1, -1):
            extracted = extract(count)
            kept = _not_among_known(extracted, known, pool, fewest=other_count)
            if len(kept) == other_count:
                break
    if not kept:
        return None
    return replace(extracted.take(kept), names=_numbered_after(known, len(kept)))


def count_with_known(known: Library, extracted: Endmembers, pool: Pool) -> int:
    """Count the known materials, and the extracted endmembers that none of them replaces."""
    return len(known) + len(_not_among_known(extracted, known, pool, fewest=0))


def join_with_known(known: Library, others: Endmembers | None) -> Endmembers:
    """Return the known materials, each named by its class, followed by the other endmembers."""
    named_by_class = replace(known, names=known.column("class"), attributes={}, rows=())
    known_members = as_endmembers(named_by_class, DEVIATION_DRAWS)
    # The known spectra may have been extracted from another scene, whose pixels and count do not apply here.
    no_origins = (NO_ORIGIN,) * len(known)
    known_members = replace(known_members, origins=no_origins, count=None, scene_count=None, extractor=None)
    if others is None:
        return known_members

    names = list(known_members.names)
    for name in others.names:
        if name in known_members.names:
            name = name_with_copy_number(name, taken=[*names, *others.names])
        names.append(name)

    count = others.count
    if count is not None:
        reason = f"{count.reason}; the count includes the known materials"
        count = replace(count, endmembers=len(names), reason=reason)
    return replace(
        known_members,
        spectra=np.vstack([known_members.spectra, others.spectra]),
        names=tuple(names),
        rows=(),
        files=(*known_members.files, *others.files),
        notes=(*known_members.notes, *others.notes),
        origins=(*known_members.origins, *others.origins),
        deviations=np.concatenate([known_members.deviations, others.deviations]),
        count=count,
        extractor=others.extractor,
    )


def _numbered_after(known: Library, count: int) -> tuple[str, ...]:
    """Return ``count`` names that number on from the known materials, and skip any name that one of those has."""
    taken = {name.split(" (")[0] for name in known.column("class")}  # without a hint, such as "(water?)"
    names: list[str] = []
    number = len(known)
    while len(names) < count:
        number += 1
        name = f"endmember {number}"
        if name not in taken:
            names.append(name)
    return tuple(names)


def _not_among_known(extracted: Endmembers, known: Library, pool: Pool, fewest: int) -> list[int]:
    """Return the indices of the endmembers that no known material replaces, and at least ``fewest`` of them.

    Each known material replaces one endmember at most. The closest pair goes first.
    """
    mismatches = _mismatches(extracted, known, pool)
    kept = list(range(len(extracted)))
    while len(kept) > fewest and mismatches.min() <= 1:
        row, column = np.unravel_index(mismatches.argmin(), mismatches.shape)
        mismatches[row] = np.inf
        mismatches[:, column] = np.inf
        kept.remove(int(column))
    return kept


def _mismatches(extracted: Endmembers, known: Library, pool: Pool) -> Floats:
    """Return (known, extracted) scores, which are at most 1 where the two spectra are the same material."""
    shared = known.covered & extracted.covered
    mismatches = np.empty((len(known), len(extracted)))
    for row, known_spectrum in enumerate(known.spectra):
        for index in range(len(extracted)):
            mismatches[row, index] = _mismatch(known_spectrum[shared], extracted, index, shared)

    wavelengths = pool.bands.wavelengths_of(shared)
    if wavelengths is None:
        return mismatches
    unit = reflectance_unit(pool.pixels)
    if unit:
        # Water is too dark to have a steady shape, so any two spectra of water match.
        known_is_water = is_open_water(known.spectra[:, shared] / unit, wavelengths)
        extracted_is_water = is_open_water(extracted.spectra[:, shared] / unit, wavelengths)
        both_water = np.ix_(known_is_water, extracted_is_water)
        mismatches[both_water] = np.minimum(mismatches[both_water], 1)
    return mismatches


def _mismatch(known_spectrum: Floats, extracted: Endmembers, index: int, shared: Bools) -> float:
    """Score one endmember against a known spectrum on the ``shared`` bands. Up to 1, they are the same material.

    They are compared as they are, and then with either of them a little mixed with the other endmembers.
    """
    endmember = extracted.spectra[index, shared]
    others = np.delete(extracted.spectra[:, shared], index, axis=0)
    no_others = others[:0]
    limit = _largest_sine(endmember, extracted.deviations[index][:, shared])
    mixture_limit = np.sin(np.radians(MIXTURE_DEGREES))

    unmixed = _sine_to_mixture(endmember, known_spectrum, no_others, least_share=0) / limit
    endmember_is_mixed = _sine_to_mixture(endmember, known_spectrum, others, least_share=0) / mixture_limit
    known_is_mixed = _sine_to_mixture(known_spectrum, endmember, others, least_share=MOSTLY) / limit
    return float(min(unmixed, endmember_is_mixed, known_is_mixed))


def _largest_sine(endmember: Floats, deviations: Floats) -> float:
    """Return the sine of the widest angle between an endmember and another example of its material.

    A known spectrum is one such example, as is each of the endmember's own pixels. So those set the limit.
    """
    examples = endmember + deviations
    _, residuals = fit_mixtures(endmember[None], examples)
    scatter = np.median(brightness(residuals) / brightness(examples))
    narrowest, widest = np.sin(np.radians([CLOSE_DEGREES, WIDEST_DEGREES]))
    return float(np.clip(SCATTERS * scatter, narrowest, widest))


def _sine_to_mixture(target: Floats, main: Floats, others: Floats, least_share: float) -> float:
    """Return the sine of the angle from a target spectrum to its best mixture of ``main`` and some others.

    Return infinity unless ``main`` matters: it must give more than ``least_share`` of the mixture's signal, and the
    others alone must fit far worse.
    """
    spectra = np.vstack([main, others])
    weights, residuals = fit_mixtures(spectra, target[None])
    _, residuals_without_main = fit_mixtures(others, target[None])
    signals = weights[0] * brightness(spectra)
    misfit = brightness(residuals[0])
    if signals[0] <= least_share * signals.sum():
        return np.inf
    if misfit > FAR_BETTER * brightness(residuals_without_main[0]):
        return np.inf
    return float(misfit / brightness(target))
