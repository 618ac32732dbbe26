"""Large temporary files that do not pile up, even where processes are killed."""

import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

PREFIX, LOCK, CONTENT = "unmix-", "in-use", "unpacked-by-unmix"
OPEN_FILES = Path("/proc/self/fd")


def temporary_file(owner: object) -> Path:
    """The path of an empty file that lasts as long as ``owner``, and is for this process alone.

    On Linux it has no name in any folder, so the system frees it however the process ends.
    """
    file = tempfile.TemporaryFile(prefix=PREFIX)  # noqa: SIM115 (it is closed with its owner)
    path = OPEN_FILES / str(file.fileno())
    try:
        path.open("r+b").close()
    except OSError:
        file.close()
        folder = TemporaryFolder()
        weakref.finalize(owner, folder.remove)
        (path := folder.path / "copy").touch()
    else:
        weakref.finalize(owner, file.close)
    return path


class TemporaryFolder:
    """For files that need names. It is locked while in use, and a new one removes those whose process has ended."""

    def __init__(self) -> None:
        _remove_abandoned()
        home = Path(tempfile.mkdtemp(prefix=PREFIX))
        lock = FileLock(home / LOCK, thread_local=False)
        self._remove = weakref.finalize(self, _remove, home, lock)
        lock.acquire()
        self.path = home / CONTENT
        self.path.mkdir()  # only now can others find it

    def remove(self) -> None:
        self._remove()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()


def _remove_abandoned() -> None:
    for home in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):  # it is in use, or another user's
            if (home / CONTENT).is_dir():
                (lock := FileLock(home / LOCK)).acquire(blocking=False)
                _remove(home, lock)


def _remove(home: Path, lock: FileLock) -> None:
    lock.release()  # Windows removes no open file
    shutil.rmtree(home, ignore_errors=True)
