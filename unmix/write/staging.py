"""A folder of results appears whole or not at all, even if its run is killed or another runs beside it.

A run claims its folder with a lock, which the system lifts when the process ends. It writes into a hidden folder, and
lists its moves there before it makes the first, so that the next run can finish them.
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

from unmix.utils.errors import OutputExistsError, StorageError, UnmixError
from unmix.utils.files import writing
from unmix.utils.names import unused_name
from unmix.write.folder import BATCH_RECORD, RUN_RECORD, SIDECARS, check_writable

LOCK, REPLACED, MOVES = ".lock", ".replaced", ".moves"
KEPT = "new_results"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Be the only run that writes to a folder, and clear up after any that was killed."""
    folder = folder.resolve()
    own = _new_hidden_path(folder, LOCK)
    try:
        with writing(folder):
            (lock := FileLock(own)).acquire()
        try:
            with writing(folder):
                _clear_up(folder, own)
            yield
        finally:
            lock.release()
    finally:
        with suppress(OSError):
            own.unlink()


def _clear_up(folder: Path, own: Path) -> None:
    found = _hidden_paths(folder)
    for other in (path for path in found if path.suffix == LOCK and path != own):
        try:
            with FileLock(other, blocking=False):
                pass
        except Timeout:
            raise OutputExistsError(
                f"Another run is writing to {folder}. Wait for it, or use another `output`."
            ) from None
        other.unlink(missing_ok=True)
    for staging in filter(Path.is_dir, found):
        if (staging / MOVES).exists():
            _finish_moves(staging, folder)
        shutil.rmtree(staging, ignore_errors=True)


def was_interrupted(folder: Path) -> bool:
    """Whether a run was killed while it moved its files into a folder."""
    return any((path / MOVES).exists() for path in _hidden_paths(folder.resolve()))


@contextmanager
def staged(folder: Path, inputs: Collection[Path], overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder to write in. Its files move to a claimed ``folder`` only if all goes well."""
    staging = _new_hidden_path(folder.resolve())
    with writing(folder):
        staging.mkdir()
        try:
            yield staging
            try:
                _publish(staging, folder, inputs, overwrite)
            except OSError as error:
                raise _with_results_kept(error, staging, folder) from error
        finally:
            if not (staging / MOVES).exists():  # if it does, earlier results may be in there
                shutil.rmtree(staging, ignore_errors=True)


def _with_results_kept(error: OSError, staging: Path, folder: Path) -> OSError:
    """Finished results that cannot take their place get a visible folder of their own."""
    if (staging / MOVES).exists():  # the next run finishes the moves
        return error
    shutil.rmtree(staging / REPLACED, ignore_errors=True)
    kept = staging.rename(staging.with_name(unused_name(KEPT, (path.name for path in staging.parent.iterdir()))))
    if isinstance(error, UnmixError):
        return type(error)(f"{error} The new results are in {kept}.")
    return StorageError(f"{error.filename or folder} cannot be moved: {error.strerror}. The new results are in {kept}.")


def _prefix(folder: Path) -> str:
    return f".unmix-partial-{zlib.crc32(os.fsencode(folder)):08x}-"


def _new_hidden_path(folder: Path, ending: str = "") -> Path:
    """Inside the nearest folder that exists, which may be a mount or the only writable place."""
    home = next(place for place in (folder, *folder.parents) if place.is_dir())
    return home / (_prefix(folder) + secrets.token_hex(4) + ending)


def _hidden_paths(folder: Path) -> list[Path]:
    pattern = glob.escape(_prefix(folder)) + "*"
    return [path for place in (folder, *folder.parents) for path in place.glob(pattern)]


def _publish(staging: Path, folder: Path, inputs: Collection[Path], overwrite: bool) -> None:
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        staging.rename(folder.resolve())
        return
    # The record leaves first and arrives last, so that it never describes a mixture of two runs.
    new = sorted((path.name for path in staging.iterdir()), key=lambda name: name in (RUN_RECORD, BATCH_RECORD))
    old = [path.name for path in check_writable(folder, new, inputs, overwrite)]
    old += [name + ending for name in new for ending in SIDECARS if (folder / (name + ending)).is_file()]
    old = list(dict.fromkeys(old))
    (staging / REPLACED).mkdir()
    (staging / REPLACED / MOVES).write_text(json.dumps([old, new]), encoding="ascii")
    (staging / REPLACED / MOVES).rename(staging / MOVES)
    try:
        _finish_moves(staging, folder)
    except BaseException:
        for source, target in reversed(_moves(staging, folder, old, new)):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        (staging / MOVES).unlink(missing_ok=True)
        raise


def _moves(staging: Path, folder: Path, old: list[str], new: list[str]) -> list[tuple[Path, Path]]:
    """Only plain names count, so that no list can direct a move elsewhere."""
    out = [(folder / name, staging / REPLACED / name) for name in old if Path(name).name == name]
    return out + [(staging / name, folder / name) for name in new if Path(name).name == name]


def _finish_moves(staging: Path, folder: Path) -> None:
    """Make those of the listed moves that are not made yet."""
    old, new = json.loads((staging / MOVES).read_text(encoding="ascii"))
    folder.mkdir(parents=True, exist_ok=True)
    for source, target in _moves(staging, folder, old, new):
        if os.path.lexists(source) and not os.path.lexists(target):
            source.rename(target)
    (staging / MOVES).unlink()
