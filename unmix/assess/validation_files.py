"""The files of a validation. Each carries a mark, and no file without the mark is replaced."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unmix.core.errors import OutputExistsError, UsageError
from unmix.core.files import replacing
from unmix.core.settings import PathLike
from unmix.core.version import __version__
from unmix.formats.marked_files import is_replaceable, write_png
from unmix.formats.result_folder import BATCH_RECORD, REPORT_FILES, RUN_RECORD, write_record
from unmix.formats.vectors import LAYER_MARK

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARK = "unmix validate"
SIGNATURE: dict[str, Any] = {"program": MARK, "version": __version__}


def default_plot(results: str, reference: str) -> Path:
    """Beside the folder of results. Inside it, the plot would outlive the results that it shows."""
    folder = Path(os.path.abspath(Path(results).expanduser()))  # noqa: PTH100 (resolve would follow links)
    name = Path(reference.partition(LAYER_MARK)[0]).stem
    return folder.parent / f"{folder.name[:50]}_vs_{name[:50] or 'reference'}.png"


def files_for(output: PathLike) -> tuple[Path, ...]:
    """The files that would be written, if nothing is lost by that."""
    path = Path(output).expanduser()
    if path.suffix.lower() not in (".json", ".png"):
        raise UsageError(f"`output` must end in .json, or in .png for the plot alone, and {path} does not.")
    files = (path, path.with_suffix(".png")) if path.suffix.lower() == ".json" else (path,)
    for file in files:
        if file.name.lower() in (RUN_RECORD, BATCH_RECORD, *REPORT_FILES):
            raise OutputExistsError(f"{file} has the name of a file in a folder of results. Choose another `output`.")
        if os.path.lexists(file) and not is_replaceable(file, MARK):
            raise OutputExistsError(f"{file} is not from a validation, so it is not replaced. Choose another `output`.")
    return files


def save_validation(output: PathLike, content: dict[str, Any], figure: "Figure") -> tuple[Path, ...]:
    *numbers, plot = files = files_for(output)
    with replacing(*files) as drafts:
        write_png(figure, drafts / plot.name, MARK)
        for path in numbers:
            write_record(drafts / path.name, content)
    return files
