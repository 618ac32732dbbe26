"""Prepare the section of a blind run's page in which the analyst names groups of similar pixels.

``templates/groups.html`` is its text, and ``script/groups.js`` makes it work.
"""

import math

import numpy as np

from unmix.data.maps import Maps
from unmix.endmembers.groups import Group, PixelGroups
from unmix.endmembers.naming.hints import hints_for
from unmix.utils.cells import MISSING
from unmix.utils.names import percent
from unmix.write.colours import MOST_SHOWN_MATERIALS, material_colours, spectrum_colours
from unmix.write.report.lines import with_gaps
from unmix.write.report.packing import Payload, as_list, pack, quantise
from unmix.write.report.phrases import shortened_distinctly

MOST_SPECTRUM_POINTS = 500


def groups_payload(preview: Maps, groups: PixelGroups) -> Payload:
    """Pack the groups with their spectra, the endmembers, and the sampled pixels of the scatter plot."""
    names = shortened_distinctly(preview.library.names)
    colours = spectrum_colours(preview)
    endmembers = []
    for name, colour, components in zip(names, colours, groups.endmember_components, strict=True):
        endmembers.append({"name": name, "colour": colour, "components": as_list(components)})

    return {
        "digest": preview.record["groups"]["sha256"],
        "list": _group_entries(preview, groups),
        "endmembers": endmembers[:MOST_SHOWN_MATERIALS],
        "spectra": _spectra(groups),
        "samplePixels": pack(groups.sample_pixels, "<i4"),
        "sampleComponents": [quantise(component) for component in groups.sample_components.T],
        "sampleGroups": pack(groups.sample_groups, "u1"),
        "noNames": sorted(MISSING),
    }


def groups_table(payload: Payload) -> list[list[str]]:
    """Return the rows of the table that stands for the section in print and without scripts, with their headings."""
    rows = [["Group", "Hint", "Pixels like it", "Typical row", "Typical column"]]
    for entry in payload["list"]:
        row, col = entry["pixels"][0]
        hint = ""
        if entry["hint"]:
            hint = f"{entry['hint']}?"
        rows.append([str(entry["number"]), hint, entry["share"], str(row), str(col)])
    return rows


def _group_entries(preview: Maps, groups: PixelGroups) -> list[Payload]:
    """Describe each group. One that holds an endmember's purest pixels has that endmember's colour."""
    further_colours = material_colours([*preview.names, *groups.library.names])[len(preview.names) :]
    endmember_colours = spectrum_colours(preview)
    endmember_names = shortened_distinctly(preview.library.names)

    entries = []
    for group, hint in zip(groups.groups, hints_for(groups.library), strict=True):
        entry = _group_entry(group, hint)
        if group.endmember is None:
            entry["colour"] = further_colours.pop(0)
        else:
            entry["colour"] = endmember_colours[group.endmember]
            entry["endmember"] = endmember_names[group.endmember]
        entries.append(entry)
    return entries


def _group_entry(group: Group, hint: str | None) -> Payload:
    """Describe one group by its own values."""
    return {
        "number": group.number,
        "hint": hint,
        "share": percent(group.share),
        "pixels": group.pixels.tolist(),
        "components": as_list(group.components),
    }


def _spectra(groups: PixelGroups) -> Payload:
    """Pack each group's spectrum, and then the scene's average, as lines with the same x."""
    library = groups.library
    average = np.array([group.share for group in groups.groups]) @ library.spectra
    x, _ = with_gaps(library.bands, average)
    lines = np.array([with_gaps(library.bands, spectrum)[1] for spectrum in [*library.spectra, average]])
    step = math.ceil(len(x) / MOST_SPECTRUM_POINTS)
    return {"x": as_list(x[::step]), "y": quantise(lines[:, ::step])}
