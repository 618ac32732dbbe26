"""Finding and counting a scene's materials."""

from typing import Any, Unpack

from unmix.core.endmembers import Endmembers
from unmix.core.errors import UsageError
from unmix.core.library import Library
from unmix.core.workers import serial_blas
from unmix.endmembers.extract import count_pool
from unmix.endmembers.finding import find_in_scene
from unmix.endmembers.pool import gather_pool
from unmix.options.keywords import CountKeywords, ExtractKeywords
from unmix.options.request import read_request
from unmix.options.settings import Settings
from unmix.options.table import with_keywords
from unmix.scene.scene import open_scene


@with_keywords("extract_endmembers")
def extract_endmembers(data: Any, count: int | str = "auto", **options: Unpack[ExtractKeywords]) -> Endmembers:
    """Find the spectra of a scene's pure materials.

    Parameters
    ----------
    data : path, Cube, Library, DataArray or array
        An image or a table of spectra. An array has its bands on the last axis. Fill and bad bands are left out.
    count : int or "auto", default "auto"
        How many to find. With "auto" they are counted.
    **options
        The command's options for reading and for finding endmembers, spelt with underscores.

    Returns
    -------
    Endmembers
        From the darkest to the brightest, with NaN in the bands that were left out.

    Raises
    ------
    UnmixError
        If the scene cannot hold so many, or an option does not apply.

    Examples
    --------
    >>> import numpy as np
    >>> spectra = np.array([[0.1, 0.5, 0.2], [0.3, 0.4, 0.4]])
    >>> fractions = np.linspace([0, 1], [1, 0], 11)
    >>> extract_endmembers(fractions @ spectra, 2).spectra.round(3)
    array([[0.1, 0.5, 0.2],
           [0.3, 0.4, 0.4]])
    """
    request, settings = read_request(count, Settings.of("extract_endmembers", options))
    if isinstance(request, Library):
        raise UsageError("The count must be a whole number or 'auto'.")
    if settings.finding.match is None:
        settings.refuse(("transform",), "needs a library as `match`")
    workers = settings.workers()
    with serial_blas(), open_scene(data, settings.reading, workers) as scene:
        return find_in_scene(scene, request, settings.extractor, settings.finding, workers)


@with_keywords("count_endmembers")
def count_endmembers(data: Any, method: str = "elbow", **options: Unpack[CountKeywords]) -> int:
    """Estimate how many materials a scene holds. No seed changes the number.

    Parameters
    ----------
    data : path, Cube, Library, DataArray or array
        As for `extract_endmembers`, whose result also has the evidence for the number, as ``count``.
    method : str, default "elbow"
        Or "hysime". This is the keyword ``counter`` by position.
    **options
        The command's options for reading, spelt with underscores.

    Returns
    -------
    int
        The number of materials.

    Examples
    --------
    >>> import numpy as np
    >>> random = np.random.default_rng(0)
    >>> pixels = random.dirichlet([0.3] * 3, 2000) @ random.uniform(0.1, 0.6, (3, 30))
    >>> count_endmembers(pixels + random.normal(0, 0.001, pixels.shape))
    3
    """
    settings = Settings.of("count_endmembers", {"counter": method, **options})
    workers = settings.workers()
    with serial_blas(), open_scene(data, settings.reading, workers) as scene:
        return count_pool(gather_pool(scene.cube, scene.survey, workers), settings.finding.counter).endmembers
