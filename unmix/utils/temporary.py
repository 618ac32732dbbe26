"""Make large temporary files that do not pile up, even where processes are killed."""

import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

PREFIX = "unmix-"
LOCK_FILE = "in-use"
CONTENT_FOLDER = "unpacked-by-unmix"
OPEN_FILES = Path("/proc/self/fd")  # where Linux gives a path to each file that this process has open


def temporary_file(owner: object) -> Path:
    """Return the path of an empty file that lasts as long as ``owner``, and is for this process alone.

    On Linux the file has no name in any folder, so the system frees it however the process ends.
    """
    file = tempfile.TemporaryFile(prefix=PREFIX)  # noqa: SIM115 (it is closed with its owner)
    path = OPEN_FILES / str(file.fileno())
    try:
        path.open("r+b").close()
    except OSError:  # this system cannot open a nameless file again
        file.close()
        return _named_temporary_file(owner)
    weakref.finalize(owner, file.close)
    return path


def _named_temporary_file(owner: object) -> Path:
    """Return the path of an empty file in a `TemporaryFolder` that lasts as long as ``owner``."""
    folder = TemporaryFolder()
    weakref.finalize(owner, folder.remove)
    path = folder.path / "copy"
    path.touch()
    return path


class TemporaryFolder:
    """A folder for temporary files that need names.

    The folder is locked while it is in use. Making a new one removes the folders of processes that have ended.
    """

    def __init__(self) -> None:
        _remove_abandoned_folders()
        outer_folder = Path(tempfile.mkdtemp(prefix=PREFIX))
        lock = FileLock(outer_folder / LOCK_FILE, thread_local=False)
        self._finalizer = weakref.finalize(self, _unlock_and_remove, outer_folder, lock)
        lock.acquire()
        self.path = outer_folder / CONTENT_FOLDER
        self.path.mkdir()  # other processes recognise the folder by this, so it comes after the lock

    def remove(self) -> None:
        """Remove the folder with all that it holds. Further calls do nothing."""
        self._finalizer()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()


def _remove_abandoned_folders() -> None:
    """Remove every temporary folder of unmix that no process has locked."""
    for outer_folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):  # the folder is in use, or is another user's
            if (outer_folder / CONTENT_FOLDER).is_dir():
                lock = FileLock(outer_folder / LOCK_FILE)
                lock.acquire(blocking=False)
                _unlock_and_remove(outer_folder, lock)


def _unlock_and_remove(outer_folder: Path, lock: FileLock) -> None:
    """Remove a folder with its lock file, which is closed first because Windows removes no open file."""
    lock.release()
    shutil.rmtree(outer_folder, ignore_errors=True)
