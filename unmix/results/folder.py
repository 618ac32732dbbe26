"""An output folder that appears whole or not at all, and replaces only what unmix wrote."""

import glob
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unmix.core.errors import OutputExistsError, StorageError, UnmixError

RUN_RECORD, BATCH_RECORD = "run.json", "batch.json"
SIDECARS = (".aux.xml", ".ovr", ".msk", ".enp")
STAGING = ".unmix-partial-"


def stored_record(path: Path) -> dict[str, Any] | None:
    """A record that unmix wrote, or None for any other file."""
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return None
    ours = isinstance(record, dict) and record.get("program") == "unmix" and isinstance(record.get("files"), list)
    return record if ours else None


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
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise OutputExistsError(f"{path} is an input of this run, and would be replaced. Choose another `output`.")
    for path in targets:
        if path not in old:
            raise OutputExistsError(f"{path} was not written by unmix, so it is not replaced. Choose another `output`.")
    return old


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except UnmixError:
        raise
    except OSError as error:
        raise StorageError(f"{folder}: The results cannot be written: {error.strerror or error}") from error


@contextmanager
def staged(folder: Path, inputs: Collection[Path], overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder to write in. Its files move to ``folder`` only if all goes well."""
    folder = folder.absolute()
    # Inside an existing folder, which may be a mount or the only writable place.
    home = next(place for place in (folder, *folder.parents) if place.exists())
    prefix = f"{STAGING}{folder.name[:80]}-{_path_key(folder)}-"
    staging = home / (prefix + secrets.token_hex(4))
    with writing(folder):
        staging.mkdir()
        try:
            yield staging
            _publish(staging, folder, inputs, overwrite)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        for place in {home, folder, folder.parent}:  # left by a run that was killed
            for stale in place.glob(glob.escape(prefix) + "*"):
                shutil.rmtree(stale, ignore_errors=True)


def _path_key(folder: Path) -> str:
    return f"{zlib.crc32(os.fsencode(folder)):08x}"


def _publish(staging: Path, folder: Path, inputs: Collection[Path], overwrite: bool) -> None:
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        staging.rename(folder)
        return
    # The record leaves first and arrives last, so that it never describes a mixture of two runs.
    new = sorted(staging.iterdir(), key=lambda path: path.name in (RUN_RECORD, BATCH_RECORD))
    old = check_writable(folder, [path.name for path in new], inputs, overwrite)
    orphans = [folder / (path.name + ending) for path in new for ending in SIDECARS]
    (staging / ".old").mkdir()
    moves = [(path, staging / ".old" / path.name) for path in dict.fromkeys([*old, *filter(Path.is_file, orphans)])]
    moves += [(path, folder / path.name) for path in new]
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise
