"""Making one library of spectra that were read one by one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unmix.core.errors import InputError
from unmix.core.library import Library
from unmix.formats.libraries.refusals import check_size


def joined(parts: Sequence[Library]) -> Library:
    """The spectra of all the parts, in order, on the wavelengths of all."""
    groups: dict[object, list[int]] = {}
    for index, part in enumerate(parts):
        bands = part.bands
        key = (bands.count, bands.names) if bands.wavelengths is None else bands.wavelengths.tobytes()
        groups.setdefault(key, []).append(index)
    # Thousands of spectra share a few sets of bands, and each set is resampled only once.
    stacks = [_stacked([parts[index] for index in members]) for members in groups.values()]
    if len(stacks) > 1:
        if unplaced := [stack for stack in stacks if stack.bands.wavelengths is None]:
            raise InputError(f"'{unplaced[0].names[0]}' has no wavelengths, so it cannot be joined to the others.")
        wavelengths = np.unique(np.concatenate([stack.bands.centres for stack in stacks]).round(2))
        check_size(sum(map(len, parts)), len(wavelengths))
    whole = stacks[0].join(*stacks[1:])
    owners = [index for members in groups.values() for index in members for _ in parts[index].names]
    labels = dict.fromkeys(label for part in parts for label in part.attributes)
    return Library(
        whole.spectra[np.argsort(owners, kind="stable")],
        tuple(name for part in parts for name in part.names),
        whole.bands,
        {label: tuple(cell for part in parts for cell in part.attributes.get(label, part.names)) for label in labels},
        files=tuple(file for part in parts for file in part.files),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def _stacked(parts: list[Library]) -> Library:
    names = tuple(name for part in parts for name in part.names)
    good = np.any([part.bands.good for part in parts], axis=0)
    bands = replace(parts[0].bands, declared_good=None if good.all() else good)
    return Library(np.concatenate([part.spectra for part in parts]), names, bands)
