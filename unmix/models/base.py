"""What every model is: prepared once, then applied to blocks from any thread or machine."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from unmix.core.arrays import Array, Floats
from unmix.core.library import Library
from unmix.core.settings import Settings
from unmix.screening.pixels import Pixels
from unmix.screening.survey import Survey

Layers = dict[str, Array]
"""Named (bands, pixels) outputs, as in `Result`."""

WORKING_VALUES = 100_000  # per array of intermediate results, so that it stays in the processor's cache


@dataclass(frozen=True, eq=False)
class Context:
    """What a model may consult while it is prepared."""

    survey: Survey
    settings: Settings
    stated_noise: Floats | None = None
    """Each used band's typical value in the cube of uncertainties, if there is one."""
    shade: Floats | None = None


class Model(ABC):
    notes: tuple[str, ...] = ()

    def __init__(self, library: Library, context: Context) -> None:
        self.library, self.settings = library, context.settings
        self.spectra = library.spectra[:, context.survey.screen.used]
        classes = library.column("class")
        self.names = tuple(dict.fromkeys(classes))
        self.class_of = np.array([self.names.index(name) for name in classes])
        # Never a power of two, at which the rows of an array would contend for the same lines of the cache.
        self.block_pixels = int(np.clip(WORKING_VALUES // len(library) // 1000, 1, 8)) * 1000 + 8

    @property
    @abstractmethod
    def layers(self) -> dict[str, tuple[str, ...]]:
        """The outputs of `apply`, with the names of their bands."""

    @abstractmethod
    def apply(self, pixels: Pixels, noise: Pixels | None = None) -> Layers:
        """Unmix a block. ``noise`` is its stated uncertainty. Outputs are arbitrary where a pixel is left out."""

    @abstractmethod
    def reconstruct(self, values: Floats) -> Floats:
        """The modelled spectra of (pixels, used bands) values."""

    def class_matrix(self, rows: Array | slice = slice(None)) -> Floats:
        """Adds the weights of some spectra up by class, into shares of area, signal or peak-scaled signal."""
        spectra = self.spectra[rows]
        brightness = {
            "area": np.ones(len(spectra)),
            "signal": np.sqrt(np.mean(spectra**2, axis=1)),
            "peak": spectra.max(axis=1),
        }[self.settings.fractions]
        return np.asarray((np.arange(len(self.names))[:, None] == self.class_of[rows]) * brightness)

    def rmse(self, squared_errors: Floats) -> Floats:
        return np.asarray(np.sqrt(squared_errors[None] / self.spectra.shape[1]))
