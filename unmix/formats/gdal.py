"""Opening datasets through GDAL, without the warnings that it and libtiff print."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unmix.core.grid import Grid
from unmix.core.quiet import ignoring


def open_dataset(path: Path | str, mode: str = "r", **options: Any) -> Any:
    """``rasterio.open``, without its warning about images that have no position. Text is one of GDAL's own paths."""
    import rasterio

    with ignoring(rasterio.errors.NotGeoreferencedWarning):
        return rasterio.open(path.absolute() if isinstance(path, Path) else path, mode, **options)


def grid_of(dataset: Any) -> Grid:
    placed = not dataset.transform.is_identity
    return Grid(dataset.shape, dataset.transform if placed else None, (dataset.crs or None) if placed else None)


def holds_last_block(tiff: Any, file_size: int) -> bool:
    """Whether a TIFF reaches as far as its last block of pixels."""
    height, width = tiff.block_shapes[0]
    last = f"{(tiff.width - 1) // width}_{(tiff.height - 1) // height}"
    start, length = (tiff.get_tag_item(f"BLOCK_{item}_{last}", "TIFF", tiff.count) for item in ("OFFSET", "SIZE"))
    return bool(start and length) and file_size >= int(start) + int(length)


_handlers_lock = threading.Lock()
_earlier_handlers: list[int | None] = []


@contextmanager
def quiet_libtiff() -> Iterator[None]:
    """Keep libtiff from printing each failed write on stderr. GDAL has no setting for that, and reports them too."""
    import rasterio.shutil

    # A compiled module's symbols include those of the libtiff that it uses, except on Windows.
    set_handler = getattr(ctypes.CDLL(rasterio.shutil.__file__), "TIFFSetErrorHandler", None)
    if set_handler is None:
        yield
        return
    set_handler.argtypes, set_handler.restype = [ctypes.c_void_p], ctypes.c_void_p
    with _handlers_lock:
        _earlier_handlers.append(set_handler(None))
    try:
        yield
    finally:
        with _handlers_lock:  # the last thread to leave puts back what the first one found
            set_handler(_earlier_handlers.pop())
