"""Finding a scene's other materials around some that are known."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unmix.data.endmembers import Endmembers, as_endmembers
from unmix.data.library import Library
from unmix.data.origins import NO_ORIGIN
from unmix.endmembers.extract import DEVIATIONS
from unmix.endmembers.naming import CLOSE_DEGREES
from unmix.endmembers.pool import Pool
from unmix.models.misfit import brightness
from unmix.prepare.open_water import is_open_water
from unmix.prepare.units.resolver import ratio_of_units
from unmix.prepare.units.values import reflectance_unit
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Bools, Floats
from unmix.utils.errors import InputError
from unmix.utils.names import some_of

MOSTLY, FAR_BETTER = 0.5, 0.35
SPREADS, WIDEST_DEGREES = 1.5, 8.0
MIXTURE_DEGREES = 2.5  # with the others' help, an absent material comes near an endmember too easily
FEWEST_BANDS = 3


def on_scene(known: Library, pool: Pool, factor: float | None) -> Library:
    """On the scene's bands and in its unit."""
    known = known.resample(pool.bands)
    if (shared := known.covered & pool.used).sum() < min(FEWEST_BANDS, pool.used.sum()):
        raise InputError(f"The known spectra, {some_of(known.names)}, cover too few of the cube's bands.")
    if factor is None:
        advice = "Pick the known materials in the cube, or give `library_scale` to go on regardless."
        ours, theirs = pool.pixels[:, shared[pool.used]], known.spectra[:, shared]
        factor = ratio_of_units(ours, theirs, pool.bands.wavelengths_of(shared), "the known spectra", advice)
        if factor != 1:
            known = known.noting(f"The known spectra were multiplied by {factor:g}, to be in the cube's unit.")
    return replace(known.scaled(factor), spectra=np.where(pool.used, known.spectra * factor, np.nan))


def others_around(
    known: Library, total: int | None, pool: Pool, extract: Callable[[int | None], Endmembers]
) -> Endmembers | None:
    """Extract as usual, and leave out the endmembers that the known spectra make needless."""
    if total is not None and total < len(known):
        raise InputError(f"`endmembers` counts the known materials too, and there are {len(known)} of those.")
    if total == len(known):
        return None
    if total is None:
        found = extract(None)
        kept = _needed(known, found, pool, fewest=0)
    else:  # for each known material that is absent, one endmember fewer
        for count in range(total, total - len(known) - 1, -1):
            found = extract(count)
            if len(kept := _needed(known, found, pool, fewest=total - len(known))) == total - len(known):
                break
    if not kept:
        return None
    numbers = (number for number in range(len(known) + 1, 3 * (len(known) + len(kept))) if _is_free(number, known))
    return replace(found.take(kept), names=tuple(f"endmember {next(numbers)}" for _ in kept))


def _is_free(number: int, known: Library) -> bool:
    return not any(name.split(" (")[0] == f"endmember {number}" for name in known.column("class"))


def _needed(known: Library, found: Endmembers, pool: Pool, fewest: int) -> list[int]:
    """Each known material takes the place of one endmember at most, the closest pair first."""
    shared = known.covered & found.covered
    distances = np.array(
        [[_distance(own[shared], found, index, shared) for index in range(len(found))] for own in known.spectra]
    )
    if (wavelengths := pool.bands.wavelengths_of(shared)) is not None and (unit := reflectance_unit(pool.pixels)):
        ours, theirs = (is_open_water(side.spectra[:, shared] / unit, wavelengths) for side in (found, known))
        # Water is too dark to have a steady shape.
        distances[np.ix_(theirs, ours)] = np.minimum(distances[np.ix_(theirs, ours)], 1)
    kept = list(range(len(found)))
    while len(kept) > fewest and distances.min() <= 1:
        row, column = np.unravel_index(distances.argmin(), distances.shape)
        distances[row], distances[:, column] = np.inf, np.inf
        kept.remove(int(column))
    return kept


def _distance(known: Floats, found: Endmembers, index: int, shared: Bools) -> float:
    """Up to 1 where an endmember is the known material. Either may be a little mixed with the other endmembers."""
    own, others = found.spectra[index, shared], np.delete(found.spectra[:, shared], index, axis=0)
    # A known spectrum is one example of its material, as is each of the endmember's own pixels.
    pixels = own + found.deviations[index][:, shared]
    spread = np.median(brightness(fit_mixtures(own[None], pixels)[1]) / brightness(pixels))
    limit = np.clip(SPREADS * spread, *np.sin(np.radians([CLOSE_DEGREES, WIDEST_DEGREES])))
    alone = _sine_from(own, known, others[:0], least_signal=0)
    as_target = _sine_from(own, known, others, least_signal=0) / np.sin(np.radians(MIXTURE_DEGREES))
    return float(min(alone / limit, as_target, _sine_from(known, own, others, MOSTLY) / limit))


def _sine_from(spectrum: Floats, main: Floats, others: Floats, least_signal: float) -> float:
    """How far a spectrum is from its mixture of ``main`` and some others, if those alone would fit far worse."""
    spectra = np.vstack([main, others])
    (weights,), (left,) = fit_mixtures(spectra, spectrum[None])
    signal, without = weights * brightness(spectra), fit_mixtures(others, spectrum[None])[1][0]
    if signal[0] <= least_signal * signal.sum() or brightness(left) > FAR_BETTER * brightness(without):
        return np.inf
    return float(brightness(left) / brightness(spectrum))


def joined(known: Library, others: Endmembers | None) -> Endmembers:
    """The known materials first, each named by its class."""
    first = as_endmembers(replace(known, names=known.column("class"), attributes={}, rows=()), DEVIATIONS)
    # They may come from another scene.
    first = replace(first, origins=(NO_ORIGIN,) * len(first), count=None, extractor=None)
    if others is None:
        return first
    count = others.count and replace(
        others.count, endmembers=len(first) + len(others), reason=f"{others.count.reason}; that includes the known"
    )
    return replace(
        first,
        spectra=np.vstack([first.spectra, others.spectra]),
        names=(*first.names, *(f"{name} (2)" if name in first.names else name for name in others.names)),
        rows=(),
        files=(*first.files, *others.files),
        notes=(*first.notes, *others.notes),
        origins=(*first.origins, *others.origins),
        deviations=np.concatenate([first.deviations, others.deviations]),
        count=count,
        extractor=others.extractor,
    )
