"""Write the GeoTIFFs of a result: one for each output, and one of each pixel's dominant material."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from unmix.data.grid import Grid, Window
from unmix.data.outputs import Output
from unmix.utils.arrays import Array, Bools
from unmix.write.colours import Legend, to_rgb
from unmix.write.geotiff import MapWriter

DOMINANT = "dominant"
NO_PIXEL = 0  # in the map of the dominant material
TRANSPARENT = (0, 0, 0, 0)


class MapFiles(ExitStack):
    """The open GeoTIFFs of one result. Write all windows, and then finish them, inside a ``with`` block."""

    def __init__(
        self,
        folder: Path,
        grid: Grid,
        outputs: Sequence[Output],
        material_count: int,
        north_up: bool = False,
        threads: int = 1,
    ) -> None:
        super().__init__()
        self._writers: dict[str, MapWriter] = {}

        def open_map(name: str, band_names: Sequence[str], dtype: str, nodata: float) -> None:
            """Begin one GeoTIFF."""
            writer = MapWriter(folder / f"{name}.tif", grid, band_names, dtype, nodata, threads, north_up)
            self._writers[name] = self.enter_context(writer)

        for output in outputs:
            if output.is_stored:
                open_map(output.name, output.band_names, output.dtype, output.nodata)
        open_map(DOMINANT, ["dominant material"], dominant_dtype(material_count), NO_PIXEL)

    def write(self, window: Window, layers: Mapping[str, Array]) -> None:
        """Write a window of every map, each from (bands, rows, cols) values."""
        for name, writer in self._writers.items():
            writer.write(window, layers[name])

    def finish(self, legend: Legend) -> None:
        """Complete the files. The map of the dominant material gets the legend's colours."""
        palette: dict[int, tuple[int, ...]] = {NO_PIXEL: TRANSPARENT}
        for value, _, colour in legend:
            palette[value] = (*to_rgb(colour), 255)
        for name, writer in self._writers.items():
            if name == DOMINANT:
                writer.finish(palette)
            else:
                writer.finish()

    @contextmanager
    def finishing_in_background(self, legend: Legend) -> Iterator[None]:
        """Complete the files on another thread, and wait for it at the end of the ``with`` block."""
        with ThreadPoolExecutor(1) as thread:
            finishing = thread.submit(self.finish, legend)
            yield
            finishing.result()


def map_names(outputs: Sequence[Output]) -> list[str]:
    """List the GeoTIFFs that some outputs give, without their endings."""
    stored = [output.name for output in outputs if output.is_stored]
    return [*stored, DOMINANT]


def dominant_material(fractions: Array, is_valid: Bools) -> Array:
    """Number each pixel's largest material from 1, as (1, ...) for (materials, ...) fractions.

    A valid pixel that no model fits gets the number after the last material.
    """
    numbers = np.full(is_valid.shape, len(fractions) + 1)
    largest = np.full(is_valid.shape, -np.inf)
    for number, fraction in enumerate(fractions, 1):
        np.copyto(numbers, number, where=fraction > largest)
        largest = np.fmax(largest, fraction)
    numbers = np.where(is_valid, numbers, NO_PIXEL)
    return numbers.astype(dominant_dtype(len(fractions)))[None]


def dominant_dtype(material_count: int) -> str:
    """Return the smallest type that holds the numbers of `dominant_material`."""
    if material_count < 255:
        return "uint8"
    return "uint16"
