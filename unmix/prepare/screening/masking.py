"""Which pixels a scene's quality layers and the user's mask leave out."""

import re
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from unmix.data.band_names import words_of
from unmix.data.cube import Cube
from unmix.data.library import Library, spectral_angles
from unmix.data.quality import LAYERS, Flags, flags_named
from unmix.data.sensors import identify
from unmix.prepare.pixel_sample import gather
from unmix.prepare.screening.rules import ScreeningRules, Status
from unmix.prepare.screening.survey import status_of
from unmix.prepare.units.values import DARKEST_SNOW, reflectance_unit, snow_at
from unmix.read.places.masks import Mask, flags_in, open_mask, with_mask
from unmix.read.places.picks import Picks
from unmix.utils.settings import Reading
from unmix.utils.workers import Workers

SNOW_NAME = re.compile(r"\b(snow\w*|ice|firn|glacier)\b")
SNOW_DEGREES = 15.0


def with_masks(cube: Cube, mask: Any, settings: Reading, endmembers: Library | Picks | None) -> tuple[Cube, Cube]:
    """The cube without what quality layers flag, which is surveyed; and that without what any other mask excludes."""
    with nullcontext() if mask is None else open_mask(mask) as opened:
        given = flags_in(opened)
        layers = list(filter(None, (Flags.among(cube.bands.names), flags_in(cube.quality), given)))
        wanted = None if settings.mask_flags is None else flags_named(settings.mask_flags, layers)
        layer = opened if given and not settings.invert_mask else None

        has_snow = any("snow" in flags.bands for flags in layers) and wanted is None
        clear = _without_flagged(cube, layer, wanted, has_snow and _lacks_snow(endmembers))
        if has_snow and isinstance(endmembers, Picks) and _picks_snow(endmembers, clear):
            clear = _without_flagged(cube, layer, wanted, False)
        if opened is None or layer is not None:
            return clear, clear
        masked = with_mask(clear, opened, settings.invert_mask, given and _chosen(given, wanted, False, True))
    if "masked" in masked.left_out:
        return clear, masked
    return clear, _noting(masked, "The mask leaves out no pixel. A quality layer is known by its name, such as SCL.")


def _chosen(flags: Flags, wanted: list[str] | None, without_snow: bool, is_users: bool = False) -> Flags:
    """EMIT's mask, where the user gives it, also leaves out water and whatever its aggregate flag adds."""
    if wanted is not None:
        return flags.chosen(wanted)
    more = ["water", *["aggregate"] * ("spectf-cloud" not in flags.bands)] if is_users and "EMIT" in flags.layer else []
    return flags.chosen([*LAYERS[flags.layer].usual, *more, *["snow"] * without_snow])


def _without_flagged(cube: Cube, given: Mask | None, wanted: list[str] | None, without_snow: bool) -> Cube:
    used = []
    if flags := Flags.among(cube.bands.names):
        used.append(_chosen(flags, wanted, without_snow))
        cube = replace(cube, flags=used[-1])
    for layer in (cube.quality, given):
        if layer is not None and (flags := flags_in(layer)):
            used.append(_chosen(flags, wanted, without_snow, layer is given))
            cube = with_mask(cube, layer, flags=used[-1])
    for flags in used:
        cube = _noting(cube, f"Pixels are left out where {flags.layer} shows: {', '.join(flags.bands) or 'nothing'}.")
    if given is not None and not cube.left_out:
        cube = _noting(cube, "The mask leaves out no pixel, since none has those flags.")
    return replace(cube, quality=None)


def _noting(cube: Cube, note: str) -> Cube:
    return cube if note in cube.notes else replace(cube, notes=(*cube.notes, note))


def _lacks_snow(endmembers: Library | Picks | None) -> bool:
    """Whether endmembers are given, and none is named as snow or has its spectrum."""
    if not isinstance(endmembers, Library):
        return endmembers is not None
    labels = {label for column in (endmembers.names, *endmembers.attributes.values()) for label in column}
    if any(SNOW_NAME.search(words_of(label)) for label in labels):
        return False
    wavelengths, known = identify(endmembers.bands)[0].wavelengths, endmembers.covered
    if wavelengths is None or not (known := known & (wavelengths > 0)).any():
        return True
    spectra = endmembers.spectra[:, known]
    is_alike = spectral_angles(spectra, snow_at(wavelengths[known])[None])[:, 0] < SNOW_DEGREES
    return not (is_alike & (spectra.max(axis=1) > DARKEST_SNOW * (reflectance_unit(spectra) or 1))).any()


def _picks_snow(picks: Picks, cube: Cube) -> bool:
    """Whether most of the pixels of some material are flagged as snow."""
    with picks.naming_its_file():
        located = [(pick.material, index) for pick, pixels in picks.pixels(cube.grid) for index in pixels.tolist()]
    sample = gather(cube, np.unique([index for _, index in located]).astype(np.int64), Workers(1))
    status = status_of(cube, replace(ScreeningRules.plain(cube.bands.count), flags=cube.flags), sample)
    snowy = set(sample.index[status == Status.SNOW].tolist())
    counts = Counter(material for material, _ in located)
    return any(2 * count > counts[own] for own, count in Counter(m for m, index in located if index in snowy).items())
