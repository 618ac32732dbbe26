"""What a folder holds that unmix wrote, which is all that a run may replace."""

import json
import math
import os
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from unmix.utils.errors import OutputExistsError
from unmix.utils.files import is_among, require_closed
from unmix.utils.shell import words_of
from unmix.utils.version import __version__

FORMAT_VERSION = 2
SIGNATURE = {"program": "unmix", "format": FORMAT_VERSION, "version": __version__}
RUN_RECORD, BATCH_RECORD, MODEL_FILE = "run.json", "batch.json", "model.npz"
REPORT_FILES = ("report.html", "quicklook.png")
SIDECARS = (".aux.xml", ".ovr", ".msk", ".enp")

Record = dict[str, Any]


def plain(value: Any) -> Any:
    """A value as JSON holds it. Twelve digits hide the order in which blocks were added up."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, float):
        return float(f"{value:.12g}") if math.isfinite(value) else None
    return value


def write_record(path: Path, record: Record) -> None:
    path.write_text(json.dumps(record, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def stored_record(path: Path) -> dict[str, Any] | None:
    """A record that unmix wrote, or None for any other file."""
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return None
    ours = isinstance(record, dict) and record.get("program") == "unmix" and isinstance(record.get("files"), list)
    return record if ours else None


def inputs_of(record: Mapping[str, Any]) -> tuple[Path, ...]:
    """The files that a run read, the cube's first. Only its command names those that a whole batch shares."""
    words = _words_of(record.get("command_again") or "")
    return tuple(map(Path, [*(stamp["path"] for stamp in record.get("inputs", [])), *filter(os.path.isfile, words)]))


_words_of = lru_cache(1)(words_of)  # which is slow, and the same for all the scenes of a batch


def written_files(folder: Path) -> list[Path]:
    """What an earlier run or batch wrote directly in a folder, by its own record, with stale sidecars."""
    names: list[str] = []
    for record_name in (RUN_RECORD, BATCH_RECORD):
        if record := stored_record(folder / record_name):
            names += [record_name, *(name for name in record["files"] if isinstance(name, str))]
    paths = [folder / (name + ending) for name in names if Path(name).name == name for ending in ("", *SIDECARS)]
    return [path for path in dict.fromkeys(paths) if path.is_file() or path.is_symlink()]


def check_writable(folder: Path, names: Collection[str], inputs: Collection[Path], overwrite: bool) -> list[Path]:
    """Refuse if writing these files would lose anything. Returns the earlier results that they replace."""
    if folder.exists() and not folder.is_dir():
        raise OutputExistsError(f"{folder} is a file. Choose a folder as `output`.")
    old = written_files(folder)
    if old and not overwrite:
        raise OutputExistsError(
            f"{folder} already holds results. Use `overwrite=True` to replace them, or another `output`."
        )
    targets = [folder / name for name in names if os.path.lexists(folder / name)]
    for path in [*old, *targets]:
        if is_among(path, inputs):
            raise OutputExistsError(f"{path} is an input of this run, and would be replaced. Choose another `output`.")
    for path in targets:
        if path not in old:
            raise OutputExistsError(f"{path} was not written by unmix, so it is not replaced. Choose another `output`.")
    require_closed(old)
    return old
