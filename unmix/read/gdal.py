"""Opening datasets through GDAL, and what they say about their grid and their blocks."""

from pathlib import Path
from typing import Any

from unmix.data.grid import Grid
from unmix.utils.quiet import ignoring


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
