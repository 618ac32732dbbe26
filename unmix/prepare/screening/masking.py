"""Leave out the pixels that a scene's quality layers flag, and those that the user's mask excludes."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from unmix.data.cube import Cube
from unmix.data.quality import LAYERS, Flags, flags_named
from unmix.read.places.masks import Mask, flags_in, open_mask, with_mask
from unmix.utils.settings import Reading


class SnowRule:
    """The caller's decision on pixels that a quality layer flags as snow. This base class keeps them.

    `snow.snow_rule_for` makes the rule for some endmembers. The questions are methods because answering them takes
    time. They are asked only if the scene has a flag for snow and the user has named no ``mask_flags``.
    """

    def masks_snow(self) -> bool:
        """Tell whether snow is left out, as far as that is known without a look at the cube."""
        return False

    def restores_snow(self, cube: Cube) -> bool:
        """Tell whether snow is wanted after all, given the cube in which it is left out."""
        return False


KEEP_SNOW = SnowRule()


def apply_masks(cube: Cube, mask: Any, settings: Reading, snow: SnowRule) -> tuple[Cube, Cube]:
    """Return the cube's clear pixels, and those of them that the user's mask keeps.

    Clear pixels are those that no quality layer flags, and they are the ones that are surveyed. If the user's mask is
    a quality layer too, or if there is no mask, both results are the same object.
    """
    with nullcontext() if mask is None else open_mask(mask) as user_mask:
        user_flags = flags_in(user_mask)
        candidates = (Flags.among(cube.bands.names), flags_in(cube.quality), user_flags)
        layers = [flags for flags in candidates if flags is not None]
        named_flags = None
        if settings.mask_flags is not None:
            named_flags = flags_named(settings.mask_flags, layers)
        if named_flags is not None or not any("snow" in flags.bands for flags in layers):
            snow = KEEP_SNOW  # there is nothing left for the rule to decide

        is_quality_layer = user_flags is not None and not settings.invert_mask
        user_layer = user_mask if is_quality_layer else None
        clear = _without_flagged(cube, user_layer, named_flags, masks_snow=snow.masks_snow())
        if snow.restores_snow(clear):
            clear = _without_flagged(cube, user_layer, named_flags, masks_snow=False)
        if user_mask is None or is_quality_layer:
            return clear, clear

        if user_flags is not None:  # an inverted quality layer keeps the pixels that it flags
            user_flags = _flags_to_mask(user_flags, named_flags, masks_snow=False, is_user_layer=True)
        masked = with_mask(clear, user_mask, settings.invert_mask, user_flags)

    if "masked" not in masked.left_out:
        masked = _with_note(masked, "The mask leaves out no pixel. A quality layer is known by its name, such as SCL.")
    return clear, masked


def _without_flagged(cube: Cube, user_layer: Mask | None, named_flags: list[str] | None, *, masks_snow: bool) -> Cube:
    """Leave out what is flagged in the cube's own bands, in its product's quality layer, and in the user's layer."""
    applied = []
    band_flags = Flags.among(cube.bands.names)
    if band_flags is not None:
        band_flags = _flags_to_mask(band_flags, named_flags, masks_snow=masks_snow, is_user_layer=False)
        cube = replace(cube, flags=band_flags)
        applied.append(band_flags)

    for layer in (cube.quality, user_layer):
        flags = flags_in(layer)
        if flags is None:
            continue
        flags = _flags_to_mask(flags, named_flags, masks_snow=masks_snow, is_user_layer=layer is user_layer)
        cube = with_mask(cube, layer, flags=flags)
        applied.append(flags)

    for flags in applied:
        flag_names = ", ".join(flags.bands) if flags.bands else "nothing"
        cube = _with_note(cube, f"Pixels are left out where {flags.layer} shows: {flag_names}.")
    if user_layer is not None and not cube.left_out:
        cube = _with_note(cube, "The mask leaves out no pixel, since no pixel has those flags.")
    return replace(cube, quality=None)


def _flags_to_mask(flags: Flags, named_flags: list[str] | None, *, masks_snow: bool, is_user_layer: bool) -> Flags:
    """Choose the flags of one layer that leave a pixel out: those that the user named, or else the usual ones.

    If the user gives EMIT's mask, it also leaves out water, and whatever its aggregate flag adds.
    """
    if named_flags is not None:
        return flags.chosen(named_flags)
    names = list(LAYERS[flags.layer].usual)
    if is_user_layer and "EMIT" in flags.layer:
        names.append("water")
        if "spectf-cloud" not in flags.bands:
            names.append("aggregate")
    if masks_snow:
        names.append("snow")
    return flags.chosen(names)


def _with_note(cube: Cube, note: str) -> Cube:
    """Add a note to a cube, unless the cube has that note already."""
    if note in cube.notes:
        return cube
    return replace(cube, notes=(*cube.notes, note))
