"""Match an opened reference with the materials and the pixels. Validation and calibration both begin here.

`open_reference` gives the rows of a table, or a raster. `locate_reference` pairs its classes with the materials and
finds its samples on the maps. The outcome can then sample any surface: estimated fractions, or a scene's spectra.
"""

from collections.abc import Mapping

from unmix.data.cube import Cube
from unmix.read.places.layout import PixelLayout
from unmix.read.places.positions import find_position_columns
from unmix.read.places.raster_fractions import list_raster_classes
from unmix.read.places.raster_samples import locate_raster
from unmix.read.places.records import Records
from unmix.read.places.samples import LocatedReference, ReadingLog
from unmix.read.places.table_fractions import list_table_classes
from unmix.read.places.table_samples import design_columns, locate_rows_by_name, locate_rows_by_place
from unmix.utils.class_pairing import Pairing


def locate_reference(
    reference: Records | Cube, layout: PixelLayout, pairing: Pairing, class_column: str | None, log: ReadingLog
) -> LocatedReference:
    """Pair a reference's classes with the materials, and find its samples. What is assumed goes into the log."""
    if isinstance(reference, Cube):
        return locate_raster(reference, layout, pairing, class_column, log)
    if layout.is_image:
        return locate_rows_by_place(reference, layout, pairing, class_column, log)
    return locate_rows_by_name(reference, layout, pairing, class_column, log)


def list_classes(
    reference: Records | Cube, layout: PixelLayout, rename: Mapping[str, str], class_column: str | None
) -> list[str]:
    """List a reference's classes under their new names, when there are no materials to pair them with."""
    renaming = Pairing((), rename)
    if isinstance(reference, Cube):
        old_names = list_raster_classes(reference, class_column, renaming)
    else:
        reserved_columns = list(design_columns(reference))
        position = find_position_columns(reference, layout.grid)
        if layout.is_image and position is not None:
            reserved_columns += position.columns
        old_names = list_table_classes(reference, reserved_columns, class_column, renaming)

    names = []
    for old_name in old_names:
        new_name = renaming.new_name(old_name)
        name = old_name if new_name is None else new_name
        if name:
            names.append(name)
    return list(dict.fromkeys(names))
