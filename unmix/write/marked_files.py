"""Figures and numbers that are written beside results. Each carries a mark, and no file without it is replaced."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unmix.utils.cells import write_csv
from unmix.utils.errors import OutputExistsError, UsageError
from unmix.utils.files import replacing
from unmix.utils.quiet import ignoring
from unmix.utils.settings import PathLike
from unmix.write.folder import BATCH_RECORD, REPORT_FILES, RUN_RECORD, write_record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INSPECTED, VALIDATED = "unmix inspect", "unmix validate"


def _is_replaceable(path: Path, mark: str) -> bool:
    from PIL import Image

    try:
        if not path.is_file() or not path.stat().st_size:
            return path.is_file()
        if path.suffix.lower() == ".json":
            return bool(json.loads(path.read_text(encoding="utf-8-sig"))["program"] == mark)
        if path.suffix.lower() == ".csv":
            return all(row.endswith((",program", f",{mark}")) for row in path.read_text("utf-8").splitlines())
        with Image.open(path) as image:
            return bool(image.info.get("Software") == mark)
    except (OSError, ValueError, LookupError, TypeError, Image.DecompressionBombError):
        return False


def files_for(output: PathLike, mark: str, has_numbers: bool) -> tuple[Path, ...]:
    """The files that `save_marked` would write, if nothing is lost by that. The figure is the last."""
    path = Path(output).expanduser()
    files = (path, path.with_suffix(".png")) if has_numbers and path.suffix.lower() in (".json", ".csv") else (path,)
    if files[-1].suffix.lower() != ".png":
        endings = ".json or .csv, or in .png for the plot alone" if has_numbers else ".png"
        raise UsageError(f"`output` must end in {endings}, and {path} does not.")
    for file in files:
        if file.name.lower() in (RUN_RECORD, BATCH_RECORD, *REPORT_FILES):
            raise OutputExistsError(f"{file} has the name of a file in a folder of results. Choose another `output`.")
        if os.path.lexists(file) and not _is_replaceable(file, mark):
            raise OutputExistsError(f"{file} is not from {mark}, so it is not replaced. Choose another `output`.")
    return files


def save_marked(
    output: PathLike, mark: str, figure: "Figure", numbers: dict[str, Any] | None = None
) -> tuple[Path, ...]:
    """The numbers must hold the mark, as their ``program``. A table has a row for each of their ``classes``."""
    files = files_for(output, mark, has_numbers=numbers is not None)
    with replacing(*files) as drafts, ignoring(UserWarning):  # about letters of a name that the font lacks
        figure.savefig(drafts / files[-1].name, format="png", dpi=150, metadata={"Software": mark})
        if numbers and files[0].suffix.lower() == ".csv":
            rows = [{"class": name, **_flat(own), "program": mark} for name, own in numbers["classes"].items()]
            write_csv(drafts / files[0].name, [rows[0], *(row.values() for row in rows)])
        elif numbers and len(files) > 1:
            write_record(drafts / files[0].name, numbers)
    return files


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    return {key: " + ".join(value) if isinstance(value, list | tuple) else value for key, value in values.items()}
