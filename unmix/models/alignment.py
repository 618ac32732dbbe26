"""Preparing a library for a cube: its classes, bands and units."""

from dataclasses import replace
from unicodedata import normalize

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.bands import Bands
from unmix.core.errors import InputError
from unmix.core.library import Library, some_of
from unmix.core.settings import Settings
from unmix.models.units import unit_factor
from unmix.screening.survey import Survey

FEWEST_SHARED_BANDS = 3
PROBE_PIXELS = 256
PRUNING_FRACTIONS = (-0.05, 1.05)


def with_classes(library: Library, settings: Settings) -> Library:
    """Apply ``--select``, and leave one attribute, ``class``: the output band that each spectrum adds to."""
    if settings.select is not None:
        library = library.select(settings.select)
    tidy = {label: _one_spelling(values) for label, values in library.attributes.items()}
    grouping = [label for label, values in tidy.items() if len(set(values)) < len(values)]
    named = [label for label in grouping if label.strip().lower() in ("class", "classes")]
    if settings.model in ("mesma", "bundles") or settings.prune:
        named += [label for label in grouping if all(tidy[label])]
    column = settings.class_column or next(iter(named), "name")
    classes = replace(library, attributes=tidy).column(column)
    if "" in classes:
        raise InputError(f"The spectrum '{library.names[classes.index('')]}' has no class in the column '{column}'.")
    if len(set(classes)) < len(classes):
        library = library.noting(
            f"The library's {len(classes)} spectra form {len(set(classes))} classes, by '{column}'."
        )
    return replace(library, attributes={"class": classes})


def _one_spelling(classes: tuple[str, ...]) -> tuple[str, ...]:
    """Spreadsheets let "Soil" and "soil." creep in."""
    first: dict[str, str] = {}
    return tuple(first.setdefault(normalize("NFKC", name).strip(" .").casefold(), name) for name in classes)


def align(
    library: Library, bands: Bands, survey: Survey, settings: Settings, check_units: bool
) -> tuple[Library, Survey]:
    """The library on the cube's bands and in its units, and the survey without the bands that it lacks."""
    if not library.bands.same_as(bands):
        library = library.noting(f"The library was resampled from its {library.bands.count} bands to the cube's.")
    elif (library.bands.wavelengths is None) != (bands.wavelengths is None) and library.files:
        library = library.noting("Only one of cube and library has wavelengths, so their bands are paired in order.")
    if bands.wavelengths is None and library.bands.count == bands.count:
        bands = replace(library.bands, declared_good=None)  # so that results keep the library's wavelengths
    original, library = library, library.resample(bands)
    known = np.isfinite(library.spectra)
    if (known.all(axis=0) & survey.screen.used).sum() < min(FEWEST_SHARED_BANDS, survey.screen.used.sum()):
        raise _too_few_bands(original, bands, known[:, survey.screen.used].sum(axis=1))
    survey = survey.without(np.isnan(library.spectra.sum(axis=0)), "not covered by the library")
    used = survey.screen.used
    library = replace(library, spectra=np.where(used, library.spectra, np.nan))

    if settings.library_scale is not None:
        library = library.scaled(settings.library_scale)
    elif check_units and len(survey.sample):
        wavelengths = bands.wavelengths_of(used)
        free = settings.model == "scaled" or settings.fractions != "area"
        factor, note = unit_factor(survey.pixels(PROBE_PIXELS), library.spectra[:, used], wavelengths, free)
        library = library.scaled(factor).noting(note) if note else library
    if settings.model in ("linear", "scaled"):
        library = _without_repeats(library, library.spectra[:, used])
    if settings.prune:
        library = prune(library, settings.prune)
    return library, survey


def _too_few_bands(library: Library, bands: Bands, covered: Floats) -> InputError:
    if covered.max() >= FEWEST_SHARED_BANDS:
        worst = [library.names[i] for i in np.argsort(covered)[:3] if covered[i] < covered.max()] or library.names
        return InputError(
            f"Hardly a band of the cube is covered by all the spectra. {some_of(worst)} cover the fewest; "
            "choose others with --select."
        )
    spans = [
        "unknown wavelengths"
        if side.wavelengths is None
        else f"{side.wavelengths.min():g}–{side.wavelengths.max():g} nm"
        for side in (library.bands, bands)
    ]
    return InputError(f"The library ({spans[0]}) has values for too few of the cube's bands ({spans[1]}).")


def _without_repeats(library: Library, spectra: Floats) -> Library:
    first: dict[tuple[str, bytes], int] = {}
    for index, key in enumerate(zip(library.column("class"), map(np.ndarray.tobytes, spectra), strict=True)):
        first.setdefault(key, index)
    repeated = [name for index, name in enumerate(library.names) if index not in first.values()]
    return (
        library.take(first.values()).noting(f"{some_of(repeated)}: repeated, and used once.") if repeated else library
    )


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
