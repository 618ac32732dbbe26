"""How a map is arranged on a page."""

import math
from dataclasses import dataclass

import numpy as np

from unmix.data.maps import Maps
from unmix.utils.arrays import Array
from unmix.utils.errors import InputError

LONG, WRAPPED_ASPECT = 2.5, 8.0
MOST_SHOWN_PIXELS = 300_000


@dataclass(frozen=True)
class MapLayout:
    """How a map is shown. A long flight line is rotated by 90°, and a very long one is cut into strips."""

    shape: tuple[int, int]
    stride: int
    step: int
    rotated: bool
    strips: int

    @classmethod
    def of(cls, result: Maps) -> "MapLayout":
        if result.rmse.ndim != 2:
            raise InputError(f"Maps need a result with rows and columns, not one of shape {result.rmse.shape}.")
        stride = math.ceil(math.sqrt(result.rmse.size / MOST_SHOWN_PIXELS))
        rows, cols = result.rmse[::stride, ::stride].shape
        rotated = rows > LONG * cols
        rows, cols = (cols, rows) if rotated else (rows, cols)
        strips = max(1, round(math.sqrt(cols / rows / WRAPPED_ASPECT)))
        return cls((rows, cols), stride, stride * result.step, rotated, strips)

    @property
    def _strip(self) -> tuple[int, int]:
        """The rows from one strip's top to the next one's, and a strip's length."""
        return self.shape[0] + max(1, self.shape[0] // 8), -(-self.shape[1] // self.strips)

    @property
    def aspect(self) -> float:
        pitch, length = self._strip
        return length / (pitch * (self.strips - 1) + self.shape[0])

    @property
    def caption(self) -> str:
        parts = []
        if self.rotated:
            parts.append("turned so that the first row is on the left")
        if self.strips > 1:
            parts.append(f"cut into {self.strips} strips that read like lines of text")
        if self.step > 1:
            parts.append(f"thinned to one row and column in {self.step}")
        return "Maps are " + "; ".join(parts) + "." if parts else ""

    def arrange(self, values: Array) -> Array:
        """Floats, or the bytes of a picture. Between strips they are NaN, or clear."""
        values, empty = values[:: self.stride, :: self.stride], 0 if values.dtype == np.uint8 else np.nan
        values = np.rot90(values) if self.rotated else values
        (pitch, length), rows = self._strip, self.shape[0]
        arranged = np.full((pitch * (self.strips - 1) + rows, length, *values.shape[2:]), empty, values.dtype)
        for strip in range(self.strips):
            part = values[:, strip * length : (strip + 1) * length]
            arranged[strip * pitch : strip * pitch + rows, : part.shape[1]] = part
        return arranged

    def locate(self, pixels: Array) -> tuple[Array, Array]:
        """Where the cube's (row, column) pairs are shown, as x and y."""
        rows, cols = (pixels // self.step).T
        y, x = (self.shape[0] - 1 - cols, rows) if self.rotated else (rows, cols)
        pitch, length = self._strip
        return x % length, y + x // length * pitch

    def across(self, maps: int) -> int:
        """How many of some maps stand in a row. The last row is not short, if that can be helped."""
        most = 4 if maps <= 12 else 6
        across = min(maps, 1 if self.aspect > 5 else 2 if self.aspect > 1.8 else most)
        return -(-maps // -(-maps // across))
