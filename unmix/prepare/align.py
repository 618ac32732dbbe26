"""From a library and a scene to the `Problem` that a model is fitted to."""

from dataclasses import replace

import numpy as np

from unmix.data.bands import Bands
from unmix.data.library import Library
from unmix.data.pairing import pairs_in_order
from unmix.data.resampling import resampling_note
from unmix.prepare.classes import with_new_names
from unmix.prepare.open_water import with_open_water
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.pruning import prune
from unmix.prepare.scene import PreparedScene
from unmix.prepare.screening.survey import ScreenedSample, with_full_sample
from unmix.prepare.units.resolver import Units, reconcile_units
from unmix.read.libraries.builtin import Cover
from unmix.utils.arrays import Bools, Floats
from unmix.utils.errors import InputError
from unmix.utils.names import some_of
from unmix.utils.settings import LibraryUse

FEWEST_SHARED_BANDS = 3


def align(library: Library, aside: Library | None, scene: PreparedScene, use: LibraryUse, needs: Needs) -> Problem:
    """Bring a library with classes to a scene's bands and unit. Bands that it lacks are left out of both."""
    survey = scene.survey
    if aside is not None:
        aside = aside.resample(scene.cube.bands)
        survey = survey.without(~aside.covered, "not covered by the library")
    library, survey = _on_bands(library, scene.cube.bands, survey, needs)
    units = reconcile_units(library, scene, survey.screen, use.library_scale, needs)
    if units.conversion:
        survey = survey.converted(units.conversion.gain, units.conversion.offset)
    # Where the library has overruled the scene's own reading of its values, that reading is not mentioned.
    library = _converted(library, units).noting(*(() if units.conversion else scene.units.notes), *units.notes)
    if needs.sample or isinstance(library, Cover):
        survey = with_full_sample(scene.cube, survey)
    if not needs.whole_library:
        library = _without_repeats(library, library.spectra[:, survey.screen.used])
    if isinstance(library, Cover):
        library = with_open_water(library, survey, units.reflectance)
    library = with_new_names(library, use)
    if use.prune:
        library = prune(library, use.prune)
    return Problem(library, aside and _converted(aside, units), scene, survey, units.reflectance, needs)


def _converted(library: Library, units: Units) -> Library:
    library = library.scaled(units.factor)
    return replace(library, spectra=library.spectra + units.shift) if units.shift else library


def bands_to_pair(library: Library, bands: Bands, excluded: Bools) -> Bands:
    """The cube's bands as the library is resampled to them."""
    if bands.wavelengths is None and pairs_in_order(library.bands, bands):
        return replace(library.bands, declared_good=None)  # so that results keep the library's wavelengths
    if library.bands.count != bands.good.sum():  # it may have only the bands that the user did not exclude
        return replace(bands, declared_good=bands.good & ~excluded)
    return bands


def _on_bands(library: Library, bands: Bands, survey: ScreenedSample, needs: Needs) -> tuple[Library, ScreenedSample]:
    excluded = np.isin(np.arange(1, bands.count + 1), survey.screen.dropped.get("excluded", []))
    target = bands_to_pair(library, bands, excluded)
    is_in_order = pairs_in_order(library.bands, bands)
    note = resampling_note(library.bands, bands if is_in_order else target)
    if note and (library.files or not is_in_order):
        library = library.noting(note)
    own_bands, library = library.bands, library.resample(target)
    if needs.chooses:
        library = without_incomplete(library, survey.screen.used)
    known = np.isfinite(library.spectra)
    if (known.all(axis=0) & survey.screen.used).sum() < min(FEWEST_SHARED_BANDS, survey.screen.used.sum()):
        raise _too_few_bands(library.names, own_bands, bands, known[:, survey.screen.used].sum(axis=1))
    survey = survey.without(~library.covered, "not covered by the library")
    return replace(library, spectra=np.where(survey.screen.used, library.spectra, np.nan)), survey


def without_incomplete(library: Library, used: Bools) -> Library:
    """Leave out the spectra that lack some of the used bands.

    A band that many spectra lack is not worth them, so the rarest bands are given up while that keeps more values.
    """
    known = np.isfinite(library.spectra[:, used])
    by_coverage = known[:, np.argsort(-known.sum(axis=0), kind="stable")]
    has_first = np.logical_and.accumulate(by_coverage, axis=1)
    kept = has_first[:, np.argmax(has_first.sum(axis=0) * np.arange(1, known.shape[1] + 1))]
    if kept.all() or not kept.any():
        return library
    lacking = [name for name, is_kept in zip(library.names, kept, strict=True) if not is_kept]
    note = f"Left out {len(lacking):,} of {len(library):,} spectra, which lack bands: {some_of(lacking, 3)}."
    return library.take(np.flatnonzero(kept)).noting(note)


def _too_few_bands(names: tuple[str, ...], own: Bands, bands: Bands, covered: Floats) -> InputError:
    if covered.max() >= FEWEST_SHARED_BANDS:
        worst = [names[i] for i in np.argsort(covered)[:3] if covered[i] < covered.max()] or names
        return InputError(
            f"Hardly a band of the cube is covered by all the spectra. {some_of(worst)} cover the fewest; "
            "choose others with `select`."
        )
    spans = [
        "unknown wavelengths" if side.wavelengths is None else f"{side.centres[0]:g}–{side.centres[-1]:g} nm"
        for side in (own, bands)
    ]
    return InputError(f"The library ({spans[0]}) has values for too few of the cube's bands ({spans[1]}).")


def _without_repeats(library: Library, spectra: Floats) -> Library:
    first: dict[tuple[str, bytes], int] = {}
    for index, key in enumerate(zip(library.column("class"), map(np.ndarray.tobytes, spectra), strict=True)):
        first.setdefault(key, index)
    kept = set(first.values())
    repeated = [name for index, name in enumerate(library.names) if index not in kept]
    return (
        library.take(first.values()).noting(f"{some_of(repeated)}: repeated, and used once.") if repeated else library
    )
