"""Lock a folder and move new files into it, safely even if the run is killed or another runs beside it.

A run claims its folder with a lock, which the system lifts when the process ends. It writes into a hidden staging
folder. Before it moves the first file from there it lists all the moves, so that the next run can finish them.
"""

import glob
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from unmix.data.record import BATCH_RECORD, RUN_RECORD
from unmix.utils.errors import OutputExistsError, StorageError, UnmixError
from unmix.utils.files import writing
from unmix.utils.names import unused_name
from unmix.write.overwriting import SIDECARS, check_writable, is_bare_name

LOCK = ".lock"  # the ending of a lock file
REPLACED = ".replaced"  # a folder in the staging folder, for the earlier results
MOVES = ".moves"  # a file in the staging folder, which exists while files are being moved
KEPT = "new_results"  # a folder for finished results that could not be moved into place


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Be the only run that writes to a folder, and clear up after any run that was killed."""
    folder = folder.resolve()
    lock_file = _new_hidden_path(folder, LOCK)
    try:
        with writing(folder):
            lock = FileLock(lock_file)
            lock.acquire()
        try:
            with writing(folder):
                _clear_up(folder, lock_file)
            yield
        finally:
            lock.release()
    finally:
        with suppress(OSError):
            lock_file.unlink()


@contextmanager
def staged(folder: Path, inputs: Collection[Path], overwrite: bool) -> Iterator[Path]:
    """Give a hidden folder to write in. Its files move to the claimed ``folder`` only if no error occurs."""
    staging = _new_hidden_path(folder.resolve())
    with writing(folder):
        staging.mkdir()
        try:
            yield staging
            try:
                _publish(staging, folder, inputs, overwrite)
            except OSError as error:
                raise _keep_unpublished(error, staging, folder) from error
        finally:
            # If the moves are unfinished, the staging folder may hold earlier results.
            if not (staging / MOVES).exists():
                shutil.rmtree(staging, ignore_errors=True)


def was_interrupted(folder: Path) -> bool:
    """Tell whether a run was killed while it moved its files into a folder."""
    return any((path / MOVES).exists() for path in _hidden_paths(folder.resolve()))


def _clear_up(folder: Path, held_lock: Path) -> None:
    """Refuse if another run holds a lock. Otherwise finish the moves of killed runs, and remove what they left."""
    leftovers = _hidden_paths(folder)
    for path in leftovers:
        if path.suffix == LOCK and path != held_lock:
            _require_released(path, folder)
            path.unlink(missing_ok=True)
    for staging in filter(Path.is_dir, leftovers):
        if (staging / MOVES).exists():
            _finish_moves(staging, folder)
        shutil.rmtree(staging, ignore_errors=True)


def _require_released(lock_file: Path, folder: Path) -> None:
    """Refuse if a running process holds a lock."""
    try:
        with FileLock(lock_file, blocking=False):
            pass
    except Timeout:
        raise OutputExistsError(f"Another run is writing to {folder}. Wait for it, or use another `output`.") from None


def _publish(staging: Path, folder: Path, inputs: Collection[Path], overwrite: bool) -> None:
    """Move the earlier results out and the new ones in. If a move fails, undo the others."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        staging.rename(folder.resolve())
        return

    # The record leaves first and arrives last, so that it never describes a mixture of two runs.
    new_names = [path.name for path in staging.iterdir()]
    new_names.sort(key=lambda name: name in (RUN_RECORD, BATCH_RECORD))
    old_names = [path.name for path in check_writable(folder, new_names, inputs, overwrite)]
    for name in new_names:
        old_names += [name + ending for ending in SIDECARS if (folder / (name + ending)).is_file()]
    old_names = list(dict.fromkeys(old_names))

    # The list of moves is written elsewhere and then renamed, so that it is never incomplete.
    (staging / REPLACED).mkdir()
    (staging / REPLACED / MOVES).write_text(json.dumps([old_names, new_names]), encoding="ascii")
    (staging / REPLACED / MOVES).rename(staging / MOVES)
    try:
        _finish_moves(staging, folder)
    except BaseException:
        for source, target in reversed(_moves(staging, folder, old_names, new_names)):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        (staging / MOVES).unlink(missing_ok=True)
        raise


def _finish_moves(staging: Path, folder: Path) -> None:
    """Make those of the listed moves that are not made yet."""
    old_names, new_names = json.loads((staging / MOVES).read_text(encoding="ascii"))
    folder.mkdir(parents=True, exist_ok=True)
    for source, target in _moves(staging, folder, old_names, new_names):
        if os.path.lexists(source) and not os.path.lexists(target):
            source.rename(target)
    (staging / MOVES).unlink()


def _moves(staging: Path, folder: Path, old_names: list[str], new_names: list[str]) -> list[tuple[Path, Path]]:
    """List the source and the target of each move, in order."""
    moves_out = [(folder / name, staging / REPLACED / name) for name in old_names if is_bare_name(name)]
    moves_in = [(staging / name, folder / name) for name in new_names if is_bare_name(name)]
    return moves_out + moves_in


def _keep_unpublished(error: OSError, staging: Path, folder: Path) -> OSError:
    """Give a visible folder to finished results that could not be moved into place. Return the error to raise."""
    if (staging / MOVES).exists():  # The next run finishes the moves.
        return error
    shutil.rmtree(staging / REPLACED, ignore_errors=True)
    taken_names = [path.name for path in staging.parent.iterdir()]
    kept = staging.rename(staging.with_name(unused_name(KEPT, taken_names)))
    if isinstance(error, UnmixError):
        return type(error)(f"{error} The new results are in {kept}.")
    return StorageError(f"{error.filename or folder} cannot be moved: {error.strerror}. The new results are in {kept}.")


def _new_hidden_path(folder: Path, ending: str = "") -> Path:
    """Name a new hidden path inside the nearest folder that exists, which may be a mount or the only writable place."""
    parent = next(place for place in (folder, *folder.parents) if place.is_dir())
    return parent / (_hidden_prefix(folder) + secrets.token_hex(4) + ending)


def _hidden_paths(folder: Path) -> list[Path]:
    """List the locks and the staging folders of all runs that write, or wrote, to a folder."""
    pattern = glob.escape(_hidden_prefix(folder)) + "*"
    paths: list[Path] = []
    for place in (folder, *folder.parents):
        paths += place.glob(pattern)
    return paths


def _hidden_prefix(folder: Path) -> str:
    """Return how the hidden names for one folder begin."""
    return f".unmix-partial-{zlib.crc32(os.fsencode(folder)):08x}-"
