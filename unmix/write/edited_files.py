"""Bringing files up to date that the user may have edited since unmix wrote them."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from unmix.utils.files import digest_of, replacing
from unmix.utils.names import unused_name
from unmix.write.folder import RUN_RECORD, SIDECARS, stored_record, written_files

STYLES = (".qml", ".qlr")
CLOCK_STEP = 2  # in seconds, of the coarsest file system


def renew(folder: Path, contents: Mapping[str, bytes | None], earlier: Mapping[str, str]) -> dict[str, str]:
    """Write the files that are missing or out of date, and remove those with no content. An edited one is set aside.

    ``earlier`` are the digests of what was written before, as this returns them.
    """
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items() if content is not None}
    for name, content in contents.items():
        path = folder / name
        if path.exists() and digests.get(name) == earlier.get(name):
            continue
        if path.exists() and digest_of(path) not in (earlier.get(name), digests.get(name)):
            path.rename(_aside(path))
        for ending in ("", *SIDECARS):  # overviews and statistics would show the earlier values
            (folder / (name + ending)).unlink(missing_ok=True)
        if content is not None:
            with replacing(path) as drafts:
                (drafts / name).write_bytes(content)
    return digests


@contextmanager
def keeping_styles(folder: Path) -> Iterator[None]:
    """While a run is made again, keep the styles that were saved after it. For other bands, they are set aside."""
    record, bands = folder / RUN_RECORD, _bands(folder)
    styles = [path for path in written_files(folder) if path.suffix in STYLES] if bands else []
    edited = {path: path.read_bytes() for path in styles if path.stat().st_mtime > record.stat().st_mtime}
    yield
    for path, content in edited.items():
        kept = path if _bands(folder) == bands else _aside(path)
        kept.write_bytes(content)
        os.utime(kept, (record.stat().st_mtime + CLOCK_STEP,) * 2)  # so that it counts as edited next time too


def _bands(folder: Path) -> list[str]:
    return [material["name"] for material in (stored_record(folder / RUN_RECORD) or {}).get("materials", [])]


def _aside(path: Path) -> Path:
    return path.with_stem(unused_name(f"{path.stem}_edited", (other.stem for other in path.parent.iterdir())))
