"""Figures and numbers that are written beside results. Each carries a mark, and no file without it is replaced."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from unmix.core.errors import OutputExistsError, UsageError
from unmix.core.files import replacing
from unmix.core.quiet import ignoring

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INSPECTED = "unmix inspect"


def is_replaceable(path: Path, mark: str) -> bool:
    from PIL import Image

    try:
        if not path.is_file() or not path.stat().st_size:
            return path.is_file()
        if path.suffix.lower() == ".json":
            return bool(json.loads(path.read_text(encoding="utf-8-sig"))["program"] == mark)
        with Image.open(path) as image:
            return bool(image.info.get("Software") == mark)
    except (OSError, ValueError, LookupError, TypeError, Image.DecompressionBombError):
        return False


def write_png(figure: "Figure", path: Path, mark: str) -> None:
    with ignoring(UserWarning):  # about letters of a name that the font lacks
        figure.savefig(path, format="png", dpi=150, metadata={"Software": mark})


def save_figure(figure: "Figure", path: Path) -> Path:
    if path.suffix.lower() != ".png":
        raise UsageError(f"`output` must end in .png, and {path} does not.")
    if os.path.lexists(path) and not is_replaceable(path, INSPECTED):
        raise OutputExistsError(f"{path} is not from {INSPECTED}, so it is not replaced. Choose another `output`.")
    with replacing(path) as drafts:
        write_png(figure, drafts / path.name, INSPECTED)
    return path
